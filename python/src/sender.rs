//! Sends samples to a `push` source.

use feedmill::{ErrorKind, Sample};
use pyo3::prelude::*;

use crate::batch::Batch;
use crate::dataset::{Image, frame_layout};
use crate::errors::raise;
use crate::process::Guarded;
use crate::task::Task;

/// With its key, its label and a value of the caller's.
type Parts = (Image, Option<String>, i64, Py<PyAny>);

fn sample(((bytes, shape), key, label, value): Parts) -> Sample {
    let sample = match shape.map(frame_layout) {
        Some((size, format)) => Sample::frame(bytes, size, format),
        None => Sample::encoded(bytes),
    };
    key.into_iter().fold(sample.label(label).value(value), Sample::key)
}

#[pyclass(frozen, module = "feedmill._native")]
pub struct Sender(Guarded<feedmill::Sender>);

impl Sender {
    pub fn new(sender: feedmill::Sender) -> Self {
        Self(Guarded::new(sender))
    }
}

#[pymethods]
impl Sender {
    fn send(&self, parts: Parts) -> PyResult<Task> {
        let (sender, sample) = (self.0.get()?.clone(), sample(parts));
        Ok(Task::new(async move { Ok(sender.send(sample).await?) }))
    }

    fn try_send(&self, parts: Parts) -> PyResult<bool> {
        match self.0.get()?.try_send(sample(parts)) {
            Err(refused) if refused.error().kind() == ErrorKind::Overload => Ok(false),
            outcome => outcome.map(|()| true).map_err(|refused| raise(refused.into())),
        }
    }

    fn request(&self, parts: Parts, waits: bool) -> PyResult<Task> {
        let (sender, sample) = (self.0.get()?.clone(), sample(parts));
        Ok(Task::new(async move {
            let reply = match waits {
                true => sender.request(sample).await,
                false => sender.try_request(sample)?.await,
            };
            reply.map(Batch::new)
        }))
    }
}
