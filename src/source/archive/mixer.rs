//! The order of a rank's samples: lanes taken in turn, then shuffled a window at a time.
//!
//! A window, unlike a buffer that is drawn from, is rebuilt from where the lanes stood at its start.

use std::collections::VecDeque;
use std::sync::Arc;

use bytesize::ByteSize;
use parking_lot::Mutex;

use super::Archive;
use super::channel::StopFlag;
use super::deal::SampleRange;
use super::lane::{LaneSample, LaneTask, ShardLane};
use super::samples::ResumePoint;
use super::state::{self, Fingerprint, LanePosition, MixerState};
use crate::base::error::{Result, error};
use crate::source::media::FileCounts;

/// A state holds the fingerprints of no more ended lanes than this, however many small files a window spans.
const MAX_ENDED_LANES: usize = 64;

/// Interleaves the lanes' samples, and shuffles them a window at a time.
pub struct Mixer {
    archive: Arc<Archive>,
    stop: StopFlag,
    /// The state that the mixer began from.
    resumed: MixerState,
    pass: u64,
    /// How many of the pass's ranges have had a lane.
    opened: usize,
    /// How many samples have been taken from the lanes in this pass.
    taken: u64,
    /// The lanes that are being interleaved, the next to be read first.
    lanes: VecDeque<ShardLane>,
    /// Lanes that read ahead until they join `lanes`. They may belong to later passes.
    early: VecDeque<ShardLane>,
    /// The ranges that have no lane yet, each with its index in its pass.
    upcoming: Box<dyn Iterator<Item = (usize, SampleRange)>>,
    /// The shuffled samples, which are given out from the end.
    window: Vec<LaneSample>,
    /// The state from which a resume rebuilds the window.
    window_start: MixerState,
    /// The fingerprints of the lanes that have ended since the window began.
    ended: Vec<Fingerprint>,
    /// Whether the mixer is rebuilding a window that an earlier release began.
    is_rebuilding_old_window: bool,
    /// Counts the tar members that the mixer's first pass did not use.
    pub unused_members: Arc<Mutex<FileCounts>>,
}

impl Mixer {
    pub fn new(archive: Arc<Archive>, state: MixerState, stop: StopFlag) -> Result<Self> {
        let MixerState { version, pass, opened, taken, emitted, .. } = state;
        let ranges = archive.ranges(pass);
        let end_pass = archive.order.epochs.filter(|_| !archive.order.endless).unwrap_or(u64::MAX);
        // A rank that is dealt nothing in one pass is dealt nothing in any.
        let passes = pass..if ranges.is_empty() { pass } else { end_pass };
        let dealer = archive.clone();
        let upcoming =
            Box::new(passes.flat_map(move |pass| dealer.ranges(pass).into_iter().enumerate()).skip(opened));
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
            window_start: MixerState::default(),
            ended: Vec::new(),
            is_rebuilding_old_window: version == 0,
            unused_members: Arc::default(),
        };
        for position in state.lanes {
            let lane = mixer.start_lane(ranges[position.range_index], position)?;
            mixer.lanes.push_back(lane);
        }
        for _ in 0..emitted {
            mixer.next()?.ok_or_else(state::invalid_position)?;
        }
        mixer.is_rebuilding_old_window = false;
        Ok(mixer)
    }

    fn start_lane(&self, range: SampleRange, position: LanePosition) -> Result<ShardLane> {
        let is_first_pass = range.pass == self.resumed.pass;
        let expected = self
            .resumed
            .fingerprints
            .iter()
            .find(|saved| is_first_pass && saved.range_index == position.range_index);
        let unused_members = is_first_pass.then(|| self.unused_members.clone());
        let task = LaneTask { range, position, expected: expected.copied(), unused_members };
        ShardLane::start(&self.archive, task, &self.stop)
    }

    /// The pass's next sample.
    pub fn next(&mut self) -> Result<Option<LaneSample>> {
        if !self.archive.order.shuffle {
            return self.next_interleaved();
        }
        if self.window.is_empty() {
            self.fill_window()?;
        }
        self.window_start.emitted += 1;
        Ok(self.window.pop())
    }

    fn fill_window(&mut self) -> Result<()> {
        let archive = self.archive.clone();
        let key = archive.pass_key(self.pass).with_name("window").with(archive.order.shard).with(self.taken);
        let room = archive.context.storage.plan.for_side_data();
        let start = self.state();
        self.ended.clear();
        let mut bytes = 0;
        let mut side_bytes = 0;
        while self.window.len() < archive.config.shuffle_buffer
            && bytes < archive.config.buffer_bytes
            && let Some(item) = self.next_interleaved()?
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
        self.window_start = MixerState { fingerprints, ..start };
        Ok(())
    }

    /// The next sample of the lanes in round-robin order, before any shuffle.
    fn next_interleaved(&mut self) -> Result<Option<LaneSample>> {
        self.refill_lanes()?;
        let Some(lane) = self.lanes.front_mut() else { return Ok(None) };
        let item = lane.take()?;
        self.lanes.rotate_left(1);
        self.taken += 1;
        Ok(item)
    }

    /// Opens lanes and replaces those that have ended, until the first has more or none is left. It is idempotent.
    fn refill_lanes(&mut self) -> Result<()> {
        loop {
            while self.lanes.len() + self.early.len() < self.archive.open_files
                && let Some((range_index, range)) = self.upcoming.next()
            {
                let position =
                    LanePosition { range_index, next: range.start, resume_point: ResumePoint::default() };
                let lane = self.start_lane(range, position)?;
                self.early.push_back(lane);
            }
            while self.lanes.len() < self.archive.lanes()
                && let Some(lane) = self.early.pop_front_if(|lane| lane.pass == self.pass)
            {
                self.lanes.push_back(lane);
                self.opened += 1;
            }
            let Some(ended) = self.lanes.pop_front_if(|lane| !lane.has_more()) else { return Ok(()) };
            if self.ended.len() < MAX_ENDED_LANES {
                self.ended.extend(ended.fingerprint);
            }
        }
    }

    /// Whether the pass has no more samples.
    pub fn has_ended(&mut self) -> Result<bool> {
        if !self.window.is_empty() {
            return Ok(false);
        }
        self.refill_lanes()?;
        Ok(self.lanes.is_empty())
    }

    /// Goes on to the next pass, and gives the number of samples in this one. What is left of it is still
    /// read, so that a wrong count is found.
    pub fn next_pass(&mut self) -> Result<u64> {
        while self.next()?.is_some() {}
        self.pass += 1;
        self.opened = 0;
        Ok(std::mem::take(&mut self.taken))
    }

    fn fingerprints(&self) -> impl Iterator<Item = Fingerprint> {
        self.lanes.iter().filter_map(|lane| lane.fingerprint)
    }

    /// The state from which a new mixer would give the same samples as this one will.
    pub fn state(&self) -> MixerState {
        if !self.window.is_empty() {
            return self.window_start.clone();
        }
        MixerState {
            version: state::VERSION,
            pass: self.pass,
            opened: self.opened,
            taken: self.taken,
            lanes: self.lanes.iter().map(|lane| lane.position).collect(),
            emitted: 0,
            fingerprints: self.fingerprints().collect(),
        }
    }
}
