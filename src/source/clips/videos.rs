//! Finds the files of a `video` source.

use std::path::{Path, PathBuf};

use super::{ClipsConfig, ordered};
use crate::base::error::{Result, error};
use crate::data::field::NumberField;
use crate::data::schema::Schema;
use crate::source::datum::Selector;
use crate::source::declare::{DatasetConfig, KindConfig, ListingInputs};
use crate::source::file::Files;
use crate::source::groups::GroupedDataset;
use crate::source::list::{self, ColumnChoice, ListConfig};
use crate::source::remote::{self, RemoteConfig, RemoteObjects, is_url, shown};
use crate::source::side_fields::SideFields;
use crate::source::video::pixels::PixelOptions;
use crate::source::zip::OrderedBy;
use crate::source::{folder, video};

const LIST_EXTENSIONS: [&str; 5] = ["txt", "csv", "tsv", "lst", "list"];

/// The keys of a `video` source.
pub struct VideoConfig {
    pub list: ListConfig,
    pub clips: ClipsConfig,
    pub pixels: PixelOptions,
    /// The key `scan`: whether all videos are counted at the start, also where the number of clips does not need that.
    pub counts_at_start: bool,
}

impl KindConfig for VideoConfig {
    fn clips(&self) -> Option<Option<usize>> {
        Some(self.clips.cutter.sampling.length)
    }

    fn has_video(&self) -> bool {
        true
    }

    fn schema(&self) -> Schema {
        self.list.schema()
    }

    fn remotes(&self) -> Vec<&RemoteConfig> {
        self.list.remotes()
    }
}

impl DatasetConfig for VideoConfig {
    fn list(&self, inputs: ListingInputs) -> Result<GroupedDataset> {
        let path = inputs.require_path()?;
        let videos = find(path, &self.list, inputs.memory)?;
        let fixed_count = self.clips.cutter.sampling.fixed_count().filter(|_| !self.counts_at_start);
        let video_set = video::open(&videos, self.pixels, self.clips.limits, fixed_count.is_none())?;
        self.clips.list(shown(path).as_ref(), videos, video_set, fixed_count).map(GroupedDataset::whole)
    }

    fn ordered(&self, path: Option<&Path>) -> OrderedBy {
        if path.is_some_and(|path| is_url(path) && !is_list(path)) {
            OrderedBy::Sorting
        } else {
            ordered(path)
        }
    }
}

/// The name of the file at a path or URL, without any query.
fn file_name(path: &Path) -> PathBuf {
    let name = if is_url(path) {
        Path::new(&shown(path)).file_name().map(Into::into)
    } else {
        path.file_name().map(Into::into)
    };
    name.unwrap_or_default()
}

fn is_list(path: &Path) -> bool {
    let name = file_name(path);
    let extension = name.extension().unwrap_or_default();
    !path.is_dir() && LIST_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// Lists the videos at `path`, which is a video, a folder or a list. `memory` is what the buffers of downloads may take.
fn find(path: &Path, config: &ListConfig, memory: Option<u64>) -> Result<Files> {
    if is_list(path) {
        return list::read(path, config, memory);
    }
    let files = match is_url(path) {
        true if config.files.filter.is_media_name(&file_name(path)) => one_remote_file(path, config)?,
        true => folder::list(path, &config.files, memory)?,
        false if path.is_dir() => folder::scan(path, &config.files, None)?,
        false => one_file(path, config)?,
    };
    let has_column_keys =
        [&config.label, &config.start, &config.end].iter().any(|key| **key != ColumnChoice::Implied);
    if has_column_keys
        || config.label_offset != 0
        || config.root.is_some()
        || config.image.is_some()
        || !config.filter.conditions.is_empty()
    {
        return Err(error!(
            Spec,
            "`label`, `label_offset`, `root`, `image`, `start`, `end` and `where` are for a list of videos, and {} is none",
            shown(path)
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

fn one_remote_file(url: &Path, config: &ListConfig) -> Result<Files> {
    let objects = RemoteObjects::under(&remote::parent(url), &config.files.remote)?;
    let name = objects.store.decoded(&file_name(url).to_string_lossy());
    Ok(Files {
        samples: vec![(Path::new(&name).into(), -1)],
        classes: config.files.classes.clone().unwrap_or_default(),
        remote: Some(objects),
        ..Files::default()
    })
}
