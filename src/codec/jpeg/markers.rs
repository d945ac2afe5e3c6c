//! Reads a JPEG's segments up to its first scan, as leniently as libjpeg does.

use std::ops::Range;

use super::definitions::{DHT, DQT, DRI, Definitions};
use super::frame::{Colour, Component, HuffmanPlace, JpegFrame, MAX_MCU_BLOCKS, Process};
use super::{cut_short, damaged};
use crate::base::error::{Error, Result, error};
use crate::base::geometry::Size;
use crate::base::pixel::KeptBands;
use crate::codec::{Coding, DecodeOptions, Header, exif, opaque_pixel_type};

pub const DAC: u8 = 0xcc;
pub const EOI: u8 = 0xd9;
pub const SOS: u8 = 0xda;
const XMP_PREFIX: &[u8] = b"http://ns.adobe.com/xap/1.0/\0";

/// Whether a segment only describes the picture: an application's, or a comment.
pub fn is_metadata(marker: u8) -> bool {
    matches!(marker, 0xe0..=0xef | 0xfe)
}

/// What comes next in a file.
pub enum NextSegment {
    /// A segment's marker, and where its contents are.
    Found(u8, Range<usize>),
    /// The end-of-image marker, at this offset.
    End(usize),
    /// The file ends ahead of the next segment, or within it.
    CutShort,
}

/// Finds the first segment or end marker at or after `offset`. Stray bytes are skipped.
pub fn find_next_segment(file: &[u8], mut offset: usize) -> NextSegment {
    loop {
        match *file.get(offset..).unwrap_or_default() {
            [0xff, EOI, ..] => return NextSegment::End(offset),
            [0xff, marker @ (0xc0..=0xcf | 0xda..=0xfe), high, low, ..] => {
                let contents = offset + 4..offset + 2 + usize::from(u16::from_be_bytes([high, low])).max(2);
                return if contents.end <= file.len() {
                    NextSegment::Found(marker, contents)
                } else {
                    NextSegment::CutShort
                };
            }
            [] => return NextSegment::CutShort,
            _ => offset += 1,
        }
    }
}

/// The next segment ahead of the first scan: its marker and where its contents are.
pub fn next_segment(file: &[u8], offset: usize) -> Result<(u8, Range<usize>)> {
    match find_next_segment(file, offset) {
        NextSegment::Found(marker, contents) => Ok((marker, contents)),
        NextSegment::End(_) => Err(damaged("it ends before any image data")),
        NextSegment::CutShort => Err(header_cut_short()),
    }
}

/// Splits a scan's header into each component's id and tables, and the three bytes that say what it holds of them.
pub fn split_scan_header(header: &[u8]) -> Result<(&[[u8; 2]], [u8; 3])> {
    match *header {
        [count, ref selectors @ .., first, last, bits] if selectors.len() == 2 * usize::from(count) => {
            Ok((selectors.as_chunks().0, [first, last, bits]))
        }
        _ => Err(damaged("its scan header has the wrong length")),
    }
}

fn header_cut_short() -> Error {
    error!(Sample, "{}, within its header", cut_short().message()).with_help("fetch the file again")
}

fn unsupported(what: impl std::fmt::Display) -> Error {
    error!(Sample, "JPEGs with {what} are not supported")
        .with_help("convert it to an ordinary 8-bit JPEG or a PNG")
}

/// What the segments ahead of the first scan have said so far.
#[derive(Default)]
struct HeaderSegments<'a> {
    /// The marker and the contents of the frame header.
    frame: Option<(u8, &'a [u8])>,
    tables: Definitions,
    jfif: bool,
    adobe_transform: Option<u8>,
    exif: Option<&'a [u8]>,
    xmp: Option<&'a [u8]>,
}

pub fn header(file: &[u8], options: DecodeOptions) -> Result<Header> {
    let mut segments = HeaderSegments::default();
    let mut offset = 2;
    let scan = loop {
        let (marker, range) = next_segment(file, offset)?;
        let contents = &file[range.clone()];
        offset = range.end;
        match (marker, contents) {
            (SOS, _) => break contents,
            (DHT | DQT | DRI, _) => segments.tables.read(file, marker, range)?,
            (DAC, _) => {}
            (0xc0..=0xcf, _) if segments.frame.is_some() => return Err(damaged("it has two frame headers")),
            (0xc0..=0xcf, _) => segments.frame = Some((marker, contents)),
            (0xe0, _) => segments.jfif |= contents.len() >= 14 && contents.starts_with(b"JFIF\0"),
            (0xe1, _) if contents.starts_with(exif::EXIF_PREFIX) => {
                segments.exif = segments.exif.or(Some(contents))
            }
            (0xe1, _) if contents.starts_with(XMP_PREFIX) => segments.xmp = Some(contents),
            (0xee, &[b'A', b'd', b'o', b'b', b'e', _, _, _, _, _, _, transform, ..]) => {
                segments.adobe_transform = Some(transform);
            }
            _ => {}
        }
    };
    let has_end = memchr::memmem::rfind(&file[offset..], &[0xff, EOI]).is_some();
    let mut frame = segments.frame(offset, has_end, options.allow_truncated)?;
    if frame.process == Process::Sequential {
        segments.read_scan(scan, &mut frame)?;
    }
    frame.colour = match (frame.colour, options.bands) {
        (Colour::Cmyk, KeptBands::All) => Colour::CmykInks,
        (Colour::Ycck, KeptBands::All) => Colour::YcckInks,
        (colour, _) => colour,
    };
    Ok(Header {
        size: frame.size,
        orientation: exif::orientation(segments.exif, segments.xmp),
        pixel: opaque_pixel_type(frame.components.len(), options.bands),
        coding: Coding::Jpeg(frame),
    })
}

impl HeaderSegments<'_> {
    fn frame(&self, scan_start: usize, has_end: bool, allow_truncated: bool) -> Result<JpegFrame> {
        let Some((marker, &[precision, h1, h0, w1, w0, count, ref list @ ..])) = self.frame else {
            return Err(damaged("it has no frame header"));
        };
        let process = match marker {
            0xc0 | 0xc1 => Process::Sequential,
            0xc2 => Process::Progressive,
            0xc9 | 0xca => Process::Arithmetic,
            _ => return Err(unsupported("lossless or hierarchical coding")),
        };
        let size = Size::new(u16::from_be_bytes([h1, h0]).into(), u16::from_be_bytes([w1, w0]).into());
        match (precision, size.height) {
            (8, 0) => return Err(unsupported("their height after the image data")),
            (8, _) => {}
            _ => return Err(unsupported(format_args!("{precision} bits a sample"))),
        }
        let (list, []) = list.as_chunks::<3>() else {
            return Err(damaged("its frame header has the wrong length"));
        };
        let has_valid_factors = |[_, factors, _]: &[u8; 3]| {
            (1..=4).contains(&(factors >> 4)) && (1..=4).contains(&(factors & 15))
        };
        if list.len() != usize::from(count) || !list.iter().all(has_valid_factors) {
            return Err(damaged("its list of components is malformed"));
        }
        let colour = match (list, self.adobe_transform) {
            ([_], _) => Colour::Grey,
            ([_, _, _], Some(0)) | ([[b'R', ..], [b'G', ..], [b'B', ..]], None) if !self.jfif => Colour::Rgb,
            ([_, _, _], _) => Colour::YCbCr,
            ([_, _, _, _], None | Some(0)) => Colour::Cmyk,
            ([_, _, _, _], _) => Colour::Ycck,
            _ => return Err(unsupported(format_args!("{count} components"))),
        };
        let component = |&[id, factors, table]: &[u8; 3]| Component {
            id,
            // A lone component is coded block by block, whatever its factors say.
            blocks: if count == 1 { (1, 1) } else { (factors >> 4, factors & 15) },
            quantisation_id: table,
            quantisation: 0,
            tables: [HuffmanPlace::Standard(0); 2],
        };
        let components: smallvec::SmallVec<[_; 4]> = list.iter().map(component).collect();
        let max_factor = |count: fn(&Component) -> usize| components.iter().map(count).max().unwrap_or(1);
        let (across, down) = (max_factor(Component::across), max_factor(Component::down));
        if components.iter().any(|component| across % component.across() + down % component.down() != 0) {
            return Err(unsupported("fractional sampling ratios"));
        }
        let mcu = Size::new(8 * down, 8 * across);
        let restart_interval = self.tables.restart_interval;
        Ok(JpegFrame {
            size,
            components,
            mcu,
            colour,
            process,
            restart_interval,
            scan_start,
            has_end,
            allow_truncated,
        })
    }

    /// Finds each component's tables, if this scan holds the whole image.
    fn read_scan(&self, scan: &[u8], frame: &mut JpegFrame) -> Result<()> {
        let (selectors, _) = split_scan_header(scan)?;
        let ids = frame.components.iter().map(|component| component.id);
        if !selectors.iter().map(|[id, _]| *id).eq(ids) || (frame.allow_truncated && !frame.has_end) {
            frame.process = Process::MultiScan;
            return Ok(());
        }
        for (component, [_, tables]) in frame.components.iter_mut().zip(selectors) {
            component.tables = [self.tables.dc(tables >> 4)?, self.tables.ac(tables & 15)?];
            component.quantisation = self.tables.quantisation(component.quantisation_id)?;
        }
        if frame.components.iter().map(|component| component.across() * component.down()).sum::<usize>()
            > MAX_MCU_BLOCKS
        {
            return Err(damaged("its sampling factors are too large"));
        }
        Ok(())
    }
}
