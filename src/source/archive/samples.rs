//! One shard's samples in order, starting at any sample. Damage comes out as failed samples.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::channel::StopFlag;
use super::input::ShardInput;
use super::layout::PresenceFlags;
use super::shard::Shard;
use super::tfrecord::TfRecord;
use super::videos::ClipParser;
use super::webdataset::WebDataset;
use super::{ReadContext, ShardFormat, part};
use crate::base::error::{Error, ErrorKind, Result};
use crate::source::media::FileCounts;
use crate::source::{Record, RecordContent};

/// A sample as a parser gives it.
pub struct ShardSample {
    pub record: Record,
    /// What the sample has. All flags are false for a TFRecord sample that was skipped.
    pub presence: PresenceFlags,
    /// A checksum of its headers.
    pub checksum: u32,
    /// Whether grouping a tar's members by the first dot alone, and taking the first image, would give another sample.
    pub is_regrouped: bool,
}

impl ShardSample {
    /// The record of a sample that was skipped.
    pub fn skipped_record(key: String) -> Record {
        Record::new(key, Ok(RecordContent::Encoded(Default::default())))
    }

    fn failed(key: String, cause: Error) -> Self {
        Self {
            record: Record::new(key, Err(cause)),
            presence: PresenceFlags::default(),
            checksum: 0,
            is_regrouped: false,
        }
    }
}

/// Splits a shard of one format into samples.
pub trait ShardParser {
    /// Reads the sample `number`, or only skips its data unless it `is_wanted`. An error ends the file.
    fn next(&mut self, input: &mut ShardInput, is_wanted: bool, number: u64) -> Result<Option<ShardSample>>;

    /// Where and how a new parser would go on. `None` after a tar's last sample.
    fn resume_point(&self, input: &ShardInput) -> Option<ResumePoint>;

    /// Where the bytes of the samples so far end.
    fn end_offset(&self, input: &ShardInput) -> u64 {
        self.resume_point(input).map_or(input.offset, |point| point.offset)
    }

    /// Restores the state that an earlier parser put in `resume_point`.
    fn resume(&mut self, _resume_point: &ResumePoint) {}

    /// The key of the sample in which `next` failed.
    fn failed_key(&mut self) -> Option<String> {
        None
    }
}

/// A sample's number in its file, and where it begins after decompression.
///
/// A resume point never moves past damage or a tar's closing blocks, so that a resume meets them as the first run did.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ResumePoint {
    pub record: u64,
    pub offset: u64,
    /// Whether it lies within a run of members that is split at the last dot.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_split: bool,
    /// [`SampleReader::digest`] at this place.
    #[serde(default)]
    pub digest: Option<u32>,
}

/// Why a shard is opened.
#[derive(Clone, Copy)]
pub enum OpenPurpose<'a> {
    /// No sample's data is wanted from a tar.
    Scan,
    /// Samples are read, and the tar members that none uses are counted here, if that is given.
    Read(Option<&'a Mutex<FileCounts>>),
}

/// Reads one shard's samples in order.
pub struct SampleReader<'a> {
    shard: &'a Shard,
    /// A shard that cannot be fetched, but is no outage, reads as one that is damaged from its start.
    input: Result<ShardInput<'a>>,
    parser: Box<dyn ShardParser + 'a>,
    /// Where another reader would go on: at the next sample or before it.
    pub resume_point: ResumePoint,
    /// [`ShardParser::end_offset`] after the last sample.
    end_offset: u64,
    /// The number of the next sample.
    pub number: u64,
    /// A checksum of the file's start and of the headers of all samples so far, which costs no reading of its own.
    /// It is unknown after a resume point that lacks it.
    pub digest: Option<u32>,
    /// What ended the file early. It counts as one sample.
    pub damage: Option<Error>,
}

impl<'a> SampleReader<'a> {
    pub fn open(
        shard: &'a Shard,
        context: &'a ReadContext,
        purpose: OpenPurpose<'a>,
        stop: &StopFlag,
    ) -> Result<Self> {
        let input = match ShardInput::open(shard, context, stop) {
            Err(outage) if outage.kind() != ErrorKind::Sample => return Err(outage),
            input => input,
        };
        let (is_reading, unused_members) = match purpose {
            OpenPurpose::Scan => (false, None),
            OpenPurpose::Read(unused_members) => (true, unused_members),
        };
        let tar = |keeps_data| WebDataset::new(context, keeps_data, unused_members);
        let parser: Box<dyn ShardParser> = match (context.format, &context.layout.videos) {
            (ShardFormat::Tar, None) => Box::new(tar(is_reading)),
            (ShardFormat::Tar, Some(videos)) => Box::new(ClipParser::new(videos, is_reading, tar)),
            (ShardFormat::TfRecord, _) => Box::new(TfRecord { file: &shard.name, context }),
        };
        let digest = input.as_ref().ok().map(|input| input.head_checksum);
        Ok(Self {
            shard,
            input,
            parser,
            resume_point: ResumePoint::default(),
            end_offset: 0,
            number: 0,
            digest,
            damage: None,
        })
    }

    /// Identifies this very file, and not a copy: its first bytes with its time of modification or its ETag.
    /// A compressed file needs no version, since it is always read from its start.
    pub fn version(&self) -> Option<u32> {
        let input = self.input.as_ref().ok().filter(|input| !input.is_compressed())?;
        Some(crc32c::crc32c_append(input.head_checksum, self.shard.version()?.as_bytes()))
    }

    /// Goes from the start of the file to `resume_point`, without looking at what lies between.
    pub fn jump_to(&mut self, resume_point: ResumePoint) -> Result<()> {
        if resume_point.offset == 0 {
            return Ok(());
        }
        if let Ok(input) = &mut self.input {
            input.try_to_jump(resume_point.offset)?;
        }
        self.parser.resume(&resume_point);
        self.resume_point = resume_point;
        self.end_offset = resume_point.offset;
        self.number = resume_point.record;
        self.digest = resume_point.digest;
        Ok(())
    }

    /// The next sample, and the bytes that it takes in the file. An error is an outage.
    pub fn next(&mut self, is_wanted: bool) -> Result<Option<(ShardSample, u64)>> {
        if self.damage.is_some() {
            return Ok(None);
        }
        match self.parse(is_wanted) {
            Ok(None) => self.check_unchanged().map(|()| None),
            Err(cause) if cause.kind() == ErrorKind::Sample => {
                self.damage = Some(cause.clone());
                let key = self.parser.failed_key().unwrap_or_else(|| self.numbered_key());
                self.number += 1;
                Ok(Some((ShardSample::failed(key, cause), 0)))
            }
            outcome => outcome,
        }
    }

    fn parse(&mut self, is_wanted: bool) -> Result<Option<(ShardSample, u64)>> {
        let input = self.input.as_mut().map_err(|cause| cause.clone())?;
        // Completes a jump that the input could not make by seeking.
        input.skip(self.resume_point.offset.saturating_sub(input.offset))?;
        let Some(sample) = self.parser.next(input, is_wanted, self.number)? else { return Ok(None) };
        let after = self.parser.resume_point(input);
        let end_offset = self.parser.end_offset(input);
        let bytes = end_offset - std::mem::replace(&mut self.end_offset, end_offset);
        self.number += 1;
        self.digest = self.digest.map(|digest| crc32c::crc32c_append(digest, &sample.checksum.to_le_bytes()));
        if let Some(after) = after {
            self.resume_point = ResumePoint { record: self.number, digest: self.digest, ..after };
        }
        Ok(Some((sample, bytes)))
    }

    /// At the end of the file, compares its digest with that of the first read. This catches a change between epochs
    /// that left no trace in its time or its ETag.
    fn check_unchanged(&self) -> Result<()> {
        match self.digest {
            Some(digest) if *self.shard.digest.get_or_init(|| digest) != digest => {
                Err(part::changed(&self.shard.display_path()))
            }
            _ => Ok(()),
        }
    }

    /// A failed sample in place of one that lay beyond the damage. `None` if the file has no damage.
    pub fn next_lost(&mut self) -> Option<ShardSample> {
        let sample = ShardSample::failed(self.numbered_key(), self.damage.clone()?);
        self.number += 1;
        Some(sample)
    }

    /// The key of a sample that has no name: the shard's name and the sample's number.
    fn numbered_key(&self) -> String {
        format!("{}:{}", self.shard.name, self.number)
    }

    /// Skips samples until `number` or the end.
    pub fn skip_to(&mut self, number: u64) -> Result<()> {
        while self.number < number && self.next(false)?.is_some() {}
        Ok(())
    }
}
