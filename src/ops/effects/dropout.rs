//! `coarse_dropout`: paints over several small rectangles.

use crate::base::error::{Result, error};
use crate::base::geometry::{Region, Size};
use crate::base::pixel::Bands;
use crate::base::random::Generator;
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;
use crate::steps::PointOp;
use crate::steps::bands::{BandOp, Paint, pixel_of_colour};
use crate::steps::point::Erase;

const SIDE: ParameterKind = ParameterKind::Range(real(0.0, LENGTH.max));

pub const COARSE_DROPOUT: Operator = Operator {
    name: "coarse_dropout",
    summary: "Paints over rectangles of random sizes and places, which may overlap.",
    example: "holes = [6, 10]",
    parameters: &[
        with_default(
            "holes",
            ParameterKind::Range(whole(0.0, 1024.0)),
            "[1, 2]",
            "The range of their number.",
        ),
        with_default(
            "height",
            SIDE,
            "[0.1, 0.2]",
            "The range of each one's height, as a share of the image's.",
        ),
        with_default(
            "width",
            SIDE,
            "[0.1, 0.2]",
            "The range of each one's width, as a share of the image's.",
        ),
        with_default("in_pixels", ParameterKind::Flag, "false", "Whether those two are in pixels instead."),
        with_default(
            "value",
            ParameterKind::ColourOr("random"),
            "0",
            "Their colour in levels, or even noise.",
        ),
        with_default(
            "per_pixel",
            ParameterKind::Flag,
            "true",
            "Whether each pixel draws that noise. Otherwise each rectangle draws one colour.",
        ),
        with_default(
            "hide_masks",
            ParameterKind::Flag,
            "false",
            "Whether masks get their fill in the rectangles.",
        ),
        with_default(
            "hide_objects",
            ParameterKind::Flag,
            "false",
            "Whether keypoints in the rectangles are hidden, and each box shrinks to what is left of it.",
        ),
        P,
    ],
    lower,
    check: |args| {
        let is_too_large = |name: &&str| args.are_constant(&[name]) && args.range(name).1 > 1.0;
        match ["height", "width"].into_iter().find(is_too_large) {
            Some(name) if !args.flag("in_pixels") => {
                Err(error!(Spec, "`{name}` is a share, and so at most 1")
                    .with_help("set `in_pixels = true` for sizes in pixels"))
            }
            _ => Ok(()),
        }
    },
    ..DEFAULTS
};

fn lower(args: &CallArgs, chain: &mut Chain) -> Result<()> {
    let mut generator = args.generator("shapes");
    let (fewest, most) = args.range("holes");
    let count = generator.integer(fewest as i64, most as i64);
    let holes = (0..count).map(|_| draw(args, chain.size(), &mut generator));
    let holes: Vec<_> = holes.filter(|hole| !hole.is_empty()).collect();
    if args.optional_number("value").is_some() {
        chain.make_room_for(args.colour("value"))?;
    }
    let mut noise = args.generator("noise");
    for &hole in &holes {
        paint(args, chain, hole, &mut noise);
    }
    for labels in &mut chain.picture.meta.labels {
        if args.flag("hide_masks") {
            labels.hide_in_masks(&holes);
        }
        if args.flag("hide_objects") {
            labels.shrink_objects_around(&holes);
        }
    }
    Ok(())
}

fn draw(args: &CallArgs, image: Size, generator: &mut Generator) -> Region {
    let [height, width] = [("height", image.height), ("width", image.width)].map(|(name, len)| {
        let (low, high) = args.range(name);
        if args.flag("in_pixels") {
            generator.integer((low as i64).min(len as i64), (high as i64).min(len as i64)) as usize
        } else {
            ((len as f64 * generator.uniform(low, high)) as usize).min(len)
        }
    });
    let [top, left] = [image.height - height, image.width - width].map(|margin| generator.index(margin + 1));
    Region::new(top, left, Size::new(height, width))
}

fn paint(args: &CallArgs, chain: &mut Chain, region: Region, noise: &mut Generator) {
    let seed = noise.next() as u32;
    let colour = args.optional_number("value").map(|_| args.colour("value"));
    let per_pixel = args.flag("per_pixel");
    let Some(bands) = chain.bands() else {
        let (random, colour) = match colour {
            Some(colour) => (0, colour),
            None if per_pixel => (0xff_ffff, 0),
            None => (0, seed >> 8),
        };
        let [left, top, width, height] =
            [region.x.start, region.y.start, region.x.len(), region.y.len()].map(|side| side as u32);
        return chain.point_op(PointOp::Erase(Erase { seed, left, top, width, height, random, colour }));
    };
    let white = bands.depth.white();
    let for_levels = Bands { depth: chain.level_depth(), ..bands };
    let paint = |band: usize| match colour {
        Some(colour) => Paint { base: pixel_of_colour(colour, for_levels)[band], ..Paint::default() },
        None if per_pixel => Paint { spread: white, ..Paint::default() },
        None => Paint { base: white * noise.unit() as f32, ..Paint::default() },
    };
    chain.band_op(BandOp::Erase { seed, region, paints: (0..bands.colours()).map(paint).collect() });
}
