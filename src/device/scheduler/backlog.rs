//! Jobs that wait for a lane, and whose turn it is.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// The jobs that are with the driver at most. Small jobs need several side by side to fill a GPU.
pub const LANES: usize = 8;

/// The driver serves its queues first come, first served. So while a client has a neighbour, this
/// is all that it may put ahead of the neighbour's next job.
const LANES_WITH_A_NEIGHBOUR: usize = 1;

/// How long a client with no jobs still counts as a neighbour.
const MEMORY: Duration = Duration::from_secs(2);

struct Line<T> {
    client: u64,
    waiting: VecDeque<T>,
    running: usize,
    last_finished: Instant,
}

/// The client that was served longest ago comes first.
pub struct Backlog<T>(VecDeque<Line<T>>);

impl<T> Backlog<T> {
    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    pub fn push(&mut self, client: u64, job: T, now: Instant) {
        match self.0.iter_mut().find(|line| line.client == client) {
            Some(line) => line.waiting.push_back(job),
            None => self.0.push_front(Line { client, waiting: [job].into(), running: 0, last_finished: now }),
        }
    }

    /// The next job for a free lane.
    pub fn pop(&mut self, now: Instant) -> Option<T> {
        self.0.retain(|line| line.running + line.waiting.len() > 0 || now - line.last_finished < MEMORY);
        let clients =
            self.0.iter().filter(|line| ![super::HOUSEKEEPING, super::COPIES].contains(&line.client)).count();
        // One lane stays free for a newcomer.
        let share = if clients > 1 { LANES_WITH_A_NEIGHBOUR } else { LANES - 1 };
        let turn = self.0.iter().position(|line| line.running < share && !line.waiting.is_empty())?;
        let mut line = self.0.remove(turn)?;
        line.running += 1;
        let job = line.waiting.pop_front();
        self.0.push_back(line);
        job
    }

    pub fn finished(&mut self, client: u64, now: Instant) {
        if let Some(line) = self.0.iter_mut().find(|line| line.client == client) {
            line.running -= 1;
            line.last_finished = now;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newcomer_goes_ahead_of_a_bulk_clients_backlog() {
        let (mut backlog, now) = (Backlog::new(), Instant::now());
        (0..20).for_each(|_| backlog.push(1, "bulk", now));
        assert_eq!(std::iter::from_fn(|| backlog.pop(now)).count(), LANES - 1);
        backlog.push(2, "small", now);
        backlog.finished(1, now);
        assert_eq!([backlog.pop(now), backlog.pop(now)], [Some("small"), None]);
    }

    #[test]
    fn a_bulk_client_keeps_to_one_lane_until_its_neighbour_is_forgotten() {
        let (mut backlog, now) = (Backlog::new(), Instant::now());
        backlog.push(2, "small", now);
        backlog.pop(now);
        backlog.finished(2, now);
        (0..20).for_each(|_| backlog.push(1, "bulk", now));
        assert_eq!(std::iter::from_fn(|| backlog.pop(now)).count(), 1);
        assert_eq!(std::iter::from_fn(|| backlog.pop(now + MEMORY)).count(), LANES - 2);
    }
}
