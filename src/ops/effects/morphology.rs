//! `erode` and `dilate`.

use crate::base::error::Result;
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;
use crate::steps::filters::{ElementRow, Morphology};

const PARAMETERS: &[Parameter] = &[
    required(
        "kernel_size",
        numbers(whole(1.0, 255.0), &[1, 2]),
        "One length, or `[along x, along y]`. An even one reaches further to the left or the top.",
    ),
    with_default(
        "element",
        ParameterKind::Choice(&["rectangle", "ellipse", "cross"]),
        "\"rectangle\"",
        "The shape of the neighbourhood, as OpenCV draws it.",
    ),
    P,
];

/// The choices of `element`.
const RECTANGLE: usize = 0;
const ELLIPSE: usize = 1;

pub const ERODE: Operator = Operator {
    name: "erode",
    summary: "Takes the lowest of each pixel's neighbours, in each band. Labels stay as they are.",
    example: "kernel_size = 5",
    parameters: PARAMETERS,
    lower: |args, chain| lower(args, chain, false),
    ..DEFAULTS
};

pub const DILATE: Operator = Operator {
    name: "dilate",
    summary: "Takes the highest of each pixel's neighbours, in each band. Labels stay as they are.",
    example: "kernel_size = 7, element = \"ellipse\"",
    parameters: PARAMETERS,
    lower: |args, chain| lower(args, chain, true),
    ..DEFAULTS
};

fn lower(args: &CallArgs, chain: &mut Chain, dilates: bool) -> Result<()> {
    let [width, height] = args.pair("kernel_size").expect("it is required").map(|len| len as i32);
    let (half_width, half_height) = (width / 2, height / 2);
    let row = |y: i32, reach: i32| ElementRow { y, left: -reach, right: reach.min(width - 1 - half_width) };
    let rows =
        |reach: &dyn Fn(i32) -> i32| (-half_height..height - half_height).map(|y| row(y, reach(y))).collect();
    let passes: Vec<Vec<ElementRow>> = match args.choice("element") {
        // A rectangle is a row and then a column.
        RECTANGLE => vec![vec![row(0, half_width)], rows(&|_| 0)],
        ELLIPSE => vec![rows(&|y| {
            let share = f64::from(half_height.pow(2) - y.pow(2)) / f64::from(half_height.pow(2).max(1));
            (f64::from(half_width) * share.sqrt()).round_ties_even() as i32
        })],
        _ => vec![rows(&|y| if y == 0 { half_width } else { 0 })],
    };
    for rows in passes.into_iter().filter(|rows| rows.len() > 1 || rows[0].left < 0) {
        chain.step(Morphology { rows, dilates, pixel: chain.pixel() });
    }
    Ok(())
}
