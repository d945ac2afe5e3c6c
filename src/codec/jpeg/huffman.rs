//! Huffman tables and the decoding of blocks on the CPU.

use bytemuck::{Pod, Zeroable};

use super::damaged;
use super::idct::{Block, SLOTS};
use crate::base::error::Result;

/// Codes up to this long take one look-up.
const FAST_BITS: u32 = 10;

/// What the end-of-block symbol adds to the coefficient's index. No run reaches this far. In a progressive scan
/// the symbol may end a run of blocks, and it adds the bits of that run's length too.
pub const END_OF_BLOCK: u8 = 128;

/// What a code stands for, in four bytes. As one number it takes one load, where a struct's fields are loaded apart
/// and joined again on the chain from code to code.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(transparent)]
pub struct CodeEntry(u32);

impl CodeEntry {
    fn new(length: u8, value_bits: u8, advance: u8) -> Self {
        Self(u32::from_le_bytes([length + value_bits, length, 63 - value_bits, advance]))
    }

    /// The bits of the code and of the value after it. 0 where there is no such code.
    #[inline(always)]
    fn total_bits(self) -> u8 {
        self.0 as u8
    }

    /// The bits of the code.
    #[inline(always)]
    fn length(self) -> u8 {
        (self.0 >> 8) as u8
    }

    /// The right shift that extracts the value: 63 less its bits.
    #[inline(always)]
    fn value_shift(self) -> u8 {
        (self.0 >> 16) as u8
    }

    /// The bits of the value after the code.
    #[inline(always)]
    pub fn value_bits(self) -> u8 {
        63 - self.value_shift()
    }

    /// The zeros before the coefficient, plus one.
    #[inline(always)]
    pub fn advance(self) -> u8 {
        (self.0 >> 24) as u8
    }
}

/// A Huffman table, laid out for decoding.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct HuffmanTable {
    /// The entry for each prefix of [`FAST_BITS`] bits.
    fast: [CodeEntry; 1 << FAST_BITS],
    /// All entries, in the order of their codes.
    symbols: [CodeEntry; 256],
    /// For each length, the first 16-bit prefix past its codes, and what turns a code into an index.
    lengths: [[i32; 2]; 16],
}

/// Calls `visit` with every code, its length and its symbol, in order.
pub fn codes(
    (counts, symbols): (&[u8], &[u8]),
    is_dc: bool,
    mut visit: impl FnMut(u32, u32, u8),
) -> Result<()> {
    let (mut code, mut symbols) = (0, symbols.iter());
    for (length, &count) in (1..).zip(counts) {
        for &symbol in symbols.by_ref().take(count.into()) {
            if code >> length != 0 || (is_dc && symbol > 15) {
                return Err(damaged("a Huffman table is malformed"));
            }
            visit(code, length, symbol);
            code += 1;
        }
        code <<= 1;
    }
    Ok(())
}

impl HuffmanTable {
    /// Builds the table from the counts and the symbols that a file has.
    pub fn fill(&mut self, table: (&[u8], &[u8]), is_dc: bool) -> Result<()> {
        self.fast.fill(CodeEntry::default());
        self.lengths.fill([0; 2]);
        let mut index = 0;
        codes(table, is_dc, |code, length, symbol| {
            let (run, size) = (symbol >> 4, symbol & 15);
            let advance = if size == 0 && run != 15 { END_OF_BLOCK + run } else { run + 1 };
            let symbol = CodeEntry::new(length as u8, size, advance);
            if let Some(spare) = FAST_BITS.checked_sub(length) {
                self.fast[(code << spare) as usize..][..1 << spare].fill(symbol);
            }
            self.symbols[index] = symbol;
            self.lengths[length as usize - 1] =
                [(code as i32 + 1) << (16 - length), index as i32 - code as i32];
            index += 1;
        })
    }

    /// Looks up a code of more than [`FAST_BITS`] bits at the top of `bits`.
    #[cold]
    fn long_code(&self, bits: u64) -> Option<CodeEntry> {
        let prefix = (bits >> 48) as i32;
        let length = (FAST_BITS as usize + 1..=16).find(|length| prefix < self.lengths[length - 1][0])?;
        Some(self.symbols[((prefix >> (16 - length)) + self.lengths[length - 1][1]) as usize])
    }
}

/// Reads unstuffed data that ends in [`BitReader::PADDING`] spare bytes.
#[derive(Clone, Copy)]
pub struct BitReader<'a> {
    data: &'a [u8],
    /// The next byte that is not counted in `count`.
    next: usize,
    /// The coming bits, the first at the top. Right after a refill all 64 are valid.
    window: u64,
    /// How many bits of `window` are read from `data` and not yet consumed.
    count: u32,
}

impl<'a> BitReader<'a> {
    /// An MCU can use 31 bits for each coefficient, and the position is checked only between MCUs.
    pub const PADDING: usize = super::frame::MAX_MCU_BLOCKS * 64 * 4 + 16;

    #[inline(always)]
    pub fn new(data: &'a [u8], start: usize) -> Self {
        let mut bits = Self { data, next: start, window: 0, count: 0 };
        bits.refill();
        bits
    }

    /// The offset of the next bit in the data, in bits.
    #[inline(always)]
    pub fn position(&self) -> usize {
        self.next * 8 - self.count as usize
    }

    #[inline(always)]
    pub fn refill(&mut self) {
        let word = self.data[self.next..self.next + 8].try_into().expect("eight bytes");
        self.window |= u64::from_be_bytes(word) >> self.count;
        self.next += (63 - self.count as usize) >> 3;
        self.count |= 56;
    }

    /// The next symbol and its value. Two short codes fit between refills, and leave enough for a
    /// look-up, so the refill comes after the look-up and stays off the chain from code to code.
    #[inline(always)]
    pub fn read<const REFILL: bool>(&mut self, table: &HuffmanTable) -> Option<(CodeEntry, i16)> {
        let mut symbol = table.fast[(self.window >> (64 - FAST_BITS)) as usize];
        if REFILL {
            self.refill();
        }
        if symbol.total_bits() == 0 {
            self.refill();
            symbol = table.long_code(self.window)?;
            let value = self.consume(symbol);
            self.refill();
            return Some((symbol, value));
        }
        Some((symbol, self.consume(symbol)))
    }

    /// The next `count` bits as a number. Since the last refill, at most 54 bits may be read in all.
    #[inline(always)]
    pub fn take(&mut self, count: u32) -> u64 {
        let bits = (self.window >> 1).wrapping_shr(63 ^ count);
        self.window = self.window.wrapping_shl(count);
        self.count -= count;
        bits
    }

    /// The next `count` bits, up to 63, whatever has been read since the last refill.
    #[inline(always)]
    pub fn refill_and_take(&mut self, count: u32) -> u64 {
        self.refill();
        if count <= 48 {
            return self.take(count);
        }
        let high = self.take(count - 32);
        self.refill();
        high << 32 | self.take(32)
    }

    /// Consumes a code and the value after it, and gives the value.
    #[inline(always)]
    fn consume(&mut self, symbol: CodeEntry) -> i16 {
        let value = self.window.wrapping_shl(symbol.length().into());
        self.window = self.window.wrapping_shl(symbol.total_bits().into());
        self.count -= u32::from(symbol.total_bits());
        // A value that begins with 0 is negative, and its bits are inverted.
        let negative = !(value as i64 >> 63);
        let magnitude = ((value ^ negative as u64) >> 1).wrapping_shr(symbol.value_shift().into());
        ((magnitude as i64 ^ negative) - negative) as i16
    }

    /// Reads one block into `block`, which is all zeros, or only passes over it. `None` means damaged data.
    #[inline(always)]
    pub fn block<const KEEP: bool>(
        &mut self,
        [dc, ac]: [&HuffmanTable; 2],
        last_dc: &mut i16,
        block: &mut Block,
    ) -> Option<()> {
        *last_dc = last_dc.wrapping_add(self.read::<true>(dc)?.1);
        if KEEP {
            block.0[0] = *last_dc;
        }
        let mut index = 0u8;
        // Stores a coefficient, and tells whether the block has ended.
        let mut put = |(symbol, value): (CodeEntry, i16)| {
            index += symbol.advance();
            if KEEP {
                block.0[usize::from(SLOTS[usize::from(index)] & 127)] = value;
            }
            index >= 63
        };
        while !put(self.read::<false>(ac)?) && !put(self.read::<true>(ac)?) {}
        (index == 63 || index >= END_OF_BLOCK).then_some(())
    }
}
