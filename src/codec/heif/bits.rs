//! Reads the headers of AV1 and HEVC, highest bit first.

/// A place in a header. Each method gives `None` at the header's end.
pub struct BitReader<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> BitReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    pub fn flag(&mut self) -> Option<bool> {
        let bit = self.bytes.get(self.position / 8)? << (self.position % 8) & 0x80;
        self.position += 1;
        Some(bit != 0)
    }

    /// A number of up to 32 bits.
    pub fn number(&mut self, bits: usize) -> Option<usize> {
        (0..bits).try_fold(0, |high, _| Some(high << 1 | usize::from(self.flag()?)))
    }

    pub fn skip(&mut self, bits: usize) {
        self.position += bits;
    }

    /// Reads a flag, and skips the `bits` that follow where it is set.
    pub fn skip_optional(&mut self, bits: usize) -> Option<()> {
        if self.flag()? {
            self.skip(bits);
        }
        Some(())
    }

    /// A number in the exponential Golomb code.
    pub fn golomb(&mut self) -> Option<usize> {
        for zeros in 0..32 {
            if self.flag()? {
                return Some((1 << zeros) - 1 + self.number(zeros)?);
            }
        }
        None
    }

    pub fn skip_golombs(&mut self, count: usize) -> Option<()> {
        (0..count).try_for_each(|_| self.golomb().map(drop))
    }
}
