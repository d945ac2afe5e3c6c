//! The order of a rank's samples: lanes taken in turn, then shuffled a window at a time.
//!
//! A window, unlike a buffer that is drawn from, is rebuilt from where the lanes stood at its start.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Archive;
use super::channel::Stop;
use super::deal::Piece;
use super::lane::{Item, Lane, Spot};
use super::samples::Mark;
use crate::error::{Error, Result, error};
use crate::source::Cursor;

/// What a cursor holds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct State {
    pass: u64,
    /// The pass's pieces that have had a lane, and its samples before the window.
    opened: usize,
    taken: u64,
    /// In the order of their turns.
    lanes: Vec<Spot>,
    /// The window's samples that are in batches already.
    emitted: usize,
}

fn misfit() -> Error {
    error!(Spec, "the checkpoint's position does not lie within these shards")
        .with_help("it was changed or belongs to other data; remove it to start anew")
}

impl State {
    pub fn of(cursor: &Cursor, archive: &Archive) -> Result<Self> {
        let (order, position) = (&archive.order, cursor.position);
        let state = match &cursor.source {
            serde_json::Value::Null => Self { pass: position.epoch, ..Self::default() },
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
        if is_valid { Ok(state) } else { Err(misfit()) }
    }
}

pub struct Mixer {
    archive: Arc<Archive>,
    stop: Stop,
    pass: u64,
    opened: usize,
    taken: u64,
    lanes: VecDeque<Lane>,
    /// Lanes that read before their turn, also in later passes, and the pieces after theirs.
    early: VecDeque<Lane>,
    upcoming: Box<dyn Iterator<Item = (usize, Piece)>>,
    /// Given out from its end.
    window: Vec<Item>,
    window_start: State,
}

impl Mixer {
    pub fn new(archive: Arc<Archive>, state: State, stop: Stop) -> Result<Self> {
        let State { pass, opened, taken, emitted, .. } = state;
        let pieces = archive.pieces(pass);
        let resumed = state.lanes.iter().map(|&spot| Lane::start(&archive, pieces[spot.piece], spot, &stop));
        let lanes = resumed.collect::<Result<_>>()?;
        let last = archive.order.epochs.filter(|_| !archive.order.endless).unwrap_or(u64::MAX);
        // A rank that is dealt nothing in one pass is dealt nothing in any.
        let (passes, dealer) = (pass..if pieces.is_empty() { pass } else { last }, archive.clone());
        let upcoming =
            Box::new(passes.flat_map(move |pass| dealer.pieces(pass).into_iter().enumerate()).skip(opened));
        let (early, window) = Default::default();
        let mut mixer =
            Self { archive, stop, pass, opened, taken, lanes, early, upcoming, window, window_start: state };
        for _ in 0..emitted {
            mixer.next()?.ok_or_else(misfit)?;
        }
        Ok(mixer)
    }

    /// The pass's next sample.
    pub fn next(&mut self) -> Result<Option<Item>> {
        if !self.archive.order.shuffle {
            return self.next_in_turn();
        }
        if self.window.is_empty() {
            self.window_start = self.state();
            let key = self
                .archive
                .key(self.pass)
                .with_name("window")
                .with(self.archive.order.shard)
                .with(self.taken);
            let mut bytes = 0;
            while self.window.len() < self.archive.config.shuffle_buffer
                && bytes < self.archive.config.buffer_bytes
                && let Some(item) = self.next_in_turn()?
            {
                bytes += item.bytes;
                self.window.push(item);
            }
            key.generator().shuffle(&mut self.window);
        }
        self.window_start.emitted += 1;
        Ok(self.window.pop())
    }

    fn next_in_turn(&mut self) -> Result<Option<Item>> {
        self.settle()?;
        let Some(lane) = self.lanes.front_mut() else { return Ok(None) };
        let item = lane.take()?;
        self.lanes.rotate_left(1);
        self.taken += 1;
        Ok(item)
    }

    /// Replaces lanes that have ended, until the first has more or none is left. Doing it twice changes nothing.
    fn settle(&mut self) -> Result<()> {
        loop {
            while self.lanes.len() + self.early.len() < self.archive.open_files
                && let Some((number, piece)) = self.upcoming.next()
            {
                let spot = Spot { piece: number, next: piece.start, mark: Mark::default() };
                self.early.push_back(Lane::start(&self.archive, piece, spot, &self.stop)?);
            }
            while self.lanes.len() < self.archive.lanes()
                && let Some(lane) = self.early.pop_front_if(|lane| lane.pass == self.pass)
            {
                self.lanes.push_back(lane);
                self.opened += 1;
            }
            if self.lanes.pop_front_if(|lane| !lane.has_more()).is_none() {
                return Ok(());
            }
        }
    }

    pub fn has_ended(&mut self) -> Result<bool> {
        Ok(self.window.is_empty() && self.settle().map(|()| self.lanes.is_empty())?)
    }

    /// Goes on to the next pass, and gives the number of samples in this one. What is left of it is still
    /// read, so that a wrong count is found.
    pub fn turn_over(&mut self) -> Result<u64> {
        while self.next()?.is_some() {}
        (self.pass, self.opened) = (self.pass + 1, 0);
        Ok(std::mem::take(&mut self.taken))
    }

    pub fn state(&self) -> State {
        if !self.window.is_empty() {
            return self.window_start.clone();
        }
        let lanes = self.lanes.iter().map(|lane| lane.spot).collect();
        State { pass: self.pass, opened: self.opened, taken: self.taken, lanes, emitted: 0 }
    }
}
