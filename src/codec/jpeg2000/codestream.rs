//! Reads a JPEG 2000 codestream's headers, to find its components and what the library will allocate for it.

use crate::base::error::{Error, Result};
use crate::base::geometry::Size;
use crate::base::pixel::MAX_BANDS;
use crate::codec::Format;
use crate::codec::boxes::Fields;
use crate::codec::still::capped_product;

const CAP: usize = 0xff50;
const SIZ: usize = 0xff51;
const COD: usize = 0xff52;
const COC: usize = 0xff53;
const QCD: usize = 0xff5c;
const QCC: usize = 0xff5d;
const RGN: usize = 0xff5e;
const POC: usize = 0xff5f;
const PPM: usize = 0xff60;
const PPT: usize = 0xff61;
const SOT: usize = 0xff90;
const SOD: usize = 0xff93;
const EOC: usize = 0xffd9;

const MAX_TILES: usize = 65_535;
/// The sub-bands of 32 levels.
const MAX_SUB_BANDS: usize = 97;
const MAX_CODING_PASSES: usize = 94;

/// The bytes of the library's records, each rounded up. A block's are with its nodes in the tag trees.
const TILE_COMPONENT_BYTES: usize = 1024;
const TILE_PART_BYTES: usize = 512;
const RESOLUTION_BYTES: usize = 256;
const PRECINCT_BYTES: usize = 3 * 192;
const BLOCK_BYTES: usize = 288;
const LAYER_BYTES: usize = 24;
const SEGMENT_BYTES: usize = 24;
const PACKET_BYTES: usize = 48;
/// A list that doubles has its old and its new memory at once.
const GROWTH: usize = 3;

fn damaged(cause: impl std::fmt::Display) -> Error {
    Format::Jpeg2000.damaged(cause)
}

/// One component of a picture, or one column of a palette.
#[derive(Clone, Copy)]
pub struct Component {
    pub bits: u32,
    pub is_signed: bool,
    /// How many columns and rows each sample stands for.
    pub steps: (usize, usize),
}

impl Component {
    /// A component of full size. `depth` is the byte that holds its bits and its sign.
    pub fn of_depth(depth: u8) -> Self {
        Self { bits: u32::from(depth & 0x7f) + 1, is_signed: depth >= 0x80, steps: (1, 1) }
    }
}

/// What the headers of a codestream and of its tiles say.
#[derive(Default)]
pub struct Codestream {
    pub size: Size,
    pub components: Vec<Component>,
    tile_size: Size,
    has_tile: Vec<bool>,
    /// The greatest of each count, over all the ways in which a tile's component is coded.
    resolutions: usize,
    precincts: usize,
    blocks: usize,
    layers: usize,
    has_segment_for_each_pass: bool,
    progression_changes: usize,
    /// The library's memory for tile-parts, and for packet headers that lie apart from their data.
    part_bytes: usize,
}

impl Codestream {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let malformed = || damaged("its header is malformed");
        let mut fields = Fields(bytes.strip_prefix(&[0xff, 0x4f]).ok_or_else(malformed)?);
        let mut stream = match segment(&mut fields) {
            Some((SIZ, contents)) => Self::of_sizes(contents).ok_or_else(malformed)?,
            _ => return Err(malformed()),
        };
        if stream.components.len() > MAX_BANDS {
            return Err(Format::Jpeg2000.unsupported(format_args!("more than {MAX_BANDS} bands")));
        }
        // The bytes of the file that follow the current tile-part.
        let mut after_part = None;
        loop {
            let before = fields.0.len();
            match segment(&mut fields).ok_or_else(|| damaged("it ends early"))? {
                (EOC, _) => break,
                (CAP, _) => return Err(Format::Jpeg2000.unsupported("high-throughput coding (HTJ2K)")),
                (SOT, contents) => {
                    let len = stream.note_tile_part(contents).ok_or_else(malformed)?;
                    after_part = if len == 0 { Some(2) } else { before.checked_sub(len) };
                }
                (SOD, _) => {
                    let len = after_part.take().and_then(|after| fields.0.len().checked_sub(after));
                    fields.bytes(len.ok_or_else(|| damaged("it ends early"))?);
                }
                (marker, contents) => stream.note_segment(marker, contents).ok_or_else(malformed)?,
            }
        }
        if stream.has_tile.contains(&false) {
            return Err(damaged(format_args!("it lacks some of the tiles of its {}", stream.size)));
        }
        Ok(stream)
    }

    fn of_sizes(contents: &[u8]) -> Option<Self> {
        let mut fields = Fields(contents.get(2..)?);
        let mut pair = || Some([fields.number(4)?, fields.number(4)?]);
        let (end, start, tile, tile_start) = (pair()?, pair()?, pair()?, pair()?);
        let len = |axis: usize| end[axis].checked_sub(start[axis]).filter(|&len| len > 0);
        let tiles = |axis: usize| {
            let len = end[axis].checked_sub(tile_start[axis])?;
            (tile[axis] > 0).then(|| len.div_ceil(tile[axis]))
        };
        let tiles = tiles(0)?.checked_mul(tiles(1)?).filter(|&tiles| tiles <= MAX_TILES)?;
        let count = fields.number(2)?;
        let components = Vec::from_iter(fields.0.as_chunks().0.iter().map(|&[depth, across, down]| {
            Component { steps: (across.into(), down.into()), ..Component::of_depth(depth) }
        }));
        let size = Size::new(len(1)?, len(0)?);
        (count > 0 && fields.0.len() == 3 * count).then(|| Self {
            size,
            components,
            tile_size: Size::new(tile[1].min(size.height), tile[0].min(size.width)),
            has_tile: vec![false; tiles],
            ..Self::default()
        })
    }

    /// Gives the length of the tile-part.
    fn note_tile_part(&mut self, contents: &[u8]) -> Option<usize> {
        let mut fields = Fields(contents);
        *self.has_tile.get_mut(fields.number(2)?)? = true;
        self.part_bytes += TILE_PART_BYTES;
        fields.number(4).filter(|_| contents.len() == 8)
    }

    /// The library ignores the lengths of most segments. Each must be exact, so that it finds the same ones as here.
    fn note_segment(&mut self, marker: usize, contents: &[u8]) -> Option<()> {
        match (marker, contents) {
            (COD, &[style, _, high, low, _, ref parameters @ ..]) => {
                self.layers = self.layers.max(u16::from_be_bytes([high, low]).into());
                self.note_coding(style, parameters)?;
            }
            (COC, &[_, style, ref parameters @ ..]) => self.note_coding(style, parameters)?,
            (QCD, &[style, ref steps @ ..]) | (QCC, &[_, style, ref steps @ ..]) => {
                let is_exact = match style & 31 {
                    0 => steps.len() <= MAX_SUB_BANDS,
                    1 => steps.len() == 2,
                    _ => steps.len() <= 2 * MAX_SUB_BANDS && steps.len().is_multiple_of(2),
                };
                is_exact.then_some(())?;
            }
            (RGN, [_, _, _]) => {}
            (COD | COC | QCD | QCC | RGN, _) => return None,
            (POC, _) => self.progression_changes += contents.len() / 7,
            (PPM | PPT, _) => self.part_bytes += TILE_PART_BYTES + 24 * contents.len(),
            _ => {}
        }
        Some(())
    }

    /// Counts the precincts and the blocks of a tile's component that is coded in this way.
    fn note_coding(&mut self, style: u8, parameters: &[u8]) -> Option<()> {
        let &[levels @ 0..=32, block_width @ 0..=8, block_height @ 0..=8, block_style, _, ref sizes @ ..] =
            parameters
        else {
            return None;
        };
        let resolutions = usize::from(levels) + 1;
        if sizes.len() != if style & 1 == 0 { 0 } else { resolutions } {
            return None;
        }
        let mut precincts = 0;
        let mut blocks = 0;
        for resolution in 0..resolutions {
            let precinct = sizes.get(resolution).copied().unwrap_or(0xff);
            let is_split = u8::from(resolution > 0);
            // How many cells of these powers of 2 the resolution may touch.
            let cells = |across: u8, down: u8| {
                let count = |len: usize, shift: u8| {
                    (len as u64 >> (resolutions - 1 - resolution) >> shift) as usize + 2
                };
                capped_product([count(self.tile_size.width, across), count(self.tile_size.height, down)])
            };
            precincts += cells(precinct & 15, precinct >> 4);
            let block = |side: u8, precinct: u8| (side + 2 + is_split).min(precinct);
            blocks += 3 * cells(block(block_width, precinct & 15), block(block_height, precinct >> 4));
        }
        self.resolutions = self.resolutions.max(resolutions);
        self.precincts = self.precincts.max(precincts);
        self.blocks = self.blocks.max(blocks);
        // The arithmetic coder is bypassed, or ended after each pass.
        self.has_segment_for_each_pass |= block_style & 5 != 0;
        Some(())
    }

    /// The most that the library allocates for a codestream of `len` bytes.
    pub fn library_bytes(&self, len: usize) -> usize {
        let count = self.components.len();
        let Size { height, width } = self.tile_size;
        let segments = self.layers + if self.has_segment_for_each_pass { MAX_CODING_PASSES } else { 0 };
        let block = BLOCK_BYTES + self.layers * LAYER_BYTES + segments * SEGMENT_BYTES;
        let packets = self.progression_changes + if self.progression_changes > 0 { self.layers } else { 0 };
        [
            capped_product([4, count, self.size.width, self.size.height]),
            // A tile's coefficients, and the wavelet transform's two buffers. Each may grow for a later tile.
            capped_product([if self.has_tile.len() > 1 { 20 } else { 10 }, width + 8, height + 8]),
            capped_product([GROWTH, count, self.blocks, block]),
            capped_product([GROWTH, count, self.precincts, PRECINCT_BYTES + packets * PACKET_BYTES]),
            capped_product([GROWTH, count, self.resolutions, RESOLUTION_BYTES]),
            capped_product([count, self.has_tile.len() + self.progression_changes, TILE_COMPONENT_BYTES]),
            self.part_bytes,
            // The library joins the data of one block.
            GROWTH * len.min(4 << 20),
        ]
        .iter()
        .sum()
    }
}

/// The next marker, and its contents if it has any.
fn segment<'a>(fields: &mut Fields<'a>) -> Option<(usize, &'a [u8])> {
    let marker = fields.number(2)?;
    if matches!(marker, SOD | EOC | 0xff30..=0xff3f) {
        return Some((marker, &[]));
    }
    let len = fields.number(2)?.checked_sub(2)?;
    Some((marker, fields.bytes(len)?))
}
