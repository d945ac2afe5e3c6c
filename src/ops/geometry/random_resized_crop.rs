//! `random_resized_crop`: a crop of random area and shape, scaled to one size.

use crate::base::error::Result;
use crate::base::geometry::Size;
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;

pub const RANDOM_RESIZED_CROP: Operator = Operator {
    name: "random_resized_crop",
    summary: "Cuts out a rectangle of random area and shape, and scales it to `size`.",
    example: "size = 150",
    parameters: &[
        SIZE,
        with_default(
            "scale",
            ParameterKind::Range(real(0.0, 100.0)),
            "[0.08, 1.0]",
            "The range of the rectangle's area, as a share of the image's.",
        ),
        with_default(
            "ratio",
            ParameterKind::Range(real(0.001, 1000.0)),
            "[0.75, 1.3333333333333333]",
            "The range of its width over its height, drawn evenly on a log scale.",
        ),
        INTERPOLATION,
        ANTIALIAS,
        P,
    ],
    lower,
    size: given_size,
    ..DEFAULTS
};

fn lower(args: &CallArgs, chain: &mut Chain) -> Result<()> {
    let image = chain.size();
    let [top, left, height, width] = args.rectangle(image, || Ok(draw(args, image)))?;
    chain.crop(top, left, Size::new(height as usize, width as usize))?;
    chain.resize(args.size(), args.resize_filter())
}

/// Draws the rectangle, as top, left, height and width.
fn draw(args: &CallArgs, image: Size) -> [i64; 4] {
    let scale = args.range("scale");
    let ratio = args.range("ratio");
    let whole = |length: f64| length.round_ties_even() as usize;
    let mut shapes = args.generator("shape");
    // As in torchvision: ten tries, and then the largest central rectangle of an allowed shape.
    let drawn = (0..10).find_map(|_| {
        let area = image.area() as f64 * shapes.uniform(scale.0, scale.1);
        let aspect = shapes.uniform(ratio.0.ln(), ratio.1.ln()).exp();
        let size = Size::new(whole((area / aspect).sqrt()), whole((area * aspect).sqrt()));
        (size.area() > 0 && size.height <= image.height && size.width <= image.width).then_some(size)
    });
    let size = drawn.unwrap_or_else(|| {
        let height = whole(image.width as f64 / ratio.0).clamp(1, image.height);
        Size::new(height, whole(image.height as f64 * ratio.1).clamp(1, image.width))
    });
    let start = |name: &str, margin: usize| match drawn {
        Some(_) => args.generator(name).integer(0, margin as i64),
        None => margin as i64 / 2,
    };
    [
        start("top", image.height - size.height),
        start("left", image.width - size.width),
        size.height as i64,
        size.width as i64,
    ]
}
