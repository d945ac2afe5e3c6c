//! `fit_bucket`: scales and crops the image to the size of its batch's bucket.

use crate::base::error::Result;
use crate::base::geometry::Size;
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;

pub const FIT_BUCKET: Operator = Operator {
    name: "fit_bucket",
    summary: "Scales the image to the smallest size that covers its batch's bucket, and crops it to that.",
    example: "size = [96, 192]",
    parameters: &[
        with_default(
            "random_crop",
            ParameterKind::Flag,
            "false",
            "Whether the crop lies anywhere, and not in the centre.",
        ),
        optional("size", SIZE.kind, "The bucket in a pipeline that has no `buckets`."),
        INTERPOLATION,
        ANTIALIAS,
        P,
    ],
    lower,
    size: |_, _| None,
    ..DEFAULTS
};

fn lower(args: &CallArgs, chain: &mut Chain) -> Result<()> {
    let image = chain.size();
    let bucket = args.keys.bucket.unwrap_or_else(|| args.size());
    let factor = (bucket.height as f64 / image.height as f64).max(bucket.width as f64 / image.width as f64);
    let scaled = |len: usize| (len as f64 * factor).round() as usize;
    let cover = Size::new(scaled(image.height), scaled(image.width)).hull(bucket);
    chain.resize(cover, args.resize_filter())?;
    let start = |name: &str, margin: usize| match args.flag("random_crop") {
        false => margin as i64 / 2,
        true => args.generator(name).integer(0, margin as i64),
    };
    chain.crop(start("top", cover.height - bucket.height), start("left", cover.width - bucket.width), bucket)
}
