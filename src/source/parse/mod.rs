//! Checks `[source]` against the declaration of its kind. The modules here read keys that several kinds have.

mod attached;
pub(super) mod clips;
pub mod declared;
pub(super) mod files;
pub mod live;
pub(super) mod parts;
pub mod remote;
mod table;
pub mod tensor;
pub(super) mod weights;

use std::path::{Path, PathBuf};

pub use attached::AttachedObjects;
pub use table::{PipelineSettings, SourcePlace, SourceRole, SourceTable};

use super::config::{IndexedConfig, SourceConfig};
use super::declare::{DatasetConfig, KindParser, PathRule, SourceKind};
use super::indexed::IndexedAdapter;
use super::remote::{is_url, shown};
use super::{Masks, kinds};
use crate::base::error::{Error, Result, error};
use crate::tree::TreeNode;

/// The keys that only the outer source may have, and none of its parts.
const OUTER_KEYS: [&str; 6] = ["shuffle", "exif", "allow_truncated", "alpha", "labels_on", "epoch_size"];
/// The keys that draw by class. The outer source and the parts of a mix may have them.
const BALANCE_KEYS: [&str; 2] = ["balanced", "class_weights"];

/// Reads the outer source.
pub fn read(
    node: &TreeNode,
    pipeline: &PipelineSettings,
    attached: &AttachedObjects,
) -> Result<SourceConfig> {
    let place = SourcePlace { pipeline, role: SourceRole::Outer, attached: Some(attached), within: None };
    let path = path(node, place)?;
    if let Some(config) = program_source(node, place)? {
        return Ok(SourceConfig::Indexed(config));
    }
    let table = SourceTable::new(kind(node, place.role)?, node, place, path)?;
    let source = match table.kind.parser {
        KindParser::Indexed(parse) => {
            let dataset = parse(&table)?;
            return indexed(table.kind.name, dataset, table.path, node, place).map(SourceConfig::Indexed);
        }
        KindParser::Sequential(parse) => SourceConfig::Sequential(parse(&table)?),
        KindParser::Live(parse) => {
            live::check_pipeline(&table)?;
            SourceConfig::Live(parse(&table)?)
        }
    };
    weights::epoch_size(node, false)?;
    Ok(source)
}

/// Reads a part of a zip or a mix.
fn read_part(node: &TreeNode, place: SourcePlace) -> Result<IndexedConfig> {
    let path = path(node, place)?;
    if let Some(config) = program_source(node, place)? {
        return Ok(config);
    }
    let kind = kind(node, place.role)?;
    let KindParser::Indexed(parse) = kind.parser else {
        return Err(not_indexed(kind, node.get("kind").as_ref().unwrap_or(node)));
    };
    if kind.has_key("path") && !kind.has_key("parts") {
        node.require("path", "each part has its own, which starts from that of `[source]`")?;
    }
    let table = SourceTable::new(kind, node, place, path)?;
    let dataset = parse(&table)?;
    indexed(kind.name, dataset, table.path, node, place)
}

/// See [`SourceTable::path`].
fn path(node: &TreeNode, place: SourcePlace) -> Result<Option<PathBuf>> {
    let takes_several = declared::kind_of(node.value).is_some_and(|kind| kind.path == PathRule::Several);
    let written = match node.get("path") {
        Some(list) if takes_several && list.value.is_array() => None,
        Some(path) => Some(place.path(&path)?),
        None => None,
    };
    let input = place.pipeline.input.filter(|_| place.role == SourceRole::Outer);
    Ok(input.map(PathBuf::from).or(written))
}

/// The source that a program has attached here, if any. It has no `kind` and no keys of its own.
fn program_source(node: &TreeNode, place: SourcePlace) -> Result<Option<IndexedConfig>> {
    let Some(source) = place.attached.and_then(|attached| attached.own.clone()) else { return Ok(None) };
    allow(node, place.role, &[])?;
    indexed("indexed", Box::new(IndexedAdapter(source)), None, node, place).map(Some)
}

/// Finds the kind, and refuses the keys that it cannot have.
fn kind(node: &TreeNode, role: SourceRole) -> Result<&'static SourceKind> {
    if node.get("kind").is_none() {
        // A misspelt `kind` is the likelier fault.
        allow(node, role, &Vec::from_iter(kinds::ALL.iter().flat_map(|kind| kind.keys).copied()))?;
    }
    let name = node.require("kind", "add `kind = \"folder\"`, or another kind of source")?;
    let names = Vec::from_iter(kinds::ALL.iter().map(|kind| kind.name));
    let kind = &kinds::ALL[name.choice("kind of source", &names)?];
    allow(node, role, kind.keys)?;
    match BALANCE_KEYS.iter().find_map(|key| node.get(key)) {
        Some(key) if !kind.is_indexed() => Err(not_indexed(kind, &key)),
        _ => Ok(kind),
    }
}

/// Refuses any key but `kind`, `kind_keys`, and those that go with the source's `role`.
fn allow(node: &TreeNode, role: SourceRole, kind_keys: &[&str]) -> Result<()> {
    let role_keys: &[&str] = match role {
        SourceRole::Outer => &[&OUTER_KEYS[..], &BALANCE_KEYS].concat(),
        SourceRole::InMix => &[&["weight"], &BALANCE_KEYS[..]].concat(),
        SourceRole::InZip => &[],
    };
    let mut misplaced = OUTER_KEYS.iter().chain(&BALANCE_KEYS).filter(|key| !role_keys.contains(key));
    match misplaced.find_map(|key| node.get(key)) {
        Some(key_node) => Err(key_node
            .error(format_args!(
                "`{}` belongs to the outer source, not to the part `{}`",
                key_node.key(),
                node.key()
            ))
            .with_help("move it to `[source]`, where it holds for all parts")),
        None => {
            let known = [&["kind"], role_keys, kind_keys].concat();
            remote::refuse_credentials(node, &known)?;
            node.allow(&known)
        }
    }
}

/// The error at a `key` that needs an indexed source.
fn not_indexed(kind: &SourceKind, key: &TreeNode) -> Error {
    let usable = kinds::ALL.iter().filter(|kind| kind.is_indexed() && !kind.has_key("parts"));
    let mut names = Vec::from_iter(usable.map(|kind| match kind.name {
        noun @ ("folder" | "list") => format!("a `{noun}`"),
        name => format!("`{name}`"),
    }));
    let last = names.pop().unwrap_or_default();
    key.error(format_args!(
        "a `{}` source is a stream, and cannot be zipped, mixed or drawn by weight",
        kind.name
    ))
    .with_help(format_args!("those need {} or {last}", names.join(", ")))
}

/// Adds the keys that all indexed kinds share to what a parser gave.
fn indexed(
    kind: &'static str,
    dataset: Box<dyn DatasetConfig>,
    path: Option<PathBuf>,
    node: &TreeNode,
    place: SourcePlace,
) -> Result<IndexedConfig> {
    let masks = masks(node, place)?;
    let balance = weights::balance(node)?;
    let mut config = IndexedConfig { kind, dataset, path, masks, balance, epoch_size: None };
    config.epoch_size = weights::epoch_size(node, config.is_weighted())?;
    Ok(config)
}

/// Reads `masks` and `mask_suffix`.
fn masks(node: &TreeNode, place: SourcePlace) -> Result<Option<Masks>> {
    let suffix = node.read("mask_suffix", TreeNode::text)?;
    if suffix.is_some() {
        node.require("masks", "name the folder of masks, or remove `mask_suffix`")?;
    }
    let folder = node.read("masks", |masks| place.local_path(masks))?;
    Ok(folder.map(|folder| Masks { folder, suffix: suffix.unwrap_or("").into() }))
}

/// Refuses a URL as the value of `key`.
pub fn check_local(key: &str, path: &Path) -> Result<()> {
    if !is_url(path) {
        return Ok(());
    }
    Err(error!(Spec, "this source's `{key}` cannot be a URL, but is {}", shown(path)).with_help(
        "copy it to this machine; only folders of images, lists and shards can be read from a server",
    ))
}
