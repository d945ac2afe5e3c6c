//! The `kafka` source: the messages of a topic, as a member of a consumer group.

mod client;
mod commits;
mod offsets;
mod parse;
mod poll;

use std::sync::Arc;
use std::time::Duration;

use commits::Commits;
use parking_lot::Mutex;
pub use parse::parse;
use rdkafka::ClientConfig;
use rdkafka::consumer::Consumer;

use super::message::MessageFormat;
use super::{Inbox, LiveSource, PanicGuard};
use crate::base::error::{Result, error};

/// The keys of a `kafka` source.
#[derive(Clone)]
pub struct KafkaConfig {
    /// librdkafka's properties, which may hold a password.
    properties: ClientConfig,
    /// The brokers to ask first, as `HOST:PORT` with commas between them.
    brokers: String,
    topic: String,
    group: String,
    retry_for: Duration,
    format: MessageFormat,
}

impl KafkaConfig {
    /// The topic, its group and its brokers, as errors and logs name them.
    fn location(&self) -> String {
        format!("the topic `{}` for the group `{}` at {}", self.topic, self.group, self.brokers)
    }
}

/// A `kafka` source.
pub struct Kafka {
    config: KafkaConfig,
    /// Set from [`LiveSource::start`] until [`LiveSource::finish`].
    commits: Mutex<Option<Arc<Commits>>>,
}

impl LiveSource for Kafka {
    fn location(&self) -> String {
        self.config.location()
    }

    fn check(&self) -> Result<()> {
        client::check_topic(&self.config)
    }

    fn start(&self, inbox: Inbox) -> Result<()> {
        let commits = Arc::new(Commits::default());
        let consumer = Arc::new(client::create(&self.config, commits.clone())?);
        let subscribed = consumer.subscribe(&[&self.config.topic]);
        subscribed.map_err(|cause| error!(Source, "cannot subscribe to {}: {cause}", self.location()))?;
        *self.commits.lock() = Some(commits.clone());
        spawn({
            let commits = commits.clone();
            let consumer = consumer.clone();
            let config = self.config.clone();
            move || commits.serve(consumer, &config)
        })?;
        let config = self.config.clone();
        let run = move || {
            let _guard = PanicGuard(&inbox.queue);
            poll::Poller::new(&consumer, &config, &commits, &inbox).run();
            // Dropping the consumer leaves the group, so that the others need not wait for its session to end.
            drop(consumer);
            commits.record_leaving();
        };
        spawn(run)
    }

    fn finish(&self) {
        if let Some(commits) = self.commits.lock().take() {
            commits.wait_until_left();
        }
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let spawned = std::thread::Builder::new().name("feedmill-kafka".into()).spawn(work);
    spawned.map(drop).map_err(|cause| error!(Internal, "cannot start a thread for Kafka: {cause}"))
}
