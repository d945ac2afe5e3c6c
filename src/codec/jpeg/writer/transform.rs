//! The forward DCT and the quantisation of eight blocks at once.

use crate::codec::jpeg::{ZIGZAG, quantisation_at};

/// The blocks that are transformed side by side.
pub const LANES: usize = 8;

/// Eight lines of the levels of [`LANES`] blocks.
pub type Strip = [[u8; 8 * LANES]; 8];

/// A number for each row of coefficients, and within that for each column and each lane.
type Coefficients = [[i32; 8 * LANES]; 8];

/// The fraction bits of the transform's factors.
const FACTOR_BITS: u32 = 13;
/// The fraction bits that are kept between its two passes.
const KEPT_BITS: u32 = 2;
/// With this many fraction bits, a product with a step's reciprocal is the exact quotient of anything below 4,096.
const RECIPROCAL_BITS: u32 = 20;

/// A quantisation table at some quality.
pub struct Quantiser {
    /// In zigzag order, as the file has them.
    pub steps: [u8; 64],
    /// Half of each step, on the transform's scale of 8.
    halves: Coefficients,
    reciprocals: Coefficients,
}

impl Quantiser {
    /// Scales a table, which is in the order of rows, as libjpeg does.
    pub fn new(table: &[u8; 64], quality: u8) -> Self {
        let steps = quantisation_at(table, quality);
        let in_lanes = |values: [i32; 64]| bytemuck::cast(values.map(|value| [value; LANES]));
        Self {
            steps: ZIGZAG.map(|index| steps[usize::from(index)] as u8),
            halves: in_lanes(steps.map(|step| 4 * step)),
            reciprocals: in_lanes(steps.map(|step| ((1 << RECIPROCAL_BITS) + step - 1) / step)),
        }
    }
}

/// The DCT of eight values by Loeffler, Ligtenberg and Moschytz, times √8. Drops `SHIFT` of its [`FACTOR_BITS`], rounding.
#[inline(always)]
fn dct<const SHIFT: u32>(values: [i32; 8]) -> [i32; 8] {
    let rounded = |value: i32| (value + (1 << (SHIFT - 1))) >> SHIFT;
    let sum = |index: usize| values[index] + values[7 - index];
    let difference = |index: usize| values[index] - values[7 - index];
    let (outer, inner) = (sum(0) + sum(3), sum(1) + sum(2));
    let (outer_step, inner_step) = (sum(0) - sum(3), sum(1) - sum(2));
    let even = 4433 * (outer_step + inner_step);
    let (a, b, c, d) = (difference(0), difference(1), difference(2), difference(3));
    let odd = 9633 * (a + b + c + d);
    let (ad, bc) = (-7373 * (a + d), -20_995 * (b + c));
    let (bd, ac) = (odd - 16_069 * (b + d), odd - 3196 * (a + c));
    [
        rounded((outer + inner) << FACTOR_BITS),
        rounded(12_299 * a + ad + ac),
        rounded(even + 6270 * outer_step),
        rounded(25_172 * b + bc + bd),
        rounded((outer - inner) << FACTOR_BITS),
        rounded(16_819 * c + bc + ac),
        rounded(even - 15_137 * inner_step),
        rounded(2446 * d + ad + bd),
    ]
}

/// A value as the entropy coder takes it: its bits in JPEG's form, above a byte with their number. It is 0 for 0.
#[inline(always)]
pub fn token(value: i32) -> u32 {
    // A float's exponent counts the bits, and unlike `leading_zeros` has an instruction for vectors.
    let len = ((value.abs() as f32).to_bits() >> 23).saturating_sub(126);
    ((value + (value >> 31)) as u32 & ((1 << len) - 1)) << 8 | len
}

/// The coefficients of [`LANES`] blocks.
#[derive(Clone, Copy)]
pub struct QuantisedBlocks {
    pub dc: [i32; LANES],
    /// The [`token`] of each coefficient, in zigzag order.
    pub tokens: [[u32; LANES]; 64],
    /// A bit for each AC coefficient that is not zero: for the first 32 in zigzag order, and for the rest.
    pub nonzero: [[u32; LANES]; 2],
}

impl QuantisedBlocks {
    pub const EMPTY: Self = Self { dc: [0; LANES], tokens: [[0; LANES]; 64], nonzero: [[0; LANES]; 2] };

    #[inline(always)]
    #[expect(
        clippy::needless_range_loop,
        reason = "these loops become vector code, with the index as the lane"
    )]
    pub fn fill(&mut self, strip: &Strip, quantiser: &Quantiser) {
        let mut values: Coefficients = [[0; 8 * LANES]; 8];
        for (line, row) in strip.iter().zip(&mut values) {
            let words: [[u32; 2]; LANES] = bytemuck::cast(*line);
            for lane in 0..LANES {
                let level = |x: usize| (u32::from_le(words[lane][x / 4]) >> (8 * (x % 4)) & 255) as i32 - 128;
                let levels = [level(0), level(1), level(2), level(3), level(4), level(5), level(6), level(7)];
                let transformed = dct::<{ FACTOR_BITS - KEPT_BITS }>(levels);
                for column in 0..8 {
                    row[column * LANES + lane] = transformed[column];
                }
            }
        }
        for index in 0..8 * LANES {
            let at = |row: usize| values[row][index];
            let transformed =
                dct::<{ FACTOR_BITS + KEPT_BITS }>([at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)]);
            for row in 0..8 {
                values[row][index] = transformed[row];
            }
        }
        let factors = quantiser.halves.as_flattened().iter().zip(quantiser.reciprocals.as_flattened());
        let mut tokens = [0; 64 * LANES];
        for ((value, into), (half, reciprocal)) in
            values.as_flattened_mut().iter_mut().zip(&mut tokens).zip(factors)
        {
            let size = (((value.abs() + half) >> 3) * reciprocal) >> RECIPROCAL_BITS;
            *value = if *value < 0 { -size } else { size };
            *into = token(*value);
        }
        self.dc.copy_from_slice(&values[0][..LANES]);
        let tokens = tokens.as_chunks::<LANES>().0;
        let mut nonzero = [[0; LANES]; 2];
        for (half, nonzero) in nonzero.iter_mut().enumerate() {
            for bit in 0..32 {
                let place = 32 * half + bit;
                self.tokens[place] = tokens[usize::from(ZIGZAG[place]) % 64];
                for lane in 0..LANES {
                    nonzero[lane] |= self.tokens[place][lane].min(1) << bit;
                }
            }
        }
        self.nonzero = [nonzero[0].map(|bits| bits & !1), nonzero[1]];
    }
}
