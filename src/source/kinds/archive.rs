//! Declares the `tar` and `tfrecord` sources.

use crate::base::error::Result;
use crate::data::field::NumberField;
use crate::source::archive::{ArchiveConfig, Counts, SampleLayout, Selector, ShardFormat};
use crate::source::declare::{FeedConfig, KindParser, PathRule, SourceKind};
use crate::source::parse::{self, SourceTable, remote};
use crate::tree::TreeNode;

pub const TAR: SourceKind =
    shards(ShardFormat::Tar, KindParser::Sequential(|table| parse(ShardFormat::Tar, table)));
pub const TFRECORD: SourceKind =
    shards(ShardFormat::TfRecord, KindParser::Sequential(|table| parse(ShardFormat::TfRecord, table)));

/// The declaration that both formats of archive share.
const fn shards(format: ShardFormat, parser: KindParser) -> SourceKind {
    SourceKind {
        path: PathRule::Several,
        reserves_memory: true,
        ..SourceKind::plain(format.name(), KEYS, parser)
    }
}

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "path", "image", "label", "label_offset", "classes", "tensors", "fields", "counts", "interleave",
    "shuffle_buffer", "buffer_bytes", "remote",
];

fn parse(format: ShardFormat, table: &SourceTable) -> Result<Box<dyn FeedConfig>> {
    let node = table.entry;
    let classes = table.classes.clone().unwrap_or_default();
    Ok(Box::new(ArchiveConfig {
        format,
        paths: table.paths()?,
        remote: remote::read(node)?,
        layout: layout(format, node, &classes)?,
        classes,
        counts: node.read("counts", counts)?,
        interleave: node.read("interleave", |files| files.count(256))?.unwrap_or(4),
        shuffle_buffer: node.read("shuffle_buffer", |samples| samples.count(1 << 24))?.unwrap_or(1000),
        buffer_bytes: node.read("buffer_bytes", TreeNode::bytes)?.unwrap_or(256 << 20),
    }))
}

/// Reads the keys that say which members or features hold a sample's image, label, tensors and fields.
fn layout(format: ShardFormat, node: &TreeNode, classes: &[String]) -> Result<SampleLayout> {
    let (images, labels): (&[&str], &[&str]) = match format {
        ShardFormat::Tar => (&[], &["cls"]),
        ShardFormat::TfRecord => (&["image/encoded", "image"], &["image/class/label", "label"]),
    };
    let names = |list: &TreeNode| list.items().iter().map(|item| name(format, item, item.text()?)).collect();
    let label = match node.get("label") {
        None => labels.iter().map(|&name| Selector { name: name.into(), field: None }).collect(),
        Some(label) if label.value == false => Vec::new(),
        Some(label) => vec![selector(format, &label)?],
    };
    let tensors = |all: &TreeNode| all.entries()?.iter().map(|one| tensor(format, one)).collect();
    let fields: Vec<String> = node.read("fields", names)?.unwrap_or_default();
    Ok(SampleLayout {
        image: node.read("image", names)?.unwrap_or_else(|| images.iter().map(|&name| name.into()).collect()),
        needs_label: node.get("label").is_some() && !label.is_empty(),
        label,
        label_offset: node.read("label_offset", label_offset)?.unwrap_or(0),
        classes: classes.iter().cloned().zip(0..).collect(),
        tensors: node.read("tensors", tensors)?.unwrap_or_default(),
        fields: fields.into_iter().map(Into::into).collect(),
    })
}

/// A feature's name as it is, or a member's extension in lower case and without a leading dot.
fn name(format: ShardFormat, node: &TreeNode, text: &str) -> Result<String> {
    let name =
        if format == ShardFormat::Tar { text.trim_start_matches('.').to_lowercase() } else { text.into() };
    if name.is_empty() { Err(node.expected("the name of a member or feature")) } else { Ok(name) }
}

/// Reads the name of a member or feature. In a tar, `json:box` names a field within a member.
fn selector(format: ShardFormat, node: &TreeNode) -> Result<Selector> {
    let text = node.text()?;
    let nested = text.split_once(':').filter(|_| format == ShardFormat::Tar);
    let name = name(format, node, nested.map_or(text, |(member, _)| member))?;
    Ok(Selector { name, field: nested.map(|(_, field)| field.into()) })
}

fn tensor(format: ShardFormat, node: &TreeNode) -> Result<(NumberField, Selector)> {
    if !node.value.is_string() && !node.value.is_object() {
        return Err(node.expected("a name, or a table such as { from = \"json:box\", length = 4 }"));
    }
    let (tensor, from) = parse::tensor::read(node)?;
    Ok((tensor, selector(format, &from)?))
}

fn label_offset(node: &TreeNode) -> Result<i64> {
    let offset = node.value.as_i64().filter(|&offset| i32::try_from(offset).is_ok());
    offset.ok_or_else(|| node.expected("a whole number, such as -1"))
}

/// Reads `counts`: `"scan"`, a list with each shard's number of samples, or one number for all shards.
fn counts(node: &TreeNode) -> Result<Counts> {
    let count = |count: &TreeNode| count.integer(0..=u32::MAX.into());
    match node.value {
        serde_json::Value::String(_) => node.choice("value", &["scan"]).map(|_| Counts::Scan),
        serde_json::Value::Array(_) => {
            node.items().iter().map(count).collect::<Result<_>>().map(Counts::Listed)
        }
        _ => node.integer(1..=u32::MAX.into()).map(Counts::Each),
    }
}
