//! The `folder` source.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::file::{Files, IMAGES, Media, is_image};
use super::masks::Masks;
use super::remote::{Objects, RemoteConfig};
use crate::error::{Result, error};

pub fn scan(root: &Path, media: Media, classes: Option<&[String]>, masks: Option<Masks>) -> Result<Files> {
    let unreadable = |path: &Path, cause: &dyn std::fmt::Display| {
        error!(Source, "cannot read the folder {}: {cause}", path.display())
    };
    root.read_dir().map_err(|cause| {
        unreadable(root, &cause)
            .with_help(format_args!("set `source.path`, or --input, to a folder of {}", media.name))
    })?;
    // The run must not depend on where the working directory goes later.
    let absolute = std::path::absolute(root).map_err(|cause| unreadable(root, &cause))?;

    let mut samples: Vec<(Box<Path>, i64)> = Vec::new();
    let mut folders: Vec<OsString> = Vec::new();
    let visible =
        |path: &Path| !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let mut add = |path: &Path| samples.push((path.strip_prefix(root).unwrap_or(path).into(), -1));
    // Where masks lie beside their images, only their names tell them apart.
    let beside = masks.as_ref().is_some_and(|masks| masks.is_folder(root));
    let is_mask = |entry: &DirEntry| match &masks {
        Some(masks) if entry.file_type().is_dir() => masks.is_folder(entry.path()),
        Some(masks) => beside && masks.has_name_of_mask(entry.path()),
        None => false,
    };
    let walk = WalkDir::new(root).min_depth(1).follow_links(true).into_iter();
    for entry in walk.filter_entry(|entry| visible(entry.path()) && !is_mask(entry)) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && media.has(entry.path()) => add(entry.path()),
            Ok(entry) if entry.file_type().is_dir() && entry.depth() == 1 => {
                folders.push(entry.file_name().into())
            }
            Ok(_) => {}
            Err(cause) => match cause.path().unwrap_or(root) {
                path if path != root && !visible(path) => {}
                path if cause.loop_ancestor().is_some() => {
                    tracing::warn!("{} leads back to a folder above it, and is not followed", path.display());
                }
                // A broken link to an image is a sample that will fail, under `on_error`.
                path if !path.exists() && path.is_symlink() && media.has(path) => add(path),
                path if !path.exists() && path.is_symlink() => {
                    tracing::warn!("the link {} leads nowhere, and is left out", path.display());
                }
                path => {
                    let cause = cause.io_error().map_or_else(|| cause.to_string(), ToString::to_string);
                    return Err(unreadable(path, &cause).with_help("make it readable, or move it away"));
                }
            },
        }
    }
    // By bytes: paths compare by components, which puts `a/b` before `a-b`.
    samples.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
    let classes = label(&root.to_string_lossy(), media, &mut samples, folders, classes)?;
    Ok(Files { root: absolute, samples, classes, columns: Vec::new(), masks, remote: None })
}

/// The same for a folder on a server.
pub fn list(url: &Path, classes: Option<&[String]>, config: &RemoteConfig) -> Result<Files> {
    let mut objects = Objects::under(url, config)?;
    let Objects { store, prefix, sizes, .. } = &mut objects;
    let visible = |path: &str| {
        let key = path.strip_prefix(prefix.as_str())?.trim_start_matches('/');
        key.split('/').all(|name| !name.starts_with('.')).then(|| PathBuf::from(key))
    };
    let mut samples = Vec::new();
    for (path, size) in store.list(prefix)? {
        if let Some(key) = visible(&path).filter(|key| is_image(key)) {
            samples.push((key.into(), -1));
            sizes.push(size);
        }
    }
    let folders = store.folders(prefix)?.iter().filter_map(|path| Some(visible(path)?.into())).collect();
    let classes = label(&store.shown(prefix), IMAGES, &mut samples, folders, classes)?;
    Ok(Files {
        root: PathBuf::new(),
        samples,
        classes,
        columns: Vec::new(),
        masks: None,
        remote: Some(objects),
    })
}

/// Labels each sample by the top-level folder that it lies in, and gives the classes.
fn label(
    root: &str,
    media: Media,
    samples: &mut [(Box<Path>, i64)],
    mut folders: Vec<OsString>,
    classes: Option<&[String]>,
) -> Result<Vec<String>> {
    if samples.is_empty() {
        return Err(error!(Source, "there are no {} in the folder {root}", media.name)
            .with_help(format_args!("files count if their names end in .{}", media.extensions.join(", ."))));
    }
    folders.sort_unstable();
    if let Some(classes) = classes {
        folders = classes.iter().map(OsString::from).collect();
    }

    let labels: HashMap<&OsStr, i64> = folders.iter().map(OsString::as_os_str).zip(0..).collect();
    for (path, label) in samples {
        let mut parts = path.iter();
        if let (Some(folder), Some(_)) = (parts.next(), parts.next()) {
            *label = *labels.get(folder).ok_or_else(|| {
                error!(Spec, "the folder `{}` in {root} is not in `source.classes`", folder.display())
                    .with_help("add it to `classes`, or move it away")
            })?;
        }
    }
    Ok(folders.iter().map(|name| name.to_string_lossy().into_owned()).collect())
}
