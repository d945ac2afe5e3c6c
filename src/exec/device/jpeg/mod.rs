//! The host's side of decoding JPEG on a device. `docs/jpeg.md` explains the method.

mod kernels;
mod tables;

use bytemuck::{Pod, Zeroable};
use kernels::PIECE;
pub use kernels::{GroupSizes, JpegKernels};
use tables::TablePairs;

use super::slice::{DecodedRegion, SampleWriter};
use crate::base::error::Result;
use crate::base::geometry::{Region, Span};
use crate::base::pixel::Rgb8;
use crate::codec::jpeg::{self, Colour, JpegFrame, Process, ZIGZAG};
use crate::codec::{Coding, Header};
use crate::runtime::host::BumpAllocator;

/// Positions in the stream count bits in 32-bit numbers.
const MAX_STREAM: usize = 1 << 28;

/// The zeros after the stream. A work-item looks a few words past its piece.
const STREAM_SLACK: usize = 16;

/// One component as the kernels read it. Mirrors `Component` in `kernels/jpeg/stream.cl`, which explains the fields.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ComponentRecord {
    across: u32,
    down: u32,
    first_block: u32,
    table_pair: u32,
    divisors: u32,
    plane: u32,
    last_x: u32,
    last_y: u32,
    smooth: u32,
    first_group: u32,
}

/// One image as the kernels read it. Mirrors `Jpeg` in `kernels/jpeg/stream.cl`, which explains the fields.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct JpegRecord {
    stream: u32,
    piece_count: u32,
    intervals: u32,
    interval_count: u32,
    interval_mcus: u32,
    tables: u32,
    table_pairs: u32,
    pair_of_block: u32,
    component_of_block: u32,
    mcu_blocks: u32,
    mcus_across: u32,
    mcus: Rectangle,
    exits: u32,
    borders: u32,
    sums: u32,
    index: u32,
    pixels: u32,
    pixels_place: Rectangle,
    component_count: u32,
    is_ycbcr: u32,
    components: [ComponentRecord; 3],
}

/// Left, top, width and height.
type Rectangle = [u32; 4];

/// The frame of an image that the kernels can decode, or why they cannot.
pub fn accept(header: &Header) -> Result<&JpegFrame, &'static str> {
    let frame = match &header.coding {
        Coding::Jpeg(frame) => frame,
        Coding::Still(_) => return Err("not a JPEG"),
        Coding::Raw(_) => return Err("video or plain pixels"),
    };
    let first = frame.components[0].blocks;
    match frame.process {
        Process::Progressive => Err("progressive"),
        Process::Arithmetic => Err("arithmetic coding"),
        Process::Scans => Err("several scans"),
        _ if !frame.has_end => Err("no end marker"),
        _ if frame.components.len() > 3 => Err("CMYK"),
        _ if first.0.max(first.1) > 2
            || frame
                .components
                .iter()
                .any(|component| component.blocks.0 > first.0 || component.blocks.1 > first.1) =>
        {
            Err("unusual sampling")
        }
        _ => Ok(frame),
    }
}

/// One region of one accepted image, on its way to the device.
pub struct CodedRegion<'a> {
    frame: &'a JpegFrame,
    file: &'a [u8],
    group_sizes: GroupSizes,
    pairs: TablePairs,
    region: Region,
    /// The MCUs that the region needs.
    mcus: Region,
    /// The region, widened to whole runs of four pixels.
    pixels: Region,
    /// An upper bound. The number of pieces is known only once the stream is copied.
    max_pieces: usize,
}

impl<'a> CodedRegion<'a> {
    /// `None` where the stream is too long.
    pub fn new(
        frame: &'a JpegFrame,
        file: &'a [u8],
        region: Region,
        group_sizes: GroupSizes,
    ) -> Option<Self> {
        let max_pieces = (file.len() - frame.scan_start) / PIECE + frame.intervals();
        let pixels =
            Region { x: Span::new(region.x.start / 4 * 4, region.x.end.next_multiple_of(4)), ..region };
        let pairs = TablePairs::new(frame);
        let mcus = frame.mcus_of(region);
        (max_pieces * PIECE <= MAX_STREAM).then_some(Self {
            frame,
            file,
            group_sizes,
            pairs,
            region,
            mcus,
            pixels,
            max_pieces,
        })
    }

    /// The blocks of a component within the region's MCUs.
    fn blocks(&self, component: &jpeg::Component) -> usize {
        self.mcus.size().area() * component.across() * component.down()
    }

    /// The work-groups that the image takes in each kind of launch.
    pub fn groups(&self) -> [usize; 3] {
        let blocks = self
            .frame
            .components
            .iter()
            .map(|component| self.blocks(component).div_ceil(self.group_sizes.block_group))
            .sum();
        let colour = self.pixels.size().area().div_ceil(4 * kernels::COLOUR_RUNS * self.group_sizes.group);
        [self.max_pieces.div_ceil(self.group_sizes.group), blocks, colour]
    }

    fn stream_len(&self) -> usize {
        self.max_pieces * PIECE + STREAM_SLACK
    }

    pub fn upload_bytes(&self) -> usize {
        BumpAllocator::bytes::<JpegRecord>(1)
            + BumpAllocator::bytes::<u16>(self.pairs.entries(self.file))
            + BumpAllocator::bytes::<[u32; 2]>(self.frame.intervals())
            + BumpAllocator::bytes::<u8>(self.stream_len())
            + self.frame.components.len() * BumpAllocator::bytes::<u32>(64)
    }

    /// The bytes of `exits`, `borders`, `sums`, `index`, `pixels` and all planes.
    fn device_only_sizes(&self) -> [usize; 6] {
        let pieces = self.max_pieces;
        let blocks = self.frame.components.iter().map(|component| self.blocks(component)).sum();
        [
            BumpAllocator::bytes::<u32>(pieces),
            BumpAllocator::bytes::<u32>(pieces.div_ceil(self.group_sizes.group)),
            BumpAllocator::bytes::<[u32; 4]>(2 * pieces),
            BumpAllocator::bytes::<[u32; 2]>(blocks),
            BumpAllocator::bytes::<Rgb8>(self.pixels.size().area()),
            BumpAllocator::bytes::<[u8; 64]>(blocks),
        ]
    }

    pub fn device_only_bytes(&self) -> usize {
        self.device_only_sizes().iter().sum()
    }

    /// Writes the description, the tables and the stream. Gives where the kernels will leave the region.
    pub fn write(&self, writer: &mut SampleWriter) -> Result<DecodedRegion> {
        let Self { frame, file, mcus, pixels, .. } = *self;
        let (offset, description) = writer.upload::<JpegRecord>(1);
        let (tables, entries) = writer.upload(self.pairs.entries(file));
        self.pairs.write(file, entries)?;
        let (intervals, bounds) = writer.upload(frame.intervals());
        let (stream, data) = writer.upload(self.stream_len());
        let len = jpeg::unstuff(&file[frame.scan_start..], data, bounds, PIECE);
        data[len..][..STREAM_SLACK].fill(0);

        let [exits, borders, sums, index, decoded, mut plane] =
            self.device_only_sizes().map(|bytes| writer.device_only(bytes));
        let rectangle = |x: Span, y: Span, corner: (usize, usize)| {
            [x.start - corner.0, y.start - corner.1, x.len(), y.len()].map(|n| n as u32)
        };
        let mut jpeg = JpegRecord {
            stream,
            piece_count: (len / PIECE) as u32,
            intervals,
            interval_count: frame.intervals() as u32,
            interval_mcus: frame.interval_len() as u32,
            tables,
            table_pairs: self.pairs.len() as u32,
            mcus_across: frame.mcus().width as u32,
            mcus: rectangle(mcus.x, mcus.y, (0, 0)),
            exits,
            borders,
            sums,
            index,
            pixels: decoded,
            pixels_place: rectangle(
                pixels.x,
                pixels.y,
                (mcus.x.start * frame.mcu.width, mcus.y.start * frame.mcu.height),
            ),
            component_count: frame.components.len() as u32,
            is_ycbcr: (frame.colour == Colour::YCbCr).into(),
            components: [ComponentRecord { first_group: u32::MAX, ..Zeroable::zeroed() }; 3],
            ..Zeroable::zeroed()
        };
        let mut first_group = 0;
        for (number, component) in frame.components.iter().enumerate() {
            let (divisors, order) = writer.upload::<u32>(64);
            for ((slot, divisor), natural) in order.iter_mut().zip(component.divisors(file)).zip(ZIGZAG) {
                *slot = u32::from(divisor) | u32::from(natural) << 16;
            }
            let sampling = frame.sampling(component);
            let table_pair = self.pairs.index(component.tables) as u32;
            let last = |mcus: Span, blocks: usize, len: usize| {
                (len.min(mcus.end * 8 * blocks) - mcus.start * 8 * blocks - 1) as u32
            };
            jpeg.components[number] = ComponentRecord {
                across: component.across() as u32,
                down: component.down() as u32,
                first_block: jpeg.mcu_blocks,
                table_pair,
                divisors,
                plane,
                last_x: last(mcus.x, component.across(), sampling.size.width),
                last_y: last(mcus.y, component.down(), sampling.size.height),
                smooth: sampling.smooth.into(),
                first_group,
            };
            for _ in 0..component.across() * component.down() {
                jpeg.pair_of_block |= table_pair << (2 * jpeg.mcu_blocks);
                jpeg.component_of_block |= (number as u32) << (2 * jpeg.mcu_blocks);
                jpeg.mcu_blocks += 1;
            }
            plane += 64 * self.blocks(component) as u32;
            first_group += self.blocks(component).div_ceil(self.group_sizes.block_group) as u32;
        }
        description[0] = jpeg;
        let skipped = (self.region.x.start - pixels.x.start) * size_of::<Rgb8>();
        writer.decode(offset);
        Ok(DecodedRegion { offset: decoded + skipped as u32, stride: pixels.x.len() })
    }
}
