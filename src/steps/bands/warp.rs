//! Warps in floats, at the positions and with the filters of the 8-bit warp.

use super::{BandPixel, pixel_of_colour};
use crate::base::geometry::{Region, Size, Span};
use crate::base::pixel::Bands;
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;
use crate::steps::encode::{Encoder, StepArguments, StepWindows};
use crate::steps::{BuiltInStep, Interpolation, StepInput, StepTarget, Warp, WarpMap};

/// A [`Warp`] of a general picture.
pub struct BandWarp {
    warp: Warp,
    fill: BandPixel,
}

impl BandWarp {
    pub fn new(warp: Warp, bands: Bands) -> Self {
        Self { warp, fill: pixel_of_colour(warp.fill, bands) }
    }

    /// The pixel of the input at (`x`, `y`), which may lie beyond its edge.
    #[inline(always)]
    fn pixel<'a>(&'a self, input: &StepInput<'a>, mut x: i64, mut y: i64) -> &'a [f32] {
        let (width, height) = (input.size.width as i64, input.size.height as i64);
        if let WarpMap::PaddedAffine { border, .. } | WarpMap::Distorted { border, .. } = self.warp.map
            && !((0..width).contains(&x) && (0..height).contains(&y))
        {
            let Some(border) = border else { return &self.fill };
            (x, y) = (border.pixel(x, width), border.pixel(y, height));
        }
        let within =
            |position: i64, span: Span| position.clamp(span.start as i64, span.end as i64 - 1) as usize;
        let x = within(x, input.window.x);
        input.band_row(within(y, input.window.y), Span::new(x, x + 1), self.fill.len())
    }

    /// On one axis, the first of the four pixels around a position, and their weights.
    #[inline(always)]
    fn taps(&self, position: i64) -> (i64, [f32; 4]) {
        // A filter counts from pixels' centres.
        let position = position - (1 << 15);
        let near = (position & 0xffff) as f32 / 65_536.0;
        let far = 1.0 - near;
        let weights = if self.warp.filter == Interpolation::Bilinear {
            [0.0, far, near, 0.0]
        } else {
            // Keys's cubic, as OpenCV has it for a padded input and Pillow otherwise.
            let is_padded = matches!(self.warp.map, WarpMap::PaddedAffine { .. } | WarpMap::Distorted { .. });
            let a = if is_padded { -0.75 } else { -1.0 };
            let (first, last) = (a * near * far * far, a * near * near * far);
            let eased = near * near * (3.0 - 2.0 * near);
            [first, 1.0 - eased - last, eased - first, last]
        };
        ((position >> 16) - 1, weights)
    }
}

impl BuiltInStep for BandWarp {
    fn needs(&self, window: Region, number: usize, size: Size) -> Region {
        self.warp.needs(window, number, size)
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, _: &mut BumpAllocator) {
        warp(self, inputs[0], target);
    }

    fn encode(&self, _: &StepWindows, encoder: &mut Encoder) -> StepArguments {
        StepArguments {
            count: encoder.put(&self.fill),
            first: self.warp.filter as u32,
            ..StepArguments::for_bands(encoder.put(&self.warp.map.encoded()), self.fill.len())
        }
    }

    fn work_items(&self, window: Size) -> usize {
        window.area() * self.fill.len()
    }
}

vectorised! {
    fn warp(step: &BandWarp, input: StepInput<'_>, target: StepTarget<'_>) {
        let bands = step.fill.len();
        let left = target.window.x.start as i64;
        // The filter applies the padding itself, to each pixel that it reads.
        let (map, is_padded) = match step.warp.map {
            WarpMap::PaddedAffine { rows, .. } => (WarpMap::Affine(rows), true),
            WarpMap::Distorted { distortion, .. } => (WarpMap::Distorted { distortion, border: None }, true),
            map => (map, false),
        };
        for (y, row) in target.band_rows(bands) {
            for (x, into) in (left..).zip(row.chunks_exact_mut(bands)) {
                let [across, down] = map.position(x, y as i64, input.size);
                let is_inside = ((across >> 16) as u64) < input.size.width as u64 && ((down >> 16) as u64) < input.size.height as u64;
                if !is_inside && !is_padded {
                    into.copy_from_slice(&step.fill);
                } else if step.warp.filter == Interpolation::Nearest {
                    into.copy_from_slice(step.pixel(&input, across >> 16, down >> 16));
                } else {
                    interpolate(step, &input, [across, down], into);
                }
            }
        }
    }
}

/// Writes the pixel at a position. A pixel without weight is not read, since it may be NaN.
#[inline(always)]
fn interpolate(step: &BandWarp, input: &StepInput, position: [i64; 2], into: &mut [f32]) {
    let (left, across) = step.taps(position[0]);
    let (top, down) = step.taps(position[1]);
    into.fill(0.0);
    for (y, down) in (top..).zip(down) {
        for (x, across) in (left..).zip(across) {
            let weight = down * across;
            if weight != 0.0 {
                for (sum, number) in into.iter_mut().zip(step.pixel(input, x, y)) {
                    *sum += number * weight;
                }
            }
        }
    }
}
