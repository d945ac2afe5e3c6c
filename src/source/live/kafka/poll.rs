//! Moves messages from the consumer to the inbox. It goes on polling while the inbox is full, or the group would take
//! the member for dead.

use std::collections::VecDeque;
use std::ffi::CStr;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use rdkafka::Message as _;
use rdkafka::bindings::{rd_kafka_header_get_all, rd_kafka_message_headers};
use rdkafka::consumer::Consumer;
use rdkafka::error::IsError;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use serde_json::{Map, json};

use super::KafkaConfig;
use super::client::{KafkaConsumer, connection_error};
use super::commits::Commits;
use crate::base::error::{Result, error};
use crate::base::text;
use crate::runtime::blocking::block_for;
use crate::source::Record;
use crate::source::live::Inbox;
use crate::source::live::message::Message;

const POLL_TIMEOUT: Duration = Duration::from_millis(50);
/// How long a full inbox is waited for before the partitions are paused, which discards what was fetched ahead.
const PAUSE_AFTER: Duration = Duration::from_secs(1);

/// The state of the thread that polls.
pub struct Poller<'a> {
    consumer: &'a KafkaConsumer,
    config: &'a KafkaConfig,
    commits: &'a Arc<Commits>,
    inbox: &'a Inbox,
    /// The messages that wait for room in the inbox, with their sizes.
    waiting: VecDeque<(Record, usize)>,
    is_paused: bool,
    /// When the current outage began.
    outage: Option<Instant>,
}

impl<'a> Poller<'a> {
    pub fn new(
        consumer: &'a KafkaConsumer,
        config: &'a KafkaConfig,
        commits: &'a Arc<Commits>,
        inbox: &'a Inbox,
    ) -> Self {
        Self { consumer, config, commits, inbox, waiting: VecDeque::new(), is_paused: false, outage: None }
    }

    /// Takes messages until the inbox closes, and then stays in the group until their offsets are committed.
    pub fn run(mut self) {
        while !self.inbox.is_closed() {
            self.step().unwrap_or_else(|failure| self.inbox.fail(failure));
        }
        self.waiting.clear();
        self.commits.stop_taking();
        self.set_paused(true);
        while !self.commits.may_leave() {
            // A partition that is assigned now is not paused. Its messages are never committed here.
            if let Some(Ok(_)) = self.consumer.poll(POLL_TIMEOUT) {
                self.set_paused(true);
            }
        }
    }

    fn set_paused(&mut self, is_paused: bool) {
        if let Ok(partitions) = self.consumer.assignment() {
            let outcome =
                if is_paused { self.consumer.pause(&partitions) } else { self.consumer.resume(&partitions) };
            // A failed resume is tried again at the next step.
            self.is_paused = is_paused || outcome.is_err();
        }
    }

    /// Queues a message that waits, or else polls once.
    fn step(&mut self) -> Result<()> {
        if let Some(&(_, bytes)) = self.waiting.front() {
            match block_for(PAUSE_AFTER, &mut pin!(self.inbox.queue.reserve(bytes))) {
                Some(permit) => {
                    let (record, _) = self.waiting.pop_front().expect("there is one");
                    // If the inbox has closed, the message comes again.
                    _ = permit.and_then(|permit| permit.fill(|| record));
                    return Ok(());
                }
                None => self.set_paused(true),
            }
        } else if self.is_paused {
            self.set_paused(false);
        }
        match self.consumer.poll(POLL_TIMEOUT) {
            Some(Ok(message)) => self.accept(&message),
            Some(Err(cause)) => self.check_error(&cause)?,
            None => {}
        }
        self.check_connection()
    }

    fn accept(&mut self, message: &BorrowedMessage) {
        let (topic, partition, offset) = (message.topic(), message.partition(), message.offset());
        let copy = |bytes: Option<&[u8]>| Bytes::copy_from_slice(bytes.unwrap_or_default());
        let key = message.key().filter(|key| !key.is_empty()).map(|key| text::key(key).into_owned());
        let origin = [("topic", json!(topic)), ("partition", json!(partition)), ("offset", json!(offset))];
        let message = Message {
            default_key: key.unwrap_or_else(|| format!("{topic}:{partition}:{offset}")),
            headers: headers(message),
            payload: copy(message.payload()),
            origin: Map::from_iter(origin.map(|(name, value)| (name.into(), value))),
        };
        let bytes =
            message.payload.len() + message.headers.iter().map(|(_, value)| value.len()).sum::<usize>();
        self.waiting
            .push_back((self.config.format.record(message, self.commits.receipt(partition, offset)), bytes));
    }

    /// Fails for an error after which librdkafka would wait for ever, or pass over messages. It mends the others.
    fn check_error(&self, cause: &KafkaError) -> Result<()> {
        use RDKafkaErrorCode::*;
        let help = match cause.rdkafka_error_code() {
            Some(TopicAuthorizationFailed | GroupAuthorizationFailed) => {
                "let the user read the topic and the group"
            }
            Some(InconsistentGroupProtocol | InvalidSessionTimeout) => {
                "set `partition.assignment.strategy` and `session.timeout.ms` in `source.properties` as the group needs"
            }
            Some(BadMessage | BadCompression | NotImplemented | MessageSizeTooLarge) => {
                "a batch of messages cannot be read; move the group's offset past it to go on without them"
            }
            _ if matches!(cause, KafkaError::MessageConsumptionFatal(_)) => "start again",
            _ => {
                tracing::debug!("{}: {cause}", self.config.location());
                return Ok(());
            }
        };
        Err(error!(Source, "cannot read {}: {cause}", self.config.location()).with_help(help))
    }

    /// Reports the backlog and any outage, and fails once that has lasted for `retry_for`.
    fn check_connection(&mut self) -> Result<()> {
        let mut status = self.consumer.context().status.lock();
        self.inbox.set_backlog(status.backlog);
        if status.is_connected != Some(false) {
            if self.outage.take().is_some() {
                status.last_error = None;
                self.inbox.set_outage(None);
                tracing::info!("{} is back", self.config.location());
            }
            return Ok(());
        }
        let error = connection_error(self.config, &status);
        self.inbox.set_outage(Some(error.message().into()));
        let since = self.outage.get_or_insert_with(|| {
            tracing::warn!("waiting for Kafka: {}", error.message());
            Instant::now()
        });
        if since.elapsed() >= self.config.retry_for {
            let waited = humantime::format_duration(self.config.retry_for);
            return Err(error.context(format_args!("gave up after {waited} (`source.retry_for`)")));
        }
        Ok(())
    }
}

/// A message's headers. A header without a value has an empty one.
///
/// The crate's own reader panics at a name that is not UTF-8, and would do so again after each restart.
fn headers(message: &BorrowedMessage) -> Vec<(String, Bytes)> {
    let mut list = std::ptr::null_mut();
    let mut headers = Vec::new();
    // SAFETY: the list, its names and its values belong to the message, which outlives these calls. A name ends in a
    // zero, and a value that is not null has `len` bytes.
    unsafe {
        if rd_kafka_message_headers(message.ptr(), &mut list).is_error() {
            return headers;
        }
        let mut name = std::ptr::null();
        let mut value = std::ptr::null();
        let mut len = 0;
        while !rd_kafka_header_get_all(list, headers.len(), &mut name, &mut value, &mut len).is_error() {
            let bytes =
                if value.is_null() { &[] } else { std::slice::from_raw_parts(value.cast::<u8>(), len) };
            headers.push((
                text::key(CStr::from_ptr(name).to_bytes()).into_owned(),
                Bytes::copy_from_slice(bytes),
            ));
        }
    }
    headers
}
