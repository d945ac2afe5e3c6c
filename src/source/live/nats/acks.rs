//! Keeps the messages that this process holds alive, and tells the server what became of each.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, mpsc as blocking};
use std::time::Duration;

use async_nats::connection::State;
use async_nats::jetstream::AckKind;
use async_nats::jetstream::consumer::Config;
use async_nats::{Client, Subject};
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::message::{self, MessageId};
use super::{NatsConfig, SHUTDOWN_TIMEOUT};
use crate::base::error::{Result, error};
use crate::source::live::SampleInbox;
use crate::tensor::{AckOutcome, Receipt};

/// How long the server may take to confirm an ack.
const ACK_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How soon a message that has failed and has no dead letter is delivered again.
const REDELIVERY_DELAY: Duration = Duration::from_secs(3600);

/// What a receipt, or the end of the source, asks of the NATS thread.
enum AckCommand {
    /// Sends an ack of this kind until the server confirms it, and replies with the result.
    Confirm(MessageId, Subject, AckKind, oneshot::Sender<Result<()>>),
    /// Hands an unacknowledged message back to the server, to be delivered again.
    Return(Subject),
    /// Flushes the connection. The sender is dropped once the messages given up so far are on their way back.
    Flush(blocking::Sender<()>),
}

/// Tells that the source is ending, and when its pulling has stopped.
pub struct PullShutdown {
    pub inbox: Arc<SampleInbox>,
    /// Resolves once the puller has withdrawn its last request.
    pub pull_ended: Shared<oneshot::Receiver<()>>,
}

/// The connection for acks, and the messages that this process holds.
struct AckConnection {
    client: Client,
    /// The consumer and its server, as errors and logs name them.
    location: String,
    retry_for: Duration,
    /// The consumer's `max_deliver`, if it has one.
    max_deliver: Option<u64>,
    /// The messages that are kept alive, each with the subject for its acks.
    held: Mutex<HashMap<MessageId, Subject>>,
    /// Once `retry_for` has passed for one ack, the others do not wait as long again.
    has_given_up: AtomicBool,
}

/// What the receipts of all messages share. The NATS runtime ends with the last of them.
#[derive(Clone)]
pub struct MessageAcknowledger {
    acks: Arc<AckConnection>,
    commands: mpsc::UnboundedSender<AckCommand>,
}

/// Makes an acknowledger, and the future that sends its acks until every acknowledger and receipt is gone.
pub fn open(
    client: Client,
    config: &NatsConfig,
    consumer: &Config,
    shutdown: PullShutdown,
) -> (MessageAcknowledger, impl Future<Output = ()> + use<>) {
    let acks = Arc::new(AckConnection {
        client,
        location: config.location(),
        retry_for: config.retry_for,
        max_deliver: u64::try_from(consumer.max_deliver).ok().filter(|&max| max > 0),
        held: Mutex::default(),
        has_given_up: false.into(),
    });
    // A back-off replaces `ack_wait`.
    let ack_deadline = consumer.backoff.iter().fold(consumer.ack_wait, |least, &wait| least.min(wait));
    let (commands, queue) = mpsc::unbounded_channel();
    let acknowledger = MessageAcknowledger { acks: acks.clone(), commands };
    let work = async move {
        tokio::select! {
            () = acks.serve(queue, shutdown) => {}
            () = acks.keep_alive((ack_deadline / 4).max(Duration::from_millis(10))) => {}
        }
    };
    (acknowledger, work)
}

impl AckConnection {
    /// Whether the client is connected. While it is not, it would pile up what it is given.
    fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    /// Stops keeping a message alive that is to go back to the server, and gives the subject for its acks.
    fn release(&self, id: MessageId) -> Option<Subject> {
        let subject = self.held.lock().remove(&id)?;
        if self.max_deliver.is_some_and(|max| message::deliveries(&subject) >= Some(max)) {
            tracing::error!(
                "message {} is unfinished, but {} has used up its `max_deliver`; the stream still has it, so \
                 publish it again, or read it with a new consumer",
                id.sequence,
                self.location
            );
        }
        Some(subject)
    }

    /// Tells the server every `period` that the held messages are in progress, so that it does not deliver them
    /// again.
    async fn keep_alive(&self, period: Duration) {
        loop {
            sleep(period).await;
            while !self.is_connected() {
                sleep(RETRY_PAUSE).await;
            }
            let held: Vec<_> = self.held.lock().values().cloned().collect();
            for subject in held {
                _ = self.client.publish(subject, AckKind::Progress.into()).await;
            }
        }
    }

    /// Carries out commands until all their senders are gone.
    async fn serve(self: &Arc<Self>, mut queue: mpsc::UnboundedReceiver<AckCommand>, shutdown: PullShutdown) {
        let mut tasks = JoinSet::new();
        while let Some(command) = queue.recv().await {
            while tasks.try_join_next().is_some() {}
            // What is handed back before the last request is withdrawn would come here again.
            if !matches!(command, AckCommand::Confirm(..)) && shutdown.inbox.is_closed() {
                _ = shutdown.pull_ended.clone().await;
            }
            let acks = self.clone();
            match command {
                AckCommand::Confirm(id, subject, kind, reply) => {
                    _ = tasks.spawn(async move {
                        let outcome = acks.confirm(id, subject, kind).await;
                        acks.held.lock().remove(&id);
                        _ = reply.send(outcome);
                    });
                }
                AckCommand::Return(subject) if self.is_connected() => {
                    _ = timeout(SHUTDOWN_TIMEOUT, self.client.publish(subject, AckKind::Nak(None).into()))
                        .await;
                }
                AckCommand::Return(_) => {}
                AckCommand::Flush(_waiter) => self.flush().await,
            }
        }
        tasks.join_all().await;
        self.flush().await;
    }

    async fn flush(&self) {
        if self.is_connected() {
            _ = timeout(SHUTDOWN_TIMEOUT, self.client.flush()).await;
        }
    }

    /// Sends an ack until the server confirms it, for up to `retry_for`.
    async fn confirm(&self, id: MessageId, subject: Subject, kind: AckKind) -> Result<()> {
        let sequence = id.sequence;
        let start = Instant::now();
        loop {
            let request = || timeout(ACK_TIMEOUT, self.client.request(subject.clone(), kind.into()));
            if self.is_connected() && matches!(request().await, Ok(Ok(_))) {
                self.has_given_up.store(false, Relaxed);
                return Ok(());
            }
            if start.elapsed() >= self.retry_for || self.has_given_up.load(Relaxed) {
                self.has_given_up.store(true, Relaxed);
                return Err(error!(
                    Source,
                    "{} did not confirm the ack of message {sequence}", self.location
                )
                .with_help(
                    "nothing is lost, as it will come again; check the server, or raise `source.retry_for`",
                ));
            }
            sleep(RETRY_PAUSE).await;
        }
    }
}

impl MessageAcknowledger {
    /// Begins to keep a message alive, and gives its receipt. `None` for a message that is held already, as happens
    /// after an outage longer than `ack_wait`.
    pub fn hold(&self, id: MessageId, subject: Subject) -> Option<Box<dyn Receipt>> {
        let is_new = self.acks.held.lock().insert(id, subject).is_none();
        is_new.then(|| {
            Box::new(MessageReceipt { acknowledger: self.clone(), id, outcome: OnceLock::new() }) as _
        })
    }

    pub fn holds(&self, id: MessageId) -> bool {
        self.acks.held.lock().contains_key(&id)
    }

    /// Blocks until the messages given up so far are on their way back, for a moment at most.
    pub fn flush(&self) {
        let (waiter, flushed) = blocking::channel();
        _ = self.commands.send(AckCommand::Flush(waiter));
        _ = flushed.recv_timeout(SHUTDOWN_TIMEOUT);
    }
}

/// The receipt of one message. Dropped without an acknowledgement, it hands the message back to the server.
struct MessageReceipt {
    acknowledger: MessageAcknowledger,
    id: MessageId,
    /// The result of the first acknowledgement, which later ones share.
    outcome: OnceLock<Shared<oneshot::Receiver<Result<()>>>>,
}

impl Receipt for MessageReceipt {
    fn acknowledge(&self, ack: AckOutcome) -> BoxFuture<'static, Result<()>> {
        let outcome = self.outcome.get_or_init(|| {
            let acks = &self.acknowledger.acks;
            let (reply, outcome) = oneshot::channel();
            let held = || acks.held.lock().get(&self.id).cloned();
            let (kind, subject) = match ack {
                AckOutcome::Used => (AckKind::Ack, held()),
                AckOutcome::Rejected => (AckKind::Term, held()),
                AckOutcome::Failed => (AckKind::Nak(Some(REDELIVERY_DELAY)), acks.release(self.id)),
            };
            if let Some(subject) = subject {
                _ = self.acknowledger.commands.send(AckCommand::Confirm(self.id, subject, kind, reply));
            }
            outcome.shared()
        });
        let ended = |_| Err(error!(Internal, "the thread for NATS has ended"));
        outcome.clone().map(move |outcome| outcome.unwrap_or_else(ended)).boxed()
    }
}

impl Drop for MessageReceipt {
    fn drop(&mut self) {
        if self.outcome.get().is_none()
            && let Some(subject) = self.acknowledger.acks.release(self.id)
        {
            _ = self.acknowledger.commands.send(AckCommand::Return(subject));
        }
    }
}
