//! `random_iou_crop`: SSD's crop, which must overlap a box.

use crate::base::error::Result;
use crate::base::geometry::{Region, Size};
use crate::ops::CallArgs;
use crate::ops::args::rectangle_of;
use crate::ops::declare::*;
use crate::plan::{Chain, TrackedObject};

const SCALE: ParameterKind = one(real(0.001, 1.0));
const ASPECT: ParameterKind = one(real(0.001, 1000.0));

pub const RANDOM_IOU_CROP: Operator = Operator {
    name: "random_iou_crop",
    summary: "Cuts out a random rectangle that overlaps a box well enough, as SSD does, and drops the boxes whose \
              centres lie outside it. An image with no boxes, or for which 32 draws of an option find nothing, stays whole.",
    example: "sampler_options = [0.1]",
    parameters: &[
        with_default("min_scale", SCALE, "0.3", "The least share of each side."),
        with_default("max_scale", SCALE, "1.0", "The greatest."),
        with_default("min_aspect_ratio", ASPECT, "0.5", "The least width over height."),
        with_default("max_aspect_ratio", ASPECT, "2.0", "The greatest."),
        with_default(
            "sampler_options",
            numbers(real(0.0, 1.0), &[]),
            "[0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0]",
            "One is drawn as the least intersection over union with a box. 1 leaves the image whole.",
        ),
        with_default(
            "trials",
            one(whole(1.0, 1000.0)),
            "40",
            "The rectangles tried before another option is drawn.",
        ),
        P,
    ],
    role: OperatorRole::NeedsBoxes,
    lower,
    size: |_, _| None,
    ..DEFAULTS
};

/// The most draws from `sampler_options`. torchvision goes on without end where nothing fits.
const ROUNDS: usize = 32;

fn is_centred_in(object: &TrackedObject, Region { x, y }: Region) -> bool {
    [(0, x), (1, y)].iter().all(|&(axis, span)| {
        let centre = (object.bounds[axis] + object.bounds[axis + 2]) / 2.0;
        (span.start as f64) < centre && centre < span.end as f64
    })
}

/// Draws rectangles until one fits. `None` leaves the image whole.
fn search(args: &CallArgs, image: Size, objects: &[&TrackedObject]) -> Option<Region> {
    let options = args.numbers("sampler_options");
    let mut generator = args.generator("rectangle");
    let (least, most) = (args.number("min_scale"), args.number("max_scale"));
    let aspects = args.number("min_aspect_ratio")..=args.number("max_aspect_ratio");
    for _ in 0..ROUNDS {
        let min_iou = options[generator.index(options.len())];
        if min_iou >= 1.0 || objects.is_empty() {
            return None;
        }
        for _ in 0..args.number("trials") as usize {
            let [height, width] =
                [image.height, image.width].map(|len| (len as f64 * generator.uniform(least, most)) as usize);
            let [top, left] = [image.height - height, image.width - width]
                .map(|margin| (margin as f64 * generator.unit()) as usize);
            let region = Region::new(top, left, Size::new(height, width));
            let fits =
                |object: &&TrackedObject| is_centred_in(object, region) && object.iou(region) >= min_iou;
            if aspects.contains(&(width as f64 / height as f64)) && objects.iter().any(fits) {
                return Some(region);
            }
        }
    }
    None
}

fn lower(args: &CallArgs, chain: &mut Chain) -> Result<()> {
    let image = chain.size();
    let labels = &mut chain.picture.meta.labels;
    let objects: Vec<_> = labels.iter().flat_map(|labels| &labels.objects).collect();
    let [top, left, height, width] = args.rectangle(image, || {
        Ok(rectangle_of(search(args, image, &objects).unwrap_or(Region::whole(image))))
    })?;
    let size = Size::new(height as usize, width as usize);
    let region = Region::new(top as usize, left as usize, size);
    for labels in labels {
        labels.objects.retain(|object| is_centred_in(object, region));
    }
    chain.crop(top, left, size)
}
