//! The first picture of a TIFF. Only the strips or tiles under a region are decoded, a few rows of them at a time.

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

use block::{BlockCoding, BlockTask};
use directory::Directory;
pub use excerpt::TiffIndex;
use page::Page;
pub use profile::colour_space;
use smallvec::SmallVec;
use stack::Stack;
use tiff::tags::Tag;

use super::converter::RowConverter;
use super::deflate::MAX_STREAMS;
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
    /// The blocks that may be held at once, however few lie side by side.
    blocks_at_once: usize,
    buffer_len: usize,
    channels: usize,
}

impl RegionNeeds {
    pub fn of(self, region: Region) -> ScratchNeeds {
        let across = region.x.end.div_ceil(self.block_width) - region.x.start / self.block_width;
        let blocks = capped_product([self.planes, across]).max(self.blocks_at_once);
        ScratchNeeds {
            scratch: capped_product([blocks, self.buffer_len])
                + Unpacker::bytes(region.x.len(), self.channels),
            library: capped_product([blocks, size_of::<Run>()]),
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
    let blocks_at_once = coding.blocks_at_once().min(picture.first.block_count() * picture.stack.pages());
    let by_region = RegionNeeds {
        block_width,
        planes,
        blocks_at_once,
        buffer_len: coding.buffer_len(),
        channels: layout.channels(),
    };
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
    let (page_planes, per_row) = (picture.first.planes, picture.planes() * blocks.x.len());
    for downs in even_parts(blocks.y, (coding.blocks_at_once() / per_row).max(1)) {
        let place_of = |number: usize| {
            let (down, plane) = (downs.start + number / per_row, number % per_row / blocks.x.len());
            (
                &pages[plane / page_planes],
                [plane % page_planes, down, blocks.x.start + number % blocks.x.len()],
            )
        };
        let top_runs =
            decode_blocks(&coding, downs.len() * per_row, place_of, region, BumpAllocator(scratch.0))?;
        for (top_runs, down) in top_runs.chunks(per_row).zip(downs.range()) {
            for row in picture.first.part_in_block(region, down, blocks.x.start).y.range() {
                unpacker.push_row(coding.number(), top_runs.iter().map(|run| run.below(row * row_len)));
            }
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
        let across = blocks.x.len();
        let place_of = |number: usize| (&page, [0, blocks.y.start + number / across, number % across]);
        let top_runs =
            decode_blocks(&coding, blocks.size().area(), place_of, in_page, BumpAllocator(scratch.0))?;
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

/// Decodes the parts of `region` in `count` blocks into scratch. `place_of` gives each one's page, plane, row and column.
/// The results are the region's columns in each block's top row.
fn decode_blocks<'a: 'b, 'b>(
    coding: &BlockCoding,
    count: usize,
    place_of: impl Fn(usize) -> (&'b Page<'a>, [usize; 3]),
    region: Region,
    mut scratch: BumpAllocator<'b>,
) -> Result<Vec<Run<'b>>> {
    let mut top_runs = Vec::with_capacity(count);
    for group in even_parts(Span::new(0, count), coding.blocks_at_once()) {
        let mut tasks = SmallVec::<[_; MAX_STREAMS]>::new();
        for (page, [plane, down, across]) in group.range().map(&place_of) {
            let wanted = page.part_in_block(region, down, across);
            let buffer = scratch.take::<u8>(coding.buffer_len());
            let stored = page.block(page.block_index(plane, down, across))?;
            tasks.push(stored.map(|stored| BlockTask { stored, wanted, buffer }));
            top_runs.push(Run {
                bytes: None,
                first: wanted.x.start * coding.bands,
                len: wanted.x.len() * coding.bands,
            });
        }
        coding.decode(&mut tasks, BumpAllocator(scratch.0))?;
        for (run, task) in top_runs[group.range()].iter_mut().zip(tasks) {
            run.bytes = task.map(BlockTask::into_rows);
        }
    }
    Ok(top_runs)
}

/// Cuts `span` into the fewest parts of up to `max_len`, whose lengths differ by 1 at most.
fn even_parts(span: Span, max_len: usize) -> impl Iterator<Item = Span> {
    let parts = span.len().div_ceil(max_len);
    let start = move |part: usize| span.start + part * span.len() / parts;
    (0..parts).map(move |part| Span::new(start(part), start(part + 1)))
}
