//! YCbCr colours outside JPEG. They are stored in units: the lumas of a few pixels, and then their Cb and Cr.

use tiff::tags::Tag;

use super::damaged;
use super::directory::Directory;
use crate::base::error::Result;
use crate::base::geometry::{Region, Size};
use crate::codec::still::capped_product;

const COEFFICIENTS: Tag = Tag::Unknown(529);
const SUBSAMPLING: Tag = Tag::Unknown(530);
const REFERENCE_BLACK_WHITE: Tag = Tag::Unknown(532);

#[derive(Clone, Copy, PartialEq)]
pub struct YCbCr {
    /// The pixels of a unit.
    pub unit: Size,
    /// The shares of red, green and blue in luma.
    weights: [f32; 3],
    /// For luma, Cb and Cr in turn: the codes for none and for the most.
    ranges: [f32; 6],
}

impl YCbCr {
    pub fn read(directory: Directory) -> Result<Self> {
        let unit = match directory.numbers(SUBSAMPLING)? {
            Some(factors) if factors.count() == 2 => Size::new(factors.get(1), factors.get(0)),
            _ => Size::new(2, 2),
        };
        if !matches!((unit.height, unit.width), (1 | 2 | 4, 1 | 2 | 4)) {
            return Err(damaged(format_args!("its colours are subsampled by {unit}")));
        }
        let weights = directory.fractions(COEFFICIENTS)?.unwrap_or([0.299, 0.587, 0.114]);
        let ranges =
            directory.fractions(REFERENCE_BLACK_WHITE)?.unwrap_or([0.0, 255.0, 128.0, 255.0, 128.0, 255.0]);
        if weights[1] == 0.0 || ranges.as_chunks().0.iter().any(|[none, most]| none == most) {
            return Err(damaged("its YCbCr coefficients or ranges are empty"));
        }
        Ok(Self { unit, weights, ranges })
    }

    /// The stored bytes of a block's first `rows`.
    pub fn stored_len(&self, rows: usize, width: usize) -> usize {
        capped_product([
            rows.div_ceil(self.unit.height),
            width.div_ceil(self.unit.width),
            self.unit.area() + 2,
        ])
    }

    /// Writes the `wanted` part of a block of this `width` as RGB. Each pixel takes the chroma of its unit.
    pub fn convert(&self, units: &[u8], width: usize, wanted: Region, into: &mut [u8]) {
        let Size { height: down, width: across } = self.unit;
        let [red_weight, green_weight, blue_weight] = self.weights;
        let scaled = |code: u8, channel: usize, most: f32| {
            let none = self.ranges[2 * channel];
            (f32::from(code) - none) * most / (self.ranges[2 * channel + 1] - none)
        };
        let lumas = self.unit.area();
        for y in wanted.y.range() {
            let row = &units[y / down * self.stored_len(1, width)..];
            for x in wanted.x.range() {
                let unit = &row[x / across * (lumas + 2)..];
                let luma = scaled(unit[y % down * across + x % across], 0, 255.0);
                let blue = luma + scaled(unit[lumas], 1, 127.0) * (2.0 - 2.0 * blue_weight);
                let red = luma + scaled(unit[lumas + 1], 2, 127.0) * (2.0 - 2.0 * red_weight);
                let green = (luma - blue_weight * blue - red_weight * red) / green_weight;
                into.as_chunks_mut().0[y * width + x] = [red, green, blue].map(|level| (level + 0.5) as u8);
            }
        }
    }
}
