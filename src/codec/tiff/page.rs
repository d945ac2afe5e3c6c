//! One page of a TIFF: a grid of strips or tiles, with a grid for each band where those lie in separate planes.

use tiff::tags::Tag;

use super::block::{BlockCoding, StoredBlock};
use super::directory::{Directory, TagValues};
use super::samples::PixelSamples;
use super::{damaged, unsupported};
use crate::base::error::Result;
use crate::base::geometry::{Region, Size, Span};
use crate::codec::still::capped_product;

const IMAGE_DEPTH: Tag = Tag::Unknown(32997);

/// The pixels by which tiles may reach beyond a picture, however small it is.
const MAX_TILE_OVERHANG: usize = 32 << 20;

#[derive(Clone, Copy)]
pub struct Page<'a> {
    pub directory: Directory<'a>,
    pub size: Size,
    pub coding: BlockCoding,
    /// The blocks down and across.
    pub grid: Size,
    pub planes: usize,
    /// Where each block's data begins in the file.
    pub offsets: TagValues<'a>,
    /// The stated length of each block.
    pub lengths: TagValues<'a>,
    jpeg_tables: &'a [u8],
}

impl<'a> Page<'a> {
    pub fn read(directory: Directory<'a>) -> Result<Self> {
        let size = Size::new(directory.positive(Tag::ImageLength)?, directory.positive(Tag::ImageWidth)?);
        let samples = PixelSamples::read(directory)?;
        if directory.number(IMAGE_DEPTH)?.is_some_and(|slices| slices > 1) {
            return Err(unsupported("a volume in place of a picture").with_help("save each slice as a file"));
        }
        let block = if directory.number(Tag::TileWidth)?.is_some() {
            Size::new(directory.positive(Tag::TileLength)?, directory.positive(Tag::TileWidth)?)
        } else {
            let rows = directory.number(Tag::RowsPerStrip)?.filter(|&rows| rows > 0);
            Size::new(rows.map_or(size.height, |rows| rows.min(size.height)), size.width)
        };
        let grid = Size::new(size.height.div_ceil(block.height), size.width.div_ceil(block.width));
        if capped_product([grid.width, block.width, grid.height, block.height])
            > capped_product([4, size.height, size.width]) + MAX_TILE_OVERHANG
        {
            return Err(damaged(format_args!(
                "its tiles of {block} are far larger than its picture of {size}"
            )));
        }
        let bands = samples.layout.channels();
        let planes = if directory.number(Tag::PlanarConfiguration)? == Some(2) { bands } else { 1 };
        let coding = BlockCoding::read(directory, samples, block, bands / planes)?;
        // Old files have their tiles in the fields for strips.
        let per_block_values = |of_tiles, of_strips| {
            let numbers = directory.numbers(of_tiles)?.or(directory.numbers(of_strips)?);
            let numbers = numbers
                .filter(|numbers| numbers.count() == capped_product([grid.height, grid.width, planes]));
            numbers.ok_or_else(|| {
                damaged(format_args!("its strips or tiles do not make up its picture of {size}"))
            })
        };
        let offsets = per_block_values(Tag::TileOffsets, Tag::StripOffsets)?;
        let lengths = per_block_values(Tag::TileByteCounts, Tag::StripByteCounts)?;
        // The tables stand between markers for the start and the end of an image.
        let tables = directory.numbers(Tag::JPEGTables)?.map_or(&[][..], |tables| tables.bytes);
        let jpeg_tables = tables.get(2..tables.len().saturating_sub(2)).unwrap_or_default();
        Ok(Self { directory, size, coding, grid, planes, offsets, lengths, jpeg_tables })
    }

    /// The page after this one, which has to be like it.
    pub fn next_alike(&self) -> Result<Self> {
        let directory = self.directory.next()?;
        let next =
            Self::read(directory.ok_or_else(|| damaged("it has fewer pages than its description says"))?)?;
        if next.size != self.size || next.coding != self.coding {
            return Err(unsupported("pages that make up one picture and differ in size, depth or coding"));
        }
        Ok(next)
    }

    pub fn block_count(&self) -> usize {
        self.offsets.count()
    }

    pub fn block_index(&self, plane: usize, down: usize, across: usize) -> usize {
        (plane * self.grid.height + down) * self.grid.width + across
    }

    /// Where a block's stored bytes begin, and their length. `None` is a block that a sparse file leaves out.
    pub fn block_place(&self, index: usize) -> Result<Option<(usize, usize)>> {
        let height = self.coding.size.height;
        let rows = height.min(self.size.height - index / self.grid.width % self.grid.height * height);
        match (self.offsets.get(index), self.lengths.get(index)) {
            (0, 0) => Ok(None),
            (0, _) => Err(damaged("a strip or tile has no place in it")),
            (offset, stated) => Ok(Some((offset, self.coding.stored_len(stated, rows)))),
        }
    }

    pub fn block(&self, index: usize) -> Result<Option<StoredBlock<'a>>> {
        let Some((offset, len)) = self.block_place(index)? else { return Ok(None) };
        let data = self.directory.file.get(offset..).and_then(|rest| rest.get(..len));
        let data = data.ok_or_else(|| damaged("a strip or tile lies beyond its end"))?;
        Ok(Some(StoredBlock { data, jpeg_tables: self.jpeg_tables }))
    }

    /// The part of the grid under a `region` of pixels.
    pub fn blocks_under(&self, region: Region) -> Region {
        let cover = |pixels: Span, len: usize| Span::new(pixels.start / len, pixels.end.div_ceil(len));
        Region { x: cover(region.x, self.coding.size.width), y: cover(region.y, self.coding.size.height) }
    }

    /// The part of `region` that lies in a block, counted from the block's corner.
    pub fn part_in_block(&self, region: Region, down: usize, across: usize) -> Region {
        let part = |pixels: Span, index: usize, len: usize| {
            Span::new(pixels.start.saturating_sub(index * len), (pixels.end - index * len).min(len))
        };
        let Size { height, width } = self.coding.size;
        Region { x: part(region.x, across, width), y: part(region.y, down, height) }
    }
}
