//! A running pipeline.

use std::sync::Arc;
use std::time::Duration;

use feedmill::{Handle, Param, Position, TensorInfo, When};
use futures::StreamExt;
use parking_lot::Mutex;
use pyo3::prelude::*;
use serde_json::json;

use crate::batch::Batch;
use crate::errors::{from_json, raise, to_json};
use crate::process::{self, Guarded};
use crate::sender::Sender;
use crate::service::{Calls, Service};
use crate::sink::SinkWriter;
use crate::task::Task;

/// What a [`Pipeline`] shares with the tasks that wait for its batches.
struct SharedPipeline {
    /// Locked for one call at a time, and never during a wait.
    pipeline: Mutex<feedmill::Pipeline>,
    /// Held by whoever waits for a batch, since a pipeline wakes only one waiter.
    waiter: futures::lock::Mutex<()>,
    handle: Handle,
    /// Tells [`process`] that Python still holds the pipeline.
    _registration: Arc<()>,
}

impl SharedPipeline {
    async fn next(&self) -> feedmill::Result<Option<feedmill::Batch>> {
        let _waiter = self.waiter.lock().await;
        std::future::poll_fn(|cx| self.pipeline.lock().poll_next_unpin(cx)).await.transpose()
    }
}

/// The native half of `feedmill.Pipeline`.
#[pyclass(frozen, module = "feedmill._native")]
pub struct Pipeline(Guarded<Arc<SharedPipeline>>);

impl Pipeline {
    pub fn new(pipeline: feedmill::Pipeline) -> Self {
        let handle = pipeline.handle();
        let _registration = process::register(pipeline.handle());
        Self(Guarded::new(Arc::new(SharedPipeline {
            pipeline: pipeline.into(),
            waiter: Default::default(),
            handle,
            _registration,
        })))
    }

    fn handle(&self) -> PyResult<Handle> {
        Ok(self.0.get()?.handle.clone())
    }
}

#[pymethods]
impl Pipeline {
    fn next(&self) -> PyResult<Task> {
        let shared = self.0.get()?.clone();
        Ok(Task::new(async move { Ok(shared.next().await?.map(Batch::new)) }))
    }

    fn open_sink(&self) -> PyResult<Task> {
        let opening = self.0.get()?.pipeline.lock().open_sink();
        Ok(Task::new(async { opening.await.map(SinkWriter::new) }))
    }

    /// Stores every batch until the stream ends. Python never sees them, so none is copied.
    fn run_into(&self, writer: &SinkWriter) -> PyResult<Task> {
        let shared = self.0.get()?.clone();
        let writer = writer.get()?;
        let batches =
            futures::stream::unfold(shared, async |shared| Some((shared.next().await.transpose()?, shared)));
        Ok(Task::new(async move { writer.write_all(batches).await }))
    }

    fn calls(&self) -> PyResult<(Service, Calls)> {
        let (service, calls) = self.0.get()?.pipeline.lock().calls().map_err(raise)?;
        Ok((Service(Guarded::new(service)), Calls(Guarded::new(Arc::new(calls.into())))))
    }

    fn summary(&self) -> PyResult<String> {
        let summary = self.0.get()?.pipeline.lock().summary().clone();
        let describe = |TensorInfo { name, dtype, shape, memory, .. }: &TensorInfo| {
            (
                name.clone(),
                json!({ "dtype": dtype.to_string(), "shape": shape, "memory": memory.to_string() }),
            )
        };
        to_json(&json!({
            "source": summary.source,
            "is_live": summary.is_live,
            "samples": summary.samples,
            "classes": summary.classes,
            "batches_per_epoch": summary.batches_per_epoch,
            "epochs": summary.epochs,
            "device": summary.device.map(|device| device.name),
            "threads": summary.threads,
            "prefetch": summary.prefetch,
            "fields": summary.fields,
            "notes": summary.notes,
            "tensor_classes": serde_json::Value::from_iter(summary.tensor_classes),
            "tensors": serde_json::Map::from_iter(summary.tensors.iter().map(describe)),
        }))
    }

    fn position(&self) -> PyResult<(u64, u64)> {
        let Position { epoch, index, .. } = self.0.get()?.pipeline.lock().position();
        Ok((epoch, index))
    }

    fn reset(&self, epoch: u64) -> PyResult<()> {
        self.0.get()?.pipeline.lock().reset(epoch).map_err(raise)
    }

    fn sender(&self) -> PyResult<Sender> {
        self.0.get()?.pipeline.lock().sender().map(Sender::new).map_err(raise)
    }

    fn statistics(&self) -> PyResult<String> {
        to_json(&self.handle()?.statistics())
    }

    fn clear_statistics(&self) -> PyResult<()> {
        self.handle()?.clear_statistics();
        Ok(())
    }

    fn checkpoint(&self, py: Python) -> PyResult<String> {
        let handle = self.handle()?;
        to_json(&py.detach(|| handle.checkpoint()).map_err(raise)?)
    }

    /// Changes parameters from the batch `from` on, or as soon as possible. Returns the first batch that has them.
    fn set(&self, py: Python, changes: &str, from: Option<(u64, u64)>) -> PyResult<(u64, u64)> {
        let handle = self.handle()?;
        let changes = from_json::<Vec<(String, Param)>>("the changes", changes)?;
        let when = from.map_or(When::Soonest, |(epoch, index)| When::Batch { epoch, index });
        let Position { epoch, index, .. } = py.detach(|| handle.set_all(changes, when)).map_err(raise)?;
        Ok((epoch, index))
    }

    fn add_camera(&self, name: &str, url: &str) -> PyResult<i64> {
        self.handle()?.add_camera(name, url).map_err(raise)
    }

    fn remove_camera(&self, name: &str) -> PyResult<()> {
        self.handle()?.remove_camera(name).map_err(raise)
    }

    fn cameras(&self) -> PyResult<Vec<(String, i64)>> {
        self.handle()?.cameras().map_err(raise)
    }

    fn drain(&self, timeout: Duration) -> PyResult<()> {
        let handle = self.handle()?;
        drop(handle.drain(timeout));
        Ok(())
    }

    fn shutdown(&self) -> PyResult<Task> {
        let handle = self.handle()?;
        Ok(Task::new(async move { handle.shutdown().await }))
    }
}
