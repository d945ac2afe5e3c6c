//! Finds the files of a `video` source.

use std::path::Path;

use crate::error::{Result, error};
use crate::source::file::{Files, Media};
use crate::source::{ListConfig, folder, list};

const VIDEOS: Media = Media {
    name: "videos",
    extensions: &[
        "mp4", "m4v", "mov", "3gp", "mkv", "webm", "avi", "ts", "mts", "m2ts", "mpg", "mpeg", "flv", "wmv",
        "asf", "ogv", "mxf", "nut", "ivf", "obu", "h264", "264", "h265", "265", "hevc", "mjpeg", "mjpg",
        "y4m",
    ],
};

const LISTS: Media = Media { name: "lists", extensions: &["txt", "csv", "tsv", "lst", "list"] };

/// `path` is a video, a folder or a list.
pub fn list(path: &Path, config: &ListConfig) -> Result<Files> {
    let files = match path {
        _ if path.is_dir() => folder::scan(path, VIDEOS, config.classes.as_deref(), None)?,
        _ if LISTS.has(path) => list::read(path, VIDEOS, config)?,
        _ => one_file(path, config)?,
    };
    if !(config.tensors.is_empty() && config.root.is_none() || LISTS.has(path)) {
        return Err(error!(
            Spec,
            "`root` and `tensors` are for a list of videos, and {} is none",
            path.display()
        )
        .with_help("remove them, or give a .csv or .txt file"));
    }
    Ok(files)
}

fn one_file(path: &Path, config: &ListConfig) -> Result<Files> {
    let absolute = path.metadata().and_then(|_| std::path::absolute(path)).map_err(|cause| {
        error!(Source, "cannot read {}: {cause}", path.display())
            .with_help("set `source.path`, or --input, to a video, a folder of them, or a list")
    })?;
    Ok(Files {
        root: absolute.with_file_name(""),
        samples: vec![(Path::new(absolute.file_name().unwrap_or_default()).into(), -1)],
        classes: config.classes.clone().unwrap_or_default(),
        columns: Vec::new(),
        masks: None,
        remote: None,
    })
}
