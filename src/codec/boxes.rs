//! Reads the boxes of which HEIF, JPEG 2000 and JPEG XL files are made, and the numbers in them.

/// A box's name and contents.
pub type NamedBox<'a> = (&'a [u8; 4], &'a [u8]);

/// The boxes that follow one another in `bytes`. The contents of one that is cut short end early.
pub fn boxes(bytes: &[u8]) -> impl Iterator<Item = NamedBox<'_>> + Clone {
    let mut fields = Fields(bytes);
    std::iter::from_fn(move || {
        let len = fields.number(4)?;
        let name = fields.name()?;
        let len = match len {
            0 => usize::MAX,
            1 => fields.number(8)?.checked_sub(16)?,
            _ => len.checked_sub(8)?,
        };
        Some((name, fields.bytes(len.min(fields.0.len()))?))
    })
}

/// The contents of the first box of this name.
pub fn find<'a>(bytes: &'a [u8], name: &[u8; 4]) -> Option<&'a [u8]> {
    boxes(bytes).find(|found| found.0 == name).map(|(_, contents)| contents)
}

/// The bytes that have not been read yet. Each method gives `None` where they are too few.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    pub fn name(&mut self) -> Option<&'a [u8; 4]> {
        self.bytes(4)?.try_into().ok()
    }

    /// A big-endian number of `len` bytes, of which there are at most 8.
    pub fn number(&mut self, len: usize) -> Option<usize> {
        self.bytes(len)?.iter().try_fold(0usize, |high, &low| Some(high.checked_mul(256)? | usize::from(low)))
    }

    /// The version and the flags with which many boxes begin.
    pub fn version_and_flags(&mut self) -> Option<(usize, usize)> {
        Some((self.number(1)?, self.number(3)?))
    }
}
