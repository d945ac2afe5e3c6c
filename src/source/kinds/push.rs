//! Declares the `push` source.

use crate::base::error::Result;
use crate::source::declare::{KindParser, SourceKind};
use crate::source::live::{LiveConfig, Push};
use crate::source::parse::{SourceTable, live};

pub const PUSH: SourceKind =
    SourceKind { reserves_memory: true, ..SourceKind::plain("push", KEYS, KindParser::Live(parse)) };

const KEYS: &[&str] = &["classes", "fields", "tensors", "queue", "queue_bytes"];

fn parse(table: &SourceTable) -> Result<LiveConfig> {
    live::read(table, |_| Ok(Push))
}
