//! The step that replaces each number with a Poisson draw of photons, in linear light.

use bytemuck::{Pod, Zeroable};

use crate::base::geometry::{Region, Size};
use crate::base::pixel::{Bands, PixelType, pixel};
use crate::base::random::{hash, stir};
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;
use crate::steps::bands::clip;
use crate::steps::encode::{Encoder, StepArguments, StepWindows};
use crate::steps::point::Noise;
use crate::steps::{BuiltInStep, StepInput, StepTarget};

/// The power that takes a share of white to linear light. It and the next two mirror their namesakes in
/// `kernels/steps/filters/shot_noise.cl`.
const LIGHT_POWER: f32 = 2.2;

/// From this mean on, a count is drawn from a skewed normal distribution.
const MANY_PHOTONS: f32 = 12.0;

/// The highest count for a lower mean. Its factorial still fits a float.
const MOST_COUNTED: f32 = 32.0;

/// 8-bit RGB takes its powers from tables, so that all devices draw the same. Alpha stays.
pub struct ShotNoise {
    pub seed: u32,
    /// The light of one photon, as a share of white.
    pub scale: f32,
    pub pixel: PixelType,
}

/// A Poisson distribution. It and [`PhotonTables`] mirror their namesakes in the kernel's file.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Poisson {
    mean: f32,
    /// For a low mean, the chance of no photon. For a high one, the standard deviation.
    derived: f32,
}

impl Poisson {
    #[inline(always)]
    fn of_share(share: f32, scale: f32) -> Self {
        let mean = share.powf(LIGHT_POWER) / scale;
        Self { mean, derived: if mean < MANY_PHOTONS { (-mean).exp() } else { mean.sqrt() } }
    }

    /// The count for some random `bits`. It takes only sums and products, which all devices round alike.
    #[inline(always)]
    fn draw(self, bits: u32) -> f32 {
        let even = (stir(bits) >> 8) as f32 / 16_777_216.0;
        if self.mean >= MANY_PHOTONS {
            let normal = (bits.count_ones() as f32 - 16.5 + even) * (1.0 / Noise::SPREAD) as f32;
            return (self.mean + self.derived * normal + (normal * normal + 2.0) * (1.0 / 6.0))
                .floor()
                .max(0.0);
        }
        // The draw less the chances so far, and the last of those chances, both times the count's factorial.
        let mut rest = even - self.derived;
        let mut chance = self.derived;
        let mut count = 0.0;
        while rest >= 0.0 && count < MOST_COUNTED {
            count += 1.0;
            chance *= self.mean;
            rest = rest * count - chance;
        }
        count
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PhotonTables {
    photons: [Poisson; 256],
    /// The light, in photons, from which on a count rounds to each level or a higher one.
    thresholds: [f32; 256],
}

impl ShotNoise {
    fn tables(&self) -> PhotonTables {
        let photons = |level: f32| Poisson::of_share(level.max(0.0) / 255.0, self.scale);
        PhotonTables {
            photons: std::array::from_fn(|level| photons(level as f32)),
            thresholds: std::array::from_fn(|level| photons(level as f32 - 0.5).mean),
        }
    }

    #[inline(always)]
    fn bits(&self, x: usize, y: usize, band: usize) -> u32 {
        stir(hash(self.seed, x as u32, y as u32).wrapping_add(band as u32 + 1))
    }
}

impl BuiltInStep for ShotNoise {
    fn needs(&self, window: Region, _: usize, _: Size) -> Region {
        window
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, _: &mut BumpAllocator) {
        match self.pixel {
            PixelType::Rgb8 => draw_levels(self, inputs[0], target),
            PixelType::Bands(bands) => draw_bands(self, bands, inputs[0], target),
        }
    }

    fn encode(&self, _: &StepWindows, encoder: &mut Encoder) -> StepArguments {
        let detail = match self.pixel {
            PixelType::Rgb8 => encoder.put_with(1, |tables| tables[0] = self.tables()),
            PixelType::Bands(bands) => {
                let [lowest, highest] = bands.depth.range();
                encoder.put(&[self.scale, bands.depth.white(), lowest, highest])
            }
        };
        let colours = self.pixel.bands().colours() as u32;
        StepArguments { count: colours, first: self.seed, ..StepArguments::for_pixels(detail, self.pixel) }
    }

    fn work_items(&self, window: Size) -> usize {
        window.area() * self.pixel.words()
    }
}

vectorised! {
    fn draw_levels(step: &ShotNoise, input: StepInput<'_>, target: StepTarget<'_>) {
        let tables = step.tables();
        let columns = target.window.x;
        for (y, row) in target.rows() {
            for ((x, into), original) in columns.range().zip(row).zip(input.row(y, columns)) {
                let level = |channel: usize| {
                    let photons = tables.photons[usize::from(original.to_le_bytes()[channel])];
                    let count = photons.draw(step.bits(x, y, channel));
                    tables.thresholds[1..].partition_point(|&threshold| threshold <= count) as u8
                };
                *into = pixel(level(0), level(1), level(2));
            }
        }
    }
}

/// A negative number keeps its sign, and one that is not finite stays.
fn draw_bands(step: &ShotNoise, bands: Bands, input: StepInput, target: StepTarget) {
    let columns = target.window.x;
    let (white, range) = (bands.depth.white(), bands.depth.range());
    for (y, row) in target.band_rows(bands.count) {
        row.copy_from_slice(input.band_row(y, columns, bands.count));
        for (x, pixel) in columns.range().zip(row.chunks_exact_mut(bands.count)) {
            for (band, number) in pixel[..bands.colours()].iter_mut().enumerate() {
                let photons = Poisson::of_share(number.abs() / white, step.scale);
                if photons.mean.is_finite() {
                    let light = photons.draw(step.bits(x, y, band)) * step.scale;
                    *number = clip((light.powf(1.0 / LIGHT_POWER) * white).copysign(*number), range);
                }
            }
        }
    }
}
