//! The order of a rank's samples: lanes taken in turn, then shuffled a window at a time.
//!
//! A window, unlike a buffer that is drawn from, is rebuilt from where the lanes stood at its start.

use std::collections::VecDeque;
use std::sync::Arc;

use bytesize::ByteSize;
use parking_lot::Mutex;

use super::Archive;
use super::channel::Stop;
use super::deal::Piece;
use super::lane::{Item, Lane, Task};
use super::samples::Mark;
use super::state::{self, Fingerprint, Spot, State};
use crate::base::error::{Result, error};
use crate::source::media::FileCounts;

/// A state holds the fingerprints of no more ended lanes than this, however many small files a window spans.
const MOST_ENDED: usize = 64;

pub struct Mixer {
    archive: Arc<Archive>,
    stop: Stop,
    /// The state that it began from.
    resumed: State,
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
    /// Of the lanes that have ended since the window began.
    ended: Vec<Fingerprint>,
    /// Whether it is rebuilding a window that an earlier release began.
    is_rebuilding_old_window: bool,
    /// The members that its first pass did not use.
    pub census: Arc<Mutex<FileCounts>>,
}

impl Mixer {
    pub fn new(archive: Arc<Archive>, state: State, stop: Stop) -> Result<Self> {
        let State { version, pass, opened, taken, emitted, .. } = state;
        let pieces = archive.pieces(pass);
        let last = archive.order.epochs.filter(|_| !archive.order.endless).unwrap_or(u64::MAX);
        // A rank that is dealt nothing in one pass is dealt nothing in any.
        let (passes, dealer) = (pass..if pieces.is_empty() { pass } else { last }, archive.clone());
        let upcoming =
            Box::new(passes.flat_map(move |pass| dealer.pieces(pass).into_iter().enumerate()).skip(opened));
        let mut mixer = Self {
            archive,
            stop,
            resumed: state.clone(),
            pass,
            opened,
            taken,
            lanes: VecDeque::new(),
            early: VecDeque::new(),
            upcoming,
            window: Vec::new(),
            window_start: State::default(),
            ended: Vec::new(),
            is_rebuilding_old_window: version == 0,
            census: Arc::default(),
        };
        for spot in state.lanes {
            let lane = mixer.start_lane(pieces[spot.piece], spot)?;
            mixer.lanes.push_back(lane);
        }
        for _ in 0..emitted {
            mixer.next()?.ok_or_else(state::misfit)?;
        }
        mixer.is_rebuilding_old_window = false;
        Ok(mixer)
    }

    fn start_lane(&self, piece: Piece, spot: Spot) -> Result<Lane> {
        let is_first_pass = piece.pass == self.resumed.pass;
        let expected =
            self.resumed.fingerprints.iter().find(|seen| is_first_pass && seen.piece == spot.piece);
        let census = is_first_pass.then(|| self.census.clone());
        Lane::start(&self.archive, Task { piece, spot, expected: expected.copied(), census }, &self.stop)
    }

    /// The pass's next sample.
    pub fn next(&mut self) -> Result<Option<Item>> {
        if !self.archive.order.shuffle {
            return self.next_in_turn();
        }
        if self.window.is_empty() {
            self.fill_window()?;
        }
        self.window_start.emitted += 1;
        Ok(self.window.pop())
    }

    fn fill_window(&mut self) -> Result<()> {
        let archive = self.archive.clone();
        let key = archive.key(self.pass).with_name("window").with(archive.order.shard).with(self.taken);
        let room = archive.reading.storage.plan.for_side_data();
        let start = self.state();
        self.ended.clear();
        let (mut bytes, mut side_bytes) = (0, 0);
        while self.window.len() < archive.config.shuffle_buffer
            && bytes < archive.config.buffer_bytes
            && let Some(item) = self.next_in_turn()?
        {
            if self.is_rebuilding_old_window && item.sample.is_regrouped {
                return Err(state::regrouped(&item.sample.record.key));
            }
            bytes += item.bytes;
            side_bytes += item.side_bytes();
            if side_bytes > room {
                return Err(error!(
                    Overload,
                    "the keys, tensors and fields of {} samples in the shuffle buffer need more than the {} that \
                     `limits.memory` leaves for them",
                    self.window.len() + 1,
                    ByteSize(room)
                )
                .with_help("lower `source.shuffle_buffer`, or raise that limit"));
            }
            self.window.push(item);
        }
        key.generator().shuffle(&mut self.window);
        let fingerprints = self.fingerprints().chain(self.ended.iter().copied()).collect();
        self.window_start = State { fingerprints, ..start };
        Ok(())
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
                let lane = self.start_lane(piece, spot)?;
                self.early.push_back(lane);
            }
            while self.lanes.len() < self.archive.lanes()
                && let Some(lane) = self.early.pop_front_if(|lane| lane.pass == self.pass)
            {
                self.lanes.push_back(lane);
                self.opened += 1;
            }
            let Some(ended) = self.lanes.pop_front_if(|lane| !lane.has_more()) else { return Ok(()) };
            if self.ended.len() < MOST_ENDED {
                self.ended.extend(ended.fingerprint);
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

    fn fingerprints(&self) -> impl Iterator<Item = Fingerprint> {
        self.lanes.iter().filter_map(|lane| lane.fingerprint)
    }

    pub fn state(&self) -> State {
        if !self.window.is_empty() {
            return self.window_start.clone();
        }
        State {
            version: state::VERSION,
            pass: self.pass,
            opened: self.opened,
            taken: self.taken,
            lanes: self.lanes.iter().map(|lane| lane.spot).collect(),
            emitted: 0,
            fingerprints: self.fingerprints().collect(),
        }
    }
}
