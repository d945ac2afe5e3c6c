//! Finds or creates the consumer, and refuses one that would lose messages or stall.

use async_nats::Client;
use async_nats::jetstream::consumer::{AckPolicy, Config};
use async_nats::jetstream::response::Response;
use async_nats::jetstream::{self, ErrorCode};
use serde::Deserialize;

use super::NatsConfig;
use crate::base::error::{Result, error};

/// What the server tells of a consumer.
#[derive(Deserialize)]
pub struct ConsumerInfo {
    pub config: ConsumerConfig,
    /// The last message that the consumer has sent to anyone.
    pub delivered: SequenceInfo,
    /// Every message up to this one is acknowledged.
    pub ack_floor: SequenceInfo,
}

/// A consumer's configuration, as the server reports it.
#[derive(Deserialize)]
pub struct ConsumerConfig {
    /// Servers since 2.10 may have these in place of `filter_subject`.
    #[serde(default)]
    filter_subjects: Vec<String>,
    #[serde(flatten)]
    common: Config,
}

/// A position in the stream.
#[derive(Deserialize)]
pub struct SequenceInfo {
    pub stream_seq: u64,
}

impl ConsumerConfig {
    /// The subjects that the consumer filters by. Empty for a consumer of the whole stream.
    pub fn filters(&self) -> Vec<&str> {
        let all = self.filter_subjects.iter().chain([&self.common.filter_subject]);
        all.map(String::as_str).filter(|filter| !filter.is_empty()).collect()
    }
}

/// Looks the consumer up and checks it. `None` if it does not exist.
pub async fn find(client: &Client, config: &NatsConfig) -> Result<Option<ConsumerInfo>> {
    let NatsConfig { stream, consumer, .. } = config;
    let servers = &config.connection.servers;
    let unanswered = |cause: &dyn std::fmt::Display| {
        error!(Source, "cannot look up {}: {cause}", config.location()).with_help(
            "the server needs JetStream (`nats-server -js`), and the user needs access to `$JS.API.>`",
        )
    };
    let subject = format!("CONSUMER.INFO.{stream}.{consumer}");
    match jetstream::new(client.clone()).request(subject, &serde_json::json!({})).await {
        Ok(Response::<ConsumerInfo>::Ok(info)) => check(&info.config, config).map(|()| Some(info)),
        Ok(Response::Err { error }) => match error.error_code() {
            ErrorCode::CONSUMER_NOT_FOUND => Ok(None),
            ErrorCode::STREAM_NOT_FOUND => Err(error!(Source, "there is no stream `{stream}` at {servers}")
                .with_help(format_args!("check `source.stream`, or create it: `nats stream add {stream}`"))),
            _ => Err(unanswered(&error)),
        },
        Err(cause) => Err(unanswered(&cause)),
    }
}

/// Refuses an existing consumer that the source cannot use.
fn check(consumer: &ConsumerConfig, config: &NatsConfig) -> Result<()> {
    let existing = &consumer.common;
    let filters = consumer.filters();
    let fault = if existing.deliver_subject.is_some() {
        "is a push consumer, not a pull consumer".into()
    } else if existing.ack_policy != AckPolicy::Explicit {
        format!(
            "has the ack policy `{}`, not `explicit`",
            format!("{:?}", existing.ack_policy).to_lowercase()
        )
    } else if existing.headers_only {
        "delivers only headers, without the images".into()
    } else if let Some(subject) = config.subject.as_deref().filter(|subject| !filters.contains(subject)) {
        let has = match filters[..] {
            [] => "no filter".into(),
            [filter] => format!("the filter `{filter}`"),
            _ => format!("the filters `{}`", filters.join("`, `")),
        };
        format!("has {has}, but `source.subject` is `{subject}`")
    } else {
        return Ok(());
    };
    Err(error!(Source, "{} {fault}", config.location())
        .with_help("set `source.consumer` to a new name, and a fitting consumer is created"))
}

async fn create(client: &Client, config: &NatsConfig) -> Result<Config> {
    let wanted = Config {
        durable_name: Some(config.consumer.clone()),
        ack_policy: AckPolicy::Explicit,
        ack_wait: config.ack_wait,
        filter_subject: config.subject.clone().unwrap_or_default(),
        // Each process bounds what it holds, and any number of them may join.
        max_ack_pending: -1,
        ..Config::default()
    };
    match jetstream::new(client.clone()).create_consumer_on_stream(wanted, &config.stream).await {
        Ok(consumer) => Ok(consumer.cached_info().config.clone()),
        // Another process may have been first.
        Err(cause) => find(client, config).await?.map(|info| info.config.common).ok_or_else(|| {
            error!(Source, "cannot create {}: {cause}", config.location())
                .with_help("check `source.subject`, or create a pull consumer with explicit acks yourself")
        }),
    }
}

/// Finds or creates the consumer, and checks that it lets `in_flight` messages be unacknowledged.
pub async fn open(client: &Client, config: &NatsConfig, in_flight: usize) -> Result<Config> {
    let consumer = match find(client, config).await? {
        Some(info) => info.config.common,
        None => create(client, config).await?,
    };
    let max_pending = consumer.max_ack_pending;
    let location = config.location();
    if (1..in_flight as i64).contains(&max_pending) {
        let error = error!(
            Source,
            "{location} has a `max_ack_pending` of {max_pending}, but {in_flight} messages can be in flight"
        );
        return Err(error.with_help(format_args!(
            "raise it to {in_flight} for each process, or lower `batch_size`, `prefetch` or `source.queue`"
        )));
    }
    if consumer.max_deliver > 0 {
        tracing::warn!(
            "{location} gives a message up after {} deliveries (`max_deliver`)",
            consumer.max_deliver
        );
    }
    Ok(consumer)
}
