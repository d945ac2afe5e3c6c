//! What a checkpoint holds of a rank's place in its shards, and whether that still fits them.

use serde::{Deserialize, Serialize};

use super::channel::StopFlag;
use super::deal::SampleRange;
use super::samples::{OpenPurpose, ResumePoint, SampleReader};
use super::{Archive, ShardFormat};
use crate::base::error::{Error, Result, error};
use crate::data::position::Cursor;

/// The version of a saved state. States without one come from releases that always ended a member's key at its first
/// dot.
pub const VERSION: u32 = 1;
/// For a state without a version, how far into a shard to look for names that are grouped otherwise now.
const MAX_SCANNED_BYTES: u64 = 16 << 20;

/// A rank's position in its shards, as a cursor holds it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct MixerState {
    #[serde(default)]
    pub version: u32,
    /// The epoch, or the repeat of the source within an endless epoch.
    pub pass: u64,
    /// How many of the pass's ranges have had a lane.
    pub opened: usize,
    /// How many of the pass's samples came before the shuffle window.
    pub taken: u64,
    /// The positions of the open lanes, the next to be read first.
    pub lanes: Vec<LanePosition>,
    /// The window's samples that are in batches already.
    pub emitted: usize,
    /// The fingerprints of the ranges that a resume goes on with, up to the end of the window.
    #[serde(default)]
    pub fingerprints: Vec<Fingerprint>,
}

/// Where a lane stands.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LanePosition {
    /// The index of the lane's range among those of the pass.
    #[serde(rename = "piece")]
    pub range_index: usize,
    /// The number in the file of the next sample.
    pub next: u64,
    /// Lies at the sample `next` or before it.
    #[serde(flatten)]
    pub resume_point: ResumePoint,
}

/// What has been read of a range's file, by which a resume tells a copy of it from another file of the same size.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Fingerprint {
    /// The index of the range among those of the pass.
    #[serde(rename = "piece")]
    pub range_index: usize,
    /// The file's samples that have been read, and [`SampleReader::digest`] after them.
    pub samples: u64,
    pub digest: u32,
    /// [`SampleReader::version`]. If it is unchanged, the samples before the resume point are not read again.
    pub version: Option<u32>,
}

/// The error for a checkpoint whose position does not fit the shards.
pub fn invalid_position() -> Error {
    error!(Spec, "the checkpoint's position does not lie within these shards")
        .with_help("it was changed or belongs to other data; remove it to start anew")
}

/// The error for an old checkpoint, if the members of the sample `key` are now grouped otherwise.
pub fn regrouped(key: &str) -> Error {
    error!(
        Spec,
        "the checkpoint is from a release that found other samples in these shards: `{key}` is now read otherwise, \
         since a key may have dots, an image may lack an extension, and a plain extension is the image"
    )
    .with_help("no key brings the old samples back, so start afresh without the checkpoint")
}

impl MixerState {
    /// The state that `cursor` holds, checked against the archive.
    pub fn of(cursor: &Cursor, archive: &Archive) -> Result<Self> {
        let order = &archive.order;
        let position = cursor.position;
        let state = match &cursor.source {
            serde_json::Value::Null => Self { version: VERSION, pass: position.epoch, ..Self::default() },
            source => Self::deserialize(source).map_err(|_| invalid_position())?,
        };
        let ranges = archive.ranges(state.pass);
        let fits = |(index, lane): (usize, &LanePosition)| {
            let within =
                |range: &SampleRange| (range.start..=range.end.unwrap_or(1 << 62)).contains(&lane.next);
            ranges.get(lane.range_index).is_some_and(within)
                && lane.range_index < state.opened
                && lane.resume_point.record <= lane.next
                && lane.resume_point.offset < 1 << 62
                && state.lanes[..index].iter().all(|other| other.range_index != lane.range_index)
        };
        let delivered = u128::from(position.index) * order.batch_size as u128;
        let counted = u128::from(state.taken) + state.emitted as u128;
        // The last batch of a padded epoch may be empty.
        let matches_position = state.pass == position.epoch
            && counted == delivered.min(archive.outline.dealt.map_or(u128::MAX, u128::from));
        let is_valid = (matches_position || order.endless)
            && [state.pass, state.taken, position.index].iter().all(|&number| number < 1 << 62)
            && archive.outline.batches.is_none_or(|batches| position.index < batches.max(1))
            && (state.opened <= ranges.len() && state.lanes.len() <= archive.lanes())
            && state.lanes.iter().enumerate().all(fits);
        if !is_valid {
            return Err(invalid_position());
        }
        if state.version == 0 && archive.context.format == ShardFormat::Tar {
            let open = state.lanes.iter().map(|lane| lane.range_index).filter(|&index| index > 0);
            for range in ranges.first().into_iter().chain(open.map(|index| &ranges[index])) {
                check_grouping(archive, range.file)?;
            }
        }
        Ok(state)
    }
}

/// Fails if the start of a shard has a sample that releases without a state version grouped otherwise.
fn check_grouping(archive: &Archive, file: usize) -> Result<()> {
    let mut samples =
        SampleReader::open(&archive.shards[file], &archive.context, OpenPurpose::Scan, &StopFlag::default())?;
    while samples.resume_point.offset < MAX_SCANNED_BYTES
        && let Some((sample, _)) = samples.next(false)?
    {
        if sample.is_regrouped {
            return Err(regrouped(&sample.record.key));
        }
    }
    Ok(())
}
