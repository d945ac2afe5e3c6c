//! Point operations in floats. They leave alpha alone. After each, whole numbers are clipped to their type's range, and
//! floats are not clipped at all.

use bytemuck::{Pod, Zeroable, bytes_of, cast_slice};
use smallvec::SmallVec;

use super::clip;
use super::measure::{BINS, BandMeasure};
use crate::base::geometry::{Region, Size};
use crate::base::pixel::Bands;
use crate::base::random::{hash, stir};
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;
use crate::steps::encode::{Encoder, StepArguments, StepWindows};
use crate::steps::point::{Noise, Speckle};
use crate::steps::{BuiltInStep, StepInput, StepTarget};

/// A change to each pixel that depends only on its numbers and position. All numbers are in the picture's own scale.
#[derive(Clone, Debug)]
pub enum BandOp {
    /// Applies the lines that a [`BandMeasure`] made, which are the step's second input.
    Stretch,
    /// Looks each number up in the bins that a [`BandMeasure`] made.
    Equalize,
    Linear {
        gain: f32,
        offset: f32,
    },
    /// Raises each number, as a share of white, to a power. A negative one keeps its sign.
    Power {
        exponent: f32,
        gain: f32,
    },
    /// Takes each number from `mirror`, unless it is below the threshold.
    Solarize {
        threshold: f32,
        mirror: f32,
    },
    /// For each of red, green and blue, the weights of the three and an offset.
    Matrix([[f32; 4]; 3]),
    /// Turns the hue of RGB by this share of a full turn.
    Hue(f32),
    /// Scales each number by `1 - strength * r²`, where `r` is the distance from `centre` in pixels.
    Vignette {
        centre: [f32; 2],
        strength: f32,
    },
    /// Adds nearly normal noise, with a draw for each band.
    Noise {
        seed: u32,
        mean: f32,
        sigma: f32,
    },
    Speckle(Speckle),
    /// Paints over a rectangle, with one [`Paint`] for each band.
    Erase {
        seed: u32,
        region: Region,
        paints: Vec<Paint>,
    },
}

/// What one band is painted with: `base`, plus nearly normal noise of this `sigma`, plus even noise up to `spread`.
/// Mirrors its namesake in `kernels/steps/bands/point_ops.cl`.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Paint {
    pub base: f32,
    pub sigma: f32,
    pub spread: f32,
}

impl BandOp {
    /// Puts the parameters in the upload. Gives the operation's code in `kernels/steps/bands/point_ops.cl`, and their
    /// offset.
    fn encode(&self, windows: &StepWindows, encoder: &mut Encoder) -> [u32; 2] {
        match self {
            Self::Stretch => [0, windows.inputs[1].offset],
            Self::Equalize => [1, windows.inputs[1].offset],
            &Self::Linear { gain, offset } => [2, encoder.put(&[gain, offset])],
            &Self::Power { exponent, gain } => [3, encoder.put(&[exponent, gain])],
            &Self::Solarize { threshold, mirror } => [4, encoder.put(&[threshold, mirror])],
            Self::Matrix(rows) => [5, encoder.put(rows)],
            &Self::Hue(turn) => [6, encoder.put(&[turn])],
            &Self::Vignette { centre: [x, y], strength } => [7, encoder.put(&[x, y, strength])],
            &Self::Noise { seed, mean, sigma } => [8, encoder.put(&[seed, mean.to_bits(), sigma.to_bits()])],
            Self::Speckle(speckle) => [9, encoder.put(bytes_of(speckle))],
            Self::Erase { seed, region: Region { x, y }, paints } => {
                let [left, top, width, height] = [x.start, y.start, x.len(), y.len()].map(|side| side as u32);
                [10, encoder.put(&[&[*seed, left, top, width, height][..], cast_slice(paints)].concat())]
            }
        }
    }
}

/// Point operations that are applied in order.
pub struct BandPointOps {
    pub ops: Vec<BandOp>,
    pub bands: Bands,
}

/// Mirrors `Scale` in `kernels/steps/bands/point_ops.cl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DeviceScale {
    range: [f32; 2],
    white: f32,
    colours: u32,
}

/// The bands that one work-item takes. Mirrors its namesake in `kernels/steps/bands/point_ops.cl`.
const GROUP_BANDS: usize = 4;

impl BuiltInStep for BandPointOps {
    fn needs(&self, window: Region, number: usize, size: Size) -> Region {
        if number == 0 { window } else { Region::whole(size) }
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, _: &mut BumpAllocator) {
        apply(self, inputs.get(1).map_or(&[], |measured| cast_slice(measured.pixels)), inputs[0], target);
    }

    fn encode(&self, windows: &StepWindows, encoder: &mut Encoder) -> StepArguments {
        let list: SmallVec<[_; 8]> = self.ops.iter().map(|op| op.encode(windows, encoder)).collect();
        let depth = self.bands.depth;
        let scale =
            DeviceScale { range: depth.range(), white: depth.white(), colours: self.bands.colours() as u32 };
        StepArguments {
            count: list.len() as u32,
            first: encoder.put(&[scale]),
            ..StepArguments::for_bands(encoder.put(&list), self.bands.count)
        }
    }

    fn work_items(&self, window: Size) -> usize {
        window.area() * self.bands.count.div_ceil(GROUP_BANDS)
    }
}

/// One line of a picture that is being changed.
struct LineOfPixels<'a> {
    numbers: &'a mut [f32],
    bands: Bands,
    left: u32,
}

impl LineOfPixels<'_> {
    /// Replaces each number. `change` takes it with its band and its column.
    #[inline(always)]
    fn map(&mut self, change: impl Fn(f32, usize, u32) -> f32) {
        let range = self.bands.depth.range();
        for (x, pixel) in (self.left..).zip(self.numbers.chunks_exact_mut(self.bands.count)) {
            for (band, number) in pixel[..self.bands.colours()].iter_mut().enumerate() {
                *number = clip(change(*number, band, x), range);
            }
        }
    }

    /// Replaces each number, whatever its band and its column.
    #[inline(always)]
    fn map_alike(&mut self, change: impl Fn(f32) -> f32) {
        if self.bands.has_alpha {
            return self.map(|number, _, _| change(number));
        }
        let range = self.bands.depth.range();
        for number in &mut *self.numbers {
            *number = clip(change(*number), range);
        }
    }

    /// Replaces each pixel's red, green and blue.
    #[inline(always)]
    fn map_rgb(&mut self, change: impl Fn([f32; 3]) -> [f32; 3]) {
        let range = self.bands.depth.range();
        for pixel in self.numbers.chunks_exact_mut(self.bands.count) {
            let changed = change([pixel[0], pixel[1], pixel[2]]);
            pixel[..3].copy_from_slice(&changed.map(|number| clip(number, range)));
        }
    }
}

vectorised! {
    fn apply(step: &BandPointOps, measured: &[f32], input: StepInput<'_>, target: StepTarget<'_>) {
        let columns = target.window.x;
        for (y, numbers) in target.band_rows(step.bands.count) {
            numbers.copy_from_slice(input.band_row(y, columns, step.bands.count));
            let mut line = LineOfPixels { numbers, bands: step.bands, left: columns.start as u32 };
            for op in &step.ops {
                apply_to_line(op, measured, y as u32, &mut line);
            }
        }
    }
}

#[inline(always)]
fn apply_to_line(op: &BandOp, measured: &[f32], y: u32, line: &mut LineOfPixels) {
    let white = line.bands.depth.white();
    match *op {
        BandOp::Stretch => {
            let (lines, _) = BandMeasure::split(measured, line.bands.colours());
            line.map(|number, band, _| lines[band].apply(number));
        }
        BandOp::Equalize => {
            let (lines, bins) = BandMeasure::split(measured, line.bands.colours());
            line.map(
                |number, band, _| {
                    if number.is_finite() { bins[band * BINS + lines[band].bin(number)] } else { number }
                },
            );
        }
        BandOp::Linear { gain, offset } => line.map_alike(|number| number * gain + offset),
        BandOp::Power { exponent, gain } => {
            line.map_alike(|number| ((number.abs() / white).powf(exponent) * gain).copysign(number));
        }
        BandOp::Solarize { threshold, mirror } => {
            line.map_alike(|number| if number < threshold { number } else { mirror - number });
        }
        BandOp::Matrix(rows) => line.map_rgb(|[red, green, blue]| {
            rows.map(|row| row[0] * red + row[1] * green + row[2] * blue + row[3])
        }),
        BandOp::Hue(turn) => line.map_rgb(|colour| turn_hue(colour, turn)),
        BandOp::Vignette { centre, strength } => line.map(|number, _, x| {
            let (across, down) = (x as f32 - centre[0], y as f32 - centre[1]);
            number * (1.0 - strength * (across * across + down * down))
        }),
        BandOp::Noise { seed, mean, sigma } => {
            line.map(|number, band, x| number + (mean + sigma * draws(seed, x, y, band).0));
        }
        BandOp::Speckle(Speckle { seed, threshold, salt }) => line.map(|number, _, x| {
            let bits = hash(seed, x, y);
            let speck = if stir(bits) >> 16 < salt { white } else { 0.0 };
            if bits <= threshold && threshold > 0 { speck } else { number }
        }),
        BandOp::Erase { region, .. } if !region.y.range().contains(&(y as usize)) => {}
        BandOp::Erase { seed, region, ref paints } => line.map(|number, band, x| {
            if !region.x.range().contains(&(x as usize)) {
                return number;
            }
            let (normal, even) = draws(seed, x, y, band);
            paints[band].base + paints[band].sigma * normal + paints[band].spread * even
        }),
    }
}

/// A nearly normal draw, and an even one from 0 to 1, for one band of a pixel. As in [`Noise`], the even one fills the
/// gaps between the sums of 32 coins.
#[inline(always)]
fn draws(seed: u32, x: u32, y: u32, band: usize) -> (f32, f32) {
    let coins = stir(hash(seed, x, y).wrapping_add(band as u32 + 1));
    let even = (stir(coins) >> 8) as f32 / 16_777_216.0;
    ((coins.count_ones() as f32 - 16.5 + even) * (1.0 / Noise::SPREAD) as f32, even)
}

/// Turns the hue in HSV, which keeps the highest and the lowest of the three numbers.
#[inline(always)]
fn turn_hue(colour @ [red, green, blue]: [f32; 3], turn: f32) -> [f32; 3] {
    let value = red.max(green).max(blue);
    let chroma = value - red.min(green).min(blue);
    if chroma == 0.0 {
        return colour;
    }
    let sixths = if red == value {
        (green - blue) / chroma
    } else if green == value {
        2.0 + (blue - red) / chroma
    } else {
        4.0 + (red - green) / chroma
    };
    [5.0, 3.0, 1.0].map(|offset| {
        let around = sixths + 6.0 * turn + offset;
        let around = around - 6.0 * (around / 6.0).floor();
        value - chroma * clip(around.min(4.0 - around), [0.0, 1.0])
    })
}
