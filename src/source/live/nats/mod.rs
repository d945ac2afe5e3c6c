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

/// How long an end waits to hand messages back. Those that it misses come again after `ack_wait`.
const PARTING: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct NatsConfig {
    pub servers: Servers,
    pub stream: String,
    pub consumer: String,
    pub subject: Option<String>,
    /// For a consumer that is created here.
    pub ack_wait: Duration,
    pub retry_for: Duration,
    pub credentials: Option<PathBuf>,
    pub tls_ca: Option<PathBuf>,
    /// A certificate and its key.
    pub tls_client: Option<(PathBuf, PathBuf)>,
    pub classes: Vec<String>,
}

impl NatsConfig {
    fn place(&self) -> String {
        format!("the consumer `{}` of the stream `{}` at {}", self.consumer, self.stream, self.servers)
    }
}

pub struct Nats {
    config: NatsConfig,
    /// From the start to the finish.
    acknowledger: Mutex<Option<acks::Acknowledger>>,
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
    let refused = |cause| error!(Internal, "cannot start a thread for NATS: {cause}");
    let (answer, answered) = mpsc::channel();
    let run = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(refused);
        if let Err(error) = runtime.and_then(|runtime| runtime.block_on(work(&answer))) {
            _ = answer.send(Err(error));
        }
    };
    std::thread::Builder::new().name("feedmill-nats".into()).spawn(run).map_err(refused)?;
    answered.recv().unwrap_or_else(|_| Err(error!(Internal, "the thread for NATS has panicked")))
}

impl Producer for Nats {
    fn place(&self) -> String {
        self.config.place()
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
        let (config, (pulling, pulled)) = (self.config.clone(), oneshot::channel());
        let parting = acks::Parting { inbox: inbox.clone(), pulled: pulled.shared() };
        let acknowledger = in_background(async move |answer| {
            let connected = Arc::new(Notify::new());
            let client = connect::connect(&config, connected.clone()).await?;
            let consumer = consumer::open(&client, &config, in_flight).await?;
            let (acknowledger, serve) = acks::open(client.clone(), &config, &consumer, parting);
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
        self.acknowledger.lock().take().inspect(acks::Acknowledger::flush);
    }
}
