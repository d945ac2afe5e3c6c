//! Which parameters hold for which batch.

use std::sync::Arc;

use parking_lot::Mutex;

use super::version::Version;
use crate::error::{Result, error};
use crate::source::Schedule;
use crate::spec::{Param, Spec};

/// A batch's place in the stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Position {
    /// Its epoch, counted from 0.
    pub epoch: u64,
    /// Its place within the epoch, counted from 0.
    pub index: u64,
}

/// The batch from which a change holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum When {
    /// The first that has not been begun, so that no work is lost.
    Soonest,
    /// The first of this epoch.
    Epoch(u64),
    /// This one.
    Batch {
        /// Its epoch, counted from 0.
        epoch: u64,
        /// Its place within the epoch, counted from 0.
        index: u64,
    },
}

pub type Changes = Vec<(String, Param)>;

struct Revision {
    from: Position,
    changes: Changes,
    spec: Spec,
    version: Arc<Version>,
}

pub struct Timeline {
    schedule: Schedule,
    state: Mutex<State>,
}

struct State {
    /// In order. The first has taken effect, and stands for all before it.
    revisions: Vec<Revision>,
    /// The first batch that has not been begun, and the first that the consumer has not taken.
    admitted: Position,
    taken: Position,
    /// The first that was begun with parameters that no longer hold.
    outdated: Option<Position>,
}

impl State {
    /// Forgets the revisions that those up to `position` have replaced.
    fn settle(&mut self, position: Position) {
        let in_effect = self.revisions[1..].partition_point(|revision| revision.from <= position);
        self.revisions.drain(..in_effect);
    }
}

impl Timeline {
    pub fn new(schedule: Schedule, spec: Spec, version: Arc<Version>) -> Self {
        let start = Position::default();
        let revisions = vec![Revision { from: start, changes: Vec::new(), spec, version }];
        Self {
            schedule,
            state: Mutex::new(State { revisions, admitted: start, taken: start, outdated: None }),
        }
    }

    fn after(&self, Position { epoch, index }: Position) -> Position {
        match self.schedule.batches() == Some(index + 1) {
            true => Position { epoch: epoch.saturating_add(1), index: 0 },
            false => Position { epoch, index: index + 1 },
        }
    }

    /// The parameters for a batch that is begun now.
    pub fn admit(&self, position: Position) -> Arc<Version> {
        let mut state = self.state.lock();
        state.admitted = state.admitted.max(self.after(position));
        state.revisions[state.revisions[1..].partition_point(|revision| revision.from <= position)]
            .version
            .clone()
    }

    /// Whether the consumer may take the batch at `position`. If not, it and all after it must be made again.
    pub fn take(&self, position: Position) -> bool {
        let mut state = self.state.lock();
        if state.outdated.take_if(|outdated| *outdated <= position).is_some() {
            state.admitted = position;
            return false;
        }
        state.taken = self.after(position);
        state.settle(position);
        true
    }

    /// Goes to the start of an epoch. The changes that the consumer has reached stay in effect.
    pub fn reset(&self, epoch: u64) {
        let (mut state, start) = (self.state.lock(), Position { epoch, index: 0 });
        let reached = state.taken;
        state.settle(reached);
        (state.admitted, state.taken, state.outdated) = (start, start, None);
    }

    /// Makes the changes, unless `check` refuses them or a later revision that follows from them.
    pub fn change(
        &self,
        changes: Changes,
        when: When,
        check: impl Fn(&Spec) -> Result<Version>,
    ) -> Result<Position> {
        let mut state = self.state.lock();
        let from = match when {
            When::Soonest => state.admitted.max(state.taken),
            When::Epoch(epoch) => self.check_position(Position { epoch, index: 0 }, state.taken)?,
            When::Batch { epoch, index } => self.check_position(Position { epoch, index }, state.taken)?,
        };
        let kept = 1 + state.revisions[1..].partition_point(|revision| revision.from <= from);
        let later = state.revisions[kept..].iter().map(|revision| (revision.from, revision.changes.clone()));
        let (mut spec, mut revised) = (state.revisions[kept - 1].spec.clone(), Vec::new());
        for (from, changes) in [(from, changes)].into_iter().chain(later) {
            spec = changes.iter().try_fold(spec, |spec, (key, value)| spec.changed(key, value))?;
            revised.push(Revision { from, changes, version: Arc::new(check(&spec)?), spec: spec.clone() });
        }
        state.revisions.splice(kept.., revised);
        if from < state.admitted {
            state.outdated = Some(state.outdated.map_or(from, |outdated| outdated.min(from)));
        }
        Ok(from)
    }

    fn check_position(
        &self,
        position @ Position { epoch, index }: Position,
        next: Position,
    ) -> Result<Position> {
        let (epochs, batches) = (self.schedule.order.epochs, self.schedule.batches());
        if position < next {
            return Err(error!(Usage, "batch {index} of epoch {epoch} has been delivered")
                .with_help(format_args!("the next is batch {} of epoch {}", next.index, next.epoch)));
        }
        let is_beyond = match batches {
            Some(batches) => index >= batches || epochs.is_some_and(|epochs| epoch >= epochs),
            None => epoch != next.epoch,
        };
        if is_beyond {
            return Err(error!(Usage, "the pipeline has no batch {index} of epoch {epoch}")
                .with_help("both count from 0"));
        }
        Ok(position)
    }
}
