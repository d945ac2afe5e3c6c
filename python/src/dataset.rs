//! A Python dataset as a source.

use std::borrow::Cow;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use feedmill::{Error, ErrorKind, IndexedSource, Result};
use image::ExtendedColorType::{L8, Rgb8};
use image::codecs::bmp::BmpEncoder;
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyWeakrefReference};

use crate::errors::{SampleError, SourceError};
use crate::process;

/// A file's bytes, or pixels with their height, width and channels.
pub type Image = (Vec<u8>, Option<[u32; 3]>);

pub struct Dataset {
    /// Its description keeps it, where the garbage collector sees that.
    own: Py<PyWeakrefReference>,
    labels: Vec<AtomicI64>,
    knows_labels: bool,
    keys: Option<Vec<String>>,
    classes: Vec<String>,
}

fn gone() -> Error {
    Error::new(ErrorKind::Source, "the dataset is gone, or Python is exiting")
}

impl Dataset {
    /// Of a `feedmill.Dataset`, which has checked the lengths.
    pub fn new(dataset: &Bound<PyAny>) -> PyResult<Self> {
        let (labels, len) = (dataset.getattr("_labels")?.extract::<Option<Vec<i64>>>()?, dataset.len()?);
        Ok(Self {
            own: PyWeakrefReference::new(dataset)?.unbind(),
            knows_labels: labels.is_some(),
            labels: labels.unwrap_or_else(|| vec![-1; len]).into_iter().map(AtomicI64::new).collect(),
            keys: dataset.getattr("_keys")?.extract()?,
            classes: dataset.getattr("_classes")?.extract()?,
        })
    }

    fn call(&self, py: Python, index: usize) -> Result<(Image, i64)> {
        let own = self.own.bind(py).upgrade().ok_or_else(gone)?;
        let read = || process::call(&own.getattr("_read")?, &PyTuple::new(py, [index])?)?.extract();
        read().map_err(|cause: PyErr| match cause {
            _ if cause.is_instance_of::<SourceError>(py) => Error::new(ErrorKind::Source, cause.value(py)),
            _ if cause.is_instance_of::<SampleError>(py) => Error::new(ErrorKind::Sample, cause.value(py)),
            _ => Error::new(ErrorKind::Sample, cause),
        })
    }
}

impl IndexedSource for Dataset {
    fn len(&self) -> usize {
        self.labels.len()
    }

    fn read(&self, index: usize) -> Result<Cow<'_, [u8]>> {
        let ((bytes, shape), label) = process::attach(|py| self.call(py, index)).ok_or_else(gone)??;
        if !self.knows_labels {
            self.labels[index].store(label, Relaxed);
        }
        let Some([height, width, channels]) = shape else { return Ok(bytes.into()) };
        // A source gives files, and this format is little more than a copy.
        let mut file = Vec::with_capacity(bytes.len() + 2048);
        let encoded =
            BmpEncoder::new(&mut file).encode(&bytes, width, height, if channels == 1 { L8 } else { Rgb8 });
        encoded.map(|()| file.into()).map_err(|cause| Error::new(ErrorKind::Sample, cause))
    }

    fn key(&self, index: usize) -> Cow<'_, str> {
        self.keys.as_ref().map_or_else(|| index.to_string().into(), |keys| keys[index].as_str().into())
    }

    fn label(&self, index: usize) -> i64 {
        self.labels[index].load(Relaxed)
    }

    fn knows_labels(&self) -> bool {
        self.knows_labels
    }

    fn classes(&self) -> Vec<String> {
        self.classes.clone()
    }
}
