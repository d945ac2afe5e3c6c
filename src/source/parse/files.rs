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

pub fn folder(table: &SourceTable, filter: NewFilter) -> Result<FilesConfig> {
    Ok(FilesConfig {
        filter: filter(table.entry.read("extensions", extensions)?),
        classes: table.classes.clone(),
        ends_at_bad_sample: table.place.pipeline.ends_at_bad_sample.clone()?,
        remote: remote::read(table.entry)?,
    })
}

pub fn list(table: &SourceTable, filter: NewFilter) -> Result<ListConfig> {
    let SourceTable { entry, place, .. } = *table;
    let files = folder(table, filter)?;
    let tensors = entry.read("tensors", |tensors| tensors.entries()?.iter().map(tensor).collect())?;
    let offset = |offset: &TreeNode| offset.value.as_i64().ok_or_else(|| offset.expected("a whole number"));
    Ok(ListConfig {
        files,
        root: entry.read("root", |root| place.path(root))?,
        label: entry.read("label", label)?.unwrap_or(LabelColumn::Implied),
        label_offset: entry.read("label_offset", offset)?.unwrap_or(0),
        tensors: tensors.unwrap_or_default(),
    })
}

fn label(entry: &TreeNode) -> Result<LabelColumn> {
    if entry.value.as_bool() == Some(false) {
        return Ok(LabelColumn::None);
    }
    column(entry)
        .map(LabelColumn::Named)
        .map_err(|_| entry.expected("a column's name, its number from 1, or false"))
}

/// A list's tensor, with its columns.
fn tensor(entry: &TreeNode) -> Result<(NumberField, Vec<String>)> {
    let (tensor, from) = super::tensor::read(entry)?;
    let columns = columns(&from)?;
    if let Some(length) = entry.get("length").filter(|_| tensor.width != columns.len()) {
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

/// A name, or a number that counts from 1.
fn column(entry: &TreeNode) -> Result<String> {
    match entry.value.as_str() {
        Some(name) => Ok(name.to_owned()),
        None => entry.count(1 << 20).map(|number| number.to_string()),
    }
}

/// `jpg`, `.JPG` and `*.jpg` are the same.
pub fn extensions(entry: &TreeNode) -> Result<Vec<String>> {
    let extension = |item: &TreeNode| {
        let text = item.text()?.trim();
        let bare = text.trim_start_matches(['*', '.']);
        if bare.contains(['/', '*', ',', ' ']) || (bare.is_empty() && !text.is_empty()) {
            return Err(item.expected("one extension, such as \"jpg\", or \"\" for names without one"));
        }
        Ok(bare.to_ascii_lowercase())
    };
    match entry.items() {
        items if items.is_empty() => Err(entry.expected("a list such as [\"jpg\", \"png\"]")),
        items => items.iter().map(extension).collect(),
    }
}
