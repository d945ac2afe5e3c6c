//! The step that measures a general picture, for [`BandOp::Stretch`] and [`BandOp::Equalize`]. Numbers that are not
//! finite do not count.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::BandOp;
use crate::base::geometry::{Region, Size};
use crate::base::pixel::{Bands, grey_of_floats};
use crate::runtime::host::BumpAllocator;
use crate::steps::encode::{Encoder, StepArguments, StepWindows};
use crate::steps::{BuiltInStep, Measure, StepInput, StepTarget};

/// The bins of a band's histogram. Mirrors its namesake in `kernels/steps/bands/common.cl`.
pub const BINS: usize = 1 << 16;

/// A number becomes `(number - origin) * scale + base`. For equalizing, that is its bin. Mirrors `Line` in
/// `kernels/steps/bands/common.cl`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Line {
    origin: f32,
    scale: f32,
    base: f32,
}

impl Line {
    #[inline(always)]
    pub fn apply(self, number: f32) -> f32 {
        (number - self.origin) * self.scale + self.base
    }

    #[inline(always)]
    pub fn bin(self, number: f32) -> usize {
        (self.apply(number) as usize).min(BINS - 1)
    }
}

/// Makes a [`Line`] for each band but alpha. For equalizing, each such band's numbers for its [`BINS`] follow.
#[derive(Clone, Copy, Debug)]
pub struct BandMeasure {
    pub measure: Measure,
    pub bands: Bands,
}

/// Mirrors `Measuring` in `kernels/steps/bands/measure.cl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Measuring {
    factor: f32,
    white: f32,
    colours: u32,
    /// Whether each whole number of the type has a bin of its own.
    has_few_numbers: u32,
}

impl BandMeasure {
    fn equalizes(&self) -> bool {
        matches!(self.measure, Measure::Equalize | Measure::EqualizeByShare)
    }

    /// The floats of the result.
    pub fn len(&self) -> usize {
        self.bands.colours() * (size_of::<Line>() / 4 + if self.equalizes() { BINS } else { 0 })
    }

    /// The point operation that applies the result.
    pub fn point_op(&self) -> BandOp {
        if self.equalizes() { BandOp::Equalize } else { BandOp::Stretch }
    }

    /// A result's lines and bins.
    pub fn split(result: &[f32], colours: usize) -> (&[Line], &[f32]) {
        let (lines, bins) = result.split_at(colours * size_of::<Line>() / 4);
        (cast_slice(lines), bins)
    }

    fn has_few_numbers(&self) -> bool {
        let [lowest, highest] = self.bands.depth.range();
        highest - lowest < BINS as f32
    }

    /// The mean grey of RGB, or else the mean of all bands.
    fn mean(&self, numbers: &[f32]) -> f32 {
        let colours = self.bands.colours();
        let grey = |pixel: &[f32]| match pixel[..colours] {
            [red, green, blue] => grey_of_floats([red, green, blue]),
            ref all => all.iter().sum::<f32>() / colours as f32,
        };
        let greys = numbers.chunks_exact(self.bands.count).map(grey).filter(|grey| grey.is_finite());
        let (sum, count) = greys.fold((0.0, 0u64), |(sum, count), grey| (sum + f64::from(grey), count + 1));
        (sum / count.max(1) as f64) as f32
    }
}

impl BuiltInStep for BandMeasure {
    fn needs(&self, _: Region, _: usize, size: Size) -> Region {
        Region::whole(size)
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, _: &mut BumpAllocator) {
        let numbers: &[f32] = cast_slice(&inputs[0].pixels[..inputs[0].size.area() * self.bands.count]);
        let (lines, bins) = target.pixels.split_at_mut(self.bands.colours() * size_of::<Line>() / 4);
        let lines: &mut [Line] = cast_slice_mut(lines);
        if let Measure::Contrast(scale) = self.measure {
            let mean = self.mean(numbers);
            return lines.fill(Line { origin: mean, scale, base: mean });
        }
        let white = self.bands.depth.white();
        for (band, line) in lines.iter_mut().enumerate() {
            let finite =
                numbers[band..].iter().step_by(self.bands.count).copied().filter(|number| number.is_finite());
            let lowest = finite.clone().fold(f32::MAX, f32::min);
            let spread = finite.clone().fold(f32::MIN, f32::max) - lowest;
            if !self.equalizes() {
                let (origin, scale) = if spread > 0.0 { (lowest, white / spread) } else { (0.0, 1.0) };
                *line = Line { origin, scale, base: 0.0 };
                continue;
            }
            let top_bin = (BINS - 1) as f32;
            let has_own_bins = spread <= 0.0 || (self.has_few_numbers() && spread <= top_bin);
            *line =
                Line { origin: lowest, scale: if has_own_bins { 1.0 } else { top_bin / spread }, base: 0.5 };
            equalize(finite, *line, white, &mut bins[band * BINS..][..BINS]);
        }
    }

    fn encode(&self, _: &StepWindows, encoder: &mut Encoder) -> StepArguments {
        let (kind, factor) = match self.measure {
            Measure::Contrast(factor) => (0, factor),
            Measure::Autocontrast => (1, 0.0),
            Measure::Equalize | Measure::EqualizeByShare => (2, 0.0),
        };
        let measuring = Measuring {
            factor,
            white: self.bands.depth.white(),
            colours: self.bands.colours() as u32,
            has_few_numbers: self.has_few_numbers().into(),
        };
        StepArguments { first: kind, ..StepArguments::for_bands(encoder.put(&[measuring]), self.bands.count) }
    }

    fn is_reduction(&self) -> bool {
        true
    }

    fn reduction_groups(&self) -> usize {
        self.bands.colours()
    }
}

/// Gives each bin the share of the numbers up to it, apart from those of the lowest, as OpenCV does. A flat band stays.
fn equalize(numbers: impl Iterator<Item = f32>, line: Line, white: f32, bins: &mut [u32]) {
    bins.fill(0);
    for number in numbers {
        bins[line.bin(number)] += 1;
    }
    bins[0] = 0;
    let total: u32 = bins.iter().sum();
    let mut reached = 0;
    for bin in bins {
        reached += *bin;
        *bin = if total == 0 { line.origin } else { reached as f32 / total as f32 * white }.to_bits();
    }
}
