//! What the declarations of the kinds say about a source's table, which need not have been checked.

use serde_json::{Map, Value};

use crate::source::declare::{KindParser, SourceKind};
use crate::source::kinds;

/// The kind that a table names, in any letter case.
pub(super) fn kind_of(source: &Value) -> Option<&'static SourceKind> {
    let name = source["kind"].as_str()?.trim();
    kinds::ALL.iter().find(|kind| kind.name.eq_ignore_ascii_case(name))
}

fn parts(source: &Value) -> impl Iterator<Item = (&String, &Value)> {
    source["parts"].as_object().into_iter().flatten()
}

/// See [`SourceKind::secret_keys`]. A table that is no source has none.
pub fn secret_keys(table: &Value) -> &'static [&'static str] {
    kind_of(table).map_or(&[], |kind| kind.secret_keys)
}

/// Whether a source's samples arrive over time.
pub fn is_live(source: &Value) -> bool {
    kind_of(source).is_some_and(|kind| matches!(kind.parser, KindParser::Live(_)))
}

/// Whether a source or any of its parts reserves a part of `limits.memory` for buffers of its own.
pub fn reserves_memory(source: &Value) -> bool {
    kind_of(source).is_some_and(|kind| kind.reserves_memory)
        || parts(source).any(|(_, part)| reserves_memory(part))
}

/// The sum of [`SourceKind::memory_shares`] over a source and its parts.
pub fn memory_shares(source: &Value) -> u64 {
    let of_parts: u64 = parts(source).map(|(_, part)| memory_shares(part)).sum();
    kind_of(source).map_or(0, |kind| kind.memory_shares) + of_parts
}

/// The values of [`SourceKind::clip_keys`] in a source and its parts. `None` if none is set.
pub fn clip_identity(source: &Value) -> Option<Value> {
    let keys = kind_of(source).map_or(&[][..], |kind| kind.clip_keys);
    let of_source = keys.iter().filter_map(|&key| Some((key.to_owned(), source.get(key)?.clone())));
    let of_parts = parts(source).filter_map(|(name, part)| Some((name.clone(), clip_identity(part)?)));
    let all = Map::from_iter(of_source.chain(of_parts));
    (!all.is_empty()).then(|| all.into())
}
