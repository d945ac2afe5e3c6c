//! What the parser of a kind is given: the source's table, and where that stands.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{AttachedObjects, check_local};
use crate::base::error::{Error, Result};
use crate::data::limits::Limits;
use crate::source::declare::{PathRule, SourceKind};
use crate::source::remote::join;
use crate::tree::TreeNode;

/// `[source]` or one of its parts, with no keys but those of its kind.
pub struct SourceTable<'a> {
    pub kind: &'static SourceKind,
    /// The table's node in the description.
    pub entry: &'a TreeNode<'a>,
    pub place: SourcePlace<'a>,
    /// From `--input` or the key `path`, unless that holds a list.
    pub path: Option<PathBuf>,
    pub classes: Option<Vec<String>>,
    /// Whether `classes` is `"numbers"`. There is no list of them then.
    pub has_numbered_classes: bool,
}

impl<'a> SourceTable<'a> {
    pub(super) fn new(
        kind: &'static SourceKind,
        entry: &'a TreeNode<'a>,
        place: SourcePlace<'a>,
        path: Option<PathBuf>,
    ) -> Result<Self> {
        if let Some(path) = &path
            && kind.has_key("path")
            && kind.path == PathRule::Local
        {
            check_local("path", path)?;
        }
        let has_numbered_classes = entry.get("classes").is_some_and(|node| is_numbers(&node));
        Ok(Self { kind, entry, place, path, classes: classes(entry)?, has_numbered_classes })
    }

    /// For [`PathRule::Several`]: the one [`path`](Self::path), or else those of the list.
    pub fn paths(&self) -> Result<Vec<PathBuf>> {
        match (&self.path, self.entry.get("path")) {
            (Some(path), _) => Ok(vec![path.clone()]),
            (None, Some(list)) => list.items().iter().map(|item| self.place.path(item)).collect(),
            (None, None) => Ok(Vec::new()),
        }
    }

    /// The error of a kind whose Cargo feature is off.
    #[allow(dead_code, reason = "a build with all features has all kinds")]
    pub fn not_in_build(&self, help: &str) -> Error {
        let key = self.entry.get("kind").unwrap_or_else(|| self.entry.clone());
        key.error(format_args!("this build has no `{}` source", self.kind.name)).with_help(help)
    }
}

/// What a source may know of the rest of its pipeline. A faulty setting is reported by the first parser that uses it.
pub struct PipelineSettings<'a> {
    /// The whole description.
    pub root: TreeNode<'a>,
    /// What paths in the description are relative to.
    pub base: &'a Path,
    /// `--input`.
    pub input: Option<&'a Path>,
    pub limits: Result<Limits>,
    /// Whether `on_error` is `fail`, or is not set.
    pub ends_at_bad_sample: Result<bool>,
}

/// Whether a source is `[source]` itself, or a part of a zip or of a mix.
#[derive(Clone, Copy, PartialEq)]
pub enum SourceRole {
    Outer,
    InZip,
    InMix,
}

/// Where a source stands in the description.
#[derive(Clone, Copy)]
pub struct SourcePlace<'a> {
    pub pipeline: &'a PipelineSettings<'a>,
    pub role: SourceRole,
    pub attached: Option<&'a AttachedObjects>,
    /// The `path` of the zip or mix that the source is a part of.
    pub within: Option<&'a Path>,
}

impl SourcePlace<'_> {
    /// Reads a path or URL, and joins it to the path that it is relative to.
    pub fn path(&self, node: &TreeNode) -> Result<PathBuf> {
        let text = node.text()?;
        // Paths from code start from the working directory, and not from the pipeline file.
        Ok(match self.attached.and_then(|attached| attached.path(node.key(), text)) {
            Some(path) => join(self.within.unwrap_or(Path::new("")), path),
            None => join(self.within.unwrap_or(self.pipeline.base), text.as_ref()),
        })
    }

    /// Reads a path as [`path`](Self::path) does, and refuses a URL.
    pub fn local_path(&self, node: &TreeNode) -> Result<PathBuf> {
        let path = self.path(node)?;
        check_local(node.key(), &path)?;
        Ok(path)
    }
}

fn is_numbers(classes: &TreeNode) -> bool {
    classes.value.is_string() && classes.choice("value", &["numbers"]).is_ok()
}

/// The list of a source's `classes`, if it has one.
pub(super) fn classes(source: &TreeNode) -> Result<Option<Vec<String>>> {
    source.get("classes").filter(|node| !is_numbers(node)).as_ref().map(class_names).transpose()
}

/// Reads a list of classes, and refuses a name that is listed twice.
pub(super) fn class_names(node: &TreeNode) -> Result<Vec<String>> {
    let classes = node.texts()?;
    let mut seen = HashSet::new();
    match classes.iter().find(|class| !seen.insert(*class)) {
        Some(class) => Err(node.error(format_args!("the class `{class}` is listed twice"))),
        None => Ok(classes),
    }
}
