//! The callers' half of a service.

use std::fmt;
use std::marker::PhantomData;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::channel::oneshot;
use futures::future::{Shared, select};
use futures::{FutureExt, StreamExt, TryStreamExt};
use futures_timer::Delay;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::Reply;
use crate::base::error::{Result, error};
use crate::pipeline::{Handle, Pipeline};
use crate::source::live::{IfFull, Regions, Sample, Sender};
use crate::tensor::Recipient;

/// The batches of one call's regions that are in the pipeline at once. Other callers take their turns between them.
const PARTS_AT_ONCE: usize = 2;
/// More calls than can be under way.
const ALL_CALLS: u32 = 1 << 28;

/// What a [`Service`] can be called with: a [`Sample`], which gets one reply, or its [`Regions`], which get one each.
pub trait Call: Send {
    /// What the caller gets, where the served function gives a `T` for each row.
    type Replies<T>;

    /// The samples to send, each with up to `rows` rows.
    #[doc(hidden)]
    fn into_samples(self, rows: usize) -> Vec<Sample>;

    #[doc(hidden)]
    fn replies<T>(rows: Vec<Reply<T>>) -> Self::Replies<T>;
}

impl Call for Sample {
    type Replies<T> = Reply<T>;

    fn into_samples(self, _: usize) -> Vec<Sample> {
        vec![self]
    }

    fn replies<T>(mut rows: Vec<Reply<T>>) -> Reply<T> {
        rows.remove(0)
    }
}

impl Call for Regions {
    type Replies<T> = Vec<Reply<T>>;

    fn into_samples(self, rows: usize) -> Vec<Sample> {
        self.split(rows)
    }

    fn replies<T>(rows: Vec<Reply<T>>) -> Vec<Reply<T>> {
        rows
    }
}

/// Takes samples from any task or thread, and gives each the result of a function that runs on their batch. Clones are
/// cheap. [`Pipeline::serve`] makes one.
pub struct Service<T> {
    sender: Sender,
    handle: Handle,
    batch_size: usize,
    /// Resolves once the last batch is answered.
    ended: Shared<oneshot::Receiver<()>>,
    /// Each call holds a permit until all its parts are in the pipeline, and a drain takes them all.
    arriving: Arc<Semaphore>,
    /// The pipeline, if nothing else keeps it running.
    pipeline: Option<Arc<Mutex<Pipeline>>>,
    results: PhantomData<fn() -> T>,
}

impl<T: Send + 'static> Service<T> {
    pub(super) fn new(
        sender: Sender,
        handle: Handle,
        batch_size: usize,
        ended: oneshot::Receiver<()>,
    ) -> Self {
        Self {
            sender,
            handle,
            batch_size,
            ended: ended.shared(),
            arriving: Arc::new(Semaphore::new(ALL_CALLS as usize)),
            pipeline: None,
            results: PhantomData,
        }
    }

    pub(super) fn owning(self, pipeline: Pipeline) -> Self {
        Self { pipeline: Some(Arc::new(Mutex::new(pipeline))), ..self }
    }

    /// Gives the function's result for this sample, or for each of its [regions](Sample::regions). It waits while the
    /// pipeline is full, and dropping the future withdraws the call.
    ///
    /// The error's kind is `Sample` for a bad image, `Expired` after its [deadline](Sample::deadline), `Model` if the
    /// function failed on its batch, and `Closed` once the pipeline has stopped.
    pub async fn call<C: Call>(&self, input: C) -> Result<C::Replies<T>> {
        self.send(input, IfFull::Wait).await
    }

    /// As [`Service::call`], but a pipeline that is full gives an error of the kind `Overload` at once.
    pub async fn try_call<C: Call>(&self, input: C) -> Result<C::Replies<T>> {
        self.send(input, IfFull::Refuse).await
    }

    /// [`Service::call`] for code that is not async.
    pub fn call_blocking<C: Call>(&self, input: C) -> Result<C::Replies<T>> {
        pollster::block_on(self.call(input))
    }

    async fn send<C: Call>(&self, input: C, if_full: IfFull) -> Result<C::Replies<T>> {
        let permit =
            self.arriving.try_acquire().map_err(|_| error!(Closed, "the service takes no more calls"))?;
        let rows = if self.sender.has_one_request_per_batch() { 1 } else { self.batch_size };
        let ask = async |(number, sample), permit: Arc<_>| {
            // A call that needs several batches is not refused halfway.
            let if_full = if number == 0 { if_full } else { IfFull::Wait };
            let answer = self.sender.ask::<Vec<Reply<T>>>(sample, Recipient::Model, if_full).await?;
            drop(permit);
            answer.await
        };
        let permit = Arc::new(permit);
        let parts = Vec::from_iter(
            input.into_samples(rows).into_iter().enumerate().map(|part| ask(part, permit.clone())),
        );
        drop(permit);
        Ok(C::replies(futures::stream::iter(parts).buffered(PARTS_AT_ONCE).try_concat().await?))
    }

    /// The pipeline's handle, for its statistics and for changes to its parameters.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Takes no more calls, and waits until those under way are answered, for up to `timeout`. Those that have not
    /// reached the function by then get an error of the kind `Closed`.
    pub async fn drain(&self, timeout: Duration) -> Result<()> {
        let start = Instant::now();
        let mut timer = Delay::new(timeout.min(Duration::from_secs(1 << 30)));
        // Calls that wait for room, or have further regions, must get into the pipeline before it closes.
        let all_calls = pin!(self.arriving.acquire_many(ALL_CALLS));
        let waited = select(all_calls, &mut timer).await;
        self.arriving.close();
        drop(waited);
        self.handle.drain(timeout.saturating_sub(start.elapsed())).await?;
        select(self.ended.clone(), timer).await;
        Ok(())
    }
}

impl<T> Clone for Service<T> {
    fn clone(&self) -> Self {
        Self {
            sender: self.sender.clone(),
            handle: self.handle.clone(),
            ended: self.ended.clone(),
            arriving: self.arriving.clone(),
            pipeline: self.pipeline.clone(),
            ..*self
        }
    }
}

impl<T> fmt::Debug for Service<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Service").field(&self.sender).finish()
    }
}
