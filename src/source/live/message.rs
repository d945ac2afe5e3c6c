//! A message of NATS or Kafka as a sample: its headers give the key, the label and the fields.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Map, Value, json};

use super::{LiveConfig, LiveSource};
use crate::base::error::{Result, error};
use crate::base::text;
use crate::source::parse::{SourceTable, live, remote, tensor};
use crate::source::remote::AllowedUrls;
use crate::source::{Record, RecordContent};
use crate::tensor::{Receipt, SenderLink};

pub const KEY_HEADER: &str = "Feedmill-Key";
pub const LABEL_HEADER: &str = "Feedmill-Label";

/// A message, as either broker gives it.
pub struct Message {
    /// The sample's key, unless a header gives one.
    pub default_key: String,
    /// Each name with one of its values.
    pub headers: Vec<(String, Bytes)>,
    pub payload: Bytes,
    /// Where the message came from, for its dead letter.
    pub origin: Map<String, Value>,
}

impl Message {
    /// The first value of a header. Clients differ in the letter case that they send.
    fn header(&self, wanted: &str) -> Option<&Bytes> {
        self.headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value)
    }

    /// A header's text without the spaces around it, unless that is empty.
    pub fn header_text(&self, wanted: &str) -> Option<String> {
        Some(text::of_bytes(self.header(wanted)?.trim_ascii()).into_owned()).filter(|text| !text.is_empty())
    }
}

/// The keys that say how messages become samples.
#[derive(Clone)]
pub struct MessageFormat {
    classes: Vec<String>,
    /// The headers that become fields, or hold the numbers of a tensor.
    fields: Vec<Arc<str>>,
    allowed_urls: Arc<AllowedUrls>,
}

/// Reads a source of messages. `producer` reads the keys of its broker.
pub fn read_source<P: LiveSource>(
    table: &SourceTable,
    producer: fn(&SourceTable, MessageFormat) -> Result<P>,
) -> Result<LiveConfig> {
    let node = table.entry;
    if table.place.pipeline.input.is_some() {
        let kind = table.kind.name;
        return Err(error!(Spec, "--input does not apply to a `{kind}` source").with_help("set `source.url`"));
    }
    let side = tensor::side_fields(node, tensor::plain_name)?;
    let mut fields = side.bytes.clone();
    for name in side.names() {
        if !fields.iter().any(|field| **field == *name) {
            fields.push(name.into());
        }
    }
    let max_bytes = table.place.pipeline.limits.clone()?.max_bytes;
    let allowed_urls = AllowedUrls::read(node.get("allow_urls"), remote::read(node)?, max_bytes)?;
    let format = MessageFormat {
        classes: table.classes.clone().unwrap_or_default(),
        fields,
        allowed_urls: Arc::new(allowed_urls),
    };
    let config = live::read(table, |table| producer(table, format.clone()))?;
    Ok(LiveConfig { allowed_urls: Some(format.allowed_urls), ..config })
}

impl MessageFormat {
    /// The label that a header gives, as a class's name or as a number.
    fn label(&self, text: &str) -> Result<i64> {
        let classes = &self.classes;
        let is_known = |label: &i64| classes.is_empty() || (-1..classes.len() as i64).contains(label);
        let named = classes.iter().position(|class| class == text).map(|label| label as i64);
        named.or_else(|| text.parse().ok().filter(is_known)).ok_or_else(|| {
            let text = text.escape_debug().to_string();
            error!(Sample, "its header `{LABEL_HEADER}` is `{text:.60}`, which is not a label")
                .with_help("send a whole number, or a name; with `source.classes`, it must be one of those")
        })
    }

    /// Turns a message into the inbox's record.
    pub fn record(&self, mut message: Message, receipt: Box<dyn Receipt>) -> Record {
        // With these, a dead letter can be published again.
        let mut origin = std::mem::take(&mut message.origin);
        let mut headers = BTreeMap::<&str, Vec<_>>::new();
        for (name, value) in &message.headers {
            headers.entry(name).or_default().push(text::of_bytes(value));
        }
        origin.insert("headers".into(), json!(headers));
        let label_text = message.header_text(LABEL_HEADER);
        let label = label_text.as_deref().map_or(Ok(-1), |text| self.label(text));
        if label.is_err() {
            origin.insert("label".into(), label_text.into());
        }
        let field = |name: &Arc<str>| Some((name.clone(), message.header(name)?.clone()));
        let fields = self.fields.iter().filter_map(field).collect();
        let key = message.header_text(KEY_HEADER).unwrap_or(message.default_key);
        let content = if AllowedUrls::is_address(&message.payload) {
            RecordContent::Address(message.payload, self.allowed_urls.clone())
        } else {
            RecordContent::Encoded(message.payload)
        };
        let mut record = Record::new(key, Ok(content)).with_label(label);
        record.fields.bytes = fields;
        record.sender_link =
            Some(Arc::new(SenderLink { receipt: Some(receipt), origin, ..SenderLink::default() }));
        record
    }
}
