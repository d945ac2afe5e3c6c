//! The `yolo` source: finds the images of a subset, and the names of the classes.

mod description;
mod lines;

use std::path::{Path, PathBuf};

use self::description::SetDescription;
use self::lines::YoloFormat;
use super::format::{LabelFormat, read_set_file};
use super::{LabelFilesConfig, find_child};
use crate::base::error::{Result, error};
use crate::source::classes::check_same_order;
use crate::source::file::Files;
use crate::source::groups::GroupedDataset;
use crate::source::masks::Masks;

const HELP: &str = "set `source.path`, or --input, to the set's `data.yaml`, or to its folder";

/// Lists the set that `path` describes or holds.
pub fn read(path: &Path, config: &LabelFilesConfig, masks: Option<Masks>) -> Result<GroupedDataset> {
    let path = path.metadata().and_then(|_| std::path::absolute(path)).map_err(|cause| {
        error!(Source, "cannot read {}: {cause}", path.display()).with_help(HELP).with_source(cause)
    })?;
    let description = if path.is_dir() { find_description(&path)? } else { Some(path.clone()) };
    let description = description.as_deref().map(SetDescription::read).transpose()?;
    let (root, entries) = match &description {
        Some(description) => description.subset(&config.subset_names())?,
        None => (path.clone(), vec![find_subset(&path, config)?]),
    };
    let named =
        description.as_ref().map_or_else(|| listed_classes(&root, &entries[0]), SetDescription::classes)?;
    let format =
        description.map_or(Ok(YoloFormat::default()), |description| description.format(named.len()))?;
    check_same_order(config.files.classes.as_deref().unwrap_or_default(), &named)?;
    let classes = config.files.classes.clone().unwrap_or(named);
    let format =
        YoloFormat { classes: Some(classes.len()).filter(|&count| count > 0).or(format.classes), ..format };

    let mut files = Files { root, classes, masks, ..Files::default() };
    for entry in &entries {
        if entry.is_dir() {
            config.add_folder(&mut files, entry)?;
        } else {
            add_listed(&mut files, entry)?;
        }
        files.report.notes.push(format!("images from {}", entry.display()));
    }
    if format.mirrored().len() > 1 && format.mirrored().is_sorted() {
        files.report.notes.push("the set has no `flip_idx`, so a flip exchanges no keypoints".into());
    }
    config.open(files, format).map(GroupedDataset::whole)
}

/// The YAML file in a set's folder: the one with a usual name, or else the only one.
fn find_description(folder: &Path) -> Result<Option<PathBuf>> {
    if let Some(usual) = find_child(folder, &["data.yaml", "dataset.yaml", "data.yml", "dataset.yml"]) {
        return Ok(Some(usual));
    }
    let is_yaml = |path: &PathBuf| {
        path.extension()
            .is_some_and(|extension| ["yaml", "yml"].iter().any(|yaml| extension.eq_ignore_ascii_case(yaml)))
    };
    let mut all = Vec::from_iter(
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_yaml),
    );
    if all.len() > 1 {
        return Err(error!(Source, "{} has {} YAML files", folder.display(), all.len())
            .with_help("set `source.path`, or --input, to the one that describes the set"));
    }
    Ok(all.pop())
}

/// The images of the subset, in a set that has no YAML file.
fn find_subset(root: &Path, config: &LabelFilesConfig) -> Result<PathBuf> {
    let names = config.subset_names();
    let images_in = |folder: PathBuf| find_child(&folder, &["images"]).unwrap_or(folder);
    let images = images_in(root.into());
    let find = |names: &[&str]| find_child(&images, names).or_else(|| find_child(root, names).map(images_in));
    let list = || names.iter().find_map(|name| find_child(root, &[&format!("{name}.txt")]));
    let has_parts = || find(&["train", "val", "valid", "validation", "test"]).is_some();
    find(&names)
        .or_else(list)
        .or_else(|| (config.subset.is_none() && !has_parts()).then(|| images.clone()))
        .ok_or_else(|| {
            error!(
                Source,
                "{} has no `data.yaml`, and neither `images/{1}` nor `{1}/images`",
                root.display(),
                names[0]
            )
            .with_help(format_args!("correct `source.subset`, or {HELP}"))
        })
}

/// The classes in the file that labelling tools and Darknet write, one on each line.
fn listed_classes(root: &Path, images: &Path) -> Result<Vec<String>> {
    let in_folder =
        |folder: &Path| find_child(folder, &["classes.txt", "obj.names", "classes.names", "_darknet.labels"]);
    let file =
        in_folder(root).or_else(|| in_folder(images)).or_else(|| in_folder(&find_child(root, &["labels"])?));
    let text = file.as_deref().map(read_set_file).transpose()?.unwrap_or_default();
    Ok(text.lines().map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect())
}

/// Adds the images that a file lists. Their paths start from its own folder or from the set's, maybe after folders that
/// are not there, such as CVAT's `data/`.
fn add_listed(files: &mut Files, list: &Path) -> Result<()> {
    let text = read_set_file(list)?.replace('\\', "/");
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty()).peekable();
    let first = *lines.peek().ok_or_else(|| {
        error!(Source, "the list {} names no images", list.display()).with_help("give one on each line")
    })?;
    let folder = list.parent().unwrap_or(&files.root);
    let bases = [folder, &files.root, files.root.parent().unwrap_or(folder)];
    let locate = |line: &str, (skipped, base): (usize, &Path)| {
        base.join(PathBuf::from_iter(Path::new(line).components().skip(skipped)))
    };
    let mut ways =
        (0..Path::new(first).components().count()).flat_map(|skipped| bases.map(|base| (skipped, base)));
    let way = ways.find(|&way| locate(first, way).is_file()).ok_or_else(|| {
        error!(Source, "the list {} names `{first}`, which is not there", list.display())
            .with_help("give paths that start from the list's folder")
    })?;
    let key = |line: &str| {
        let path = PathBuf::from_iter(locate(line, way).components());
        (path.strip_prefix(&files.root).unwrap_or(&path).into(), -1)
    };
    let samples = Vec::from_iter(lines.map(key));
    files.samples.extend(samples);
    Ok(())
}
