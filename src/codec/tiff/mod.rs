//! The first picture of a TIFF. Only the strips or tiles under a region are decoded, one row of them at a time.

mod block;
mod compression;
mod directory;
mod excerpt;
mod fax;
mod lzw;
mod page;
mod predictor;
mod profile;
mod samples;
mod stack;
mod ycbcr;

use std::fmt::Display;

use directory::Directory;
pub use excerpt::TiffIndex;
use page::Page;
pub use profile::colour_space;
use stack::Stack;
use tiff::tags::Tag;

use super::converter::RowConverter;
use super::layout::{ColourModel, SampleLayout, check_band_count};
use super::still::{StillHeader, capped_product};
use super::unpack::{Run, Unpacker};
use super::{Format, ScratchNeeds, exif};
use crate::base::error::{Error, Result};
use crate::base::geometry::{Orientation, Region, Size, Span};
use crate::runtime::host::BumpAllocator;

const XMP: Tag = Tag::Unknown(700);

fn damaged(cause: impl Display) -> Error {
    Format::Tiff.damaged(cause)
}

fn unsupported(what: impl Display) -> Error {
    Format::Tiff
        .unsupported(what)
        .with_help("save it as a grey, RGB or multi-band TIFF with Deflate compression")
}

/// A file's first picture, which has one page or several.
struct TiffPicture<'a> {
    first: Page<'a>,
    stack: Stack,
    size: Size,
    layout: SampleLayout,
}

impl<'a> TiffPicture<'a> {
    fn read(file: &'a [u8]) -> Result<Self> {
        let first = Page::read(Directory::first(file)?)?;
        let stack = Stack::of(&first)?;
        let own = first.coding.samples.layout;
        let (size, bands) = match stack {
            Stack::Single => return Ok(Self { first, stack, size: first.size, layout: own }),
            Stack::Bands(pages) => (first.size, pages),
            Stack::Rows(pages) => (Size::new(pages, first.size.height), first.size.width),
        };
        check_band_count(bands)?;
        // The converter would invert only the first band.
        if own.model == ColourModel::InvertedGrey {
            return Err(unsupported("several pages to a picture, in which 0 is white"));
        }
        Ok(Self { first, stack, size, layout: SampleLayout { further: bands - 1, ..own } })
    }

    /// The planes from which a row of pixels is gathered.
    fn planes(&self) -> usize {
        if let Stack::Bands(pages) = self.stack { pages } else { self.first.planes }
    }

    fn orientation(&self) -> Orientation {
        let directory = self.first.directory;
        match directory.number(Tag::Orientation) {
            Ok(Some(number)) => Orientation::from_exif(u8::try_from(number).unwrap_or(1)),
            _ => exif::orientation(None, directory.numbers(XMP).ok().flatten().map(|xmp| xmp.bytes)),
        }
    }

    /// Checks that every block lies within the file, and gives the length of the longest with its JPEG tables.
    fn longest_block(&self) -> Result<usize> {
        let file_len = self.first.directory.file.len();
        let coding = &self.first.coding;
        let mut page = self.first;
        let mut longest = 0;
        let mut blocks = 0;
        let mut total = 0usize;
        let mut directories_len = 0;
        for number in 0..self.stack.pages() {
            if number > 0 {
                page = page.next_alike()?;
            }
            blocks += page.block_count();
            directories_len += page.directory.len();
            if blocks.max(directories_len) > file_len {
                return Err(damaged("its pages overlap"));
            }
            for index in 0..page.block_count() {
                let len = page.block(index)?.map_or(0, |block| block.data.len() + block.jpeg_tables.len());
                longest = longest.max(len);
                total = total.saturating_add(len);
            }
        }
        // Blocks may share their data, but not so that a small file takes hours to read.
        if total > 2 * file_len + capped_product([blocks, 2 * coding.plain_len(coding.size.height) + 4096]) {
            return Err(damaged("its strips or tiles overlap"));
        }
        Ok(longest)
    }
}

/// The memory of a decode that grows with the width of its region.
#[derive(Clone, Copy)]
pub struct RegionNeeds {
    /// The columns of the picture that one column of blocks covers.
    block_width: usize,
    planes: usize,
    buffer_len: usize,
    channels: usize,
}

impl RegionNeeds {
    pub fn of(self, region: Region) -> ScratchNeeds {
        let across = region.x.end.div_ceil(self.block_width) - region.x.start / self.block_width;
        ScratchNeeds {
            scratch: capped_product([self.planes, across, self.buffer_len])
                + Unpacker::bytes(region.x.len(), self.channels),
            library: capped_product([self.planes, across, size_of::<Run>()]),
        }
    }
}

pub fn read_header(file: &[u8]) -> Result<(StillHeader, RegionNeeds)> {
    let picture = TiffPicture::read(file)?;
    let TiffPicture { first: Page { coding, grid, .. }, size, layout, .. } = picture;
    let needs = coding.needs(picture.longest_block()?);
    let (block_width, planes) = match picture.stack {
        Stack::Rows(_) => (coding.size.height, grid.width),
        Stack::Single | Stack::Bands(_) => (coding.size.width, picture.planes()),
    };
    let by_region =
        RegionNeeds { block_width, planes, buffer_len: coding.buffer_len(), channels: layout.channels() };
    Ok((StillHeader { size, orientation: picture.orientation(), layout, needs }, by_region))
}

pub fn decode(file: &[u8], scratch: &mut BumpAllocator, converter: &mut RowConverter) -> Result<()> {
    let picture = TiffPicture::read(file)?;
    let Page { directory, coding, .. } = picture.first;
    let region = converter.region();
    coding.samples.read_palette(directory, converter.palette_mut())?;
    let mut unpacker = Unpacker::new(converter, picture.planes(), coding.samples.largest(), scratch);
    unpacker.fill = samples::no_data(directory);
    if let Stack::Rows(_) = picture.stack {
        return decode_pages_as_rows(picture.first, region, scratch, &mut unpacker);
    }
    let mut pages = Vec::with_capacity(picture.stack.pages());
    pages.push(picture.first);
    for number in 1..picture.stack.pages() {
        pages.push(pages[number - 1].next_alike()?);
    }
    let blocks = picture.first.blocks_under(region);
    let row_len = coding.row_len();
    for down in blocks.y.range() {
        let mut scratch = BumpAllocator(scratch.0);
        let mut top_runs = Vec::with_capacity(picture.planes() * blocks.x.len());
        for page in &pages {
            for plane in 0..page.planes {
                for across in blocks.x.range() {
                    top_runs.push(decode_block(page, [plane, down, across], region, &mut scratch)?);
                }
            }
        }
        for row in picture.first.part_in_block(region, down, blocks.x.start).y.range() {
            unpacker.push_row(coding.number(), top_runs.iter().map(|run| run.below(row * row_len)));
        }
    }
    Ok(())
}

/// Decodes a picture that has a page for each row.
fn decode_pages_as_rows(
    mut page: Page,
    region: Region,
    scratch: &mut BumpAllocator,
    unpacker: &mut Unpacker,
) -> Result<()> {
    let coding = page.coding;
    let row_len = coding.row_len();
    let in_page = Region { x: Span::new(0, page.size.width), y: region.x };
    let blocks = page.blocks_under(in_page);
    // Where rows of a block follow each other without a gap, they are one run.
    let is_dense =
        coding.size.width == page.size.width && 8 * row_len == page.size.width * coding.number().bits;
    for y in 0..region.y.end {
        if y > 0 {
            page = page.next_alike()?;
        }
        if y < region.y.start {
            continue;
        }
        let mut scratch = BumpAllocator(scratch.0);
        let mut top_runs = Vec::with_capacity(blocks.size().area());
        for down in blocks.y.range() {
            for across in blocks.x.range() {
                top_runs.push(decode_block(&page, [0, down, across], in_page, &mut scratch)?);
            }
        }
        let runs = top_runs.chunks(blocks.x.len()).zip(blocks.y.range()).flat_map(|(top_runs, down)| {
            let rows = page.part_in_block(in_page, down, 0).y;
            let joined = if is_dense { rows.len() } else { 1 };
            rows.range().step_by(joined).flat_map(move |row| {
                top_runs.iter().map(move |run| Run { len: joined * run.len, ..run.below(row * row_len) })
            })
        });
        unpacker.push_row(coding.number(), runs);
    }
    Ok(())
}

/// Decodes a block's part of `region` into scratch. The result is the region's columns in the block's top row.
fn decode_block<'a: 'b, 'b>(
    page: &Page<'a>,
    [plane, down, across]: [usize; 3],
    region: Region,
    scratch: &mut BumpAllocator<'b>,
) -> Result<Run<'b>> {
    let coding = &page.coding;
    let wanted = page.part_in_block(region, down, across);
    let buffer = scratch.take::<u8>(coding.buffer_len());
    let block = page.block(page.block_index(plane, down, across))?;
    let bytes =
        block.map(|block| coding.decode(block, wanted, BumpAllocator(scratch.0), buffer)).transpose()?;
    Ok(Run { bytes, first: wanted.x.start * coding.bands, len: wanted.x.len() * coding.bands })
}
