//! The fields of a TIFF's directories, read where they lie.

use tiff::tags::Tag;

use super::damaged;
use crate::base::error::{Error, Result};

/// The type of a field whose values are a numerator and a denominator.
const RATIONAL: usize = 5;

/// An image file directory (IFD).
#[derive(Clone, Copy)]
pub struct Directory<'a> {
    pub file: &'a [u8],
    entries: &'a [u8],
    /// The rest of the file, which begins with the offset of the next directory.
    after: &'a [u8],
    pub is_big_endian: bool,
    /// The bytes of an offset: 4, or 8 in BigTIFF.
    pub offset_len: usize,
}

/// A field of unsigned whole numbers, or of bytes.
#[derive(Clone, Copy)]
pub struct TagValues<'a> {
    pub bytes: &'a [u8],
    /// The bytes of one value.
    pub value_len: usize,
    is_big_endian: bool,
}

pub fn number(bytes: &[u8], is_big_endian: bool) -> usize {
    let push = |number: usize, byte: &u8| number << 8 | usize::from(*byte);
    if is_big_endian { bytes.iter().fold(0, push) } else { bytes.iter().rfold(0, push) }
}

/// Writes the low bytes of `number`.
pub fn write_number(number: usize, is_big_endian: bool, into: &mut [u8]) {
    into.copy_from_slice(&(number as u64).to_le_bytes()[..into.len()]);
    if is_big_endian {
        into.reverse();
    }
}

fn wrong_type(tag: Tag) -> Error {
    damaged(format_args!("its field {tag:?} has the wrong type or length"))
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

/// One entry of a directory.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    /// The code of the values' type.
    kind: usize,
    count: usize,
    /// The values if they fit, and otherwise their offset.
    pub slot: &'a [u8],
}

impl Field<'_> {
    /// The bytes of one value, or 0 for an unknown type.
    fn value_len(self) -> usize {
        match self.kind {
            1 | 2 | 6 | 7 => 1,
            3 | 8 => 2,
            4 | 9 | 11 | 13 => 4,
            RATIONAL | 10 | 12 | 16..=18 => 8,
            _ => 0,
        }
    }

    /// The bytes of all the values.
    pub fn len(self) -> usize {
        self.count.saturating_mul(self.value_len())
    }
}

impl<'a> Directory<'a> {
    /// The header of `file`, which must have a TIFF's signature, as an empty directory ahead of the first.
    pub fn header(file: &'a [u8]) -> Self {
        let is_big_endian = file.starts_with(b"MM");
        let offset_len = if file[2..4].contains(&43) { 8 } else { 4 };
        let after = file.get(offset_len..).unwrap_or_default();
        Self { file, entries: &[], after, is_big_endian, offset_len }
    }

    /// Finds the first directory of `file`, which must have a TIFF's signature.
    pub fn first(file: &'a [u8]) -> Result<Self> {
        Self::header(file).next()?.ok_or_else(|| damaged("it has no directory"))
    }

    /// The directory of the next page, if there is one.
    pub fn next(self) -> Result<Option<Self>> {
        let beyond = || damaged("its directory lies beyond its end");
        let start = number(self.after.get(..self.offset_len).ok_or_else(beyond)?, self.is_big_endian);
        if start == 0 {
            return Ok(None);
        }
        let split = || {
            let (count, rest) = self.file.get(start..)?.split_at_checked(self.count_len())?;
            rest.split_at_checked(number(count, self.is_big_endian).checked_mul(self.entry_len())?)
        };
        let (entries, after) = split().ok_or_else(beyond)?;
        Ok(Some(Self { entries, after, ..self }))
    }

    /// The bytes of the number of entries.
    pub fn count_len(self) -> usize {
        if self.offset_len == 8 { 8 } else { 2 }
    }

    pub fn entry_len(self) -> usize {
        4 + 2 * self.offset_len
    }

    /// The bytes of the entries.
    pub fn len(self) -> usize {
        self.entries.len()
    }

    /// The last entry with this tag, unless it is empty.
    fn field(self, tag: Tag) -> Option<Field<'a>> {
        let code = if self.is_big_endian { tag.to_u16().to_be_bytes() } else { tag.to_u16().to_le_bytes() };
        let entry = self.entries.chunks_exact(self.entry_len()).rfind(|entry| entry[..2] == code)?;
        Some(self.parse_entry(entry)).filter(|field| field.count > 0)
    }

    pub fn parse_entry(self, entry: &'a [u8]) -> Field<'a> {
        let (count, slot) = entry[4..].split_at(self.offset_len);
        let [kind, count] = [&entry[2..4], count].map(|bytes| number(bytes, self.is_big_endian));
        Field { kind, count, slot }
    }

    fn bytes(self, tag: Tag, field: Field<'a>) -> Result<&'a [u8]> {
        let elsewhere = || self.file.get(number(field.slot, self.is_big_endian)..)?.get(..field.len());
        let bytes = field.slot.get(..field.len()).or_else(elsewhere);
        bytes.ok_or_else(|| damaged(format_args!("its field {tag:?} lies beyond its end")))
    }

    /// A field's values, or `None` if the field is missing or empty.
    pub fn numbers(self, tag: Tag) -> Result<Option<TagValues<'a>>> {
        let Some(field) = self.field(tag) else { return Ok(None) };
        if !matches!(field.kind, 1..=4 | 6..=9 | 16 | 17) {
            return Err(wrong_type(tag));
        }
        Ok(Some(TagValues {
            bytes: self.bytes(tag, field)?,
            value_len: field.value_len(),
            is_big_endian: self.is_big_endian,
        }))
    }

    /// A field of `N` fractions. Some writers give whole numbers in their place.
    pub fn fractions<const N: usize>(self, tag: Tag) -> Result<Option<[f32; N]>> {
        let Some(field) = self.field(tag) else { return Ok(None) };
        if field.count != N {
            return Err(wrong_type(tag));
        }
        if field.kind != RATIONAL {
            return Ok(self
                .numbers(tag)?
                .map(|numbers| std::array::from_fn(|index| numbers.get(index) as f32)));
        }
        let halves =
            TagValues { bytes: self.bytes(tag, field)?, value_len: 4, is_big_endian: self.is_big_endian };
        Ok(Some(std::array::from_fn(|index| {
            halves.get(2 * index) as f32 / halves.get(2 * index + 1).max(1) as f32
        })))
    }

    /// A field's text as far as it is UTF-8. It is empty if the field is missing or cannot be read.
    pub fn text(self, tag: Tag) -> &'a str {
        let bytes = self.field(tag).and_then(|field| self.bytes(tag, field).ok()).unwrap_or_default();
        bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid().trim_end_matches('\0'))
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
