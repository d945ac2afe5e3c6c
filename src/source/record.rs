//! The samples of a stream, which exist only while their batch does.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;

use super::archive::Part;
use super::clips::Captured;
use super::feed::{Pick, Ticket};
use super::live::watch::Arrival;
use super::{Media, Opened, Order, ReadFor, SampleStore, SourceSample};
use crate::base::error::{Error, Result};
use crate::base::random::Key;
use crate::codec::Raw;
use crate::data::position::{Cursor, Position};
use crate::data::schema::FieldValues;
use crate::device::FrameMemory;
use crate::tensor::Extras;

/// Plain pixels that stay where they are.
#[derive(Clone)]
pub struct Held {
    pub bytes: Bytes,
    /// Where they are instead, if that is behind a descriptor. `bytes` is then empty, and stands for the loan.
    pub memory: Option<FrameMemory>,
}

pub enum Content {
    Encoded(Bytes),
    Frame(Held, Raw),
    #[cfg_attr(not(feature = "video"), expect(dead_code))]
    Clip(Captured),
    /// A file that is read when its turn comes.
    File(Arc<Arrival>),
    /// A run of an open file, which is read then too.
    Part(Part),
}

pub struct Record {
    pub key: String,
    pub fields: FieldValues,
    /// An error of kind `Sample` fails it under `on_error`, in its turn.
    pub content: Result<Content>,
    /// Fails it too, but leaves its content for the dead letter.
    pub failure: Option<Error>,
    pub extras: Option<Arc<Extras>>,
    /// Whatever accounts for its memory.
    #[expect(dead_code, reason = "it is only held")]
    pub held: Option<tokio::sync::OwnedSemaphorePermit>,
}

impl Record {
    pub fn new(key: String, content: Result<Content>) -> Self {
        Self { key, fields: FieldValues::default(), content, failure: None, extras: None, held: None }
    }

    /// The record with this label. A label that is an error fails it.
    pub fn with_label(mut self, label: Result<i64>) -> Self {
        match label {
            Ok(label) => self.fields.set_label(label),
            Err(failure) => self.failure = Some(failure),
        }
        self
    }

    fn media(&self, purpose: ReadFor) -> Result<Media<'_>> {
        if let (Some(failure), ReadFor::Batch(_)) = (&self.failure, purpose) {
            return Err(failure.clone());
        }
        Ok(match (self.content.as_ref().map_err(Clone::clone)?, purpose) {
            (Content::Encoded(bytes), _) | (Content::Frame(Held { bytes, .. }, _), ReadFor::DeadLetter) => {
                Media::Encoded(Opened::Bytes(Cow::Borrowed(bytes)))
            }
            (Content::Frame(held, raw), ReadFor::Batch(_)) => Media::Held(held, *raw),
            (Content::Clip(clip), ReadFor::Batch(_)) => Media::Clip(Box::new(clip)),
            // A camera's clip was never a file.
            (Content::Clip(_), ReadFor::DeadLetter) => Media::Encoded(Opened::Bytes(Cow::Borrowed(&[]))),
            (Content::File(arrival), ReadFor::Batch(_)) => Media::Encoded(arrival.open()?),
            (Content::File(arrival), ReadFor::DeadLetter) => Media::Encoded(arrival.open_stream()?),
            (Content::Part(part), _) => Media::Encoded(part.open()),
        })
    }
}

impl Ticket {
    /// Each record comes with the key of its draws.
    pub fn of_records(order: &Order, position: Position, records: Vec<(Record, Key)>, after: Cursor) -> Self {
        let picks = records.iter().enumerate().map(|(index, &(_, draws))| Pick { index, draws }).collect();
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

    fn extras(&self, index: usize) -> Option<&Arc<Extras>> {
        self[index].extras.as_ref()
    }
}
