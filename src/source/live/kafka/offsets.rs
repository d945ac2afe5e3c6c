//! Works out up to where each partition may be committed.

use std::collections::{BTreeMap, BTreeSet};

/// What names a message that this member has taken.
#[derive(Clone, Copy)]
pub struct MessageId {
    partition: i32,
    offset: i64,
    /// Tells this time with the partition from the earlier ones.
    assignment: u64,
}

/// The messages that were taken from one partition since it was assigned.
struct PartitionProgress {
    assignment: u64,
    unacknowledged: BTreeSet<i64>,
    /// The offset after the last message taken.
    next: i64,
    /// The offset that the group has from this member, or else that of the first message.
    committed: i64,
}

/// The progress in the partitions that this member has.
#[derive(Default)]
pub struct OffsetTracker {
    partitions: BTreeMap<i32, PartitionProgress>,
    assignments: u64,
}

impl OffsetTracker {
    /// Records a message as taken and unacknowledged.
    pub fn take(&mut self, partition: i32, offset: i64) -> MessageId {
        // A log that was cut back has other messages at these offsets.
        if self.partitions.get(&partition).is_some_and(|progress| offset < progress.next) {
            self.revoke(partition);
        }
        let progress = self.partitions.entry(partition).or_insert_with(|| {
            self.assignments += 1;
            PartitionProgress {
                assignment: self.assignments,
                unacknowledged: BTreeSet::new(),
                next: offset,
                committed: offset,
            }
        });
        progress.unacknowledged.insert(offset);
        progress.next = offset + 1;
        MessageId { partition, offset, assignment: progress.assignment }
    }

    /// Forgets a partition. Its next owner begins at the last commit, so later acknowledgements count for nothing.
    pub fn revoke(&mut self, partition: i32) {
        self.partitions.remove(&partition);
    }

    fn progress_of(&mut self, id: MessageId) -> Option<&mut PartitionProgress> {
        self.partitions.get_mut(&id.partition).filter(|progress| progress.assignment == id.assignment)
    }

    pub fn acknowledge(&mut self, id: MessageId) {
        if let Some(progress) = self.progress_of(id) {
            progress.unacknowledged.remove(&id.offset);
        }
    }

    /// For each partition that has got further, the offset of its first message that is not acknowledged.
    pub fn uncommitted(&self) -> Vec<MessageId> {
        let position = |(&partition, progress): (&i32, &PartitionProgress)| {
            let offset = progress.unacknowledged.first().copied().unwrap_or(progress.next);
            (offset > progress.committed).then_some(MessageId {
                partition,
                offset,
                assignment: progress.assignment,
            })
        };
        self.partitions.iter().filter_map(position).collect()
    }

    /// Records that the group has one of the positions that [`Self::uncommitted`] gave.
    pub fn record_commit(&mut self, position: MessageId) {
        if let Some(progress) = self.progress_of(position) {
            progress.committed = position.offset;
        }
    }
}

impl MessageId {
    pub fn partition_and_offset(self) -> (i32, i64) {
        (self.partition, self.offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn uncommitted(tracker: &OffsetTracker) -> Vec<(i32, i64)> {
        tracker.uncommitted().into_iter().map(MessageId::partition_and_offset).collect()
    }

    #[test]
    fn a_commit_never_passes_an_unacknowledged_message() {
        let mut tracker = OffsetTracker::default();
        let [a, b, c] = [5, 6, 9].map(|offset| tracker.take(0, offset));
        let other = tracker.take(1, 0);
        tracker.acknowledge(c);
        assert_eq!(uncommitted(&tracker), []);
        tracker.acknowledge(a);
        tracker.acknowledge(other);
        assert_eq!(uncommitted(&tracker), [(0, 6), (1, 1)]);
        tracker.record_commit(tracker.uncommitted()[1]);
        tracker.acknowledge(b);
        assert_eq!(uncommitted(&tracker), [(0, 10)]);
    }

    #[test]
    fn an_acknowledgement_from_before_a_rebalance_counts_for_nothing() {
        let mut tracker = OffsetTracker::default();
        let before = tracker.take(0, 5);
        tracker.revoke(0);
        let after = tracker.take(0, 5);
        tracker.acknowledge(before);
        assert_eq!(uncommitted(&tracker), []);
        tracker.acknowledge(after);
        assert_eq!(uncommitted(&tracker), [(0, 6)]);
    }
}
