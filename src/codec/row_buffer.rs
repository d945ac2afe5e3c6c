//! Collects decoded rows and passes them on a few at a time.

use crate::base::geometry::{Region, Size};
use crate::base::pixel::{DecodedRows, Rgb8};
use crate::runtime::host::BumpAllocator;

/// How many rows the sink gets at a time.
const CAPACITY: usize = 8;

/// The rows that a decoder has written and the sink has not had yet.
pub struct RowBuffer<'a> {
    pixels: &'a mut [Rgb8],
    width: usize,
    /// The index, within the region, of the first row in `pixels`.
    first_row: usize,
    filled_rows: usize,
    sink: &'a mut dyn FnMut(DecodedRows),
}

impl<'a> RowBuffer<'a> {
    fn len(region: Region) -> usize {
        CAPACITY * region.x.len() + DecodedRows::slack(region.x.len())
    }

    /// The scratch that [`RowBuffer::new`] takes.
    pub fn bytes(region: Region) -> usize {
        BumpAllocator::bytes::<Rgb8>(Self::len(region))
    }

    pub fn new<'m: 'a>(
        region: Region,
        scratch: &mut BumpAllocator<'m>,
        sink: &'a mut dyn FnMut(DecodedRows),
    ) -> Self {
        Self {
            pixels: scratch.take(Self::len(region)),
            width: region.x.len(),
            first_row: 0,
            filled_rows: 0,
            sink,
        }
    }

    /// The next row, for the caller to fill.
    pub fn next_row(&mut self) -> &mut [Rgb8] {
        if self.filled_rows == CAPACITY {
            self.flush();
        }
        self.filled_rows += 1;
        &mut self.pixels[(self.filled_rows - 1) * self.width..][..self.width]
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
