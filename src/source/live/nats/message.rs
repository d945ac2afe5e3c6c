//! A message as a sample.

use bytes::Bytes;
use serde_json::Map;

use crate::source::live::message::Message;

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

impl From<async_nats::Message> for MessageContent {
    fn from(message: async_nats::Message) -> Self {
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

/// How many messages of the consumer were yet to be delivered when this one was.
pub fn pending(reply: &str) -> Option<u64> {
    ack_token(reply, 6)
}

impl MessageContent {
    pub fn into_message(self, id: MessageId) -> Message {
        let mut message = Message {
            default_key: format!("{}:{}", self.subject, id.sequence),
            headers: self.headers.into_iter().map(|(name, value)| (name, value.into())).collect(),
            payload: self.payload,
            origin: Map::from_iter([("subject".into(), self.subject.into())]),
        };
        if let Some(id) = message.header_text("Nats-Msg-Id") {
            message.default_key = id;
        }
        message
    }
}
