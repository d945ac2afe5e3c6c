//! `mask_crop`: a crop around a random pixel of the mask's objects.

use crate::base::error::{Result, error};
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;

pub const MASK_CROP: Operator = Operator {
    name: "mask_crop",
    summary: "Draws one of the pixels at which the mask has an object, and cuts out a rectangle around it, moved to lie \
              within the image. Without such a pixel the rectangle lies anywhere.",
    example: "size = 100",
    parameters: &[
        SIZE,
        optional(
            "ignore",
            numbers(whole(i32::MIN as f64, i32::MAX as f64), &[]),
            "The classes that are no objects, beside the background.",
        ),
        with_default(
            "centered",
            ParameterKind::Flag,
            "true",
            "Whether the pixel is the rectangle's centre. Otherwise it has a random place within it.",
        ),
        P,
    ],
    role: OperatorRole::NeedsMasks,
    lower,
    size: given_size,
    ..DEFAULTS
};

fn lower(args: &CallArgs, chain: &mut Chain) -> Result<()> {
    let image = chain.size();
    let size = args.size();
    let [top, left, ..] = args.rectangle(image, || {
        if image.hull(size) != image {
            return Err(error!(Sample, "the image is {image}, smaller than the crop of {size}")
                .with_help("add a `pad_if_needed` or a `resize` before the crop"));
        }
        let ignored = args.numbers("ignore");
        let counts = |class: i64| !ignored.contains(&(class as f64));
        let pixel = chain.draw_foreground_pixel(counts, &mut args.generator("pixel"))?;
        let mut generator = args.generator("place");
        let mut start = |axis: usize, image: usize, crop: usize| match pixel {
            Some(pixel) => {
                let before = if args.flag("centered") { crop / 2 } else { generator.index(crop) };
                pixel[axis].saturating_sub(before).min(image - crop)
            }
            None => generator.index(image - crop + 1),
        };
        let top = start(1, image.height, size.height);
        let left = start(0, image.width, size.width);
        Ok([top, left, size.height, size.width].map(|side| side as i64))
    })?;
    chain.crop(top, left, size)
}
