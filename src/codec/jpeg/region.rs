//! Decodes one region of a sequential JPEG, and no more of the rest than the stream forces.
//!
//! It stops at the region's last MCU and jumps over restart intervals that the region does not
//! touch. Other blocks outside the region are passed over without being stored.

use smallvec::SmallVec;

use super::frame::{JpegFrame, MAX_MCU_BLOCKS};
use super::huffman::{BitReader, HuffmanTable};
use super::idct::{self, Block};
use super::planes::{ComponentPlane, PlaneConverter};
use super::{cut_short, damaged, scan};
use crate::base::error::{Result, error};
use crate::base::geometry::{Region, Span};
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;

/// The room for the unstuffed data of the scan, with its padding.
fn data_len(frame: &JpegFrame, file_len: usize) -> usize {
    file_len - frame.scan_start + frame.intervals() + BitReader::PADDING
}

pub fn scratch_bytes(frame: &JpegFrame, file_len: usize, region: Region) -> usize {
    BumpAllocator::bytes::<u8>(data_len(frame, file_len))
        + BumpAllocator::bytes::<[u32; 2]>(frame.intervals())
        + BumpAllocator::bytes::<HuffmanTable>(2 * frame.components.len())
        + ComponentPlane::bytes(frame, frame.mcus_of(region))
}

pub fn decode(
    frame: &JpegFrame,
    file: &[u8],
    region: Region,
    scratch: &mut BumpAllocator,
    converter: &mut PlaneConverter,
) -> Result<()> {
    if u32::try_from(data_len(frame, file.len())).is_err() {
        return Err(error!(Sample, "JPEGs of more than 4 GiB are not supported"));
    }
    let data = scratch.take(data_len(frame, file.len()));
    let bounds = scratch.take(frame.intervals());
    let len = scan::unstuff(&file[frame.scan_start..], data, bounds, 1);
    data[len..][..BitReader::PADDING].fill(0);

    let places: SmallVec<[_; 8]> = frame.components.iter().flat_map(|component| component.tables).collect();
    let first_use = |index: usize| places.iter().position(|place| *place == places[index]).unwrap_or(index);
    let tables = scratch.take::<HuffmanTable>(places.len());
    for index in (0..places.len()).filter(|&index| first_use(index) == index) {
        tables[index].fill(places[index].read(file), index % 2 == 0)?;
    }

    let mcus = frame.mcus_of(region);
    let mut planes = SmallVec::<[ComponentPlane; 4]>::new();
    let mut divisors = SmallVec::<[_; 4]>::new();
    let mut blocks = SmallVec::new();
    for (index, component) in frame.components.iter().enumerate() {
        planes.push(ComponentPlane::for_mcus(component, mcus, scratch));
        let size = planes[index].size;
        divisors.push(Block::from_stream_order(component.divisors(file)));
        blocks.extend((0..component.down() * component.across()).map(|block| McuBlock {
            component: index,
            tables: [0, 1].map(|class| &tables[first_use(2 * index + class)]),
            offset: 8 * (block / component.across() * size.width + block % component.across()),
            step: 8 * component.across(),
        }));
    }
    let stream = CodedScan { data, bounds, interval_len: frame.interval_len(), blocks };
    let across = frame.mcus().width;

    // Without its end marker a file counts as whole only if all its MCUs are there, whatever the crop.
    if !frame.has_end {
        let all = frame.mcus().area();
        read_mcus(&stream, &mut stream.start_of_interval(0), Span::new(all - 1, all), None)
            .ok_or_else(cut_short)?;
    }
    let mut cursor = stream.start_of_interval(0);
    for row in mcus.y.range() {
        let wanted = Span::new(row * across + mcus.x.start, row * across + mcus.x.end);
        read_mcus(
            &stream,
            &mut cursor,
            wanted,
            Some(McuTarget { planes: &mut planes, divisors: &divisors, half: row % 2 }),
        )
        .ok_or_else(|| damaged("its image data is corrupt or ends early"))?;
        converter.convert_mcu_row(&planes, mcus, row);
    }
    Ok(())
}

/// One of the blocks that make up each MCU.
struct McuBlock<'a> {
    component: usize,
    tables: [&'a HuffmanTable; 2],
    /// Where the block is in its plane for the first MCU of a row, and how far it moves with each further one.
    offset: usize,
    step: usize,
}

/// The unstuffed data of a scan, and the blocks of its MCUs.
struct CodedScan<'a> {
    data: &'a [u8],
    /// The start and the end of each restart interval in `data`.
    bounds: &'a [[u32; 2]],
    interval_len: usize,
    blocks: SmallVec<[McuBlock<'a>; MAX_MCU_BLOCKS]>,
}

/// How far a scan has been decoded.
struct ScanCursor<'a> {
    bits: BitReader<'a>,
    /// The next MCU.
    mcu: usize,
    last_dc: [i16; 4],
    /// The MCU and the bit at which the interval ends.
    end: (usize, usize),
}

impl<'a> CodedScan<'a> {
    #[inline(always)]
    fn start_of_interval(&self, interval: usize) -> ScanCursor<'a> {
        ScanCursor {
            bits: BitReader::new(self.data, self.bounds[interval][0] as usize),
            mcu: interval * self.interval_len,
            last_dc: [0; 4],
            end: ((interval + 1) * self.interval_len, 8 * self.bounds[interval][1] as usize),
        }
    }
}

/// The planes that decoded MCUs are written to.
struct McuTarget<'a, 'm> {
    planes: &'a mut [ComponentPlane<'m>],
    divisors: &'a [Block],
    /// Which of the planes' two rows of MCUs is written.
    half: usize,
}

vectorised! {
    /// Moves on to the MCUs in `wanted` and decodes them, into `target` if there is one. `None` means damaged data.
    fn read_mcus<'a>(
        stream: &CodedScan<'a>,
        cursor: &mut ScanCursor<'a>,
        wanted: Span,
        target: Option<McuTarget>,
    ) -> Option<()> {
        let mut target = target;
        let mut block = Block::ZERO;
        let transform = idct::fastest();
        while cursor.mcu < wanted.end {
            let next = cursor.mcu.max(wanted.start);
            if next >= cursor.end.0 {
                *cursor = stream.start_of_interval(next / stream.interval_len);
            }
            let mut bits = cursor.bits;
            if let Some(target) = target.as_mut().filter(|_| cursor.mcu >= wanted.start) {
                for mcu_block in &stream.blocks {
                    bits.block::<true>(mcu_block.tables, &mut cursor.last_dc[mcu_block.component], &mut block)?;
                    let ComponentPlane { samples, size, .. } = &mut target.planes[mcu_block.component];
                    let offset =
                        target.half * size.area() / 2 + mcu_block.offset + (cursor.mcu - wanted.start) * mcu_block.step;
                    transform(&mut block, &target.divisors[mcu_block.component], &mut samples[offset..], size.width);
                }
            } else {
                for mcu_block in &stream.blocks {
                    bits.block::<false>(mcu_block.tables, &mut cursor.last_dc[mcu_block.component], &mut block)?;
                }
            }
            if bits.position() > cursor.end.1 {
                return None;
            }
            cursor.bits = bits;
            cursor.mcu += 1;
        }
        Some(())
    }
}
