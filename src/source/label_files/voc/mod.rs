//! The `voc` source: finds the images of a subset, their XML files, and the names of the classes.

mod xml;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use walkdir::WalkDir;

use self::xml::VocFormat;
use super::format::{read_set_file, read_text};
use super::{LabelFilesConfig, find_child};
use crate::base::error::{ErrorKind, Result, error};
use crate::source::classes::check_spelling;
use crate::source::file::Files;
use crate::source::groups::GroupedDataset;
use crate::source::masks::Masks;
use crate::source::media::is_hidden;

const IMAGE_FOLDERS: &[&str] = &["JPEGImages", "images", "img"];
const XML_FOLDERS: &[&str] = &["Annotations", "annotation", "labels", "xml", "xmls"];
const SUBSETS: &[&str] = &["train", "val", "valid", "validation", "test"];

/// Lists the set in the folder `path`.
pub fn read(
    path: &Path,
    config: &LabelFilesConfig,
    keeps_difficult: bool,
    masks: Option<Masks>,
) -> Result<GroupedDataset> {
    let path = path.read_dir().and_then(|_| std::path::absolute(path)).map_err(|cause| {
        error!(Source, "cannot read the folder {}: {cause}", path.display())
            .with_help("set `source.path`, or --input, to the set's folder, such as `VOCdevkit/VOC2012`")
            .with_source(cause)
    })?;
    let root = set_folder(path)?;
    let names = config.subset_names();
    // A subset is a folder above those of images and XML files, or one within each, or a list.
    let own_folder = find_child(&root, &names);
    let base = own_folder.as_ref().unwrap_or(&root);
    let images = find_child(base, IMAGE_FOLDERS).unwrap_or_else(|| base.clone());
    let annotations = find_child(base, XML_FOLDERS).unwrap_or_else(|| images.clone());
    let inner = find_child(&images, &names)
        .map(|inner| (inner, find_child(&annotations, &names).unwrap_or_else(|| annotations.clone())));
    let list = find_list(&root, &names);
    let has_parts = find_child(&root, &[SUBSETS, &["ImageSets"]].concat())
        .or_else(|| find_child(&images, SUBSETS))
        .is_some();
    if own_folder.is_none() && inner.is_none() && list.is_none() && (has_parts || config.subset.is_some()) {
        return Err(error!(
            Spec,
            "{} has neither a folder `{1}` nor `ImageSets/Main/{1}.txt`",
            root.display(),
            names[0]
        )
        .with_help(format_args!(
            "set `source.subset` to a folder, or to a list such as \"Segmentation/train\"{}",
            usual_lists(&root)
        )));
    }
    let (images, annotations) = inner.unwrap_or((images, annotations));

    let classes = config.files.classes.clone().map_or_else(|| find_classes(&root), Ok)?;
    let labels = classes.iter().cloned().zip(0..).collect();
    let mut files = Files { root, classes, masks, ..Files::default() };
    config.add_folder(&mut files, &images)?;
    files.report.notes.push(format!("images from {}", list.as_ref().unwrap_or(&images).display()));
    if let Some(list) = list.filter(|_| own_folder.is_none()) {
        keep_listed(&mut files, &images, &list)?;
    }
    config.open(files, VocFormat { images, annotations, labels, keeps_difficult }).map(GroupedDataset::whole)
}

/// The folder itself, or the one year of the challenge that lies in it.
fn set_folder(path: PathBuf) -> Result<PathBuf> {
    let path = find_child(&path, &["VOCdevkit"]).unwrap_or(path);
    let is_year = |folder: &PathBuf| {
        folder.is_dir()
            && folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"VOC20"))
    };
    let mut years = Vec::from_iter(
        path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_year),
    );
    years.sort();
    match &years[..] {
        [first, second, ..] => Err(error!(Spec, "{} and {} are two sets", first.display(), second.display())
            .with_help("set `source.path` to one of them, or make each a part of a `mix`")),
        _ => Ok(years.pop().unwrap_or(path)),
    }
}

/// The file that lists the subset's images.
fn find_list(root: &Path, names: &[&str]) -> Option<PathBuf> {
    let sets = find_child(root, &["ImageSets"]).unwrap_or_else(|| root.into());
    let folders = [find_child(&sets, &["Main"]), Some(sets.clone()), find_child(&sets, &["Segmentation"])];
    folders
        .iter()
        .flatten()
        .find_map(|folder| names.iter().find_map(|name| find_child(folder, &[&format!("{name}.txt")])))
}

/// The end of a message, with the lists in `ImageSets/Main` that are not those of one class.
fn usual_lists(root: &Path) -> String {
    let entries = root.join("ImageSets/Main").read_dir().into_iter().flatten().flatten();
    let names =
        entries.filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".txt")?.to_owned()));
    let names = BTreeSet::from_iter(names.filter(|name| !name.contains('_')));
    if names.is_empty() { String::new() } else { format!("; there are {:?}", Vec::from_iter(names)) }
}

/// The names in all XML files under `root`, sorted, so that the subsets agree on them.
fn find_classes(root: &Path) -> Result<Vec<String>> {
    let walk = WalkDir::new(root)
        .follow_links(true)
        .min_depth(1)
        .into_iter()
        .filter_entry(|entry| !is_hidden(entry.file_name()));
    let is_xml =
        |path: &PathBuf| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xml"));
    let paths = Vec::from_iter(walk.flatten().map(walkdir::DirEntry::into_path).filter(is_xml));
    // A file that is bad fails with its image, but one that is out of reach would shift the labels.
    let names_in = |path: &PathBuf| match read_text(root, path) {
        Err(outage) if outage.kind() != ErrorKind::Sample => Err(outage),
        text => Ok(BTreeSet::from_iter(xml::class_names(&text.unwrap_or_default()))),
    };
    let names = Vec::from_iter(paths.par_iter().map(names_in).try_reduce(BTreeSet::new, |a, b| Ok(&a | &b))?);
    check_spelling(&names, root.display()).map(|()| names)
}

/// Keeps the samples that `list` names, in its order. A line has a name without its extension, and in the list of one
/// class then a -1 for an image without that class.
fn keep_listed(files: &mut Files, images: &Path, list: &Path) -> Result<()> {
    let all = std::mem::take(&mut files.samples);
    let folder = images.strip_prefix(&files.root).unwrap_or(images);
    let names = |path: &Path| [path.with_extension(""), path.into()];
    let by_name: HashMap<PathBuf, _> =
        all.iter().flat_map(|sample| names(&sample.0).map(|name| (name, sample))).collect();
    let text = read_set_file(list)?.replace('\\', "/");
    for (number, line) in (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty()) {
        let find = |name: &str| by_name.get(&folder.join(name)).or_else(|| by_name.get(Path::new(name)));
        let (name, flag) =
            line.rsplit_once(char::is_whitespace).filter(|_| find(line).is_none()).unwrap_or((line, ""));
        let sample = find(name.trim_end()).ok_or_else(|| {
            error!(Source, "{}:{number}: {} has no image `{name}`", list.display(), images.display())
                .with_help("add the image, or remove the line")
        })?;
        files.samples.extend((flag != "-1").then(|| (*sample).clone()));
    }
    if files.samples.is_empty() {
        return Err(
            error!(Source, "the list {} names no images", list.display()).with_help("give one on each line")
        );
    }
    Ok(())
}
