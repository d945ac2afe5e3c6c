//! Reads clips that follow each other in a video one after another, also from batch to batch, so that one
//! decoder makes them all and decodes no frame twice. Other clips are read side by side.

use std::ops::Range;
use std::sync::Arc;

use futures::channel::oneshot;
use parking_lot::Mutex;

use crate::runtime::workers::PoolClient;
use crate::source::Ticket;

/// The sample that was last given out to be read, and what ends once it has been.
#[derive(Default)]
pub struct ClipSequencer(Mutex<Option<(usize, oneshot::Receiver<()>)>>);

impl ClipSequencer {
    /// Runs `read` for each place in `rows`. No thread waits for another.
    pub async fn read<T: Send + 'static>(
        &self,
        readers: &PoolClient,
        order: u64,
        ticket: &Ticket,
        rows: &[usize],
        read: impl Fn(usize) -> T + Send + Sync + 'static,
    ) -> Vec<T> {
        let indices = Vec::from_iter(rows.iter().map(|&row| ticket.picks[row].index));
        let Some(&last) = indices.last() else { return Vec::new() };
        let (baton, passed) = oneshot::channel();
        let earlier = self.0.lock().replace((last, passed));
        let earlier = earlier.filter(|earlier| ticket.samples.follows(earlier.0, indices[0]));
        let runs = indices.chunk_by(|&a, &b| ticket.samples.follows(a, b));
        let mut runs =
            Vec::from_iter(runs.scan(0, |end, run| Some(std::mem::replace(end, *end + run.len())..*end)));
        let (count, baton) = (rows.len(), Mutex::new(Some(baton)));
        let read =
            Arc::new(move |at: usize| (read(at), (at + 1 == count).then(|| drop(baton.lock().take()))).0);
        let start = |runs: Vec<Range<usize>>| {
            let read = read.clone();
            readers.map(order, runs.len(), 1, move |run| Vec::from_iter(runs[run].clone().map(&*read)))
        };
        let others = runs.split_off(1);
        let first = async {
            if let Some((_, passed)) = earlier {
                _ = passed.await;
            }
            start(runs).await
        };
        let (first, others) = futures::future::join(first, start(others)).await;
        first.into_iter().chain(others).flatten().collect()
    }
}
