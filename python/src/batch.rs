//! A batch, and its contact sheet.

use std::io::Cursor;

use feedmill::cli::sheet::Sheet;
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;

use crate::errors::{UsageError, raise};
use crate::process::Guarded;
use crate::task::Task;
use crate::tensor::Tensor;

#[pyclass(frozen, module = "feedmill._native")]
pub struct Batch(Guarded<feedmill::Batch>);

impl Batch {
    pub fn new(batch: feedmill::Batch) -> Self {
        Self(Guarded::new(batch))
    }
}

type Value = Option<Py<PyAny>>;

#[pymethods]
impl Batch {
    fn tensor(&self, name: &str) -> PyResult<Tensor> {
        let unknown = |cause: feedmill::Error| {
            PyKeyError::new_err(format!("{}: {}", cause.message(), cause.help().unwrap_or_default()))
        };
        self.0.get()?.tensor(name).cloned().map(Tensor::new).map_err(unknown)
    }

    fn names(&self) -> PyResult<Vec<&str>> {
        Ok(self.0.get()?.tensors().map(|(name, _)| name).collect())
    }

    fn keys(&self) -> PyResult<Vec<&str>> {
        Ok(self.0.get()?.keys())
    }

    /// Its rows, its epoch and its index.
    fn counts(&self) -> PyResult<(usize, u64, u64)> {
        self.0.get().map(|batch| (batch.len(), batch.epoch(), batch.index()))
    }

    fn values(&self, py: Python) -> PyResult<Vec<Value>> {
        let batch = self.0.get()?;
        Ok((0..batch.len()).map(|row| batch.value(row).map(|value| Py::clone_ref(value, py))).collect())
    }

    fn fields(&self, row: usize) -> PyResult<Vec<(&str, &[u8])>> {
        Ok(self.0.get()?.fields(row).collect())
    }

    fn failures(&self, py: Python) -> PyResult<Vec<(&str, &str, Value)>> {
        let batch = self.0.get()?;
        let value = |at| batch.failure_value(at).map(|value| Py::clone_ref(value, py));
        Ok(batch
            .failures()
            .iter()
            .enumerate()
            .map(|(at, failure)| (&*failure.key, &*failure.error, value(at)))
            .collect())
    }

    fn acknowledge(&self) -> PyResult<Task> {
        Ok(Task::new(self.0.get()?.acknowledge()))
    }
}

/// A PNG of the first `samples` that an iterator of batches gives.
#[pyfunction]
pub fn draw_sheet(py: Python, batches: &Bound<PyAny>, samples: usize) -> PyResult<Vec<u8>> {
    let (mut sheet, mut png) = (Sheet::default(), Cursor::new(Vec::new()));
    let failed = |failure: feedmill::cli::Failure| UsageError::new_err(failure.message);
    for batch in batches.try_iter()? {
        let batch = batch?.cast_into::<Batch>()?;
        let (batch, wanted) = (batch.get().0.get()?, samples - sheet.samples());
        // Arrays that share the batch's memory may be written to at any time.
        let copy = py.detach(|| batch.deep_copy()).map_err(raise)?;
        py.detach(|| sheet.add(&copy, wanted)).map_err(failed)?;
        if sheet.samples() == samples {
            break;
        }
    }
    let picture = py.detach(|| sheet.draw()).map_err(failed)?;
    py.detach(|| picture.write_to(&mut png, image::ImageFormat::Png)).map_err(std::io::Error::other)?;
    Ok(png.into_inner())
}
