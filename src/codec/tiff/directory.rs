//! The fields of a TIFF's first directory, read where they lie.

use tiff::tags::Tag;

use super::damaged;
use crate::base::error::Result;

/// An image file directory (IFD).
#[derive(Clone, Copy)]
pub struct Directory<'a> {
    file: &'a [u8],
    entries: &'a [u8],
    pub is_big_endian: bool,
    /// The bytes of an offset: 4, or 8 in BigTIFF.
    offset_len: usize,
}

/// A field of unsigned whole numbers, or of bytes.
#[derive(Clone, Copy)]
pub struct TagValues<'a> {
    pub bytes: &'a [u8],
    /// The bytes of one value.
    value_len: usize,
    is_big_endian: bool,
}

fn number(bytes: &[u8], is_big_endian: bool) -> usize {
    let push = |number: usize, byte: &u8| number << 8 | usize::from(*byte);
    if is_big_endian { bytes.iter().fold(0, push) } else { bytes.iter().rfold(0, push) }
}

impl TagValues<'_> {
    pub fn count(self) -> usize {
        self.bytes.len() / self.value_len
    }

    pub fn get(self, index: usize) -> usize {
        number(&self.bytes[index * self.value_len..][..self.value_len], self.is_big_endian)
    }

    pub fn iter(self) -> impl Iterator<Item = usize> {
        (0..self.count()).map(move |index| self.get(index))
    }
}

impl<'a> Directory<'a> {
    /// Finds the first directory of `file`, which must have a TIFF's signature.
    pub fn first(file: &'a [u8]) -> Result<Self> {
        let is_big_endian = file.starts_with(b"MM");
        let (offset_len, count_len) = if file[2..4].contains(&43) { (8, 8) } else { (4, 2) };
        let entries = || {
            let start = number(file.get(offset_len..2 * offset_len)?, is_big_endian);
            let (count, rest) = file.get(start..)?.split_at_checked(count_len)?;
            rest.get(..number(count, is_big_endian).checked_mul(4 + 2 * offset_len)?)
        };
        let entries = entries().ok_or_else(|| damaged("its directory lies beyond its end"))?;
        Ok(Self { file, entries, is_big_endian, offset_len })
    }

    /// A field's values, or `None` if the field is missing or empty.
    pub fn numbers(self, tag: Tag) -> Result<Option<TagValues<'a>>> {
        let number = |bytes| number(bytes, self.is_big_endian);
        let mut entries = self.entries.chunks_exact(4 + 2 * self.offset_len);
        let Some(entry) = entries.rfind(|entry| number(&entry[..2]) == usize::from(tag.to_u16())) else {
            return Ok(None);
        };
        let value_len = match number(&entry[2..4]) {
            1 | 2 | 6 | 7 => 1,
            3 | 8 => 2,
            4 | 9 => 4,
            16 | 17 => 8,
            _ => return Err(damaged(format_args!("its field {tag:?} has the wrong type"))),
        };
        let (count, value) = entry[4..].split_at(self.offset_len);
        let len = number(count).saturating_mul(value_len);
        let bytes = value.get(..len).or_else(|| self.file.get(number(value)..)?.get(..len));
        let bytes = bytes.ok_or_else(|| damaged(format_args!("its field {tag:?} lies beyond its end")))?;
        Ok((len > 0).then_some(TagValues { bytes, value_len, is_big_endian: self.is_big_endian }))
    }

    /// A field's first number, which has at most 32 bits.
    pub fn number(self, tag: Tag) -> Result<Option<usize>> {
        Ok(self.numbers(tag)?.map(|numbers| numbers.get(0).min(u32::MAX as usize)))
    }

    /// A field that must be there, and above 0.
    pub fn positive(self, tag: Tag) -> Result<usize> {
        let number = self.number(tag)?.filter(|&number| number > 0);
        number.ok_or_else(|| damaged(format_args!("its field {tag:?} is missing or 0")))
    }
}
