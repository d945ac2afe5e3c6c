//! Which parameters hold for which batch.

use std::sync::Arc;

use serde_json::Value;

use super::compiled::CompiledGraph;
use crate::base::error::Result;
use crate::data::position::{ParamChange, Position};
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

/// A change, with the description and the graph that hold after it.
struct Revision {
    change: ParamChange,
    spec: Spec,
    compiled: Arc<CompiledGraph>,
}

/// The revisions of the parameters, by position. The first is in effect, and includes all earlier changes.
pub struct ParamSchedule(Vec<Revision>);

impl ParamSchedule {
    pub fn new(spec: Spec, compiled: Arc<CompiledGraph>) -> Self {
        Self(vec![Revision { change: ParamChange::default(), spec, compiled }])
    }

    /// The index of the revision that holds at `position`.
    fn index_at(&self, position: Position) -> usize {
        self.0[1..].partition_point(|revision| revision.change.from <= position)
    }

    /// The graph for the batch at `position`.
    pub fn compiled(&self, position: Position) -> Arc<CompiledGraph> {
        self.0[self.index_at(position)].compiled.clone()
    }

    pub fn compiled_graphs(&self) -> Vec<Arc<CompiledGraph>> {
        self.0.iter().map(|revision| revision.compiled.clone()).collect()
    }

    /// The changes that rebuild this schedule when applied in order to the original description.
    pub fn changes(&self) -> Vec<ParamChange> {
        self.0
            .iter()
            .map(|revision| revision.change.clone())
            .filter(|change| !change.values.is_empty())
            .collect()
    }

    /// Merges the revisions up to `position` into one, which keeps only the last value of each key.
    pub fn merge_up_to(&mut self, position: Position) {
        for _ in 0..self.index_at(position) {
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

    /// Copies what a change from this position on would build on.
    pub fn draft(&self, from: Position) -> ScheduleDraft {
        let index = self.index_at(from);
        ScheduleDraft {
            spec: self.0[index].spec.clone(),
            base: self.0[index].compiled.clone(),
            later: self.0[index + 1..].iter().map(|revision| revision.change.clone()).collect(),
        }
    }

    /// Makes a change hold from a position on. Gives false, and does nothing, if its draft began from other
    /// parameters than those that hold there. No other change may have been made since that draft.
    pub fn apply(
        &mut self,
        from: Position,
        RevisedSchedule { base, mut revisions }: RevisedSchedule,
    ) -> bool {
        let index = self.index_at(from);
        if !Arc::ptr_eq(&base, &self.0[index].compiled) {
            return false;
        }
        revisions[0].change.from = from;
        self.0.splice(index + 1.., revisions);
        if index > 0 && self.0[index].change.from == from {
            self.merge(index);
        }
        true
    }
}

/// A copy of the schedule from some position on. A change is checked on it without holding the schedule's lock.
pub struct ScheduleDraft {
    /// The description that holds at the draft's position.
    spec: Spec,
    /// The graph that holds at the draft's position.
    base: Arc<CompiledGraph>,
    /// The changes that are scheduled after that position.
    later: Vec<ParamChange>,
}

/// A change and the later revisions that follow from it, all checked.
pub struct RevisedSchedule {
    /// The graph from which the draft began.
    base: Arc<CompiledGraph>,
    revisions: Vec<Revision>,
}

impl ScheduleDraft {
    /// Applies the new `values`, and then the later changes. Fails if `compile` refuses any of the results.
    pub fn revise(
        self,
        values: Vec<(String, Value)>,
        compile: impl Fn(&Spec) -> Result<CompiledGraph>,
    ) -> Result<RevisedSchedule> {
        let mut spec = self.spec;
        let mut revisions = Vec::new();
        for change in [ParamChange { values, ..ParamChange::default() }].into_iter().chain(self.later) {
            spec = change.values.iter().try_fold(spec, |spec, (key, value)| spec.changed(key, value))?;
            revisions.push(Revision { change, compiled: Arc::new(compile(&spec)?), spec: spec.clone() });
        }
        Ok(RevisedSchedule { base: self.base, revisions })
    }
}
