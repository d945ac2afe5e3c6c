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
use std::sync::Arc;

pub use attached::AttachedObjects;
pub use table::{PipelineSettings, SourcePlace, SourceRole, SourceTable};

use super::buckets::BucketConfig;
use super::config::{IndexedConfig, SourceConfig};
use super::declare::{DatasetConfig, KindParser, PathRule, SourceKind};
use super::program::{self, Declared, IndexedAdapter, IterableConfig};
use super::remote::{is_url, shown};
use super::split::Split;
use super::subset::Repeats;
use super::{Masks, kinds};
use crate::base::error::{Error, Result, error};
use crate::tree::TreeNode;

/// The keys that only the outer source may have, and none of its parts.
const OUTER_KEYS: [&str; 8] =
    ["shuffle", "exif", "allow_truncated", "alpha", "colour", "labels_on", "epoch_size", "repeat_augment"];
/// The keys that choose among the samples. The outer source and the parts of a mix may have them.
const CHOICE_KEYS: [&str; 4] = ["balanced", "class_weights", "split", "repeats"];

/// Reads the outer source.
pub fn read(
    node: &TreeNode,
    pipeline: &PipelineSettings,
    attached: &AttachedObjects,
) -> Result<SourceConfig> {
    let place = SourcePlace { pipeline, role: SourceRole::Outer, attached: Some(attached), within: None };
    let mut source = read_outer(node, place)?;
    if !matches!(source, SourceConfig::Indexed(_)) {
        weights::epoch_size(node, false)?;
    }
    let Some(buckets) = pipeline.root.get("buckets") else { return Ok(source) };
    let obstacle = match &mut source {
        SourceConfig::Indexed(config) if config.dataset.clips().is_some() => "videos",
        SourceConfig::Indexed(config) if config.is_weighted() || config.repeat_augment > 1 => {
            "samples that are drawn by weight or with `repeat_augment`"
        }
        SourceConfig::Indexed(config) => {
            config.buckets = Some(BucketConfig::read(&buckets, node)?);
            return Ok(source);
        }
        _ => "a stream, whose sizes are not known at the start",
    };
    Err(buckets.error(format_args!("`buckets` cannot sort {obstacle}")).with_help(
        "use a `folder`, a `list` or a Python data set, with `repeats` to weight its folders; or set an output's `pad_to`",
    ))
}

fn read_outer(node: &TreeNode, place: SourcePlace) -> Result<SourceConfig> {
    let path = path(node, place)?;
    if let Some(config) = program_source(node, place)? {
        return Ok(SourceConfig::Indexed(config));
    }
    if let Some(source) = place.attached.and_then(|attached| attached.own_iterable.clone()) {
        allow(node, place.role, &[program::KEYS, &["sharded"]].concat())?;
        refuse_choices("an iterable", node, &[])?;
        return Ok(SourceConfig::Sequential(Box::new(IterableConfig::read(source, node)?)));
    }
    let table = SourceTable::new(kind(node, place.role)?, node, place, path)?;
    Ok(match table.kind.parser {
        KindParser::Indexed(parse) => {
            let dataset = parse(&table)?;
            SourceConfig::Indexed(indexed(table.kind.name, dataset, table.path, node, place)?)
        }
        KindParser::Sequential(parse) => SourceConfig::Sequential(parse(&table)?),
        KindParser::Live(parse) => {
            live::check_pipeline(&table)?;
            SourceConfig::Live(parse(&table)?)
        }
    })
}

/// Reads a part of a zip or a mix.
fn read_part(node: &TreeNode, place: SourcePlace) -> Result<IndexedConfig> {
    let path = path(node, place)?;
    if let Some(config) = program_source(node, place)? {
        return Ok(config);
    }
    if place.attached.is_some_and(|attached| attached.own_iterable.is_some()) {
        return Err(not_indexed("an iterable", node));
    }
    let kind = kind(node, place.role)?;
    let KindParser::Indexed(parse) = kind.parser else {
        return Err(not_indexed(&format!("a `{}`", kind.name), node.get("kind").as_ref().unwrap_or(node)));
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

/// The source that a program has attached here, if any. It has no `kind`.
fn program_source(node: &TreeNode, place: SourcePlace) -> Result<Option<IndexedConfig>> {
    let Some(source) = place.attached.and_then(|attached| attached.own.clone()) else { return Ok(None) };
    allow(node, place.role, program::KEYS)?;
    indexed(
        "indexed",
        Box::new(IndexedAdapter { source, declared: Arc::new(Declared::read(node)?) }),
        None,
        node,
        place,
    )
    .map(Some)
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
    if !kind.is_indexed() {
        refuse_choices(&format!("a `{}`", kind.name), node, kind.keys)?;
    }
    Ok(kind)
}

/// Refuses the keys that need an indexed source, in a source of another `kind` that has `own_keys`.
fn refuse_choices(kind: &str, node: &TreeNode, own_keys: &[&str]) -> Result<()> {
    let mut keys = CHOICE_KEYS.iter().chain(&["repeat_augment"]).filter(|key| !own_keys.contains(key));
    match keys.find_map(|key| node.get(key)) {
        Some(key) if ["balanced", "class_weights"].contains(&key.key()) => Err(not_indexed(kind, &key)),
        Some(key) => Err(key
            .error(format_args!("{kind} source is a stream, and has no `{}`", key.key()))
            .with_help("give each part files of its own, or use a `folder` or a `list`")),
        None => Ok(()),
    }
}

/// Refuses any key but `kind`, `kind_keys`, and those that go with the source's `role`.
fn allow(node: &TreeNode, role: SourceRole, kind_keys: &[&str]) -> Result<()> {
    let role_keys: &[&str] = match role {
        SourceRole::Outer => &[&OUTER_KEYS[..], &CHOICE_KEYS].concat(),
        SourceRole::InMix => &[&["weight"], &CHOICE_KEYS[..]].concat(),
        SourceRole::InZip => &[],
    };
    let mut misplaced = OUTER_KEYS.iter().chain(&CHOICE_KEYS).filter(|key| !role_keys.contains(key));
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
fn not_indexed(kind: &str, key: &TreeNode) -> Error {
    let usable = kinds::ALL.iter().filter(|kind| kind.is_indexed() && !kind.has_key("parts"));
    let mut names = Vec::from_iter(usable.map(|kind| match kind.name {
        noun @ ("folder" | "list") => format!("a `{noun}`"),
        name => format!("`{name}`"),
    }));
    let last = names.pop().unwrap_or_default();
    key.error(format_args!("{kind} source is a stream, and cannot be zipped, mixed or drawn by weight"))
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
    let mut config = IndexedConfig {
        kind,
        dataset,
        path,
        masks,
        balance,
        epoch_size: None,
        split: node.read("split", Split::read)?,
        repeats: node.read("repeats", Repeats::read)?,
        repeat_augment: node.read("repeat_augment", |copies| copies.integer(1..=1024))?.unwrap_or(1),
        buckets: None,
    };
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
        "copy it to this machine; only folders of images, videos, lists and shards can be read from a server",
    ))
}
