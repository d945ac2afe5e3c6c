//! A Python dataset as a source.

use std::borrow::Cow;

use feedmill::{
    Error, ErrorKind, IndexedSample, IndexedSource, IterableSource, Result, SampleIterator, Source,
};
use pyo3::exceptions::{PyException, PyMemoryError};
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyWeakrefReference};

use crate::errors::{SampleError, SourceError};
use crate::item::PackedItem;
use crate::process;

/// A `feedmill._reader.DatasetReader` as a source.
struct Dataset {
    /// The Python object. Its `Spec` holds the strong reference, where the garbage collector can see it.
    object: Py<PyWeakrefReference>,
    /// 0 for an iterable.
    len: usize,
    /// `None` where each label comes with its item.
    labels: Option<Vec<i64>>,
    keys: Option<Vec<String>>,
    classes: Vec<String>,
}

/// The source for a reader, which has checked that its labels and keys have the right lengths.
pub fn source(reader: &Bound<PyAny>) -> PyResult<Source> {
    let is_indexed = reader.getattr("is_indexed")?.extract()?;
    let dataset = Dataset {
        object: PyWeakrefReference::new(reader)?.unbind(),
        len: if is_indexed { reader.len()? } else { 0 },
        labels: reader.getattr("labels")?.extract()?,
        keys: reader.getattr("keys")?.extract()?,
        classes: reader.getattr("classes")?.extract()?,
    };
    Ok(if is_indexed { Source::indexed(dataset) } else { Source::iterable(dataset) })
}

fn gone_error() -> Error {
    Error::new(ErrorKind::Source, "the dataset is gone, or Python is exiting")
}

/// Calls a method with at most one argument, and sorts an exception into a failed sample or a failed source.
fn call<T: for<'py> FromPyObjectOwned<'py>>(
    object: &Bound<PyAny>,
    method: &str,
    argument: Option<u64>,
) -> Result<T> {
    let py = object.py();
    let outcome = || {
        process::call(&object.getattr(method)?, &PyTuple::new(py, argument)?)?.extract().map_err(Into::into)
    };
    outcome().map_err(|cause: PyErr| match cause {
        _ if cause.is_instance_of::<SourceError>(py) => Error::new(ErrorKind::Source, cause.value(py)),
        _ if cause.is_instance_of::<SampleError>(py) => Error::new(ErrorKind::Sample, cause.value(py)),
        // Neither a lack of memory nor a call for the end, such as `SystemExit`, is the sample's fault.
        _ if cause.is_instance_of::<PyMemoryError>(py) || !cause.is_instance_of::<PyException>(py) => {
            let item = argument.map_or("next item".into(), |index| format!("item {index}"));
            Error::new(ErrorKind::Source, format!("the dataset's {item} raised {cause}"))
        }
        _ => Error::new(ErrorKind::Sample, cause),
    })
}

impl Dataset {
    fn call<T: for<'py> FromPyObjectOwned<'py>>(&self, method: &str, argument: u64) -> Result<T> {
        let outcome =
            process::attach(|py| Some(call(&self.object.bind(py).upgrade()?, method, Some(argument))));
        outcome.flatten().ok_or_else(gone_error)?
    }

    fn read_item(&self, index: usize) -> Result<PackedItem> {
        let mut item: PackedItem = self.call("read", index as u64)?;
        item.1 = self.labels.as_ref().map_or(item.1, |labels| labels[index]);
        Ok(item)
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
        let item = self.read_item(index)?;
        let label = item.1;
        Ok((item.into_file()?.into(), label))
    }

    fn read_sample(&self, index: usize) -> Result<IndexedSample<'_>> {
        self.read_item(index)?.unpack()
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

impl IterableSource for Dataset {
    fn samples(&self, epoch: u64) -> Result<Box<dyn SampleIterator>> {
        let cannot_start = |cause: Error| {
            Error::new(ErrorKind::Source, format!("the iterable cannot start: {}", cause.message()))
        };
        Ok(Box::new(EpochReader(self.call("start_epoch", epoch).map_err(cannot_start)?)))
    }

    fn classes(&self) -> Vec<String> {
        self.classes.clone()
    }
}

/// A `feedmill._reader.EpochReader`.
struct EpochReader(Py<PyAny>);

impl SampleIterator for EpochReader {
    fn next_sample(&mut self) -> Option<Result<IndexedSample<'static>>> {
        let next = |py: Python| {
            let reader = self.0.bind(py);
            call::<bool>(reader, "advance", None)?
                .then(|| call::<PackedItem>(reader, "read", None))
                .transpose()
        };
        let item = process::attach(next).unwrap_or_else(|| Err(gone_error()));
        item.transpose().map(|item| item?.unpack())
    }

    fn pass_over(&mut self) -> Result<bool> {
        process::attach(|py| call(self.0.bind(py), "advance", None)).ok_or_else(gone_error)?
    }
}
