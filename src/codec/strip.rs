//! Collects decoded rows and passes them on a few at a time.

use crate::base::geometry::{Region, Size};
use crate::base::pixel::{Rgb8, Rows};
use crate::runtime::host::Carver;

const ROWS: usize = 8;

pub struct Strip<'a> {
    pixels: &'a mut [Rgb8],
    width: usize,
    first: usize,
    filled: usize,
    sink: &'a mut dyn FnMut(Rows),
}

impl<'a> Strip<'a> {
    fn len(region: Region) -> usize {
        ROWS * region.x.len() + Rows::slack(region.x.len())
    }

    pub fn bytes(region: Region) -> usize {
        Carver::bytes::<Rgb8>(Self::len(region))
    }

    pub fn new<'m: 'a>(region: Region, scratch: &mut Carver<'m>, sink: &'a mut dyn FnMut(Rows)) -> Self {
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
        (self.sink)(Rows {
            first: self.first,
            size: Size::new(self.filled, self.width),
            pixels: self.pixels,
        });
        self.first += std::mem::take(&mut self.filled);
    }
}
