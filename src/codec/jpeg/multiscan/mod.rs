//! Decodes one region of a progressive JPEG, or of a sequential one with several scans.
//!
//! The bits that a block takes in a scan depend only on which of its coefficients are not zero so far. So a block
//! outside the region is skimmed: it keeps a mask of those, and its DC. Every scan is read to its end, because damage
//! that leaves all codes valid shows only there.

mod ac;
mod dc;
mod masks;
mod script;
mod smoothing;
mod store;
mod walk;

use smallvec::SmallVec;
pub use store::Coefficients;

use self::script::{ScanCoverage, ScanHeader, ScanKind};
use self::store::ComponentStore;
use self::walk::{ScanFault, ScanInput, is_filler};
use super::definitions::{DHT, DQT, DRI, Definitions};
use super::frame::{JpegFrame, divisors_at};
use super::huffman::{BitReader, HuffmanTable};
use super::idct::{self, Block};
use super::markers::{DAC, EOI, NextSegment, SOS, find_next_segment, is_metadata};
use super::planes::{ComponentPlane, PlaneConverter};
use super::{cut_short, damaged};
use crate::base::error::{Result, error};
use crate::base::geometry::Region;
use crate::runtime::host::BumpAllocator;

/// Each scan costs a pass over the picture, however few bytes it has. Encoders write about ten.
const MAX_SCANS: usize = 500;

/// A DC and an AC table for each component of a scan.
const SCAN_TABLES: usize = 8;

/// The marker of a segment that repeats the picture's height.
const DNL: u8 = 0xdc;

/// Each component's quantisation table, in zigzag order.
pub type Divisors = [[u16; 64]; 4];

/// The scratch that [`decode`] takes. [`read_blocks`] takes less.
pub(super) fn scratch_bytes(frame: &JpegFrame, file_len: usize, region: Region) -> usize {
    let mcus = frame.mcus_of(region);
    BumpAllocator::bytes::<Coefficients>(frame.block_count(mcus))
        + BumpAllocator::bytes::<u8>(file_len + BitReader::PADDING)
        + BumpAllocator::bytes::<HuffmanTable>(SCAN_TABLES)
        + ComponentStore::bytes(frame)
        + ComponentPlane::bytes(frame, mcus)
}

pub(super) fn decode(
    frame: &JpegFrame,
    file: &[u8],
    region: Region,
    scratch: &mut BumpAllocator,
    converter: &mut PlaneConverter,
) -> Result<()> {
    let mcus = frame.mcus_of(region);
    let blocks = scratch.take(frame.block_count(mcus));
    let divisors = read_blocks(frame, file, mcus, blocks, scratch)?.map(Block::from_stream_order);
    let mut planes: SmallVec<[_; 4]> =
        frame.components.iter().map(|component| ComponentPlane::for_mcus(component, mcus, scratch)).collect();
    let transform = idct::fastest();
    let mut block = Block::ZERO;
    for row in mcus.y.range() {
        let mut rest = &*blocks;
        for ((component, plane), divisors) in frame.components.iter().zip(&mut planes).zip(&divisors) {
            let size = component.blocks_of(mcus).size();
            let (own, later) = rest.split_at(size.area());
            rest = later;
            let lines = own.chunks_exact(size.width).skip((row - mcus.y.start) * component.down());
            for (line, y) in lines.zip(0..component.down()) {
                let samples = &mut plane.samples[8 * (row % 2 * component.down() + y) * plane.size.width..];
                for (x, coefficients) in line.iter().enumerate() {
                    block.0[..64].copy_from_slice(coefficients);
                    transform(&mut block, divisors, &mut samples[8 * x..], plane.size.width);
                }
            }
        }
        converter.convert_mcu_row(&planes, mcus, row);
    }
    Ok(())
}

/// Reads all scans. `blocks` gets the coefficients under `mcus`: each component's blocks in turn, line by line.
pub fn read_blocks(
    frame: &JpegFrame,
    file: &[u8],
    mcus: Region,
    blocks: &mut [Coefficients],
    scratch: &mut BumpAllocator,
) -> Result<Divisors> {
    let mut reader = FileReader {
        frame,
        input: ScanInput { file, offset: 2, buffer: scratch.take(file.len() + BitReader::PADDING) },
        definitions: Definitions::default(),
        tables: scratch.take(SCAN_TABLES),
        stores: ComponentStore::for_frame(frame, mcus, blocks, scratch),
        coverage: ScanCoverage::default(),
        divisors: [[0; 64]; 4],
    };
    let (is_whole, rows_read) = match reader.read_scans()? {
        // A progressive file may leave out its last scans.
        Ending::Marker => (reader.coverage.has_begun(frame), usize::MAX),
        Ending::CutShort { rows_read } => (false, rows_read),
    };
    if !is_whole && !frame.allow_truncated {
        return Err(cut_short());
    }
    for store in &mut reader.stores {
        store.copy_dc_to_blocks();
    }
    smoothing::estimate_missing(frame, &reader.coverage, rows_read, &reader.divisors, &mut reader.stores);
    Ok(reader.divisors)
}

/// How a file ends.
#[derive(Clone, Copy)]
enum Ending {
    /// With an end marker, after a whole scan.
    Marker,
    /// Within a scan, or with no end marker. The last scan has reached this many rows of the frame's MCUs, or `usize::MAX` for all.
    CutShort { rows_read: usize },
}

/// Reads a file's segments and scans in turn.
struct FileReader<'a> {
    frame: &'a JpegFrame,
    input: ScanInput<'a>,
    definitions: Definitions,
    tables: &'a mut [HuffmanTable],
    stores: SmallVec<[ComponentStore<'a>; 4]>,
    coverage: ScanCoverage,
    divisors: Divisors,
}

impl FileReader<'_> {
    fn read_scans(&mut self) -> Result<Ending> {
        let file = self.input.file;
        loop {
            let is_in_header = self.coverage.scans == 0;
            let (marker, start, contents) = match find_next_segment(file, self.input.offset) {
                NextSegment::Found(marker, contents) => (marker, contents.start - 4, contents),
                NextSegment::End(start) => (EOI, start, start..start),
                NextSegment::CutShort => return Ok(Ending::CutShort { rows_read: usize::MAX }),
            };
            if !is_in_header && !is_stray_but_harmless(&file[self.input.offset..start]) {
                return Err(damaged("it has data that belongs to no scan"));
            }
            self.input.offset = contents.end;
            match marker {
                EOI => return Ok(Ending::Marker),
                DHT | DQT | DRI => self.definitions.read(file, marker, contents)?,
                SOS => {
                    if let Some(ending) = self.read_scan(&file[contents])? {
                        return Ok(ending);
                    }
                }
                _ if is_in_header || is_metadata(marker) || matches!(marker, DAC | DNL) => {}
                _ => return Err(damaged("it has an unknown segment between its scans")),
            }
        }
    }

    /// Reads the scan that follows `header`. Gives an ending if the file ends within it.
    fn read_scan(&mut self, header: &[u8]) -> Result<Option<Ending>> {
        let Self { frame, input, definitions, tables, stores, coverage, divisors } = self;
        if coverage.scans == MAX_SCANS {
            return Err(error!(Sample, "JPEGs with more than {MAX_SCANS} scans are not supported")
                .with_help("save it again, for example with `jpegtran -progressive`"));
        }
        let scan = ScanHeader::read(frame, header, definitions.restart_interval)?;
        for (member, pair) in scan.members.iter().zip(tables.chunks_exact_mut(2)) {
            // A component keeps the quantisation table that its first scan finds.
            if !coverage.has_scan_of(member.component) {
                let offset = definitions.quantisation(frame.components[member.component].quantisation_id)?;
                divisors[member.component] = divisors_at(input.file, offset);
            }
            if matches!(scan.kind, ScanKind::Sequential | ScanKind::DcFirst) {
                pair[0].fill(definitions.dc(member.dc_table)?.read(input.file), true)?;
            }
            if matches!(scan.kind, ScanKind::Sequential | ScanKind::AcFirst | ScanKind::AcRefinement) {
                pair[1].fill(definitions.ac(member.ac_table)?.read(input.file), false)?;
            }
        }
        coverage.add(&scan)?;
        let first = scan.members[0].component;
        let outcome = match scan.kind {
            ScanKind::AcFirst | ScanKind::AcRefinement => {
                ac::read(input, &scan, &tables[1], &mut stores[first])
            }
            _ => dc::read(input, &scan, tables, stores),
        };
        match outcome {
            Ok(()) => Ok(None),
            Err(ScanFault::EndsInRow(row)) if input.is_at_end() => {
                let rows_in_mcu = if scan.members.len() == 1 { frame.components[first].down() } else { 1 };
                Ok(Some(Ending::CutShort { rows_read: row / rows_in_mcu + 1 }))
            }
            // A download that has stopped may leave zeros up to the file's full length.
            Err(ScanFault::Corrupt) if frame.allow_truncated && !frame.has_end && input.is_at_end() => {
                Ok(Some(Ending::CutShort { rows_read: usize::MAX }))
            }
            Err(_) => Err(damaged(format_args!("the data of its scan {} is corrupt", coverage.scans))),
        }
    }
}

/// Whether the bytes between two segments are fill bytes, filler or a needless restart marker. Anything else is
/// what is left of a scan whose marker was lost, or of one that a false marker has cut in two.
fn is_stray_but_harmless(mut bytes: &[u8]) -> bool {
    while let [rest @ .., 0xff] = bytes {
        bytes = rest;
    }
    is_filler(bytes) || matches!(bytes, [0xff, 0xd0..=0xd7])
}
