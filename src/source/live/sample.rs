//! What a program sends to a `push` source.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use futures::channel::oneshot;

use super::layout::{FrameLayout, PixelFormat};
use crate::base::error::Result;
use crate::codec::YuvMatrix;
use crate::data::schema::FieldValues;
use crate::device::FrameMemory;
use crate::source::{HeldPixels, Record, RecordContent};
use crate::tensor::{Batch, SenderLink};

/// One image for a [`Sender`](super::Sender).
#[must_use]
pub struct Sample {
    bytes: Bytes,
    layout: Option<FrameLayout>,
    memory: Option<FrameMemory>,
    key: Option<String>,
    label: i64,
    value: Option<Box<dyn Any + Send + Sync>>,
}

/// Bytes with a callback, which runs when nothing reads them any more.
struct ReleaseGuard<F: FnOnce()> {
    bytes: Bytes,
    released: Option<F>,
}

impl<F: FnOnce()> AsRef<[u8]> for ReleaseGuard<F> {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl<F: FnOnce()> Drop for ReleaseGuard<F> {
    fn drop(&mut self) {
        self.bytes = Bytes::new();
        if let Some(released) = self.released.take() {
            released();
        }
    }
}

impl Sample {
    /// The bytes of an image file, such as a `Vec<u8>` or a request's body.
    pub fn encoded(bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        Self {
            bytes: Bytes::from_owner(bytes),
            layout: None,
            memory: None,
            key: None,
            label: -1,
            value: None,
        }
    }

    /// Plain pixels, line after line from the top. `size` is `[height, width]`.
    pub fn frame(pixels: impl AsRef<[u8]> + Send + 'static, size: [usize; 2], format: PixelFormat) -> Self {
        Self { layout: Some(FrameLayout::new(size, format)), ..Self::encoded(pixels) }
    }

    /// Plain pixels in memory that another process or a decoder has filled. They are not copied, so leave the frame
    /// as it is until [`Sample::on_release`] tells you.
    #[cfg(unix)]
    pub fn shared(memory: &FrameMemory, size: [usize; 2], format: PixelFormat) -> Self {
        Self { memory: Some(memory.clone()), ..Self::frame([], size, format) }
    }

    fn with_layout(mut self, change: impl FnOnce(&mut FrameLayout)) -> Self {
        if let Some(layout) = &mut self.layout {
            change(layout);
        }
        self
    }

    /// The bytes from one line of a frame to the next, where lines are padded.
    pub fn stride(self, bytes: usize) -> Self {
        self.with_layout(|layout| layout.strides[0] = Some(bytes))
    }

    /// Where plane `index` of a frame begins, and the bytes from one of its lines to the next. By default the first
    /// begins at 0, and the chroma of NV12 follows it with the same stride.
    pub fn plane(self, index: usize, offset: usize, stride: usize) -> Self {
        self.with_layout(|layout| {
            layout.last_plane = layout.last_plane.max(index);
            layout.offsets[index.min(1)] = Some(offset);
            layout.strides[index.min(1)] = Some(stride);
        })
    }

    /// The colours of a frame in NV12. By default they are BT.601's, with luma from 16 to 235.
    pub fn yuv(self, matrix: YuvMatrix, full_range: bool) -> Self {
        self.with_layout(|layout| {
            layout.matrix = matrix;
            layout.is_full_range = full_range;
        })
    }

    /// Calls `released` once neither the host nor a device will read the sample again: when its batch has been taken
    /// or given up, or when it is dropped unsent. That may be on any thread, so it must neither block nor panic.
    pub fn on_release(self, released: impl FnOnce() + Send + 'static) -> Self {
        let guard = ReleaseGuard { bytes: self.bytes, released: Some(released) };
        Self { bytes: Bytes::from_owner(guard), ..self }
    }

    /// The sample's name in batches and errors. By default it is a count of the samples sent.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// The sample's label. By default it is -1.
    pub fn label(self, label: i64) -> Self {
        Self { label, ..self }
    }

    /// A value of your own, which [`Batch::value`] gives back with the sample's row.
    pub fn value(self, value: impl Any + Send + Sync) -> Self {
        Self { value: Some(Box::new(value)), ..self }
    }

    /// The bytes that the sample was made from. A [shared](Sample::shared) frame has none of its own.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Turns the sample into the inbox's record. `number` counts the samples sent, and is the default key.
    pub(super) fn into_record(self, number: u64, caller: Option<oneshot::Sender<Result<Batch>>>) -> Record {
        let Self { bytes, layout, memory, key, label, value } = self;
        let (content, failure) = match layout
            .map(|layout| layout.raw(memory.as_ref().map_or(bytes.len(), FrameMemory::len), memory.is_none()))
        {
            Some(Ok(raw)) => (RecordContent::Frame(HeldPixels { bytes, memory }, raw), None),
            Some(Err(mismatch)) => (RecordContent::Encoded(bytes), Some(mismatch)),
            None => (RecordContent::Encoded(bytes), None),
        };
        let origin = layout.map(FrameLayout::to_origin).unwrap_or_default();
        let sender_link =
            Some(Arc::new(SenderLink { value, origin, reply: caller.into(), ..SenderLink::default() }));
        Record {
            fields: FieldValues::of_label(label),
            sender_link,
            failure,
            ..Record::new(key.unwrap_or_else(|| number.to_string()), Ok(content))
        }
    }
}

impl fmt::Debug for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sample").field("key", &self.key).field("bytes", &self.bytes.len()).finish()
    }
}
