//! Describes a picture's masks to `kernels/masks.cl`: the runs of each source image's masks, and the way back to them.

use crate::data::annotations::Mask;
use crate::exec::PictureMasks;
use crate::plan::TrackedAnnotations;

/// The words of `Picture` in the kernel, with padding that keeps numbers of 64 bits aligned.
pub const HEAD_WORDS: usize = 4;

/// The `Picture` of a mask of classes that the host draws behind it.
pub const DRAWN_HEAD: [u32; HEAD_WORDS] = [HEAD_WORDS as u32, 0, 0, 0];

/// The records of one picture. `None` where the host is to draw its classes: where their runs are not in memory, or
/// would take more than its `area` does.
pub fn encode(picture: &PictureMasks, area: usize) -> Option<Vec<u32>> {
    let mut words = vec![0; HEAD_WORDS];
    let mut images = Vec::new();
    if let Some(objects) = &picture.objects {
        for objects in objects.chunk_by(|a, b| a.0 == b.0) {
            let labels = &picture.images[objects[0].0];
            let changes = labels.inverse.encode(&mut words);
            for &(_, index) in objects {
                let mask = &labels.annotations.objects[labels.objects[index].index].mask;
                images.push(encode_image(
                    changes,
                    &Vec::from_iter(mask.iter().map(|mask| (mask, Some(1)))),
                    &mut words,
                ));
            }
        }
    } else {
        for labels in picture.images.iter().filter(|labels| labels.gives_classes) {
            let masks = class_masks(labels)?;
            if words.len() + 3 * masks.iter().map(|(mask, _)| mask.runs.len()).sum::<usize>()
                > area.max(MIN_WORDS)
            {
                return None;
            }
            images.push(encode_image(labels.inverse.encode(&mut words), &masks, &mut words));
        }
    }
    words[1] = words.len() as u32;
    words[2] = images.len() as u32;
    words.extend(images.as_flattened());
    Some(words)
}

/// Records of up to this many words cost less to upload than the host's drawing, however small the picture is.
const MIN_WORDS: usize = 1 << 16;

/// The masks that give an image's pixels their classes, each with its one class if it has only one.
fn class_masks(labels: &TrackedAnnotations) -> Option<Vec<(&Mask, Option<u32>)>> {
    let Some(classes) = &labels.annotations.classes else {
        let objects = labels.annotations.objects.iter();
        return Some(
            objects.filter_map(|object| Some((object.mask.as_ref()?, Some(object.label as u32)))).collect(),
        );
    };
    classes.reread.is_none().then(|| vec![(&classes.mask, None)])
}

/// Appends an image's `masks` to `words`, and gives its `Image`.
fn encode_image(
    [changes, change_count]: [u32; 2],
    masks: &[(&Mask, Option<u32>)],
    words: &mut Vec<u32>,
) -> [u32; 6] {
    let [x_stride, y_stride] =
        masks.first().map_or([0; 2], |(mask, _)| mask.strides().map(|stride| stride as u32));
    let records = Vec::from_iter(masks.iter().map(|&(mask, value)| encode_runs(mask, value, words)));
    let place = words.len() as u32;
    words.extend(records.as_flattened());
    [changes, change_count, x_stride, y_stride, place, records.len() as u32]
}

/// Appends a mask's runs to `words`, sorted and without overlaps, and gives its `Mask`. `value` replaces theirs.
fn encode_runs(mask: &Mask, value: Option<u32>, words: &mut Vec<u32>) -> [u32; 2] {
    let runs = mask
        .runs
        .iter()
        .map(|run| [run.start as u32, run.start as u32 + run.len, value.unwrap_or(run.value)]);
    let mut runs = Vec::from_iter(runs);
    runs.sort_by_key(|&[start, ..]| start);
    runs.dedup_by(|&mut [start, end, value], [_, earlier_end, earlier_value]| {
        let joins = start <= *earlier_end && value == *earlier_value;
        if joins {
            *earlier_end = end.max(*earlier_end);
        }
        joins
    });
    let place = words.len() as u32;
    words.extend(runs.as_flattened());
    [place, runs.len() as u32]
}
