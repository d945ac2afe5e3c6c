//! Declares the `tar` and `tfrecord` sources.

use crate::base::error::Result;
use crate::data::field::NumberField;
use crate::source::archive::{ArchiveConfig, Counts, Format, Layout, Selector};
use crate::source::declare::{FeedConfig, Parser, PathRule, SourceKind};
use crate::source::parse::{self, SourceTable, remote};
use crate::tree::TreeNode;

pub const TAR: SourceKind = shards(Format::Tar, Parser::Sequential(|table| parse(Format::Tar, table)));
pub const TFRECORD: SourceKind =
    shards(Format::TfRecord, Parser::Sequential(|table| parse(Format::TfRecord, table)));

const fn shards(format: Format, parser: Parser) -> SourceKind {
    SourceKind {
        path: PathRule::Several,
        has_buffers: true,
        ..SourceKind::plain(format.name(), KEYS, parser)
    }
}

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "path", "image", "label", "label_offset", "classes", "tensors", "fields", "counts", "interleave",
    "shuffle_buffer", "buffer_bytes", "remote",
];

fn parse(format: Format, table: &SourceTable) -> Result<Box<dyn FeedConfig>> {
    let entry = table.entry;
    let classes = table.classes.clone().unwrap_or_default();
    Ok(Box::new(ArchiveConfig {
        format,
        paths: table.paths()?,
        remote: remote::read(entry)?,
        layout: layout(format, entry, &classes)?,
        classes,
        counts: entry.read("counts", counts)?,
        interleave: entry.read("interleave", |files| files.count(256))?.unwrap_or(4),
        shuffle_buffer: entry.read("shuffle_buffer", |samples| samples.count(1 << 24))?.unwrap_or(1000),
        buffer_bytes: entry.read("buffer_bytes", TreeNode::bytes)?.unwrap_or(256 << 20),
    }))
}

fn layout(format: Format, entry: &TreeNode, classes: &[String]) -> Result<Layout> {
    let (images, labels): (&[&str], &[&str]) = match format {
        Format::Tar => (&[], &["cls"]),
        Format::TfRecord => (&["image/encoded", "image"], &["image/class/label", "label"]),
    };
    let names = |list: &TreeNode| list.items().iter().map(|item| name(format, item, item.text()?)).collect();
    let label = match entry.get("label") {
        None => labels.iter().map(|&name| Selector { name: name.into(), field: None }).collect(),
        Some(label) if label.value == false => Vec::new(),
        Some(label) => vec![selector(format, &label)?],
    };
    let tensors = |all: &TreeNode| all.entries()?.iter().map(|one| tensor(format, one)).collect();
    let fields: Vec<String> = entry.read("fields", names)?.unwrap_or_default();
    Ok(Layout {
        image: entry
            .read("image", names)?
            .unwrap_or_else(|| images.iter().map(|&name| name.into()).collect()),
        needs_label: entry.get("label").is_some() && !label.is_empty(),
        label,
        label_offset: entry.read("label_offset", label_offset)?.unwrap_or(0),
        classes: classes.iter().cloned().zip(0..).collect(),
        tensors: entry.read("tensors", tensors)?.unwrap_or_default(),
        fields: fields.into_iter().map(Into::into).collect(),
    })
}

/// A feature's name as it is, or a member's extension as the reader spells it.
fn name(format: Format, entry: &TreeNode, text: &str) -> Result<String> {
    let name = if format == Format::Tar { text.trim_start_matches('.').to_lowercase() } else { text.into() };
    if name.is_empty() { Err(entry.expected("the name of a member or feature")) } else { Ok(name) }
}

fn selector(format: Format, entry: &TreeNode) -> Result<Selector> {
    let text = entry.text()?;
    let nested = text.split_once(':').filter(|_| format == Format::Tar);
    let name = name(format, entry, nested.map_or(text, |(member, _)| member))?;
    Ok(Selector { name, field: nested.map(|(_, field)| field.into()) })
}

fn tensor(format: Format, entry: &TreeNode) -> Result<(NumberField, Selector)> {
    if !entry.value.is_string() && !entry.value.is_object() {
        return Err(entry.expected("a name, or a table such as { from = \"json:box\", length = 4 }"));
    }
    let (tensor, from) = parse::tensor::read(entry)?;
    Ok((tensor, selector(format, &from)?))
}

fn label_offset(entry: &TreeNode) -> Result<i64> {
    let offset = entry.value.as_i64().filter(|&offset| i32::try_from(offset).is_ok());
    offset.ok_or_else(|| entry.expected("a whole number, such as -1"))
}

fn counts(entry: &TreeNode) -> Result<Counts> {
    let count = |count: &TreeNode| count.integer(0..=u32::MAX.into());
    match entry.value {
        serde_json::Value::String(_) => entry.choice("value", &["scan"]).map(|_| Counts::Scan),
        serde_json::Value::Array(_) => {
            entry.items().iter().map(count).collect::<Result<_>>().map(Counts::Listed)
        }
        _ => entry.integer(1..=u32::MAX.into()).map(Counts::Each),
    }
}
