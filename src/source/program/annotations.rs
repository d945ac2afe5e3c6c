//! The objects and masks that a program gives with a sample.

use super::Declared;
use crate::base::error::{Result, error};
use crate::base::geometry::Size;
use crate::data::annotations::{Annotations, ClassMask, ClassSet, Mask, MaskRun, Object};
use crate::data::boxes::BoxFormat;
use crate::source::LabelledImage;
use crate::source::coco::{MAX_CROSSINGS, Segmentation};
use crate::source::masks::AnnotatedPixels;

/// A mask has classes below this, as a PNG of 16 bits does.
const MAX_CLASSES: u32 = 1 << 16;

/// One object in the image of an [`IndexedSample`](crate::IndexedSample).
#[derive(Clone, Debug)]
#[must_use]
pub struct SampleObject {
    label: i64,
    numbers: [f64; 4],
    format: BoxFormat,
    keypoints: Vec<[f64; 3]>,
    polygons: Vec<Vec<f64>>,
    mask: Option<GivenMask>,
}

impl SampleObject {
    /// An object with its label, and the four numbers of its box.
    pub fn new(label: i64, numbers: [f64; 4], format: BoxFormat) -> Self {
        Self { label, numbers, format, keypoints: Vec::new(), polygons: Vec::new(), mask: None }
    }

    /// Sets the x and y in pixels, and the visibility, of each keypoint. That is 0 for one that is not marked.
    pub fn keypoints(self, keypoints: impl IntoIterator<Item = [f64; 3]>) -> Self {
        Self { keypoints: keypoints.into_iter().collect(), ..self }
    }

    /// Adds a polygon to the object's outline. Its corners are x and y in pixels.
    pub fn polygon(mut self, corners: impl IntoIterator<Item = [f64; 2]>) -> Self {
        self.polygons.push(corners.into_iter().flatten().collect());
        self
    }

    /// Says for each pixel of the image, row after row, whether it shows the object. `size` is `[height, width]`.
    pub fn mask(self, pixels: impl IntoIterator<Item = bool>, size: [usize; 2]) -> Self {
        Self { mask: Some(runs_of(pixels.into_iter().map(u32::from), size)), ..self }
    }
}

/// A mask whose size has not been checked.
#[derive(Clone, Debug)]
pub struct GivenMask {
    size: Size,
    /// How many values were given.
    pixels: usize,
    runs: Vec<MaskRun>,
}

pub fn runs_of(values: impl IntoIterator<Item = u32>, [height, width]: [usize; 2]) -> GivenMask {
    let mut mask = GivenMask { size: Size::new(height, width), pixels: 0, runs: Vec::new() };
    let mut previous = 0;
    for value in values {
        match mask.runs.last_mut() {
            _ if value == 0 => {}
            Some(run) if value == previous && run.len < u32::MAX => run.len += 1,
            _ => mask.runs.push(MaskRun { start: mask.pixels, len: 1, value }),
        }
        previous = value;
        mask.pixels += 1;
    }
    mask
}

impl GivenMask {
    /// The mask on the `annotated` pixels, which it must cover.
    fn checked(&self, annotated: Size) -> Result<Mask> {
        if self.size != annotated || self.pixels != annotated.area() {
            return Err(error!(
                Sample,
                "a mask is {} and has {} values, but the image is {annotated}", self.size, self.pixels
            )
            .with_help("give each mask the size of its image"));
        }
        Ok(Mask { size: self.size, by_columns: false, runs: self.runs.clone() })
    }
}

/// All that a program has said of one image's contents.
#[derive(Clone, Default)]
pub struct GivenAnnotations {
    pub objects: Vec<SampleObject>,
    pub classes: Option<GivenMask>,
}

impl GivenAnnotations {
    /// Checks the annotations, and moves them to the upright image.
    pub fn upright(
        &self,
        declared: &Declared,
        image: LabelledImage,
        with_masks: bool,
    ) -> Result<Annotations> {
        let wants_classes = with_masks && declared.annotated.class_masks;
        if self.objects.is_empty() && !wants_classes {
            return Ok(Annotations::default());
        }
        let any_mask =
            self.classes.as_ref().or_else(|| self.objects.iter().find_map(|object| object.mask.as_ref()));
        let annotated = AnnotatedPixels::find("its mask", any_mask.map(|mask| mask.size), image)?;
        let mut crossings_left = MAX_CROSSINGS;
        let mut objects = Vec::with_capacity(self.objects.len());
        for (record, given) in self.objects.iter().enumerate() {
            let mut object = given.checked(record, declared, annotated.size)?;
            object.mask = match &given.mask {
                Some(mask) if with_masks => Some(mask.checked(annotated.size)?),
                None if with_masks && !given.polygons.is_empty() => Some(
                    Segmentation::of_polygons(&given.polygons).mask(annotated.size, &mut crossings_left)?,
                ),
                _ => None,
            };
            object.turn(annotated.size, annotated.to_upright);
            objects.push(object);
        }
        Ok(Annotations { objects, classes: wants_classes.then(|| self.class_mask(annotated)).transpose()? })
    }

    fn class_mask(&self, annotated: AnnotatedPixels) -> Result<ClassMask> {
        let given = self
            .classes
            .as_ref()
            .ok_or_else(|| error!(Sample, "it has no mask").with_help("give every sample one"))?;
        let mut mask = given.checked(annotated.size)?;
        let mut classes = ClassSet::default();
        for &MaskRun { value, .. } in &mask.runs {
            if value >= MAX_CLASSES {
                return Err(error!(Sample, "its mask has the class {}", value as i32).with_help(
                    format_args!(
                        "give classes from 0 to {}, and a value such as 255 to pixels that are to be ignored",
                        MAX_CLASSES - 1
                    ),
                ));
            }
            classes.insert(value);
        }
        mask.turn(annotated.to_upright);
        Ok(ClassMask { mask, classes, reread: None })
    }
}

impl SampleObject {
    /// The object with this number in an image of `size`, without its mask.
    fn checked(&self, record: usize, declared: &Declared, size: Size) -> Result<Object> {
        let Self { label, numbers, format, .. } = *self;
        let bounds @ [left, top, right, bottom] = format.to_corners(numbers, size);
        let is_in_range = |number: &f64| number.abs() <= 1e15;
        let is_in_pixels = format == BoxFormat::CxcywhNormalized && numbers.iter().any(|&share| share > 2.0);
        let is_in_shares = format != BoxFormat::CxcywhNormalized
            && numbers.iter().all(|number| number.abs() <= 1.0)
            && numbers.iter().any(|number| number.fract() != 0.0);
        if !bounds.iter().all(is_in_range) || right < left || bottom < top || is_in_pixels || is_in_shares {
            return Err(error!(Sample, "{numbers:?} is no box in the format \"{format}\"")
                .with_help("correct the box, or say which format the boxes have"));
        }
        let count = declared.mirrored.len();
        if self.keypoints.len() != count {
            return Err(error!(
                Sample,
                "an object has {} keypoints, but the source declares {count}",
                self.keypoints.len()
            )
            .with_help("give every object all of them, with a visibility of 0 for one that is not marked"));
        }
        let keypoints = self
            .keypoints
            .iter()
            .map(|point| if point.iter().all(is_in_range) { *point } else { [0.0; 3] })
            .collect();
        Ok(Object { record, bounds, label, keypoints, mirrored: declared.mirrored.clone(), mask: None })
    }
}
