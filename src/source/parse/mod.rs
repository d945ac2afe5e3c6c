//! Checks `[source]` against the declaration of its kind. The modules here read keys that several kinds have.

mod attached;
pub(super) mod clips;
pub mod declared;
pub(super) mod files;
pub(super) mod live;
pub(super) mod parts;
pub(super) mod remote;
mod table;
pub mod tensor;
pub(super) mod weights;

use std::path::{Path, PathBuf};

pub use attached::AttachedObjects;
pub use table::{PipelineSettings, SourcePlace, SourceRole, SourceTable};

use super::config::{IndexedConfig, SourceConfig};
use super::declare::{DatasetConfig, Parser, PathRule, SourceKind};
use super::indexed::Own;
use super::remote::{is_url, shown};
use super::{Masks, kinds};
use crate::base::error::{Error, Result, error};
use crate::tree::TreeNode;

const OUTER: [&str; 6] = ["shuffle", "exif", "allow_truncated", "alpha", "labels_on", "epoch_size"];
const BALANCE: [&str; 2] = ["balanced", "class_weights"];

/// Reads the outer source.
pub fn read(
    entry: &TreeNode,
    pipeline: &PipelineSettings,
    attached: &AttachedObjects,
) -> Result<SourceConfig> {
    let place = SourcePlace { pipeline, role: SourceRole::Outer, attached: Some(attached), within: None };
    let path = path(entry, place)?;
    if let Some(own) = own_source(entry, place)? {
        return Ok(SourceConfig::Indexed(own));
    }
    let table = SourceTable::new(kind(entry, place.role)?, entry, place, path)?;
    let source = match table.kind.parser {
        Parser::Indexed(parse) => {
            let dataset = parse(&table)?;
            return indexed(table.kind.name, dataset, table.path, entry, place).map(SourceConfig::Indexed);
        }
        Parser::Sequential(parse) => SourceConfig::Sequential(parse(&table)?),
        Parser::Live(parse) => {
            live::check_pipeline(&table)?;
            SourceConfig::Live(parse(&table)?)
        }
    };
    weights::epoch_size(entry, false)?;
    Ok(source)
}

/// Reads a part of a zip or a mix.
fn read_part(entry: &TreeNode, place: SourcePlace) -> Result<IndexedConfig> {
    let path = path(entry, place)?;
    if let Some(own) = own_source(entry, place)? {
        return Ok(own);
    }
    let kind = kind(entry, place.role)?;
    let Parser::Indexed(parse) = kind.parser else {
        return Err(not_indexed(kind, entry.get("kind").as_ref().unwrap_or(entry)));
    };
    if kind.has_key("path") && !kind.has_key("parts") {
        entry.require("path", "each part has its own, which starts from that of `[source]`")?;
    }
    let table = SourceTable::new(kind, entry, place, path)?;
    let dataset = parse(&table)?;
    indexed(kind.name, dataset, table.path, entry, place)
}

/// See [`SourceTable::path`].
fn path(entry: &TreeNode, place: SourcePlace) -> Result<Option<PathBuf>> {
    let takes_several = declared::kind_of(entry.value).is_some_and(|kind| kind.path == PathRule::Several);
    let written = match entry.get("path") {
        Some(list) if takes_several && list.value.is_array() => None,
        Some(path) => Some(place.path(&path)?),
        None => None,
    };
    let input = place.pipeline.input.filter(|_| place.role == SourceRole::Outer);
    Ok(input.map(PathBuf::from).or(written))
}

/// The source that a program has attached here, if any. It has no `kind` and no keys of its own.
fn own_source(entry: &TreeNode, place: SourcePlace) -> Result<Option<IndexedConfig>> {
    let Some(own) = place.attached.and_then(|attached| attached.own.clone()) else { return Ok(None) };
    allow(entry, place.role, &[])?;
    indexed("indexed", Box::new(Own(own)), None, entry, place).map(Some)
}

/// Finds the kind, and refuses the keys that it cannot have.
fn kind(entry: &TreeNode, role: SourceRole) -> Result<&'static SourceKind> {
    if entry.get("kind").is_none() {
        // A misspelt `kind` is the likelier fault.
        allow(entry, role, &Vec::from_iter(kinds::ALL.iter().flat_map(|kind| kind.keys).copied()))?;
    }
    let name = entry.require("kind", "add `kind = \"folder\"`, or another kind of source")?;
    let names = Vec::from_iter(kinds::ALL.iter().map(|kind| kind.name));
    let kind = &kinds::ALL[name.choice("kind of source", &names)?];
    allow(entry, role, kind.keys)?;
    match BALANCE.iter().find_map(|key| entry.get(key)) {
        Some(key) if !kind.is_indexed() => Err(not_indexed(kind, &key)),
        _ => Ok(kind),
    }
}

fn allow(entry: &TreeNode, role: SourceRole, own: &[&str]) -> Result<()> {
    let placed: &[&str] = match role {
        SourceRole::Outer => &[&OUTER[..], &BALANCE].concat(),
        SourceRole::InMix => &[&["weight"], &BALANCE[..]].concat(),
        SourceRole::InZip => &[],
    };
    let mut misplaced = OUTER.iter().chain(&BALANCE).filter(|key| !placed.contains(key));
    match misplaced.find_map(|key| entry.get(key)) {
        Some(found) => Err(found
            .error(format_args!(
                "`{}` belongs to the outer source, not to the part `{}`",
                found.key(),
                entry.key()
            ))
            .with_help("move it to `[source]`, where it holds for all parts")),
        None => {
            let known = [&["kind"], placed, own].concat();
            remote::refuse_credentials(entry, &known).and_then(|()| entry.allow(&known))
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
    entry: &TreeNode,
    place: SourcePlace,
) -> Result<IndexedConfig> {
    let masks = masks(entry, place)?;
    let balance = weights::balance(entry)?;
    let mut config = IndexedConfig { kind, dataset, path, masks, balance, epoch_size: None };
    config.epoch_size = weights::epoch_size(entry, config.is_weighted())?;
    Ok(config)
}

fn masks(entry: &TreeNode, place: SourcePlace) -> Result<Option<Masks>> {
    let suffix = entry.read("mask_suffix", TreeNode::text)?;
    if suffix.is_some() {
        entry.require("masks", "name the folder of masks, or remove `mask_suffix`")?;
    }
    let folder = entry.read("masks", |masks| place.local_path(masks))?;
    Ok(folder.map(|folder| Masks { folder, suffix: suffix.unwrap_or("").into() }))
}

pub fn check_local(key: &str, path: &Path) -> Result<()> {
    if !is_url(path) {
        return Ok(());
    }
    Err(error!(Spec, "this source's `{key}` cannot be a URL, but is {}", shown(path)).with_help(
        "copy it to this machine; only folders of images, lists and shards can be read from a server",
    ))
}
