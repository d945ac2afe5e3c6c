//! A pipeline's position and its undelivered tickets, shared by admission, the consumer and the handles.
//!
//! A ticket is kept until its batch is delivered. So the batches in flight can be discarded and made again, for
//! new parameters or on a new device, even where the source cannot rewind.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use actix::Recipient;
use parking_lot::Mutex;
use serde_json::Value;

use super::compiled::CompiledGraph;
use super::schedule::{ParamSchedule, When};
use super::shutdown::ShutdownState;
use crate::base::error::{Result, error};
use crate::data::position::{Cursor, ParamChange, Position};
use crate::runtime::stage::StageCommand;
use crate::source::{Feed, Ticket};
use crate::spec::Spec;

/// The means to reset or stop the running stages.
pub struct StageLinks {
    pub mailboxes: Vec<Recipient<StageCommand>>,
    /// Empties the consumer's queue.
    pub discard: Box<dyn Fn() + Send + Sync>,
}

/// Which batches a pipeline has fetched and delivered, and which parameters hold for each.
pub struct PipelineProgress {
    pub feed: Arc<dyn Feed>,
    /// The number of epochs, or `None` for forever.
    pub epochs: Option<u64>,
    /// Set once the stages have started.
    pub links: OnceLock<StageLinks>,
    pub shutdown: ShutdownState,
    /// Held for the whole of a live change, so that changes come one at a time.
    change_lock: Mutex<()>,
    state: Mutex<ProgressState>,
}

/// The part of the progress that changes under one lock.
struct ProgressState {
    /// Raised whenever the batches under way are discarded.
    generation: u64,
    /// Raised whenever the feed is to begin anew, from `cursor`.
    feed_generation: u64,
    /// The feed's position after the last delivered batch.
    cursor: Cursor,
    /// The number of batches delivered.
    delivered: u64,
    /// The tickets that are fetched and not yet delivered, in order.
    backlog: VecDeque<Arc<Ticket>>,
    /// The position after the last ticket fetched.
    fetch_position: Position,
    /// How many batches were added by splitting a live source's tickets. The feed's positions do not count them.
    added_by_splits: u64,
    schedule: ParamSchedule,
}

/// Where admission finds its next ticket.
pub enum NextTicket {
    /// A ticket from the backlog, with the graph for its position.
    Replay(Arc<Ticket>, Arc<CompiledGraph>),
    /// Ask the feed. If this feed generation is a new one, the feed first restarts from this cursor.
    Feed(u64, Cursor),
    End,
}

impl PipelineProgress {
    pub fn new(
        feed: Arc<dyn Feed>,
        epochs: Option<u64>,
        schedule: ParamSchedule,
        cursor: Cursor,
        delivered: u64,
    ) -> Self {
        let state = ProgressState {
            generation: 0,
            feed_generation: 0,
            fetch_position: cursor.position,
            cursor,
            delivered,
            backlog: VecDeque::new(),
            added_by_splits: 0,
            schedule,
        };
        let progress = Self {
            feed,
            epochs,
            links: OnceLock::new(),
            shutdown: ShutdownState::default(),
            change_lock: Mutex::default(),
            state: Mutex::new(state),
        };
        progress.update_request_batching(&progress.state.lock().schedule);
        progress
    }

    /// Where to find the ticket after the one at `last`, or with `None` a generation's first ticket.
    pub fn next(&self, last: Option<Position>) -> NextTicket {
        let state = self.state.lock();
        match state.backlog.iter().find(|ticket| Some(ticket.position) > last) {
            Some(ticket) => NextTicket::Replay(ticket.clone(), state.schedule.compiled(ticket.position)),
            // A live source still gives what it has accepted.
            None if self.shutdown.is_draining() && self.feed.inbox().is_none() => NextTicket::End,
            None => NextTicket::Feed(state.feed_generation, state.cursor.clone()),
        }
    }

    /// Adds a ticket from the feed to the backlog, unless a reset has ended its `feed_generation`. Returns it with its graph.
    pub fn add_ticket(&self, feed_generation: u64, mut ticket: Ticket) -> (Arc<Ticket>, Arc<CompiledGraph>) {
        let mut state = self.state.lock();
        ticket.postpone(state.added_by_splits);
        let ticket = Arc::new(ticket);
        if feed_generation == state.feed_generation {
            state.backlog.push_back(ticket.clone());
            state.fetch_position = ticket.after.position;
        }
        let compiled = state.schedule.compiled(ticket.position);
        (ticket, compiled)
    }

    /// Replaces a live source's ticket that is not yet admitted by its `parts`, and renumbers the later tickets.
    pub fn replace_ticket(&self, whole: &Arc<Ticket>, parts: Vec<Ticket>) {
        let state = &mut *self.state.lock();
        let Some(index) = state.backlog.iter().position(|ticket| Arc::ptr_eq(ticket, whole)) else { return };
        let added = parts.len() as u64 - 1;
        let later = state.backlog.split_off(index);
        state.backlog.extend(parts.into_iter().map(Arc::new));
        for mut ticket in later.into_iter().skip(1) {
            Arc::make_mut(&mut ticket).postpone(added);
            state.backlog.push_back(ticket);
        }
        state.added_by_splits += added;
        state.fetch_position.index += added;
    }

    /// Whether this generation's batches are still wanted.
    pub fn is_current(&self, generation: u64) -> bool {
        self.state.lock().generation == generation
    }

    /// Records a batch as delivered. Returns false instead if its generation is over or the pipeline has stopped.
    pub fn deliver(&self, generation: u64, ticket: &Ticket) -> bool {
        let mut state = self.state.lock();
        if state.generation != generation || self.is_stopped() {
            return false;
        }
        state.backlog.retain(|other| other.position != ticket.position);
        // Requests may be answered ahead of earlier batches.
        let reached =
            state.backlog.front().map_or(ticket.position, |first| first.position.min(ticket.position));
        state.schedule.merge_up_to(reached);
        if ticket.after.position > state.cursor.position {
            state.cursor = ticket.after.clone();
        }
        state.delivered += 1;
        true
    }

    /// The batches that are begun and not yet delivered.
    pub fn in_flight(&self) -> usize {
        self.state.lock().backlog.len()
    }

    /// The feed's position after the last delivered batch.
    pub fn cursor(&self) -> Cursor {
        self.state.lock().cursor.clone()
    }

    /// The run's state for a checkpoint: the cursor, the number of batches delivered, and the live changes.
    pub fn checkpoint_state(&self) -> (Cursor, u64, Vec<ParamChange>) {
        let state = self.state.lock();
        (self.feed.saved(state.cursor.clone()), state.delivered, state.schedule.changes())
    }

    /// The graph that is in effect, and those that are scheduled after it.
    pub fn compiled_graphs(&self) -> Vec<Arc<CompiledGraph>> {
        self.state.lock().schedule.compiled_graphs()
    }

    /// Discards the batches under way, and has them made again.
    pub fn replay(&self) {
        self.restart(&mut self.state.lock());
    }

    /// As [`Self::replay`], unless this `generation` is already over.
    pub fn replay_generation(&self, generation: u64) {
        let mut state = self.state.lock();
        if state.generation == generation {
            self.restart(&mut state);
        }
    }

    /// Begins a new generation. The caller holds the lock, so that no later generation's batches are discarded.
    fn restart(&self, state: &mut ProgressState) {
        state.generation += 1;
        if let Some(links) = self.links.get() {
            (links.discard)();
        }
        self.send(StageCommand::Reset { generation: state.generation });
    }

    /// Sends a command to every stage, if they have started.
    pub(super) fn send(&self, message: StageCommand) {
        let Some(links) = self.links.get() else { return };
        for mailbox in &links.mailboxes {
            mailbox.do_send(message);
        }
    }

    /// Goes to the start of an epoch. The changes that the consumer has reached stay in effect.
    pub fn reset(&self, epoch: u64) {
        let state = &mut *self.state.lock();
        state.schedule.merge_up_to(state.cursor.position);
        state.backlog.clear();
        self.shutdown.set_failed(false);
        state.cursor = Cursor::start_of(epoch);
        state.feed_generation += 1;
        state.fetch_position = state.cursor.position;
        self.restart(state);
    }

    /// Schedules new parameter values, and returns the position from which they hold. If they affect a batch in
    /// flight, all batches in flight are made again.
    pub fn change(
        &self,
        values: Vec<(String, Value)>,
        when: When,
        check: impl Fn(&Spec) -> Result<CompiledGraph>,
    ) -> Result<Position> {
        let _one_at_a_time = self.change_lock.lock();
        // The check runs outside the state's lock. If the pipeline meanwhile passes another change, it is run again.
        loop {
            let draft = {
                let state = self.state.lock();
                state.schedule.draft(self.position_of(when, &state)?)
            };
            let revised = draft.revise(values.clone(), &check)?;
            let mut state = self.state.lock();
            let from = self.position_of(when, &state)?;
            if state.schedule.apply(from, revised) {
                self.update_request_batching(&state.schedule);
                if state.backlog.back().is_some_and(|last| last.position >= from) {
                    self.restart(&mut state);
                }
                return Ok(from);
            }
        }
    }

    /// Tells the inbox to give each request its own batch while any scheduled graph lets output sizes vary.
    fn update_request_batching(&self, schedule: &ParamSchedule) {
        if let Some(inbox) = self.feed.inbox() {
            inbox.set_one_request_per_batch(
                schedule.compiled_graphs().iter().any(|compiled| compiled.footprint.fixed.is_none()),
            );
        }
    }

    /// The batch that `when` means now. It is an error if that batch has been delivered, or will never come.
    fn position_of(&self, when: When, state: &ProgressState) -> Result<Position> {
        let (epoch, index) = match when {
            When::Soonest => return Ok(state.fetch_position),
            When::Epoch(epoch) => (epoch, 0),
            When::Batch { epoch, index } => (epoch, index),
        };
        let position = Position { epoch, index };
        let next = state.cursor.position;
        if position < next {
            return Err(error!(Usage, "batch {index} of epoch {epoch} has been delivered")
                .with_help(format_args!("the next is batch {} of epoch {}", next.index, next.epoch)));
        }
        let is_past_epoch =
            position != next && self.feed.outline().batches.is_some_and(|batches| index >= batches);
        if is_past_epoch || self.epochs.is_some_and(|epochs| epoch >= epochs) {
            return Err(error!(Usage, "the pipeline has no batch {index} of epoch {epoch}")
                .with_help("both count from 0"));
        }
        Ok(position)
    }

    /// Gives all undelivered tickets, and removes the tickets of requests from the backlog. The caller must answer
    /// those requests.
    pub(super) fn take_undelivered(&self) -> VecDeque<Arc<Ticket>> {
        let mut state = self.state.lock();
        let tickets = state.backlog.clone();
        state.backlog.retain(|ticket| !ticket.is_requests());
        tickets
    }

    /// Drops the undelivered tickets, outside the lock. Call it once the stages have stopped.
    pub fn clear(&self) {
        let _tickets = std::mem::take(&mut self.state.lock().backlog);
    }
}

#[cfg(test)]
mod tests;
