//! Reads the keys of a `kafka` source into librdkafka's properties.

use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::ClientConfig;
use url::Url;

use super::{Kafka, KafkaConfig};
use crate::base::error::{Result, error};
use crate::source::live::message::MessageFormat;
use crate::source::parse::SourceTable;
use crate::source::parse::live::{RETRY_FOR, time, tls_client};
use crate::tree::TreeNode;

/// The properties that `source.properties` may change.
const DEFAULTS: [(&str, &str); 9] = [
    ("client.id", "feedmill"),
    // A new group would otherwise pass over what the topic holds.
    ("auto.offset.reset", "earliest"),
    // A member that joins then takes only some partitions from the others, whose open shards would be repeated.
    ("partition.assignment.strategy", "cooperative-sticky"),
    // How long the partitions of a killed process wait.
    ("session.timeout.ms", "10000"),
    ("queued.max.messages.kbytes", "16384"),
    ("fetch.max.bytes", "16777216"),
    ("receive.message.max.bytes", "1000000000"),
    ("fetch.queue.backoff.ms", "10"),
    ("reconnect.backoff.max.ms", "2000"),
];

/// The properties on which it rests that no message is lost, and that an outage is seen.
const FIXED: [(&str, &str); 5] = [
    ("enable.auto.commit", "false"),
    ("auto.commit.enable", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.partition.eof", "false"),
    ("statistics.interval.ms", "1000"),
];

/// The brokers as `HOST:PORT`, and whether they take TLS. An error would have to quote a password, so there is none.
fn brokers(urls: &str) -> Option<(String, bool)> {
    let mut brokers = Vec::new();
    let mut uses_tls = None;
    for text in urls.split(',').map(str::trim) {
        let url =
            Url::parse(&if text.contains("://") { text.into() } else { format!("kafka://{text}") }).ok()?;
        let is_tls = match url.scheme() {
            "kafka" | "plaintext" => false,
            "tls" | "ssl" => true,
            _ => return None,
        };
        let is_bare = url.username().is_empty() && url.password().is_none() && url.path().len() <= 1;
        if !is_bare
            || url.query().is_some()
            || url.fragment().is_some()
            || *uses_tls.get_or_insert(is_tls) != is_tls
        {
            return None;
        }
        brokers.push(format!("{}:{}", url.host()?, url.port().unwrap_or(9092)));
    }
    Some((brokers.join(","), uses_tls?))
}

pub fn parse(table: &SourceTable, format: MessageFormat) -> Result<Kafka> {
    let node = table.entry;
    let urls = node.require("url", "add `url = \"kafka://HOST:9092\"`")?.texts().ok();
    let (brokers, uses_tls) = urls.and_then(|urls| brokers(&urls.join(","))).ok_or_else(|| {
        error!(Spec, "`source.url` is not the address of Kafka's brokers").with_help(
            "write `kafka://HOST:PORT`, or `tls://HOST:PORT` for all of them; a login goes in `user` and `password`",
        )
    })?;
    let topic = node.require("topic", "name the topic that holds the images")?;
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    if topic.text()?.is_empty() || !topic.text()?.chars().all(is_allowed) {
        return Err(topic.expected("a name of letters, digits, `.`, `_` and `-`"));
    }
    let group = node.require("group", "name a consumer group; the processes that share it share the load")?;
    if group.text()?.trim().is_empty() {
        return Err(group.expected("a name"));
    }

    let mut properties = ClientConfig::from_iter(
        DEFAULTS.iter().chain(&FIXED).map(|&(name, value)| (name.into(), value.into())),
    );
    properties.set("bootstrap.servers", &brokers).set("group.id", group.text()?);
    let uses_tls = read_tls(table, &mut properties)? || uses_tls;
    let protocol = match (read_sasl(node, &mut properties)?, uses_tls) {
        (false, false) => "plaintext",
        (false, true) => "ssl",
        (true, false) => "sasl_plaintext",
        (true, true) => "sasl_ssl",
    };
    properties.set("security.protocol", protocol);
    if let Some(own) = node.get("properties") {
        read_properties(&own, "", &mut properties)?;
    }
    let config = KafkaConfig {
        properties,
        brokers,
        topic: topic.text()?.into(),
        group: group.text()?.into(),
        retry_for: time(node, "retry_for", Duration::ZERO, RETRY_FOR)?,
        format,
    };
    Ok(Kafka { config, commits: Mutex::default() })
}

/// Reads the files for TLS, and gives whether there are any.
fn read_tls(table: &SourceTable, properties: &mut ClientConfig) -> Result<bool> {
    let path = |file: &TreeNode| Ok(table.place.local_path(file)?.display().to_string());
    let authority = table.entry.read("tls_ca", path)?;
    let client = tls_client(table.entry, path)?;
    // `probe` looks where each system keeps its authorities.
    properties.set("ssl.ca.location", authority.as_deref().unwrap_or("probe"));
    if let Some((certificate, key)) = &client {
        properties.set("ssl.certificate.location", certificate).set("ssl.key.location", key);
    }
    Ok(authority.is_some() || client.is_some())
}

/// Reads the login, and gives whether there is one.
fn read_sasl(node: &TreeNode, properties: &mut ClientConfig) -> Result<bool> {
    const MECHANISMS: [&str; 3] = ["plain", "scram-sha-256", "scram-sha-512"];
    if ["sasl", "user", "password"].iter().all(|key| node.get(key).is_none()) {
        return Ok(false);
    }
    let help = "a login has `sasl`, `user` and `password`; write `password = \"${KAFKA_PASSWORD}\"` to keep it out of the file";
    let mechanism = MECHANISMS[node.require("sasl", help)?.choice("mechanism", &MECHANISMS)?];
    properties
        .set("sasl.mechanism", mechanism.to_uppercase())
        .set("sasl.username", node.require("user", help)?.text()?)
        .set("sasl.password", node.require("password", help)?.text()?);
    Ok(true)
}

/// Reads `source.properties`. A dotted name without quotes is a table within a table, whose names begin with `prefix`.
fn read_properties(table: &TreeNode, prefix: &str, properties: &mut ClientConfig) -> Result<()> {
    for node in table.entries()? {
        let name = format!("{prefix}{}", node.key());
        if FIXED.iter().any(|(fixed, _)| *fixed == name) {
            return Err(error!(Spec, "`source.properties` cannot set `{name}`")
                .with_help("remove it: feedmill commits offsets itself, once their samples are stored"));
        }
        match node.value {
            serde_json::Value::Object(_) => read_properties(&node, &format!("{name}."), properties)?,
            serde_json::Value::String(text) => _ = properties.set(name, text),
            other => _ = properties.set(name, other.to_string()),
        }
    }
    Ok(())
}
