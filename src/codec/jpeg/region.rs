//! Decodes one region of a sequential JPEG, and no more of the rest than the stream forces.
//!
//! It stops at the region's last MCU and jumps over restart intervals that the region does not
//! touch. Other blocks outside the region are passed over without being stored.

use smallvec::SmallVec;

use super::frame::{JpegFrame, MAX_MCU_BLOCKS};
use super::huffman::{Bits, Table};
use super::idct::{self, Block};
use super::planes::{Painter, Plane};
use super::{cut_short, damaged, scan};
use crate::base::error::{Result, error};
use crate::base::geometry::{Region, Size, Span};
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;

/// Two rows of MCUs: the upsampling filter looks one sample into the row above.
fn plane_size(frame: &JpegFrame, mcus: Region, component: usize) -> Size {
    let component = &frame.components[component];
    Size::new(2 * 8 * component.down(), mcus.x.len() * 8 * component.across())
}

fn data_len(frame: &JpegFrame, file_len: usize) -> usize {
    file_len - frame.scan_start + frame.intervals() + Bits::PADDING
}

pub fn scratch_bytes(frame: &JpegFrame, file_len: usize, region: Region) -> usize {
    let planes = (0..frame.components.len()).map(|at| plane_size(frame, frame.mcus_of(region), at).area());
    BumpAllocator::bytes::<u8>(data_len(frame, file_len))
        + BumpAllocator::bytes::<[u32; 2]>(frame.intervals())
        + BumpAllocator::bytes::<Table>(2 * frame.components.len())
        + planes.map(BumpAllocator::bytes::<u8>).sum::<usize>()
}

pub fn decode(
    frame: &JpegFrame,
    file: &[u8],
    region: Region,
    scratch: &mut BumpAllocator,
    painter: &mut Painter,
) -> Result<()> {
    if u32::try_from(data_len(frame, file.len())).is_err() {
        return Err(error!(Sample, "JPEGs of more than 4 GiB are not supported"));
    }
    let (data, bounds) = (scratch.take(data_len(frame, file.len())), scratch.take(frame.intervals()));
    let len = scan::unstuff(&file[frame.scan_start..], data, bounds, 1);
    data[len..][..Bits::PADDING].fill(0);

    let places: SmallVec<[_; 8]> = frame.components.iter().flat_map(|component| component.tables).collect();
    let first_use = |at: usize| places.iter().position(|place| *place == places[at]).unwrap_or(at);
    let tables = scratch.take::<Table>(places.len());
    for at in (0..places.len()).filter(|&at| first_use(at) == at) {
        tables[at].fill(places[at].read(file), at % 2 == 0)?;
    }

    let mcus = frame.mcus_of(region);
    let mut planes = SmallVec::<[_; 4]>::new();
    let mut divisors = SmallVec::<[_; 4]>::new();
    let mut blocks = SmallVec::new();
    for (index, component) in frame.components.iter().enumerate() {
        let size = plane_size(frame, mcus, index);
        let left = mcus.x.start * 8 * component.across();
        planes.push(Plane { samples: scratch.take(size.area()), size, left });
        divisors.push(Block::from_stream_order(component.divisors(file)));
        blocks.extend((0..component.down() * component.across()).map(|at| McuBlock {
            component: index,
            tables: [0, 1].map(|class| &tables[first_use(2 * index + class)]),
            offset: 8 * (at / component.across() * size.width + at % component.across()),
            step: 8 * component.across(),
        }));
    }
    let stream = Stream { data, bounds, interval_len: frame.interval_len(), blocks };
    let across = frame.mcus().width;

    // Without its end marker a file counts as whole only if all its MCUs are there, whatever the crop.
    if !frame.has_end {
        let all = frame.mcus().area();
        read(&stream, &mut stream.begin(0), Span::new(all - 1, all), None).ok_or_else(cut_short)?;
    }
    let mut cursor = stream.begin(0);
    for row in mcus.y.range() {
        let wanted = Span::new(row * across + mcus.x.start, row * across + mcus.x.end);
        read(
            &stream,
            &mut cursor,
            wanted,
            Some(Target { planes: &mut planes, divisors: &divisors, half: row % 2 }),
        )
        .ok_or_else(|| damaged("its image data is corrupt or ends early"))?;
        // The last row of pixels waits for the samples below it.
        let done = if row + 1 == mcus.y.end { usize::MAX } else { (row + 1) * frame.mcu.height - 1 };
        painter.paint(&planes, done);
    }
    Ok(())
}

/// One of the blocks that make up each MCU.
struct McuBlock<'a> {
    component: usize,
    tables: [&'a Table; 2],
    /// Where it is in its plane for the first MCU of a row, and how far it moves with each further one.
    offset: usize,
    step: usize,
}

struct Stream<'a> {
    data: &'a [u8],
    bounds: &'a [[u32; 2]],
    interval_len: usize,
    blocks: SmallVec<[McuBlock<'a>; MAX_MCU_BLOCKS]>,
}

struct Cursor<'a> {
    bits: Bits<'a>,
    /// The next MCU.
    mcu: usize,
    last_dc: [i16; 4],
    /// The MCU and the bit at which the interval ends.
    end: (usize, usize),
}

impl<'a> Stream<'a> {
    #[inline(always)]
    fn begin(&self, interval: usize) -> Cursor<'a> {
        Cursor {
            bits: Bits::new(self.data, self.bounds[interval][0] as usize),
            mcu: interval * self.interval_len,
            last_dc: [0; 4],
            end: ((interval + 1) * self.interval_len, 8 * self.bounds[interval][1] as usize),
        }
    }
}

struct Target<'a, 'm> {
    planes: &'a mut [Plane<'m>],
    divisors: &'a [Block],
    /// Which of the planes' two rows of MCUs is written.
    half: usize,
}

vectorised! {
    /// Moves on to the MCUs in `wanted` and decodes them, into `target` if there is one. `None` is damage.
    fn read<'a>(stream: &Stream<'a>, cursor: &mut Cursor<'a>, wanted: Span, target: Option<Target>) -> Option<()> {
        let (mut target, mut block, transform) = (target, Block::ZERO, idct::fastest());
        while cursor.mcu < wanted.end {
            let next = cursor.mcu.max(wanted.start);
            if next >= cursor.end.0 {
                *cursor = stream.begin(next / stream.interval_len);
            }
            let mut bits = cursor.bits;
            if let Some(target) = target.as_mut().filter(|_| cursor.mcu >= wanted.start) {
                for part in &stream.blocks {
                    bits.block::<true>(part.tables, &mut cursor.last_dc[part.component], &mut block)?;
                    let Plane { samples, size, .. } = &mut target.planes[part.component];
                    let at = target.half * size.area() / 2 + part.offset + (cursor.mcu - wanted.start) * part.step;
                    transform(&mut block, &target.divisors[part.component], &mut samples[at..], size.width);
                }
            } else {
                for part in &stream.blocks {
                    bits.block::<false>(part.tables, &mut cursor.last_dc[part.component], &mut block)?;
                }
            }
            if bits.position() > cursor.end.1 {
                return None;
            }
            (cursor.bits, cursor.mcu) = (bits, cursor.mcu + 1);
        }
        Some(())
    }
}
