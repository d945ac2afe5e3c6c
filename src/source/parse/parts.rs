//! Reads the parts of a zip or a mix.

use super::weights::weight;
use super::{SourcePlace, SourceRole, SourceTable, read_part};
use crate::base::error::Result;
use crate::source::config::PartConfig;
use crate::source::declare::KindConfig;
use crate::tree::TreeNode;

/// The parts of `whole`, of which there is at least one. Their paths start from its `path`.
pub fn read(whole: &SourceTable, role: SourceRole) -> Result<Vec<PartConfig>> {
    let place = SourcePlace { role, within: whole.path.as_deref().or(whole.place.within), ..whole.place };
    let help = "add a table such as `[source.parts.first]`, with `kind` and `path`";
    let table = whole.entry.require("parts", help)?;
    let attached = place.attached.map_or(&[][..], |attached| &attached.parts);
    let part = |node: &TreeNode| {
        let name = node.key();
        let mut given = attached.iter().filter(|part| part.0 == name).map(|part| &part.1);
        let attached = given.next();
        if given.next().is_some() {
            return Err(node
                .error(format_args!("two parts are called `{name}`"))
                .with_help("rename one of them"));
        }
        if name.is_empty() || name.contains('.') || name == "input" {
            return Err(node
                .error(format_args!("a part cannot be called `{name}`"))
                .with_help("choose a name that has no dot, and is not `input`"));
        }
        if !node.value.is_object() {
            return Err(node.expected("a table").with_help(help));
        }
        let source = read_part(node, SourcePlace { attached, ..place })?;
        Ok(PartConfig { name: name.into(), weight: node.read("weight", weight)?.unwrap_or(1.0), source })
    };
    let nodes = table.entries()?;
    if nodes.is_empty() {
        return Err(table.error("`parts` is empty").with_help(help));
    }
    let parts = nodes.iter().map(part).collect::<Result<Vec<_>>>()?;
    check_clips(&table, &parts)?;
    Ok(parts)
}

/// Checks that all parts have still images, or single frames, or clips of one length.
fn check_clips(table: &TreeNode, parts: &[PartConfig]) -> Result<()> {
    let describe = |part: &PartConfig| match part.clips() {
        None => format!("`{}` has still images", part.name),
        Some(None) => format!("`{}` has single frames", part.name),
        Some(Some(frames)) => format!("`{}` has clips of {frames}", part.name),
    };
    let Some(other) = parts.iter().find(|part| part.clips() != parts[0].clips()) else { return Ok(()) };
    Err(table
        .error(format_args!("the parts differ: {}, but {}", describe(&parts[0]), describe(other)))
        .with_help("join videos only with videos, and give them the same `sequence_length`"))
}
