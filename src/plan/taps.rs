//! An axis as a table of fixed-point weights. The CPU and the device filter with the same table,
//! which is why their bytes agree.

use bytemuck::{Pod, Zeroable};

use super::{Axis, Interpolation};
use crate::runtime::host::Carver;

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
        Carver::bytes::<Tap>(self.len)
    }

    pub fn bytes(&self) -> usize {
        self.weights_offset() + Carver::bytes::<i16>(self.len * self.stride)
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
    pub fn at(&self, output: usize) -> (usize, &[i16]) {
        let Tap { start, count } = self.taps[output];
        (start as usize, &self.weights[output * self.stride..][..count as usize])
    }
}

impl Axis {
    pub fn taps_shape(&self) -> TapsShape {
        let widest = ((2.0 * self.reach()) as usize + 1).min(self.needs().len());
        // No weight exceeds 1.5 / ratio, so each halving of the size leaves room for one more bit.
        let spare_bits = match self.filter {
            Interpolation::Nearest => 0,
            _ => (self.ratio() as u64).max(1).ilog2().min(8),
        };
        TapsShape { len: self.len(), stride: widest.next_multiple_of(4), shift: 14 + spare_bits }
    }

    /// Fills the table in the next [`TapsShape::bytes`] of `memory`.
    pub fn taps<'a>(&self, memory: &mut Carver<'a>) -> Taps<'a> {
        let TapsShape { len, stride, shift } = self.taps_shape();
        let (taps, weights) = (memory.take::<Tap>(len), memory.take::<i16>(len * stride));
        taps.fill(Tap::default());
        weights.fill(0);
        let table = Table { taps, weights, stride, one: f64::from(1 << shift) };
        match self.filter {
            Interpolation::Nearest => self.pick(table),
            // Named apart so that the usual filter is compiled into its loop.
            Interpolation::Bilinear => self.weigh(table, |at| Interpolation::Bilinear.weight(at)),
            filter => self.weigh(table, |at| filter.weight(at)),
        }
        Taps { taps, weights, stride, shift }
    }

    /// Pillow adds up the step between positions, and its rounding errors decide the ties.
    fn pick(&self, table: Table<'_>) {
        let shown = self.after.clip(0..self.after.len);
        let ratio = self.ratio();
        let (mut scaled, mut centre) = (0, ratio * 0.5);
        for step in 0..shown.end - shown.start {
            let output = if self.after.is_reversed() { shown.end - 1 - step } else { shown.start + step };
            while scaled < self.after.at(output) {
                (scaled, centre) = (scaled + 1, centre + ratio);
            }
            if let Some(input) = self.before.beneath(centre as i64..centre as i64 + 1) {
                table.taps[output as usize] = Tap { start: input.start as u32, count: 1 };
                table.weights[output as usize * table.stride] = table.one as i16;
            }
        }
    }

    #[inline(always)]
    fn weigh(&self, table: Table<'_>, filter: impl Fn(f64) -> f64) {
        let (ratio, reach) = (self.ratio(), self.reach());
        let narrowing = 1.0 / ratio.max(1.0);
        for output in self.after.clip(0..self.after.len) {
            let centre = (self.after.at(output) as f64 + 0.5) * ratio;
            let weight = |position: i64| filter((position as f64 + 0.5 - centre) * narrowing);
            let positions = self.around(centre, reach);
            let Some(input) = self.before.beneath(positions.clone()) else { continue };
            let count = (input.end - input.start) as usize;
            table.taps[output as usize] = Tap { start: input.start as u32, count: count as u32 };

            // Rounding the running sum makes the weights add up exactly, so flat areas stay flat.
            // The bias keeps the sum positive, where a cast rounds down.
            const BIAS: f64 = (1 << 24) as f64 + 0.5;
            let scale = table.one / positions.clone().map(weight).sum::<f64>();
            let weights = &mut table.weights[output as usize * table.stride..][..count];
            let (mut sum, mut given) = (BIAS, BIAS as i64);
            for (slot, position) in weights.iter_mut().zip(self.before.clip(positions)) {
                sum += weight(position) * scale;
                *slot = (sum as i64 - given) as i16;
                given = sum as i64;
            }
            if self.before.is_reversed() {
                weights.reverse();
            }
        }
    }
}

struct Table<'a> {
    taps: &'a mut [Tap],
    weights: &'a mut [i16],
    stride: usize,
    one: f64,
}
