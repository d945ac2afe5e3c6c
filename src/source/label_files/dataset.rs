//! Gives a sample the objects of its label file.

use std::borrow::Cow;

use super::format::{FileObject, LabelFormat, read_labels};
use crate::base::error::{Result, error};
use crate::data::annotations::{AnnotationSummary, Annotations, Object};
use crate::source::coco::{MAX_CROSSINGS, Segmentation};
use crate::source::file::Files;
use crate::source::masks::{AnnotatedPixels, Masks};
use crate::source::report::digest;
use crate::source::{Dataset, DatasetFacts, LabelledImage, LabelsOn, ReadFor, SampleStore, SourceSample};

/// The dataset of a `yolo` or a `voc` source.
pub struct LabelledFiles<F> {
    pub files: Files,
    pub format: F,
    pub label_offset: i64,
    /// The checksum of each sample's objects at the start.
    pub checksums: Vec<u32>,
    pub annotated: AnnotationSummary,
}

impl<F: LabelFormat> LabelledFiles<F> {
    fn annotations(&self, index: usize, mut image: LabelledImage, with_masks: bool) -> Result<Annotations> {
        let path = &self.files.samples[index].0;
        let file = read_labels(&self.format, &self.files.root, path)?.unwrap_or_default();
        if file.summary().checksum != self.checksums[index] {
            return Err(error!(Sample, "its label file has changed since the start")
                .with_help("leave the data as it is during a run"));
        }
        if F::HAS_SHARES {
            image.labels_on.get_or_insert(LabelsOn::Upright);
        }
        // A mask has its image's name, in a folder of its own.
        let mask = |masks: &Masks| masks.read(path.file_name().unwrap_or_default().as_ref(), image);
        let classes = self.files.masks.as_ref().filter(|_| with_masks).map(mask).transpose()?;
        if file.objects.is_empty() {
            return Ok(Annotations { objects: Vec::new(), classes });
        }
        let annotated = AnnotatedPixels::find("its size in the label file", file.size, image)?;
        let unit = if F::HAS_SHARES {
            [annotated.size.width as f64, annotated.size.height as f64]
        } else {
            [1.0; 2]
        };
        let mirrored = std::sync::Arc::<[usize]>::from(self.format.mirrored());
        let mut crossings_left = MAX_CROSSINGS;
        let mut objects = Vec::with_capacity(file.objects.len());
        for (record, FileObject { class, bounds, keypoints, polygon }) in file.objects.into_iter().enumerate()
        {
            let polygon =
                Vec::from_iter(polygon.iter().zip(unit.iter().cycle()).map(|(share, unit)| share * unit));
            let outline = (with_masks && !polygon.is_empty()).then(|| Segmentation::of_polygons(&[polygon]));
            let mut object = Object {
                record,
                bounds: std::array::from_fn(|side| bounds[side] * unit[side % 2]),
                label: class + self.label_offset,
                keypoints: keypoints
                    .iter()
                    .map(|&[x, y, visibility]| [x * unit[0], y * unit[1], visibility])
                    .collect(),
                mirrored: mirrored.clone(),
                mask: outline.map(|outline| outline.mask(annotated.size, &mut crossings_left)).transpose()?,
            };
            object.turn(annotated.size, annotated.to_upright);
            objects.push(object);
        }
        Ok(Annotations { objects, classes })
    }
}

impl<F: LabelFormat> SampleStore for LabelledFiles<F> {
    fn key(&self, index: usize) -> Cow<'_, str> {
        self.files.key(index)
    }

    fn read(&self, index: usize, purpose: ReadFor) -> SourceSample<'_> {
        let mut sample = self.files.read(index, purpose);
        sample.images[0].annotator =
            Some(Box::new(move |image, with_masks| self.annotations(index, image, with_masks).map(Some)));
        sample
    }
}

impl<F: LabelFormat> Dataset for LabelledFiles<F> {
    fn len(&self) -> usize {
        self.files.len()
    }

    fn label(&self, index: usize) -> i64 {
        self.files.label(index)
    }

    fn facts(&self) -> DatasetFacts {
        DatasetFacts { annotated: self.annotated, ..self.files.facts() }
    }

    fn contents(&self) -> Vec<(String, String)> {
        vec![
            (
                "the content of the label files".into(),
                digest([bytemuck::cast_slice::<u32, u8>(&self.checksums)]),
            ),
            ("the list of classes".into(), digest(&self.files.classes)),
            ("`source.label_offset`".into(), self.label_offset.to_string()),
        ]
    }
}
