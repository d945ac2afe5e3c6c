//! The `coco` source: images with the boxes, keypoints and masks of a JSON file.

mod digest;
mod json;
mod listing;
mod mirror;
mod objects;
mod packed;
mod polygon;
mod segmentation;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use digest::AnnotationDigest;
use listing::{CocoListing, ListedImage};
use objects::{Categories, StoredObject};
pub use polygon::MAX_CROSSINGS;
pub use segmentation::Segmentation;

use super::declare::KindConfig;
use super::file::Files;
use super::masks::{AnnotatedPixels, Masks};
use super::report::ListingReport;
use super::side_fields::SideFields;
use super::{Dataset, DatasetFacts, LabelledImage, ReadFor, SampleStore, SourceSample};
use crate::base::error::{Result, error};
use crate::data::annotations::{AnnotationSummary, Annotations, Object};
use crate::data::schema::Schema;

/// The keys of a `coco` source.
#[derive(Clone, Default)]
pub struct CocoConfig {
    /// The JSON file.
    pub annotations: PathBuf,
    /// Keeps the objects that have `iscrowd` set.
    pub crowd: bool,
    /// Leaves out the images that have no objects.
    pub drop_empty: bool,
    /// Added to a category's id to give its label.
    pub label_offset: i64,
    pub sidecars: SideFields,
}

impl KindConfig for CocoConfig {
    fn schema(&self) -> Schema {
        self.sidecars.schema()
    }
}

/// The dataset of a `coco` source.
pub struct Coco {
    config: CocoConfig,
    files: Files,
    /// The annotations of each of `files`.
    images: Vec<ListedImage>,
    categories: Categories,
    notes: Vec<String>,
}

const FILE_HELP: &str = "set `source.annotations` to a JSON file in COCO's format, saved as UTF-8";

/// Reads the annotation file, and lists its images, which lie in `folder`.
pub fn read(folder: &Path, config: &CocoConfig, masks: Option<Masks>) -> Result<Coco> {
    let root = folder.read_dir().and_then(|_| std::path::absolute(folder)).map_err(|cause| {
        error!(Source, "cannot read the folder {}: {cause}", folder.display())
            .with_help("set `source.path`, or --input, to the folder of the images")
            .with_source(cause)
    })?;
    let file = config.annotations.display();
    let text = std::fs::read_to_string(&config.annotations).map_err(|cause| {
        error!(Source, "cannot read the annotations {file}: {cause}").with_help(FILE_HELP).with_source(cause)
    })?;
    let listing = parse(&text, config, |name| root.join(name).is_dir())?;
    if listing.images.is_empty() {
        return Err(error!(Source, "{file} lists no images").with_help(FILE_HELP));
    }

    let notes = listing.notes(config.drop_empty).iter().map(|note| format!("in {file}, {note}")).collect();
    let CocoListing { paths, images, categories, .. } = listing;
    let kept =
        paths.into_iter().zip(images).filter(|(_, image)| !config.drop_empty || !image.objects.is_empty());
    let (samples, images): (Vec<_>, Vec<_>) = kept.map(|(path, image)| ((path, -1), image)).unzip();
    if images.is_empty() {
        return Err(error!(Source, "no image in {file} has an object").with_help("set `empty = \"keep\"`"));
    }
    if let Some(masks) = &masks {
        masks.check_distinct(&root, &samples)?;
    }
    let files = Files { root, samples, classes: categories.names(), masks, ..Files::default() }
        .with_sidecars(&config.sidecars)?;
    Ok(Coco { config: config.clone(), files, images, categories, notes })
}

/// Parses an annotation file. `has_folder` tells whether the folder of images has a subfolder of some name.
fn parse(text: &str, config: &CocoConfig, has_folder: impl Fn(&str) -> bool) -> Result<CocoListing> {
    let file = config.annotations.display();
    let text = text.trim_start_matches('\u{feff}');
    let strict;
    let document = match serde_json::from_str(text) {
        Ok(document) => document,
        Err(_) => {
            strict = json::non_finite_as_null(text);
            serde_json::from_str(&strict)
                .map_err(|cause| error!(Source, "{file} is not a COCO file: {cause}").with_help(FILE_HELP))?
        }
    };
    listing::collect(document, config, has_folder).map_err(|cause| cause.context(file))
}

/// The objects of an image, in the coordinates of the upright image.
fn objects_of(
    image: &ListedImage,
    categories: &Categories,
    labelled: LabelledImage,
    with_masks: bool,
) -> Result<Vec<Object>> {
    if image.objects.is_empty() {
        return Ok(Vec::new());
    }
    let rle_size = || image.objects.iter().find_map(|object| object.segmentation.as_ref()?.size());
    let annotated = match image.size {
        Some(size) => AnnotatedPixels::find("its size in the annotation file", Some(size), labelled)?,
        None => AnnotatedPixels::find("an object's RLE", rle_size(), labelled)?,
    };
    let mut crossings_left = polygon::MAX_CROSSINGS;
    let mut objects = Vec::with_capacity(image.objects.len());
    for stored in &image.objects {
        let mut object = stored.to_object(categories);
        if with_masks {
            object.mask = stored.mask(annotated.size, &mut crossings_left)?;
        }
        object.turn(annotated.size, annotated.to_upright);
        objects.push(object);
    }
    Ok(objects)
}

/// Parses `data` as an annotation file, and draws the objects of each small image in every orientation.
#[cfg(any(fuzzing, test))]
pub fn fuzz(data: &[u8]) {
    use super::LabelsOn;
    use crate::base::geometry::{Orientation, Size};

    let Ok(text) = str::from_utf8(data) else { return };
    let Ok(listing) = parse(text, &CocoConfig { crowd: true, ..CocoConfig::default() }, |_| false) else {
        return;
    };
    listing.notes(false);
    listing.categories.names();
    for (number, image) in listing.images.iter().enumerate() {
        for object in &image.objects {
            object.add_to(&mut AnnotationDigest::default());
        }
        let stored = image.size.unwrap_or(Size::new(6, 8));
        if stored.height.max(stored.width) > 128 {
            continue;
        }
        let orientation = Orientation::from_exif(((data.len() + number) % 8 + 1) as u8);
        let labelled =
            LabelledImage { stored, orientation, labels_on: Some(LabelsOn::Stored), max_mask_bytes: 0 };
        let mut plane = vec![0; stored.area()];
        for object in objects_of(image, &listing.categories, labelled, true).unwrap_or_default() {
            if let Some(mask) = &object.mask {
                mask.paint(&mut plane, None);
            }
        }
    }
}

impl Coco {
    fn objects(&self) -> impl Iterator<Item = &StoredObject> {
        self.images.iter().flat_map(|image| &image.objects)
    }

    fn annotated(&self) -> AnnotationSummary {
        AnnotationSummary {
            boxes: true,
            most_objects: self.images.iter().map(|image| image.objects.len()).max().unwrap_or(0),
            keypoints: self.objects().map(|object| object.keypoints.len()).max().unwrap_or(0),
            object_masks: self.objects().any(|object| object.segmentation.is_some()),
            paints_zero: self.files.masks.is_none()
                && self.objects().any(|object| self.categories.label(object.category_id) == 0),
            ..self.files.facts().annotated
        }
    }

    fn annotations(&self, index: usize, labelled: LabelledImage, with_masks: bool) -> Result<Annotations> {
        let objects = objects_of(&self.images[index], &self.categories, labelled, with_masks)?;
        for object in
            objects.iter().filter(|object| object.mask.as_ref().is_some_and(|mask| mask.runs.is_empty()))
        {
            tracing::warn!(
                "the object `annotations[{}]` of {} is thinner than a pixel, so its mask is empty",
                object.record,
                self.key(index)
            );
        }
        let classes = self.files.mask(index, labelled, with_masks)?.and_then(|from_file| from_file.classes);
        Ok(Annotations { objects, classes })
    }
}

impl SampleStore for Coco {
    fn key(&self, index: usize) -> Cow<'_, str> {
        self.files.key(index)
    }

    fn read(&self, index: usize, purpose: ReadFor) -> SourceSample<'_> {
        let mut sample = self.files.read(index, purpose);
        sample.images[0].annotator = Some(Box::new(move |labelled, with_masks| {
            self.annotations(index, labelled, with_masks).map(Some)
        }));
        sample
    }
}

impl Dataset for Coco {
    fn len(&self) -> usize {
        self.files.len()
    }

    fn label(&self, index: usize) -> i64 {
        self.files.label(index)
    }

    fn facts(&self) -> DatasetFacts {
        let report = ListingReport {
            notes: [&self.notes[..], &self.files.report.notes].concat(),
            ..ListingReport::default()
        };
        DatasetFacts { annotated: self.annotated(), report, ..self.files.facts() }
    }

    fn contents(&self) -> Vec<(String, String)> {
        let mut digest = AnnotationDigest::default();
        self.categories.add_to(&mut digest);
        for image in &self.images {
            digest.count(image.objects.len());
            for object in &image.objects {
                object.add_to(&mut digest);
            }
        }
        let digest = digest.finish();
        let name = self.config.annotations.file_name().unwrap_or_default().display();
        // The first entry names the file. The second is compared also where the file has another name.
        vec![
            (format!("the annotation file {name}"), digest.clone()),
            ("the content of `source.annotations`".into(), digest),
            ("`source.crowd`".into(), self.config.crowd.to_string()),
            ("`source.label_offset`".into(), self.config.label_offset.to_string()),
        ]
    }
}
