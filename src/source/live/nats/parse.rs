//! Reads the keys of a `nats` source.

use std::time::Duration;

use super::connect::Connection;
use super::{Nats, NatsConfig};
use crate::base::error::Result;
use crate::source::live::message::MessageFormat;
use crate::source::parse::SourceTable;
use crate::source::parse::live::{RETRY_FOR, time};
use crate::tree::TreeNode;

pub fn parse(table: &SourceTable, format: MessageFormat) -> Result<Nats> {
    let SourceTable { entry, place, .. } = *table;
    let connection = Connection::read(entry, |file| place.path(file))?;
    let is_token =
        |text: &str| !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || c.is_control());
    let name = |name: TreeNode| match name.text()? {
        text if is_token(text) && !text.contains(['.', '*', '>', '/', '\\']) => Ok(text.to_owned()),
        _ => Err(name.expected("a name without spaces, dots, slashes, `*` or `>`")),
    };
    let subject = |subject: &TreeNode| match subject.text()? {
        text if text.split('.').all(is_token) => Ok(text.to_owned()),
        _ => Err(subject.expected("a subject such as \"images.>\"")),
    };
    Ok(Nats::new(NatsConfig {
        connection,
        stream: name(entry.require("stream", "name the JetStream stream that holds the images")?)?,
        consumer: name(
            entry.require("consumer", "name a durable consumer; it is created if it is missing")?,
        )?,
        subject: entry.read("subject", subject)?,
        ack_wait: time(entry, "ack_wait", Duration::from_millis(100), Duration::from_secs(30))?,
        retry_for: time(entry, "retry_for", Duration::ZERO, RETRY_FOR)?,
        format,
    }))
}
