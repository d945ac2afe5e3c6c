//! The samples of a stream, which exist only while their batch does.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;

use super::archive::Part;
use super::clips::{Captured, Clip};
use super::feed::{Pick, Ticket};
use super::live::watch::Arrival;
use super::{Columns, Dataset, Opened, Order, TensorConfig};
use crate::base::error::{Error, Result};
use crate::base::random::Key;
use crate::codec::Raw;
use crate::data::position::{Cursor, Position};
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
    pub label: i64,
    /// An error of kind `Sample` fails it under `on_error`, in its turn.
    pub content: Result<Content>,
    /// Fails it too, but leaves its content for the dead letter.
    pub failure: Option<Error>,
    /// The words of all the source's tensors, one after another. Missing ones are 0.
    pub numbers: Vec<u32>,
    pub extras: Option<Arc<Extras>>,
    /// Whatever accounts for its memory.
    #[expect(dead_code, reason = "it is only held")]
    pub held: Option<tokio::sync::OwnedSemaphorePermit>,
}

impl Record {
    pub fn new(key: String, content: Result<Content>) -> Self {
        Self { key, label: -1, content, failure: None, numbers: Vec::new(), extras: None, held: None }
    }
}

struct Records {
    records: Vec<Record>,
    columns: Vec<Columns>,
}

impl Ticket {
    /// Each record comes with the key of its draws. `tensors` are the source's.
    pub fn of_records(
        order: &Order,
        position: Position,
        records: Vec<(Record, Key)>,
        tensors: &[TensorConfig],
        after: Cursor,
    ) -> Self {
        let picks = records.iter().enumerate().map(|(index, &(_, draws))| Pick { index, draws }).collect();
        let (records, mut start): (Vec<_>, _) = (records.into_iter().map(|(record, _)| record).collect(), 0);
        let column = |tensor: &TensorConfig| {
            let places = start..start + tensor.words();
            start = places.end;
            let words = records
                .iter()
                .flat_map(|record| places.clone().map(|at| *record.numbers.get(at).unwrap_or(&0)));
            Columns { tensor: tensor.clone(), words: words.collect() }
        };
        let columns = tensors.iter().map(column).collect();
        Self::new(order, position, Arc::new(Records { records, columns }), picks, after)
    }
}

impl Dataset for Records {
    fn len(&self) -> usize {
        self.records.len()
    }

    fn key(&self, index: usize) -> Cow<'_, str> {
        self.records[index].key.as_str().into()
    }

    fn label(&self, index: usize) -> i64 {
        self.records[index].label
    }

    fn classes(&self) -> Vec<String> {
        Vec::new()
    }

    fn open(&self, index: usize, _image: usize) -> Result<Opened<'_>> {
        match self.records[index].content.as_ref().map_err(Clone::clone)? {
            Content::Encoded(bytes) | Content::Frame(Held { bytes, .. }, _) => {
                Ok(Opened::Bytes(Cow::Borrowed(bytes)))
            }
            Content::Clip(_) => Ok(Opened::Bytes(Cow::Borrowed(&[]))),
            Content::File(arrival) => arrival.open(),
            Content::Part(part) => Ok(part.open()),
        }
    }

    fn failure(&self, index: usize) -> Option<&Error> {
        self.records[index].failure.as_ref()
    }

    fn frame(&self, index: usize) -> Option<(&Held, Raw)> {
        if let Ok(Content::Frame(held, raw)) = &self.records[index].content {
            Some((held, *raw))
        } else {
            None
        }
    }

    fn clip(&self, index: usize, _image: usize, _draws: Key) -> Result<Box<dyn Clip + '_>> {
        let Content::Clip(clip) = self.records[index].content.as_ref().map_err(Clone::clone)? else {
            unreachable!("only a source of clips is asked")
        };
        Ok(Box::new(clip))
    }

    fn extras(&self, index: usize) -> Option<&Arc<Extras>> {
        self.records[index].extras.as_ref()
    }

    fn columns(&self) -> &[Columns] {
        &self.columns
    }
}
