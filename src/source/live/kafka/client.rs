//! librdkafka's consumer, and what its callbacks tell.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientContext, Statistics};

use super::KafkaConfig;
use super::commits::Commits;
use crate::base::error::{Error, Result, error};

/// How long a check waits for a broker.
const CHECK_TIMEOUT: Duration = Duration::from_secs(10);

pub type KafkaConsumer = BaseConsumer<Callbacks>;

/// What librdkafka has last told of the cluster.
#[derive(Clone, Default)]
pub struct ClusterStatus {
    /// Whether the group's coordinator and a broker are connected. `None` until that is first known.
    pub is_connected: Option<bool>,
    /// The messages of this member's partitions that it has not taken yet.
    pub backlog: u64,
    /// The last error that names a cause.
    pub last_error: Option<(RDKafkaErrorCode, String)>,
}

/// Called by the thread that polls.
pub struct Callbacks {
    commits: Arc<Commits>,
    pub status: Mutex<ClusterStatus>,
}

impl ClientContext for Callbacks {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka: {facility}: {message}");
    }

    fn stats(&self, statistics: Statistics) {
        let has_broker = statistics.brokers.values().any(|broker| broker.state == "UP");
        let partitions = statistics.topics.values().flat_map(|topic| topic.partitions.values());
        // An offset that is not known yet is below zero.
        let left = |partition: &rdkafka::statistics::Partition| {
            let taken = if partition.app_offset >= 0 { partition.app_offset } else { partition.next_offset };
            if partition.desired && taken >= 0 { (partition.hi_offset - taken).max(0) as u64 } else { 0 }
        };
        let mut status = self.status.lock();
        status.is_connected = Some(has_broker && statistics.cgrp.is_some_and(|group| group.state == "up"));
        status.backlog = partitions.map(left).sum();
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if let Some(code) =
            error.rdkafka_error_code().filter(|&code| code != RDKafkaErrorCode::AllBrokersDown)
        {
            self.status.lock().last_error = Some((code, reason.into()));
        }
    }
}

impl ConsumerContext for Callbacks {
    fn pre_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Assign(partitions) | Rebalance::Revoke(partitions) = rebalance {
            for element in partitions.elements() {
                self.commits.revoke(element.partition());
            }
        }
    }
}

pub fn create(config: &KafkaConfig, commits: Arc<Commits>) -> Result<KafkaConsumer> {
    let created = config.properties.create_with_context(Callbacks { commits, status: Mutex::default() });
    created.map_err(|cause| match cause {
        // The description may quote the value, which may be a password.
        KafkaError::ClientConfig(_, _, name, _) => {
            error!(Spec, "librdkafka does not know the property `{name}`, or refuses its value")
                .with_help("correct `source.properties`")
        }
        cause => error!(Spec, "cannot set up the client for Kafka: {cause}")
            .with_help("check `source.tls_ca`, `source.tls_cert`, `source.tls_key` and `source.properties`"),
    })
}

/// The error for brokers that cannot be used, with the cause that librdkafka has last given.
pub fn connection_error(config: &KafkaConfig, status: &ClusterStatus) -> Error {
    let (code, reason) = status
        .last_error
        .clone()
        .unwrap_or((RDKafkaErrorCode::BrokerTransportFailure, "no broker answers".into()));
    error!(Source, "cannot reach {}: {reason}", config.location()).with_help(match code {
        RDKafkaErrorCode::Authentication => "check `source.sasl`, `source.user` and `source.password`",
        RDKafkaErrorCode::SSL => "check `source.tls_ca`, `source.tls_cert` and `source.tls_key`",
        _ => "check `source.url`, and that the brokers run; those with TLS need `tls://`, and those with a login `sasl`",
    })
}

/// Fails unless a broker answers, and has the topic. It does not join the group.
pub fn check_topic(config: &KafkaConfig) -> Result<()> {
    let consumer = create(config, Arc::default())?;
    let start = Instant::now();
    loop {
        let metadata = consumer.fetch_metadata(Some(&config.topic), Duration::from_secs(1));
        let topic_error = metadata.map(|metadata| metadata.topics().first().and_then(|topic| topic.error()));
        let help = match topic_error.map(|error| error.map(RDKafkaErrorCode::from)) {
            Ok(Some(RDKafkaErrorCode::UnknownTopicOrPartition)) => {
                Some(("there is no such topic", "check `source.topic`, or create it"))
            }
            Ok(Some(RDKafkaErrorCode::TopicAuthorizationFailed)) => {
                Some(("access is denied", "let the user read and describe the topic"))
            }
            Ok(_) => return Ok(()),
            Err(_) => None,
        };
        if let Some((cause, help)) = help {
            return Err(error!(Source, "cannot read {}: {cause}", config.location()).with_help(help));
        }
        // This runs the callbacks.
        while consumer.poll(Duration::from_millis(20)).is_some() && start.elapsed() < CHECK_TIMEOUT {}
        let status = consumer.context().status.lock();
        let is_refused =
            matches!(status.last_error, Some((RDKafkaErrorCode::Authentication | RDKafkaErrorCode::SSL, _)));
        if is_refused || start.elapsed() >= CHECK_TIMEOUT {
            return Err(connection_error(config, &status));
        }
    }
}
