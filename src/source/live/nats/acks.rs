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

use super::message::{self, Id};
use super::{NatsConfig, PARTING};
use crate::base::error::{Result, error};
use crate::source::live::SampleInbox;
use crate::tensor::{AckOutcome, Receipt};

const ANSWER: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(100);
/// When a message comes again that has failed and has no dead letter.
const LATER: Duration = Duration::from_secs(3600);

enum Order {
    Confirm(Id, Subject, AckKind, oneshot::Sender<Result<()>>),
    Return(Subject),
    /// Dropped once the messages given up so far are on their way back.
    Flush(blocking::Sender<()>),
}

/// How the end of the pulling shows.
pub struct Parting {
    pub inbox: Arc<SampleInbox>,
    pub pulled: Shared<oneshot::Receiver<()>>,
}

struct Link {
    client: Client,
    place: String,
    retry_for: Duration,
    /// The consumer's `max_deliver`, if it has one.
    max_deliver: Option<u64>,
    /// Each with the subject for its acks.
    held: Mutex<HashMap<Id, Subject>>,
    /// Once `retry_for` has passed for one ack, the others do not wait as long again.
    has_given_up: AtomicBool,
}

/// What all receipts share. The runtime ends with the last of them.
#[derive(Clone)]
pub struct Acknowledger {
    link: Arc<Link>,
    orders: mpsc::UnboundedSender<Order>,
}

/// The future does the work, until every acknowledger and receipt is gone.
pub fn open(
    client: Client,
    config: &NatsConfig,
    consumer: &Config,
    parting: Parting,
) -> (Acknowledger, impl Future<Output = ()> + use<>) {
    let link = Arc::new(Link {
        client,
        place: config.place(),
        retry_for: config.retry_for,
        max_deliver: u64::try_from(consumer.max_deliver).ok().filter(|&most| most > 0),
        held: Mutex::default(),
        has_given_up: false.into(),
    });
    // A back-off replaces `ack_wait`.
    let patience = consumer.backoff.iter().fold(consumer.ack_wait, |least, &wait| least.min(wait));
    let (orders, queue) = mpsc::unbounded_channel();
    let acknowledger = Acknowledger { link: link.clone(), orders };
    let work = async move {
        tokio::select! {
            () = link.serve(queue, parting) => {}
            () = link.keep_alive((patience / 4).max(Duration::from_millis(10))) => {}
        }
    };
    (acknowledger, work)
}

impl Link {
    /// While it is not, the client would pile up what it is given.
    fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    /// Stops keeping a message alive that is to go back to the server, and gives the subject for its acks.
    fn release(&self, id: Id) -> Option<Subject> {
        let subject = self.held.lock().remove(&id)?;
        if self.max_deliver.is_some_and(|most| message::deliveries(&subject) >= Some(most)) {
            tracing::error!(
                "message {} is unfinished, but {} has used up its `max_deliver`; the stream still has it, so \
                 publish it again, or read it with a new consumer",
                id.0,
                self.place
            );
        }
        Some(subject)
    }

    async fn keep_alive(&self, period: Duration) {
        loop {
            sleep(period).await;
            while !self.is_connected() {
                sleep(RETRY).await;
            }
            let held: Vec<_> = self.held.lock().values().cloned().collect();
            for subject in held {
                _ = self.client.publish(subject, AckKind::Progress.into()).await;
            }
        }
    }

    async fn serve(self: &Arc<Self>, mut queue: mpsc::UnboundedReceiver<Order>, parting: Parting) {
        let mut tasks = JoinSet::new();
        while let Some(order) = queue.recv().await {
            while tasks.try_join_next().is_some() {}
            // What is handed back before the last request is withdrawn would come here again.
            if !matches!(order, Order::Confirm(..)) && parting.inbox.is_closed() {
                _ = parting.pulled.clone().await;
            }
            let link = self.clone();
            match order {
                Order::Confirm(id, subject, kind, reply) => {
                    _ = tasks.spawn(async move {
                        let outcome = link.confirm(id, subject, kind).await;
                        link.held.lock().remove(&id);
                        _ = reply.send(outcome);
                    });
                }
                Order::Return(subject) if self.is_connected() => {
                    _ = timeout(PARTING, self.client.publish(subject, AckKind::Nak(None).into())).await;
                }
                Order::Return(_) => {}
                Order::Flush(_waiter) => self.flush().await,
            }
        }
        tasks.join_all().await;
        self.flush().await;
    }

    async fn flush(&self) {
        if self.is_connected() {
            _ = timeout(PARTING, self.client.flush()).await;
        }
    }

    async fn confirm(&self, (sequence, _): Id, subject: Subject, kind: AckKind) -> Result<()> {
        let start = Instant::now();
        loop {
            let request = || timeout(ANSWER, self.client.request(subject.clone(), kind.into()));
            if self.is_connected() && matches!(request().await, Ok(Ok(_))) {
                self.has_given_up.store(false, Relaxed);
                return Ok(());
            }
            if start.elapsed() >= self.retry_for || self.has_given_up.load(Relaxed) {
                self.has_given_up.store(true, Relaxed);
                return Err(error!(Source, "{} did not confirm the ack of message {sequence}", self.place)
                    .with_help("nothing is lost, as it will come again; check the server, or raise `source.retry_for`"));
            }
            sleep(RETRY).await;
        }
    }
}

impl Acknowledger {
    /// None for a message that is here already, as happens after an outage longer than `ack_wait`.
    pub fn hold(&self, id: Id, subject: Subject) -> Option<Box<dyn Receipt>> {
        let is_new = self.link.held.lock().insert(id, subject).is_none();
        is_new.then(|| Box::new(Held { acknowledger: self.clone(), id, outcome: OnceLock::new() }) as _)
    }

    pub fn holds(&self, id: Id) -> bool {
        self.link.held.lock().contains_key(&id)
    }

    /// Blocks until the messages given up so far are on their way back, for a moment at most.
    pub fn flush(&self) {
        let (waiter, flushed) = blocking::channel();
        _ = self.orders.send(Order::Flush(waiter));
        _ = flushed.recv_timeout(PARTING);
    }
}

struct Held {
    acknowledger: Acknowledger,
    id: Id,
    /// Of the first acknowledgement, which later ones share.
    outcome: OnceLock<Shared<oneshot::Receiver<Result<()>>>>,
}

impl Receipt for Held {
    fn acknowledge(&self, fate: AckOutcome) -> BoxFuture<'static, Result<()>> {
        let outcome = self.outcome.get_or_init(|| {
            let (link, (reply, outcome)) = (&self.acknowledger.link, oneshot::channel());
            let held = || link.held.lock().get(&self.id).cloned();
            let (kind, subject) = match fate {
                AckOutcome::Used => (AckKind::Ack, held()),
                AckOutcome::Rejected => (AckKind::Term, held()),
                AckOutcome::Failed => (AckKind::Nak(Some(LATER)), link.release(self.id)),
            };
            if let Some(subject) = subject {
                _ = self.acknowledger.orders.send(Order::Confirm(self.id, subject, kind, reply));
            }
            outcome.shared()
        });
        let ended = |_| Err(error!(Internal, "the thread for NATS has ended"));
        outcome.clone().map(move |outcome| outcome.unwrap_or_else(ended)).boxed()
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.outcome.get().is_none()
            && let Some(subject) = self.acknowledger.link.release(self.id)
        {
            _ = self.acknowledger.orders.send(Order::Return(subject));
        }
    }
}
