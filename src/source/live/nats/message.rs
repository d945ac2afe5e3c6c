//! A message as a sample.

use std::sync::Arc;

use async_nats::Message;

use crate::batch::{Extras, Receipt};
use crate::error::{Result, error};
use crate::source::{Content, Record};

/// A message's number in its stream and its time there. Together they tell it from any other.
pub type Id = (u64, u64);

/// Reads `$JS.ACK.[domain.account.]stream.consumer.deliveries.sequence.consumer_sequence.time.pending`.
pub fn id(reply: &str) -> Option<Id> {
    let tokens: Vec<_> = reply.strip_prefix("$JS.ACK.")?.split('.').collect();
    let number = |at: usize| tokens.get(if tokens.len() == 7 { at } else { at + 2 })?.parse().ok();
    Some((number(3)?, number(5)?))
}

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

pub fn record(message: Message, (sequence, _): Id, classes: &[String], receipt: Box<dyn Receipt>) -> Record {
    // Clients differ in the letter case that they send.
    let header = |wanted: &str| {
        let mut headers = message.headers.as_ref()?.iter();
        let (_, values) =
            headers.find(|(name, _)| AsRef::<str>::as_ref(name).eq_ignore_ascii_case(wanted))?;
        Some(values.first()?.as_str().trim()).filter(|value| !value.is_empty())
    };
    let key = header("Feedmill-Key").or_else(|| header("Nats-Msg-Id"));
    let key = key.map_or_else(|| format!("{}:{sequence}", message.subject), str::to_owned);
    let label = header("Feedmill-Label").map_or(Ok(-1), |text| label(text, classes));
    let extras = Some(Arc::new(Extras { receipt: Some(receipt), ..Extras::default() }));
    let record = Record::new(key, Ok(Content::Encoded(message.payload)));
    Record { failure: label.clone().err(), label: label.unwrap_or(-1), extras, ..record }
}
