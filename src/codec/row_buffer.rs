//! Collects decoded rows and passes them on a few at a time.

use crate::base::geometry::{Region, Size};
use crate::base::pixel::{DecodedRows, PixelType};
use crate::runtime::host::BumpAllocator;

/// How many rows the sink gets at a time.
const CAPACITY: usize = 8;

/// The rows that a decoder has written and the sink has not had yet.
pub struct RowBuffer<'a> {
    pixels: &'a mut [u32],
    width: usize,
    /// The 32-bit words of a row.
    row_len: usize,
    /// The index, within the region, of the first row in `pixels`.
    first_row: usize,
    filled_rows: usize,
    sink: &'a mut dyn FnMut(DecodedRows),
}

impl<'a> RowBuffer<'a> {
    fn len(region: Region, pixel: PixelType) -> usize {
        (CAPACITY * region.x.len() + DecodedRows::slack(region.x.len())) * pixel.words()
    }

    /// The scratch that [`RowBuffer::new`] takes.
    pub fn bytes(region: Region, pixel: PixelType) -> usize {
        BumpAllocator::bytes::<u32>(Self::len(region, pixel))
    }

    pub fn new<'m: 'a>(
        region: Region,
        pixel: PixelType,
        scratch: &mut BumpAllocator<'m>,
        sink: &'a mut dyn FnMut(DecodedRows),
    ) -> Self {
        Self {
            pixels: scratch.take(Self::len(region, pixel)),
            width: region.x.len(),
            row_len: region.x.len() * pixel.words(),
            first_row: 0,
            filled_rows: 0,
            sink,
        }
    }

    /// The next row, for the caller to fill.
    pub fn next_row(&mut self) -> &mut [u32] {
        if self.filled_rows == CAPACITY {
            self.flush();
        }
        self.filled_rows += 1;
        &mut self.pixels[(self.filled_rows - 1) * self.row_len..][..self.row_len]
    }

    /// Gives the filled rows to the sink.
    pub fn flush(&mut self) {
        (self.sink)(DecodedRows {
            first: self.first_row,
            size: Size::new(self.filled_rows, self.width),
            pixels: self.pixels,
        });
        self.first_row += std::mem::take(&mut self.filled_rows);
    }
}
