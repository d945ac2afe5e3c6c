//! Serving: concurrent callers share batches, a function runs on each batch, and each caller gets its own result.

mod calls;
mod reply;
mod service;

use std::panic::AssertUnwindSafe;

pub use calls::{CallBatch, Calls};
use futures::FutureExt;
pub use reply::Reply;
pub use service::{Call, Service};

use super::Pipeline;
use crate::base::error::{BoxError, Result, error, panic_text};
use crate::tensor::Batch;

impl Pipeline {
    /// Runs `model` on the batches of a `push` source, and gives the service that callers call.
    ///
    /// `model` runs on a thread of its own, one batch at a time, while the next is prepared. It gives one result for
    /// each row, and may leave out those of the padding at the batch's end. If it fails or panics, that batch's
    /// callers get an error of the kind `Model`, and the service goes on. The pipeline stops when the last clone of
    /// the service is dropped.
    pub fn serve<T, R, E>(
        self,
        mut model: impl FnMut(&Batch) -> Result<R, E> + Send + 'static,
    ) -> Result<Service<T>>
    where
        T: Send + 'static,
        R: IntoIterator<Item = T>,
        E: Into<BoxError>,
    {
        self.serve_async(async move |batch: &Batch| model(batch))
    }

    /// As [`Pipeline::serve`], for an async `model`. If this is called within a Tokio runtime, `model` can use that
    /// runtime's timers, sockets and tasks.
    pub fn serve_async<T, R, E>(
        mut self,
        mut model: impl AsyncFnMut(&Batch) -> Result<R, E> + Send + 'static,
    ) -> Result<Service<T>>
    where
        T: Send + 'static,
        R: IntoIterator<Item = T>,
        E: Into<BoxError>,
    {
        let (service, mut calls) = self.calls()?;
        let runtime = tokio::runtime::Handle::try_current().ok();
        let dispatch = tracing::dispatcher::get_default(Clone::clone);
        let run = move || {
            let _runtime = runtime.as_ref().map(tokio::runtime::Handle::enter);
            while let Some(call) = pollster::block_on(calls.next()) {
                let results = async { model(call.batch()).await.map(Vec::from_iter).map_err(Into::into) };
                match pollster::block_on(AssertUnwindSafe(results).catch_unwind()) {
                    Ok(Ok(results)) => call.answer(results),
                    Ok(Err(cause)) => call.fail(cause),
                    Err(panic) => call.fail(format!("it panicked: {}", panic_text(&*panic))),
                }
            }
        };
        let thread = std::thread::Builder::new().name("feedmill-model".into());
        let spawned = thread.spawn(move || tracing::dispatcher::with_default(&dispatch, run));
        spawned.map_err(|cause| error!(Internal, "cannot start the model's thread: {cause}"))?;
        Ok(service.owning(self))
    }

    /// The two halves of [`Pipeline::serve`], for a program that runs the model itself, such as on several batches at
    /// once. They work for as long as the pipeline is kept.
    pub fn calls<T: Send + 'static>(&mut self) -> Result<(Service<T>, Calls<T>)> {
        if self.mixes_rows {
            return Err(error!(
                Usage,
                "the operators mix rows, which would show callers each other's images"
            )
            .with_help("remove `mixup`, `cutmix` and `mosaic` from a pipeline that is served"));
        }
        let sender = self.sender()?;
        let batches = self.calls.take().ok_or_else(|| error!(Usage, "the pipeline is served already"))?;
        let (calls, ended) = Calls::new(batches, self.handle());
        Ok((Service::new(sender, self.handle(), self.batch_size, ended), calls))
    }
}
