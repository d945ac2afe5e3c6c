//! The samples of a stream, which exist only while their batch does.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;

use super::archive::{FileRange, ShardClip};
use super::clips::CapturedClip;
use super::feed::{Pick, Ticket};
use super::live::watch::WatchedFile;
use super::remote::AllowedUrls;
use super::{Media, OpenedBytes, OrderConfig, ReadFor, SampleStore, SourceSample};
use crate::base::error::{Error, FailureCause, Result};
use crate::base::random::DrawKey;
use crate::codec::RawFrame;
use crate::data::position::{Cursor, Position};
use crate::data::schema::FieldValues;
use crate::device::FrameMemory;
use crate::tensor::{SenderLink, expired};

/// Plain pixels that stay where they are.
#[derive(Clone)]
pub struct HeldPixels {
    pub bytes: Bytes,
    /// Where the pixels are instead, if they are behind a descriptor. `bytes` is then empty, and only keeps the
    /// sender's frame on loan.
    pub memory: Option<FrameMemory>,
}

/// A record's image or clip, or where to read it.
pub enum RecordContent {
    /// An image file in memory.
    Encoded(Bytes),
    /// A message that holds the URL of an image file, which is fetched when its batch is loaded.
    #[cfg_attr(not(any(feature = "nats", feature = "kafka")), expect(dead_code))]
    Address(Bytes, Arc<AllowedUrls>),
    /// Plain pixels, and their layout.
    Frame(HeldPixels, RawFrame),
    /// Frames from a camera.
    #[cfg_attr(not(feature = "video"), expect(dead_code))]
    Clip(CapturedClip),
    /// A clip of a video in a shard.
    ShardClip(Box<ShardClip>),
    /// A file of a watched folder, which is read when its batch is loaded.
    File(Arc<WatchedFile>),
    /// A range of an open file, which is read when its batch is loaded.
    FileRange(FileRange),
}

/// One sample of an archive or a live source.
pub struct Record {
    pub key: String,
    pub fields: FieldValues,
    /// An error of kind `Sample` fails the record under `on_error` when it is read.
    pub content: Result<RecordContent>,
    /// An error that fails the record, but leaves its content for the dead letter.
    pub failure: Option<Error>,
    /// The link to the sender of a live sample.
    pub sender_link: Option<Arc<SenderLink>>,
    /// The permit that accounts for the record's memory until it is dropped.
    #[expect(dead_code, reason = "it is only held")]
    pub held: Option<super::live::HeldBytes>,
}

impl Record {
    pub fn new(key: String, content: Result<RecordContent>) -> Self {
        Self { key, fields: FieldValues::default(), content, failure: None, sender_link: None, held: None }
    }

    /// The record with this label. A label that is an error fails the record.
    pub fn with_label(mut self, label: Result<i64>) -> Self {
        match label {
            Ok(label) => self.fields.set_label(label),
            Err(failure) => self.failure = Some(failure.caused_by(FailureCause::Label)),
        }
        self
    }

    /// The rows that the record takes in a batch.
    pub fn rows(&self) -> usize {
        self.sender_link.as_ref().map_or(1, |link| link.regions.len().max(1))
    }

    /// Whether this is a request that nobody waits for any more.
    pub fn is_abandoned(&self) -> bool {
        self.sender_link.as_ref().is_some_and(|link| link.is_abandoned())
    }

    pub fn media(&self, purpose: ReadFor) -> Result<Media<'_>> {
        if self.is_abandoned() {
            return Err(expired());
        }
        if let (Some(failure), ReadFor::Batch(_)) = (&self.failure, purpose) {
            return Err(failure.clone());
        }
        Ok(match (self.content.as_ref().map_err(Clone::clone)?, purpose) {
            (RecordContent::Encoded(bytes), _)
            | (RecordContent::Address(bytes, _), ReadFor::DeadLetter)
            | (RecordContent::Frame(HeldPixels { bytes, .. }, _), ReadFor::DeadLetter) => {
                Media::Encoded(OpenedBytes::Bytes(Cow::Borrowed(bytes)))
            }
            (RecordContent::Address(url, allowed), ReadFor::Batch(_)) => Media::Encoded(allowed.fetch(url)?),
            (RecordContent::Frame(held, raw), ReadFor::Batch(_)) => Media::Held(held, *raw),
            (RecordContent::Clip(clip), ReadFor::Batch(_)) => Media::Clip(Box::new(clip)),
            // A camera's clip was never a file.
            (RecordContent::Clip(_), ReadFor::DeadLetter) => {
                Media::Encoded(OpenedBytes::Bytes(Cow::Borrowed(&[])))
            }
            (RecordContent::ShardClip(clip), _) => clip.media(purpose)?,
            (RecordContent::File(file), ReadFor::Batch(_)) => Media::Encoded(file.open()?),
            (RecordContent::File(file), ReadFor::DeadLetter) => Media::Encoded(file.open_stream()?),
            (RecordContent::FileRange(range), _) => Media::Encoded(range.open()),
        })
    }
}

impl Ticket {
    /// A ticket that owns its samples. Each record comes with the key of its random draws.
    pub fn of_records(
        order: &OrderConfig,
        position: Position,
        records: Vec<(Record, DrawKey)>,
        after: Cursor,
    ) -> Self {
        let mut picks = Vec::with_capacity(records.len());
        for (index, (record, draws)) in records.iter().enumerate() {
            picks.push(Pick { index, draws: *draws, region: 0 });
            let further = |region: usize| Pick { index, draws: draws.with(region as u64), region };
            picks.extend((1..record.rows()).map(further));
        }
        let records: Vec<_> = records.into_iter().map(|(record, _)| record).collect();
        Self::new(order, position, Arc::new(records), picks, after)
    }
}

impl SampleStore for Vec<Record> {
    fn key(&self, index: usize) -> Cow<'_, str> {
        self[index].key.as_str().into()
    }

    fn read(&self, index: usize, purpose: ReadFor) -> SourceSample<'_> {
        SourceSample::new(self[index].media(purpose), self[index].fields.clone())
    }

    fn follows(&self, earlier: usize, index: usize) -> bool {
        // `earlier` may be the last index of the batch before, which has other records.
        match [earlier, index].map(|index| self.get(index).map(|record| &record.content)) {
            [Some(Ok(RecordContent::ShardClip(earlier))), Some(Ok(RecordContent::ShardClip(clip)))] => {
                clip.follows(earlier)
            }
            _ => false,
        }
    }

    fn sender_link(&self, index: usize) -> Option<&Arc<SenderLink>> {
        self[index].sender_link.as_ref()
    }
}
