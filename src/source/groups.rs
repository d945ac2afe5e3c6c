//! Drawing by weight: an epoch is shared out among groups of samples.

use std::ops::Range;
use std::sync::Arc;

use super::Dataset;
use crate::base::random::DrawKey;

pub struct Group {
    /// Relative to the other groups'.
    pub share: f64,
    pub members: Members,
}

/// Indices in the source, in rising order.
pub enum Members {
    Range(Range<usize>),
    Listed(Vec<usize>),
}

impl Members {
    pub fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::Listed(indices) => indices.len(),
        }
    }

    pub fn get(&self, at: usize) -> usize {
        match self {
            Self::Range(range) => range.start + at,
            Self::Listed(indices) => indices[at],
        }
    }

    pub fn shift(&mut self, by: usize) {
        match self {
            Self::Range(range) => *range = range.start + by..range.end + by,
            Self::Listed(indices) => indices.iter_mut().for_each(|index| *index += by),
        }
    }

    pub fn keep_below(&mut self, end: usize) {
        match self {
            Self::Range(range) => range.end = range.end.min(end),
            Self::Listed(indices) => indices.retain(|&index| index < end),
        }
    }
}

impl Group {
    pub fn whole(len: usize) -> Self {
        Self { share: 1.0, members: Members::Range(0..len) }
    }

    pub fn is_drawn(&self) -> bool {
        self.share > 0.0 && self.members.len() > 0
    }
}

/// A source's samples, and the groups to draw them from. Of those, at least one is drawn.
pub struct GroupedDataset {
    pub dataset: Arc<dyn Dataset>,
    pub groups: Vec<Group>,
}

impl GroupedDataset {
    /// All samples in one group.
    pub fn whole(dataset: impl Dataset + 'static) -> Self {
        Self { groups: vec![Group::whole(dataset.len())], dataset: Arc::new(dataset) }
    }
}

/// Lays the groups side by side over the slots of an epoch.
///
/// This is systematic sampling: a group's count is its exact share rounded up or down, and is
/// right on average over the epochs, however small the share.
pub struct Quotas {
    /// Each group, with the part of the epoch that it and those before it take.
    groups: Vec<(f64, Members)>,
    pub epoch_size: u64,
}

impl Quotas {
    /// At least one of the groups must be drawn.
    pub fn new(mut groups: Vec<Group>, epoch_size: u64) -> Self {
        groups.retain(Group::is_drawn);
        let total: f64 = groups.iter().map(|group| group.share).sum();
        let groups = groups.into_iter().scan(0.0, |sum, Group { share, members }| {
            *sum += share;
            Some((*sum / total, members))
        });
        Self { groups: groups.collect(), epoch_size }
    }

    /// The sample in a slot of the epoch that has this key.
    pub fn sample(&self, epoch: DrawKey, slot: u64) -> usize {
        let offset = epoch.with_name("quotas").generator().unit();
        let end = |part: f64| (part * self.epoch_size as f64 + offset) as u64;
        // The last group takes the rest, whatever the rounding.
        let group = self.groups[..self.groups.len() - 1].partition_point(|group| end(group.0) <= slot);
        let turn = slot - group.checked_sub(1).map_or(0, |before| end(self.groups[before].0));
        // No member comes again before all have come.
        let members = &self.groups[group].1;
        let len = members.len() as u64;
        let cycle = epoch.with_name("members").with(group as u64).with(turn / len);
        members.get(cycle.permute(turn % len, len) as usize)
    }
}
