//! `clahe`: equalizes each part of the image by its own histogram.

use crate::base::error::Result;
use crate::base::geometry::Size;
use crate::base::pixel::Bands;
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;
use crate::steps::Measure;
use crate::steps::bands::BandOp;
use crate::steps::filters::{Clahe, ConvertLab};

pub const CLAHE: Operator = Operator {
    name: "clahe",
    maps_range: true,
    summary: "Contrast-limited adaptive histogram equalization, as in OpenCV, with a bin for each whole number of up to \
              16 bits. A band of floats or of wider numbers gets 65,536 bins over its own range.",
    example: "clip_limit = 4, tiles = 4",
    parameters: &[
        with_default(
            "clip_limit",
            one(real(0.0, 65_536.0)),
            "4.0",
            "The most that a bin counts, as a multiple of an even histogram's. 0 is no limit.",
        ),
        with_default(
            "tiles",
            numbers(whole(1.0, 64.0), &[1, 2]),
            "8",
            "`[rows, columns]`, or one number for both.",
        ),
        with_default(
            "per_band",
            ParameterKind::Flag,
            "false",
            "Equalizes red, green and blue apart, as other bands always are. Otherwise RGB is clipped to black and \
             white, and only its lightness in Lab is equalized.",
        ),
        P,
    ],
    lower,
    ..DEFAULTS
};

const MOST_BINS: usize = 1 << 16;

fn lower(args: &CallArgs, chain: &mut Chain) -> Result<()> {
    let pixel = chain.pixel();
    let bands @ Bands { depth, .. } = pixel.bands();
    let tiles: Size = args.optional_size("tiles").expect("it has a default");
    let equalize = |chain: &mut Chain, band: usize, range: [f32; 2]| {
        let bins = own_bins(depth.range()).and(own_bins(range)).unwrap_or(MOST_BINS);
        chain.clahe(Clahe::new((pixel, band), chain.size(), tiles, (bins, range), args.number("clip_limit")));
    };
    let up_to_white = [0.0, depth.white()];
    if bands.colours() == 3 && !args.flag("per_band") {
        chain.step(ConvertLab { is_back: false, pixel });
        equalize(chain, 0, up_to_white);
        chain.step(ConvertLab { is_back: true, pixel });
    } else {
        let has_own_bins = own_bins(depth.range()).is_some();
        if !has_own_bins {
            chain.measure(Measure::Autocontrast);
        }
        for band in 0..bands.colours() {
            equalize(chain, band, if has_own_bins { depth.range() } else { up_to_white });
        }
        if has_own_bins && let [lowest @ ..0.0, highest] = depth.range() {
            // Signed numbers have been spread over their whole range, and are to lie from 0 to white.
            let gain = highest / (highest - lowest);
            chain.band_op(BandOp::Linear { gain, offset: -lowest * gain });
        }
    }
    chain.forget_source_range();
    Ok(())
}

/// The number of whole numbers in a range, if each can have a bin.
fn own_bins([lowest, highest]: [f32; 2]) -> Option<usize> {
    (highest - lowest < MOST_BINS as f32).then(|| (highest - lowest) as usize + 1)
}
