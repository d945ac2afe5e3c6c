//! Which samples of which files a rank reads in one pass over the source.

use super::Archive;
use crate::base::random::DrawKey;

/// Consecutive samples of one file, which one lane reads.
#[derive(Clone, Copy)]
pub struct SampleRange {
    /// The epoch, or the repeat of the source within an endless epoch.
    pub pass: u64,
    /// The shard's index.
    pub file: usize,
    /// The number of the first sample.
    pub start: u64,
    /// One past the last sample. `None` where the counts are unknown, and the whole file is read.
    pub end: Option<u64>,
}

impl Archive {
    /// The key from which all draws of one pass derive.
    pub(super) fn pass_key(&self, pass: u64) -> DrawKey {
        DrawKey::new(self.order.seed).with(pass)
    }

    /// This rank's ranges in `pass`. The files are shuffled as a whole and then dealt, so every rank sees all parts
    /// of the data.
    pub(super) fn ranges(&self, pass: u64) -> Vec<SampleRange> {
        let mut files = Vec::from_iter(0..self.shards.len());
        if self.order.shuffle {
            self.pass_key(pass).with_name("files").generator().shuffle(&mut files);
        }
        let (rank, ranks) = (self.order.shard, self.order.shards);
        let (Some(counts), Some(total)) = (&self.counts, self.outline.samples) else {
            let dealt = files.into_iter().skip(rank as usize).step_by(ranks as usize);
            return dealt.map(|file| SampleRange { pass, file, start: 0, end: None }).collect();
        };
        let bound = |rank: u64| rank * (total / ranks) + rank.min(total % ranks);
        let (from, to) = match (bound(rank), bound(rank + 1)) {
            // An endless epoch fills its batches, however few samples there are.
            (from, to) if from == to && self.order.endless => (rank % total, rank % total + 1),
            bounds => bounds,
        };
        let mut before = 0;
        let range = |file: usize| {
            let first = before;
            let count = counts[file];
            before += count;
            let within = |bound: u64| bound.saturating_sub(first).min(count);
            // A file that is said to be empty is read too, to see that it is.
            let is_dealt =
                within(from) < within(to) || count == 0 && (from..to).contains(&first.min(total - 1));
            is_dealt.then(|| SampleRange { pass, file, start: within(from), end: Some(within(to)) })
        };
        files.into_iter().filter_map(range).collect()
    }
}
