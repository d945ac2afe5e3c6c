//! Finds the memory that a lossless WebP stream takes to decode.
//!
//! A picture of any size may have 65,536 groups of prefix codes, whose tables take a gigabyte. Their number is stated
//! nowhere: it follows from the largest pixel of the entropy image, which lies behind the images of the transforms.
//! So this module reads that far, by RFC 9649, and keeps no pixels.

use crate::base::geometry::Size;

/// The most that the library's tables for one group take, and the most for each byte that describes them.
const GROUP_BYTES: usize = 32 << 10;
const TABLE_BYTES_PER_BYTE: usize = 1024;

const LITERALS: usize = 256;
const LENGTH_SYMBOLS: usize = 24;
const DISTANCE_SYMBOLS: usize = 40;
const MAX_CODE_LEN: usize = 15;
/// The order in which the lengths of the code for code lengths are stored.
const LENGTH_ORDER: [usize; 19] = [17, 18, 0, 1, 2, 3, 4, 5, 16, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

/// The most that the library allocates for `stream`, which begins at the transforms. `None` if it is damaged.
pub fn decoder_bytes(stream: &[u8], size: Size) -> Option<usize> {
    let group_count = LosslessReader { stream, position: 0 }.group_count(size)?;
    // Two transforms and the entropy image have a pixel for each block of at least 4 x 4.
    let blocks = size.height.div_ceil(4) * size.width.div_ceil(4);
    Some(16 * blocks + (group_count * GROUP_BYTES).min(stream.len() * TABLE_BYTES_PER_BYTE))
}

/// Reads a lossless stream, lowest bit first. Its methods give `None` if the stream is damaged.
struct LosslessReader<'a> {
    stream: &'a [u8],
    /// The index of the next bit.
    position: usize,
}

/// A canonical prefix code.
struct PrefixCode {
    /// How many codes have each length.
    counts: [usize; MAX_CODE_LEN + 1],
    /// The symbols, in the order of their codes.
    symbols: Vec<usize>,
}

impl PrefixCode {
    fn new(lengths: &[usize]) -> Self {
        let mut symbols = Vec::from_iter((0..lengths.len()).filter(|&symbol| lengths[symbol] > 0));
        symbols.sort_by_key(|&symbol| lengths[symbol]);
        let mut counts = [0; MAX_CODE_LEN + 1];
        for &symbol in &symbols {
            counts[lengths[symbol]] += 1;
        }
        Self { counts, symbols }
    }
}

impl LosslessReader<'_> {
    fn read(&mut self, count: usize) -> Option<usize> {
        let mut number = 0;
        for bit in 0..count {
            number |= usize::from(self.stream.get(self.position / 8)? >> (self.position % 8) & 1) << bit;
            self.position += 1;
        }
        Some(number)
    }

    fn flag(&mut self) -> Option<bool> {
        Some(self.read(1)? == 1)
    }

    /// Reads past the transforms and the entropy image, and gives the number of groups of prefix codes.
    fn group_count(&mut self, mut size: Size) -> Option<usize> {
        let mut is_used = [false; 4];
        while self.flag()? {
            let transform = self.read(2)?;
            if std::mem::replace(&mut is_used[transform], true) {
                return None;
            }
            match transform {
                // Prediction and colour.
                0 | 1 => _ = self.skip_image_of_blocks(size)?,
                // Subtracting green.
                2 => {}
                // A palette. With few colours, several pixels are packed into one.
                _ => {
                    let colours = self.read(8)? + 1;
                    self.skip_image(colours)?;
                    let packed = [2, 4, 16].iter().filter(|&&most| colours <= most).count();
                    size.width = size.width.div_ceil(1 << packed);
                }
            }
        }
        self.cache_len()?;
        if self.flag()? { Some(self.skip_image_of_blocks(size)? + 1) } else { Some(1) }
    }

    /// Reads the number of entries in the colour cache.
    fn cache_len(&mut self) -> Option<usize> {
        if self.flag()? { self.read(4).filter(|&bits| bits <= 11).map(|bits| 1 << bits) } else { Some(0) }
    }

    /// Reads a block size, and calls `skip_image` for an image with one pixel for each block of the picture.
    fn skip_image_of_blocks(&mut self, size: Size) -> Option<usize> {
        let side = 4 << self.read(3)?;
        self.skip_image(size.height.div_ceil(side) * size.width.div_ceil(side))
    }

    /// Reads past an image, and gives its largest pair of red and green. Copies and the cache only repeat literals.
    fn skip_image(&mut self, pixels: usize) -> Option<usize> {
        let cache_len = self.cache_len()?;
        let green = self.code(LITERALS + LENGTH_SYMBOLS + cache_len)?;
        let red = self.code(LITERALS)?;
        let blue = self.code(LITERALS)?;
        let alpha = self.code(LITERALS)?;
        let distance = self.code(DISTANCE_SYMBOLS)?;
        let mut done = 0;
        let mut largest = 0;
        while done < pixels {
            let start = self.position;
            match self.symbol(&green)? {
                level @ ..LITERALS => {
                    largest = largest.max(self.symbol(&red)? << 8 | level);
                    self.symbol(&blue)?;
                    self.symbol(&alpha)?;
                    done += 1;
                }
                copy if copy < LITERALS + LENGTH_SYMBOLS => {
                    done += self.with_extra_bits(copy - LITERALS)?;
                    let prefix = self.symbol(&distance)?;
                    self.with_extra_bits(prefix)?;
                }
                _cached => done += 1,
            }
            // A pixel that took no bits repeats to the end of the image.
            if self.position == start {
                break;
            }
        }
        Some(largest)
    }

    /// The length or distance that a prefix begins.
    fn with_extra_bits(&mut self, prefix: usize) -> Option<usize> {
        if prefix < 4 {
            return Some(prefix + 1);
        }
        let extra = (prefix - 2) / 2;
        Some(((2 + prefix % 2) << extra) + self.read(extra)? + 1)
    }

    fn symbol(&mut self, code: &PrefixCode) -> Option<usize> {
        if let [only] = code.symbols[..] {
            return Some(only);
        }
        // `rank` counts from the first code of the present length.
        let mut rank = 0;
        let mut shorter = 0;
        for &count in &code.counts[1..] {
            rank = 2 * rank + self.read(1)?;
            if rank < count {
                return Some(code.symbols[shorter + rank]);
            }
            rank -= count;
            shorter += count;
        }
        None
    }

    /// Reads the description of a prefix code for `alphabet` symbols.
    fn code(&mut self, alphabet: usize) -> Option<PrefixCode> {
        if !self.flag()? {
            return Some(PrefixCode::new(&self.code_lengths(alphabet)?));
        }
        let has_two = self.flag()?;
        let first_bits = if self.flag()? { 8 } else { 1 };
        let mut symbols = vec![self.read(first_bits)?];
        if has_two {
            symbols.push(self.read(8)?);
        }
        let mut counts = [0; MAX_CODE_LEN + 1];
        counts[1] = symbols.len();
        symbols.iter().all(|&symbol| symbol < alphabet).then_some(PrefixCode { counts, symbols })
    }

    fn code_lengths(&mut self, alphabet: usize) -> Option<Vec<usize>> {
        let mut length_code_lengths = [0; LENGTH_ORDER.len()];
        for &symbol in &LENGTH_ORDER[..4 + self.read(4)?] {
            length_code_lengths[symbol] = self.read(3)?;
        }
        let code = PrefixCode::new(&length_code_lengths);
        let mut symbols_left = alphabet;
        if self.flag()? {
            let bits = 2 + 2 * self.read(3)?;
            symbols_left = 2 + self.read(bits)?;
        }
        let mut lengths = Vec::new();
        let mut previous = 8;
        while lengths.len() < alphabet && symbols_left > 0 {
            symbols_left -= 1;
            let (length, repeats) = match self.symbol(&code)? {
                16 => (previous, 3 + self.read(2)?),
                17 => (0, 3 + self.read(3)?),
                18 => (0, 11 + self.read(7)?),
                length => (length, 1),
            };
            if length > 0 {
                previous = length;
            }
            lengths.extend(std::iter::repeat_n(length, repeats));
        }
        (lengths.len() <= alphabet).then_some(lengths)
    }
}
