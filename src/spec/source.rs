//! Checks `[source]`.

use super::Spec;
use super::entry::Entry;
use super::graph::check_name;
use crate::error::Result;
use crate::source::{ListConfig, SourceConfig};

const COMMON: [&str; 4] = ["kind", "shuffle", "exif", "allow_truncated"];

pub fn read(entry: &Entry, spec: &Spec) -> Result<SourceConfig> {
    let allow = |own: &[&str]| entry.allow(&[&COMMON, own].concat());
    if let Some(source) = &spec.own_source {
        allow(&[])?;
        return Ok(SourceConfig::Own(source.clone()));
    }
    let kind = entry.read("kind", |kind| kind.choice("kind of source", &["folder", "list"]))?;
    allow(if kind == Some(0) { &["path", "classes"] } else { &["path", "classes", "root", "tensors"] })?;
    entry.require("kind", "add `kind = \"folder\"` or `kind = \"list\"`")?;

    let relative = |path: &Entry| Ok(spec.base.join(path.text()?));
    let path = spec.input.clone().or(entry.read("path", relative)?);
    let classes = entry.read("classes", |entry| {
        let classes = entry.texts()?;
        let mut seen = std::collections::HashSet::new();
        match classes.iter().find(|class| !seen.insert(*class)) {
            Some(class) => Err(entry.error(format_args!("the class `{class}` is listed twice"))),
            None => Ok(classes),
        }
    })?;
    if kind == Some(0) {
        return Ok(SourceConfig::Folder { path, classes });
    }
    let tensor = |tensor: &Entry| check_name(tensor).and_then(|name| Ok((name, columns(tensor)?)));
    let tensors = entry.read("tensors", |tensors| tensors.entries()?.iter().map(tensor).collect())?;
    let root = spec.root.clone().or(entry.read("root", relative)?);
    Ok(SourceConfig::List(ListConfig { path, root, classes, tensors: tensors.unwrap_or_default() }))
}

/// Column names, or numbers that count from 1.
fn columns(tensor: &Entry) -> Result<Vec<String>> {
    let column = |column: &Entry| match column.value.as_str() {
        Some(name) => Ok(name.to_owned()),
        None => column.count(1 << 20).map(|number| number.to_string()),
    };
    match tensor.items() {
        items if items.is_empty() => Err(tensor.expected("a column or a list of columns")),
        items => items.iter().map(column).collect(),
    }
}
