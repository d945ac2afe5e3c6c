//! Labels and fields, which a sample may lack: tells a source that has none from one that has lost some.
//!
//! The first sample that lacks one does not show which it is, so that sample has the shards surveyed, once.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Once, OnceLock};

use super::channel::Stop;
use super::counts::CacheEntry;
use super::layout::{self, Layout, Parts};
use super::samples::{Purpose, Sample, Samples};
use super::shard::Shard;
use super::{Archive, Format};
use crate::base::error::{Error, Result, error};

/// How far a tar is searched for members that lie apart from their images.
const SURVEYED_BYTES: u64 = 2 << 30;
/// Records have all their features with them, so a few show whether there are labels.
const SURVEYED_RECORDS: u64 = 256;
/// Of this many other local shards, the first few samples are looked at for labels too.
const GLANCED_SHARDS: usize = 16;
const GLANCED_SAMPLES: u64 = 4;
/// The survey of a smaller shard is quick, so it is neither announced nor cached.
const LARGE_SHARD: u64 = 16 << 20;
/// The keys that a survey remembers.
const MOST_KEYS: usize = 1 << 16;
/// A field that none of this many samples has is reported, without waiting for the end of the epoch.
const SAMPLES_BEFORE_REPORT: u64 = 1000;

/// What is found out once for a source.
pub struct Findings {
    has_labels: OnceLock<bool>,
    /// For each field, whether its members lie apart from their images, and whether its absence was reported.
    is_apart: Vec<OnceLock<bool>>,
    reported: Vec<Once>,
}

impl Findings {
    pub fn new(layout: &Layout) -> Self {
        Self {
            has_labels: OnceLock::new(),
            is_apart: layout.fields.iter().map(|_| OnceLock::new()).collect(),
            reported: layout.fields.iter().map(|_| Once::new()).collect(),
        }
    }
}

/// Sees a rank's samples in their order.
pub struct Inspector<'a> {
    archive: &'a Archive,
    stop: Stop,
    has_seen_label: bool,
    /// The key of the first sample that was given the label -1 for lack of one.
    first_unlabelled: Option<String>,
    has_seen_field: Vec<bool>,
    samples: u64,
}

impl<'a> Inspector<'a> {
    pub fn new(archive: &'a Archive, stop: Stop) -> Self {
        let has_seen_field = vec![false; archive.reading.layout.fields.len()];
        Self { archive, stop, has_seen_label: false, first_unlabelled: None, has_seen_field, samples: 0 }
    }

    /// Fails the sample if it lacks what it should have. An error ends the run.
    pub fn inspect(&mut self, Sample { record, parts, .. }: &mut Sample) -> Result<()> {
        let layout = &self.archive.reading.layout;
        self.has_seen_label |= parts.label;
        if let Some(first) = self.first_unlabelled.as_ref().filter(|_| parts.label) {
            return Err(error!(
                Source,
                "`{}` has a label, but `{first}` and others before it had none, and came with -1",
                record.key
            )
            .with_help(
                "name the label with `source.label`, which makes samples without it bad, or set `label = false`; in \
                 a tar, also check that a sample's members are adjacent",
            ));
        }
        for (seen, has) in self.has_seen_field.iter_mut().zip(&parts.fields) {
            *seen |= has;
        }
        if record.content.is_err() || record.failure.is_some() {
            return Ok(());
        }
        self.samples += 1;
        if self.samples == SAMPLES_BEFORE_REPORT {
            self.report_absent_fields();
        }
        if !parts.label && !layout.label.is_empty() {
            if self.has_seen_label || self.has_labels()? {
                record.failure = Some(self.missing_label());
                return Ok(());
            }
            self.first_unlabelled.get_or_insert_with(|| record.key.clone());
        }
        for (number, name) in layout.fields.iter().enumerate() {
            if !parts.fields[number] && self.is_apart(number)? {
                let failure =
                    error!(Sample, "it has no `{name}`, since the members of samples are not adjacent");
                record.failure = Some(failure.with_help("write the tar with `tar --sort=name`"));
            }
        }
        Ok(())
    }

    pub fn report_absent_fields(&self) {
        let Archive { reading, findings, .. } = self.archive;
        for (number, name) in reading.layout.fields.iter().enumerate() {
            if self.samples > 0 && !self.has_seen_field[number] {
                findings.reported[number].call_once(|| {
                    tracing::warn!(
                        "no sample has the field `{name}`, among {} so far; check `source.fields`",
                        self.samples
                    );
                });
            }
        }
    }

    fn missing_label(&self) -> Error {
        let reading = &self.archive.reading;
        let names = layout::listed(reading.layout.label.iter().map(|selector| selector.name.as_str()));
        match reading.format {
            Format::Tar => error!(
                Sample,
                "it has no {names} beside its image, though the shards have labels: its label is missing, or its \
                 members are not adjacent"
            )
            .with_help(
                "write the tar with `tar --sort=name`, give a sample without a class the label -1, or set \
                 `source.label = false`",
            ),
            Format::TfRecord => error!(Sample, "it has no label in {names}, though other records have one")
                .with_help("give a record without a class the label -1, or set `source.label = false`"),
        }
    }

    /// The first shard that this rank reads, so that no other is downloaded.
    fn surveyed_shard(&self) -> &'a Shard {
        &self.archive.shards[self.archive.pieces(0).first().map_or(0, |piece| piece.file)]
    }

    fn has_labels(&self) -> Result<bool> {
        let Archive { findings, reading, shards, .. } = self.archive;
        if let Some(&known) = findings.has_labels.get() {
            return Ok(known);
        }
        let has_label = |sample: &Sample| sample.parts.label.then_some(true);
        let most = if reading.format == Format::Tar { u64::MAX } else { SURVEYED_RECORDS };
        let shard = self.surveyed_shard();
        let mut found = self.cached(shard, "labels", || self.survey(shard, most, has_label))?;
        let others = shards.iter().step_by(shards.len().div_ceil(GLANCED_SHARDS));
        for other in others.filter(|other| !other.is_remote()) {
            found = found || self.survey(other, GLANCED_SAMPLES, has_label)?;
        }
        Ok(*findings.has_labels.get_or_init(|| found))
    }

    /// Whether a tar has one key twice, with the image and with this field, before it has any sample with both.
    fn is_apart(&self, field: usize) -> Result<bool> {
        let Archive { findings, reading, .. } = self.archive;
        if reading.format != Format::Tar {
            return Ok(false);
        }
        if let Some(&known) = findings.is_apart[field].get() {
            return Ok(known);
        }
        let (hasher, mut halves) = (RandomState::new(), HashSet::new());
        let judge = |Sample { record, parts: Parts { image, fields, .. }, .. }: &Sample| {
            let key = hasher.hash_one(&record.key);
            match (*image, fields.get(field) == Some(&true)) {
                (true, true) => return Some(false),
                (false, false) => {}
                (is_image, _) if halves.contains(&(key, !is_image)) => return Some(true),
                (is_image, _) if halves.len() < MOST_KEYS => _ = halves.insert((key, is_image)),
                _ => {}
            }
            None
        };
        let (shard, subject) =
            (self.surveyed_shard(), format!("the field `{}`", reading.layout.fields[field]));
        let found = self.cached(shard, &subject, || self.survey(shard, u64::MAX, judge))?;
        Ok(*findings.is_apart[field].get_or_init(|| found))
    }

    fn cached(&self, shard: &Shard, subject: &str, survey: impl FnOnce() -> Result<bool>) -> Result<bool> {
        if shard.find_size()? < LARGE_SHARD {
            return survey();
        }
        let entry = CacheEntry::new(shard, &self.archive.reading, subject);
        if let Some(known) = entry.as_ref().and_then(CacheEntry::read) {
            return Ok(known > 0);
        }
        tracing::info!("looking for {subject} in {}, once", shard.shown());
        let found = survey()?;
        if let Some(entry) = entry {
            // Without the entry, the next run only has to look again.
            _ = entry.write(found.into());
        }
        Ok(found)
    }

    /// The first answer that `judge` gives for one of the first `most` samples, or else false.
    fn survey(
        &self,
        shard: &Shard,
        most: u64,
        mut judge: impl FnMut(&Sample) -> Option<bool>,
    ) -> Result<bool> {
        let reading = &self.archive.reading;
        let mut samples = Samples::open(shard, reading, Purpose::Survey, &self.stop)?;
        // In a plain local tar, only the headers are read.
        let is_cheap = !shard.is_remote() && samples.version().is_some();
        while samples.number < most
            && (is_cheap || samples.mark.offset < SURVEYED_BYTES)
            && let Some((sample, _)) = samples.next(reading.format == Format::TfRecord)?
        {
            if let Some(answer) = judge(&sample) {
                return Ok(answer);
            }
        }
        Ok(false)
    }
}
