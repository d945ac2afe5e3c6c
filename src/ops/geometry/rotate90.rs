//! `rotate90`: turns by right angles, which copy pixels and join the resampling before them.

use crate::base::geometry::Size;
use crate::ops::CallArgs;
use crate::ops::declare::*;

pub const ROTATE90: Operator = Operator {
    name: "rotate90",
    summary: "Turns the image counter-clockwise by right angles, exactly. An odd number of turns swaps height and width.",
    example: "turns = 1",
    parameters: &[
        optional("turns", one(whole(-3.0, 3.0)), "By default it is drawn evenly from 0 to 3."),
        with_default(
            "transpose",
            SHARE,
            "0.0",
            "The chance that rows and columns are swapped first. With 0.5, all eight symmetries of a square are drawn.",
        ),
        P,
    ],
    lower: |args, chain| {
        let (transposes, turns) = draw(args);
        if transposes != (turns % 2 == 1) {
            chain.transpose();
        }
        // A turn is a transposition and a vertical flip, and a transposition before it cancels that one.
        if turns >= 2 {
            chain.flip(0);
        }
        if turns == 1 || turns == 2 {
            chain.flip(1);
        }
        Ok(())
    },
    size,
    ..DEFAULTS
};

/// Whether the image is transposed first, and its turns from 0 to 3.
fn draw(args: &CallArgs) -> (bool, usize) {
    let turns = args.optional_number("turns").map(|turns| turns.rem_euclid(4.0) as usize);
    let transposes = args.generator("transposes").unit() < args.number("transpose");
    (transposes, turns.unwrap_or_else(|| args.generator("turns").index(4)))
}

fn size(args: &CallArgs, input: Option<Size>) -> Option<Size> {
    let is_fixed = args.are_constant(&["turns", "transpose"])
        && args.optional_number("turns").is_some()
        && args.number("transpose").fract() == 0.0;
    let (transposes, turns) = draw(args);
    let known = input.filter(|input| is_fixed || input.height == input.width)?;
    Some(known.transposed_if(transposes != (turns % 2 == 1)))
}
