//! How far a pipeline has come. Admission, the consumer and the handles share it.
//!
//! Each ticket is kept from the feed to the consumer. So whatever lies between them can be discarded and made
//! again, for new parameters or on a new device, even where the source cannot go back.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use actix::Recipient;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;

use super::compiled::CompiledGraph;
use super::schedule::{ParamSchedule, When};
use crate::base::error::{Error, Result, error};
use crate::data::position::Change;
use crate::data::position::{Cursor, Position};
use crate::runtime::stage::Control;
use crate::source::{Feed, Ticket};
use crate::spec::Spec;
use crate::tensor::Extras;

/// How the running stages are reached.
pub struct StageLinks {
    pub mailboxes: Vec<Recipient<Control>>,
    /// Empties the consumer's queue.
    pub discard: Box<dyn Fn() + Send + Sync>,
}

pub struct Progress {
    pub feed: Arc<dyn Feed>,
    pub epochs: Option<u64>,
    pub links: OnceLock<StageLinks>,
    /// Tells the monitor that a drain has begun.
    pub hurry: Notify,
    stopped: AtomicBool,
    state: Mutex<State>,
}

struct State {
    /// Raised whenever the batches under way are discarded.
    generation: u64,
    /// Raised whenever the feed is to begin anew, from `cursor`.
    lap: u64,
    /// After the last batch that was delivered, and the number of those.
    cursor: Cursor,
    delivered: u64,
    /// The tickets that are not yet delivered, and the position after the last.
    backlog: VecDeque<Arc<Ticket>>,
    fetched: Position,
    /// The batches that splitting a live source's tickets has added, of which the feed does not know.
    inserted: u64,
    schedule: ParamSchedule,
    /// When a drain ends.
    deadline: Option<Instant>,
    /// Whether the consumer has been given an error, and so takes no more.
    has_failed: bool,
    /// The keys of the samples that were dropped from the inbox.
    refused: Vec<String>,
}

/// Where admission finds its next ticket.
pub enum Next {
    Again(Arc<Ticket>, Arc<CompiledGraph>),
    /// From the feed in this lap, which begins at the cursor.
    Feed(u64, Cursor),
    End,
}

impl Progress {
    pub fn new(
        feed: Arc<dyn Feed>,
        epochs: Option<u64>,
        schedule: ParamSchedule,
        cursor: Cursor,
        delivered: u64,
    ) -> Self {
        let (backlog, fetched) = (VecDeque::new(), cursor.position);
        let state = State {
            generation: 0,
            lap: 0,
            cursor,
            delivered,
            backlog,
            fetched,
            inserted: 0,
            schedule,
            deadline: None,
            has_failed: false,
            refused: Vec::new(),
        };
        let progress = Self {
            feed,
            epochs,
            links: OnceLock::new(),
            hurry: Notify::new(),
            stopped: false.into(),
            state: Mutex::new(state),
        };
        progress.note_sizes(&progress.state.lock().schedule);
        progress
    }

    /// What follows the ticket at `last`, or comes first in a generation.
    pub fn next(&self, last: Option<Position>) -> Next {
        let state = self.state.lock();
        match state.backlog.iter().find(|ticket| Some(ticket.position) > last) {
            Some(ticket) => Next::Again(ticket.clone(), state.schedule.compiled(ticket.position)),
            // A live source still gives what it has accepted.
            None if state.deadline.is_some() && self.feed.inbox().is_none() => Next::End,
            None => Next::Feed(state.lap, state.cursor.clone()),
        }
    }

    /// Keeps a ticket that the feed gave in `lap`, and gives its parameters.
    pub fn fetched(&self, lap: u64, mut ticket: Ticket) -> (Arc<Ticket>, Arc<CompiledGraph>) {
        let mut state = self.state.lock();
        ticket.postpone(state.inserted);
        let ticket = Arc::new(ticket);
        if lap == state.lap {
            state.backlog.push_back(ticket.clone());
            state.fetched = ticket.after.position;
        }
        let compiled = state.schedule.compiled(ticket.position);
        (ticket, compiled)
    }

    /// Puts several tickets of a live source in the place of one that is not yet admitted, and moves later ones back.
    pub fn replace(&self, whole: &Arc<Ticket>, parts: Vec<Ticket>) {
        let state = &mut *self.state.lock();
        let Some(at) = state.backlog.iter().position(|ticket| Arc::ptr_eq(ticket, whole)) else { return };
        let (added, later) = (parts.len() as u64 - 1, state.backlog.split_off(at));
        state.backlog.extend(parts.into_iter().map(Arc::new));
        for mut ticket in later.into_iter().skip(1) {
            Arc::make_mut(&mut ticket).postpone(added);
            state.backlog.push_back(ticket);
        }
        state.inserted += added;
        state.fetched.index += added;
    }

    pub fn is_current(&self, generation: u64) -> bool {
        self.state.lock().generation == generation
    }

    /// Notes that a batch is delivered, unless its generation is over or the pipeline has stopped.
    pub fn deliver(&self, generation: u64, ticket: &Ticket) -> bool {
        let mut state = self.state.lock();
        if state.generation != generation || self.is_stopped() {
            return false;
        }
        state.backlog.retain(|other| other.position != ticket.position);
        // Requests may be answered ahead of earlier batches.
        let reached =
            state.backlog.front().map_or(ticket.position, |first| first.position.min(ticket.position));
        state.schedule.settle(reached);
        if ticket.after.position > state.cursor.position {
            state.cursor = ticket.after.clone();
        }
        state.delivered += 1;
        true
    }

    pub fn note_failure(&self) {
        self.state.lock().has_failed = true;
    }

    /// The batches that are begun and not yet delivered.
    pub fn in_flight(&self) -> usize {
        self.state.lock().backlog.len()
    }

    pub fn cursor(&self) -> Cursor {
        self.state.lock().cursor.clone()
    }

    /// What a checkpoint holds of the run: the cursor, the batches so far, and the changes.
    pub fn saved(&self) -> (Cursor, u64, Vec<Change>) {
        let state = self.state.lock();
        (self.feed.saved(state.cursor.clone()), state.delivered, state.schedule.changes())
    }

    pub fn compiled_graphs(&self) -> Vec<Arc<CompiledGraph>> {
        self.state.lock().schedule.compiled_graphs()
    }

    /// Discards the batches under way, and has them made again.
    pub fn redo(&self) {
        self.restart(&mut self.state.lock());
    }

    /// Under the lock, so that it cannot discard a later generation's batches.
    fn restart(&self, state: &mut State) {
        state.generation += 1;
        self.links.get().inspect(|links| (links.discard)());
        self.send(Control::Reset { generation: state.generation });
    }

    fn send(&self, message: Control) {
        self.links
            .get()
            .iter()
            .flat_map(|links| &links.mailboxes)
            .for_each(|mailbox| mailbox.do_send(message));
    }

    /// Goes to the start of an epoch. The changes that the consumer has reached stay in effect.
    pub fn reset(&self, epoch: u64) {
        let state = &mut *self.state.lock();
        state.schedule.settle(state.cursor.position);
        state.backlog.clear();
        state.has_failed = false;
        state.cursor = Cursor::start_of(epoch);
        (state.lap, state.fetched) = (state.lap + 1, state.cursor.position);
        self.restart(state);
    }

    pub fn change(
        &self,
        values: Vec<(String, Value)>,
        when: When,
        check: impl Fn(&Spec) -> Result<CompiledGraph>,
    ) -> Result<Position> {
        let mut state = self.state.lock();
        let from = match when {
            When::Soonest => state.fetched,
            When::Epoch(epoch) => self.check_position(Position { epoch, index: 0 }, state.cursor.position)?,
            When::Batch { epoch, index } => {
                self.check_position(Position { epoch, index }, state.cursor.position)?
            }
        };
        state.schedule.change(Change { from, values }, check)?;
        self.note_sizes(&state.schedule);
        if state.backlog.back().is_some_and(|last| last.position >= from) {
            self.restart(&mut state);
        }
        Ok(from)
    }

    /// Requests have a batch each while any set of parameters lets sizes vary.
    fn note_sizes(&self, schedule: &ParamSchedule) {
        if let Some(inbox) = self.feed.inbox() {
            inbox.single_out_requests(
                schedule.compiled_graphs().iter().any(|compiled| compiled.footprint.fixed.is_none()),
            );
        }
    }

    fn check_position(
        &self,
        position @ Position { epoch, index }: Position,
        next: Position,
    ) -> Result<Position> {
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

    pub fn stop(&self) {
        if !self.stopped.swap(true, SeqCst) {
            self.feed.inbox().inspect(|inbox| inbox.close());
            self.send(Control::Stop);
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(SeqCst)
    }

    /// Takes no more samples, and has the monitor stop the pipeline once it is empty, or at the `deadline`.
    pub fn drain(&self, deadline: Instant) {
        let mut state = self.state.lock();
        state.deadline = Some(state.deadline.map_or(deadline, |earlier| earlier.min(deadline)));
        self.feed.inbox().inspect(|inbox| inbox.close());
        self.hurry.notify_one();
    }

    /// During a drain, whether that is over. On the actors' thread, no sample is between inbox and backlog.
    pub fn is_drained(&self) -> Option<bool> {
        let state = self.state.lock();
        let is_empty = state.backlog.is_empty() && self.feed.inbox().is_none_or(|inbox| inbox.len() == 0);
        state.deadline.map(|deadline| is_empty || state.has_failed || Instant::now() >= deadline)
    }

    /// Gives every waiting caller and all later senders the `reason`, and gives the keys of the samples that
    /// are not delivered.
    pub fn refuse(&self, reason: &Error) -> Vec<String> {
        let answer = |extras: Option<&Arc<Extras>>| {
            extras.into_iter().for_each(|extras| extras.answer(|| Err(reason.clone())))
        };
        let (tickets, mut keys) = (self.state.lock().backlog.clone(), Vec::new());
        for (ticket, row) in
            tickets.iter().flat_map(|ticket| (0..ticket.picks.len()).map(move |row| (ticket, row)))
        {
            answer(ticket.extras(row));
            keys.push(ticket.key(row));
        }
        // A drain need not wait for these.
        self.state.lock().backlog.retain(|ticket| !ticket.is_requests);
        for record in self.feed.inbox().iter().flat_map(|inbox| inbox.abandon(reason.clone())) {
            answer(record.extras.as_ref());
            self.state.lock().refused.push(record.key);
        }
        [keys, self.state.lock().refused.clone()].concat()
    }

    /// Lets go of the tickets, once the stages have stopped.
    pub fn clear(&self) {
        let _tickets = std::mem::take(&mut self.state.lock().backlog);
    }
}
