//! Reads the keys of folders and lists, of images or of videos.

use super::{SourceTable, remote};
use crate::base::error::Result;
use crate::data::field::NumberField;
use crate::source::file::FilesConfig;
use crate::source::list::{LabelColumn, ListConfig};
use crate::source::media::FileFilter;
use crate::tree::TreeNode;

/// [`FileFilter::images`] or [`FileFilter::videos`].
type NewFilter = fn(Option<Vec<String>>) -> FileFilter;

/// Reads the keys that folders and lists share.
pub fn folder(table: &SourceTable, filter: NewFilter) -> Result<FilesConfig> {
    Ok(FilesConfig {
        filter: filter(table.entry.read("extensions", extensions)?),
        classes: table.classes.clone(),
        ends_at_bad_sample: table.place.pipeline.ends_at_bad_sample.clone()?,
        remote: remote::read(table.entry)?,
    })
}

/// Reads the keys of a list.
pub fn list(table: &SourceTable, filter: NewFilter) -> Result<ListConfig> {
    let SourceTable { entry: node, place, .. } = *table;
    let files = folder(table, filter)?;
    let tensors = node.read("tensors", |tensors| tensors.entries()?.iter().map(tensor).collect())?;
    let offset = |offset: &TreeNode| offset.value.as_i64().ok_or_else(|| offset.expected("a whole number"));
    Ok(ListConfig {
        files,
        root: node.read("root", |root| place.path(root))?,
        label: node.read("label", label)?.unwrap_or(LabelColumn::Implied),
        label_offset: node.read("label_offset", offset)?.unwrap_or(0),
        tensors: tensors.unwrap_or_default(),
    })
}

fn label(node: &TreeNode) -> Result<LabelColumn> {
    if node.value.as_bool() == Some(false) {
        return Ok(LabelColumn::None);
    }
    column(node)
        .map(LabelColumn::Named)
        .map_err(|_| node.expected("a column's name, its number from 1, or false"))
}

/// A list's tensor, with its columns.
fn tensor(node: &TreeNode) -> Result<(NumberField, Vec<String>)> {
    let (tensor, from) = super::tensor::read(node)?;
    let columns = columns(&from)?;
    if let Some(length) = node.get("length").filter(|_| tensor.width != columns.len()) {
        return Err(length.expected(format_args!("{}, the number of its columns", columns.len())));
    }
    Ok((NumberField { width: columns.len(), ..tensor }, columns))
}

fn columns(tensor: &TreeNode) -> Result<Vec<String>> {
    match tensor.items() {
        items if items.is_empty() => Err(tensor.expected("a column or a list of columns")),
        items => items.iter().map(column).collect(),
    }
}

/// Reads a column's name, or its number from 1.
fn column(node: &TreeNode) -> Result<String> {
    match node.value.as_str() {
        Some(name) => Ok(name.to_owned()),
        None => node.count(1 << 20).map(|number| number.to_string()),
    }
}

/// Reads `extensions`. `jpg`, `.JPG` and `*.jpg` are the same.
pub fn extensions(node: &TreeNode) -> Result<Vec<String>> {
    let extension = |item: &TreeNode| {
        let text = item.text()?.trim();
        let bare = text.trim_start_matches(['*', '.']);
        if bare.contains(['/', '*', ',', ' ']) || (bare.is_empty() && !text.is_empty()) {
            return Err(item.expected("one extension, such as \"jpg\", or \"\" for names without one"));
        }
        Ok(bare.to_ascii_lowercase())
    };
    match node.items() {
        items if items.is_empty() => Err(node.expected("a list such as [\"jpg\", \"png\"]")),
        items => items.iter().map(extension).collect(),
    }
}
