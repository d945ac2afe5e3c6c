//! Declares the `watch` source.

use std::path::PathBuf;
use std::time::Duration;

use crate::base::error::{Result, error};
use crate::source::declare::{KindParser, SourceKind};
use crate::source::live::LiveConfig;
use crate::source::live::watch::{AfterAck, Watch, WatchConfig};
use crate::source::media::FileFilter;
use crate::source::parse::live::{self, RETRY_FOR, time};
use crate::source::parse::{SourcePlace, SourceTable, files};
use crate::source::remote::{is_url, shown};
use crate::tree::TreeNode;

pub const WATCH: SourceKind =
    SourceKind { reserves_memory: true, ..SourceKind::plain("watch", KEYS, KindParser::Live(parse)) };

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "path", "classes", "extensions", "queue", "queue_bytes", "after", "move_to", "settle", "rescan", "notify",
    "retry_for",
];

fn parse(table: &SourceTable) -> Result<LiveConfig> {
    live::read(table, watch)
}

fn watch(table: &SourceTable) -> Result<Watch> {
    let SourceTable { entry: node, place, .. } = *table;
    if let Some(classes) = node.get("classes").filter(|_| table.has_numbered_classes) {
        return Err(classes
            .expected("a list")
            .with_help("a watched folder's classes must be known at the start"));
    }
    let after = node.read("after", |after| after.choice("value", &["keep", "move", "delete"]))?;
    let after = match (after, node.get("move_to")) {
        (Some(1), _) => AfterAck::Move(move_to(node, place)?),
        (_, Some(to)) => {
            return Err(to
                .error("`move_to` is for `after = \"move\"`")
                .with_help("add that, or remove `move_to`"));
        }
        (Some(2), _) => AfterAck::Delete,
        _ => AfterAck::Keep,
    };
    let pipeline = place.pipeline;
    Ok(Watch::new(WatchConfig {
        path: table.path.clone().unwrap_or_default(),
        classes: table.classes.clone().unwrap_or_default(),
        filter: FileFilter::images(node.read("extensions", files::extensions)?),
        after,
        dead_letter: pipeline
            .root
            .read("dead_letter", TreeNode::text)?
            .map(|folder| pipeline.base.join(folder)),
        settle: time(node, "settle", Duration::ZERO, Duration::from_secs(1))?,
        rescan: time(node, "rescan", Duration::from_millis(10), Duration::from_secs(10))?,
        notify: node.read("notify", TreeNode::flag)?.unwrap_or(true),
        retry_for: time(node, "retry_for", Duration::ZERO, RETRY_FOR)?,
    }))
}

/// Reads `move_to`, which must be a local folder.
fn move_to(node: &TreeNode, place: SourcePlace) -> Result<PathBuf> {
    let folder = place.path(&node.require("move_to", "name the folder to move files to")?)?;
    if is_url(&folder) {
        let url = shown(&folder);
        return Err(error!(Spec, "`source.move_to` must be a folder on this machine, but is the URL {url}")
            .with_help("name a local folder, and copy from there"));
    }
    Ok(folder)
}
