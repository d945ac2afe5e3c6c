//! The steps that fewer pipelines need. Their kernels are in `kernels/steps/filters`, in a program of their own.
//!
//! A step that takes both pixel types has one kernel. It gets the number of bands as [`StepArguments::second`], which
//! is 0 for 8-bit RGB.

mod clahe;
mod jpeg;
mod lab;
mod linear;
mod median;
mod morphology;
mod reorder;
mod shot_noise;

pub use clahe::{Clahe, ClaheBlend, ClaheTables};
pub use jpeg::{JpegBlocks, JpegColours};
pub use lab::ConvertLab;
pub use linear::{LinearFilter, Tap};
pub use median::Median;
pub use morphology::{ElementRow, Morphology};
pub use reorder::ReorderBands;
pub use shot_noise::ShotNoise;

use super::StepInput;
use super::encode::StepArguments;
use crate::base::geometry::Span;
use crate::base::pixel::PixelType;

impl StepArguments {
    /// The arguments of a step that takes both pixel types.
    fn for_pixels(detail: u32, pixel: PixelType) -> Self {
        Self::for_bands(detail, if pixel == PixelType::Rgb8 { 0 } else { pixel.words() })
    }
}

/// Visits the pixels of line `y` that lie `shift` to the right of `columns`, in runs. `visit` takes the index of a run's
/// first pixel among the columns, and the run's words. `beyond` gives the column that stands for one outside the picture.
#[inline(always)]
fn visit_shifted<'a>(
    input: StepInput<'a>,
    (y, columns): (usize, Span),
    shift: i64,
    words: usize,
    beyond: impl Fn(i64) -> Option<i64>,
    mut visit: impl FnMut(usize, &'a [u32]),
) {
    let run = |column: i64, count: i64| -> &'a [u32] {
        bytemuck::cast_slice(input.band_row(y, Span::new(column as usize, (column + count) as usize), words))
    };
    let len = columns.len() as i64;
    let first = columns.start as i64 + shift;
    let inside = (-first).clamp(0, len)..(input.size.width as i64 - first).clamp(0, len);
    if !inside.is_empty() {
        visit(inside.start as usize, run(first + inside.start, inside.end - inside.start));
    }
    for index in (0..inside.start).chain(inside.end..len) {
        if let Some(column) = beyond(first + index) {
            visit(index as usize, run(column, 1));
        }
    }
}
