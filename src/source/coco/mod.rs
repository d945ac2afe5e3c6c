//! The `coco` source: images with the boxes, keypoints and masks of a JSON file.

mod json;
mod mirror;
mod objects;
mod packed;
mod polygon;
mod shape;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use json::{Document, Number};
use objects::{Categories, Stored};

use super::file::Files;
use super::masks::{Masks, check_size};
use super::{Dataset, LabelledImage, Opened};
use crate::error::{Result, error};
use crate::geometry::Size;
use crate::plan::annotations::{Annotated, Annotations};

pub struct CocoConfig {
    pub annotations: PathBuf,
    pub crowd: bool,
    /// Leaves out the images that have no objects.
    pub drop_empty: bool,
}

pub struct Coco {
    files: Files,
    images: Vec<Image>,
    categories: Categories,
}

struct Image {
    /// What the file says, if it does.
    size: Option<Size>,
    objects: Vec<Stored>,
}

pub fn read(folder: &Path, config: &CocoConfig, masks: Option<Masks>) -> Result<Coco> {
    let root = folder.read_dir().and_then(|_| std::path::absolute(folder)).map_err(|cause| {
        error!(Source, "cannot read the folder {}: {cause}", folder.display())
            .with_help("set `source.path`, or --input, to the folder of the images")
    })?;
    let file = config.annotations.display();
    let help = "set `source.annotations` to a JSON file in COCO's format, saved as UTF-8";
    let text = std::fs::read_to_string(&config.annotations)
        .map_err(|cause| error!(Source, "cannot read the annotations {file}: {cause}").with_help(help))?;
    let document: Document = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|cause| error!(Source, "{file} is not a COCO file: {cause}").with_help(help))?;
    let (mut images, categories) = collect(document, config.crowd).map_err(|cause| cause.context(&file))?;

    if images.is_empty() {
        return Err(error!(Source, "{file} lists no images").with_help(help));
    }
    images.retain(|(_, image)| !(config.drop_empty && image.objects.is_empty()));
    if images.is_empty() {
        return Err(error!(Source, "no image in {file} has an object").with_help("set `empty = \"keep\"`"));
    }
    let (samples, images) = images.into_iter().map(|(path, image)| ((path, -1), image)).unzip();
    let files = Files { root, samples, classes: categories.names(), masks, ..Files::default() };
    Ok(Coco { files, images, categories })
}

type Listing = Vec<(Box<Path>, Image)>;

fn collect(document: Document, crowd: bool) -> Result<(Listing, Categories)> {
    let mut categories = Categories::default();
    json::each("categories", &document.categories.unwrap_or_default(), |category| categories.add(category))?;

    let (mut images, mut places) = (Listing::new(), HashMap::new());
    json::each("images", &document.images, |image: json::Image| {
        if let Some(other) = places.insert(image.id, images.len()) {
            return Err(error!(
                Source,
                "`{}` has the same id as `{}`",
                image.file_name,
                images[other].0.display()
            )
            .with_help("give each image its own"));
        }
        let size =
            side(image.height)?.zip(side(image.width)?).map(|(height, width)| Size::new(height, width));
        // Files written on Windows part folders with backslashes.
        let path = PathBuf::from(image.file_name.replace('\\', "/"));
        images.push((path.into(), Image { size, objects: Vec::new() }));
        Ok(())
    })?;

    json::each("annotations", &document.annotations.unwrap_or_default(), |annotation: json::Annotation| {
        let place = *places.get(&annotation.image_id).ok_or_else(|| {
            error!(Source, "no image has the id {}", annotation.image_id)
                .with_help("correct `image_id`, or remove the annotation")
        })?;
        if crowd || annotation.iscrowd.is_none_or(|flag| flag.0 == 0.0) {
            images[place].1.objects.push(Stored::new(annotation, &categories)?);
        }
        Ok(())
    })?;
    images.iter_mut().for_each(|(_, image)| image.objects.shrink_to_fit());
    Ok((images, categories))
}

/// Tools that do not know an image's size write 0.
fn side(side: Option<Number>) -> Result<Option<usize>> {
    let Some(side) = side.filter(|side| side.0 != 0.0) else { return Ok(None) };
    side.whole().and_then(|side| side.try_into().ok()).map(Some).ok_or_else(|| {
        error!(Source, "a side of the image is {}", side.0).with_help("give `width` and `height` in pixels")
    })
}

impl Dataset for Coco {
    fn len(&self) -> usize {
        self.files.len()
    }

    fn key(&self, index: usize) -> Cow<'_, str> {
        self.files.key(index)
    }

    fn label(&self, index: usize) -> i64 {
        self.files.label(index)
    }

    fn classes(&self) -> Vec<String> {
        self.files.classes()
    }

    fn open(&self, index: usize, image: usize) -> Result<Opened<'_>> {
        self.files.open(index, image)
    }

    fn annotated(&self) -> Annotated {
        let objects = || self.images.iter().flat_map(|image| &image.objects);
        Annotated {
            boxes: true,
            most_objects: self.images.iter().map(|image| image.objects.len()).max().unwrap_or(0),
            keypoints: objects().map(|object| object.keypoints.len()).max().unwrap_or(0),
            object_masks: objects().any(|object| object.shape.is_some()),
            ..self.files.annotated()
        }
    }

    fn annotations(
        &self,
        index: usize,
        image: usize,
        labelled: LabelledImage,
        masks: bool,
    ) -> Result<Option<Annotations>> {
        let upright = labelled.upright();
        let Image { size, objects } = &self.images[index];
        size.map_or(Ok(()), |size| check_size("its size in the annotation file", size, upright))?;
        let objects = objects.iter().map(|object| object.object(&self.categories, upright, masks));
        let objects = objects.collect::<Result<_>>()?;
        let classes = self.files.annotations(index, image, labelled, masks)?.and_then(|found| found.classes);
        Ok(Some(Annotations { objects, classes }))
    }
}
