//! Declares the `coco` source.

use crate::base::error::Result;
use crate::ops::Domain;
use crate::source::coco::{self, CocoConfig};
use crate::source::declare::{DatasetConfig, KindParser, ListingInputs, SourceKind};
use crate::source::groups::GroupedDataset;
use crate::source::parse::{SourceTable, files};
use crate::tree::TreeNode;

pub const COCO: SourceKind = SourceKind::plain("coco", KEYS, KindParser::Indexed(parse));

const KEYS: &[&str] =
    &["path", "annotations", "crowd", "empty", "label_offset", "tensors", "fields", "masks", "mask_suffix"];

/// The values that `label_offset` may have.
const OFFSETS: Domain = Domain { integer: true, min: -1e9, max: 1e9 };

fn parse(table: &SourceTable) -> Result<Box<dyn DatasetConfig>> {
    let node = table.entry;
    let annotations = node.require("annotations", "give the path of the COCO JSON file")?;
    Ok(Box::new(CocoConfig {
        annotations: table.place.local_path(&annotations)?,
        crowd: node.read("crowd", TreeNode::flag)?.unwrap_or(false),
        drop_empty: node.read("empty", |empty| empty.choice("value", &["keep", "drop"]))? == Some(1),
        label_offset: node.read("label_offset", |offset| offset.number(OFFSETS))?.unwrap_or(0.0) as i64,
        sidecars: files::sidecars(table)?,
    }))
}

impl DatasetConfig for CocoConfig {
    fn list(&self, inputs: ListingInputs) -> Result<GroupedDataset> {
        coco::read(inputs.require_path()?, self, inputs.masks).map(GroupedDataset::whole)
    }
}
