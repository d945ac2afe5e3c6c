//! Tests of replay, resets, live changes and drains, against a fake feed.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt, stream};
use serde_json::json;

use super::*;
use crate::base::error::ErrorKind;
use crate::base::random::DrawKey;
use crate::control::TicketIntake;
use crate::source::{LastBatch, OrderConfig, Record, SourceOutline, Tickets};
use crate::spec::Config;

const PIPELINE: &str = r#"
version = 1
batch_size = 2
source = { kind = "push" }
ops = [{ op = "resize", size = [8, 8] }]
[outputs.image]
"#;

/// The batches in an epoch.
const BATCHES: u64 = 6;

/// Gives the rest of one epoch. The keys of batch 3 of epoch 0 are `0.3a` and `0.3b`.
struct FakeFeed {
    order: OrderConfig,
    outline: SourceOutline,
}

fn ticket(order: &OrderConfig, epoch: u64, index: u64) -> Ticket {
    let record = |row| {
        (
            Record::new(format!("{epoch}.{index}{row}"), Err(error!(Sample, "it is never read"))),
            DrawKey::new(0),
        )
    };
    let after = Cursor {
        position: Position { epoch, index: index + 1 },
        source: json!({ "arrived": 2 * (index + 1) }),
    };
    Ticket::of_records(order, Position { epoch, index }, ['a', 'b'].map(record).into(), after)
}

impl Feed for FakeFeed {
    fn outline(&self) -> &SourceOutline {
        &self.outline
    }

    fn identity(&self) -> Value {
        Value::Null
    }

    fn tickets(&self, cursor: &Cursor, _in_flight: usize) -> Result<Tickets> {
        let Position { epoch, index } = cursor.position;
        let order = self.order;
        Ok(stream::iter(index..BATCHES).map(move |index| Ok(ticket(&order, epoch, index))).boxed_local())
    }

    fn remaining(&self, _: &Cursor) -> Option<u64> {
        None
    }
}

fn outline() -> SourceOutline {
    SourceOutline { rows: 2, batches: Some(BATCHES), ..SourceOutline::default() }
}

fn compile(spec: &Spec) -> Result<CompiledGraph> {
    CompiledGraph::new(&Config::new(spec)?, &outline())
}

/// A pipeline of two epochs, in which the test plays admission and the consumer.
struct Harness {
    progress: Arc<PipelineProgress>,
    intake: TicketIntake,
    order: OrderConfig,
    /// The position of the last ticket admitted in this generation.
    last: Option<Position>,
    /// How often the consumer's queue was emptied, which is also the generation.
    discards: Arc<AtomicUsize>,
}

impl Harness {
    fn new() -> Self {
        let spec = Spec::from_toml(PIPELINE).unwrap();
        let order = Config::new(&spec).unwrap().order;
        let schedule = ParamSchedule::new(spec.clone(), Arc::new(compile(&spec).unwrap()));
        let feed = Arc::new(FakeFeed { order, outline: outline() });
        let progress = Arc::new(PipelineProgress::new(feed, Some(2), schedule, Cursor::default(), 0));
        let discards = Arc::new(AtomicUsize::new(0));
        let counter = discards.clone();
        let discard = Box::new(move || _ = counter.fetch_add(1, SeqCst));
        assert!(progress.links.set(StageLinks { mailboxes: Vec::new(), discard }).is_ok());
        Self {
            intake: TicketIntake::new(progress.clone(), 4).unwrap(),
            progress,
            order,
            last: None,
            discards,
        }
    }

    fn next(&mut self) -> Option<(Arc<Ticket>, Arc<CompiledGraph>)> {
        let (ticket, compiled) = self.intake.next(self.last).now_or_never().unwrap().unwrap()?;
        self.last = Some(ticket.position);
        Some((ticket, compiled))
    }

    fn admit<const N: usize>(&mut self) -> [Arc<Ticket>; N] {
        std::array::from_fn(|_| self.next().unwrap().0)
    }

    /// The first key of each remaining ticket.
    fn remaining_keys(&mut self) -> Vec<String> {
        std::iter::from_fn(|| self.next()).map(|(ticket, _)| ticket.key(0)).collect()
    }

    /// The output's side for each remaining ticket.
    fn remaining_sides(&mut self) -> Vec<usize> {
        let side =
            |compiled: &CompiledGraph| compiled.graph.view(0).value_type.shape().unwrap().size().height;
        std::iter::from_fn(|| self.next()).map(|(_, compiled)| side(&compiled)).collect()
    }

    fn resize(&self, side: usize, when: When) -> Result<Position> {
        self.progress.change(vec![("ops.0.size".into(), json!([side, side]))], when, compile)
    }
}

#[test]
fn a_replay_gives_each_undelivered_ticket_once_and_refuses_stale_batches() {
    let mut harness = Harness::new();
    let [first, second, _] = harness.admit();
    assert!(harness.progress.deliver(0, &first));
    harness.progress.replay();
    harness.last = None;
    assert_eq!(harness.discards.load(SeqCst), 1);
    assert!(!harness.progress.deliver(0, &second));
    assert_eq!(harness.remaining_keys(), ["0.1a", "0.2a", "0.3a", "0.4a", "0.5a"]);
    assert!(harness.progress.deliver(1, &second));
    let (cursor, delivered, _) = harness.progress.checkpoint_state();
    assert_eq!((cursor.position.index, delivered, harness.progress.in_flight()), (2, 2, 4));
}

#[test]
fn a_reset_restarts_the_feed_and_keeps_no_ticket_from_before() {
    let mut harness = Harness::new();
    let [first, _] = harness.admit();
    harness.progress.reset(1);
    harness.last = None;
    // The feed gives one more ticket of the old feed generation while the reset is on its way.
    harness.progress.add_ticket(0, ticket(&harness.order, 0, 2));
    assert_eq!(harness.progress.in_flight(), 0);
    assert!(!harness.progress.deliver(0, &first));
    assert_eq!(harness.remaining_keys(), Vec::from_iter((0..BATCHES).map(|index| format!("1.{index}a"))));
}

#[test]
fn a_batch_delivered_early_is_not_replayed_and_the_cursor_never_goes_back() {
    let mut harness = Harness::new();
    let [first, _, third] = harness.admit();
    assert!(harness.progress.deliver(0, &third) && harness.progress.deliver(0, &first));
    assert_eq!(harness.progress.cursor().position.index, 3);
    harness.progress.replay();
    harness.last = None;
    assert_eq!(harness.remaining_keys(), ["0.1a", "0.3a", "0.4a", "0.5a"]);
}

#[test]
fn a_change_discards_work_only_if_it_affects_a_batch_in_flight() {
    let mut harness = Harness::new();
    harness.admit::<3>();
    assert_eq!(harness.resize(16, When::Soonest), Ok(Position { epoch: 0, index: 3 }));
    assert_eq!(harness.discards.load(SeqCst), 0);
    harness.resize(12, When::Batch { epoch: 0, index: 2 }).unwrap();
    assert_eq!(harness.discards.load(SeqCst), 1);
    harness.last = None;
    assert_eq!(harness.remaining_sides(), [8, 8, 12, 16, 16, 16]);
}

#[test]
fn a_change_for_a_delivered_or_missing_batch_is_refused_and_leaves_no_trace() {
    let mut harness = Harness::new();
    let [first, _] = harness.admit();
    assert!(harness.progress.deliver(0, &first));
    for when in [When::Epoch(0), When::Batch { epoch: 0, index: BATCHES }, When::Epoch(2)] {
        assert_eq!(harness.resize(16, when).unwrap_err().kind(), ErrorKind::Usage, "{when:?}");
    }
    assert!(harness.progress.is_current(0) && harness.progress.checkpoint_state().2.is_empty());
    assert_eq!(harness.remaining_sides(), [8; 4]);
}

#[test]
fn splitting_a_ticket_renumbers_the_later_ones_without_a_gap() {
    let mut harness = Harness::new();
    let [whole, _] = harness.admit();
    harness.progress.replace_ticket(&whole, whole.split(&[1, 1], LastBatch::Keep));
    harness.last = None;
    let tickets = harness.admit::<4>();
    assert_eq!(tickets.each_ref().map(|ticket| ticket.position.index), [0, 1, 2, 3]);
    assert_eq!(tickets.map(|ticket| ticket.key(0)), ["0.0a", "0.0b", "0.1a", "0.2a"]);
}

#[test]
fn a_drain_fetches_nothing_more_and_ends_with_the_last_delivery() {
    let mut harness = Harness::new();
    let [only] = harness.admit();
    assert_eq!(harness.progress.is_drained(), None);
    harness.progress.drain(Instant::now() + Duration::from_secs(86_400));
    assert!(harness.next().is_none());
    assert_eq!(harness.progress.is_drained(), Some(false));
    assert!(harness.progress.deliver(0, &only));
    assert_eq!(harness.progress.is_drained(), Some(true));
}

#[test]
fn batches_go_on_while_a_change_is_checked_and_it_builds_on_the_changes_that_they_pass() {
    let harness = std::cell::RefCell::new(Harness::new());
    let progress = harness.borrow().progress.clone();
    harness.borrow().resize(12, When::Batch { epoch: 0, index: 1 }).unwrap();
    let values = vec![("ops.0.interpolation".into(), json!("nearest"))];
    let admitted = std::cell::Cell::new(false);
    let from = progress.change(values, When::Soonest, |spec| {
        if !admitted.replace(true) {
            harness.borrow_mut().admit::<2>();
        }
        compile(spec)
    });
    assert_eq!(from, Ok(Position { epoch: 0, index: 2 }));
    assert_eq!(harness.borrow_mut().remaining_sides(), [12; 4]);
}
