//! One shard's samples in order, from any of them on, with its damage as failed samples.

use serde::{Deserialize, Serialize};

use super::Format;
use super::channel::Stop;
use super::input::Input;
use super::layout::Layout;
use super::shard::Shard;
use super::tfrecord::TfRecord;
use super::webdataset::WebDataset;
use crate::error::{Error, ErrorKind, Result};
use crate::source::{Content, Record};

#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub layout: &'a Layout,
    pub max_bytes: u64,
}

pub trait Parser {
    /// The sample `number`, which is only passed over unless it is `wanted`. An error ends the file.
    fn next(&mut self, input: &mut Input, wanted: Option<Wanted>, number: u64) -> Result<Option<Record>>;

    /// Where a new parser would find the next sample, or the end.
    fn offset(&self, input: &Input) -> Option<u64>;

    /// The key of the sample in which the error came.
    fn broken_key(&mut self) -> Option<String> {
        None
    }

    /// Stands for a sample that was passed over.
    fn unread(&self) -> Record {
        Record::new(String::new(), Ok(Content::Encoded(Default::default())))
    }
}

/// A sample's number in its file, and where it begins after decompression.
///
/// It never moves past damage or a tar's closing blocks, so that a resume meets them as the first run did.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Mark {
    pub record: u64,
    pub offset: u64,
}

pub struct Samples<'a> {
    shard: &'a Shard,
    input: Input<'a>,
    parser: Box<dyn Parser + 'a>,
    pub mark: Mark,
    /// The number of the next sample.
    pub number: u64,
    /// What ended the file early. It counts as one sample.
    pub damage: Option<Error>,
}

impl<'a> Samples<'a> {
    pub fn open(shard: &'a Shard, format: Format, mark: Mark, stop: &Stop) -> Result<Self> {
        let input = Input::open(shard, format, mark.offset, stop)?;
        let parser: Box<dyn Parser> = match format {
            Format::Tar => Box::new(WebDataset::default()),
            Format::TfRecord => Box::new(TfRecord { file: &shard.name }),
        };
        Ok(Self { shard, input, parser, mark, number: mark.record, damage: None })
    }

    /// The next sample, and the bytes that it takes in the file. An error is an outage.
    pub fn next(&mut self, wanted: Option<Wanted>) -> Result<Option<(Record, u64)>> {
        if self.damage.is_some() {
            return Ok(None);
        }
        // A compressed file opens at its start, whatever the mark.
        let reached = self.input.skip(self.mark.offset.saturating_sub(self.input.offset));
        let (record, end) =
            match reached.and_then(|()| self.parser.next(&mut self.input, wanted, self.number)) {
                Ok(None) => return Ok(None),
                Ok(Some(record)) => (record, self.parser.offset(&self.input)),
                Err(cause) if cause.kind() == ErrorKind::Sample => {
                    self.damage = Some(cause.clone());
                    let key = self.parser.broken_key().unwrap_or_else(|| self.numbered());
                    self.number += 1;
                    return Ok(Some((Record::new(key, Err(cause)), 0)));
                }
                Err(cause) => return Err(cause),
            };
        let bytes = end.unwrap_or(self.input.offset) - self.mark.offset;
        self.number += 1;
        self.mark = end.map_or(self.mark, |offset| Mark { record: self.number, offset });
        Ok(Some((record, bytes)))
    }

    /// A sample that lay beyond the damage, if there was any.
    pub fn lost(&mut self) -> Option<Record> {
        let record = Record::new(self.numbered(), Err(self.damage.clone()?));
        self.number += 1;
        Some(record)
    }

    fn numbered(&self) -> String {
        format!("{}:{}", self.shard.name, self.number)
    }

    /// Passes over samples until `number` or the end.
    pub fn skip_to(&mut self, number: u64) -> Result<()> {
        while self.number < number && self.next(None)?.is_some() {}
        Ok(())
    }
}
