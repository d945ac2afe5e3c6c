//! Reads the keys of folders and lists, of images or of videos.

use super::{SourceTable, remote};
use crate::base::error::Result;
use crate::data::field::NumberField;
use crate::source::file::FilesConfig;
use crate::source::list::{ColumnChoice, ListConfig, PathTemplate};
use crate::source::media::FileFilter;
use crate::source::row_filter::RowFilter;
use crate::source::side_fields::SideFields;
use crate::tree::TreeNode;

/// [`FileFilter::images`] or [`FileFilter::videos`].
type NewFilter = fn(Option<Vec<String>>) -> FileFilter;

/// Reads the keys that folders and lists share.
pub fn folder(table: &SourceTable, filter: NewFilter) -> Result<FilesConfig> {
    Ok(FilesConfig {
        filter: filter(table.entry.read("extensions", extensions)?),
        classes: table.classes.clone(),
        has_numbered_classes: table.has_numbered_classes,
        ends_at_bad_sample: table.place.pipeline.ends_at_bad_sample.clone()?,
        remote: remote::read(table.entry)?,
    })
}

/// Reads `tensors` and `fields`, where they name the extensions of sidecar files.
pub fn sidecars(table: &SourceTable) -> Result<SideFields> {
    super::tensor::side_fields(table.entry, super::tensor::extension)
}

pub fn label_offset(node: &TreeNode) -> Result<i64> {
    let offset = node.value.as_i64().filter(|&offset| i32::try_from(offset).is_ok());
    offset.ok_or_else(|| node.expected("a whole number, such as -1"))
}

/// Reads the keys of a list.
pub fn list(table: &SourceTable, filter: NewFilter) -> Result<ListConfig> {
    let SourceTable { entry: node, place, .. } = *table;
    let files = folder(table, filter)?;
    let tensors = node.read("tensors", |tensors| {
        tensors.entries()?.iter().map(|tensor| self::tensor(tensor, node)).collect()
    })?;
    let template = |image: &TreeNode| {
        PathTemplate::parse(&column(image)?)
            .ok_or_else(|| image.expected("a column, or a path such as \"train/{id}.jpg\""))
    };
    let fields =
        node.read("fields", |all| all.items().iter().map(|item| column(item).map(Into::into)).collect())?;
    let choice = |key: &str| Result::<_>::Ok(node.read(key, column_choice)?.unwrap_or(ColumnChoice::Implied));
    Ok(ListConfig {
        files,
        root: node.read("root", |root| place.path(root))?,
        image: node.read("image", template)?,
        label: choice("label")?,
        start: choice("start")?,
        end: choice("end")?,
        label_offset: node.read("label_offset", label_offset)?.unwrap_or(0),
        tensors: tensors.unwrap_or_default(),
        fields: fields.unwrap_or_default(),
        filter: RowFilter::read(node)?,
    })
}

fn column_choice(node: &TreeNode) -> Result<ColumnChoice> {
    if node.value.as_bool() == Some(false) {
        return Ok(ColumnChoice::None);
    }
    column(node)
        .map(ColumnChoice::Named)
        .map_err(|_| node.expected("a column's name, its number from 1, or false"))
}

/// A list's tensor, with its columns.
fn tensor(node: &TreeNode, source: &TreeNode) -> Result<(NumberField, Vec<String>)> {
    let (tensor, from) = super::tensor::read(node, source)?;
    let columns = columns(&from)?;
    match node.get("length") {
        _ if columns.len() == 1 => Ok((tensor, columns)),
        _ if !tensor.is_fixed() => Err(from.expected("one column, for a ragged or multi-hot tensor")),
        None => Ok((tensor.with_width(columns.len()), columns)),
        Some(_) if tensor.width() == columns.len() => Ok((tensor, columns)),
        Some(length) => Err(length.expected(format_args!("{}, the number of its columns", columns.len()))),
    }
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
