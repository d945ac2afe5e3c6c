//! Takes a run's batches, has its sink store them, and keeps its checkpoint current.

use std::task::Poll;

use futures::FutureExt;
use futures::future::BoxFuture;
use indicatif::ProgressBar;

use super::checkpoint_file::CheckpointFile;
use crate::cli::{CommandError, CommandResult, drive};
use crate::{Pipeline, SinkWriter};

/// Why a consumer has stopped taking batches.
#[derive(PartialEq)]
pub enum Pause {
    EndOfStream,
    MaxBatches,
    /// The caller asked for it.
    Asked,
}

/// Counts a run's batches, over all its pipelines.
pub struct BatchCount {
    pub bar: ProgressBar,
    /// The batches that may still be taken, if there is a limit.
    pub left: Option<u64>,
}

/// One pipeline of a run. The checkpoint counts a batch only once it is durable, so a crash at any point loses nothing.
pub struct Consumer {
    pub pipeline: Pipeline,
    pub writer: Option<SinkWriter>,
    pub checkpoint_file: Option<CheckpointFile>,
    /// The write of the last batch, until it has ended.
    writing: Option<BoxFuture<'static, crate::Result<()>>>,
}

impl Consumer {
    pub fn new(pipeline: Pipeline, checkpoint_file: Option<CheckpointFile>) -> Self {
        Self { pipeline, writer: None, checkpoint_file, writing: None }
    }

    /// Takes batches until the stream ends, there have been enough, or `asks_for_pause` holds. If the pipeline fails,
    /// the batches before that are stored.
    pub fn take_batches(
        &mut self,
        count: &mut BatchCount,
        mut asks_for_pause: impl FnMut() -> bool,
    ) -> CommandResult<Pause> {
        let handle = self.pipeline.handle();
        loop {
            let Self { pipeline, writer, checkpoint_file, writing } = self;
            if let Some(write) = writing
                && drive::wait_for_sink(&handle, write, &mut asks_for_pause)?.is_pending()
            {
                return Ok(Pause::Asked);
            }
            *writing = None;
            if count.left == Some(0) {
                return Ok(Pause::MaxBatches);
            }
            let sink_failure = || writer.as_ref().and_then(|writer| writer.failed().now_or_never());
            let is_save_due =
                || checkpoint_file.as_ref().is_some_and(|file| file.is_due(writer.as_ref(), &handle));
            let mut is_asked = false;
            let next = drive::next_unless(pipeline, || {
                is_asked = asks_for_pause();
                is_asked || sink_failure().is_some() || is_save_due()
            });
            match next {
                Poll::Ready(Ok(Some(batch))) => {
                    let samples = batch.len() + batch.failures().len();
                    *writing = writer.as_ref().map(|writer| writer.write(&batch).boxed());
                    if let Some(file) = checkpoint_file {
                        file.record_batch(samples);
                    }
                    count.left = count.left.map(|left| left - 1);
                    count.bar.inc(1);
                }
                Poll::Ready(Ok(None)) => return Ok(Pause::EndOfStream),
                Poll::Ready(Err(failure)) => return self.commit().and(Err(failure)),
                Poll::Pending if is_asked => return Ok(Pause::Asked),
                Poll::Pending => match sink_failure() {
                    Some(failure) => return Err(CommandError::runtime(failure)),
                    None => self.save_checkpoint()?,
                },
            }
        }
    }

    /// Makes the batches so far durable, and saves the checkpoint.
    pub fn commit(&mut self) -> CommandResult {
        self.commit_unless(|| false)
    }

    /// As [`Self::commit`], but ends the wait once `gives_up` holds. That is for a live source, whose checkpoint has only
    /// what is acknowledged.
    pub fn commit_unless(&mut self, gives_up: impl FnMut() -> bool) -> CommandResult {
        if let Some(writer) = &self.writer
            && drive::wait_for_sink(&self.pipeline.handle(), writer.commit(), gives_up)?.is_pending()
        {
            tracing::warn!("leaving the sink that is down; what it has not stored will come again");
        }
        self.save_checkpoint()
    }

    pub fn save_checkpoint(&mut self) -> CommandResult {
        self.checkpoint_file.as_mut().map_or(Ok(()), |file| file.save(&self.pipeline))
    }

    /// Shuts the pipeline down, and gives the `result` of the work with it unless that fails.
    pub fn shut_down<T>(self, result: CommandResult<T>) -> CommandResult<T> {
        drop(self.writer);
        drive::shut_down(self.pipeline, result)
    }
}
