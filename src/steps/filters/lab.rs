//! The step that converts between sRGB and CIE Lab with the white of D65.

use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable};

use crate::base::geometry::{Region, Size};
use crate::base::pixel::{Bands, PixelType, Rgb8};
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;
use crate::steps::bands::clip;
use crate::steps::encode::{Encoder, StepArguments, StepWindows};
use crate::steps::pixels::{join, split};
use crate::steps::{BuiltInStep, StepInput, StepTarget};

/// Lightness goes from 0 to white. 8-bit RGB takes OpenCV's 8-bit Lab, in whole numbers. A general picture is clipped
/// to black and white, and its other two bands become plain differences of cube roots. Alpha stays.
pub struct ConvertLab {
    /// Whether the input is Lab.
    pub is_back: bool,
    pub pixel: PixelType,
}

/// From linear RGB to X, Y and Z as shares of white's, and back.
const TO_XYZ: [[f32; 3]; 3] =
    [[0.433_953, 0.376_219, 0.189_828], [0.212_671, 0.715_16, 0.072_169], [0.017_758, 0.109_477, 0.872_765]];
const FROM_XYZ: [[f32; 3]; 3] = [
    [3.079_933, -1.537_15, -0.542_782],
    [-0.921_235, 1.875_991, 0.045_244],
    [0.052_891, -0.204_043, 1.151_152],
];

fn to_light(share: f32) -> f32 {
    if share <= 0.04045 { share / 12.92 } else { ((share + 0.055) / 1.055).powf(2.4) }
}

fn from_light(light: f32) -> f32 {
    if light <= 0.003_130_8 { light * 12.92 } else { 1.055 * light.powf(1.0 / 2.4) - 0.055 }
}

/// Lab's cube root, which is a line near black.
fn root(share: f32) -> f32 {
    if share < 216.0 / 24_389.0 {
        share * (841.0 / 108.0) + 4.0 / 29.0
    } else {
        f64::from(share).cbrt() as f32
    }
}

fn cube(root: f32) -> f32 {
    if root < 6.0 / 29.0 { (root - 4.0 / 29.0) * (108.0 / 841.0) } else { root * root * root }
}

#[inline(always)]
fn times<T: Copy + std::ops::Add<Output = T> + std::ops::Mul<Output = T>>(
    rows: &[[T; 3]; 3],
    by: [T; 3],
) -> [T; 3] {
    let row = |row: &[T; 3]| row[0] * by[0] + row[1] * by[1] + row[2] * by[2];
    [row(&rows[0]), row(&rows[1]), row(&rows[2])]
}

/// This and the next mirror their namesakes in `kernels/steps/filters/lab.cl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ToLabTables {
    /// With 12 fractional bits.
    matrix: [[i32; 3]; 3],
    /// Each level's light, in parts of 2040.
    lights: [u16; 256],
    /// The root of each light, with 15 fractional bits.
    roots: [u16; 2048],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct FromLabTables {
    /// With 12 fractional bits.
    matrix: [[i32; 3]; 3],
    /// For each lightness, Y and its root, with 14 fractional bits.
    luminances: [[u16; 2]; 256],
    /// The level of each light, in parts of 4096.
    levels: [u8; 4096],
}

fn in_fixed_point(matrix: [[f32; 3]; 3]) -> [[i32; 3]; 3] {
    matrix.map(|row| row.map(|entry| (entry * 4096.0).round() as i32))
}

static TO_LAB: LazyLock<ToLabTables> = LazyLock::new(|| {
    let lights = std::array::from_fn(|level| (2040.0 * to_light(level as f32 / 255.0)).round() as u16);
    let mut roots =
        std::array::from_fn(|light| (32_768.0 * root(light as f32 / 2040.0)).round_ties_even() as u16);
    // This one is 17,745.499, which a float makes a tie and OpenCV rounds down.
    roots[324] -= 1;
    ToLabTables { matrix: in_fixed_point(TO_XYZ), lights, roots }
});

static FROM_LAB: LazyLock<FromLabTables> = LazyLock::new(|| FromLabTables {
    matrix: in_fixed_point(FROM_XYZ),
    luminances: std::array::from_fn(|lightness| {
        let root = ((lightness as f64 * 100.0 / 255.0 + 16.0) / 116.0) as f32;
        [cube(root), root].map(|share| (16_384.0 * share).round() as u16)
    }),
    levels: std::array::from_fn(|light| (255.0 * from_light(light as f32 / 4096.0)).round() as u8),
});

impl ToLabTables {
    #[inline(always)]
    fn convert(&self, pixel: Rgb8) -> Rgb8 {
        let lights = split(pixel).map(|level| i32::from(self.lights[level as usize]));
        let [x, y, z] =
            times(&self.matrix, lights).map(|sum| i32::from(self.roots[(sum + 2048) as usize >> 12]));
        let sums = [296 * y - 1_336_934, 500 * (x - y) + (128 << 15), 200 * (y - z) + (128 << 15)];
        join(|channel| (sums[channel] + (1 << 14)) >> 15)
    }
}

impl FromLabTables {
    #[inline(always)]
    fn convert(&self, pixel: Rgb8) -> Rgb8 {
        let [lightness, a, b] = split(pixel);
        let [y, root] = self.luminances[lightness as usize].map(i32::from);
        let cube = |root: i32| {
            if root <= 3390 { root * 108 / 841 - 290 } else { (((root * root) >> 14) * root) >> 14 }
        };
        let x = cube(root + ((a * 268_435 + 128) >> 13) - 4194);
        let z = cube(root - ((b * 41_943 + 16) >> 9) + 10_484);
        let sums = times(&self.matrix, [x, y, z]);
        join(|channel| self.levels[((sums[channel] + (1 << 13)) >> 14).clamp(0, 4095) as usize].into())
    }
}

impl BuiltInStep for ConvertLab {
    fn needs(&self, window: Region, _: usize, _: Size) -> Region {
        window
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, _: &mut BumpAllocator) {
        match self.pixel {
            PixelType::Rgb8 => convert_levels(self.is_back, inputs[0], target),
            PixelType::Bands(bands) => convert_bands(self.is_back, bands, inputs[0], target),
        }
    }

    fn encode(&self, _: &StepWindows, encoder: &mut Encoder) -> StepArguments {
        let detail = match (self.pixel, self.is_back) {
            (PixelType::Rgb8, false) => encoder.put(std::slice::from_ref(&*TO_LAB)),
            (PixelType::Rgb8, true) => encoder.put(std::slice::from_ref(&*FROM_LAB)),
            (_, false) => encoder.put(&TO_XYZ),
            (_, true) => encoder.put(&FROM_XYZ),
        };
        StepArguments {
            count: self.pixel.bands().depth.white().to_bits(),
            first: self.is_back.into(),
            ..StepArguments::for_pixels(detail, self.pixel)
        }
    }
}

vectorised! {
    fn convert_levels(is_back: bool, input: StepInput<'_>, target: StepTarget<'_>) {
        let (to_lab, from_lab) = (&*TO_LAB, &*FROM_LAB);
        let columns = target.window.x;
        for (y, row) in target.rows() {
            for (into, &pixel) in row.iter_mut().zip(input.row(y, columns)) {
                *into = if is_back { from_lab.convert(pixel) } else { to_lab.convert(pixel) };
            }
        }
    }
}

fn convert_bands(is_back: bool, bands: Bands, input: StepInput, target: StepTarget) {
    let white = bands.depth.white();
    let columns = target.window.x;
    for (y, row) in target.band_rows(bands.count) {
        row.copy_from_slice(input.band_row(y, columns, bands.count));
        for pixel in row.chunks_exact_mut(bands.count) {
            let converted = if is_back {
                let y = (pixel[0] / white + 0.16) / 1.16;
                let lights = times(&FROM_XYZ, [y + pixel[1], y, y - pixel[2]].map(cube));
                lights.map(|light| from_light(clip(light, [0.0, 1.0])) * white)
            } else {
                let lights = [0, 1, 2].map(|band| to_light(clip(pixel[band] / white, [0.0, 1.0])));
                let [x, y, z] = times(&TO_XYZ, lights).map(root);
                [(1.16 * y - 0.16) * white, x - y, y - z]
            };
            pixel[..3].copy_from_slice(&converted);
        }
    }
}
