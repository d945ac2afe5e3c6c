//! `random_erasing`: paints over a random rectangle.

use super::fixed;
use crate::base::error::{Result, error};
use crate::base::geometry::{Region, Size};
use crate::base::pixel::{Bands, Depth, PixelType};
use crate::base::random::Generator;
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;
use crate::steps::PointOp;
use crate::steps::bands::{BandOp, Paint};
use crate::steps::point::{Erase, EraseWithNoise, Noise};

pub const RANDOM_ERASING: Operator = Operator {
    name: "random_erasing",
    summary: "Paints over a rectangle of random area and shape, if one of ten tries fits. Labels stay as they are.",
    example: "scale = [0.1, 0.2], value = \"random\"",
    parameters: &[
        with_default(
            "scale",
            ParameterKind::Range(real(0.0, 1.0)),
            "[0.02, 0.33]",
            "The range of its area, as a share of the image's.",
        ),
        with_default(
            "ratio",
            ParameterKind::Range(real(0.001, 1000.0)),
            "[0.3, 3.3]",
            "The range of its height over its width, drawn evenly on a log scale.",
        ),
        with_default(
            "value",
            ParameterKind::ColourOr("random"),
            "0",
            "Its colour in levels, before any normalisation, or even noise.",
        ),
        optional(
            "sigma",
            numbers(real(0.0, 255.0), &[1, 3]),
            "Adds normal noise with this standard deviation to `value`, in levels.",
        ),
        with_default(
            "per_pixel",
            ParameterKind::Flag,
            "true",
            "Whether each pixel draws that noise. Otherwise each rectangle draws one colour.",
        ),
        with_default(
            "clip",
            ParameterKind::Flag,
            "true",
            "Whether that noise stays within black and white. Otherwise the picture is held in floats from here on.",
        ),
        with_default(
            "count",
            one(whole(1.0, 64.0)),
            "1",
            "The number of rectangles. It divides each one's area.",
        ),
        P,
    ],
    makes_floats: |args| !args.flag("clip"),
    lower,
    check: |args| match (args.optional_number("value"), args.optional_number("sigma")) {
        (None, Some(_)) => Err(error!(Spec, "`sigma` needs a colour as `value`")
            .with_help("give the noise's mean, such as `value = 128`")),
        _ => Ok(()),
    },
    ..DEFAULTS
};

fn lower(args: &CallArgs, chain: &mut Chain) -> Result<()> {
    let count = args.number("count");
    let mut shapes = args.generator("shape");
    let mut noise = args.generator("noise");
    for _ in 0..count as usize {
        if let Some(region) = draw(args, chain.size(), count, &mut shapes) {
            prepare(args, chain)?;
            match chain.bands() {
                Some(bands) => {
                    chain.band_op(paint_bands(args, region, bands, chain.level_depth(), &mut noise))
                }
                None => chain.point_op(paint(args, region, &mut noise)),
            }
        }
    }
    Ok(())
}

/// Gives the picture a pixel type that can show the paint.
fn prepare(args: &CallArgs, chain: &mut Chain) -> Result<()> {
    if !args.flag("clip") {
        let bands = chain.bands().unwrap_or(Bands::RGB8);
        chain.convert(PixelType::Bands(Bands { depth: bands.depth.unclipped(), ..bands }));
    }
    let is_grey = |name: &str| args.numbers(name).windows(2).all(|pair| pair[0] == pair[1]);
    if is_grey("value") && is_grey("sigma") { Ok(()) } else { chain.make_rgb() }
}

/// The operation that paints over `region` of a general picture, on whose `level_depth` levels count.
fn paint_bands(
    args: &CallArgs,
    region: Region,
    bands: Bands,
    level_depth: Depth,
    noise: &mut Generator,
) -> BandOp {
    let seed = noise.next() as u32;
    let means = args.numbers("value");
    let sigmas = args.numbers("sigma");
    let paint = |band: usize| {
        if means.is_empty() {
            return Paint { spread: bands.depth.white(), ..Paint::default() };
        }
        let mean = means[band % means.len()];
        let levels = match sigmas.get(band % sigmas.len().max(1)) {
            Some(&sigma) if args.flag("per_pixel") => [mean, sigma],
            Some(&sigma) => [noise.normal(mean, sigma), 0.0],
            None => [mean, 0.0],
        };
        let [base, sigma] = levels.map(|level| level_depth.number_of_level(level));
        Paint { base, sigma, spread: 0.0 }
    };
    BandOp::Erase { seed, region, paints: (0..bands.colours()).map(paint).collect() }
}

/// Draws one of `count` rectangles, if any of ten tries fits.
fn draw(args: &CallArgs, image: Size, count: f64, generator: &mut Generator) -> Option<Region> {
    let scale = args.range("scale");
    let ratio = args.range("ratio");
    let size = (0..10).find_map(|_| {
        let area = image.area() as f64 * generator.uniform(scale.0, scale.1) / count;
        let aspect = generator.uniform(ratio.0.ln(), ratio.1.ln()).exp();
        let [height, width] =
            [area * aspect, area / aspect].map(|square| square.sqrt().round_ties_even() as usize);
        (height < image.height && width < image.width).then_some(Size::new(height, width))
    })?;
    let [top, left] =
        [image.height - size.height, image.width - size.width].map(|margin| generator.index(margin + 1));
    Some(Region::new(top, left, size))
}

/// The operation that paints over `region` of 8-bit RGB.
fn paint(args: &CallArgs, region: Region, noise: &mut Generator) -> PointOp {
    let seed = noise.next() as u32;
    let [left, top, width, height] =
        [region.x.start, region.y.start, region.x.len(), region.y.len()].map(|side| side as u32);
    let plain = |random, colour| PointOp::Erase(Erase { seed, left, top, width, height, random, colour });
    let means = args.numbers("value");
    let sigmas = args.numbers("sigma");
    if means.is_empty() {
        return plain(0xff_ffff, 0);
    }
    if sigmas.is_empty() {
        return plain(0, args.colour("value"));
    }
    let mut channels =
        [0, 1, 2].map(|channel| (means[channel % means.len()], sigmas[channel % sigmas.len()]));
    if !args.flag("per_pixel") {
        channels = channels.map(|(mean, sigma)| (noise.normal(mean, sigma), 0.0));
    }
    let mean = channels.map(|(mean, _)| fixed(mean, 8));
    let scale = channels.map(|(_, sigma)| fixed(sigma / Noise::SPREAD, 8));
    PointOp::EraseWithNoise(EraseWithNoise { seed, left, top, width, height, mean, scale })
}
