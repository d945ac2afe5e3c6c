//! Declares the `yolo` and `voc` sources.

use crate::base::error::Result;
use crate::data::schema::Schema;
use crate::source::declare::{DatasetConfig, KindConfig, KindParser, ListingInputs, SourceKind};
use crate::source::groups::GroupedDataset;
use crate::source::label_files::{LabelFilesConfig, voc, yolo};
use crate::source::media::FileFilter;
use crate::source::parse::{SourceTable, files};
use crate::tree::TreeNode;

pub const YOLO: SourceKind =
    SourceKind::plain("yolo", VOC_KEYS.split_at(VOC_KEYS.len() - 1).0, KindParser::Indexed(parse));
pub const VOC: SourceKind = SourceKind::plain("voc", VOC_KEYS, KindParser::Indexed(parse));

/// All but the last are YOLO's too.
#[rustfmt::skip]
const VOC_KEYS: &[&str] = &[
    "path", "subset", "classes", "extensions", "empty", "label_offset", "tensors", "fields", "masks", "mask_suffix",
    "difficult",
];

/// The keys of either kind.
struct SetConfig {
    shared: LabelFilesConfig,
    /// `None` for YOLO.
    keeps_difficult: Option<bool>,
}

fn parse(table: &SourceTable) -> Result<Box<dyn DatasetConfig>> {
    let node = table.entry;
    let shared = LabelFilesConfig {
        files: files::folder(table, FileFilter::images)?,
        subset: node.read("subset", TreeNode::text)?.map(|subset| subset.trim().into()),
        drop_empty: node.read("empty", |empty| empty.choice("value", &["keep", "drop"]))? == Some(1),
        label_offset: node.read("label_offset", files::label_offset)?.unwrap_or(0),
        sidecars: files::sidecars(table)?,
    };
    let keeps_difficult = node.read("difficult", TreeNode::flag)?.unwrap_or(true);
    Ok(Box::new(SetConfig {
        shared,
        keeps_difficult: (table.kind.name == VOC.name).then_some(keeps_difficult),
    }))
}

impl KindConfig for SetConfig {
    fn schema(&self) -> Schema {
        self.shared.sidecars.schema()
    }
}

impl DatasetConfig for SetConfig {
    fn list(&self, inputs: ListingInputs) -> Result<GroupedDataset> {
        let path = inputs.require_path()?;
        match self.keeps_difficult {
            Some(keeps_difficult) => voc::read(path, &self.shared, keeps_difficult, inputs.masks),
            None => yolo::read(path, &self.shared, inputs.masks),
        }
    }
}
