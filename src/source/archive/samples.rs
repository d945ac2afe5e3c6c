//! One shard's samples in order, from any of them on, with its damage as failed samples.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::channel::Stop;
use super::input::Input;
use super::layout::Parts;
use super::shard::Shard;
use super::tfrecord::TfRecord;
use super::webdataset::WebDataset;
use super::{Format, Reading, part};
use crate::base::error::{Error, ErrorKind, Result};
use crate::source::media::FileCounts;
use crate::source::{Record, RecordContent};

pub struct Sample {
    pub record: Record,
    /// A TFRecord sample that is passed over shows none.
    pub parts: Parts,
    /// A checksum of its headers.
    pub sum: u32,
    /// Whether grouping a tar's members by the first dot alone, and taking the first image, would give another sample.
    pub is_regrouped: bool,
}

impl Sample {
    /// The record of a sample that was passed over.
    pub fn unread(key: String) -> Record {
        Record::new(key, Ok(RecordContent::Encoded(Default::default())))
    }

    fn failed(key: String, cause: Error) -> Self {
        Self { record: Record::new(key, Err(cause)), parts: Parts::default(), sum: 0, is_regrouped: false }
    }
}

pub trait Parser {
    /// The sample `number`, which is only passed over unless it `is_wanted`. An error ends the file.
    fn next(&mut self, input: &mut Input, is_wanted: bool, number: u64) -> Result<Option<Sample>>;

    /// Where and how a new parser would go on. `None` after a tar's last sample.
    fn mark(&self, input: &Input) -> Option<Mark>;

    /// Takes up what an earlier parser has put in its mark.
    fn resume(&mut self, _mark: &Mark) {}

    /// The key of the sample in which the error came.
    fn broken_key(&mut self) -> Option<String> {
        None
    }
}

/// A sample's number in its file, and where it begins after decompression.
///
/// It never moves past damage or a tar's closing blocks, so that a resume meets them as the first run did.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Mark {
    pub record: u64,
    pub offset: u64,
    /// Whether it lies within a run of members that is split at the last dot.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_split: bool,
    /// [`Samples::digest`] at this place.
    #[serde(default)]
    pub digest: Option<u32>,
}

/// Why a shard is opened.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// No sample's data is wanted from a tar.
    Survey,
    /// Members that are not used are counted, if there is a census.
    Read(Option<&'a Mutex<FileCounts>>),
}

pub struct Samples<'a> {
    shard: &'a Shard,
    /// A shard that cannot be fetched, but is no outage, reads as one that is damaged from its start.
    input: Result<Input<'a>>,
    parser: Box<dyn Parser + 'a>,
    pub mark: Mark,
    /// The number of the next sample.
    pub number: u64,
    /// A checksum of the file's start and of the headers of all samples so far, which costs no reading of its own.
    /// It is unknown after a mark that lacks it.
    pub digest: Option<u32>,
    /// What ended the file early. It counts as one sample.
    pub damage: Option<Error>,
}

impl<'a> Samples<'a> {
    pub fn open(shard: &'a Shard, reading: &'a Reading, purpose: Purpose<'a>, stop: &Stop) -> Result<Self> {
        let input = match Input::open(shard, reading, stop) {
            Err(outage) if outage.kind() != ErrorKind::Sample => return Err(outage),
            input => input,
        };
        let parser: Box<dyn Parser> = match (reading.format, purpose) {
            (Format::Tar, Purpose::Survey) => Box::new(WebDataset::new(reading, false, None)),
            (Format::Tar, Purpose::Read(census)) => Box::new(WebDataset::new(reading, true, census)),
            (Format::TfRecord, _) => Box::new(TfRecord { file: &shard.name, reading }),
        };
        let digest = input.as_ref().ok().map(|input| input.head);
        Ok(Self { shard, input, parser, mark: Mark::default(), number: 0, digest, damage: None })
    }

    /// Stands for this very file, and not for a copy: its first bytes with its time of modification or its ETag.
    /// A compressed file needs none, since it is always read from its start.
    pub fn version(&self) -> Option<u32> {
        let input = self.input.as_ref().ok().filter(|input| !input.is_packed())?;
        Some(crc32c::crc32c_append(input.head, self.shard.version()?.as_bytes()))
    }

    /// Goes from the start of the file to a `mark` in it, without looking at what lies between.
    pub fn jump_to(&mut self, mark: Mark) -> Result<()> {
        if mark.offset == 0 {
            return Ok(());
        }
        if let Ok(input) = &mut self.input {
            input.try_to_jump(mark.offset)?;
        }
        self.parser.resume(&mark);
        (self.mark, self.number, self.digest) = (mark, mark.record, mark.digest);
        Ok(())
    }

    /// The next sample, and the bytes that it takes in the file. An error is an outage.
    pub fn next(&mut self, is_wanted: bool) -> Result<Option<(Sample, u64)>> {
        if self.damage.is_some() {
            return Ok(None);
        }
        match self.parse(is_wanted) {
            Ok(None) => self.check_unchanged().map(|()| None),
            Err(cause) if cause.kind() == ErrorKind::Sample => {
                self.damage = Some(cause.clone());
                let key = self.parser.broken_key().unwrap_or_else(|| self.numbered());
                self.number += 1;
                Ok(Some((Sample::failed(key, cause), 0)))
            }
            outcome => outcome,
        }
    }

    fn parse(&mut self, is_wanted: bool) -> Result<Option<(Sample, u64)>> {
        let input = self.input.as_mut().map_err(|cause| cause.clone())?;
        // What is left of a jump.
        input.skip(self.mark.offset.saturating_sub(input.offset))?;
        let Some(sample) = self.parser.next(input, is_wanted, self.number)? else { return Ok(None) };
        let after = self.parser.mark(input);
        let bytes = after.map_or(input.offset, |mark| mark.offset) - self.mark.offset;
        self.number += 1;
        self.digest = self.digest.map(|digest| crc32c::crc32c_append(digest, &sample.sum.to_le_bytes()));
        if let Some(after) = after {
            self.mark = Mark { record: self.number, digest: self.digest, ..after };
        }
        Ok(Some((sample, bytes)))
    }

    /// At the end of the file. This sees a change between epochs that left no trace in its time or its ETag.
    fn check_unchanged(&self) -> Result<()> {
        match self.digest {
            Some(digest) if *self.shard.digest.get_or_init(|| digest) != digest => {
                Err(part::changed(&self.shard.shown()))
            }
            _ => Ok(()),
        }
    }

    /// A sample that lay beyond the damage, if there was any.
    pub fn lost(&mut self) -> Option<Sample> {
        let sample = Sample::failed(self.numbered(), self.damage.clone()?);
        self.number += 1;
        Some(sample)
    }

    fn numbered(&self) -> String {
        format!("{}:{}", self.shard.name, self.number)
    }

    /// Passes over samples until `number` or the end.
    pub fn skip_to(&mut self, number: u64) -> Result<()> {
        while self.number < number && self.next(false)?.is_some() {}
        Ok(())
    }
}
