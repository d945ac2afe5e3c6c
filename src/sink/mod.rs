//! Sinks: they store batches, and have their samples acknowledged once that is durable.

mod batch_files;
mod folder;
mod images;
mod names;
#[cfg(feature = "nats")]
mod nats;
mod npy;
mod open;
mod safetensors;
mod shards;
mod tar;
mod tensor_file;
mod writer;

use std::time::Duration;

#[cfg(feature = "cli")]
pub use folder::WatchState;
#[cfg(feature = "cli")]
pub use open::{FiniteOptions, LiveSink, RunInfo, open_finite};
pub use writer::SinkWriter;

use crate::base::error::{Result, error};
use crate::pipeline::Pipeline;
use crate::runtime::blocking::in_background;
use crate::tensor::Batch;

/// A place that stores batches. feedmill's own sinks implement it too, and `examples/own_sink.rs` has a whole one.
///
/// A [`SinkWriter`] calls it on a thread of its own, so every method may block. A method that fails with an error of
/// the kind [`Sink`](crate::ErrorKind::Sink) is called again after a pause, and any other error ends the writing.
pub trait BatchSink: Send + 'static {
    /// Takes a batch, which need not be durable until [`BatchSink::commit`]. Only the rows that are `valid` are samples.
    /// Keep copies, and not the batch's tensors: those take the pipeline's memory.
    fn write(&mut self, batch: &Batch) -> Result<()>;

    /// Makes all that was written durable. Its samples are then acknowledged.
    fn commit(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether to commit now. It is asked after each batch, and by default always holds.
    fn is_full(&self) -> bool {
        true
    }

    /// The longest time from a batch to its commit, while the sink is not full.
    fn commit_after(&self) -> Option<Duration> {
        None
    }

    /// Called after the last commit, if the stream has come to its end.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

/// The rows of a batch that show their own samples.
fn valid_rows(batch: &Batch) -> Result<Vec<usize>> {
    let valid = batch.tensor("valid")?.as_bytes()?;
    Ok((0..batch.len()).filter(|&row| valid[row] != 0).collect())
}

impl Pipeline {
    /// Opens the description's [sink](crate::Spec::sink), for a program that takes the batches itself and has them
    /// stored. A folder that another finite run has written to is refused.
    pub fn open_sink(&self) -> impl Future<Output = Result<SinkWriter>> + Send + use<> {
        let run = open::RunInfo::of(self);
        async move {
            if run.setup.config.is_none() {
                return Err(
                    error!(Usage, "the pipeline has no sink").with_help("add a `[sink]` to its description")
                );
            }
            in_background("feedmill-sink", move || open::open(&run)).await?
        }
    }

    /// Stores every batch in the description's sink, until the stream ends. A live source's stream ends after
    /// [`Handle::drain`](crate::Handle::drain).
    pub async fn run(&mut self) -> Result<()> {
        let writer = self.open_sink().await?;
        let outcome = self.run_into(&writer).await;
        outcome.and(writer.close().await)
    }

    /// As [`Pipeline::run`], with any sink. If the pipeline fails, the batches before that are still stored.
    pub async fn run_into(&mut self, writer: &SinkWriter) -> Result<()> {
        writer.write_all(self).await
    }

    /// [`Pipeline::run`] for code that is not async.
    pub fn run_blocking(&mut self) -> Result<()> {
        pollster::block_on(self.run())
    }
}
