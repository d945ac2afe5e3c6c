//! A message as a sample.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_nats::Message;
use bytes::Bytes;
use serde_json::{Map, Value, json};

use crate::base::error::{Result, error};
use crate::source::{Record, RecordContent};
use crate::tensor::{Receipt, SenderLink};

/// What tells a message from any other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct MessageId {
    /// The message's number in its stream.
    pub sequence: u64,
    /// The message's time in its stream, in nanoseconds.
    pub time: u64,
}

/// A message's content, whether it was delivered or fetched by its number.
pub struct MessageContent {
    pub subject: String,
    /// Each name with one of its values.
    pub headers: Vec<(String, String)>,
    pub payload: Bytes,
}

impl From<Message> for MessageContent {
    fn from(message: Message) -> Self {
        let mut headers = Vec::new();
        for (name, values) in message.headers.iter().flat_map(|headers| headers.iter()) {
            headers.extend(values.iter().map(|value| (name.to_string(), value.as_str().to_owned())));
        }
        Self { subject: message.subject.to_string(), headers, payload: message.payload }
    }
}

/// Reads one number of the ack subject
/// `$JS.ACK.[domain.account.]stream.consumer.deliveries.sequence.consumer_sequence.time.pending`. `index` counts the
/// tokens from `stream`.
fn ack_token(reply: &str, index: usize) -> Option<u64> {
    let tokens: Vec<_> = reply.strip_prefix("$JS.ACK.")?.split('.').collect();
    tokens.get(if tokens.len() == 7 { index } else { index + 2 })?.parse().ok()
}

/// The id in a message's ack subject. `None` if `reply` is no such subject.
pub fn id(reply: &str) -> Option<MessageId> {
    Some(MessageId { sequence: ack_token(reply, 3)?, time: ack_token(reply, 5)? })
}

/// How often the message has been delivered, this time included.
pub fn deliveries(reply: &str) -> Option<u64> {
    ack_token(reply, 2)
}

/// The label that a `Feedmill-Label` header gives, as a class's name or as a number.
fn label(text: &str, classes: &[String]) -> Result<i64> {
    let is_known = |label: &i64| classes.is_empty() || (-1..classes.len() as i64).contains(label);
    let named = classes.iter().position(|class| class == text).map(|label| label as i64);
    named.or_else(|| text.parse().ok().filter(is_known)).ok_or_else(|| {
        error!(
            Sample,
            "its header `Feedmill-Label` is `{:.60}`, which is not a label",
            text.escape_debug().to_string()
        )
        .with_help("send a whole number, or a name; with `source.classes`, it must be one of those")
    })
}

/// What a dead letter needs so that the message can be published again.
fn origin(message: &MessageContent) -> Map<String, Value> {
    let mut headers = BTreeMap::<&str, Vec<&str>>::new();
    for (name, value) in &message.headers {
        headers.entry(name).or_default().push(value);
    }
    Map::from_iter([("subject".into(), json!(message.subject)), ("headers".into(), json!(headers))])
}

/// Turns a message into the inbox's record. Its headers give the key and the label.
pub fn record(
    message: MessageContent,
    id: MessageId,
    classes: &[String],
    receipt: Box<dyn Receipt>,
) -> Record {
    // Clients differ in the letter case that they send.
    let header = |wanted: &str| {
        let (_, value) = message.headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
        Some(value.trim()).filter(|value| !value.is_empty())
    };
    let key = header("Feedmill-Key").or_else(|| header("Nats-Msg-Id"));
    let key = key.map_or_else(|| format!("{}:{}", message.subject, id.sequence), str::to_owned);
    let label = header("Feedmill-Label").map_or(Ok(-1), |text| label(text, classes));
    let mut sender_link =
        SenderLink { receipt: Some(receipt), origin: origin(&message), ..SenderLink::default() };
    if label.is_err() {
        sender_link.origin.insert("label".into(), header("Feedmill-Label").into());
    }
    let record = Record::new(key, Ok(RecordContent::Encoded(message.payload)));
    Record { sender_link: Some(Arc::new(sender_link)), ..record }.with_label(label)
}
