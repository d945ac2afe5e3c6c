//! What a checkpoint holds of a rank's place in its shards, and whether that still fits them.

use serde::{Deserialize, Serialize};

use super::channel::Stop;
use super::deal::Piece;
use super::samples::{Mark, Purpose, Samples};
use super::{Archive, Format};
use crate::base::error::{Error, Result, error};
use crate::data::position::Cursor;

/// States without a version come from releases that always ended a member's key at its first dot.
pub const VERSION: u32 = 1;
/// How far into a shard such a state is checked for names that are grouped otherwise now.
const SURVEYED_BYTES: u64 = 16 << 20;

/// What a cursor holds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct State {
    #[serde(default)]
    pub version: u32,
    pub pass: u64,
    /// The pass's pieces that have had a lane, and its samples before the window.
    pub opened: usize,
    pub taken: u64,
    /// In the order of their turns.
    pub lanes: Vec<Spot>,
    /// The window's samples that are in batches already.
    pub emitted: usize,
    /// Of the pieces that a resume goes on with, up to the end of the window.
    #[serde(default)]
    pub fingerprints: Vec<Fingerprint>,
}

/// Where a lane stands.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Spot {
    /// Its place among the pass's pieces.
    pub piece: usize,
    /// The number in the file of the next sample.
    pub next: u64,
    /// At that sample or before it.
    #[serde(flatten)]
    pub mark: Mark,
}

/// What has been seen of a piece's file, by which a resume tells a copy of it from another file of the same size.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Fingerprint {
    pub piece: usize,
    /// The file's samples that have been read, and [`Samples::digest`] after them.
    pub samples: u64,
    pub digest: u32,
    /// [`Samples::version`]. Where it is still the same, the samples before the mark need not be read again.
    pub version: Option<u32>,
}

pub fn misfit() -> Error {
    error!(Spec, "the checkpoint's position does not lie within these shards")
        .with_help("it was changed or belongs to other data; remove it to start anew")
}

pub fn regrouped(key: &str) -> Error {
    error!(
        Spec,
        "the checkpoint is from a release that found other samples in these shards: `{key}` is now read otherwise, \
         since a key may have dots, an image may lack an extension, and a plain extension is the image"
    )
    .with_help("no key brings the old samples back, so start afresh without the checkpoint")
}

impl State {
    pub fn of(cursor: &Cursor, archive: &Archive) -> Result<Self> {
        let (order, position) = (&archive.order, cursor.position);
        let state = match &cursor.source {
            serde_json::Value::Null => Self { version: VERSION, pass: position.epoch, ..Self::default() },
            source => Self::deserialize(source).map_err(|_| misfit())?,
        };
        let pieces = archive.pieces(state.pass);
        let fits = |(at, spot): (usize, &Spot)| {
            let within = |piece: &Piece| (piece.start..=piece.end.unwrap_or(1 << 62)).contains(&spot.next);
            pieces.get(spot.piece).is_some_and(within)
                && (spot.piece < state.opened && spot.mark.record <= spot.next && spot.mark.offset < 1 << 62)
                && state.lanes[..at].iter().all(|other| other.piece != spot.piece)
        };
        let delivered = u128::from(position.index) * order.batch_size as u128;
        let counted = u128::from(state.taken) + state.emitted as u128;
        // The last batch of a padded epoch may be empty.
        let is_in_step = state.pass == position.epoch
            && counted == delivered.min(archive.outline.dealt.map_or(u128::MAX, u128::from));
        let is_valid = (is_in_step || order.endless)
            && [state.pass, state.taken, position.index].iter().all(|&number| number < 1 << 62)
            && archive.outline.batches.is_none_or(|batches| position.index < batches.max(1))
            && (state.opened <= pieces.len() && state.lanes.len() <= archive.lanes())
            && state.lanes.iter().enumerate().all(fits);
        if !is_valid {
            return Err(misfit());
        }
        if state.version == 0 && archive.reading.format == Format::Tar {
            let open = state.lanes.iter().map(|spot| spot.piece).filter(|&piece| piece > 0);
            for piece in pieces.first().into_iter().chain(open.map(|piece| &pieces[piece])) {
                check_grouping(archive, piece.file)?;
            }
        }
        Ok(state)
    }
}

fn check_grouping(archive: &Archive, file: usize) -> Result<()> {
    let mut samples =
        Samples::open(&archive.shards[file], &archive.reading, Purpose::Survey, &Stop::default())?;
    while samples.mark.offset < SURVEYED_BYTES
        && let Some((sample, _)) = samples.next(false)?
    {
        if sample.is_regrouped {
            return Err(regrouped(&sample.record.key));
        }
    }
    Ok(())
}
