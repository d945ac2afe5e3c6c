//! An axis as a table of weights in floats, for the general pixel type.

use super::taps::{Tap, TapsShape};
use super::{Axis, Interpolation};
use crate::runtime::host::BumpAllocator;

/// A filled table. An output is the sum of weight times pixel. No output's first or last weight is 0, so a NaN
/// reaches only the outputs that it has a share in.
pub struct FloatTaps<'a> {
    taps: &'a [Tap],
    weights: &'a [f32],
    stride: usize,
}

impl FloatTaps<'_> {
    /// The first input pixel and the weights of one output pixel. Padding has no weights.
    #[inline(always)]
    pub fn for_output(&self, output: usize) -> (usize, &[f32]) {
        let Tap { start, count } = self.taps[output];
        (start as usize, &self.weights[output * self.stride..][..count as usize])
    }
}

impl TapsShape {
    /// The bytes of a table of floats.
    pub fn float_bytes(&self) -> usize {
        self.weights_offset() + BumpAllocator::bytes::<f32>(self.len * self.stride)
    }
}

impl Axis {
    /// Whether the result shows its input's pixels in falling order.
    pub fn is_reversed(&self) -> bool {
        self.before.is_reversed() != self.after.is_reversed()
    }

    /// Fills the table in the next [`TapsShape::float_bytes`] of `memory`.
    pub fn float_taps<'a>(&self, memory: &mut BumpAllocator<'a>) -> FloatTaps<'a> {
        let shape = self.taps_shape();
        let TapsShape { len, stride, .. } = shape;
        let table = memory.take::<u8>(shape.float_bytes());
        let is_nearest = self.filter.interpolation == Interpolation::Nearest;
        if is_nearest {
            // This leaves the taps where they belong, so both pixel types pick the same pixels.
            self.taps(&mut BumpAllocator(table));
        }
        let mut table = BumpAllocator(table);
        let taps = table.take::<Tap>(len);
        let weights = table.take::<f32>(len * stride);
        if is_nearest {
            weights.fill(1.0);
        } else {
            taps.fill(Tap::default());
            for output in self.after.clip(0..self.after.len) {
                taps[output as usize] =
                    self.weigh(output, &mut weights[output as usize * stride..][..stride]);
            }
        }
        FloatTaps { taps, weights, stride }
    }

    /// Writes the weights of one output, and gives the pixels that they are for.
    fn weigh(&self, output: i64, into: &mut [f32]) -> Tap {
        let ratio = self.ratio();
        let centre = (self.after.input(output) as f64 + 0.5) * ratio;
        let positions = self.around(centre, self.reach());
        let Some(input) = self.before.input_range(positions.clone()) else { return Tap::default() };
        let fixed = (!self.filter.antialias).then(|| self.fixed_weights(centre));
        let weight = |position: i64| match &fixed {
            Some(weights) => weights[(position - positions.start) as usize],
            None => {
                self.filter.interpolation.weight(((position as f64 + 0.5 - centre) / ratio.max(1.0)) as f32)
            }
        };
        let total: f64 = positions.clone().map(|position| f64::from(weight(position))).sum();
        let into = &mut into[..(input.end - input.start) as usize];
        for position in self.before.clip(positions.clone()) {
            into[(self.before.input(position) - input.start) as usize] =
                (f64::from(weight(position)) / total) as f32;
        }
        let Some(first) = into.iter().position(|&weight| weight != 0.0) else { return Tap::default() };
        let end = into.iter().rposition(|&weight| weight != 0.0).unwrap_or(first) + 1;
        into.copy_within(first..end, 0);
        Tap { start: (input.start as usize + first) as u32, count: (end - first) as u32 }
    }
}
