//! Labels and fields, which a sample may lack: tells a source that has none from one that has lost some.
//!
//! The first sample that lacks one does not show which it is, so it sets off one scan of the shards.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Once, OnceLock};

use super::channel::StopFlag;
use super::counts::CacheEntry;
use super::layout::{self, SampleLayout};
use super::samples::{OpenPurpose, SampleReader, ShardSample};
use super::shard::Shard;
use super::{Archive, ShardFormat};
use crate::base::error::{Error, Result, error};

/// How far a tar is searched for members that lie apart from their images.
const MAX_SCANNED_BYTES: u64 = 2 << 30;
/// Records have all their features with them, so a few show whether there are labels.
const MAX_SCANNED_RECORDS: u64 = 256;
/// Of this many other local shards, the first few samples are scanned for labels too.
const PROBED_SHARDS: usize = 16;
const PROBED_SAMPLES: u64 = 4;
/// The scan of a smaller shard is quick, so it is neither announced nor cached.
const LARGE_SHARD: u64 = 16 << 20;
/// The most keys that a scan remembers.
const MAX_KEYS: usize = 1 << 16;
/// A field that none of this many samples has is reported, without waiting for the end of the epoch.
const SAMPLES_BEFORE_REPORT: u64 = 1000;

/// What the scans have found out, each once for a source.
pub struct ScanResults {
    has_labels: OnceLock<bool>,
    /// For each field, whether its members lie apart from their images.
    is_apart: Vec<OnceLock<bool>>,
    /// For each field, the warning that no sample has it.
    reported: Vec<Once>,
}

impl ScanResults {
    pub fn new(layout: &SampleLayout) -> Self {
        Self {
            has_labels: OnceLock::new(),
            is_apart: layout.side.bytes.iter().map(|_| OnceLock::new()).collect(),
            reported: layout.side.bytes.iter().map(|_| Once::new()).collect(),
        }
    }
}

/// Checks a rank's samples, in their order, for missing labels and fields.
pub struct PresenceChecker<'a> {
    archive: &'a Archive,
    stop: StopFlag,
    has_seen_label: bool,
    /// The key of the first sample that was given the label -1 for lack of one.
    first_unlabelled: Option<String>,
    has_seen_field: Vec<bool>,
    /// How many good samples have been checked.
    samples: u64,
}

impl<'a> PresenceChecker<'a> {
    pub fn new(archive: &'a Archive, stop: StopFlag) -> Self {
        let has_seen_field = vec![false; archive.context.layout.side.bytes.len()];
        Self { archive, stop, has_seen_label: false, first_unlabelled: None, has_seen_field, samples: 0 }
    }

    /// Fails the sample if it lacks what it should have. An error ends the run.
    pub fn check(&mut self, sample: &mut ShardSample) -> Result<()> {
        let ShardSample { record, presence, .. } = sample;
        let layout = &self.archive.context.layout;
        self.has_seen_label |= presence.label;
        if let Some(first) = self.first_unlabelled.as_ref().filter(|_| presence.label) {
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
        for (seen, has) in self.has_seen_field.iter_mut().zip(&presence.fields) {
            *seen |= has;
        }
        if record.content.is_err() || record.failure.is_some() {
            return Ok(());
        }
        self.samples += 1;
        if self.samples == SAMPLES_BEFORE_REPORT {
            self.report_absent_fields();
        }
        if !presence.label && !layout.label.is_empty() {
            if self.has_seen_label || self.has_labels()? {
                record.failure = Some(self.missing_label());
                return Ok(());
            }
            self.first_unlabelled.get_or_insert_with(|| record.key.clone());
        }
        for (number, name) in layout.side.bytes.iter().enumerate() {
            if !presence.fields[number] && self.is_apart(number)? {
                let failure =
                    error!(Sample, "it has no `{name}`, since the members of samples are not adjacent");
                record.failure = Some(failure.with_help("write the tar with `tar --sort=name`"));
            }
        }
        Ok(())
    }

    /// Warns once of each field that no sample so far has had.
    pub fn report_absent_fields(&self) {
        let Archive { context, scan_results, .. } = self.archive;
        for (number, name) in context.layout.side.bytes.iter().enumerate() {
            if self.samples > 0 && !self.has_seen_field[number] {
                scan_results.reported[number].call_once(|| {
                    tracing::warn!(
                        "no sample has the field `{name}`, among {} so far; check `source.fields`",
                        self.samples
                    );
                });
            }
        }
    }

    fn missing_label(&self) -> Error {
        let context = &self.archive.context;
        let names = layout::listed(context.layout.label.iter().map(|selector| selector.name.as_str()));
        match context.format {
            ShardFormat::Tar => error!(
                Sample,
                "it has no {names} beside its image, though the shards have labels: its label is missing, or its \
                 members are not adjacent"
            )
            .with_help(
                "write the tar with `tar --sort=name`, give a sample without a class the label -1, or set \
                 `source.label = false`",
            ),
            ShardFormat::TfRecord => error!(Sample, "it has no label in {names}, though other records have one")
                .with_help("give a record without a class the label -1, or set `source.label = false`"),
        }
    }

    /// The shard to scan: the first that this rank reads, so that no other is downloaded.
    fn scanned_shard(&self) -> &'a Shard {
        &self.archive.shards[self.archive.ranges(0).first().map_or(0, |range| range.file)]
    }

    /// Whether a scan finds any sample with a label.
    fn has_labels(&self) -> Result<bool> {
        let Archive { scan_results, context, shards, .. } = self.archive;
        if let Some(&known) = scan_results.has_labels.get() {
            return Ok(known);
        }
        let has_label = |sample: &ShardSample| sample.presence.label.then_some(true);
        let max_samples = if context.format == ShardFormat::Tar { u64::MAX } else { MAX_SCANNED_RECORDS };
        let shard = self.scanned_shard();
        let mut found = self.cached(shard, "labels", || self.scan(shard, max_samples, has_label))?;
        let others = shards.iter().step_by(shards.len().div_ceil(PROBED_SHARDS));
        for other in others.filter(|other| !other.is_remote()) {
            found = found || self.scan(other, PROBED_SAMPLES, has_label)?;
        }
        Ok(*scan_results.has_labels.get_or_init(|| found))
    }

    /// Whether a tar has one key twice, with the image and with this field, before it has any sample with both.
    fn is_apart(&self, field: usize) -> Result<bool> {
        let Archive { scan_results, context, .. } = self.archive;
        if context.format != ShardFormat::Tar {
            return Ok(false);
        }
        if let Some(&known) = scan_results.is_apart[field].get() {
            return Ok(known);
        }
        let hasher = RandomState::new();
        // The hashed keys that came with only the image (true), or only the field (false).
        let mut unpaired = HashSet::new();
        let decide = |sample: &ShardSample| {
            let key = hasher.hash_one(&sample.record.key);
            match (sample.presence.image, sample.presence.fields.get(field) == Some(&true)) {
                (true, true) => return Some(false),
                (false, false) => {}
                (is_image, _) if unpaired.contains(&(key, !is_image)) => return Some(true),
                (is_image, _) if unpaired.len() < MAX_KEYS => _ = unpaired.insert((key, is_image)),
                _ => {}
            }
            None
        };
        let shard = self.scanned_shard();
        let subject = format!("the field `{}`", context.layout.side.bytes[field]);
        let found = self.cached(shard, &subject, || self.scan(shard, u64::MAX, decide))?;
        Ok(*scan_results.is_apart[field].get_or_init(|| found))
    }

    /// The result of `scan`, which for a large shard is kept in the cache folder under `subject`.
    fn cached(&self, shard: &Shard, subject: &str, scan: impl FnOnce() -> Result<bool>) -> Result<bool> {
        if shard.find_size()? < LARGE_SHARD {
            return scan();
        }
        let entry = CacheEntry::new(shard, &self.archive.context, subject);
        if let Some(known) = entry.as_ref().and_then(CacheEntry::read) {
            return Ok(known > 0);
        }
        tracing::info!("looking for {subject} in {}, once", shard.display_path());
        let found = scan()?;
        if let Some(entry) = entry {
            // Without the entry, the next run only has to look again.
            _ = entry.write(found.into());
        }
        Ok(found)
    }

    /// The first answer that `decide` gives for one of the first `max_samples` samples, or else false.
    fn scan(
        &self,
        shard: &Shard,
        max_samples: u64,
        mut decide: impl FnMut(&ShardSample) -> Option<bool>,
    ) -> Result<bool> {
        let context = &self.archive.context;
        let mut samples = SampleReader::open(shard, context, OpenPurpose::Scan, &self.stop)?;
        // In a plain local tar, only the headers are read.
        let is_cheap = !shard.is_remote() && samples.version().is_some();
        while samples.number < max_samples
            && (is_cheap || samples.resume_point.offset < MAX_SCANNED_BYTES)
            && let Some((sample, _)) = samples.next(context.format == ShardFormat::TfRecord)?
        {
            if let Some(answer) = decide(&sample) {
                return Ok(answer);
            }
        }
        Ok(false)
    }
}
