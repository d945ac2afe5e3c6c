//! Draws masks where a picture's geometry has taken them. On a device's pipeline this runs on the host too.

use crate::base::error::Result;
use crate::base::geometry::Size;
use crate::data::annotations::Mask;
use crate::plan::{InverseMap, TrackedAnnotations};
use crate::runtime::host::BumpAllocator;

fn masks(labels: &TrackedAnnotations) -> impl Iterator<Item = &Mask> {
    labels
        .annotations
        .classes
        .iter()
        .map(|classes| &classes.mask)
        .chain(labels.annotations.objects.iter().filter_map(|object| object.mask.as_ref()))
}

/// The scratch for a picture of `size`.
pub fn needs(images: &[TrackedAnnotations], size: Size) -> usize {
    let largest = images.iter().flat_map(masks).map(|mask| mask.size.area()).max().unwrap_or(0);
    BumpAllocator::bytes::<u32>(size.area()) + BumpAllocator::bytes::<u32>(largest)
}

/// Each pixel's place in a mask like `like`, and a plane for that mask.
fn prepare<'a>(
    labels: &TrackedAnnotations,
    like: &Mask,
    size: Size,
    scratch: &'a mut [u8],
) -> (&'a [u32], &'a mut [u32]) {
    let mut scratch = BumpAllocator(scratch);
    let places = scratch.take(size.area());
    labels.inverse.source_places(
        size,
        if like.by_columns { [like.size.height, 1] } else { [1, like.size.width] },
        places,
    );
    (places, scratch.take(like.size.area()))
}

/// Gives each pixel that shows an annotated image its class, and leaves the others.
pub fn classes<T>(
    images: &[TrackedAnnotations],
    size: Size,
    scratch: &mut [u8],
    into: &mut [T],
    narrow: impl Fn(u32) -> T,
) -> Result<()> {
    for labels in images.iter().filter(|labels| labels.gives_classes) {
        // An image with no mask is all background.
        let empty = Mask { size: Size::default(), by_columns: false, runs: Vec::new() };
        let (places, plane) = prepare(labels, masks(labels).next().unwrap_or(&empty), size, scratch);
        plane.fill(0);
        match &labels.annotations.classes {
            Some(classes) => classes.paint(plane)?,
            None => labels.annotations.objects.iter().for_each(|object| {
                object.mask.iter().for_each(|mask| mask.paint(plane, Some(object.label as u32)));
            }),
        }
        for (into, &place) in into.iter_mut().zip(places).filter(|(_, place)| **place != InverseMap::NONE) {
            *into = narrow(plane.get(place as usize).copied().unwrap_or(0));
        }
    }
    Ok(())
}

/// Whether [`classes`] leaves any pixel as it is.
pub fn is_padded(images: &[TrackedAnnotations], size: Size) -> bool {
    let inverses = || images.iter().filter(|labels| labels.gives_classes).map(|labels| &labels.inverse);
    let corners = [[0, 0], [size.width - 1, size.height - 1]];
    if inverses().any(|inverse| inverse.keeps_axes() && corners.into_iter().all(inverse.coverage())) {
        return false;
    }
    let coverages: Vec<_> = inverses().map(InverseMap::coverage).collect();
    let mut pixels = (0..size.height).flat_map(|y| (0..size.width).map(move |x| [x, y]));
    pixels.any(|pixel| !coverages.iter().any(|shows| shows(pixel)))
}

/// Writes the mask of each of an image's `objects`, given by its place in the annotations, as 0 and 1.
pub fn objects<'a>(
    labels: &TrackedAnnotations,
    size: Size,
    scratch: &mut [u8],
    objects: impl Iterator<Item = (usize, &'a mut [u8])>,
) {
    let all = &labels.annotations.objects;
    let Some(like) = all.iter().find_map(|object| object.mask.as_ref()) else { return };
    let (places, plane) = prepare(labels, like, size, scratch);
    plane.fill(0);
    for (mask, into) in objects.filter_map(|(index, into)| Some((all[index].mask.as_ref()?, into))) {
        mask.paint(plane, Some(1));
        into.iter_mut()
            .zip(places)
            .for_each(|(into, &place)| *into = plane.get(place as usize).map_or(0, |&value| value as u8));
        mask.paint(plane, Some(0));
    }
}
