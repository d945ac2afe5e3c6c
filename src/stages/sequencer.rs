//! Reads clips that follow each other in a video one after another, also from batch to batch, so that one
//! decoder makes them all and decodes no frame twice. Other clips are read side by side.

use std::ops::Range;
use std::sync::Arc;

use futures::channel::oneshot;
use parking_lot::Mutex;

use crate::runtime::workers::PoolClient;
use crate::source::Ticket;

/// Holds the index of the last sample given out to be read, and a channel that closes once that read is over.
#[derive(Default)]
pub struct ClipSequencer(Mutex<Option<(usize, oneshot::Receiver<()>)>>);

impl ClipSequencer {
    /// Runs `read` for each index into `rows`. No thread waits for another.
    pub async fn read<T: Send + 'static>(
        &self,
        read_pool: &PoolClient,
        sequence: u64,
        ticket: &Ticket,
        rows: &[usize],
        read: impl Fn(usize) -> T + Send + Sync + 'static,
    ) -> Vec<T> {
        let indices = Vec::from_iter(rows.iter().map(|&row| ticket.picks[row].index));
        let Some(&last) = indices.last() else { return Vec::new() };
        let (last_read_done, receiver) = oneshot::channel();
        let earlier = self.0.lock().replace((last, receiver));
        let earlier = earlier.filter(|earlier| ticket.samples.follows(earlier.0, indices[0]));
        let mut runs = Vec::new();
        let mut end = 0;
        for run in indices.chunk_by(|&a, &b| ticket.samples.follows(a, b)) {
            runs.push(end..end + run.len());
            end += run.len();
        }
        let count = rows.len();
        let last_read_done = Mutex::new(Some(last_read_done));
        let read = Arc::new(move |index: usize| {
            let result = read(index);
            if index + 1 == count {
                // Closing the channel lets the next batch's first run begin.
                drop(last_read_done.lock().take());
            }
            result
        });
        let start = |runs: Vec<Range<usize>>| {
            let read = read.clone();
            read_pool.map(sequence, runs.len(), 1, move |run| Vec::from_iter(runs[run].clone().map(&*read)))
        };
        let others = runs.split_off(1);
        let first = async {
            if let Some((_, earlier_read_done)) = earlier {
                _ = earlier_read_done.await;
            }
            start(runs).await
        };
        let (first, others) = futures::future::join(first, start(others)).await;
        first.into_iter().chain(others).flatten().collect()
    }
}
