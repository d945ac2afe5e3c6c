//! `random_erasing`: paints over a random rectangle.

use crate::base::error::Result;
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;
use crate::steps::PointOp;
use crate::steps::point::Erase;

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
        P,
    ],
    lower,
    ..DEFAULTS
};

fn lower(args: &CallArgs, chain: &mut Chain) -> Result<()> {
    let image = chain.size();
    let scale = args.range("scale");
    let ratio = args.range("ratio");
    let mut generator = args.generator("shape");
    let sides = (0..10).find_map(|_| {
        let area = image.area() as f64 * generator.uniform(scale.0, scale.1);
        let aspect = generator.uniform(ratio.0.ln(), ratio.1.ln()).exp();
        let [height, width] =
            [area * aspect, area / aspect].map(|square| square.sqrt().round_ties_even() as usize);
        (height < image.height && width < image.width).then_some((height, width))
    });
    if let Some((height, width)) = sides {
        let [top, left] =
            [image.height - height, image.width - width].map(|margin| generator.index(margin + 1) as u32);
        let (random, colour) =
            args.optional_number("value").map_or((0xff_ffff, 0), |_| (0, args.colour("value")));
        chain.point_op(PointOp::Erase(Erase {
            seed: args.seed(),
            left,
            top,
            width: width as u32,
            height: height as u32,
            random,
            colour,
        }));
    }
    Ok(())
}
