//! Maps HDR frames to BT.709 at a standard dynamic range. The formulas of PQ and HLG are those of ITU-R BT.2100.

use std::sync::LazyLock;

use ffmpeg_next::color::{Primaries, TransferCharacteristic};
use ffmpeg_next::frame;

use crate::base::geometry::{Region, Size};
use crate::base::simd::vectorised;
use crate::codec::RawFrame;

/// The light of white paper in HDR, by ITU-R BT.2408.
const WHITE_NITS: f64 = 203.0;
/// The share of white's light up to which nothing is compressed.
const KNEE: f32 = 0.8;
/// HLG is shown as on a display with this peak, whose gamma is 1.2.
const HLG_PEAK_NITS: f64 = 1000.0;

/// Linear light in other primaries to BT.709's. All have the white point D65.
const FROM_BT2020: [[f32; 3]; 3] =
    [[1.660491, -0.587641, -0.072850], [-0.124550, 1.1329, -0.008349], [-0.018151, -0.100579, 1.11873]];
const FROM_DISPLAY_P3: [[f32; 3]; 3] =
    [[1.22494, -0.22494, 0.0], [-0.042057, 1.042057, 0.0], [-0.019638, -0.078636, 1.098274]];
const FROM_BT709: [[f32; 3]; 3] = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
const BT709_LUMINANCE: [f32; 3] = [0.2126, 0.7152, 0.0722];

/// A function of 0 to 1, as a table between whose points it is linear.
struct Curve(Box<[f32; Self::STEPS + 2]>);

impl Curve {
    const STEPS: usize = 2048;

    fn new(function: impl Fn(f64) -> f64) -> Self {
        Self(Box::new(std::array::from_fn(|step| {
            function((step as f64 / Self::STEPS as f64).min(1.0)) as f32
        })))
    }

    #[inline(always)]
    fn at(&self, x: f32) -> f32 {
        let place = x.clamp(0.0, 1.0) * Self::STEPS as f32;
        let step = (place as u32 as usize).min(Self::STEPS);
        self.0[step] + (self.0[step + 1] - self.0[step]) * (place - step as f32)
    }
}

/// From PQ's signal to light, of which white has 1.
static PQ: LazyLock<Curve> = LazyLock::new(|| {
    Curve::new(|signal| {
        let root = signal.powf(32.0 / 2523.0);
        let ratio = (root - 107.0 / 128.0).max(0.0) / (2413.0 / 128.0 - 2392.0 / 128.0 * root);
        ratio.powf(16384.0 / 2610.0) * 10_000.0 / WHITE_NITS
    })
});

/// From HLG's signal to the scene's light, from 0 to 1.
static HLG: LazyLock<Curve> = LazyLock::new(|| {
    Curve::new(|signal| match signal {
        ..=0.5 => signal * signal / 3.0,
        _ => (((signal - 0.55991073) / 0.17883277).exp() + 0.28466892) / 12.0,
    })
});

/// From the fourth root of an HLG scene's luminance to the factor that makes a display's light of the scene's.
static HLG_GAIN: LazyLock<Curve> =
    LazyLock::new(|| Curve::new(|root| root.powf(0.8) * HLG_PEAK_NITS / WHITE_NITS));

/// From the square root of light to the level of 255 that shows it, by ITU-R BT.1886.
static LEVEL: LazyLock<Curve> = LazyLock::new(|| Curve::new(|root| 255.0 * root.powf(2.0 / 2.4)));

/// Whether a transfer function is PQ or HLG.
pub fn is_hdr(transfer: TransferCharacteristic) -> bool {
    matches!(transfer, TransferCharacteristic::SMPTE2084 | TransferCharacteristic::ARIB_STD_B67)
}

/// How an HDR frame's signal stands for light.
#[derive(Clone, Copy)]
pub struct HdrColours {
    is_hlg: bool,
    to_bt709: [[f32; 3]; 3],
}

impl HdrColours {
    /// `None` for a frame of a standard dynamic range.
    pub fn of(frame: &frame::Video) -> Option<Self> {
        let transfer = frame.color_transfer_characteristic();
        let to_bt709 = match frame.color_primaries() {
            Primaries::BT709 => FROM_BT709,
            Primaries::SMPTE432 => FROM_DISPLAY_P3,
            _ => FROM_BT2020,
        };
        is_hdr(transfer)
            .then_some(Self { is_hlg: transfer == TransferCharacteristic::ARIB_STD_B67, to_bt709 })
    }

    /// Writes RGB of 8 bits, in lines that lie `stride` bytes apart. `bytes` are planes of luma and chroma.
    pub fn map_to_sdr(&self, raw: &RawFrame, bytes: &[u8], into: &mut [u8], stride: usize) {
        let weights = raw.weights.in_floats();
        let mut channels = [(); 3].map(|()| vec![0.0; raw.size.width]);
        for (y, into) in into.chunks_mut(stride).take(raw.size.height).enumerate() {
            for (plane, channel) in raw.planes.iter().zip(&mut channels) {
                let samples = plane.under(Region::new(y, 0, Size::new(1, raw.size.width)));
                let line = &bytes[plane.bytes(samples.y.start, samples.x)];
                for (x, into) in channel.iter_mut().enumerate() {
                    let sample = &line[(x >> plane.halved[0]) * plane.step..];
                    *into = if raw.is_wide {
                        u16::from_le_bytes([sample[0], sample[1]])
                    } else {
                        sample[0].into()
                    }
                    .into();
                }
            }
            map_line(self, weights, &mut channels, into.as_chunks_mut().0);
        }
    }
}

vectorised! {
    /// Maps a line of luma and chroma, whose `channels` it uses up. Each pass is simple enough for vector code.
    fn map_line(colours: &HdrColours, weights: [[f32; 4]; 3], channels: &mut [Vec<f32>; 3], into: &mut [[u8; 3]]) {
        for_each_pixel(channels, |yuv| weights.map(|[y, u, v, constant]| dot([y, u, v], yuv) + constant));
        let to_light: &Curve = if colours.is_hlg { &HLG } else { &PQ };
        channels.iter_mut().flatten().for_each(|signal| *signal = to_light.at(*signal));
        for_each_pixel(channels, |light| colours.to_bt709.map(|row| dot(row, light)));
        if colours.is_hlg {
            let gain: &Curve = &HLG_GAIN;
            for_each_pixel(channels, |light| {
                let factor = gain.at(dot(BT709_LUMINANCE, light).max(0.0).sqrt().sqrt());
                light.map(|light| light * factor)
            });
        }
        for_each_pixel(channels, |light| compress_highlights(light).map(|light| light.max(0.0).sqrt()));
        let level: &Curve = &LEVEL;
        for (colour, channel) in channels.iter().enumerate() {
            into.iter_mut().zip(channel).for_each(|(into, &root)| into[colour] = (level.at(root) + 0.5) as u8);
        }
    }
}

#[inline(always)]
fn for_each_pixel([first, second, third]: &mut [Vec<f32>; 3], change: impl Fn([f32; 3]) -> [f32; 3]) {
    for ((first, second), third) in first.iter_mut().zip(second).zip(third) {
        [*first, *second, *third] = change([*first, *second, *third]);
    }
}

#[inline(always)]
fn dot(a: [f32; 3], b: [f32; 3]) -> f32 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// Bends light above the knee towards 1. The brightest colour sets the factor for all three, which keeps the hue.
#[inline(always)]
fn compress_highlights(light: [f32; 3]) -> [f32; 3] {
    let brightest = light[0].max(light[1]).max(light[2]).max(KNEE);
    let excess = brightest - KNEE;
    let factor = (KNEE + (1.0 - KNEE) * excess / (1.0 - KNEE + excess)) / brightest;
    light.map(|light| light * factor)
}
