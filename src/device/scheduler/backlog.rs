//! Jobs that wait for a lane, and whose turn it is.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// The most jobs that are with the driver at once. Small jobs need several side by side to fill a GPU.
pub const LANES: usize = 8;

/// The driver serves its queues first come, first served. So while a client has a neighbour (another client
/// of the device), this many jobs are all that it may put ahead of the neighbour's next job.
const LANES_WITH_A_NEIGHBOUR: usize = 1;

/// How long a client with no jobs still counts as a neighbour.
const NEIGHBOUR_TIMEOUT: Duration = Duration::from_secs(2);

/// One client's jobs.
struct ClientQueue<T> {
    client: u64,
    waiting: VecDeque<T>,
    running: usize,
    last_finished: Instant,
}

/// The waiting jobs of all clients. The client that was served longest ago comes first.
pub struct JobBacklog<T>(VecDeque<ClientQueue<T>>);

impl<T> JobBacklog<T> {
    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    pub fn push(&mut self, client: u64, job: T, now: Instant) {
        match self.0.iter_mut().find(|queue| queue.client == client) {
            Some(queue) => queue.waiting.push_back(job),
            None => self.0.push_front(ClientQueue {
                client,
                waiting: [job].into(),
                running: 0,
                last_finished: now,
            }),
        }
    }

    /// The next job for a free lane.
    pub fn pop(&mut self, now: Instant) -> Option<T> {
        self.0.retain(|queue| {
            queue.running + queue.waiting.len() > 0 || now - queue.last_finished < NEIGHBOUR_TIMEOUT
        });
        let clients = self
            .0
            .iter()
            .filter(|queue| ![super::HOUSEKEEPING, super::COPIES].contains(&queue.client))
            .count();
        // One lane stays free for a newcomer.
        let max_lanes = if clients > 1 { LANES_WITH_A_NEIGHBOUR } else { LANES - 1 };
        let next = self.0.iter().position(|queue| queue.running < max_lanes && !queue.waiting.is_empty())?;
        let mut queue = self.0.remove(next)?;
        queue.running += 1;
        let job = queue.waiting.pop_front();
        self.0.push_back(queue);
        job
    }

    /// Records that a job which [`JobBacklog::pop`] gave has ended.
    pub fn finished(&mut self, client: u64, now: Instant) {
        if let Some(queue) = self.0.iter_mut().find(|queue| queue.client == client) {
            queue.running -= 1;
            queue.last_finished = now;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newcomer_goes_ahead_of_a_bulk_clients_backlog() {
        let mut backlog = JobBacklog::new();
        let now = Instant::now();
        for _ in 0..20 {
            backlog.push(1, "bulk", now);
        }
        assert_eq!(std::iter::from_fn(|| backlog.pop(now)).count(), LANES - 1);
        backlog.push(2, "small", now);
        backlog.finished(1, now);
        assert_eq!([backlog.pop(now), backlog.pop(now)], [Some("small"), None]);
    }

    #[test]
    fn a_bulk_client_keeps_to_one_lane_until_its_neighbour_is_forgotten() {
        let mut backlog = JobBacklog::new();
        let now = Instant::now();
        backlog.push(2, "small", now);
        backlog.pop(now);
        backlog.finished(2, now);
        for _ in 0..20 {
            backlog.push(1, "bulk", now);
        }
        assert_eq!(std::iter::from_fn(|| backlog.pop(now)).count(), 1);
        assert_eq!(std::iter::from_fn(|| backlog.pop(now + NEIGHBOUR_TIMEOUT)).count(), LANES - 2);
    }
}
