//! Declares the `kafka` source.

use crate::base::error::Result;
use crate::source::declare::{KindParser, SourceKind};
use crate::source::live::LiveConfig;
use crate::source::parse::SourceTable;

pub const KAFKA: SourceKind = SourceKind {
    reserves_memory: true,
    secret_keys: &["properties"],
    ..SourceKind::plain("kafka", KEYS, KindParser::Live(parse))
};

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "url", "topic", "group", "classes", "queue", "queue_bytes", "retry_for", "tls_ca", "tls_cert", "tls_key", "sasl",
    "user", "password", "properties", "fields", "tensors", "allow_urls", "remote",
];

#[cfg(feature = "kafka")]
fn parse(table: &SourceTable) -> Result<LiveConfig> {
    let config = crate::source::live::message::read_source(table, crate::source::live::kafka::parse)?;
    Ok(LiveConfig { needs_dead_letter: true, ..config })
}

#[cfg(not(feature = "kafka"))]
fn parse(table: &SourceTable) -> Result<LiveConfig> {
    let help = "build it with `--features kafka`, or add the feature `kafka` to the dependency on feedmill";
    Err(table.not_in_build(help))
}
