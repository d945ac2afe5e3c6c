//! What a tensor should hold, by the formulas of the pipeline file's reference.

use feedmill::{Channels, DType, Format, Layout, bf16, f16};

use super::{TILE, pixel};

#[derive(Clone, Copy, Debug)]
pub enum Scale {
    Plain,
    Normalize,
    Affine,
}

const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const STD: [f32; 3] = [0.229, 0.224, 0.225];
const MULTIPLIER: [f32; 3] = [0.5, -2.0, 1.0];
const OFFSET: [f32; 3] = [-64.0, 255.0, -128.0];

/// A [`Format`] whose parts can be read.
#[derive(Clone, Copy, Debug)]
pub struct Form(pub DType, pub Layout, pub Channels, pub Scale);

impl Form {
    pub fn all() -> Vec<Self> {
        let mut forms = Vec::new();
        for dtype in [DType::U8, DType::F16, DType::BF16, DType::F32] {
            let scales =
                &[Scale::Plain, Scale::Normalize, Scale::Affine][..if dtype == DType::U8 { 1 } else { 3 }];
            for layout in [Layout::Nchw, Layout::Nhwc] {
                for channels in [Channels::Rgb, Channels::Bgr, Channels::Gray] {
                    forms.extend(scales.iter().map(|&scale| Self(dtype, layout, channels, scale)));
                }
            }
        }
        forms
    }

    fn channels(self) -> usize {
        if self.2 == Channels::Gray { 1 } else { 3 }
    }

    pub fn format(self) -> Format {
        let (format, count) = (Format::new(self.0).layout(self.1).channels(self.2), self.channels());
        match self.3 {
            Scale::Plain => format,
            Scale::Normalize => format.normalize(&MEAN[..count], &STD[..count]),
            Scale::Affine => format.affine(&MULTIPLIER[..count], &OFFSET[..count]),
        }
    }

    /// The shape and bytes of a batch of the first tiles.
    pub fn tiles(self, rows: usize) -> (Vec<usize>, Vec<u8>) {
        let ([height, width], channels, planar) = (TILE, self.channels(), self.1 == Layout::Nchw);
        let shape = if planar { [rows, channels, height, width] } else { [rows, height, width, channels] };
        let element = |(row, a, b, c)| {
            let (y, x, channel) = if planar { (b, c, a) } else { (a, b, c) };
            self.element(pixel(row, y, x), channel)
        };
        (shape.into(), feedmill::ndarray::indices(shape).into_iter().flat_map(element).collect())
    }

    fn element(self, rgb: [u8; 3], channel: usize) -> Vec<u8> {
        let [red, green, blue] = rgb.map(u32::from);
        let level = match self.2 {
            // Pillow's `convert("L")`.
            Channels::Gray => (19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16,
            Channels::Bgr => [blue, green, red][channel],
            _ => [red, green, blue][channel],
        };
        let value = match self.3 {
            Scale::Plain => level as f32 / 255.0,
            Scale::Normalize => (level as f32 / 255.0 - MEAN[channel]) / STD[channel],
            Scale::Affine => level as f32 * MULTIPLIER[channel] + OFFSET[channel],
        };
        match self.0 {
            DType::U8 => vec![level as u8],
            DType::F16 => f16::from_f32(value).to_ne_bytes().into(),
            DType::BF16 => bf16::from_f32(value).to_ne_bytes().into(),
            _ => value.to_ne_bytes().into(),
        }
    }
}
