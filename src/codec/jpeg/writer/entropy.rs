//! Huffman coding of blocks, with the standard's tables.

use std::sync::LazyLock;

use super::transform::{LANES, QuantisedBlocks, token};
use crate::codec::jpeg::{codes, standard};

/// The symbols for the end of a block, and for sixteen zeros.
const END_OF_BLOCK: usize = 0;
const ZERO_RUN: usize = 0xf0;
/// Room for a tile's blocks, in which a coefficient has at most 27 bits, and for the word that is stored after them.
const TILE_BYTES: usize = (6 * LANES * 64 * 27 / 8 + 8).next_power_of_two();

/// For each symbol, its code with room for the value's bits after it, and the length of both.
type CodeTable = [(u32, u32); 256];

/// The codes of a component.
pub struct Codes {
    dc: CodeTable,
    ac: CodeTable,
}

pub static LUMA: LazyLock<Codes> = LazyLock::new(|| Codes { dc: code_table(0), ac: code_table(1) });
pub static CHROMA: LazyLock<Codes> = LazyLock::new(|| Codes { dc: code_table(2), ac: code_table(3) });

fn code_table(number: usize) -> CodeTable {
    let mut table = [(0, 0); 256];
    let add = |code: u32, len: u32, symbol: u8| {
        let value_len = u32::from(symbol & 15);
        table[usize::from(symbol)] = (code << value_len, len + value_len);
    };
    codes(standard::table(standard::TABLES[number].2), false, add).expect("the standard's tables are whole");
    table
}

/// Where the next bit goes. It is copied while a block is written, so that it stays in registers.
#[derive(Clone, Copy, Default)]
struct BitPosition {
    /// The latest bits, of which the lowest `count` fill no byte yet.
    bits: u64,
    count: u32,
    bytes: usize,
}

impl BitPosition {
    /// Stores a whole word each time, which needs no branch.
    #[inline(always)]
    fn put(&mut self, buffer: &mut [u8; TILE_BYTES + 8], (code, len): (u32, u32), value: u32) {
        self.bits = self.bits << len | u64::from(code | value);
        self.count += len;
        buffer[self.bytes % TILE_BYTES..][..8]
            .copy_from_slice(&(self.bits << (64 - self.count)).to_be_bytes());
        self.bytes += self.count as usize / 8;
        self.count %= 8;
    }
}

/// Codes the blocks of one tile at a time.
pub struct EntropyWriter {
    buffer: [u8; TILE_BYTES + 8],
    position: BitPosition,
    /// The DC coefficient of each component's last block.
    last_dc: [i32; 3],
}

impl EntropyWriter {
    pub fn new() -> Self {
        Self { buffer: [0; _], position: BitPosition::default(), last_dc: [0; 3] }
    }

    #[inline(always)]
    pub fn write_block(&mut self, blocks: &QuantisedBlocks, lane: usize, component: usize, codes: &Codes) {
        let lane = lane % LANES;
        let mut position = self.position;
        let dc = token(blocks.dc[lane] - std::mem::replace(&mut self.last_dc[component], blocks.dc[lane]));
        position.put(&mut self.buffer, codes.dc[dc as usize % 256], dc >> 8);
        let mut nonzero = u64::from(blocks.nonzero[1][lane]) << 32 | u64::from(blocks.nonzero[0][lane]);
        let mut next = 1;
        while nonzero != 0 {
            let place = nonzero.trailing_zeros() as usize;
            nonzero &= nonzero - 1;
            while place - next >= 16 {
                position.put(&mut self.buffer, codes.ac[ZERO_RUN], 0);
                next += 16;
            }
            let token = blocks.tokens[place][lane];
            position.put(
                &mut self.buffer,
                codes.ac[((place - next) << 4 | token as usize) % 256],
                token >> 8,
            );
            next = place + 1;
        }
        if next < 64 {
            position.put(&mut self.buffer, codes.ac[END_OF_BLOCK], 0);
        }
        self.position = position;
    }

    /// Writes a block that lies outside the picture. It is flat, with the level of the block before it.
    pub fn write_filler(&mut self, codes: &Codes) {
        self.position.put(&mut self.buffer, codes.dc[0], 0);
        self.position.put(&mut self.buffer, codes.ac[END_OF_BLOCK], 0);
    }

    /// Moves the whole bytes to the file, with a zero after each that would begin a marker.
    pub fn flush(&mut self, file: &mut Vec<u8>) {
        let coded = &self.buffer[..std::mem::take(&mut self.position.bytes)];
        let mut start = 0;
        for place in memchr::memchr_iter(0xff, coded) {
            file.extend(&coded[start..=place]);
            file.push(0);
            start = place + 1;
        }
        file.extend(&coded[start..]);
    }

    /// Fills the last byte with ones.
    pub fn finish(&mut self, file: &mut Vec<u8>) {
        self.position.put(&mut self.buffer, (0x7f, 7), 0);
        self.flush(file);
    }
}
