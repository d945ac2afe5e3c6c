//! The fax codings of ITU-T T.4 and T.6. The `fax` crate has their codes, but no decoder for all of TIFF's variants.

use fax::BitReader;
use fax::maps::{Mode, black, mode, white};

/// The zeros with which an end-of-line code begins, at the least.
const END_OF_LINE_ZEROS: u8 = 11;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FaxCoding {
    /// Each row is runs, and begins at a whole byte.
    RunLength,
    /// Each row follows an end-of-line code. With two dimensions, a further bit tells whether it is runs.
    Group3 { is_two_dimensional: bool },
    /// Each row is coded by its differences from the one above.
    Group4,
}

/// Fills `into` with rows of `width` bits, in which 1 is black. `None` means damaged data.
pub fn decode(coding: FaxCoding, data: &[u8], width: usize, into: &mut [u8]) -> Option<()> {
    let mut bits = Bits { data, position: 0 };
    let mut above: &[u8] = &[];
    for row in into.chunks_exact_mut(width.div_ceil(8)) {
        let is_runs = match coding {
            FaxCoding::RunLength => {
                bits.position = bits.position.next_multiple_of(8);
                true
            }
            FaxCoding::Group3 { is_two_dimensional } => {
                if bits.peek(END_OF_LINE_ZEROS)? == 0 {
                    while !bits.next()? {}
                }
                !is_two_dimensional || bits.next()?
            }
            FaxCoding::Group4 => false,
        };
        row.fill(0);
        let mut line = Line { row, width, x: 0, is_black: false };
        if is_runs {
            while line.x < width {
                line.read_run(&mut bits)?;
            }
        } else {
            line.read_differences(&mut bits, above)?;
        }
        above = line.row;
    }
    Some(())
}

/// A row that is being painted from the left.
struct Line<'a> {
    row: &'a mut [u8],
    width: usize,
    x: usize,
    /// The colour of the run that comes next.
    is_black: bool,
}

impl Line<'_> {
    fn paint_to(&mut self, end: usize) -> Option<()> {
        if end < self.x || end > self.width {
            return None;
        }
        if self.is_black && end > self.x {
            let first = self.x / 8;
            let last = (end - 1) / 8;
            let before = self.row[first];
            self.row[first..=last].fill(0xff);
            self.row[last] = 0xff << (7 - (end - 1) % 8);
            self.row[first] = self.row[first] & 0xff >> (self.x % 8) | before;
        }
        self.x = end;
        Some(())
    }

    /// Paints a run of a stated length, and changes the colour.
    fn read_run(&mut self, bits: &mut Bits) -> Option<()> {
        loop {
            let len = if self.is_black { black::decode(bits) } else { white::decode(bits) }?;
            self.paint_to(self.x + usize::from(len))?;
            // A multiple of 64 is followed by the rest.
            if len < 64 {
                self.is_black = !self.is_black;
                return Some(());
            }
        }
    }

    fn read_differences(&mut self, bits: &mut Bits, above: &[u8]) -> Option<()> {
        let width = self.width;
        let mut is_start = true;
        while self.x < width {
            // Where the row above next changes from this colour to the other. White lies before its first pixel.
            let change = || {
                let own_colour = if is_start { 0 } else { find(above, self.x, self.is_black, width) };
                find(above, own_colour, !self.is_black, width)
            };
            match mode::decode(bits)? {
                Mode::Pass => self.paint_to(find(above, change(), self.is_black, width))?,
                Mode::Vertical(shift) => {
                    self.paint_to(change().checked_add_signed(shift.into())?)?;
                    self.is_black = !self.is_black;
                }
                Mode::Horizontal => {
                    self.read_run(bits)?;
                    self.read_run(bits)?;
                }
                Mode::Extension | Mode::EOF => return None,
            }
            is_start = false;
        }
        Some(())
    }
}

/// The first pixel of a colour at or after `start`, or else `width`. An empty `row` is white.
fn find(row: &[u8], start: usize, is_black: bool, width: usize) -> usize {
    if row.is_empty() {
        return if is_black { width } else { start };
    }
    let mut mask = 0xff >> (start % 8);
    for (index, &byte) in (start / 8..).zip(&row[start / 8..]) {
        let matches = if is_black { byte } else { !byte } & mask;
        if matches != 0 {
            return width.min(8 * index + matches.leading_zeros() as usize);
        }
        mask = 0xff;
    }
    width
}

/// The bits of coded data. A look beyond its end sees zeros.
struct Bits<'a> {
    data: &'a [u8],
    position: usize,
}

impl Bits<'_> {
    fn next(&mut self) -> Option<bool> {
        let bit = self.peek(1)?;
        self.consume(1).ok()?;
        Some(bit == 1)
    }
}

impl BitReader for Bits<'_> {
    type Error = ();

    fn peek(&self, bits: u8) -> Option<u16> {
        let bytes =
            std::array::from_fn(|index| self.data.get(self.position / 8 + index).copied().unwrap_or(0));
        Some((u32::from_be_bytes(bytes) << (self.position % 8) >> 16 >> (16 - bits)) as u16)
    }

    fn consume(&mut self, bits: u8) -> Result<(), ()> {
        self.position += usize::from(bits);
        if self.position > 8 * self.data.len() { Err(()) } else { Ok(()) }
    }

    fn bits_to_byte_boundary(&self) -> u8 {
        (self.position.next_multiple_of(8) - self.position) as u8
    }
}
