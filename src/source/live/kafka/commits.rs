//! The receipts of messages, and the thread that commits offsets behind their acknowledgements.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::BoxFuture;
use parking_lot::{Condvar, Mutex};
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

use super::KafkaConfig;
use super::client::KafkaConsumer;
use super::offsets::{MessageId, OffsetTracker};
use crate::base::error::{Result, error};
use crate::tensor::{AckOutcome, Receipt};

const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// How long the end of the source waits for the group to hear of it.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);

/// What the receipts, the poller and the thread that commits share.
#[derive(Default)]
pub struct Commits {
    state: Mutex<CommitState>,
    changed: Condvar,
}

#[derive(Default)]
struct CommitState {
    offsets: OffsetTracker,
    /// Those who wait for the next commit.
    waiters: Vec<oneshot::Sender<Result<()>>>,
    /// The receipts that are neither acknowledged nor dropped.
    open_receipts: usize,
    phase: Phase,
}

/// How far the source is with its end.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Phase {
    #[default]
    Taking,
    /// No more messages are taken, and the member stays in the group for those that it has.
    Finishing,
    Leaving,
    Left,
}

impl Commits {
    fn advance(&self, phase: Phase) {
        self.state.lock().phase = phase;
        self.changed.notify_all();
    }

    /// Records a message as taken, and gives its receipt.
    pub fn receipt(self: &Arc<Self>, partition: i32, offset: i64) -> Box<dyn Receipt> {
        let mut state = self.state.lock();
        state.open_receipts += 1;
        let id = state.offsets.take(partition, offset);
        Box::new(MessageReceipt { commits: self.clone(), id, is_open: true.into() })
    }

    pub fn revoke(&self, partition: i32) {
        self.state.lock().offsets.revoke(partition);
    }

    /// Records that no further receipt will be made.
    pub fn stop_taking(&self) {
        self.advance(Phase::Finishing);
    }

    /// Whether the last offsets are committed, so that the member may leave its group.
    pub fn may_leave(&self) -> bool {
        self.state.lock().phase >= Phase::Leaving
    }

    pub fn record_leaving(&self) {
        self.advance(Phase::Left);
    }

    /// Waits for a moment until the member has left its group, unless samples are yet to be acknowledged.
    pub fn wait_until_left(&self) {
        let is_leaving = |state: &mut CommitState| state.phase < Phase::Left && state.open_receipts == 0;
        self.changed.wait_while_for(&mut self.state.lock(), is_leaving, LEAVE_TIMEOUT);
    }

    /// Commits whenever someone waits for that, until the last receipt is done with.
    pub fn serve(&self, consumer: Arc<KafkaConsumer>, config: &KafkaConfig) {
        let is_over = |state: &CommitState| state.phase >= Phase::Finishing && state.open_receipts == 0;
        loop {
            let mut state = self.state.lock();
            self.changed.wait_while(&mut state, |state| state.waiters.is_empty() && !is_over(state));
            let waiters = std::mem::take(&mut state.waiters);
            let is_last = is_over(&state);
            drop(state);
            let outcome =
                if waiters.is_empty() { Ok(()) } else { self.commit_with_retries(&consumer, config) };
            if is_last {
                drop(consumer);
                self.advance(Phase::Leaving);
                // The process may end as soon as the last waiter is answered.
                self.wait_until_left();
                return answer(waiters, &outcome);
            }
            // Those who came meanwhile would each wait as long again.
            let late =
                if outcome.is_err() { std::mem::take(&mut self.state.lock().waiters) } else { Vec::new() };
            answer(waiters.into_iter().chain(late), &outcome);
        }
    }

    fn commit_with_retries(&self, consumer: &KafkaConsumer, config: &KafkaConfig) -> Result<()> {
        let start = Instant::now();
        loop {
            let Err(cause) = self.commit(consumer, &config.topic) else { return Ok(()) };
            if start.elapsed() >= config.retry_for {
                return Err(error!(Source, "cannot commit the offsets of {}: {cause}", config.location()).with_help(
                    "nothing is lost, as the messages will come again; check the brokers, or raise `source.retry_for`",
                ));
            }
            std::thread::sleep(RETRY_PAUSE);
        }
    }

    /// Commits how far the partitions that this member still has are acknowledged.
    fn commit(&self, consumer: &KafkaConsumer, topic: &str) -> KafkaResult<()> {
        let positions = self.state.lock().offsets.uncommitted();
        if positions.is_empty() {
            return Ok(());
        }
        let mut list = TopicPartitionList::new();
        for (partition, offset) in positions.iter().map(|position| position.partition_and_offset()) {
            list.add_partition_offset(topic, partition, Offset::Offset(offset))?;
        }
        consumer.commit(&list, CommitMode::Sync)?;
        let mut state = self.state.lock();
        positions.into_iter().for_each(|position| state.offsets.record_commit(position));
        Ok(())
    }
}

fn answer(waiters: impl IntoIterator<Item = oneshot::Sender<Result<()>>>, outcome: &Result<()>) {
    for waiter in waiters {
        _ = waiter.send(outcome.clone());
    }
}

/// The receipt of one message. Until it is acknowledged, no commit of its partition passes the message.
struct MessageReceipt {
    commits: Arc<Commits>,
    id: MessageId,
    is_open: AtomicBool,
}

impl MessageReceipt {
    fn close(&self, state: &mut CommitState) {
        if self.is_open.swap(false, SeqCst) {
            state.open_receipts -= 1;
        }
        self.commits.changed.notify_all();
    }
}

impl Receipt for MessageReceipt {
    fn acknowledge(&self, outcome: AckOutcome) -> BoxFuture<'static, Result<()>> {
        let (waiter, committed) = oneshot::channel();
        let mut state = self.commits.state.lock();
        if outcome != AckOutcome::Failed {
            state.offsets.acknowledge(self.id);
        }
        // A repeated acknowledgement may come when the thread that commits has ended.
        if self.is_open.load(SeqCst) {
            state.waiters.push(waiter);
        }
        self.close(&mut state);
        committed.map(|outcome| outcome.unwrap_or(Ok(()))).boxed()
    }
}

impl Drop for MessageReceipt {
    fn drop(&mut self) {
        if *self.is_open.get_mut() {
            self.close(&mut self.commits.state.lock());
        }
    }
}
