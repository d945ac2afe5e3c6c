//! The colours or the alpha of a HEIF picture: one coded item, or a grid of them.

use std::borrow::Cow;

use super::av1;
use super::hevc::HevcUnits;
use super::items::{Items, MAX_ITEMS};
use super::libde265::Libde265;
use super::planes::{CodedPicture, PlaneWindow};
use crate::base::error::Result;
use crate::base::geometry::{Region, Size, Span};
use crate::codec::Format;
use crate::codec::boxes::Fields;
use crate::runtime::host::BumpAllocator;

/// The properties that are followed, or that do not change the pixels.
const KNOWN_PROPERTIES: &[&[u8; 4]] = &[
    b"a1lx", b"amve", b"auxC", b"av1C", b"cclv", b"clap", b"clli", b"colr", b"hvcC", b"imir", b"irot",
    b"ispe", b"mdcv", b"pasp", b"pixi", b"rloc",
];

/// The most bytes of an item in several pieces that are joined in order to read its header.
const MAX_JOINED_BYTES: usize = 2 << 20;

/// Tiles may share their data, up to this many bytes in all. That bounds the time for a small file.
const MAX_REPEATED_BYTES: usize = 16 << 20;

/// HEVC's encoders may pad a picture by less than this, and leave it to the container to crop that.
const MAX_PADDING: usize = 64;

/// An image item and its tiles. An item that is no grid is its own only tile.
pub struct Layer<'a> {
    format: Format,
    items: &'a Items<'a>,
    pub size: Size,
    /// The items' ids, row by row.
    pub tiles: Vec<usize>,
    columns: usize,
    tile_size: Size,
    /// What all the tiles' bitstreams say.
    pub coded: CodedPicture,
    /// The most that decoding a tile allocates.
    pub library_bytes: usize,
}

impl<'a> Layer<'a> {
    /// Reads the item `id`, and checks the sizes in the container against those in each tile's bitstream.
    pub fn read(format: Format, items: &'a Items<'a>, id: usize) -> Result<Self> {
        let size = stated_size(format, items, id)?;
        let (tiles, columns) = match items.kind(id) {
            Some(b"grid") => grid(items, id, size).ok_or_else(|| format.damaged("its grid is malformed"))?,
            _ => (vec![id], 1),
        };
        let data_len =
            |&tile: &usize| items.data(tile).iter().flatten().map(|piece| piece.len()).sum::<usize>();
        if tiles.iter().map(data_len).sum::<usize>() > items.file_len + MAX_REPEATED_BYTES {
            return Err(format.damaged("its tiles have far more data than the file"));
        }
        let tile_size = stated_size(format, items, tiles[0])?;
        let (coded, mut library_bytes) = inspect(format, items, tiles[0])?;
        let padding = if items.kind(tiles[0]) == Some(b"hvc1") { MAX_PADDING } else { 1 };
        let fits = |stated: usize, coded: usize| (stated..stated + padding).contains(&coded);
        if !fits(tile_size.width, coded.size.width) || !fits(tile_size.height, coded.size.height) {
            return Err(
                format.damaged(format_args!("its header says {tile_size}, and its picture {}", coded.size))
            );
        }
        for &tile in &tiles[1..] {
            let (other, bytes) = inspect(format, items, tile)?;
            if other != coded || stated_size(format, items, tile)? != tile_size {
                return Err(format.damaged("its tiles differ in their sizes or colours"));
            }
            library_bytes = library_bytes.max(bytes);
        }
        let rows = tiles.len() / columns;
        let (across, down) = coded.chroma_shifts.unwrap_or_default();
        let covers = |len: usize, tile: usize, count: usize, shift: usize| {
            len.div_ceil(tile) == count && (count == 1 || tile.is_multiple_of(1 << shift))
        };
        if !covers(size.width, tile_size.width, columns, across)
            || !covers(size.height, tile_size.height, rows, down)
        {
            return Err(format.damaged(format_args!(
                "its header says {size}, and it has {rows} by {columns} tiles of {tile_size}"
            )));
        }
        Ok(Self { format, items, size, tiles, columns, tile_size, coded, library_bytes })
    }

    /// The most scratch that [`Layer::decode`] takes.
    pub fn scratch_bytes(&self) -> usize {
        self.coded.plane_shifts().map(|shifts| PlaneWindow::bytes(self.size, shifts)).sum()
    }

    /// Decodes the tiles that `region` needs, and gives that part of each plane.
    pub fn decode<'s>(
        &self,
        region: Region,
        scratch: &mut BumpAllocator<'s>,
    ) -> Result<Vec<PlaneWindow<'s>>> {
        let mut planes = Vec::from_iter(
            self.coded.plane_shifts().map(|shifts| PlaneWindow::new(region, self.size, shifts, scratch)),
        );
        for (index, &id) in self.tiles.iter().enumerate() {
            let span = |position: usize, len: usize| Span::new(position * len, (position + 1) * len);
            let place = Region {
                x: span(index % self.columns, self.tile_size.width),
                y: span(index / self.columns, self.tile_size.height),
            };
            if !planes.iter().any(|plane| plane.needs_tile(place)) {
                continue;
            }
            let data = data(self.format, self.items, id)?;
            if self.items.kind(id) == Some(b"hvc1") {
                let units = HevcUnits::read(self.items.property(id, b"hvcC"), &data)?;
                Libde265::get()?.decode(&units, &mut |index, plane| planes[index].paste(place, &plane))?;
            } else {
                av1::decode(&data, self.coded, &mut |index, plane| planes[index].paste(place, &plane))?;
            }
        }
        Ok(planes)
    }
}

/// An item's size by its `ispe` property. An item that cannot be shown here is an error.
fn stated_size(format: Format, items: &Items, id: usize) -> Result<Size> {
    let is_known = |name, contents: &[u8]| {
        // These choose the first operating point, and its last layer, as the decoder does anyway.
        KNOWN_PROPERTIES.contains(&name)
            || matches!((name, contents), (b"a1op", [0]) | (b"lsel", [0xff, 0xff]))
    };
    if let Some(property) =
        items.properties(id).find(|found| found.is_essential && !is_known(found.name, found.contents))
    {
        return Err(format.unsupported(format_args!("the property `{}`", property.name.escape_ascii())));
    }
    let size = items.property(id, b"ispe").and_then(|contents| {
        let mut fields = Fields(contents.get(4..)?);
        let width = fields.number(4)?;
        Some(Size::new(fields.number(4)?, width))
    });
    size.filter(|size| size.width > 0 && size.height > 0)
        .ok_or_else(|| format.damaged("its picture has no size"))
}

/// The tiles of a grid of this `size`, and how many are in a row.
fn grid(items: &Items, id: usize, size: Size) -> Option<(Vec<usize>, usize)> {
    let mut fields = Fields(items.data(id)?.first()?);
    let side_len = if fields.number(2)? & 1 == 0 { 2 } else { 4 };
    let (rows, columns) = (fields.number(1)? + 1, fields.number(1)? + 1);
    let sides = (fields.number(side_len)?, fields.number(side_len)?);
    let tiles = items.references(b"dimg").filter(|&(from, _)| from == id).map(|(_, tile)| tile);
    let tiles = Vec::from_iter(tiles.take(MAX_ITEMS));
    (tiles.len() == rows * columns && sides == (size.width, size.height)).then_some((tiles, columns))
}

fn data<'a>(format: Format, items: &Items<'a>, id: usize) -> Result<Cow<'a, [u8]>> {
    match items.data(id).ok_or_else(|| format.damaged("its picture's data is missing"))?[..] {
        [whole] => Ok(whole.into()),
        ref pieces if pieces.iter().map(|piece| piece.len()).sum::<usize>() <= MAX_JOINED_BYTES => {
            Ok(pieces.concat().into())
        }
        _ => Err(format.unsupported("a large picture that is stored in several pieces")),
    }
}

/// What a tile's bitstream says, and the most that decoding it allocates.
fn inspect(format: Format, items: &Items, id: usize) -> Result<(CodedPicture, usize)> {
    let kind = items.kind(id).ok_or_else(|| format.damaged("its picture is missing"))?;
    if !matches!(kind, b"av01" | b"hvc1") {
        return Err(format.unsupported(format_args!("a picture of the type `{}`", kind.escape_ascii())));
    }
    let data = data(format, items, id)?;
    let (coded, bytes) = if kind == b"av01" {
        av1::inspect(&data)?
    } else {
        Libde265::get()?;
        HevcUnits::read(items.property(id, b"hvcC"), &data)?.inspect()?
    };
    Ok((coded, bytes + data.len()))
}
