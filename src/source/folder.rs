//! The `folder` source: lists the files under a folder, and labels each by its top-level subfolder.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use super::archive::channel;
use super::file::{Files, FilesConfig};
use super::links::LinkCounts;
use super::masks::Masks;
use super::media::{FileCounts, FileVerdict, HEAD_BYTES, is_hidden};
use super::remote::RemoteObjects;
use super::report::{ListingReport, UpgradeAdvice, UpgradeSubject};
use crate::base::error::{ErrorKind, Result, error};
use crate::base::text;

/// The numbers of class folders lie below this.
const MAX_CLASS_NUMBER: usize = 1 << 20;

/// What a folder holds, on this machine or on a server.
#[derive(Default)]
struct FolderContents {
    samples: Vec<(Box<Path>, i64)>,
    /// The NumPy files, which are the samples if there are no others.
    arrays: Vec<Box<Path>>,
    /// The names of the top-level subfolders.
    folders: Vec<OsString>,
    counts: FileCounts,
    /// The hidden files, and the hidden folders that were not entered.
    hidden: u64,
    /// Whether there is a top-level `__MACOSX`, which an earlier release counted as a class.
    has_macos_folder: bool,
}

/// Lists a folder on this machine.
pub fn scan(root: &Path, config: &FilesConfig, masks: Option<Masks>) -> Result<Files> {
    let filter = &config.filter;
    let unreadable = |path: &Path, cause: &dyn std::fmt::Display| {
        error!(Source, "cannot read the folder {}: {cause}", path.display())
    };
    root.read_dir().map_err(|cause| {
        unreadable(root, &cause)
            .with_help(format_args!("set `source.path`, or --input, to a folder of {}", filter.noun()))
            .with_source(cause)
    })?;
    // The run must not depend on where the working directory goes later.
    let absolute = std::path::absolute(root).map_err(|cause| unreadable(root, &cause).with_source(cause))?;

    // Where masks lie beside their images, only their names tell them apart.
    let masks_are_beside_images = masks.as_ref().is_some_and(|masks| masks.is_folder(root));
    let is_mask = |entry: &DirEntry| match &masks {
        Some(masks) if entry.file_type().is_dir() => masks.is_folder(entry.path()),
        Some(masks) => masks_are_beside_images && masks.has_name_of_mask(entry.path()),
        None => false,
    };
    let is_named_sample =
        |path: &Path| filter.by_name(path).is_some_and(|verdict| verdict != FileVerdict::Other);
    let mut contents = FolderContents::default();
    let mut links = LinkCounts::default();
    let mut walk = WalkDir::new(root).min_depth(1).follow_links(true).into_iter();
    while let Some(entry) = walk.next() {
        match entry {
            Ok(entry) if is_hidden(entry.file_name()) || is_mask(&entry) => {
                contents.hidden += u64::from(is_hidden(entry.file_name()));
                if entry.file_type().is_dir() {
                    contents.has_macos_folder |= entry.depth() == 1 && entry.file_name() == "__MACOSX";
                    walk.skip_current_dir();
                }
            }
            Ok(entry) if entry.file_type().is_dir() => {
                links.visit(&entry)?;
                if entry.depth() == 1 {
                    contents.folders.push(entry.file_name().into());
                }
            }
            Ok(entry) if entry.file_type().is_file() && filter.is_array(entry.path()) => {
                contents.arrays.push(entry.path().strip_prefix(root).unwrap_or(entry.path()).into());
            }
            Ok(entry) => {
                let is_file = entry.file_type().is_file();
                let verdict = if is_file { filter.classify_file(entry.path()) } else { FileVerdict::Other };
                contents.add(entry.path().strip_prefix(root).unwrap_or(entry.path()), verdict);
            }
            Err(cause) => match cause.path().unwrap_or(root) {
                path if path != root && path.file_name().is_some_and(is_hidden) => {}
                path if cause.loop_ancestor().is_some() => {
                    tracing::warn!("{} leads back to a folder above it, and is not followed", path.display());
                }
                // A broken link to an image is a sample that will fail, under `on_error`.
                path if !path.exists() && path.is_symlink() && is_named_sample(path) => {
                    contents.add(path.strip_prefix(root).unwrap_or(path), FileVerdict::Sample);
                }
                path if !path.exists() && path.is_symlink() && filter.is_array(path) => {
                    contents.arrays.push(path.strip_prefix(root).unwrap_or(path).into());
                }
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
    contents.settle_arrays();
    // Sorted by bytes, since paths compare by components, which puts `a/b` before `a-b`.
    contents.samples.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
    Ok(Files { root: absolute, masks, ..contents.into_files(&root.to_string_lossy(), config)? })
}

/// Lists a folder on a server. `memory` is what the buffers of downloads may take.
pub fn list(url: &Path, config: &FilesConfig, memory: Option<u64>) -> Result<Files> {
    let mut objects = RemoteObjects::under(url, &config.remote.within(memory))?;
    let mut contents = FolderContents::default();
    let mut files = objects.store.files(&objects.prefix)?;
    let listed = files.len();
    files.retain(|(name, _)| !name.split('/').any(|part| is_hidden(part.as_ref())));
    contents.hidden = (listed - files.len()) as u64;

    let mut by_content = classify_by_content(&objects, &files, config)?.into_iter();
    let mut array_sizes = Vec::new();
    for (name, size) in files {
        if config.filter.is_array(name.as_ref()) {
            contents.arrays.push(Path::new(&name).into());
            array_sizes.push(size);
            continue;
        }
        let verdict = config.filter.by_name(name.as_ref()).or_else(|| by_content.next());
        if contents.add(name.as_ref(), verdict.unwrap_or(FileVerdict::Sample)) {
            objects.sizes.push(size);
        }
    }
    if contents.settle_arrays() {
        objects.sizes.extend(array_sizes);
    }
    for name in objects.store.subfolders(&objects.prefix)? {
        contents.has_macos_folder |= name == "__MACOSX";
        if !is_hidden(name.as_ref()) {
            contents.folders.push(name.into());
        }
    }
    let files = contents.into_files(&objects.store.shown(&objects.prefix), config)?;
    Ok(Files { remote: Some(objects), ..files })
}

/// The verdicts on the files whose names give none, in their order. Each costs a request.
fn classify_by_content(
    objects: &RemoteObjects,
    files: &[(String, u64)],
    config: &FilesConfig,
) -> Result<Vec<FileVerdict>> {
    let without_extension =
        Vec::from_iter(files.iter().filter(|(name, _)| config.filter.by_name(name.as_ref()).is_none()));
    if without_extension.is_empty() {
        return Ok(Vec::new());
    }
    if without_extension.len() > objects.concurrency {
        tracing::info!(
            "looking into {} files without an extension; `source.extensions` spares that",
            without_extension.len()
        );
    }
    channel::map(&without_extension, objects.concurrency, |(name, size)| {
        match objects.head(name.as_ref(), *size, HEAD_BYTES) {
            Ok(head) => Ok(config.filter.by_content(&head)),
            // The file counts as a sample, and fails under `on_error` when it is read.
            Err(cause) if cause.kind() == ErrorKind::Sample => Ok(FileVerdict::Sample),
            Err(outage) => Err(outage),
        }
    })
}

impl FolderContents {
    /// Counts a file, and keeps it if it is a sample. Gives whether it is one.
    fn add(&mut self, key: &Path, verdict: FileVerdict) -> bool {
        let is_sample = self.counts.add(key, verdict);
        if is_sample {
            self.samples.push((key.into(), -1));
        }
        is_sample
    }

    /// Adds the NumPy files once all others have been added. Gives whether they are samples.
    fn settle_arrays(&mut self) -> bool {
        let are_samples = self.samples.is_empty();
        for key in std::mem::take(&mut self.arrays) {
            self.add(&key, if are_samples { FileVerdict::Sample } else { FileVerdict::Other });
        }
        are_samples
    }

    /// Checks and labels the samples. `root` is what messages call the folder.
    fn into_files(mut self, root: &str, config: &FilesConfig) -> Result<Files> {
        if self.samples.is_empty() {
            let others =
                self.counts.others().map_or(String::new(), |others| format!("; its files are {others}"));
            return Err(error!(Source, "there are no {} in the folder {root}{others}", config.filter.noun())
                .with_help(config.filter.describe()));
        }
        config.check(&self.counts, &format!("the folder {root}"))?;
        self.folders.sort_unstable();
        let of_folders = || self.folders.iter().map(|name| key(name)).collect();
        let classes: Vec<String> = match config.has_numbered_classes {
            true => self.numbered_classes(root)?,
            false => config.classes.clone().unwrap_or_else(of_folders),
        };
        self.label(root, &classes)?;
        let report = self.report(root, config, &classes);
        Ok(Files { samples: self.samples, classes, report, ..Files::default() })
    }

    /// The classes for `classes = "numbers"`: each folder's name stands at the place of its number.
    fn numbered_classes(&self, root: &str) -> Result<Vec<String>> {
        let mut by_number = BTreeMap::new();
        for name in self.folders.iter().map(|name| key(name)) {
            let number =
                name.parse::<usize>().ok().filter(|&number| number < MAX_CLASS_NUMBER).ok_or_else(|| {
                    error!(
                        Spec,
                        "the folder `{name}` in {root} is not named by a number from 0 to {}",
                        MAX_CLASS_NUMBER - 1
                    )
                    .with_help("rename it or move it away, or remove `classes = \"numbers\"`")
                })?;
            if let Some(other) = by_number.insert(number, name) {
                return Err(error!(
                    Spec,
                    "the folders `{other}` and `{}` in {root} have the same number", by_number[&number]
                )
                .with_help("join them, or rename one"));
            }
        }
        let count = by_number.last_key_value().map_or(0, |(last, _)| last + 1);
        Ok((0..count).map(|number| by_number.remove(&number).unwrap_or_else(|| number.to_string())).collect())
    }

    /// Labels each sample by the top-level folder that it lies in.
    fn label(&mut self, root: &str, classes: &[String]) -> Result<()> {
        let labels: HashMap<&str, i64> = classes.iter().map(String::as_str).zip(0..).collect();
        for (path, label) in &mut self.samples {
            // On S3, `pets//cat/1.png` gives the key `/cat/1.png`.
            let mut parts = path.iter().filter(|&part| part != "/");
            if let (Some(folder), Some(_)) = (parts.next(), parts.next()) {
                let folder = text::key(folder.as_encoded_bytes());
                *label = *labels.get(&*folder).ok_or_else(|| {
                    error!(Spec, "the folder `{folder}` in {root} is not in `source.classes`")
                        .with_help("add it to `classes`, or move it away")
                })?;
            }
        }
        Ok(())
    }

    /// The notes on what was passed over, and the advice for checkpoints of an earlier release.
    fn report(&self, root: &str, config: &FilesConfig, classes: &[String]) -> ListingReport {
        let mut report = ListingReport { notes: self.counts.notes(), upgrades: Vec::new() };
        if self.hidden > 0 {
            report.notes.push(format!("hidden files and folders, which are passed over: {}", self.hidden));
        }
        let mut is_empty = vec![true; classes.len()];
        for (_, label) in self.samples.iter().filter(|(_, label)| *label >= 0) {
            is_empty[*label as usize] = false;
        }
        if let Some(first) = is_empty.iter().position(|&is_empty| is_empty) {
            let count = is_empty.iter().filter(|&&is_empty| is_empty).count();
            report.notes.push(format!("classes without samples: {count}, such as `{}`", classes[first]));
        }

        if let Some((path, _)) =
            self.samples.iter().find(|(path, _)| !config.filter.has_common_extension(path))
        {
            let advice = format!(
                "it passed over files such as `{}` in {root}: set `extensions = {:?}`",
                key(path.as_os_str()),
                config.filter.common_extensions()
            );
            report.upgrades.push(UpgradeAdvice { subject: UpgradeSubject::Files, advice });
        }
        if self.has_macos_folder && config.classes.is_none() && !config.has_numbered_classes {
            let mut all = Vec::from_iter(classes.iter().map(String::as_str));
            all.insert(all.partition_point(|&class| class < "__MACOSX"), "__MACOSX");
            let remedy = match all.len() {
                ..=50 => format!("set `classes = {all:?}`"),
                _ => "set `classes` to the names of all the folders, `__MACOSX` too, sorted by their bytes"
                    .into(),
            };
            let advice = format!("it counted `__MACOSX` in {root} as a class: {remedy}");
            report.upgrades.push(UpgradeAdvice { subject: UpgradeSubject::Labels, advice });
        }
        report
    }
}

/// A file's name as keys and messages show it.
fn key(name: &OsStr) -> String {
    text::key(name.as_encoded_bytes()).into_owned()
}
