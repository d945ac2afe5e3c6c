//! Reads a part of a large TIFF: first its directory, and later the strips or tiles under a region.
//!
//! They make an "excerpt", which is a sparse TIFF with the same fields. Within the region it has the same pixels.

use std::ops::Range;

use super::TiffPicture;
use super::directory::{Directory, number, write_number};
use super::page::Page;
use super::stack::Stack;
use crate::base::error::Result;
use crate::base::geometry::Region;
use crate::codec::Format;

/// The most bytes of a directory with its values. That is enough for half a million tiles.
const MAX_INDEX_LEN: usize = 8 << 20;

/// The bytes of a BigTIFF's header. A TIFF's is shorter.
const HEADER_LEN: usize = 16;

/// Fills a buffer from an offset in the file.
pub type ReadAt<'a> = &'a dyn Fn(usize, &mut [u8]) -> Result<()>;

/// A TIFF's header and first directory, with the values of its fields and without its pixels.
pub struct TiffIndex(Vec<u8>);

/// A strip or tile that goes into an excerpt.
struct Piece {
    index: usize,
    /// Its bytes in the whole file.
    stored: Range<usize>,
}

impl TiffIndex {
    /// `None` if the file is anything but a sound TIFF whose picture is its first page. Such a file has to be read
    /// whole, which also finds what is wrong with it.
    pub fn read(file_len: usize, read_at: ReadAt) -> Result<Option<Self>> {
        let mut outcome = Ok(());
        let copy = copy_directory(|offset, into| {
            if offset.saturating_add(into.len()) > file_len {
                return None;
            }
            outcome = read_at(offset, into);
            outcome.is_ok().then_some(())
        });
        outcome?;
        Ok(copy.and_then(|copy| Self::of_directory(copy, file_len)))
    }

    fn of_directory(copy: Vec<u8>, file_len: usize) -> Option<Self> {
        let index = Self(copy);
        let TiffPicture { first: page, stack, .. } = TiffPicture::read(&index.0).ok()?;
        let mut total = 0usize;
        for block in 0..page.block_count() {
            let (offset, len) = page.block_place(block).ok()?.unwrap_or_default();
            total = total.saturating_add(len);
            if offset.saturating_add(len) > file_len {
                return None;
            }
        }
        // An excerpt's offsets have to fit the field that the file has for them.
        let offsets_fit = (index.0.len().saturating_add(total) as u128) >> (8 * page.offsets.value_len) == 0;
        (stack == Stack::Single && total <= file_len && offsets_fit).then_some(index)
    }

    /// The length of the excerpt for `region`, which may be empty.
    pub fn excerpt_len(&self, region: Region) -> usize {
        self.0.len() + pieces(&self.page(), region).map(|piece| piece.stored.len()).sum::<usize>()
    }

    /// Fills `into`, which has the excerpt's length. Blocks that follow each other in the file are read at once.
    pub fn read_excerpt(&self, region: Region, read_at: ReadAt, into: &mut [u8]) -> Result<()> {
        let page = self.page();
        let (directory, mut rest) = into.split_at_mut(self.0.len());
        directory.copy_from_slice(&self.0);
        let tables = [page.offsets, page.lengths];
        let places = tables.map(|table| table.bytes.as_ptr().addr() - self.0.as_ptr().addr());
        for (table, place) in tables.iter().zip(places) {
            directory[place..][..table.bytes.len()].fill(0);
        }
        let mut read = |stored: Range<usize>| {
            read_at(stored.start, rest.split_off_mut(..stored.len()).expect("the excerpt has room"))
        };
        let mut offset = self.0.len();
        let mut unread = 0..0;
        for Piece { index, stored } in pieces(&page, region) {
            for ((table, place), value) in tables.iter().zip(places).zip([offset, page.lengths.get(index)]) {
                let entry = &mut directory[place + index * table.value_len..][..table.value_len];
                write_number(value, page.directory.is_big_endian, entry);
            }
            offset += stored.len();
            if stored.start == unread.end {
                unread.end = stored.end;
            } else {
                read(std::mem::replace(&mut unread, stored))?;
            }
        }
        read(unread)
    }

    fn page(&self) -> Page<'_> {
        Directory::first(&self.0).and_then(Page::read).expect("the page has been read before")
    }
}

/// The blocks under `region` that the file has.
fn pieces(page: &Page, region: Region) -> impl Iterator<Item = Piece> {
    let blocks = page.blocks_under(region);
    let planes = if region.is_empty() { 0 } else { page.planes };
    let rows = (0..planes).flat_map(move |plane| blocks.y.range().map(move |down| (plane, down)));
    let indices = rows.flat_map(move |(plane, down)| {
        blocks.x.range().map(move |across| page.block_index(plane, down, across))
    });
    indices.filter_map(|index| {
        let (offset, len) = page.block_place(index).ok()??;
        Some(Piece { index, stored: offset..offset + len })
    })
}

/// Reads the header, the first directory and its values, and lays them end to end.
fn copy_directory(mut read_at: impl FnMut(usize, &mut [u8]) -> Option<()>) -> Option<Vec<u8>> {
    let mut append = |copy: &mut Vec<u8>, offset: usize, len: usize| {
        let start = copy.len();
        copy.resize(start.checked_add(len).filter(|&end| end <= MAX_INDEX_LEN)?, 0);
        read_at(offset, &mut copy[start..])
    };
    let mut copy = Vec::new();
    append(&mut copy, 0, HEADER_LEN)?;
    if Format::of(&copy) != Some(Format::Tiff) {
        return None;
    }
    let header = Directory::header(&copy);
    let Directory { is_big_endian, offset_len, .. } = header;
    let count_len = header.count_len();
    let entry_len = header.entry_len();
    let start = number(&copy[offset_len..2 * offset_len], is_big_endian);
    write_number(HEADER_LEN, is_big_endian, &mut copy[offset_len..2 * offset_len]);
    append(&mut copy, start, count_len)?;
    let count = number(&copy[HEADER_LEN..], is_big_endian);
    append(&mut copy, start + count_len, count.checked_mul(entry_len)?)?;
    // No page follows.
    copy.resize(copy.len() + offset_len, 0);
    for index in 0..count {
        let end = HEADER_LEN + count_len + (index + 1) * entry_len;
        let field = Directory::header(&copy).parse_entry(&copy[end - entry_len..end]);
        let len = field.len();
        if len > offset_len {
            let offset = number(field.slot, is_big_endian);
            write_number(copy.len(), is_big_endian, &mut copy[end - offset_len..end]);
            append(&mut copy, offset, len)?;
        }
    }
    Some(copy)
}
