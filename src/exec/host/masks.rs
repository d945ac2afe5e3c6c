//! Draws masks where a picture's geometry has taken them.

use crate::base::error::Result;
use crate::base::geometry::Size;
use crate::data::annotations::Mask;
use crate::plan::{InverseMap, TrackedAnnotations};
use crate::runtime::host::BumpAllocator;

/// An image's mask of classes, and then the masks of its objects.
fn masks(image: &TrackedAnnotations) -> impl Iterator<Item = &Mask> {
    image
        .annotations
        .classes
        .iter()
        .map(|classes| &classes.mask)
        .chain(image.annotations.objects.iter().filter_map(|object| object.mask.as_ref()))
}

/// The bytes of scratch that drawing the masks takes, for a picture of `size`.
pub fn needs(images: &[TrackedAnnotations], size: Size) -> usize {
    let largest = images.iter().flat_map(masks).map(|mask| mask.size.area()).max().unwrap_or(0);
    BumpAllocator::bytes::<u32>(size.area()) + BumpAllocator::bytes::<u32>(largest)
}

/// For each pixel of the picture, its index in a mask with the size and order of `template`. Also gives a plane to
/// paint such a mask on.
fn prepare<'a>(
    image: &TrackedAnnotations,
    template: &Mask,
    size: Size,
    scratch: &'a mut [u8],
) -> (&'a [u32], &'a mut [u32]) {
    let mut scratch = BumpAllocator(scratch);
    let indices = scratch.take(size.area());
    image.inverse.source_indices(size, template.strides(), indices);
    (indices, scratch.take(template.size.area()))
}

/// Gives each pixel that shows an annotated image its class, and leaves the others.
pub fn classes<T>(
    images: &[TrackedAnnotations],
    size: Size,
    scratch: &mut [u8],
    into: &mut [T],
    narrow: impl Fn(u32) -> T,
) -> Result<()> {
    for image in images.iter().filter(|image| image.gives_classes) {
        // An image with no mask is all background.
        let empty = Mask { size: Size::default(), by_columns: false, runs: Vec::new() };
        let (indices, plane) = prepare(image, masks(image).next().unwrap_or(&empty), size, scratch);
        plane.fill(0);
        match &image.annotations.classes {
            Some(classes) => classes.for_each_part(&mut |part| part.paint(plane, None))?,
            None => {
                for object in &image.annotations.objects {
                    if let Some(mask) = &object.mask {
                        mask.paint(plane, Some(object.label as u32));
                    }
                }
            }
        }
        for (into, &index) in into.iter_mut().zip(indices).filter(|(_, index)| **index != InverseMap::NONE) {
            *into = narrow(plane.get(index as usize).copied().unwrap_or(0));
        }
    }
    Ok(())
}

/// Whether [`classes`] leaves any pixel as it is.
pub fn is_padded(images: &[TrackedAnnotations], size: Size) -> bool {
    let inverses = || images.iter().filter(|image| image.gives_classes).map(|image| &image.inverse);
    let corners = [[0, 0], [size.width - 1, size.height - 1]];
    if inverses().any(|inverse| inverse.keeps_axes() && corners.into_iter().all(inverse.coverage())) {
        return false;
    }
    let coverages: Vec<_> = inverses().map(InverseMap::coverage).collect();
    let mut pixels = (0..size.height).flat_map(|y| (0..size.width).map(move |x| [x, y]));
    pixels.any(|pixel| !coverages.iter().any(|shows| shows(pixel)))
}

/// Writes the mask of each of an image's `objects`, given by its index in the annotations, as 0 and 1.
pub fn objects<'a>(
    image: &TrackedAnnotations,
    size: Size,
    scratch: &mut [u8],
    objects: impl Iterator<Item = (usize, &'a mut [u8])>,
) {
    let all = &image.annotations.objects;
    let Some(template) = all.iter().find_map(|object| object.mask.as_ref()) else { return };
    let (indices, plane) = prepare(image, template, size, scratch);
    plane.fill(0);
    for (mask, into) in objects.filter_map(|(index, into)| Some((all[index].mask.as_ref()?, into))) {
        mask.paint(plane, Some(1));
        for (into, &index) in into.iter_mut().zip(indices) {
            *into = plane.get(index as usize).map_or(0, |&value| value as u8);
        }
        mask.paint(plane, Some(0));
    }
}
