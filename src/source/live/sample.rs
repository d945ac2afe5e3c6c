//! What a program sends to a `push` source, or from a live source of its own.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::channel::oneshot;
use serde_json::{Value, json};

use super::layout::{FrameLayout, PixelFormat};
use crate::base::error::{Result, error};
use crate::base::pixel::KeptBands;
use crate::codec::{DecodeOptions, Header, YuvMatrix};
use crate::data::schema::FieldValues;
use crate::device::FrameMemory;
use crate::source::{HeldPixels, Record, RecordContent};
use crate::tensor::{Answer, Receipt, Recipient, SenderLink};

/// A byte of a file takes about as long to decode as this many pixels.
const PIXELS_PER_BYTE: usize = 4;

/// Who gets the rows of a request, and where its caller waits.
pub(super) type Caller = (Recipient, oneshot::Sender<Result<Answer>>);

/// One image for a [`Sender`](super::Sender), a [`Service`](crate::Service) or an [`Inbox`](super::Inbox).
#[must_use]
pub struct Sample {
    bytes: Bytes,
    layout: Option<FrameLayout>,
    memory: Option<FrameMemory>,
    key: Option<String>,
    label: i64,
    fields: Vec<(Arc<str>, Bytes)>,
    value: Option<Arc<dyn Any + Send + Sync>>,
    receipt: Option<Box<dyn Receipt>>,
    regions: Vec<[f32; 4]>,
    parameters: Vec<(String, Value)>,
    pub(super) deadline: Option<Instant>,
    /// Whether an earlier sample of the same call has had this image, with other regions.
    pub(super) is_later_part: bool,
}

/// A sample with the boxes that each become a row. [`Sample::regions`] makes one.
#[derive(Debug)]
#[must_use]
pub struct Regions {
    sample: Sample,
    boxes: Vec<[f32; 4]>,
}

impl Regions {
    /// Samples that share the image's bytes, and have up to `rows` of the boxes each.
    pub(crate) fn split(self, rows: usize) -> Vec<Sample> {
        let Self { mut sample, boxes } = self;
        let part = |(number, boxes): (usize, &[[f32; 4]])| Sample {
            is_later_part: number > 0,
            bytes: sample.bytes.clone(),
            memory: sample.memory.clone(),
            key: sample.key.clone(),
            fields: sample.fields.clone(),
            value: sample.value.clone(),
            receipt: sample.receipt.take(),
            regions: boxes.to_vec(),
            parameters: sample.parameters.clone(),
            ..sample
        };
        boxes.chunks(rows).enumerate().map(part).collect()
    }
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
            fields: Vec::new(),
            value: None,
            receipt: None,
            regions: Vec::new(),
            parameters: Vec::new(),
            deadline: None,
            is_later_part: false,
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

    /// A value of your own, which [`Batch::value`](crate::Batch::value) gives back with the sample's row.
    pub fn value(self, value: impl Any + Send + Sync) -> Self {
        Self { value: Some(Arc::new(value)), ..self }
    }

    /// Adds text or bytes that [`Batch::fields`](crate::Batch::fields) gives with the sample's row, and that a sink
    /// stores.
    pub fn field(mut self, name: &str, value: impl Into<Vec<u8>>) -> Self {
        self.fields.retain(|(other, _)| **other != *name);
        self.fields.push((name.into(), value.into().into()));
        self
    }

    /// What is told when the sample is [acknowledged](crate::Batch::acknowledge).
    pub fn receipt(self, receipt: impl Receipt) -> Self {
        Self { receipt: Some(Box::new(receipt)), ..self }
    }

    /// Gives a request or a call the error `Expired` if it has no answer by then. It then costs no further work.
    pub fn deadline(self, deadline: Instant) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    /// Sets the [deadline](Sample::deadline) this long from now.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { deadline: Instant::now().checked_add(timeout), ..self }
    }

    /// Has the operators see only this box of the upright image: `[left, top, right, bottom]` in pixels. It grows to
    /// whole pixels, and is cut off at the image's edges.
    pub fn crop(self, area: [f32; 4]) -> Self {
        Self { regions: vec![area], ..self }
    }

    /// Has a [`Service`](crate::Service) make one row of each box, in place of any [`Sample::crop`]. The rows of one
    /// batch come from one decode.
    pub fn regions(self, boxes: impl IntoIterator<Item = [f32; 4]>) -> Regions {
        Regions { sample: self, boxes: boxes.into_iter().collect() }
    }

    pub(crate) fn with_parameter(mut self, key: String, value: Value) -> Self {
        self.parameters.push((key, value));
        self
    }

    /// The bytes that the sample was made from. A [shared](Sample::shared) frame has none of its own.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Fails for a sample with a deadline, which only a caller that waits can be told of.
    pub(super) fn refuse_deadline(&self) -> Result<()> {
        if self.deadline.is_some() {
            return Err(error!(Usage, "a sample that is only sent cannot have a deadline")
                .with_help("leave it out, or use `request` or `serve`"));
        }
        Ok(())
    }

    /// About how long the sample takes to decode, counted in pixels.
    pub(super) fn cost(&self) -> usize {
        if let Some(layout) = &self.layout {
            return layout.size.height.saturating_mul(layout.size.width);
        }
        let options = DecodeOptions {
            exif: false,
            allow_truncated: true,
            bands: KeptBands::All,
            ..DecodeOptions::default()
        };
        let pixels = Header::read(&self.bytes, options).map_or(0, |header| header.size.area());
        pixels.saturating_add(PIXELS_PER_BYTE * self.bytes.len())
    }

    /// Turns the sample into the inbox's record. `number` counts the samples sent, and is the default key.
    pub(super) fn into_record(self, number: u64, caller: Option<Caller>) -> Record {
        let Self {
            bytes,
            layout,
            memory,
            key,
            label,
            fields,
            value,
            receipt,
            regions,
            parameters,
            deadline,
            ..
        } = self;
        let (content, failure) = match layout
            .map(|layout| layout.raw(memory.as_ref().map_or(bytes.len(), FrameMemory::len), memory.is_none()))
        {
            Some(Ok(raw)) => (RecordContent::Frame(HeldPixels { bytes, memory }, raw), None),
            Some(Err(mismatch)) => (RecordContent::Encoded(bytes), Some(mismatch)),
            None => (RecordContent::Encoded(bytes), None),
        };
        let mut origin = layout.map(FrameLayout::to_origin).unwrap_or_default();
        if !regions.is_empty() {
            origin.insert("regions".into(), json!(regions));
        }
        if !parameters.is_empty() {
            origin.insert("parameters".into(), parameters.iter().cloned().collect());
        }
        let (recipient, reply) = caller.unzip();
        let sender_link = Some(Arc::new(SenderLink {
            value,
            receipt,
            origin,
            regions,
            parameters,
            recipient: recipient.unwrap_or_default(),
            deadline,
            reply: reply.into(),
            ..SenderLink::default()
        }));
        Record {
            fields: FieldValues { bytes: fields, ..FieldValues::of_label(label) },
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
