//! The `push` source: samples that the embedding program sends.

use std::any::Any;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use bytesize::ByteSize;
use futures::channel::oneshot;
use serde_json::Value;

use super::inbox::{Slot, stopped};
use super::{Inbox, Producer};
use crate::batch::{Batch, Extras};
use crate::codec::{PixelFormat, Raw};
use crate::error::{Error, Result, error};
use crate::geometry::Size;
use crate::source::{Content, Record};

pub struct Push;

impl Producer for Push {
    fn kind(&self) -> &'static str {
        "push"
    }

    fn start(&self, _: Arc<Inbox>, _: &Value, _: usize) -> Result<()> {
        Ok(())
    }
}

/// One image for a [`Sender`].
#[must_use]
pub struct Sample {
    bytes: Bytes,
    raw: Option<Raw>,
    key: Option<String>,
    label: i64,
    value: Option<Box<dyn Any + Send + Sync>>,
}

impl Sample {
    /// The bytes of an image file, such as a `Vec<u8>` or a request's body.
    pub fn encoded(bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        Self { bytes: Bytes::from_owner(bytes), raw: None, key: None, label: -1, value: None }
    }

    /// Plain pixels, row after row from the top.
    pub fn frame(
        pixels: impl AsRef<[u8]> + Send + 'static,
        [height, width]: [usize; 2],
        format: PixelFormat,
    ) -> Self {
        Self {
            raw: Some(Raw { size: Size::new(height, width), format, stride: None }),
            ..Self::encoded(pixels)
        }
    }

    /// The bytes from one row of a frame to the next, where rows are padded.
    pub fn stride(self, bytes: usize) -> Self {
        Self { raw: self.raw.map(|raw| Raw { stride: Some(bytes), ..raw }), ..self }
    }

    /// Its name in batches and errors. By default it is a count of the samples sent.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Its label. By default it is -1.
    pub fn label(self, label: i64) -> Self {
        Self { label, ..self }
    }

    /// A value of your own, which [`Batch::value`] gives back with the sample's row.
    pub fn value(self, value: impl Any + Send + Sync) -> Self {
        Self { value: Some(Box::new(value)), ..self }
    }

    /// The bytes that it was made from.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl fmt::Debug for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sample").field("key", &self.key).field("bytes", &self.bytes.len()).finish()
    }
}

/// A sample that a pipeline did not take, and why. It converts into its error.
#[derive(Debug)]
pub struct Refused {
    sample: Box<Sample>,
    error: Error,
}

impl Refused {
    /// Its kind is `Overload` where the pipeline is full, `Closed` where that has stopped, and `Sample` for one
    /// past `limits.max_bytes`. A pipeline that has failed gives its own error.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// The sample, to be sent again.
    pub fn into_sample(self) -> Sample {
        *self.sample
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for Refused {}

impl From<Refused> for Error {
    fn from(refused: Refused) -> Self {
        refused.error
    }
}

/// Sends samples to a pipeline whose source is `push`, from any task or thread.
///
/// When the last clone is dropped, the samples that wait leave as a batch and the stream ends.
#[derive(Clone)]
pub struct Sender(Arc<Shared>);

struct Shared {
    inbox: Arc<Inbox>,
    max_bytes: u64,
    sent: AtomicU64,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.inbox.close();
    }
}

/// A pipeline's own hold on its senders, which ends once it has given one out.
pub struct Senders {
    first: Option<Sender>,
    later: Weak<Shared>,
}

impl Senders {
    pub fn new(inbox: Arc<Inbox>, max_bytes: u64) -> Self {
        let shared = Arc::new(Shared { inbox, max_bytes, sent: 0.into() });
        Self { later: Arc::downgrade(&shared), first: Some(Sender(shared)) }
    }

    pub fn next(&mut self) -> Result<Sender> {
        self.first
            .take()
            .or_else(|| self.later.upgrade().map(Sender))
            .ok_or_else(|| stopped().with_help("its last sender was dropped"))
    }
}

type Caller = oneshot::Sender<Result<Batch>>;

impl Sender {
    /// Waits while the pipeline is full. Dropping the future sends nothing.
    pub async fn send(&self, sample: Sample) -> Result<(), Refused> {
        self.fill(self.reserve(sample.bytes.len()).await, sample, None)
    }

    /// [`Sender::send`] for code that is not async.
    pub fn send_blocking(&self, sample: Sample) -> Result<(), Refused> {
        pollster::block_on(self.send(sample))
    }

    /// Hands the sample back if the pipeline is full.
    pub fn try_send(&self, sample: Sample) -> Result<(), Refused> {
        self.fill(self.try_reserve(sample.bytes.len()), sample, None)
    }

    /// Sends a sample, and gives a batch with a copy of its row alone, on the host, or its own error whatever
    /// `on_error` says. Requests share batches with one another, and those never reach the pipeline's stream,
    /// which need not be polled. Dropping the future withdraws the request.
    pub async fn request(&self, sample: Sample) -> Result<Batch> {
        let (caller, reply) = oneshot::channel();
        self.fill(self.reserve(sample.bytes.len()).await, sample, Some(caller))?;
        reply.await.unwrap_or_else(|_| Err(stopped()))
    }

    /// As [`Sender::request`], but hands the sample back at once if the pipeline is full.
    pub fn try_request(
        &self,
        sample: Sample,
    ) -> Result<impl Future<Output = Result<Batch>> + Send + use<>, Refused> {
        let (caller, reply) = oneshot::channel();
        self.fill(self.try_reserve(sample.bytes.len()), sample, Some(caller))?;
        Ok(async { reply.await.unwrap_or_else(|_| Err(stopped())) })
    }

    fn check(&self, bytes: usize) -> Result<()> {
        let (len, limit) = (ByteSize(bytes as u64), ByteSize(self.0.max_bytes));
        if len > limit {
            return Err(error!(Sample, "the sample has {len}, more than `limits.max_bytes` ({limit})")
                .with_help("raise that limit"));
        }
        Ok(())
    }

    async fn reserve(&self, bytes: usize) -> Result<Slot<'_>> {
        self.check(bytes)?;
        self.0.inbox.reserve(bytes).await
    }

    fn try_reserve(&self, bytes: usize) -> Result<Slot<'_>> {
        self.check(bytes).and_then(|()| self.0.inbox.try_reserve(bytes))
    }

    fn fill(&self, slot: Result<Slot>, sample: Sample, caller: Option<Caller>) -> Result<(), Refused> {
        let mut kept = Some(sample);
        let record = || {
            let Sample { bytes, raw, key, label, value } = kept.take().expect("it is made once");
            let number = self.0.sent.fetch_add(1, Relaxed);
            let content = raw.map_or(Content::Encoded(bytes.clone()), |raw| Content::Frame(bytes, raw));
            let extras = Some(Arc::new(Extras { value, reply: caller.into(), ..Extras::default() }));
            Record { label, extras, ..Record::new(key.unwrap_or_else(|| number.to_string()), Ok(content)) }
        };
        let outcome = slot.and_then(|slot| slot.fill(record));
        outcome.map_err(|error| Refused {
            sample: Box::new(kept.expect("a refused sample is not taken")),
            error,
        })
    }
}

impl fmt::Debug for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").field("waiting", &self.0.inbox.len()).finish()
    }
}
