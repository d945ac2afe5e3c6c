//! Declares the `list` source.

use std::path::Path;

use crate::base::error::Result;
use crate::source::declare::{DatasetConfig, KindParser, ListingInputs, PathRule, SourceKind};
use crate::source::file::Files;
use crate::source::groups::GroupedDataset;
use crate::source::list::{self, ListConfig};
use crate::source::media::FileFilter;
use crate::source::parse::{SourceTable, files};
use crate::source::zip::OrderedBy;

pub const LIST: SourceKind =
    SourceKind { path: PathRule::LocalOrUrl, ..SourceKind::plain("list", KEYS, KindParser::Indexed(parse)) };

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "path", "classes", "extensions", "root", "image", "label", "label_offset", "tensors", "fields", "where", "masks",
    "mask_suffix", "remote",
];

fn parse(table: &SourceTable) -> Result<Box<dyn DatasetConfig>> {
    Ok(Box::new(files::list(table, FileFilter::images)?))
}

impl DatasetConfig for ListConfig {
    fn list(&self, inputs: ListingInputs) -> Result<GroupedDataset> {
        let path = inputs.require_path()?;
        let files = Files { masks: inputs.masks, ..list::read(path, self, inputs.memory)? };
        files.check_masks()?;
        Ok(GroupedDataset::whole(files))
    }

    fn ordered(&self, _path: Option<&Path>) -> OrderedBy {
        OrderedBy::List
    }
}
