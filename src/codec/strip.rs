//! Collects decoded rows and passes them on a few at a time.

use crate::base::geometry::{Region, Size};
use crate::base::pixel::{DecodedRows, Rgb8};
use crate::runtime::host::BumpAllocator;

const ROWS: usize = 8;

pub struct Strip<'a> {
    pixels: &'a mut [Rgb8],
    width: usize,
    first: usize,
    filled: usize,
    sink: &'a mut dyn FnMut(DecodedRows),
}

impl<'a> Strip<'a> {
    fn len(region: Region) -> usize {
        ROWS * region.x.len() + DecodedRows::slack(region.x.len())
    }

    pub fn bytes(region: Region) -> usize {
        BumpAllocator::bytes::<Rgb8>(Self::len(region))
    }

    pub fn new<'m: 'a>(
        region: Region,
        scratch: &mut BumpAllocator<'m>,
        sink: &'a mut dyn FnMut(DecodedRows),
    ) -> Self {
        Self { pixels: scratch.take(Self::len(region)), width: region.x.len(), first: 0, filled: 0, sink }
    }

    /// The next row, for the caller to fill.
    pub fn next_row(&mut self) -> &mut [Rgb8] {
        if self.filled == ROWS {
            self.flush();
        }
        self.filled += 1;
        &mut self.pixels[(self.filled - 1) * self.width..][..self.width]
    }

    pub fn flush(&mut self) {
        (self.sink)(DecodedRows {
            first: self.first,
            size: Size::new(self.filled, self.width),
            pixels: self.pixels,
        });
        self.first += std::mem::take(&mut self.filled);
    }
}
