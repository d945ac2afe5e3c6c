//! The library's errors as Python's exceptions, and plain data as JSON.

use feedmill::{Error, ErrorKind};
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(feedmill.errors, ClosedError);
import_exception!(feedmill.errors, DeviceError);
import_exception!(feedmill.errors, ExpiredError);
import_exception!(feedmill.errors, InternalError);
import_exception!(feedmill.errors, ModelError);
import_exception!(feedmill.errors, OverloadError);
import_exception!(feedmill.errors, SampleError);
import_exception!(feedmill.errors, SinkError);
import_exception!(feedmill.errors, SourceError);
import_exception!(feedmill.errors, SpecError);
import_exception!(feedmill.errors, UsageError);

/// The Python exception for an error of the library.
pub fn raise(error: Error) -> PyErr {
    let new = match error.kind() {
        ErrorKind::Spec => SpecError::new_err,
        ErrorKind::Sample => SampleError::new_err,
        ErrorKind::Overload => OverloadError::new_err,
        ErrorKind::Source => SourceError::new_err,
        ErrorKind::Device => DeviceError::new_err,
        ErrorKind::Usage => UsageError::new_err,
        ErrorKind::Closed => ClosedError::new_err,
        ErrorKind::Expired => ExpiredError::new_err,
        ErrorKind::Model => ModelError::new_err,
        ErrorKind::Sink => SinkError::new_err,
        _ => InternalError::new_err,
    };
    new(error.to_string())
}

/// As [`raise`]. If the error began as an exception, that becomes the `__cause__`.
pub fn raise_with_cause(py: Python, error: Error) -> PyErr {
    let cause = std::error::Error::source(&error).and_then(|source| source.downcast_ref::<PyErr>());
    let cause = cause.map(|cause| cause.clone_ref(py));
    let exception = raise(error);
    if cause.is_some() {
        exception.set_cause(py, cause);
    }
    exception
}

pub fn to_json(value: &impl serde::Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(|cause| InternalError::new_err(cause.to_string()))
}

/// Parses JSON from Python. `what` names the value in the error.
pub fn from_json<T: serde::de::DeserializeOwned>(what: &str, text: &str) -> PyResult<T> {
    serde_json::from_str(text).map_err(|cause| SpecError::new_err(format!("cannot read {what}: {cause}")))
}
