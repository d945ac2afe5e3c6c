//! A batch, and its contact sheet.

use std::io::Cursor;

use feedmill::cli::sheet::ContactSheet;
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;

use crate::errors::{UsageError, raise};
use crate::geometry::Geometry;
use crate::process::Guarded;
use crate::task::Task;
use crate::tensor::Tensor;

/// The native half of `feedmill.Batch`.
#[pyclass(frozen, module = "feedmill._native")]
pub struct Batch(Guarded<feedmill::Batch>);

impl Batch {
    pub fn new(batch: feedmill::Batch) -> Self {
        Self(Guarded::new(batch))
    }

    /// A copy that is safe to read, whereas arrays that share the batch's memory may be written to at any time.
    pub fn deep_copy(&self, py: Python) -> PyResult<feedmill::Batch> {
        let batch = self.0.get()?;
        py.detach(|| batch.deep_copy()).map_err(raise)
    }
}

/// The Python object that a caller sent with a sample, if any.
type UserValue = Option<Py<PyAny>>;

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

    /// The batch's number of rows, its epoch and its index.
    fn counts(&self) -> PyResult<(usize, u64, u64)> {
        self.0.get().map(|batch| (batch.len(), batch.epoch(), batch.index()))
    }

    fn values(&self, py: Python) -> PyResult<Vec<UserValue>> {
        let batch = self.0.get()?;
        Ok((0..batch.len()).map(|row| batch.value(row).map(|value| Py::clone_ref(value, py))).collect())
    }

    fn fields(&self, row: usize) -> PyResult<Vec<(&str, &[u8])>> {
        Ok(self.0.get()?.fields(row).collect())
    }

    /// The key, the error and the caller's value of each failed sample.
    fn failures(&self, py: Python) -> PyResult<Vec<(&str, &str, UserValue)>> {
        let batch = self.0.get()?;
        let value = |index| batch.failure_value(index).map(|value| Py::clone_ref(value, py));
        Ok(batch
            .failures()
            .iter()
            .enumerate()
            .map(|(index, failure)| (&*failure.key, &*failure.error, value(index)))
            .collect())
    }

    fn encoded(&self, output: &str, row: usize) -> PyResult<&[u8]> {
        self.0.get()?.encoded(output, row).map_err(raise)
    }

    fn geometry(&self, output: &str, row: usize) -> PyResult<Geometry> {
        self.0.get()?.geometry(output, row).cloned().map(Geometry).map_err(raise)
    }

    fn acknowledge(&self) -> PyResult<Task> {
        Ok(Task::new(self.0.get()?.acknowledge()))
    }
}

/// A PNG of the first `samples` that an iterator of batches gives.
#[pyfunction]
pub fn draw_sheet(py: Python, batches: &Bound<PyAny>, samples: usize) -> PyResult<Vec<u8>> {
    let mut sheet = ContactSheet::default();
    let mut png = Cursor::new(Vec::new());
    let to_usage_error = |error: feedmill::cli::CommandError| UsageError::new_err(error.message);
    for batch in batches.try_iter()? {
        let copy = batch?.cast_into::<Batch>()?.get().deep_copy(py)?;
        let wanted = samples - sheet.sample_count();
        py.detach(|| sheet.add(&copy, wanted)).map_err(to_usage_error)?;
        if sheet.sample_count() == samples {
            break;
        }
    }
    let picture = py.detach(|| sheet.draw()).map_err(to_usage_error)?;
    py.detach(|| picture.write_to(&mut png, image::ImageFormat::Png)).map_err(std::io::Error::other)?;
    Ok(png.into_inner())
}
