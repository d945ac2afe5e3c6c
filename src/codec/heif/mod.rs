//! AVIF and HEIC, which are AV1 and HEVC pictures in the same container, HEIF. The primary picture counts.
//!
//! The container, the tiles and the colours are handled here. A library decodes only a tile's planes.

mod av1;
mod bits;
mod display;
mod hevc;
mod items;
mod layer;
mod libde265;
mod marked_planes;
mod planes;
mod rgb;

use self::display::ColourCodes;
use self::items::Items;
use self::layer::Layer;
use self::rgb::{Levels, Matrix};
use super::converter::RowConverter;
use super::icc::ColourSpace;
use super::layout::{AlphaSample, ColourModel, SampleLayout};
use super::still::StillHeader;
use super::{Format, ScratchNeeds, boxes};
use crate::base::error::Result;
use crate::base::geometry::{Orientation, Region, Span};
use crate::base::pixel::Depth;
use crate::runtime::host::BumpAllocator;

/// What the `auxC` property of an alpha item says.
const ALPHA_TYPES: [&[u8]; 2] =
    [b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha\0", b"urn:mpeg:hevc:2015:auxid:1\0"];

/// The most that the lists of items, properties and tiles take for each byte of the `meta` box.
const LIST_BYTES: usize = 24;

/// A file's primary picture.
struct Picture<'a> {
    colours: Layer<'a>,
    alpha: Option<Layer<'a>>,
    /// The part of the layers that is shown.
    crop: Region,
    orientation: Orientation,
    codes: ColourCodes,
    /// `None` for grey.
    matrix: Option<Matrix>,
    layout: SampleLayout,
}

fn items(file: &[u8], format: Format) -> Result<Items<'_>> {
    match boxes::find(file, b"meta") {
        None if boxes::find(file, b"moov").is_some() => {
            Err(format.unsupported("a sequence and no still picture"))
        }
        meta => meta
            .and_then(|meta| Items::read(file, meta))
            .ok_or_else(|| format.damaged("its header is malformed")),
    }
}

impl<'a> Picture<'a> {
    fn read(format: Format, items: &'a Items) -> Result<Self> {
        let colours = Layer::read(format, items, items.primary)?;
        let is_alpha = |id: usize| {
            let kind = items.property(id, b"auxC").and_then(|contents| contents.get(4..));
            kind.is_some_and(|kind| ALPHA_TYPES.iter().any(|alpha| kind.starts_with(alpha)))
        };
        let alpha_id = items.referring(b"auxl").find(|&id| is_alpha(id));
        if alpha_id.is_none()
            && items.references(b"auxl").any(|(from, to)| to == colours.tiles[0] && is_alpha(from))
        {
            return Err(format.unsupported("a picture of alpha for each tile"));
        }
        let alpha = alpha_id.map(|id| Layer::read(format, items, id)).transpose()?;
        if alpha.as_ref().is_some_and(|alpha| alpha.size != colours.size) {
            return Err(format.unsupported("alpha of another size than the picture"));
        }
        let (crop, mut orientation) = display::crop_and_orientation(items, colours.size)
            .ok_or_else(|| format.damaged("its crop or its orientation is malformed"))?;
        if format == Format::Avif && orientation == Orientation::default() {
            orientation = display::xmp_orientation(items);
        }
        let coded = colours.coded;
        let stated =
            [items.primary, colours.tiles[0]].into_iter().find_map(|id| display::colour_codes(items, id));
        let codes = stated.unwrap_or(coded.colour);
        let matrix = coded.chroma_shifts.map(|_| {
            Matrix::of(codes, format == Format::Avif && coded.bits == 8)
                .ok_or_else(|| format.unsupported(format_args!("the matrix coefficients {}", codes.matrix)))
        });
        let layout = SampleLayout {
            model: if matrix.is_some() { ColourModel::Rgb } else { ColourModel::Grey },
            further: 0,
            alpha: match alpha_id {
                None => AlphaSample::None,
                Some(id) if items.references(b"prem").any(|pair| pair == (items.primary, id)) => {
                    AlphaSample::Premultiplied
                }
                Some(_) => AlphaSample::Straight,
            },
            depth: Depth::of_bits(coded.bits, false),
        };
        Ok(Self { colours, alpha, crop, orientation, codes, matrix: matrix.transpose()?, layout })
    }
}

pub fn read_header(file: &[u8], format: Format) -> Result<StillHeader> {
    let items = items(file, format)?;
    let Picture { colours, alpha, crop, orientation, layout, .. } = Picture::read(format, &items)?;
    let width = crop.x.len();
    let mut needs = ScratchNeeds {
        scratch: BumpAllocator::bytes::<u16>(width * layout.channels())
            + 2 * BumpAllocator::bytes::<u32>(width),
        library: 0,
    };
    for layer in [Some(colours), alpha].into_iter().flatten() {
        needs.scratch += layer.scratch_bytes();
        needs.library = needs.library.max(layer.library_bytes);
    }
    needs.library += LIST_BYTES * boxes::find(file, b"meta").map_or(0, <[u8]>::len);
    Ok(StillHeader { size: crop.size(), orientation, layout, needs })
}

pub fn colour_space(file: &[u8], format: Format) -> Result<ColourSpace<'_>> {
    let items = items(file, format)?;
    let Picture { colours, codes, .. } = Picture::read(format, &items)?;
    let profile =
        [items.primary, colours.tiles[0]].into_iter().find_map(|id| display::icc_profile(&items, id));
    Ok(match profile {
        Some(profile) => ColourSpace::Profile(profile.into()),
        None => ColourSpace::Codes { primaries: codes.primaries, transfer: codes.transfer },
    })
}

pub fn decode(
    file: &[u8],
    format: Format,
    scratch: &mut BumpAllocator,
    converter: &mut RowConverter,
) -> Result<()> {
    let items = items(file, format)?;
    let Picture { colours, alpha, crop, codes, matrix, layout, .. } = Picture::read(format, &items)?;
    let shown = converter.region();
    let moved = |span: Span, by: Span| Span::new(by.start + span.start, by.start + span.end);
    let region = Region { x: moved(shown.x, crop.x), y: moved(shown.y, crop.y) };
    let levels = Levels::new(colours.coded.bits, codes.is_full_range, layout.depth.white());
    let planes = colours.decode(region, scratch)?;
    let alpha = match alpha {
        Some(layer) => {
            let is_full_range = format == Format::Heic || layer.coded.colour.is_full_range;
            Some((layer.decode(region, scratch)?, Levels::new(layer.coded.bits, is_full_range, levels.white)))
        }
        None => None,
    };
    let channels = layout.channels();
    let row = scratch.take::<u16>(region.x.len() * channels);
    let mut chroma = [scratch.take::<u32>(region.x.len()), scratch.take(region.x.len())];
    let fill_channel = |row: &mut [u16], channel: usize, samples: &[u16], levels: Levels| {
        row.chunks_exact_mut(channels)
            .zip(samples)
            .for_each(|(into, &sample)| into[channel] = levels.grey(sample));
    };
    converter.expect_window(shown);
    for y in region.y.range() {
        if let Some(matrix) = matrix {
            for (plane, into) in planes[1..].iter().zip(&mut chroma) {
                // libavif interpolates chroma, and libheif repeats it.
                rgb::upsample(plane, region.x, y, colours.size.width, format == Format::Avif, into);
            }
            rgb::convert(matrix, levels, planes[0].row(y), [chroma[0], chroma[1]], channels, row);
        } else {
            fill_channel(row, 0, planes[0].row(y), levels);
        }
        if let Some((planes, levels)) = &alpha {
            fill_channel(row, channels - 1, planes[0].row(y), *levels);
        }
        converter.push_row(row);
    }
    Ok(())
}
