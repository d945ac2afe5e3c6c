//! An axis as a table of fixed-point weights. The CPU and the device filter with the same table,
//! which is why their bytes agree.

use bytemuck::{Pod, Zeroable};

use super::{Axis, Interpolation, fixed_ratio};
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;

/// The input pixels of one output pixel. `count` is 0 for padding.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Tap {
    pub start: u32,
    pub count: u32,
}

/// The dimensions of a table, known before it is filled.
#[derive(Clone, Copy, Debug)]
pub struct TapsShape {
    /// Output pixels.
    pub len: usize,
    /// Weights for each output pixel: a multiple of four, filled up with zeros.
    pub stride: usize,
    /// The weights' fractional bits.
    pub shift: u32,
}

impl TapsShape {
    /// Where the weights begin, after the taps.
    pub fn weights_offset(&self) -> usize {
        BumpAllocator::bytes::<Tap>(self.len)
    }

    pub fn bytes(&self) -> usize {
        self.weights_offset() + BumpAllocator::bytes::<i16>(self.len * self.stride)
    }
}

/// A filled table. An output is `(sum of weight * pixel + half) >> shift`, clamped to a byte.
pub struct Taps<'a> {
    pub taps: &'a [Tap],
    pub weights: &'a [i16],
    pub stride: usize,
    pub shift: u32,
}

impl Taps<'_> {
    /// The first input pixel and the weights of one output pixel.
    #[inline(always)]
    pub fn for_output(&self, output: usize) -> (usize, &[i16]) {
        let Tap { start, count } = self.taps[output];
        (start as usize, &self.weights[output * self.stride..][..count as usize])
    }
}

impl Axis {
    /// The dimensions of this axis's table.
    pub fn taps_shape(&self) -> TapsShape {
        let widest = ((2.0 * self.reach()) as usize + 1).min(self.needs().len());
        // No weight exceeds 1.5 / ratio, so each halving of the size leaves room for one more bit.
        let spare_bits = match self.filter.interpolation {
            Interpolation::Nearest => 0,
            _ if !self.filter.antialias => 0,
            _ => (self.ratio() as u64).max(1).ilog2().min(7),
        };
        TapsShape { len: self.len(), stride: widest.next_multiple_of(4), shift: 14 + spare_bits }
    }

    /// Fills the table in the next [`TapsShape::bytes`] of `memory`.
    pub fn taps<'a>(&self, memory: &mut BumpAllocator<'a>) -> Taps<'a> {
        let TapsShape { len, stride, shift } = self.taps_shape();
        let taps = memory.take::<Tap>(len);
        let weights = memory.take::<i16>(len * stride);
        taps.fill(Tap::default());
        weights.fill(0);
        fill(self, TapsMut { taps, weights, stride, one: f64::from(1 << shift) });
        Taps { taps, weights, stride, shift }
    }

    /// Fills the table for `Nearest`. It adds up the step between positions as Pillow does, whose rounding errors
    /// decide the ties.
    fn fill_nearest(&self, table: TapsMut<'_>) {
        let visible = self.after.clip(0..self.after.len);
        let ratio = self.ratio();
        let mut scaled = 0;
        let mut centre = ratio * 0.5;
        for step in 0..visible.end - visible.start {
            let output = if self.after.is_reversed() { visible.end - 1 - step } else { visible.start + step };
            while scaled < self.after.input(output) {
                scaled += 1;
                centre += ratio;
            }
            if let Some(input) = self.before.input_range(centre as i64..centre as i64 + 1) {
                table.taps[output as usize] = Tap { start: input.start as u32, count: 1 };
                table.weights[output as usize * table.stride] = table.one as i16;
            }
        }
    }

    /// Fills the table for `Nearest` without antialiasing, which takes the pixel under each output's corner.
    fn fill_corners(&self, table: TapsMut<'_>) {
        let ratio = fixed_ratio(self.before.len as usize, self.scaled);
        for output in self.after.clip(0..self.after.len) {
            let position = (self.after.input(output) as f64 * ratio) as i64;
            if let Some(input) = self.before.input_range(position..position + 1) {
                table.taps[output as usize] = Tap { start: input.start as u32, count: 1 };
                table.weights[output as usize * table.stride] = table.one as i16;
            }
        }
    }

    /// The weights of a filter that does not antialias, for the positions [`around`](Axis::around) `centre`. Rounding
    /// can add a ninth to the widest filter's eight. The outermost pixels go on beyond the edge.
    pub(super) fn fixed_weights(&self, centre: f64) -> [f32; 9] {
        let reach = self.reach();
        let positions = self.around(centre, reach);
        let mut weights = [0.0; 9];
        let first = (centre - reach + 0.5).floor() as i64;
        for position in first..first + 2 * reach as i64 {
            let place = position.clamp(positions.start, positions.end - 1) - positions.start;
            weights[place as usize] +=
                self.filter.interpolation.fixed_weight((position as f64 + 0.5 - centre) as f32);
        }
        weights
    }

    /// Fills the table for a filter that does not antialias.
    fn fill_fixed(&self, table: TapsMut<'_>) {
        let ratio = self.ratio();
        let reach = self.reach();
        for output in self.after.clip(0..self.after.len) {
            let centre = (self.after.input(output) as f64 + 0.5) * ratio;
            let positions = self.around(centre, reach);
            let Some(input) = self.before.input_range(positions.clone()) else { continue };
            let weights = self.fixed_weights(centre);
            let scale = table.one as f32 / weights.iter().sum::<f32>();
            let row = &mut table.weights[output as usize * table.stride..];
            // Rounding the running sum, and not each weight, keeps flat areas flat.
            let mut sum = 0.0;
            let mut rounded_sum = 0;
            let visible = self.before.clip(positions.clone());
            for position in positions.start..visible.end {
                sum += weights[(position - positions.start) as usize] * scale;
                let rounded = sum.round() as i32;
                if position >= visible.start {
                    row[(self.before.input(position) - input.start) as usize] =
                        (rounded - rounded_sum) as i16;
                }
                rounded_sum = rounded;
            }
            table.taps[output as usize] =
                Tap { start: input.start as u32, count: (input.end - input.start) as u32 };
        }
    }

    /// Fills the table for any other `filter`. It works on [`LANES`] outputs at a time and without branches, so that
    /// it vectorises: where the device decodes, these tables would be a fifth of the host's work. `begins_padded` may be
    /// false only if the input's first position is no padding.
    #[inline(always)]
    fn fill_weighted(&self, table: TapsMut<'_>, filter: Interpolation, begins_padded: bool) {
        // Adding these leaves a whole number, rounded, in the low bits.
        const WHOLE_F64: f64 = (1u64 << 52) as f64;
        const WHOLE_F32: f32 = (3 << 22) as f32;
        let ratio = self.ratio();
        let reach = self.reach();
        let before = &self.before;
        let distance_scale = (1.0 / ratio.max(1.0)) as f32;
        let step = (self.after.input(1) - self.after.input(0)) as f64;
        let visible = before.clip(0..before.len);
        let outputs = self.after.clip(0..self.after.len);
        let origin = before.input(0) as f64;
        let (visible_start, visible_end) = (visible.start as f64, visible.end as f64);

        for first in outputs.clone().step_by(LANES) {
            // How far the first position under the filter is from its centre.
            let mut offsets = [0.0; LANES];
            // The positions under the filter: all of them, the padding that comes first, and those that are no padding.
            let [mut lens, mut skipped, mut unpadded_lens] = [[0.0; LANES]; 3];
            let mut starts = [0; LANES];
            let scaled = self.after.input(first) as f64 + 0.5;
            for (lane, input) in starts.iter_mut().enumerate() {
                let centre = (scaled + step * f64::from(lane as i32)) * ratio;
                // `Axis::around` in floats, which vectorise. The two must agree: `needs` relies on it.
                let low = (centre - reach + 0.5).floor().max(0.0);
                let high = (centre + reach + 0.5).floor().min(before.len as f64);
                let (start, end) = (low.max(visible_start), high.min(visible_end));
                (offsets[lane], lens[lane]) = ((low + 0.5 - centre) as f32, (high - low) as f32);
                (skipped[lane], unpadded_lens[lane]) = ((start - low) as f32, (end - start).max(0.0) as f32);
                let pixel = if before.is_reversed() { origin - end + 1.0 } else { origin + start };
                *input = if start < end { (pixel + WHOLE_F64).to_bits() as u32 } else { 0 };
            }
            let mut scale = [0.0; LANES];
            for tap in 0..=(2.0 * reach) as usize {
                for (lane, total) in scale.iter_mut().enumerate() {
                    let distance = (offsets[lane] + tap as f32) * distance_scale;
                    *total += tap_weight(filter, distance, tap, lens[lane]);
                }
            }
            scale.iter_mut().for_each(|total| *total = table.one as f32 / *total);

            // Rounding the running sum, and not each weight, keeps flat areas flat.
            let (first, lanes) = (first as usize, LANES.min((outputs.end - first) as usize));
            let rows = &mut table.weights[first * table.stride..][..lanes * table.stride];
            let (mut sums, mut rounded_sums) = ([0.0; LANES], [WHOLE_F32.to_bits(); LANES]);
            // The sum runs over the padding too, so that the weights are those of a picture that was padded first.
            if begins_padded {
                for (lane, sum) in sums.iter_mut().enumerate() {
                    for tap in 0..=(2.0 * reach) as usize {
                        let distance = (offsets[lane] + tap as f32) * distance_scale;
                        *sum += tap_weight(filter, distance, tap, skipped[lane]) * scale[lane];
                    }
                    rounded_sums[lane] = (*sum + WHOLE_F32).to_bits();
                }
            }
            for quad in 0..table.stride / 4 {
                let mut packed = [0u64; LANES];
                for tap in 0..4 {
                    for lane in 0..LANES {
                        let number = 4 * quad + tap;
                        let position =
                            if begins_padded { skipped[lane] + number as f32 } else { number as f32 };
                        let distance = (offsets[lane] + position) * distance_scale;
                        sums[lane] += tap_weight(filter, distance, number, unpadded_lens[lane]) * scale[lane];
                        let rounded = (sums[lane] + WHOLE_F32).to_bits();
                        packed[lane] |=
                            u64::from(rounded.wrapping_sub(rounded_sums[lane]) as u16) << (16 * tap);
                        rounded_sums[lane] = rounded;
                    }
                }
                for (lane, &bits) in packed[..lanes].iter().enumerate() {
                    let weights =
                        [bits as i16, (bits >> 16) as i16, (bits >> 32) as i16, (bits >> 48) as i16];
                    rows[lane * table.stride + 4 * quad..][..4].copy_from_slice(&weights);
                }
            }
            for (lane, tap) in table.taps[first..first + lanes].iter_mut().enumerate() {
                *tap = Tap {
                    start: starts[lane],
                    count: (unpadded_lens[lane] + WHOLE_F32).to_bits() - WHOLE_F32.to_bits(),
                };
                if before.is_reversed() {
                    rows[lane * table.stride..][..tap.count as usize].reverse();
                }
            }
        }
    }
}

/// The outputs that are weighed at a time. With fewer, the compiler unrolls the loops over lanes and no longer
/// vectorises them.
const LANES: usize = 32;

/// The weight of a tap at a `distance` from the filter's centre, or 0 if it lies past a run of `len` taps.
#[inline(always)]
fn tap_weight(filter: Interpolation, distance: f32, tap: usize, len: f32) -> f32 {
    let weight = filter.weight(distance);
    if (tap as f32) < len { weight } else { 0.0 }
}

vectorised! {
    fn fill(axis: &Axis, table: TapsMut<'_>) {
        let begins_padded = axis.before.clip(0..axis.before.len).start > 0;
        match axis.filter.interpolation {
            Interpolation::Nearest if !axis.filter.antialias => axis.fill_corners(table),
            _ if !axis.filter.antialias => axis.fill_fixed(table),
            Interpolation::Nearest => axis.fill_nearest(table),
            // Arms of their own, so that the usual filter is compiled into its loops.
            Interpolation::Bilinear if !begins_padded => axis.fill_weighted(table, Interpolation::Bilinear, false),
            Interpolation::Bilinear => axis.fill_weighted(table, Interpolation::Bilinear, true),
            filter => axis.fill_weighted(table, filter, begins_padded),
        }
    }
}

/// A table of [`Taps`] that is being filled.
struct TapsMut<'a> {
    taps: &'a mut [Tap],
    weights: &'a mut [i16],
    stride: usize,
    /// A weight of 1, in fixed point.
    one: f64,
}
