//! Declares the `nats` source.

use crate::base::error::Result;
use crate::source::declare::{KindParser, SourceKind};
use crate::source::live::LiveConfig;
use crate::source::parse::SourceTable;

pub const NATS: SourceKind =
    SourceKind { reserves_memory: true, ..SourceKind::plain("nats", KEYS, KindParser::Live(parse)) };

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "url", "stream", "consumer", "subject", "classes", "queue", "queue_bytes", "ack_wait", "retry_for",
    "credentials", "tls_ca", "tls_cert", "tls_key", "fields", "tensors", "allow_urls", "remote",
    // Not settings. They are listed so that the parser can refuse them: the usual error for an unknown key would
    // quote the line, and with it the secret.
    "password", "token",
];

#[cfg(feature = "nats")]
fn parse(table: &SourceTable) -> Result<LiveConfig> {
    crate::source::live::message::read_source(table, crate::source::live::nats::parse)
}

#[cfg(not(feature = "nats"))]
fn parse(table: &SourceTable) -> Result<LiveConfig> {
    let help = "build it with `--features nats`, or add the feature `nats` to the dependency on feedmill";
    Err(table.not_in_build(help))
}
