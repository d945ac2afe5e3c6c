//! Declares the live source that a program implements.

use crate::base::error::Result;
use crate::source::declare::{KindParser, SourceKind};
use crate::source::live::LiveConfig;
use crate::source::parse::{SourceTable, live};

pub const CUSTOM: SourceKind =
    SourceKind { reserves_memory: true, ..SourceKind::plain("custom", KEYS, KindParser::Live(parse)) };

const KEYS: &[&str] = &["classes", "fields", "tensors", "queue", "queue_bytes"];

fn parse(table: &SourceTable) -> Result<LiveConfig> {
    let Some(source) = table.place.attached.and_then(|attached| attached.own_live.clone()) else {
        return Err(table
            .entry
            .error("a `custom` source is a part of a Rust program, and cannot be named in a file")
            .with_help(
                "write `kind = \"push\"` here, and replace the source in the program with `Source::live`",
            ));
    };
    live::with_producer(table, source)
}
