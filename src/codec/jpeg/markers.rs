//! Reads a JPEG's segments up to its first scan, as leniently as libjpeg does.

use std::ops::Range;

use super::frame::{Colour, Component, HuffmanPlace, JpegFrame, MAX_MCU_BLOCKS, Process};
use super::{cut_short, damaged, standard};
use crate::base::error::{Error, Result, error};
use crate::base::geometry::Size;
use crate::codec::{Coding, DecodeOptions, Header, exif};

const DHT: u8 = 0xc4;
const DAC: u8 = 0xcc;
pub const EOI: u8 = 0xd9;
pub const SOS: u8 = 0xda;
const DQT: u8 = 0xdb;
const DRI: u8 = 0xdd;
const XMP_PREFIX: &[u8] = b"http://ns.adobe.com/xap/1.0/\0";

/// Whether a segment only describes the picture: an application's, or a comment.
pub fn is_metadata(marker: u8) -> bool {
    matches!(marker, 0xe0..=0xef | 0xfe)
}

/// The first segment at or after `offset`: its marker and where its contents are. Stray bytes are skipped.
pub fn next_segment(file: &[u8], mut offset: usize) -> Result<(u8, Range<usize>)> {
    loop {
        match *file.get(offset..).unwrap_or_default() {
            [0xff, EOI, ..] => return Err(damaged("it ends before any image data")),
            [0xff, marker @ (0xc0..=0xcf | 0xda..=0xfe), high, low, ..] => {
                let contents = offset + 4..offset + 2 + usize::from(u16::from_be_bytes([high, low])).max(2);
                return if contents.end <= file.len() {
                    Ok((marker, contents))
                } else {
                    Err(header_cut_short())
                };
            }
            [] => return Err(header_cut_short()),
            _ => offset += 1,
        }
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
    /// The file offset of each quantisation table, by id.
    quantisation: [Option<usize>; 4],
    /// The Huffman tables, by class (0 for DC) and id.
    huffman: [[Option<HuffmanPlace>; 4]; 2],
    restart_interval: usize,
    jfif: bool,
    adobe_transform: Option<u8>,
    exif: Option<&'a [u8]>,
    xmp: Option<&'a [u8]>,
}

pub fn header(file: &[u8], options: DecodeOptions) -> Result<Header> {
    let mut segments = HeaderSegments::default();
    for (class, id, offset) in standard::TABLES {
        segments.huffman[class][id] = Some(HuffmanPlace::Standard(offset));
    }
    let mut offset = 2;
    let scan = loop {
        let (marker, range) = next_segment(file, offset)?;
        let contents = &file[range.clone()];
        offset = range.end;
        match (marker, contents) {
            (SOS, _) => break contents,
            (DQT, _) => segments.read_quantisation(file, range)?,
            (DHT, _) => segments.read_huffman(file, range)?,
            (DRI, &[high, low]) => segments.restart_interval = u16::from_be_bytes([high, low]).into(),
            (DRI, _) => return Err(damaged("its restart interval has the wrong length")),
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
    let mut frame = segments.frame(offset, memchr::memmem::rfind(&file[offset..], &[0xff, EOI]).is_some())?;
    if frame.process == Process::Sequential {
        segments.read_scan(scan, &mut frame)?;
    }
    if options.allow_truncated && !frame.has_end {
        frame.process = Process::Salvage;
    }
    Ok(Header {
        size: frame.size,
        orientation: exif::orientation(segments.exif, segments.xmp),
        coding: Coding::Jpeg(frame),
    })
}

impl HeaderSegments<'_> {
    fn read_quantisation(&mut self, file: &[u8], mut rest: Range<usize>) -> Result<()> {
        while !rest.is_empty() {
            let (precision, id) = (file[rest.start] >> 4, usize::from(file[rest.start] & 15));
            let len = if precision == 0 { 65 } else { 129 };
            let slot = self.quantisation.get_mut(id).filter(|_| len <= rest.len());
            *slot.ok_or_else(|| damaged("a quantisation table is malformed"))? = Some(rest.start);
            rest.start += len;
        }
        Ok(())
    }

    fn read_huffman(&mut self, file: &[u8], mut rest: Range<usize>) -> Result<()> {
        while rest.len() > 16 {
            let (class, id) = (usize::from(file[rest.start] >> 4), usize::from(file[rest.start] & 15));
            let symbols: usize = file[rest.start + 1..][..16].iter().map(|&count| usize::from(count)).sum();
            if class > 1 || id > 3 || symbols > 256 || 17 + symbols > rest.len() {
                return Err(damaged("a Huffman table is malformed"));
            }
            self.huffman[class][id] = Some(HuffmanPlace::File(rest.start + 1));
            rest.start += 17 + symbols;
        }
        Ok(())
    }

    fn frame(&self, scan_start: usize, has_end: bool) -> Result<JpegFrame> {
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
            quantisation: self.quantisation.get(usize::from(table)).copied().flatten().unwrap_or(0),
            tables: [HuffmanPlace::Standard(0); 2],
        };
        let components: smallvec::SmallVec<[_; 4]> = list.iter().map(component).collect();
        let max_factor = |count: fn(&Component) -> usize| components.iter().map(count).max().unwrap_or(1);
        let (across, down) = (max_factor(Component::across), max_factor(Component::down));
        if components.iter().any(|component| across % component.across() + down % component.down() != 0) {
            return Err(unsupported("fractional sampling ratios"));
        }
        let mcu = Size::new(8 * down, 8 * across);
        let restart_interval = self.restart_interval;
        Ok(JpegFrame { size, components, mcu, colour, process, restart_interval, scan_start, has_end })
    }

    /// Finds each component's tables, if this scan holds the whole image.
    fn read_scan(&self, scan: &[u8], frame: &mut JpegFrame) -> Result<()> {
        let Some((&count, rest)) =
            scan.split_first().filter(|(count, rest)| rest.len() == 2 * usize::from(**count) + 3)
        else {
            return Err(damaged("its scan header has the wrong length"));
        };
        let (selectors, _) = rest[..2 * usize::from(count)].as_chunks::<2>();
        if !selectors
            .iter()
            .map(|selector| selector[0])
            .eq(frame.components.iter().map(|component| component.id))
        {
            frame.process = Process::Scans;
            return Ok(());
        }
        for (component, [_, tables]) in frame.components.iter_mut().zip(selectors) {
            let table = |class: usize, id: u8| self.huffman[class].get(usize::from(id)).copied().flatten();
            let (Some(dc), Some(ac), 1..) =
                (table(0, tables >> 4), table(1, tables & 15), component.quantisation)
            else {
                return Err(damaged("a component uses a table that the file lacks"));
            };
            component.tables = [dc, ac];
        }
        if frame.components.iter().map(|component| component.across() * component.down()).sum::<usize>()
            > MAX_MCU_BLOCKS
        {
            return Err(damaged("its sampling factors are too large"));
        }
        Ok(())
    }
}
