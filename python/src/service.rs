//! A served pipeline: the callers' half, and the model's.

use std::sync::Arc;

use feedmill::{Call, Reply};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::batch::Batch;
use crate::errors::UsageError;
use crate::geometry::Geometry;
use crate::process::Guarded;
use crate::sample::PackedSample;
use crate::task::Task;

/// The model's result for one row.
type RowResult = Py<PyAny>;

/// The native half of `feedmill.Service`.
#[pyclass(frozen, module = "feedmill._native")]
pub struct Service(pub Guarded<feedmill::Service<RowResult>>);

async fn call<C: Call>(
    service: &feedmill::Service<RowResult>,
    input: C,
    waits: bool,
) -> feedmill::Result<C::Replies<RowResult>> {
    if waits { service.call(input).await } else { service.try_call(input).await }
}

/// A reply's value, and its geometry for each output.
fn unpack(reply: Reply<RowResult>) -> (RowResult, Vec<(String, Geometry)>) {
    let geometries =
        reply.geometries().map(|(name, geometry)| (name.into(), Geometry(geometry.clone()))).collect();
    (reply.into_value(), geometries)
}

#[pymethods]
impl Service {
    /// Gives one reply for each region, or without regions one for the sample.
    fn call(&self, packed: PackedSample, regions: Option<Vec<[f32; 4]>>, waits: bool) -> PyResult<Task> {
        let service = self.0.get()?.clone();
        let sample = packed.unpack()?;
        Ok(Task::new(async move {
            let replies = match regions {
                Some(regions) => call(&service, sample.regions(regions), waits).await?,
                None => vec![call(&service, sample, waits).await?],
            };
            Ok(Vec::from_iter(replies.into_iter().map(unpack)))
        }))
    }

    fn drain(&self, timeout: std::time::Duration) -> PyResult<Task> {
        let service = self.0.get()?.clone();
        Ok(Task::new(async move { service.drain(timeout).await }))
    }
}

/// The batches that a service's callers wait for.
#[pyclass(frozen, module = "feedmill._native")]
pub struct Calls(pub Guarded<Arc<futures::lock::Mutex<feedmill::Calls<RowResult>>>>);

#[pymethods]
impl Calls {
    fn next(&self) -> PyResult<Task> {
        let calls = self.0.get()?.clone();
        Ok(Task::new(async move {
            let next = calls.lock().await.next().await;
            Ok(next.map(|call| CallBatch(Guarded::new(Some(call).into()))))
        }))
    }
}

/// A batch that is answered once.
#[pyclass(frozen, module = "feedmill._native")]
pub struct CallBatch(Guarded<Mutex<Option<feedmill::CallBatch<RowResult>>>>);

fn answered() -> PyErr {
    UsageError::new_err("the batch is answered already")
}

impl CallBatch {
    fn take(&self) -> PyResult<feedmill::CallBatch<RowResult>> {
        self.0.get()?.lock().take().ok_or_else(answered)
    }
}

#[pymethods]
impl CallBatch {
    fn batch(&self) -> PyResult<Batch> {
        Ok(Batch::new(self.0.get()?.lock().as_ref().ok_or_else(answered)?.batch().clone()))
    }

    fn answer(&self, results: Vec<RowResult>) -> PyResult<()> {
        self.take().map(|call| call.answer(results))
    }

    fn fail(&self, exception: Bound<PyAny>) -> PyResult<()> {
        self.take().map(|call| call.fail(PyErr::from_value(exception)))
    }
}
