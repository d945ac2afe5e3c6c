//! Which parts of which files a rank reads in one pass over the source.

use super::Archive;
use crate::base::random::DrawKey;

/// A run of one file's samples.
#[derive(Clone, Copy)]
pub struct Piece {
    /// The epoch, or in an endless one the repeat.
    pub pass: u64,
    pub file: usize,
    pub start: u64,
    /// Known where the counts are.
    pub end: Option<u64>,
}

impl Archive {
    pub(super) fn key(&self, pass: u64) -> DrawKey {
        DrawKey::new(self.order.seed).with(pass)
    }

    /// The files are shuffled as a whole and then dealt, so every rank sees all parts of the data.
    pub(super) fn pieces(&self, pass: u64) -> Vec<Piece> {
        let mut files = Vec::from_iter(0..self.shards.len());
        if self.order.shuffle {
            self.key(pass).with_name("files").generator().shuffle(&mut files);
        }
        let (rank, ranks) = (self.order.shard, self.order.shards);
        let (Some(counts), Some(total)) = (&self.counts, self.outline.samples) else {
            let dealt = files.into_iter().skip(rank as usize).step_by(ranks as usize);
            return dealt.map(|file| Piece { pass, file, start: 0, end: None }).collect();
        };
        let bound = |rank: u64| rank * (total / ranks) + rank.min(total % ranks);
        let (from, to) = match (bound(rank), bound(rank + 1)) {
            // An endless epoch fills its batches, however few samples there are.
            (from, to) if from == to && self.order.endless => (rank % total, rank % total + 1),
            range => range,
        };
        let mut before = 0;
        let piece = |file: usize| {
            let (first, count) = (before, counts[file]);
            before += count;
            let within = |bound: u64| bound.saturating_sub(first).min(count);
            // A file that is said to be empty is read too, to see that it is.
            let is_dealt =
                within(from) < within(to) || count == 0 && (from..to).contains(&first.min(total - 1));
            is_dealt.then(|| Piece { pass, file, start: within(from), end: Some(within(to)) })
        };
        files.into_iter().filter_map(piece).collect()
    }
}
