//! The prefix codes of a Deflate block, and tables of their short words. RFC 1951 has the format.

/// The longest word of a code.
const MAX_BITS: usize = 15;
pub const MAX_SYMBOLS: usize = 288;
pub const END_OF_BLOCK: usize = 256;

/// The bits that index a table of literals and lengths, and one of distances.
pub const SYMBOL_INDEX_BITS: usize = 11;
pub const DISTANCE_INDEX_BITS: usize = 9;

/// The longest match that a table has.
pub const SHORT_MATCH: usize = 16;

/// A canonical prefix code. It may leave words unused.
pub struct PrefixCode {
    /// How many words have each length.
    counts: [u16; MAX_BITS + 1],
    /// The symbols in the order of their words.
    symbols: [u16; MAX_SYMBOLS],
}

impl PrefixCode {
    pub const EMPTY: Self = Self { counts: [0; _], symbols: [0; _] };

    /// The code whose symbols have words of these `lengths`, or `None` if there are too many.
    pub fn new(lengths: &[u8]) -> Option<Self> {
        let mut code = Self::EMPTY;
        lengths.iter().for_each(|&len| code.counts[usize::from(len)] += 1);
        let mut places = [0; MAX_BITS + 2];
        let mut unused = 1u32;
        for len in 1..=MAX_BITS {
            unused = (2 * unused).checked_sub(code.counts[len].into())?;
            places[len + 1] = places[len] + usize::from(code.counts[len]);
        }
        for (symbol, &len) in lengths.iter().enumerate().filter(|&(_, &len)| len > 0) {
            code.symbols[places[usize::from(len)]] = symbol as u16;
            places[usize::from(len)] += 1;
        }
        Some(code)
    }

    /// The symbol whose word the low `bits` are, and the word's length.
    #[inline(always)]
    pub fn decode(&self, mut bits: u64) -> Option<(usize, usize)> {
        // How far the bits so far lie past the first word of their length.
        let (mut rank, mut shorter) = (0, 0);
        for len in 1..=MAX_BITS {
            rank = 2 * rank + (bits & 1) as usize;
            let count = usize::from(self.counts[len]);
            if rank < count {
                return Some((self.symbols[shorter + rank].into(), len));
            }
            rank -= count;
            shorter += count;
            bits >>= 1;
        }
        None
    }

    /// Calls `visit` with each word of up to `max_len` bits, in the order in which a stream has its bits, and with its
    /// length and its symbol.
    fn for_short_words(&self, max_len: usize, mut visit: impl FnMut(usize, usize, usize)) {
        let mut symbols = self.symbols.iter();
        let mut word = 0u16;
        for len in 1..=max_len {
            for &symbol in symbols.by_ref().take(self.counts[len].into()) {
                visit((word.reverse_bits() >> (16 - len)).into(), len, symbol.into());
                word += 1;
            }
            word *= 2;
        }
    }
}

/// The least length that a symbol above [`END_OF_BLOCK`] stands for, and the further bits that add to it.
pub fn length_range(symbol: usize) -> Option<(usize, usize)> {
    match symbol - (END_OF_BLOCK + 1) {
        rank @ 0..4 => Some((3 + rank, 0)),
        rank @ 4..28 => Some((3 + ((4 + rank % 4) << (rank / 4 - 1)), rank / 4 - 1)),
        28 => Some((258, 0)),
        _ => None,
    }
}

/// The same for a symbol of distance.
pub fn distance_range(symbol: usize) -> Option<(usize, usize)> {
    match symbol {
        0..2 => Some((1 + symbol, 0)),
        2..30 => Some((1 + ((2 + symbol % 2) << (symbol / 2 - 1)), symbol / 2 - 1)),
        _ => None,
    }
}

/// A literal or the length of a short match.
#[derive(Clone, Copy)]
#[repr(C, align(4))]
pub struct SymbolEntry {
    /// `bits` for a literal, and 0 for all else.
    pub literal_bits: u8,
    pub literal: u8,
    /// The word and its further bits.
    pub bits: u8,
    /// The bytes that it gives, less 1. It is -1 for what the table lacks.
    pub last: i8,
}

/// From the lowest byte: the bits of a distance's word with those that add to it, the word's bits, and the least distance.
/// It is 0 for what the table lacks.
#[derive(Clone, Copy)]
pub struct DistanceEntry(u32);

impl DistanceEntry {
    /// A distance of 1 that takes no bits.
    pub const NEAREST: Self = Self::new(1, 0, 0);

    const fn new(least: usize, word_bits: usize, further_bits: usize) -> Self {
        Self((least << 16 | word_bits << 8 | (word_bits + further_bits)) as u32)
    }

    #[inline(always)]
    pub fn bits(self) -> u8 {
        self.0 as u8
    }

    /// The distance that the low `bits` stand for. A shift heeds only the low bits of its count.
    #[inline(always)]
    pub fn distance(self, bits: u64) -> usize {
        let own = bits & 1u64.wrapping_shl(self.0).wrapping_sub(1);
        (self.0 >> 16) as usize + own.wrapping_shr(self.0 >> 8) as usize
    }
}

/// What the next bits of a stream stand for, where that is common.
pub struct Tables {
    symbols: [SymbolEntry; 1 << SYMBOL_INDEX_BITS],
    distances: [DistanceEntry; 1 << DISTANCE_INDEX_BITS],
}

impl Tables {
    pub const EMPTY: Self = Self {
        symbols: [SymbolEntry { literal_bits: 0, literal: 0, bits: 0, last: -1 }; _],
        distances: [DistanceEntry(0); _],
    };

    #[inline(always)]
    pub fn symbol(&self, bits: u64) -> &SymbolEntry {
        &self.symbols[bits as usize % self.symbols.len()]
    }

    #[inline(always)]
    pub fn distance(&self, bits: u64) -> DistanceEntry {
        self.distances[bits as usize % self.distances.len()]
    }

    pub fn fill(&mut self, symbols: &PrefixCode, distances: &PrefixCode) {
        *self = Self::EMPTY;
        symbols.for_short_words(SYMBOL_INDEX_BITS, |word, len, symbol| {
            if symbol < END_OF_BLOCK {
                let entry =
                    SymbolEntry { literal_bits: len as u8, literal: symbol as u8, bits: len as u8, last: 0 };
                set(&mut self.symbols, word, len, entry);
            } else if symbol > END_OF_BLOCK
                && let Some((least, further)) = length_range(symbol)
                && len + further <= SYMBOL_INDEX_BITS
            {
                for length in (least..least + (1 << further)).take_while(|&length| length <= SHORT_MATCH) {
                    let bits = len + further;
                    let entry =
                        SymbolEntry { literal_bits: 0, literal: 0, bits: bits as u8, last: length as i8 - 1 };
                    set(&mut self.symbols, word | (length - least) << len, bits, entry);
                }
            }
        });
        distances.for_short_words(DISTANCE_INDEX_BITS, |word, len, symbol| {
            if let Some((least, further)) = distance_range(symbol) {
                set(&mut self.distances, word, len, DistanceEntry::new(least, len, further));
            }
        });
    }
}

/// Sets the entries whose low `len` bits are `word`.
fn set<T: Copy>(table: &mut [T], word: usize, len: usize, entry: T) {
    table[word..].iter_mut().step_by(1 << len).for_each(|place| *place = entry);
}
