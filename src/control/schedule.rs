//! Which parameters hold for which batch.

use std::sync::Arc;

use super::compiled::CompiledGraph;
use crate::base::error::Result;
use crate::data::position::{Change, Position};
use crate::spec::Spec;

/// The batch from which a change holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum When {
    /// The first batch that has not been begun, so that no work is lost.
    Soonest,
    /// The first batch of this epoch.
    Epoch(u64),
    /// The batch at this position.
    Batch {
        /// Its epoch, counted from 0.
        epoch: u64,
        /// Its place within the epoch, counted from 0.
        index: u64,
    },
}

struct Revision {
    change: Change,
    spec: Spec,
    compiled: Arc<CompiledGraph>,
}

/// The revisions of the parameters, by position. The first is in effect, and includes all earlier changes.
pub struct ParamSchedule(Vec<Revision>);

impl ParamSchedule {
    pub fn new(spec: Spec, compiled: Arc<CompiledGraph>) -> Self {
        Self(vec![Revision { change: Change::default(), spec, compiled }])
    }

    /// The index of the revision that holds at `position`.
    fn at(&self, position: Position) -> usize {
        self.0[1..].partition_point(|revision| revision.change.from <= position)
    }

    pub fn compiled(&self, position: Position) -> Arc<CompiledGraph> {
        self.0[self.at(position)].compiled.clone()
    }

    pub fn compiled_graphs(&self) -> Vec<Arc<CompiledGraph>> {
        self.0.iter().map(|revision| revision.compiled.clone()).collect()
    }

    /// The changes that rebuild this schedule when applied in order to the original description.
    pub fn changes(&self) -> Vec<Change> {
        self.0
            .iter()
            .map(|revision| revision.change.clone())
            .filter(|change| !change.values.is_empty())
            .collect()
    }

    /// Merges the revisions up to `position` into one, which keeps only the last value of each key.
    pub fn settle(&mut self, position: Position) {
        for _ in 0..self.at(position) {
            self.merge(0);
        }
        self.0[0].change.from = Position::default();
    }

    /// Merges the revision at index `earlier` into the next one, whose values win.
    fn merge(&mut self, earlier: usize) {
        let mut values = self.0.remove(earlier).change.values;
        let later = &mut self.0[earlier].change.values;
        values.retain(|(key, _)| later.iter().all(|(other, _)| other != key));
        later.splice(..0, values);
    }

    /// Makes the change, unless `check` refuses it or a later revision that follows from it.
    pub fn change(&mut self, change: Change, check: impl Fn(&Spec) -> Result<CompiledGraph>) -> Result<()> {
        let kept = self.at(change.from) + 1;
        let mut spec = self.0[kept - 1].spec.clone();
        let mut revised = Vec::new();
        for change in [change].into_iter().chain(self.0[kept..].iter().map(|later| later.change.clone())) {
            spec = change.values.iter().try_fold(spec, |spec, (key, value)| spec.changed(key, value))?;
            revised.push(Revision { change, compiled: Arc::new(check(&spec)?), spec: spec.clone() });
        }
        self.0.splice(kept.., revised);
        if kept > 1 && self.0[kept - 1].change.from == self.0[kept].change.from {
            self.merge(kept - 1);
        }
        Ok(())
    }
}
