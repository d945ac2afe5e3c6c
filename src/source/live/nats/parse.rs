//! Reads the keys of a `nats` source.

use std::time::Duration;

use super::{Nats, NatsConfig, Servers};
use crate::base::error::{Result, error};
use crate::source::parse::SourceTable;
use crate::source::parse::live::{RETRY_FOR, time};
use crate::tree::TreeNode;

pub fn parse(table: &SourceTable) -> Result<Nats> {
    let SourceTable { entry, place, .. } = *table;
    if let Some(secret) = entry.get("password").or(entry.get("token")) {
        return Err(error!(Spec, "unknown key `{}` in `source`", secret.key())
            .with_help("set NATS_USER and NATS_PASSWORD, or NATS_TOKEN, or name a file in `credentials`"));
    }
    if place.pipeline.input.is_some() {
        return Err(error!(Spec, "--input does not apply to a `nats` source").with_help("set `source.url`"));
    }
    let (origin, url) = match (entry.get("url"), std::env::var("NATS_URL")) {
        (None, Ok(url)) => ("NATS_URL", Some(url)),
        _ => {
            let url = entry.require("url", "add `url = \"nats://HOST:4222\"`, or set NATS_URL")?;
            ("`source.url`", url.texts().ok().map(|urls| urls.join(",")))
        }
    };
    // Neither the line nor the value is shown: what is malformed cannot be told from a password.
    let servers = url.as_deref().and_then(Servers::parse).ok_or_else(|| {
        error!(Spec, "{origin} is not the URL of a NATS server").with_help(
            "write `nats://HOST:PORT` or `tls://HOST:PORT`, and percent-encode a user and password",
        )
    })?;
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
    let file = |key| entry.read(key, |file| place.path(file));
    let tls_client = match entry.get("tls_cert").or(entry.get("tls_key")) {
        Some(_) => {
            let part = |key| place.path(&entry.require(key, "`tls_cert` and `tls_key` go together")?);
            Some((part("tls_cert")?, part("tls_key")?))
        }
        None => None,
    };
    Ok(Nats::new(NatsConfig {
        servers,
        stream: name(entry.require("stream", "name the JetStream stream that holds the images")?)?,
        consumer: name(
            entry.require("consumer", "name a durable consumer; it is created if it is missing")?,
        )?,
        subject: entry.read("subject", subject)?,
        ack_wait: time(entry, "ack_wait", Duration::from_millis(100), Duration::from_secs(30))?,
        retry_for: time(entry, "retry_for", Duration::ZERO, RETRY_FOR)?,
        credentials: file("credentials")?,
        tls_ca: file("tls_ca")?,
        tls_client,
        classes: table.classes.clone().unwrap_or_default(),
    }))
}
