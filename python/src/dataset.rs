//! A Python dataset as a source.

use std::borrow::Cow;

use feedmill::{Error, ErrorKind, IndexedSample, IndexedSource, PixelFormat, Result};
use image::ExtendedColorType::{L8, Rgb8};
use image::codecs::bmp::BmpEncoder;
use pyo3::exceptions::{PyException, PyMemoryError};
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyWeakrefReference};

use crate::errors::{SampleError, SourceError};
use crate::process;

/// A file's bytes, or pixels with their height, width and channels.
pub type PackedImage = (Vec<u8>, Option<[u32; 3]>);

/// The size and the format of a [`PackedImage`]'s pixels.
pub fn frame_layout([height, width, channels]: [u32; 3]) -> ([usize; 2], PixelFormat) {
    ([height as usize, width as usize], if channels == 1 { PixelFormat::Gray } else { PixelFormat::Rgb })
}

/// A `feedmill.Dataset` as an indexed source.
pub struct Dataset {
    /// The Python object. Its `Spec` holds the strong reference, where the garbage collector can see it.
    object: Py<PyWeakrefReference>,
    len: usize,
    /// `None` where each label comes with its item.
    labels: Option<Vec<i64>>,
    keys: Option<Vec<String>>,
    classes: Vec<String>,
}

fn gone_error() -> Error {
    Error::new(ErrorKind::Source, "the dataset is gone, or Python is exiting")
}

/// An image as a file's bytes. A dead letter holds a file, so pixels become a BMP.
fn as_file((bytes, shape): PackedImage) -> Result<Vec<u8>> {
    let Some([height, width, channels]) = shape else { return Ok(bytes) };
    let mut file = Vec::with_capacity(bytes.len() + 2048);
    BmpEncoder::new(&mut file)
        .encode(&bytes, width, height, if channels == 1 { L8 } else { Rgb8 })
        .map_err(|cause| Error::new(ErrorKind::Sample, cause))?;
    Ok(file)
}

impl Dataset {
    /// Wraps a `feedmill.Dataset`, which has checked that its labels and keys have the right lengths.
    pub fn new(dataset: &Bound<PyAny>) -> PyResult<Self> {
        Ok(Self {
            object: PyWeakrefReference::new(dataset)?.unbind(),
            len: dataset.len()?,
            labels: dataset.getattr("_labels")?.extract()?,
            keys: dataset.getattr("_keys")?.extract()?,
            classes: dataset.getattr("_classes")?.extract()?,
        })
    }

    /// An item's image and its label.
    fn read_item(&self, index: usize) -> Result<(PackedImage, i64)> {
        let (image, item_label) =
            process::attach(|py| self.read_in_python(py, index)).ok_or_else(gone_error)??;
        Ok((image, self.labels.as_ref().map_or(item_label, |labels| labels[index])))
    }

    /// Calls the dataset's `_read`, and sorts an exception into a failed sample or a failed source.
    fn read_in_python(&self, py: Python, index: usize) -> Result<(PackedImage, i64)> {
        let object = self.object.bind(py).upgrade().ok_or_else(gone_error)?;
        let read = || process::call(&object.getattr("_read")?, &PyTuple::new(py, [index])?)?.extract();
        read().map_err(|cause: PyErr| match cause {
            _ if cause.is_instance_of::<SourceError>(py) => Error::new(ErrorKind::Source, cause.value(py)),
            _ if cause.is_instance_of::<SampleError>(py) => Error::new(ErrorKind::Sample, cause.value(py)),
            // Neither a lack of memory nor a call for the end, such as `SystemExit`, is the sample's fault.
            _ if cause.is_instance_of::<PyMemoryError>(py) || !cause.is_instance_of::<PyException>(py) => {
                Error::new(ErrorKind::Source, format!("the dataset's item {index} raised {cause}"))
            }
            _ => Error::new(ErrorKind::Sample, cause),
        })
    }
}

impl IndexedSource for Dataset {
    fn len(&self) -> usize {
        self.len
    }

    fn read(&self, index: usize) -> Result<Cow<'_, [u8]>> {
        self.read_labelled(index).map(|(bytes, _)| bytes)
    }

    fn read_labelled(&self, index: usize) -> Result<(Cow<'_, [u8]>, i64)> {
        let (image, label) = self.read_item(index)?;
        Ok((as_file(image)?.into(), label))
    }

    fn read_sample(&self, index: usize) -> Result<IndexedSample<'_>> {
        let ((bytes, shape), label) = self.read_item(index)?;
        Ok(match shape.map(frame_layout) {
            Some((size, format)) => IndexedSample::frame(bytes, size, format, label),
            None => IndexedSample::encoded(bytes, label),
        })
    }

    fn key(&self, index: usize) -> Cow<'_, str> {
        self.keys.as_ref().map_or_else(|| index.to_string().into(), |keys| keys[index].as_str().into())
    }

    fn label(&self, index: usize) -> i64 {
        self.labels.as_ref().map_or(-1, |labels| labels[index])
    }

    fn knows_labels(&self) -> bool {
        self.labels.is_some()
    }

    fn classes(&self) -> Vec<String> {
        self.classes.clone()
    }
}
