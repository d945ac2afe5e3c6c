//! Stores batches in a pipeline's sink.

use std::sync::Arc;

use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::batch::Batch;
use crate::errors::{ClosedError, raise};
use crate::process::Guarded;
use crate::task::Task;

/// The native half of `feedmill.SinkWriter`.
#[pyclass(frozen, module = "feedmill._native")]
pub struct SinkWriter(Guarded<Mutex<Option<Arc<feedmill::SinkWriter>>>>);

impl SinkWriter {
    pub fn new(writer: feedmill::SinkWriter) -> Self {
        Self(Guarded::new(Some(Arc::new(writer)).into()))
    }

    pub fn get(&self) -> PyResult<Arc<feedmill::SinkWriter>> {
        self.0.get()?.lock().clone().ok_or_else(|| ClosedError::new_err("the sink is closed"))
    }
}

#[pymethods]
impl SinkWriter {
    /// `fields` has a row, a name and a value for each field to add.
    fn write(&self, py: Python, batch: &Batch, fields: Vec<(usize, String, Vec<u8>)>) -> PyResult<Task> {
        let mut copy = batch.deep_copy(py)?;
        for (row, name, value) in fields {
            copy.set_field(row, &name, value).map_err(raise)?;
        }
        Ok(Task::new(self.get()?.write(&copy)))
    }

    fn commit(&self) -> PyResult<Task> {
        Ok(Task::new(self.get()?.commit()))
    }

    fn close(&self) -> PyResult<Task> {
        let writer = self.0.get()?.lock().take();
        Ok(Task::new(async move {
            match writer.map(Arc::try_unwrap) {
                Some(Ok(writer)) => writer.close().await,
                Some(Err(shared)) => shared.commit().await,
                None => Ok(()),
            }
        }))
    }
}
