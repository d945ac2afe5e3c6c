//! Sends samples to a `push` source.

use feedmill::{ErrorKind, Sample};
use pyo3::prelude::*;

use crate::batch::Batch;
use crate::dataset::{PackedImage, frame_layout};
use crate::errors::raise;
use crate::process::Guarded;
use crate::task::Task;

/// A sample as Python gives it: its image, its key, its label and a value of the caller's.
type PackedSample = (PackedImage, Option<String>, i64, Py<PyAny>);

fn unpack(((bytes, shape), key, label, value): PackedSample) -> Sample {
    let sample = match shape.map(frame_layout) {
        Some((size, format)) => Sample::frame(bytes, size, format),
        None => Sample::encoded(bytes),
    };
    let sample = sample.label(label).value(value);
    match key {
        Some(key) => sample.key(key),
        None => sample,
    }
}

/// The native half of `feedmill.Sender`.
#[pyclass(frozen, module = "feedmill._native")]
pub struct Sender(Guarded<feedmill::Sender>);

impl Sender {
    pub fn new(sender: feedmill::Sender) -> Self {
        Self(Guarded::new(sender))
    }
}

#[pymethods]
impl Sender {
    fn send(&self, packed: PackedSample) -> PyResult<Task> {
        let sender = self.0.get()?.clone();
        let sample = unpack(packed);
        Ok(Task::new(async move { Ok(sender.send(sample).await?) }))
    }

    /// Returns false if the pipeline is full.
    fn try_send(&self, packed: PackedSample) -> PyResult<bool> {
        match self.0.get()?.try_send(unpack(packed)) {
            Err(refused) if refused.error().kind() == ErrorKind::Overload => Ok(false),
            Err(refused) => Err(raise(refused.into())),
            Ok(()) => Ok(true),
        }
    }

    fn request(&self, packed: PackedSample, waits: bool) -> PyResult<Task> {
        let sender = self.0.get()?.clone();
        let sample = unpack(packed);
        Ok(Task::new(async move {
            let reply = if waits { sender.request(sample).await } else { sender.try_request(sample)?.await };
            reply.map(Batch::new)
        }))
    }
}
