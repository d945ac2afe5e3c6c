//! Drawing by weight: an epoch is shared out among groups of samples.

use std::ops::Range;
use std::sync::Arc;

use super::Dataset;
use crate::base::random::DrawKey;

/// Samples that are equally likely to be drawn, and together take one share of an epoch.
pub struct Group {
    /// The group's weight, relative to the other groups'.
    pub share: f64,
    pub members: GroupMembers,
}

/// The indices of a group's samples in the dataset, in rising order.
pub enum GroupMembers {
    Range(Range<usize>),
    Listed(Vec<usize>),
}

impl GroupMembers {
    pub fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::Listed(indices) => indices.len(),
        }
    }

    /// The dataset's index of the member with this number.
    pub fn get(&self, member: usize) -> usize {
        match self {
            Self::Range(range) => range.start + member,
            Self::Listed(indices) => indices[member],
        }
    }

    /// Adds `by` to every index.
    pub fn shift(&mut self, by: usize) {
        match self {
            Self::Range(range) => *range = range.start + by..range.end + by,
            Self::Listed(indices) => {
                for index in indices {
                    *index += by;
                }
            }
        }
    }

    /// Removes the indices from `end` on.
    pub fn keep_below(&mut self, end: usize) {
        match self {
            Self::Range(range) => range.end = range.end.min(end),
            Self::Listed(indices) => indices.retain(|&index| index < end),
        }
    }
}

impl Group {
    /// One group of all `len` samples.
    pub fn whole(len: usize) -> Self {
        Self { share: 1.0, members: GroupMembers::Range(0..len) }
    }

    /// Whether any sample can be drawn from the group.
    pub fn is_drawn(&self) -> bool {
        self.share > 0.0 && self.members.len() > 0
    }
}

/// A source's samples, and the groups to draw them from. At least one group is drawn.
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
    /// Each group's members, with the fraction of the epoch that the group and those before it take.
    groups: Vec<(f64, GroupMembers)>,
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

    /// The index of the sample in a slot of an epoch. `epoch` is the key of that epoch's draws.
    pub fn sample(&self, epoch: DrawKey, slot: u64) -> usize {
        let offset = epoch.with_name("quotas").generator().unit();
        let end = |fraction: f64| (fraction * self.epoch_size as f64 + offset) as u64;
        // The last group takes the rest, whatever the rounding.
        let group = self.groups[..self.groups.len() - 1].partition_point(|group| end(group.0) <= slot);
        let slot_in_group = slot - group.checked_sub(1).map_or(0, |before| end(self.groups[before].0));
        // No member comes again before all have come.
        let members = &self.groups[group].1;
        let len = members.len() as u64;
        let cycle = epoch.with_name("members").with(group as u64).with(slot_in_group / len);
        members.get(cycle.permute(slot_in_group % len, len) as usize)
    }
}
