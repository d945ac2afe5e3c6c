//! Reads a PNG of classes one row at a time, so that no buffer has the size of the picture.

use std::io::{BufRead, Seek};

use png::{Decoder, DecodingError};

use super::{AnnotatedPixels, runs};
use crate::base::error::{Result, error};
use crate::base::geometry::Size;
use crate::data::annotations::MaskRun;
use crate::source::LabelledImage;

/// The first column and row of each pass of an interlaced PNG, and the steps between its columns and rows.
const ADAM7: [[usize; 4]; 7] =
    [[0, 0, 8, 8], [4, 0, 8, 8], [0, 4, 4, 8], [2, 0, 4, 4], [0, 2, 2, 4], [1, 0, 2, 2], [0, 1, 1, 2]];
const ONE_PASS: [[usize; 4]; 1] = [[0, 0, 1, 1]];

/// Gives `on_row` the runs of each stored row. A pixel's class is its stored value: a palette only colours it.
pub fn decode(
    file: impl BufRead + Seek,
    labelled: LabelledImage,
    on_row: &mut dyn FnMut(AnnotatedPixels, &[MaskRun]),
) -> Result<AnnotatedPixels> {
    let damaged = |cause: DecodingError| {
        error!(Sample, "it cannot be read as a PNG: {cause}").with_help("save it as a grey or palette PNG")
    };
    let mut decoder = Decoder::new(file);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let (width, height) = decoder.read_header_info().map_err(damaged)?.size();
    let canvas = AnnotatedPixels::find("it", Some(Size::new(height as usize, width as usize)), labelled)?;
    let mut reader = decoder.read_info().map_err(damaged)?;
    let (colour, depth) = reader.output_color_type();
    let Size { height, width } = canvas.size;
    let mut scanner =
        RowScanner { width, channels: colour.samples(), bits: depth as usize, ..RowScanner::default() };

    let passes = if reader.info().interlaced { &ADAM7[..] } else { &ONE_PASS };
    let mut places = passes.iter().filter(|[x, ..]| *x < width).flat_map(|&[x, top, x_step, y_step]| {
        (top..height).step_by(y_step).map(move |y| RowPlace { x, y, x_step })
    });
    // Reading past the last row checks the sums.
    while let Some(row) = reader.next_row().map_err(damaged)? {
        // The first frame of an animation may be smaller than its picture.
        let place = places.next().filter(|&place| scanner.row_bytes(place) == row.data().len());
        let place = place.ok_or_else(|| error!(Sample, "its rows do not have the size that it states"))?;
        on_row(canvas, scanner.scan(place, row.data())?);
    }
    if scanner.alphas.differ && !scanner.classes.differ {
        return Err(error!(Sample, "its pixels differ only in their alpha, which gives no class")
            .with_help("save the classes as a grey or palette PNG"));
    }
    Ok(canvas)
}

/// Where a stored row's first pixel lies in the picture, and the distance to its next.
#[derive(Clone, Copy)]
struct RowPlace {
    x: usize,
    y: usize,
    x_step: usize,
}

/// Notices whether the values that it is given are all the same.
#[derive(Clone, Copy, Default)]
struct Variety {
    first: Option<u32>,
    differ: bool,
}

impl Variety {
    fn add(&mut self, value: u32) {
        self.differ |= *self.first.get_or_insert(value) != value;
    }
}

/// Turns stored rows into runs.
#[derive(Default)]
struct RowScanner {
    width: usize,
    channels: usize,
    bits: usize,
    runs: Vec<MaskRun>,
    classes: Variety,
    alphas: Variety,
}

impl RowScanner {
    fn pixels(&self, place: RowPlace) -> usize {
        (self.width - place.x).div_ceil(place.x_step)
    }

    fn row_bytes(&self, place: RowPlace) -> usize {
        (self.pixels(place) * self.channels * self.bits).div_ceil(8)
    }

    fn scan(&mut self, place: RowPlace, row: &[u8]) -> Result<&[MaskRun]> {
        let Self { width, channels, bits, .. } = *self;
        let pixels = self.pixels(place);
        let column = |pixel: usize| place.x + pixel * place.x_step;
        let sample = |at: usize| match bits {
            8 => u32::from(row[at]),
            16 => u32::from(u16::from_be_bytes([row[2 * at], row[2 * at + 1]])),
            _ => u32::from(row[at * bits / 8] >> (8 - bits - at * bits % 8)) & ((1 << bits) - 1),
        };
        let colour = |pixel: usize| [0, 1, 2].map(|channel| sample(pixel * channels + channel));
        if channels >= 3
            && let Some(pixel) = (0..pixels).find(|&pixel| colour(pixel) != [sample(pixel * channels); 3])
        {
            let (colour, x, y) = (colour(pixel), column(pixel), place.y);
            return Err(error!(Sample, "it is in colour, with {colour:?} in row {y}, column {x}")
                .with_help("map its colours to classes, and save it as a grey or palette PNG"));
        }
        if matches!(channels, 2 | 4) {
            (1..=pixels).for_each(|pixel| self.alphas.add(sample(pixel * channels - 1)));
        }
        self.runs.clear();
        let mut start = 0;
        while start < pixels {
            let value = sample(start * channels);
            let ends_run = |&pixel: &usize| place.x_step > 1 || sample(pixel * channels) != value;
            let end = (start + 1..pixels).find(ends_run).unwrap_or(pixels);
            self.classes.add(value);
            if value != 0 {
                let first = place.y * width + column(start);
                self.runs.extend(runs(first..first + end - start, value));
            }
            start = end;
        }
        Ok(&self.runs)
    }
}
