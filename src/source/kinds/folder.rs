//! Declares the `folder` source.

use std::path::Path;

use crate::base::error::Result;
use crate::data::schema::Schema;
use crate::source::declare::{DatasetConfig, KindConfig, KindParser, ListingInputs, PathRule, SourceKind};
use crate::source::file::{Files, FilesConfig};
use crate::source::folder;
use crate::source::groups::GroupedDataset;
use crate::source::media::FileFilter;
use crate::source::parse::{SourceTable, files};
use crate::source::remote::{RemoteConfig, is_url};
use crate::source::side_fields::SideFields;
use crate::source::zip::OrderedBy;

pub const FOLDER: SourceKind = SourceKind {
    path: PathRule::LocalOrUrl,
    ..SourceKind::plain("folder", KEYS, KindParser::Indexed(parse))
};

const KEYS: &[&str] =
    &["path", "classes", "extensions", "tensors", "fields", "masks", "mask_suffix", "remote"];

/// The keys of a `folder` source.
struct FolderConfig {
    files: FilesConfig,
    sidecars: SideFields,
}

fn parse(table: &SourceTable) -> Result<Box<dyn DatasetConfig>> {
    Ok(Box::new(FolderConfig {
        files: files::folder(table, FileFilter::images)?,
        sidecars: files::sidecars(table)?,
    }))
}

impl KindConfig for FolderConfig {
    fn schema(&self) -> Schema {
        self.sidecars.schema()
    }

    fn remotes(&self) -> Vec<&RemoteConfig> {
        vec![&self.files.remote]
    }
}

impl DatasetConfig for FolderConfig {
    fn list(&self, inputs: ListingInputs) -> Result<GroupedDataset> {
        let path = inputs.require_path()?;
        let files = if is_url(path) {
            Files { masks: inputs.masks, ..folder::list(path, &self.files, inputs.memory)? }
        } else {
            folder::scan(path, &self.files, inputs.masks)?
        };
        files.check_masks()?;
        Ok(GroupedDataset::whole(files.with_sidecars(&self.sidecars)?))
    }

    fn ordered(&self, _path: Option<&Path>) -> OrderedBy {
        OrderedBy::Sorting
    }
}
