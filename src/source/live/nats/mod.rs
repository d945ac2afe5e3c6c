//! The `nats` source: messages from a JetStream pull consumer.

mod acks;
pub mod connect;
mod consumer;
mod message;
mod parse;
mod pull;
mod salvage;
mod servers;

use std::sync::{Arc, mpsc};
use std::time::Duration;

use connect::Connection;
use futures::FutureExt;
use futures::channel::oneshot;
use parking_lot::Mutex;
pub use parse::parse;
use tokio::sync::Notify;

use super::message::MessageFormat;
use super::{Inbox, LiveSource, PanicGuard};
use crate::base::error::{Result, error};

/// How long the end of the source waits to hand messages back. Those that it misses come again after `ack_wait`.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// The keys of a `nats` source.
#[derive(Clone)]
pub struct NatsConfig {
    pub connection: Connection,
    pub stream: String,
    pub consumer: String,
    pub subject: Option<String>,
    /// The `ack_wait` of a consumer that the source creates.
    pub ack_wait: Duration,
    pub retry_for: Duration,
    pub format: MessageFormat,
}

impl NatsConfig {
    /// The consumer, its stream and its servers, as errors and logs name them.
    fn location(&self) -> String {
        format!(
            "the consumer `{}` of the stream `{}` at {}",
            self.consumer, self.stream, self.connection.servers
        )
    }
}

/// Whether `subject` passes a filter, which may have the wildcards `*` and `>`.
pub fn subject_matches(filter: &str, subject: &str) -> bool {
    let mut tokens = subject.split('.');
    for wanted in filter.split('.') {
        match tokens.next() {
            Some(_) if wanted == ">" => return true,
            Some(token) if wanted == "*" || wanted == token => {}
            _ => return false,
        }
    }
    tokens.next().is_none()
}

/// A `nats` source.
pub struct Nats {
    config: NatsConfig,
    /// Set from [`LiveSource::start`] until [`LiveSource::finish`].
    acknowledger: Mutex<Option<acks::MessageAcknowledger>>,
}

impl Nats {
    pub fn new(config: NatsConfig) -> Self {
        Self { config, acknowledger: Mutex::default() }
    }
}

/// Runs `work` on a thread and a runtime of its own, and waits only for the answer that it sends.
fn in_background<T: Send + 'static>(
    work: impl AsyncFnOnce(&mpsc::Sender<Result<T>>) -> Result<()> + Send + 'static,
) -> Result<T> {
    let spawn_failed = |cause| error!(Internal, "cannot start a thread for NATS: {cause}");
    let (answer, answered) = mpsc::channel();
    let run = move || {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(spawn_failed);
        if let Err(error) = runtime.and_then(|runtime| runtime.block_on(work(&answer))) {
            _ = answer.send(Err(error));
        }
    };
    std::thread::Builder::new().name("feedmill-nats".into()).spawn(run).map_err(spawn_failed)?;
    answered.recv().unwrap_or_else(|_| Err(error!(Internal, "the thread for NATS has panicked")))
}

impl LiveSource for Nats {
    fn location(&self) -> String {
        self.config.location()
    }

    fn check(&self) -> Result<()> {
        let config = self.config.clone();
        in_background(async move |answer| {
            consumer::find(&config.connection.connect(Arc::default()).await?, &config).await?;
            _ = answer.send(Ok(()));
            Ok(())
        })
    }

    fn start(&self, inbox: Inbox) -> Result<()> {
        let config = self.config.clone();
        let (pulling, pull_ended) = oneshot::channel();
        let shutdown = acks::PullShutdown { inbox: inbox.queue.clone(), pull_ended: pull_ended.shared() };
        let acknowledger = in_background(async move |answer| {
            let connected = Arc::new(Notify::new());
            let client = config.connection.connect(connected.clone()).await?;
            let consumer = consumer::open(&client, &config, inbox.in_flight()).await?;
            if let Ok(most @ 1..) = usize::try_from(consumer.max_ack_pending) {
                inbox.set_max_unacknowledged(most);
            }
            let (acknowledger, serve) = acks::open(client.clone(), &config, &consumer, shutdown);
            let puller =
                pull::Puller::new(client, &config, &inbox, consumer, acknowledger.clone(), connected).await?;
            let _guard = PanicGuard(&inbox.queue);
            _ = answer.send(Ok(acknowledger));
            tokio::join!(puller.run().map(|()| drop(pulling)), serve);
            Ok(())
        })?;
        *self.acknowledger.lock() = Some(acknowledger);
        Ok(())
    }

    fn finish(&self) {
        if let Some(acknowledger) = self.acknowledger.lock().take() {
            acknowledger.flush();
        }
    }
}
