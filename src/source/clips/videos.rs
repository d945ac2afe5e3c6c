//! Finds the files of a `video` source.

use std::path::Path;

use super::{ClipsConfig, ordered};
use crate::base::error::{Result, error};
use crate::data::field::NumberField;
use crate::data::schema::Schema;
use crate::source::datum::Selector;
use crate::source::declare::{DatasetConfig, KindConfig, ListingInputs};
use crate::source::file::Files;
use crate::source::groups::GroupedDataset;
use crate::source::list::{self, LabelColumn, ListConfig};
use crate::source::side_fields::SideFields;
use crate::source::zip::OrderedBy;
use crate::source::{folder, video};

const LIST_EXTENSIONS: [&str; 5] = ["txt", "csv", "tsv", "lst", "list"];

/// The keys of a `video` source.
pub struct VideoConfig {
    pub list: ListConfig,
    pub clips: ClipsConfig,
}

impl KindConfig for VideoConfig {
    fn clips(&self) -> Option<Option<usize>> {
        Some(self.clips.sampling.length)
    }

    fn schema(&self) -> Schema {
        self.list.schema()
    }
}

impl DatasetConfig for VideoConfig {
    fn list(&self, inputs: ListingInputs) -> Result<GroupedDataset> {
        let path = inputs.require_path()?;
        let videos = find(path, &self.list)?;
        let video_set = video::open(&videos, self.clips.limits)?;
        self.clips.list(path, videos, video_set).map(GroupedDataset::whole)
    }

    fn ordered(&self, path: Option<&Path>) -> OrderedBy {
        ordered(path)
    }
}

/// Lists the videos at `path`, which is a video, a folder or a list.
fn find(path: &Path, config: &ListConfig) -> Result<Files> {
    let extension = path.extension().unwrap_or_default();
    if !path.is_dir() && LIST_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
        return list::read(path, config, None);
    }
    let files =
        if path.is_dir() { folder::scan(path, &config.files, None)? } else { one_file(path, config)? };
    let has_label_keys = config.label != LabelColumn::Implied || config.label_offset != 0;
    if has_label_keys
        || config.root.is_some()
        || config.image.is_some()
        || !config.filter.conditions.is_empty()
    {
        return Err(error!(
            Spec,
            "`label`, `label_offset`, `root`, `image` and `where` are for a list of videos, and {} is none",
            path.display()
        )
        .with_help("remove them, or give a .csv or .txt file"));
    }
    files.with_sidecars(&sidecars(config)?)
}

/// Where there is no list, `tensors` and `fields` name sidecar files, and not columns.
fn sidecars(config: &ListConfig) -> Result<SideFields> {
    let tensor =
        |(tensor, from): &(NumberField, Vec<String>)| {
            match (
        &from[..],
        Selector::of_extension(&from[0]),
    ) {
        ([_], Some(selector)) if tensor.width() > 0 => Ok((tensor.clone(), selector)),
        _ => Err(error!(Spec, "the tensor `{}` needs a list of videos, with columns", tensor.name)
            .with_help(
                "give a .csv file; or name one extension of sidecar files, and any `classes` of the tensor",
            )),
    }
        };
    Ok(SideFields {
        tensors: config.tensors.iter().map(tensor).collect::<Result<_>>()?,
        bytes: config.fields.clone(),
    })
}

fn one_file(path: &Path, config: &ListConfig) -> Result<Files> {
    let absolute = path.metadata().and_then(|_| std::path::absolute(path)).map_err(|cause| {
        error!(Source, "cannot read {}: {cause}", path.display())
            .with_help("set `source.path`, or --input, to a video, a folder of them, or a list")
            .with_source(cause)
    })?;
    Ok(Files {
        root: absolute.with_file_name(""),
        samples: vec![(Path::new(absolute.file_name().unwrap_or_default()).into(), -1)],
        classes: config.files.classes.clone().unwrap_or_default(),
        ..Files::default()
    })
}
