//! An operator that is written in Python.

use feedmill::{CustomOperator, Error, ErrorKind, Operand, OperandMut, Result, Scalars};
use pyo3::exceptions::{PyException, PyMemoryError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyWeakrefReference};

use crate::errors::SampleError;
use crate::process;

/// A `PythonOperator` of the package. Its `Spec` holds the strong reference, where the garbage collector can see it.
pub struct Operator(Py<PyWeakrefReference>);

/// An image's height, width and channels.
type Axes = (usize, usize, usize);

fn gone_error() -> Error {
    Error::new(ErrorKind::Usage, "its function is gone, or Python is exiting")
}

impl Operator {
    pub fn new(operator: &Bound<PyAny>) -> PyResult<Self> {
        Ok(Self(PyWeakrefReference::new(operator)?.unbind()))
    }

    /// The bytes of the result for those of an image. `axes` are the image's and the result's.
    fn call(&self, image: &[u8], axes: [Axes; 2], scalars: &Scalars) -> Result<Vec<u8>> {
        process::attach(|py| self.run_in_python(py, image, axes, scalars.seed())).ok_or_else(gone_error)?
    }

    /// Calls the object's `run`, and sorts an exception into a failed sample or the end of the stream.
    fn run_in_python(&self, py: Python, levels: &[u8], axes: [Axes; 2], seed: u64) -> Result<Vec<u8>> {
        let object = self.0.bind(py).upgrade().ok_or_else(gone_error)?;
        let run = || -> PyResult<Vec<u8>> {
            let arguments = (PyBytes::new(py, levels), axes[0], axes[1], seed).into_pyobject(py)?;
            let result: PyBackedBytes = process::call(&object.getattr("run")?, &arguments)?.extract()?;
            Ok(result.to_vec())
        };
        run().map_err(|cause| match cause {
            _ if cause.is_instance_of::<SampleError>(py) => Error::new(ErrorKind::Sample, cause.value(py)),
            // Neither a lack of memory nor a call for the end, such as `SystemExit`, is the sample's fault.
            _ if cause.is_instance_of::<PyMemoryError>(py) || !cause.is_instance_of::<PyException>(py) => {
                Error::new(ErrorKind::Usage, format!("it raised {cause}"))
            }
            _ => Error::new(ErrorKind::Sample, cause),
        })
    }
}

impl CustomOperator for Operator {
    fn run(&self, inputs: &[Operand], results: &mut [OperandMut], scalars: &Scalars) -> Result<()> {
        if let Ok(image) = inputs[0].bands() {
            let mut result = results[0].bands()?;
            let numbers = Vec::from_iter(image.iter().flat_map(|number| number.to_ne_bytes()));
            let numbers = self.call(&numbers, [image.dim(), result.dim()], scalars)?;
            for (into, &bytes) in result.iter_mut().zip(numbers.as_chunks().0) {
                *into = f32::from_ne_bytes(bytes);
            }
            return Ok(());
        }
        let image = inputs[0].image()?;
        let mut result = results[0].image()?;
        let mut levels = Vec::with_capacity(image.len());
        for pixel in image.rows() {
            levels.extend_from_slice(&[pixel[0], pixel[1], pixel[2]]);
        }
        let levels = self.call(&levels, [image.dim(), result.dim()], scalars)?;
        for (mut into, pixel) in result.rows_mut().into_iter().zip(levels.as_chunks::<3>().0) {
            [into[0], into[1], into[2]] = *pixel;
        }
        Ok(())
    }
}
