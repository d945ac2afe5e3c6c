//! What a source knows about the contents of one image. Coordinates are those of the upright image.

use std::ops::Range;
use std::sync::Arc;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::geometry::{Orientation, Size};

/// One image's objects and class mask.
#[derive(Debug, Default)]
pub struct Annotations {
    pub objects: Vec<Object>,
    /// The class of each pixel. Without it, the objects' masks are painted with their labels, in order.
    pub classes: Option<ClassMask>,
}

/// One annotated object: its box, label, keypoints and mask.
#[derive(Debug)]
pub struct Object {
    /// The object's index among all objects of the annotation file, for messages.
    pub record: usize,
    /// Left, top, right and bottom.
    pub bounds: [f64; 4],
    pub label: i64,
    /// Each keypoint has x, y and COCO's visibility, which is 0 for a point that is not marked.
    pub keypoints: Vec<[f64; 3]>,
    /// For each keypoint, the one whose place it takes in a mirror image.
    pub mirrored: Arc<[usize]>,
    /// `None` if masks were not asked for, or the object has no outline that can be drawn.
    pub mask: Option<Mask>,
}

/// A value for each pixel, as the runs that are not 0.
#[derive(Debug)]
pub struct Mask {
    pub size: Size,
    /// Whether pixels are numbered in column-major order, and not line by line.
    pub by_columns: bool,
    /// The runs lie within the mask, and may overlap where their values agree.
    pub runs: Vec<MaskRun>,
}

/// The class of each pixel, from a file.
pub struct ClassMask {
    /// The mask has no runs if `reread` is set.
    pub mask: Mask,
    /// The classes that occur in the mask, apart from 0.
    pub classes: ClassSet,
    /// Set for a mask whose runs would take too much memory to keep.
    pub reread: Option<Box<RereadMask>>,
}

/// Reads a mask again, and gives a function its runs, a few at a time.
type RereadMask = dyn Fn(&mut dyn FnMut(&Mask)) -> Result<()> + Send + Sync;

impl ClassMask {
    /// Gives `visit` all the runs, in one part or several. May block.
    pub fn for_each_part(&self, visit: &mut dyn FnMut(&Mask)) -> Result<()> {
        visit(&self.mask);
        self.reread.as_ref().map_or(Ok(()), |reread| reread(visit))
    }
}

impl std::fmt::Debug for ClassMask {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ClassMask").field("mask", &self.mask).finish_non_exhaustive()
    }
}

/// A set of classes, as one bit for each class up to the highest member.
#[derive(Clone, Default, PartialEq)]
pub struct ClassSet(Vec<u64>);

impl ClassSet {
    pub fn insert(&mut self, class: u32) {
        let word = class as usize / 64;
        self.0.resize(self.0.len().max(word + 1), 0);
        self.0[word] |= 1 << (class % 64);
    }

    fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len() * 64).filter(|class| self.0[class / 64] >> (class % 64) & 1 == 1)
    }
}

/// Consecutive pixels of a [`Mask`] that have the same value.
#[derive(Clone, Copy, Debug)]
pub struct MaskRun {
    pub start: usize,
    pub len: u32,
    pub value: u32,
}

/// What the annotations of a whole source hold.
#[derive(Clone, Copy, Debug, Default)]
pub struct AnnotationSummary {
    pub boxes: bool,
    /// The most objects in one image.
    pub most_objects: usize,
    /// The most keypoints of one object.
    pub keypoints: usize,
    pub object_masks: bool,
    pub class_masks: bool,
    /// Whether an object with the label 0 would be painted into a mask of classes.
    pub paints_zero: bool,
}

impl AnnotationSummary {
    /// The summary of a mix whose parts are `self` and, after it, `other`.
    pub fn union(self, other: Self) -> Self {
        Self {
            boxes: self.boxes || other.boxes,
            most_objects: self.most_objects.max(other.most_objects),
            keypoints: self.keypoints.max(other.keypoints),
            object_masks: self.object_masks || other.object_masks,
            class_masks: self.class_masks || other.class_masks,
            // Only the first part of a mix keeps its labels. Those of the others are checked sample by sample.
            paints_zero: self.paints_zero,
        }
    }
}

impl Annotations {
    /// The values that a mask of classes gets, apart from the background's.
    pub fn painted_classes(&self) -> impl Iterator<Item = i64> {
        let of_pixels = self.classes.iter().flat_map(|mask| mask.classes.iter()).map(|class| class as i64);
        let objects = if self.classes.is_none() { &self.objects[..] } else { &[] };
        of_pixels.chain(objects.iter().map(|object| object.label))
    }
}

impl Object {
    /// Moves an object that was drawn on pixels of `size` to where `orientation` takes those pixels.
    pub fn turn(&mut self, size: Size, orientation: Orientation) {
        if orientation.transpose {
            let [left, top, right, bottom] = self.bounds;
            self.bounds = [top, left, bottom, right];
            for point in &mut self.keypoints {
                point.swap(0, 1);
            }
        }
        let Size { height, width } = size.transposed_if(orientation.transpose);
        if orientation.flip_x {
            self.flip(0, width as f64);
        }
        if orientation.flip_y {
            self.flip(1, height as f64);
        }
        if orientation.transpose ^ orientation.flip_x ^ orientation.flip_y {
            self.keypoints = self.mirrored.iter().map(|&partner| self.keypoints[partner]).collect();
        }
        if let Some(mask) = &mut self.mask {
            mask.turn(orientation);
        }
    }

    /// Moves the box and the keypoints as the flip operators do. `side` is the image's length along `axis`.
    fn flip(&mut self, axis: usize, side: f64) {
        let (low, high) = (self.bounds[axis], self.bounds[axis + 2]);
        self.bounds[axis] = side - high;
        self.bounds[axis + 2] = side - low;
        for point in &mut self.keypoints {
            if (0.0..=side).contains(&point[axis]) {
                point[axis] = (side - 1.0 - point[axis]).max(0.0);
            } else {
                *point = [0.0; 3];
            }
        }
    }
}

impl Mask {
    /// What a step in x and a step in y add to a pixel's number.
    pub fn strides(&self) -> [usize; 2] {
        if self.by_columns { [self.size.height, 1] } else { [1, self.size.width] }
    }

    /// Sets the pixels of the mask's runs in `plane` to `value`, or for `None` to each run's value.
    pub fn paint(&self, plane: &mut [u32], value: Option<u32>) {
        for run in &self.runs {
            plane[run.start..][..run.len as usize].fill(value.unwrap_or(run.value));
        }
    }

    /// Moves each value to where `orientation` takes its pixel.
    pub fn turn(&mut self, Orientation { transpose, flip_x, flip_y }: Orientation) {
        // The lines of a picture are the columns of its transpose, so transposing moves no run.
        self.size = self.size.transposed_if(transpose);
        self.by_columns ^= transpose;
        if !flip_x && !flip_y {
            return;
        }
        let Size { height: lines, width: line_len } = self.size.transposed_if(self.by_columns);
        let (flips_lines, flips_along_line) =
            if self.by_columns { (flip_x, flip_y) } else { (flip_y, flip_x) };
        let mut runs = Vec::with_capacity(self.runs.len());
        for run in &self.runs {
            for rectangle in rectangles(run.start..run.start + run.len as usize, line_len) {
                let last = rectangle.end - 1;
                let line = if flips_lines { lines - 1 - last / line_len } else { rectangle.start / line_len };
                let offset = if flips_along_line {
                    line_len - 1 - last % line_len
                } else {
                    rectangle.start % line_len
                };
                runs.push(MaskRun {
                    start: line * line_len + offset,
                    len: rectangle.len() as u32,
                    value: run.value,
                });
            }
        }
        self.runs = runs;
    }
}

/// Cuts a run into the end of its first line, its whole lines, and the start of its last line.
fn rectangles(run: Range<usize>, line_len: usize) -> impl Iterator<Item = Range<usize>> {
    let first_cut = run.start.next_multiple_of(line_len).min(run.end);
    let second_cut = (run.end - run.end % line_len).max(first_cut);
    [run.start..first_cut, first_cut..second_cut, second_cut..run.end]
        .into_iter()
        .filter(|rectangle| !rectangle.is_empty())
}

/// Whether `partners` gives each of `count` keypoints one whose partner it is in turn.
pub fn is_mirroring(partners: &[usize], count: usize) -> bool {
    partners.len() == count
        && partners.iter().enumerate().all(|(index, &partner)| partners.get(partner) == Some(&index))
}

/// The error for an object with the label 0 that would be painted into a mask of classes.
pub fn label_is_background(kind: ErrorKind) -> Error {
    Error::new(kind, "an object has the label 0, which is the background's in a mask of classes")
        .with_help("set `label_offset = 1` on the source; in a mix, the first part gives the labels")
}
