//! Huffman tables in the form that the kernels read.
//!
//! The first level is indexed by [`FAST_BITS`] bits. Its entry for a longer code names a chunk of the
//! second level, which is indexed by the rest of 16 bits.

use smallvec::SmallVec;

use crate::base::error::Result;
use crate::codec::jpeg::{HuffmanPlace, JpegFrame, codes};

/// The longest code that the first level holds.
pub const FAST_BITS: u32 = 10;

/// What the end-of-block symbol adds to the coefficient's index.
pub const END_OF_BLOCK: u16 = 96;

/// The entries of a first-level table.
const TABLE: usize = 1 << FAST_BITS;
/// The entries of a chunk of the second level.
const CHUNK: usize = 1 << (16 - FAST_BITS);

/// A table's entry: the bits of the code and its value together, those of the value alone, and how far the
/// coefficient's index moves.
const fn symbol(total: u16, size: u16, advance: u16) -> u16 {
    total | size << 5 | advance << 9
}

/// The entry for bits that are no code. It overruns the block, which the kernels report as damage.
const NO_CODE: u16 = symbol(1, 0, 127);

/// An image's distinct pairs of a DC and an AC table.
pub struct TablePairs(SmallVec<[[HuffmanPlace; 2]; 3]>);

/// The chunks that a table's long codes fill. They lie together, from the start of a chunk on.
fn chunks(counts: &[u8]) -> usize {
    let long = (1..=16).zip(counts).skip(FAST_BITS as usize);
    long.map(|(length, &count)| usize::from(count) << (16 - length)).sum::<usize>().div_ceil(CHUNK)
}

impl TablePairs {
    pub fn new(frame: &JpegFrame) -> Self {
        let mut pairs = SmallVec::new();
        for component in &frame.components {
            if !pairs.contains(&component.tables) {
                pairs.push(component.tables);
            }
        }
        Self(pairs)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn index(&self, tables: [HuffmanPlace; 2]) -> usize {
        self.0.iter().position(|pair| *pair == tables).expect("every component's pair is listed")
    }

    /// The number of entries in both levels of all the tables.
    pub fn entries(&self, file: &[u8]) -> usize {
        self.0.iter().flatten().map(|place| TABLE + CHUNK * chunks(place.read(file).0)).sum()
    }

    /// Fills `entries` with all the first-level tables, and then the second level.
    pub fn write(&self, file: &[u8], entries: &mut [u16]) -> Result<()> {
        entries.fill(NO_CODE);
        let (firsts, second) = entries.split_at_mut(2 * self.len() * TABLE);
        let mut first_chunk = 0;
        for (index, (place, first)) in self.0.iter().flatten().zip(firsts.chunks_exact_mut(TABLE)).enumerate()
        {
            let table = place.read(file);
            let is_dc = index % 2 == 0;
            let mut next = first_chunk * CHUNK;
            codes(table, is_dc, |code, length, byte| {
                let (run, size) = (u16::from(byte >> 4), u16::from(byte & 15));
                let advance = if !is_dc && size == 0 && run != 15 { END_OF_BLOCK } else { run + 1 };
                let entry = symbol(length as u16 + size, size, advance);
                if let Some(spare) = FAST_BITS.checked_sub(length) {
                    first[(code << spare) as usize..][..1 << spare].fill(entry);
                } else {
                    first[(code >> (length - FAST_BITS)) as usize] = ((next / CHUNK) as u16) << 5;
                    second[next..][..1 << (16 - length)].fill(entry);
                    next += 1 << (16 - length);
                }
            })?;
            first_chunk += chunks(table.0);
        }
        Ok(())
    }
}
