//! The `nats` source: messages from a JetStream pull consumer.

mod acks;
mod connect;
mod consumer;
mod message;
mod parse;
mod pull;
mod salvage;
mod servers;

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures::FutureExt;
use futures::channel::oneshot;
use parking_lot::Mutex;
pub use parse::parse;
use serde_json::Value;
use servers::Servers;
use tokio::sync::Notify;

use super::{PanicGuard, Producer, SampleInbox};
use crate::base::error::{Result, error};

/// How long the end of the source waits to hand messages back. Those that it misses come again after `ack_wait`.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// The keys of a `nats` source.
#[derive(Clone)]
pub struct NatsConfig {
    pub servers: Servers,
    pub stream: String,
    pub consumer: String,
    pub subject: Option<String>,
    /// The `ack_wait` of a consumer that the source creates.
    pub ack_wait: Duration,
    pub retry_for: Duration,
    pub credentials: Option<PathBuf>,
    pub tls_ca: Option<PathBuf>,
    /// A certificate and its key.
    pub tls_client: Option<(PathBuf, PathBuf)>,
    pub classes: Vec<String>,
}

impl NatsConfig {
    /// The consumer, its stream and its servers, as errors and logs name them.
    fn location(&self) -> String {
        format!("the consumer `{}` of the stream `{}` at {}", self.consumer, self.stream, self.servers)
    }
}

/// The producer of a `nats` source.
pub struct Nats {
    config: NatsConfig,
    /// Set from [`Producer::start`] until [`Producer::finish`].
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

impl Producer for Nats {
    fn location(&self) -> String {
        self.config.location()
    }

    fn check(&self) -> Result<()> {
        let config = self.config.clone();
        in_background(async move |answer| {
            consumer::find(&connect::connect(&config, Arc::default()).await?, &config).await?;
            _ = answer.send(Ok(()));
            Ok(())
        })
    }

    fn start(&self, inbox: Arc<SampleInbox>, _: &Value, in_flight: usize) -> Result<()> {
        let config = self.config.clone();
        let (pulling, pull_ended) = oneshot::channel();
        let shutdown = acks::PullShutdown { inbox: inbox.clone(), pull_ended: pull_ended.shared() };
        let acknowledger = in_background(async move |answer| {
            let connected = Arc::new(Notify::new());
            let client = connect::connect(&config, connected.clone()).await?;
            let consumer = consumer::open(&client, &config, in_flight).await?;
            let (acknowledger, serve) = acks::open(client.clone(), &config, &consumer, shutdown);
            let puller =
                pull::Puller::new(client, &config, consumer, acknowledger.clone(), connected).await?;
            let _guard = PanicGuard(&inbox);
            _ = answer.send(Ok(acknowledger));
            tokio::join!(puller.run(&inbox).map(|()| drop(pulling)), serve);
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
