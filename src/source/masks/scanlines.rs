//! Reads a PNG of classes one scanline at a time, so that no buffer has the size of the picture.

use std::io::{BufRead, Seek};

use png::{Decoder, DecodingError};

use super::{AnnotatedPixels, runs};
use crate::base::error::{Result, error};
use crate::base::geometry::Size;
use crate::data::annotations::MaskRun;
use crate::source::LabelledImage;

/// The first x and y of each pass of an interlaced PNG, and the pass's steps in x and y.
const ADAM7: [[usize; 4]; 7] =
    [[0, 0, 8, 8], [4, 0, 8, 8], [0, 4, 4, 8], [2, 0, 4, 4], [0, 2, 2, 4], [1, 0, 2, 2], [0, 1, 1, 2]];
const ONE_PASS: [[usize; 4]; 1] = [[0, 0, 1, 1]];

/// Gives `on_line` the runs of each scanline. A pixel's class is its stored value: a palette only colours it.
pub fn decode(
    file: impl BufRead + Seek,
    labelled: LabelledImage,
    on_line: &mut dyn FnMut(AnnotatedPixels, &[MaskRun]),
) -> Result<AnnotatedPixels> {
    let damaged = |cause: DecodingError| {
        error!(Sample, "it cannot be read as a PNG: {cause}").with_help("save it as a grey or palette PNG")
    };
    let mut decoder = Decoder::new(file);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let (width, height) = decoder.read_header_info().map_err(damaged)?.size();
    let annotated = AnnotatedPixels::find("it", Some(Size::new(height as usize, width as usize)), labelled)?;
    let mut reader = decoder.read_info().map_err(damaged)?;
    let (colour, depth) = reader.output_color_type();
    let Size { height, width } = annotated.size;
    let mut encoder =
        RunEncoder { width, channels: colour.samples(), bits: depth as usize, ..RunEncoder::default() };

    let passes = if reader.info().interlaced { &ADAM7[..] } else { &ONE_PASS };
    let mut positions = passes.iter().filter(|[x, ..]| *x < width).flat_map(|&[x, top, x_step, y_step]| {
        (top..height).step_by(y_step).map(move |y| ScanlinePosition { x, y, x_step })
    });
    // Reading past the last scanline verifies the checksums.
    while let Some(line) = reader.next_row().map_err(damaged)? {
        // The first frame of an animation may be smaller than its picture.
        let position = positions.next().filter(|&position| encoder.line_bytes(position) == line.data().len());
        let position =
            position.ok_or_else(|| error!(Sample, "its rows do not have the size that it states"))?;
        on_line(annotated, encoder.encode(position, line.data())?);
    }
    if encoder.alphas.differ && !encoder.classes.differ {
        return Err(error!(Sample, "its pixels differ only in their alpha, which gives no class")
            .with_help("save the classes as a grey or palette PNG"));
    }
    Ok(annotated)
}

/// Where a scanline's first pixel lies in the picture, and the distance between its pixels.
#[derive(Clone, Copy)]
struct ScanlinePosition {
    x: usize,
    y: usize,
    x_step: usize,
}

/// Notices whether the values that it is given are all the same.
#[derive(Clone, Copy, Default)]
struct Variation {
    first: Option<u32>,
    differ: bool,
}

impl Variation {
    fn add(&mut self, value: u32) {
        self.differ |= *self.first.get_or_insert(value) != value;
    }
}

/// Turns scanlines into runs.
#[derive(Default)]
struct RunEncoder {
    width: usize,
    channels: usize,
    /// The bits of one channel of a pixel.
    bits: usize,
    /// The runs of the latest scanline.
    runs: Vec<MaskRun>,
    classes: Variation,
    alphas: Variation,
}

impl RunEncoder {
    /// The number of pixels in a scanline.
    fn pixels(&self, position: ScanlinePosition) -> usize {
        (self.width - position.x).div_ceil(position.x_step)
    }

    fn line_bytes(&self, position: ScanlinePosition) -> usize {
        (self.pixels(position) * self.channels * self.bits).div_ceil(8)
    }

    /// The runs of a scanline, without those of the class 0.
    fn encode(&mut self, position: ScanlinePosition, line: &[u8]) -> Result<&[MaskRun]> {
        let Self { width, channels, bits, .. } = *self;
        let pixels = self.pixels(position);
        let column = |pixel: usize| position.x + pixel * position.x_step;
        let sample = |index: usize| match bits {
            8 => u32::from(line[index]),
            16 => u32::from(u16::from_be_bytes([line[2 * index], line[2 * index + 1]])),
            _ => u32::from(line[index * bits / 8] >> (8 - bits - index * bits % 8)) & ((1 << bits) - 1),
        };
        let colour = |pixel: usize| [0, 1, 2].map(|channel| sample(pixel * channels + channel));
        if channels >= 3
            && let Some(pixel) = (0..pixels).find(|&pixel| colour(pixel) != [sample(pixel * channels); 3])
        {
            let colour = colour(pixel);
            let (x, y) = (column(pixel), position.y);
            return Err(error!(Sample, "it is in colour, with {colour:?} in row {y}, column {x}")
                .with_help("map its colours to classes, and save it as a grey or palette PNG"));
        }
        if matches!(channels, 2 | 4) {
            for pixel in 1..=pixels {
                self.alphas.add(sample(pixel * channels - 1));
            }
        }
        self.runs.clear();
        let mut start = 0;
        while start < pixels {
            let value = sample(start * channels);
            let ends_run = |&pixel: &usize| position.x_step > 1 || sample(pixel * channels) != value;
            let end = (start + 1..pixels).find(ends_run).unwrap_or(pixels);
            self.classes.add(value);
            if value != 0 {
                let first = position.y * width + column(start);
                self.runs.extend(runs(first..first + end - start, value));
            }
            start = end;
        }
        Ok(&self.runs)
    }
}
