//! One zlib stream, decoded a symbol at a time with every check.

use super::Inflation;
use super::code::{END_OF_BLOCK, MAX_SYMBOLS, PrefixCode, Tables, distance_range, length_range};

/// The order in which a block's header gives the lengths of the code for lengths.
const LENGTH_ORDER: [usize; 19] = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];

/// A block costs about as much to begin as to decode this many bytes of. A stream of shorter ones goes to zlib-rs.
const MIN_BLOCK_BYTES: usize = 256;
const FREE_BLOCKS: usize = 8;

/// Each method gives `None` for a stream that is damaged, is too short or does not fit.
pub struct Stream<'a> {
    pub data: &'a [u8],
    /// In bits. The bits past the data are zeros.
    pub position: usize,
    pub output: &'a mut [u8],
    pub written: usize,
    least_len: usize,
    /// Whether the stream has ended, with the right checksum and enough bytes.
    pub is_finished: bool,
    blocks: usize,
    is_last_block: bool,
    symbols: PrefixCode,
    distances: PrefixCode,
    pub tables: Tables,
}

impl<'a> Stream<'a> {
    pub fn new(Inflation { data, output, least_len }: Inflation<'a>) -> Self {
        Self {
            data,
            position: 0,
            output,
            written: 0,
            least_len,
            is_finished: false,
            blocks: 0,
            is_last_block: false,
            symbols: PrefixCode::EMPTY,
            distances: PrefixCode::EMPTY,
            tables: Tables::EMPTY,
        }
    }

    /// Reads the header, and goes on to the first symbol.
    pub fn start(&mut self) -> Option<()> {
        let (method, flags) = (self.take(8), self.take(8));
        let has_dictionary = flags & 0x20 != 0;
        (method & 0x8f == 8 && (method << 8 | flags) % 31 == 0 && !has_dictionary).then_some(())?;
        self.next_block()
    }

    /// At least the next 57 bits.
    #[inline(always)]
    fn peek(&self) -> u64 {
        let rest = self.data.get(self.position / 8..).unwrap_or_default();
        let bytes = rest.first_chunk().copied();
        let bytes =
            bytes.unwrap_or_else(|| std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0)));
        u64::from_le_bytes(bytes) >> (self.position % 8)
    }

    #[inline(always)]
    fn take(&mut self, count: usize) -> usize {
        let number = self.peek() & ((1 << count) - 1);
        self.position += count;
        number as usize
    }

    /// The next `len` whole bytes.
    fn take_bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        let start = self.position.div_ceil(8);
        self.position = 8 * (start + len);
        self.data.get(start..start + len)
    }

    /// Goes on to the next block that has symbols, or to the end.
    fn next_block(&mut self) -> Option<()> {
        self.blocks += 1;
        if self.blocks > FREE_BLOCKS + self.position / (8 * MIN_BLOCK_BYTES) {
            self.is_finished = true;
            return Inflation { data: self.data, output: self.output, least_len: self.least_len }.inflate();
        }
        while !self.is_last_block {
            (self.position < 8 * self.data.len()).then_some(())?;
            self.is_last_block = self.take(1) == 1;
            match self.take(2) {
                0 => self.copy_stored_block()?,
                1 => return self.use_fixed_codes(),
                2 => return self.read_codes(),
                _ => return None,
            }
        }
        let checksum = zlib_rs::adler32::adler32(1, &self.output[..self.written]);
        self.is_finished = self.take_bytes(4)? == checksum.to_be_bytes() && self.written >= self.least_len;
        self.is_finished.then_some(())
    }

    fn copy_stored_block(&mut self) -> Option<()> {
        self.position = self.position.next_multiple_of(8);
        let len = self.take(16);
        (self.take(16) == len ^ 0xffff).then_some(())?;
        let bytes = self.take_bytes(len)?;
        self.output.get_mut(self.written..self.written + len)?.copy_from_slice(bytes);
        self.written += len;
        Some(())
    }

    fn use_fixed_codes(&mut self) -> Option<()> {
        let lengths: [u8; MAX_SYMBOLS] = std::array::from_fn(|symbol| match symbol {
            144..256 => 9,
            256..280 => 7,
            _ => 8,
        });
        self.use_codes(&lengths, &[5; 32])
    }

    fn read_codes(&mut self) -> Option<()> {
        let (symbols, distances, stated) = (self.take(5) + 257, self.take(5) + 1, self.take(4) + 4);
        let mut lengths = [0; LENGTH_ORDER.len()];
        LENGTH_ORDER[..stated].iter().for_each(|&symbol| lengths[symbol] = self.take(3) as u8);
        let code = PrefixCode::new(&lengths)?;
        let lengths = &mut [0; MAX_SYMBOLS + 32][..symbols + distances];
        let mut filled = 0;
        while filled < lengths.len() {
            let (symbol, bits) = code.decode(self.peek())?;
            self.position += bits;
            let (len, repeats) = match symbol {
                16 => (*lengths[..filled].last()?, 3 + self.take(2)),
                17 => (0, 3 + self.take(3)),
                18 => (0, 11 + self.take(7)),
                len => (len as u8, 1),
            };
            lengths.get_mut(filled..filled + repeats)?.fill(len);
            filled += repeats;
        }
        self.use_codes(&lengths[..symbols], &lengths[symbols..])
    }

    fn use_codes(&mut self, symbols: &[u8], distances: &[u8]) -> Option<()> {
        self.symbols = PrefixCode::new(symbols)?;
        self.distances = PrefixCode::new(distances)?;
        self.tables.fill(&self.symbols, &self.distances);
        Some(())
    }

    /// Decodes a literal, a match or the end of a block.
    #[inline(never)]
    pub fn step(&mut self) -> Option<()> {
        let (symbol, bits) = self.symbols.decode(self.peek())?;
        self.position += bits;
        if symbol == END_OF_BLOCK {
            return self.next_block();
        }
        if symbol < END_OF_BLOCK {
            *self.output.get_mut(self.written)? = symbol as u8;
            self.written += 1;
            return Some(());
        }
        let (least, further) = length_range(symbol)?;
        let end = self.written + least + self.take(further);
        let (symbol, bits) = self.distances.decode(self.peek())?;
        self.position += bits;
        let (least, further) = distance_range(symbol)?;
        let from = self.written.checked_sub(least + self.take(further))?;
        let output = self.output.get_mut(..end)?;
        // A match that overlaps itself repeats, so each copy can be twice the last.
        while self.written < end {
            let len = (self.written - from).min(end - self.written);
            output.copy_within(from..from + len, self.written);
            self.written += len;
        }
        Some(())
    }
}
