//! Tells which axis of an array holds the bands, where a file gives only the shape.

use crate::base::error::{Result, error};
use crate::base::pixel::MAX_BANDS;

/// The most axes that NumPy allows.
const MAX_AXES: usize = 64;

/// The order of an array's three axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axes {
    /// Bands, height and width.
    BandsFirst,
    /// Height, width and bands.
    BandsLast,
}

impl Axes {
    /// The only order that is possible or plausible for `shape`. `fix` says how a file can avoid the question.
    pub fn of_shape(shape: [usize; 3], fix: &str) -> Result<Self> {
        let [first, middle, last] = shape;
        // The other two are clearly longer, or make a square.
        let stands_out = |bands: usize, side: usize| {
            side.min(middle) >= bands.saturating_mul(2) || (side == middle && side > bands)
        };
        match (first <= MAX_BANDS, last <= MAX_BANDS) {
            (false, false) => Err(error!(
                Sample,
                "the file holds an array of {first} x {middle} x {last}, and a picture has at most {MAX_BANDS} bands"
            )
            .with_help("save each picture of a stack, or the bands that you need, in a file of its own")),
            (true, false) => Ok(Self::BandsFirst),
            (false, true) => Ok(Self::BandsLast),
            _ if last <= 4 => Ok(Self::BandsLast),
            _ if first <= 4 || stands_out(first, last) => Ok(Self::BandsFirst),
            _ if stands_out(last, first) => Ok(Self::BandsLast),
            _ => Err(error!(
                Sample,
                "the file holds an array of {first} x {middle} x {last}, whose bands could be its first axis or its last"
            )
            .with_help(fix)),
        }
    }
}

/// Reads the lengths at the start of `text`, such as `(13, 64, 64)` or `[13, 64, 64]`.
pub fn parse_shape(text: &str) -> Option<Vec<usize>> {
    let (list, _) = text.trim_start().strip_prefix(['(', '['])?.split_once([')', ']'])?;
    let lengths = list.split(',').map(str::trim).filter(|length| !length.is_empty());
    // Python 2 wrote `L` after a long number.
    let shape: Vec<usize> = lengths
        .take(MAX_AXES + 1)
        .map(|length| length.trim_end_matches('L').parse().ok())
        .collect::<Option<_>>()?;
    (shape.len() <= MAX_AXES).then_some(shape)
}
