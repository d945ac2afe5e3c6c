//! Finds the files of a `video` source.

use std::path::Path;

use crate::base::error::{Result, error};
use crate::source::file::Files;
use crate::source::{LabelColumn, ListConfig, folder, list};

const LIST_EXTENSIONS: [&str; 5] = ["txt", "csv", "tsv", "lst", "list"];

/// `path` is a video, a folder or a list.
pub fn list(path: &Path, config: &ListConfig) -> Result<Files> {
    let extension = path.extension().unwrap_or_default();
    if !path.is_dir() && LIST_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
        return list::read(path, config, None);
    }
    let files =
        if path.is_dir() { folder::scan(path, &config.files, None)? } else { one_file(path, config)? };
    let has_label_keys = config.label != LabelColumn::Implied || config.label_offset != 0;
    if has_label_keys || !config.tensors.is_empty() || config.root.is_some() {
        return Err(error!(
            Spec,
            "`label`, `label_offset`, `root` and `tensors` are for a list of videos, and {} is none",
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
            .with_source(cause)
    })?;
    Ok(Files {
        root: absolute.with_file_name(""),
        samples: vec![(Path::new(absolute.file_name().unwrap_or_default()).into(), -1)],
        classes: config.files.classes.clone().unwrap_or_default(),
        ..Files::default()
    })
}
