//! Gathers the records of a COCO file by image.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::CocoConfig;
use super::json::{self, Document, Number};
use super::objects::{Categories, StoredObject};
use crate::base::error::{Result, error};
use crate::base::geometry::Size;

/// The checked content of a COCO file.
pub struct CocoListing {
    /// Each image's path within the folder of images, in the file's order.
    pub paths: Vec<Box<Path>>,
    pub images: Vec<ListedImage>,
    pub categories: Categories,
    /// The objects that are left out because `iscrowd` is set.
    pub crowds: usize,
}

/// What a COCO file says of one image.
pub struct ListedImage {
    /// The size that the file gives, if it does.
    pub size: Option<Size>,
    pub objects: Vec<StoredObject>,
}

/// Checks the records, and gathers the objects by image. `has_folder` tells whether the folder of images has a
/// subfolder of some name.
pub fn collect(
    document: Document,
    config: &CocoConfig,
    has_folder: impl Fn(&str) -> bool,
) -> Result<CocoListing> {
    let mut categories = Categories::new(config.label_offset);
    json::for_each_record("categories", &document.categories.unwrap_or_default(), |_, category| {
        categories.add(category)
    })?;

    let mut paths = Vec::<Box<Path>>::new();
    let mut images = Vec::new();
    let mut index_by_id = HashMap::new();
    let mut known_folders = HashMap::new();
    json::for_each_record("images", &document.images, |index, image: json::ImageRecord| {
        let path = path_of(&image, |folder| {
            *known_folders.entry(folder.to_owned()).or_insert_with(|| has_folder(folder))
        })?;
        if let Some(other) = index_by_id.insert(image.id, index) {
            return Err(error!(
                Source,
                "`{}` has the same id as `{}`",
                path.display(),
                paths[other].display()
            )
            .with_help("give each image its own"));
        }
        let size =
            side(image.height)?.zip(side(image.width)?).map(|(height, width)| Size::new(height, width));
        paths.push(path.into());
        images.push(ListedImage { size, objects: Vec::new() });
        Ok(())
    })?;

    let mut crowds = 0;
    json::for_each_record(
        "annotations",
        &document.annotations.unwrap_or_default(),
        |record, annotation: json::AnnotationRecord| {
            let index = *index_by_id.get(&annotation.image_id).ok_or_else(|| {
                error!(Source, "no image has the id {}", annotation.image_id)
                    .with_help("correct `image_id`, or remove the annotation")
            })?;
            if config.crowd || annotation.iscrowd.is_none_or(|flag| flag.0 == 0.0) {
                images[index].objects.push(StoredObject::new(record, annotation, &categories)?);
            } else {
                crowds += 1;
            }
            Ok(())
        },
    )?;
    for image in &mut images {
        image.objects.shrink_to_fit();
    }
    Ok(CocoListing { paths, images, categories, crowds })
}

/// An image's path within the folder of images.
fn path_of(image: &json::ImageRecord, mut has_folder: impl FnMut(&str) -> bool) -> Result<PathBuf> {
    if let Some(name) = &image.file_name {
        // Files written on Windows separate folders with backslashes.
        return Ok(name.replace('\\', "/").into());
    }
    // LVIS has only a URL, which ends as in `val2017/000000397133.jpg`. One file draws on several such folders.
    let Some(url) = image.coco_url.as_ref().and_then(|url| url.as_str()) else {
        return Err(error!(Source, "it has neither `file_name` nor `coco_url`")
            .with_help("give its path within the folder of images as `file_name`"));
    };
    let mut parts = url.split(['?', '#']).next().unwrap_or(url).rsplit('/');
    let name = parts.next().unwrap_or_default();
    Ok(match parts.next() {
        Some(folder) if has_folder(folder) => Path::new(folder).join(name),
        _ => name.into(),
    })
}

/// An image's height or width. `None` also for 0, which tools write that do not know the size.
fn side(side: Option<Number>) -> Result<Option<usize>> {
    let Some(side) = side.filter(|side| side.0 != 0.0) else { return Ok(None) };
    side.whole().and_then(|side| side.try_into().ok()).map(Some).ok_or_else(|| {
        error!(Source, "a side of the image is {}", side.0).with_help("give `width` and `height` in pixels")
    })
}

impl CocoListing {
    /// Notes that count what the file holds but batches will not, or not as its author may expect.
    pub fn notes(&self, drop_empty: bool) -> Vec<String> {
        let objects =
            || self.images.iter().flat_map(|image| image.objects.iter().map(move |object| (image, object)));
        let empty = self.images.iter().filter(|image| image.objects.is_empty()).count();
        let distinct_paths = HashSet::<&Box<Path>>::from_iter(&self.paths).len();
        let counts = [
            (self.crowds, "object(s) with `iscrowd` are left out; `crowd = true` keeps them"),
            (
                objects().filter(|(image, object)| !object.has_area(image.size)).count(),
                "box(es) have no area within their image, and are left out",
            ),
            (
                objects().filter(|(_, object)| object.has_unpaired_keypoints(&self.categories)).count(),
                "object(s) have keypoints that their category does not name as left and right, so a flip \
                 exchanges none",
            ),
            (
                empty,
                if drop_empty {
                    "image(s) have no object, and are left out"
                } else {
                    "image(s) have no object"
                },
            ),
            (
                self.paths.len() - distinct_paths,
                "image(s) repeat the path of an earlier one, and are samples of their own with their own objects",
            ),
        ];
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).collect()
    }
}
