//! Sends samples to a `push` source.

use feedmill::ErrorKind;
use pyo3::prelude::*;

use crate::batch::Batch;
use crate::errors::raise;
use crate::process::Guarded;
use crate::sample::PackedSample;
use crate::task::Task;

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
        let sample = packed.unpack()?;
        Ok(Task::new(async move { Ok(sender.send(sample).await?) }))
    }

    /// Returns false if the pipeline is full.
    fn try_send(&self, packed: PackedSample) -> PyResult<bool> {
        match self.0.get()?.try_send(packed.unpack()?) {
            Err(refused) if refused.error().kind() == ErrorKind::Overload => Ok(false),
            Err(refused) => Err(raise(refused.into())),
            Ok(()) => Ok(true),
        }
    }

    fn request(&self, packed: PackedSample, waits: bool) -> PyResult<Task> {
        let sender = self.0.get()?.clone();
        let sample = packed.unpack()?;
        Ok(Task::new(async move {
            let reply = if waits { sender.request(sample).await } else { sender.try_request(sample)?.await };
            reply.map(Batch::new)
        }))
    }
}
