//! The two steps that give 8-bit RGB the losses of a JPEG with halved chroma, in libjpeg's arithmetic. Nothing is
//! entropy coded, since that loses nothing.
//!
//! Between them, each pixel holds its luma and the two chromas of its 2 × 2 pixels.

use bytemuck::cast_slice_mut;

use crate::base::geometry::{Region, Size, Span};
use crate::base::pixel::{Rgb8, grey};
use crate::base::simd::vectorised;
use crate::codec::jpeg::{BASIS, QUANTISATION, quantisation_at};
use crate::runtime::host::BumpAllocator;
use crate::steps::encode::{Encoder, StepArguments, StepWindows};
use crate::steps::pixels::{join, split};
use crate::steps::{BuiltInStep, StepInput, StepTarget};

/// The side of the squares that are coded together. Each has four blocks of luma and two of chroma.
const UNIT: usize = 16;

type Block = [[i32; 8]; 8];

/// The weight of each frequency in each sample, with 13 fractional bits. The forward DCT has the same weights.
const WEIGHTS: Block = {
    let mut weights = [[0; 8]; 8];
    let mut index = 0;
    while index < 32 {
        let (sample, frequency) = (index / 8, index % 8);
        let weight = BASIS[sample][frequency] as i32;
        weights[sample][frequency] = weight;
        weights[7 - sample][frequency] = if frequency % 2 == 0 { weight } else { -weight };
        index += 1;
    }
    weights
};

/// Converts to YCbCr, and quantises each block's frequencies.
pub struct JpegBlocks {
    /// From 1 to 100.
    pub quality: u8,
    /// Whether blue is coded as red, and red as blue.
    pub is_bgr: bool,
}

/// The units that have pixels of a span.
fn units(span: Span) -> std::ops::Range<usize> {
    span.start / UNIT..span.end.div_ceil(UNIT)
}

impl JpegBlocks {
    /// The steps of luma and of chroma.
    fn steps(&self) -> [Block; 2] {
        QUANTISATION.map(|table| bytemuck::cast(quantisation_at(&table, self.quality)))
    }
}

impl BuiltInStep for JpegBlocks {
    fn needs(&self, window: Region, _: usize, size: Size) -> Region {
        let widened = |span: Span| Span::new(units(span).start * UNIT, units(span).end * UNIT);
        Region { x: widened(window.x), y: widened(window.y) }.within(Region::whole(size))
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, _: &mut BumpAllocator) {
        quantise_units(self, inputs[0], target);
    }

    fn encode(&self, _: &StepWindows, encoder: &mut Encoder) -> StepArguments {
        let [luma, chroma] = self.steps();
        let detail = encoder.put(&[WEIGHTS, luma, chroma]);
        StepArguments { detail, first: self.is_bgr.into(), ..StepArguments::default() }
    }

    /// One for each block of as many units as such a window can touch.
    fn work_items(&self, window: Size) -> usize {
        6 * (window.height.div_ceil(UNIT) + 1) * (window.width.div_ceil(UNIT) + 1)
    }
}

#[inline(always)]
fn swapped_if(is_bgr: bool, pixel: Rgb8) -> Rgb8 {
    if is_bgr { pixel.swap_bytes() >> 8 } else { pixel }
}

/// A pixel's luma and its blue and red chroma.
#[inline(always)]
fn to_ycbcr(pixel: Rgb8) -> [i32; 3] {
    let [red, green, blue] = split(pixel);
    let chroma = |sum: i32| (sum + (128 << 16) + 32_767) >> 16;
    [
        grey(pixel) as i32,
        chroma(32_768 * blue - 11_059 * red - 21_709 * green),
        chroma(32_768 * red - 27_439 * green - 5329 * blue),
    ]
}

/// The product of two matrices, less `shift` bits and rounded.
#[inline(always)]
fn product(left: &Block, right: &Block, shift: u32) -> Block {
    let mut result = [[1 << (shift - 1); 8]; 8];
    for (sums, factors) in result.iter_mut().zip(left) {
        for (factor, row) in factors.iter().zip(right) {
            for (sum, entry) in sums.iter_mut().zip(row) {
                *sum += factor * entry;
            }
        }
        for sum in sums {
            *sum >>= shift;
        }
    }
    result
}

/// What a decoder gives for a block of samples, both less 128. `transposed` is [`WEIGHTS`] by frequency.
#[inline(always)]
fn round_trip(samples: &Block, steps: &Block, transposed: &Block) -> Block {
    let mut frequencies = product(transposed, &product(samples, &WEIGHTS, 11), 15);
    for (frequency, step) in frequencies.as_flattened_mut().iter_mut().zip(steps.as_flattened()) {
        // Floats divide in vectors, and exactly for numbers this small.
        let count = ((frequency.abs() + 4 * step) as f32 / (8 * step) as f32) as i32;
        *frequency = frequency.signum() * count * step;
    }
    product(&product(&WEIGHTS, &frequencies, 11), transposed, 18)
}

vectorised! {
    fn quantise_units(step: &JpegBlocks, input: StepInput<'_>, target: StepTarget<'_>) {
        let steps = step.steps();
        let transposed: Block = std::array::from_fn(|frequency| WEIGHTS.map(|sample| sample[frequency]));
        let window = target.window;
        let result: &mut [[u8; 4]] = cast_slice_mut(target.pixels);
        for top in units(window.y).map(|unit| unit * UNIT) {
            for left in units(window.x).map(|unit| unit * UNIT) {
                let unit = Region::new(top, left, Size::new(UNIT, UNIT));
                let mut blocks = read_unit(input, unit.within(Region::whole(input.size)), step.is_bgr);
                for (number, block) in blocks.iter_mut().enumerate() {
                    *block = round_trip(block, &steps[number / 4], &transposed);
                }
                let shown = unit.within(window);
                for y in shown.y.range() {
                    let line = &mut result[(y - window.y.start) * window.x.len()..];
                    for x in shown.x.range() {
                        let (row, column) = (y % UNIT, x % UNIT);
                        let level = |sample: i32| (sample + 128).clamp(0, 255) as u8;
                        line[x - window.x.start] = [
                            level(blocks[row / 8 * 2 + column / 8][row % 8][column % 8]),
                            level(blocks[4][row / 2][column / 2]),
                            level(blocks[5][row / 2][column / 2]),
                            0,
                        ];
                    }
                }
            }
        }
    }
}

/// The six blocks of a unit, less 128. Beyond the picture's `region` of it, the last column and line repeat.
#[inline(always)]
fn read_unit(input: StepInput, region: Region, is_bgr: bool) -> [Block; 6] {
    let mut blocks = [[[0; 8]; 8]; 6];
    let mut chromas = [[[0; UNIT]; UNIT]; 2];
    for row in 0..UNIT {
        let stored = input.row((region.y.start + row).min(region.y.end - 1), region.x);
        let mut pixels = [stored[stored.len() - 1]; UNIT];
        pixels[..stored.len()].copy_from_slice(stored);
        for (column, pixel) in pixels.into_iter().enumerate() {
            let [luma, blue, red] = to_ycbcr(swapped_if(is_bgr, pixel));
            blocks[row / 8 * 2 + column / 8][row % 8][column % 8] = luma - 128;
            chromas[0][row][column] = blue;
            chromas[1][row][column] = red;
        }
    }
    for (block, chroma) in blocks[4..].iter_mut().zip(&chromas) {
        for (row, samples) in block.iter_mut().enumerate() {
            // Below the picture it is the last line of halved chroma that repeats.
            let row = 2 * row.min((region.y.len() - 1) / 2);
            for (column, sample) in samples.iter_mut().enumerate() {
                let pair = |line: &[i32; UNIT]| line[2 * column] + line[2 * column + 1];
                *sample = ((pair(&chroma[row]) + pair(&chroma[row + 1]) + 1 + column as i32 % 2) >> 2) - 128;
            }
        }
    }
    blocks
}

/// Interpolates the chroma that [`JpegBlocks`] has left, and converts to RGB.
pub struct JpegColours {
    pub is_bgr: bool,
}

impl BuiltInStep for JpegColours {
    fn needs(&self, window: Region, _: usize, size: Size) -> Region {
        window.grown(Size::new(1, 1), size)
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, _: &mut BumpAllocator) {
        to_colours(self, inputs[0], target);
    }

    fn encode(&self, _: &StepWindows, _: &mut Encoder) -> StepArguments {
        StepArguments { first: self.is_bgr.into(), ..StepArguments::default() }
    }
}

vectorised! {
    fn to_colours(step: &JpegColours, input: StepInput<'_>, target: StepTarget<'_>) {
        let left = target.window.x.start;
        // libjpeg does not interpolate two columns of chroma or fewer.
        let reach = usize::from(input.size.width > 4);
        // A pixel of the nearest other 2 × 2, on an axis of `len`.
        let beside = |place: usize, len: usize| {
            if place.is_multiple_of(2) { place.saturating_sub(reach) } else { (place + reach).min(len - 1) }
        };
        for (y, row) in target.rows() {
            let [near, far] = [y, beside(y, input.size.height)].map(|y| input.row(y, input.window.x));
            for (x, into) in (left..).zip(row) {
                let own = x - input.window.x.start;
                let other = beside(x, input.size.width) - input.window.x.start;
                let chroma = |shift: u32| {
                    let sample = |pixel: Rgb8| (pixel >> shift & 255) as i32;
                    let sum = 9 * sample(near[own]) + 3 * (sample(far[own]) + sample(near[other])) + sample(far[other]);
                    ((sum + 8 - x as i32 % 2) >> 4) - 128
                };
                let (luma, blue, red) = (split(near[own])[0], chroma(8), chroma(16));
                let sums = [91_881 * red, -22_554 * blue - 46_802 * red, 116_130 * blue];
                *into = swapped_if(step.is_bgr, join(|channel| luma + ((sums[channel] + (1 << 15)) >> 16)));
            }
        }
    }
}
