//! Takes a decoder's rows of samples, and passes them on as rows of pixels of any type.

use super::bands::BandsConversion;
use super::layout::SampleLayout;
use super::levels::{self, Palette};
use super::{DecodeOptions, RowBuffer};
use crate::base::geometry::Region;
use crate::base::pixel::PixelType;
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;

/// A type in which a decoder gives samples. Whatever the type, they are numbers of the layout's depth.
pub trait Sample: Copy {
    /// The samples as levels of 8 bits, which are written to `spare` unless they are bytes already.
    fn as_levels<'a>(samples: &'a [Self], spare: &'a mut [u8]) -> &'a [u8];

    fn to_floats(samples: &[Self], into: &mut [f32]);
}

impl Sample for u8 {
    fn as_levels<'a>(samples: &'a [u8], _: &'a mut [u8]) -> &'a [u8] {
        samples
    }

    fn to_floats(samples: &[u8], into: &mut [f32]) {
        widen_u8(samples, into);
    }
}

impl Sample for u16 {
    fn as_levels<'a>(samples: &'a [u16], spare: &'a mut [u8]) -> &'a [u8] {
        spare.iter_mut().zip(samples).for_each(|(into, &sample)| *into = sample as u8);
        spare
    }

    fn to_floats(samples: &[u16], into: &mut [f32]) {
        widen_u16(samples, into);
    }
}

impl Sample for f32 {
    fn as_levels<'a>(samples: &'a [f32], spare: &'a mut [u8]) -> &'a [u8] {
        spare.iter_mut().zip(samples).for_each(|(into, &sample)| *into = (sample + 0.5) as u8);
        spare
    }

    fn to_floats(samples: &[f32], into: &mut [f32]) {
        into.copy_from_slice(&samples[..into.len()]);
    }
}

vectorised! {
    fn widen_u8(samples: &[u8], into: &mut [f32]) {
        into.iter_mut().zip(samples).for_each(|(into, &sample)| *into = sample.into());
    }
}

vectorised! {
    fn widen_u16(samples: &[u16], into: &mut [f32]) {
        into.iter_mut().zip(samples).for_each(|(into, &sample)| *into = sample.into());
    }
}

/// Takes a picture's rows of samples from the top down, and converts their part within a region to pixels.
///
/// A decoder calls [`push_row`](Self::push_row) with each row, laid out as its header said, at least as far as the
/// [`region`](Self::region). One that decodes less than the whole picture first calls
/// [`expect_window`](Self::expect_window).
pub struct RowConverter<'a, 's> {
    region: Region,
    layout: SampleLayout,
    pixel: PixelType,
    options: DecodeOptions,
    palette: Palette,
    /// Room for the samples of one row of the region.
    spare: &'a mut [f32],
    output: &'a mut RowBuffer<'s>,
    /// The picture's row that comes next, and the column with which it begins.
    next_row: usize,
    first_column: usize,
}

impl<'a, 's> RowConverter<'a, 's> {
    /// The scratch that [`RowConverter::new`] takes.
    pub(super) fn bytes(region: Region, layout: SampleLayout) -> usize {
        BumpAllocator::bytes::<f32>(region.x.len() * layout.channels())
    }

    /// `pixel` is the type that `layout` gives with `options`.
    pub(super) fn new<'m: 'a>(
        region: Region,
        layout: SampleLayout,
        pixel: PixelType,
        options: DecodeOptions,
        scratch: &mut BumpAllocator<'m>,
        output: &'a mut RowBuffer<'s>,
    ) -> Self {
        let spare = scratch.take(region.x.len() * layout.channels());
        let palette = [[0, 0, 0, 255]; 256];
        Self { region, layout, pixel, options, palette, spare, output, next_row: 0, first_column: 0 }
    }

    /// The part of the picture that is wanted. A decoder may stop after its last row.
    pub fn region(&self) -> Region {
        self.region
    }

    /// What the samples of a pixel stand for.
    pub fn layout(&self) -> SampleLayout {
        self.layout
    }

    /// Expects the rows of `window`, which includes the region, and not those of the whole picture.
    pub fn expect_window(&mut self, window: Region) {
        self.next_row = window.y.start;
        self.first_column = window.x.start;
    }

    /// The colours of an indexed picture, for the decoder to set before the first row. They begin as opaque black.
    pub fn palette_mut(&mut self) -> &mut Palette {
        &mut self.palette
    }

    /// Takes the next row.
    pub fn push_row<T: Sample>(&mut self, row: &[T]) {
        let samples = &row[(self.region.x.start - self.first_column) * self.layout.channels()..];
        if self.pixel != PixelType::Rgb8 {
            return self.push_floats(|into| T::to_floats(samples, into));
        }
        if self.advance() {
            let len = self.spare.len();
            let levels = T::as_levels(samples, &mut bytemuck::cast_slice_mut(self.spare)[..len]);
            levels::convert(levels, self.layout, &self.palette, self.options.alpha, self.output.next_row());
        }
    }

    /// Takes the next row from `write`, which fills in the samples of the region's columns. That saves a copy where
    /// the pixels are floats. It is not called for a row outside the region.
    pub fn push_floats(&mut self, write: impl FnOnce(&mut [f32])) {
        if !self.advance() {
            return;
        }
        let into = self.output.next_row();
        let PixelType::Bands(bands) = self.pixel else {
            write(self.spare);
            let levels = narrow_in_place(self.spare);
            return levels::convert(levels, self.layout, &self.palette, self.options.alpha, into);
        };
        let conversion =
            BandsConversion { layout: self.layout, palette: &self.palette, options: self.options, bands };
        if conversion.is_copy() {
            write(bytemuck::cast_slice_mut(into));
        } else {
            write(self.spare);
            conversion.convert(self.spare, bytemuck::cast_slice_mut(into));
        }
    }

    /// Passes a row of the picture, and tells whether the region includes it.
    fn advance(&mut self) -> bool {
        self.next_row += 1;
        self.region.y.range().contains(&(self.next_row - 1))
    }
}

/// Rounds floats from 0 to 255 to bytes, at the start of the same memory.
fn narrow_in_place(floats: &mut [f32]) -> &[u8] {
    let len = floats.len();
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(floats);
    for index in 0..len {
        bytes[index] = (f32::from_ne_bytes(bytes.as_chunks().0[index]) + 0.5) as u8;
    }
    &bytes[..len]
}
