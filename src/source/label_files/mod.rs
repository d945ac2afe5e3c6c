//! Sets that have one file of labels for each image: `yolo` and `voc`.
//!
//! Every file is parsed at the start, which finds its faults, and again when its sample is read, which spares the memory.

mod dataset;
mod format;
pub mod voc;
pub mod yolo;

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use self::dataset::LabelledFiles;
use self::format::{FileSummary, LabelFile, LabelFormat, ends_run, read_labels};
use super::file::{Files, FilesConfig};
use super::folder;
use super::side_fields::SideFields;
use crate::base::error::{ErrorKind, Result, error};
use crate::data::annotations::AnnotationSummary;

/// The keys that `yolo` and `voc` share.
pub struct LabelFilesConfig {
    pub files: FilesConfig,
    /// `None` is `train`, or all of a set that has no parts.
    pub subset: Option<String>,
    /// Leaves out the images that have no objects.
    pub drop_empty: bool,
    pub label_offset: i64,
    pub sidecars: SideFields,
}

/// The entry of `folder` that has one of these names, in any letter case.
fn find_child(folder: &Path, names: &[&str]) -> Option<PathBuf> {
    if let Some(exact) = names.iter().map(|name| folder.join(name)).find(|path| path.exists()) {
        return Some(exact);
    }
    let entries = Vec::from_iter(folder.read_dir().ok()?.flatten().map(|entry| entry.file_name()));
    names
        .iter()
        .find_map(|name| entries.iter().find(|entry| entry.eq_ignore_ascii_case(name)))
        .map(|name| folder.join(name))
}

impl LabelFilesConfig {
    /// The names under which the subset may be found.
    fn subset_names(&self) -> Vec<&str> {
        let validation = ["val", "valid", "validation"];
        let subset = self.subset.as_deref().unwrap_or("train");
        let is_validation = validation.iter().any(|name| subset.eq_ignore_ascii_case(name));
        [subset].into_iter().chain(validation.into_iter().filter(|_| is_validation)).collect()
    }

    /// Adds the images under `folder` to `files`.
    fn add_folder(&self, files: &mut Files, folder: &Path) -> Result<()> {
        let config = FilesConfig { classes: None, has_numbered_classes: false, ..self.files.clone() };
        let found = folder::scan(folder, &config, files.masks.clone())?;
        let within = folder.strip_prefix(&files.root).unwrap_or(folder);
        files.samples.extend(found.samples.iter().map(|(path, _)| (within.join(path).into(), -1)));
        Ok(())
    }

    /// Parses the label file of each of `files`, and makes the dataset.
    fn open<F: LabelFormat>(&self, mut files: Files, format: F) -> Result<LabelledFiles<F>> {
        let summarise = |(image, _): &(Box<Path>, i64)| {
            Ok(read_labels(&format, &files.root, image)?.as_ref().map(LabelFile::summary).unwrap_or_default())
        };
        let mut summaries: Vec<Result<FileSummary>> = files.samples.par_iter().map(summarise).collect();
        let failures = Vec::from_iter(summaries.iter().filter_map(|summary| summary.as_ref().err()));
        match failures
            .iter()
            .find(|failure| self.files.ends_at_bad_sample || failure.kind() != ErrorKind::Sample)
        {
            Some(failure) => return Err(ends_run(failure)),
            None if failures.is_empty() => {}
            None => files.report.notes.push(format!(
                "{} label file(s) will fail, such as {}",
                failures.len(),
                failures[0].message()
            )),
        }
        let count =
            |has: fn(&FileSummary) -> bool| summaries.iter().flatten().filter(|summary| has(summary)).count();
        let missing = count(|summary| !summary.is_there);
        if missing == files.samples.len() {
            let first = files.root.join(&files.samples[0].0);
            return Err(error!(
                Source,
                "no image has a label file: that of {} would be {}",
                first.display(),
                format.paths(&first)[0].display()
            )
            .with_help("put the label files there; images without labels are read by a `folder` source"));
        }
        let left_out = if self.drop_empty { ", and are left out" } else { "" };
        for (count, what) in [
            (missing, "no label file, and so no object"),
            (count(|summary| summary.is_there && summary.objects == 0), "no object"),
        ] {
            files.report.notes.extend((count > 0).then(|| format!("{count} image(s) have {what}{left_out}")));
        }
        let with_polygons = count(|summary| summary.has_polygons);
        files
            .report
            .notes
            .extend((with_polygons > 0).then(|| format!("{with_polygons} image(s) have polygons")));
        if self.drop_empty {
            let all = std::mem::take(&mut files.samples).into_iter().zip(summaries);
            (files.samples, summaries) = all
                .filter(|(_, summary)| !summary.as_ref().is_ok_and(|summary| summary.objects == 0))
                .unzip();
        }
        if files.samples.is_empty() {
            return Err(error!(Source, "no image in {} has an object", files.root.display())
                .with_help("set `empty = \"keep\"`"));
        }
        let lowest = summaries
            .iter()
            .flatten()
            .filter_map(|summary| summary.lowest_class)
            .min()
            .map(|class| class + self.label_offset);
        if let Some(label @ ..0) = lowest {
            return Err(error!(Spec, "`label_offset` gives an object the label {label}")
                .with_help("raise `source.label_offset`, so that no label is below 0"));
        }
        if !files.classes.is_empty() {
            let dropped = (-self.label_offset).clamp(0, files.classes.len() as i64) as usize;
            files.classes.splice(
                ..dropped,
                std::iter::repeat_n(String::new(), self.label_offset.clamp(0, 1 << 20) as usize),
            );
        }
        let annotated = AnnotationSummary {
            boxes: true,
            most_objects: summaries
                .iter()
                .flatten()
                .map(|summary| summary.objects as usize)
                .max()
                .unwrap_or(0),
            keypoints: format.mirrored().len(),
            object_masks: summaries.iter().flatten().any(|summary| summary.has_polygons),
            class_masks: files.masks.is_some(),
            paints_zero: files.masks.is_none() && lowest == Some(0),
        };
        let checksums =
            summaries.iter().map(|summary| summary.as_ref().map_or(0, |summary| summary.checksum)).collect();
        let files = files.with_sidecars(&self.sidecars)?;
        Ok(LabelledFiles { files, format, label_offset: self.label_offset, checksums, annotated })
    }
}
