//! A tensor, as array libraries take it.

use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyCapsule, PyTuple};

use crate::dlpack::{self, HOST};
use crate::errors::raise;
use crate::process::Guarded;

/// A dense array. Give it to `torch.from_dlpack`, `numpy.from_dlpack` or `jax.numpy.from_dlpack`, which do not copy it.
#[pyclass(frozen, module = "feedmill")]
pub struct Tensor(Guarded<feedmill::Tensor>);

impl Tensor {
    pub fn new(tensor: feedmill::Tensor) -> Self {
        Self(Guarded::new(tensor))
    }
}

#[pymethods]
impl Tensor {
    /// The length of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.get()?.shape())
    }

    /// The type of its elements, as a pipeline file names it.
    #[getter]
    fn dtype(&self) -> PyResult<String> {
        Ok(self.0.get()?.dtype().to_string())
    }

    /// `"cpu"`, or `"cuda:N"`.
    #[getter]
    fn device(&self) -> PyResult<String> {
        Ok(self.0.get()?.cuda_device().map_or("cpu".into(), |ordinal| format!("cuda:{ordinal}")))
    }

    /// The same tensor in host memory. One on a GPU is downloaded.
    fn to_host(&self, py: Python) -> PyResult<Self> {
        let tensor = self.0.get()?;
        py.detach(|| tensor.to_host()).map(Self::new).map_err(raise)
    }

    /// The tensor as a NumPy array, which shares the memory of a tensor on the host.
    fn numpy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        if self.0.get()?.dtype() == feedmill::DType::BF16 {
            return Err(PyBufferError::new_err(
                "NumPy has no bf16: use PyTorch or JAX, or set the output's `dtype` to \"f16\"",
            ));
        }
        py.import("numpy")?.call_method1("from_dlpack", (self.to_host(py)?,))
    }

    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        py.import("numpy")?.call_method(
            "asarray",
            (self.numpy(py)?, dtype),
            Some(&[("copy", copy)].into_py_dict(py)?),
        )
    }

    fn __dlpack_device__(&self) -> PyResult<(i32, i32)> {
        self.0.get().map(dlpack::device)
    }

    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<Bound<'py, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // No stream need wait: the tensor is complete, and its buffer is reused only once every stream is done with it.
        drop(stream);
        let tensor = self.0.get()?;
        let current = self.__dlpack_device__()?;
        let wanted = dl_device.unwrap_or(current);
        let is_copied = copy.unwrap_or(wanted != current);
        let is_possible = if is_copied { wanted == HOST } else { wanted == current };
        let is_versioned = max_version >= Some((1, 0));
        if !is_possible {
            return Err(PyBufferError::new_err(format!(
                "the tensor is on {}, and can be copied only to the host: take it as it is, and copy or move the result",
                self.device()?
            )));
        }
        if let Some(ordinal) = tensor.cuda_device().filter(|_| !is_copied) {
            add_capture_streams(py, ordinal)?;
        }
        let tensor =
            if is_copied { py.detach(|| tensor.deep_copy()).map_err(raise)? } else { tensor.clone() };
        dlpack::export(py, tensor, is_copied, is_versioned)
    }

    fn __repr__(&self) -> PyResult<String> {
        Ok(format!("Tensor({} {:?} on {})", self.dtype()?, self.0.get()?.shape(), self.device()?))
    }
}

/// Names the streams on which PyTorch may capture a graph on this card.
fn add_capture_streams(py: Python, ordinal: usize) -> PyResult<()> {
    let streams = py.import("feedmill._streams")?.call_method1("new_capture_streams", (ordinal,))?;
    for stream in streams.extract::<Vec<usize>>()? {
        // SAFETY: PyTorch never destroys the streams of its pools.
        unsafe { feedmill::add_cuda_capture_stream(std::ptr::without_provenance_mut(stream)) };
    }
    Ok(())
}
