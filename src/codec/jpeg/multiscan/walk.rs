//! Goes through the restart intervals and the MCUs of one scan, and checks that each interval ends with its data.

use super::script::ScanHeader;
use crate::codec::jpeg::huffman::BitReader;
use crate::codec::jpeg::markers::EOI;
use crate::codec::jpeg::scan::copy_to_marker;

/// Why a scan could not be read to its end.
pub enum ScanFault {
    Corrupt,
    /// The data ran out in this row of the scan's MCUs.
    EndsInRow(usize),
}

/// Decodes the MCUs of one kind of scan.
pub trait McuReader {
    /// Reads the MCU in column `x` and row `y`. `None` means damaged data.
    fn read(&mut self, bits: &mut BitReader, x: usize, y: usize) -> Option<()>;

    /// Forgets what carries from one MCU to the next. `None` if the data has promised further MCUs.
    fn end_interval(&mut self) -> Option<()>;
}

/// A file, and how far it has been read.
pub struct ScanInput<'a> {
    pub file: &'a [u8],
    pub offset: usize,
    /// Holds one restart interval without its stuffed bytes, and the reader's padding.
    pub buffer: &'a mut [u8],
}

impl ScanInput<'_> {
    /// Whether the end marker comes next, or no marker.
    pub fn is_at_end(&self) -> bool {
        matches!(self.file[self.offset..], [] | [_] | [0xff, EOI, ..])
    }

    /// Copies the interval with this `number` to the buffer, and gives its length. One that is missing is empty.
    fn load_interval(&mut self, number: usize) -> usize {
        let mut len = 0;
        let marker = [0xff, 0xd0 + (number.wrapping_sub(1) % 8) as u8];
        if number == 0 || self.file[self.offset..].starts_with(&marker) {
            self.offset += if number == 0 { 0 } else { marker.len() };
            let (read, written) = copy_to_marker(&self.file[self.offset..], self.buffer);
            self.offset += read;
            len = written;
        }
        // As in libjpeg, the MCU in which a file ends is completed from zeros. Elsewhere an MCU that runs into the
        // padding is an error, whatever that holds.
        if self.is_at_end() {
            self.buffer[len..][..BitReader::PADDING].fill(0);
        }
        len
    }

    /// Reads the scan at `offset`.
    #[inline(always)]
    pub fn walk(&mut self, scan: &ScanHeader, mut reader: impl McuReader) -> Result<(), ScanFault> {
        let across = scan.mcus.width;
        let (mut x, mut y) = (0, 0);
        for (number, first) in (0..scan.mcus.area()).step_by(scan.interval_len).enumerate() {
            let len = self.load_interval(number);
            let mut bits = BitReader::new(self.buffer, 0);
            for _ in 0..scan.interval_len.min(scan.mcus.area() - first) {
                let outcome = reader.read(&mut bits, x, y);
                if bits.position() > 8 * len {
                    return Err(ScanFault::EndsInRow(y));
                }
                outcome.ok_or(ScanFault::Corrupt)?;
                x += 1;
                if x == across {
                    (x, y) = (0, y + 1);
                }
            }
            if reader.end_interval().is_none() || !ends_cleanly(&self.buffer[..len], bits.position()) {
                return Err(ScanFault::Corrupt);
            }
        }
        Ok(())
    }
}

/// Whether `data` has nothing after its first `used` bits but the rest of a byte, or padding and filler.
fn ends_cleanly(data: &[u8], used: usize) -> bool {
    let (read, stray) = data.split_at(used.div_ceil(8));
    let padding = (1 << (8 * read.len() - used)) - 1;
    stray.is_empty() || (is_filler(stray) && read.last().is_none_or(|last| last & padding == padding))
}

/// Whether stray bytes are filler, as some encoders leave, and so no lost data: one value repeated, or a single byte
/// of zeros or of ones.
pub fn is_filler(bytes: &[u8]) -> bool {
    match bytes {
        [single] => matches!(single, 0 | 0xff),
        _ => bytes.iter().all(|&byte| byte == bytes[0]),
    }
}
