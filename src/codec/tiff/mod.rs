//! The first picture of a TIFF, which is decoded one row of strips or tiles at a time.

mod block;
mod directory;
mod profile;
mod samples;

pub use profile::colour_space;

use std::fmt::Display;

use block::BlockCoding;
use directory::{Directory, TagValues};
use samples::{Photometric, PixelSamples};
use tiff::tags::Tag;

use super::converter::RowConverter;
use super::layout::{AlphaSample, ColourModel, SampleLayout};
use super::still::{StillHeader, capped_product};
use super::{Format, exif};
use crate::base::error::{Error, Result};
use crate::base::geometry::{Orientation, Size};
use crate::base::pixel::Depth;
use crate::runtime::host::BumpAllocator;

const XMP: Tag = Tag::Unknown(700);

/// The pixels by which tiles may reach beyond a picture, however small it is.
const MAX_TILE_OVERHANG: usize = 32 << 20;

fn damaged(cause: impl Display) -> Error {
    Format::Tiff.damaged(cause)
}

fn unsupported(what: impl Display) -> Error {
    Format::Tiff.unsupported(what)
}

/// A picture as a grid of blocks, with a grid for each band where those lie in separate planes.
struct TiffPicture<'a> {
    file: &'a [u8],
    directory: Directory<'a>,
    size: Size,
    samples: PixelSamples,
    coding: BlockCoding<'a>,
    /// The blocks down and across.
    grid: Size,
    planes: usize,
    /// Where each block's data begins in the file.
    offsets: TagValues<'a>,
    /// The stated length of each block.
    lengths: TagValues<'a>,
}

impl<'a> TiffPicture<'a> {
    fn read(file: &'a [u8]) -> Result<Self> {
        let directory = Directory::first(file)?;
        let size = Size::new(directory.positive(Tag::ImageLength)?, directory.positive(Tag::ImageWidth)?);
        let samples = PixelSamples::read(directory)?;
        let block = if directory.number(Tag::TileWidth)?.is_some() {
            Size::new(directory.positive(Tag::TileLength)?, directory.positive(Tag::TileWidth)?)
        } else {
            let rows = directory.number(Tag::RowsPerStrip)?.filter(|&rows| rows > 0);
            Size::new(rows.map_or(size.height, |rows| rows.min(size.height)), size.width)
        };
        let grid = Size::new(size.height.div_ceil(block.height), size.width.div_ceil(block.width));
        if capped_product([grid.width, block.width, size.height])
            > capped_product([4, size.height, size.width]) + MAX_TILE_OVERHANG
        {
            return Err(damaged(format_args!(
                "its tiles of {block} are far larger than its picture of {size}"
            )));
        }
        let planes = if directory.number(Tag::PlanarConfiguration)? == Some(2) { samples.count } else { 1 };
        let coding = BlockCoding::read(directory, samples, block, samples.count / planes)?;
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
        Ok(Self { file, directory, size, samples, coding, grid, planes, offsets, lengths })
    }

    /// A block's stored bytes, and the size of its part within the picture.
    fn block(&self, index: usize) -> Result<(&'a [u8], Size)> {
        let (down, across) = (index / self.grid.width % self.grid.height, index % self.grid.width);
        let Size { height, width } = self.coding.size;
        let part = Size::new(
            height.min(self.size.height - down * height),
            width.min(self.size.width - across * width),
        );
        let offset = self.offsets.get(index);
        let stated = self.lengths.get(index);
        if offset == 0 {
            return Err(unsupported("strips or tiles that are left out (sparse files)"));
        }
        let len = self.coding.stored_len(stated, part.height);
        let data = self.file.get(offset..).and_then(|rest| rest.get(..len));
        Ok((data.ok_or_else(|| damaged("a strip or tile lies beyond its end"))?, part))
    }

    /// The bytes of a decoded block.
    fn block_len(&self) -> usize {
        capped_product([self.coding.size.height.min(self.size.height), self.coding.row_len()])
    }

    fn orientation(&self) -> Orientation {
        match self.directory.number(Tag::Orientation) {
            Ok(Some(number)) => Orientation::from_exif(u8::try_from(number).unwrap_or(1)),
            _ => exif::orientation(None, self.directory.numbers(XMP).ok().flatten().map(|xmp| xmp.bytes)),
        }
    }
}

pub fn read_header(file: &[u8]) -> Result<StillHeader> {
    let picture = TiffPicture::read(file)?;
    let blocks = picture.offsets.count();
    let mut longest = 0;
    let mut total = 0usize;
    for index in 0..blocks {
        let len = picture.block(index)?.0.len();
        longest = longest.max(len);
        total = total.saturating_add(len + picture.coding.jpeg_tables.len());
    }
    // Blocks may share their data, but not so that a small file takes hours to read.
    if total > 2 * file.len() + capped_product([blocks, 2 * picture.block_len() + 4096]) {
        return Err(damaged("its strips or tiles overlap"));
    }
    let mut needs = picture.coding.needs(longest);
    needs.scratch +=
        BumpAllocator::bytes::<u8>(capped_product([picture.planes, picture.grid.width, picture.block_len()]))
            + BumpAllocator::bytes::<u8>(picture.size.width * picture.samples.count);
    let PixelSamples { photometric, alpha, count, .. } = picture.samples;
    let model = match photometric {
        Photometric::BlackIsZero => ColourModel::Grey,
        Photometric::WhiteIsZero => ColourModel::InvertedGrey,
        Photometric::Palette => ColourModel::Indexed { has_alpha: false },
        Photometric::Rgb | Photometric::YCbCr => ColourModel::Rgb,
        Photometric::Cmyk => ColourModel::Cmyk,
    };
    let further = count - model.samples() - usize::from(alpha != AlphaSample::None);
    let layout = SampleLayout { model, further, alpha, depth: Depth::U8 };
    Ok(StillHeader { size: picture.size, orientation: picture.orientation(), layout, needs })
}

pub fn decode(file: &[u8], scratch: &mut BumpAllocator, converter: &mut RowConverter) -> Result<()> {
    let picture = TiffPicture::read(file)?;
    let TiffPicture { size, samples, ref coding, grid, planes, .. } = picture;
    *converter.palette_mut() = samples.palette(picture.directory)?;
    let block_len = picture.block_len();
    let row_len = coding.row_len();
    let blocks = scratch.take::<u8>(planes * grid.width * block_len);
    let levels = scratch.take::<u8>(size.width * samples.count);
    for down in 0..grid.height {
        let rows = coding.size.height.min(size.height - down * coding.size.height);
        for (index, into) in blocks.chunks_exact_mut(block_len).enumerate() {
            let (plane, across) = (index / grid.width, index % grid.width);
            let (data, part) = picture.block(plane * grid.area() + down * grid.width + across)?;
            coding.decode(data, part, &mut BumpAllocator(scratch.0), &mut into[..rows * row_len])?;
        }
        for row in 0..rows {
            for (plane, blocks) in blocks.chunks_exact(grid.width * block_len).enumerate() {
                let block_columns = levels.chunks_mut(coding.size.width * samples.count);
                for (block, into) in blocks.chunks_exact(block_len).zip(block_columns) {
                    let from = &block[row * row_len..][..row_len];
                    match planes {
                        1 => samples.to_levels(from, into.iter_mut())?,
                        _ => samples.to_levels(from, into[plane..].iter_mut().step_by(planes))?,
                    }
                }
            }
            converter.push_row(levels);
        }
    }
    Ok(())
}
