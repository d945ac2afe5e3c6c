//! The host's side of decoding JPEG on a device. `docs/jpeg.md` explains the method.

mod kernels;
mod record;
mod stream;
mod tables;

use bytemuck::Zeroable;
pub use kernels::{GroupSizes, JpegKernels};
use record::{ComponentRecord, JpegRecord};
use stream::CodedStream;

use super::slice::{DecodedRegion, SampleWriter};
use crate::base::error::Result;
use crate::base::geometry::{Region, Span};
use crate::base::pixel::PixelType;
use crate::base::pixel::Rgb8;
use crate::codec::jpeg::multiscan::{self, Coefficients};
use crate::codec::jpeg::{self, Colour, JpegFrame, Process, SLOTS, ZIGZAG};
use crate::codec::{Coding, Header};
use crate::runtime::host::BumpAllocator;

/// The frame of an image that the kernels can decode, or why they cannot.
pub fn accept(header: &Header) -> Result<&JpegFrame, &'static str> {
    let frame = match &header.coding {
        Coding::Jpeg(frame) => frame,
        Coding::Still(_) => return Err("not a JPEG"),
        Coding::Converted(_) => return Err("converted to sRGB"),
        Coding::Raw(_) => return Err("video or plain pixels"),
    };
    let first = frame.components[0].blocks;
    match frame.process {
        _ if header.pixel != PixelType::Rgb8 => Err("other channels"),
        Process::Arithmetic => Err("arithmetic coding"),
        Process::Sequential if !frame.has_end => Err("no end marker"),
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

/// Whether an image is a JPEG whose scans only the host can read, on any route.
pub fn is_read_on_host(header: &Header) -> bool {
    matches!(&header.coding, Coding::Jpeg(frame) if frame.process != Process::Sequential)
}

/// One region of one accepted image, on its way to the device.
pub struct CodedRegion<'a> {
    frame: &'a JpegFrame,
    file: &'a [u8],
    group_sizes: GroupSizes,
    /// The scan that the device reads. `None` where there are several: the host reads those, and uploads the
    /// coefficients of the region's blocks.
    stream: Option<CodedStream<'a>>,
    region: Region,
    /// The MCUs that the region needs.
    mcus: Region,
    /// The region, widened to whole runs of four pixels.
    pixels: Region,
}

impl<'a> CodedRegion<'a> {
    /// `None` where the stream is too long.
    pub fn new(
        frame: &'a JpegFrame,
        file: &'a [u8],
        region: Region,
        group_sizes: GroupSizes,
    ) -> Option<Self> {
        let mcus = frame.mcus_of(region);
        let stream = match frame.process {
            Process::Sequential => Some(CodedStream::new(frame, file, mcus, group_sizes.own_pieces())?),
            _ => None,
        };
        let pixels =
            Region { x: Span::new(region.x.start / 4 * 4, region.x.end.next_multiple_of(4)), ..region };
        Some(Self { frame, file, group_sizes, stream, region, mcus, pixels })
    }

    /// The blocks of a component within the region's MCUs.
    fn blocks(&self, component: &jpeg::Component) -> usize {
        component.blocks_of(self.mcus).size().area()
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
        [self.stream.as_ref().map_or(0, CodedStream::groups), blocks, colour]
    }

    pub fn upload_bytes(&self) -> usize {
        let coded = match &self.stream {
            Some(stream) => stream.upload_bytes(),
            None => BumpAllocator::bytes::<Coefficients>(self.frame.block_count(self.mcus)),
        };
        BumpAllocator::bytes::<JpegRecord>(1)
            + coded
            + self.frame.components.len() * BumpAllocator::bytes::<u32>(64)
    }

    /// The bytes of the pixels, and of all planes.
    fn device_only_sizes(&self) -> [usize; 2] {
        [
            BumpAllocator::bytes::<Rgb8>(self.pixels.size().area()),
            BumpAllocator::bytes::<[u8; 64]>(self.frame.block_count(self.mcus)),
        ]
    }

    pub fn device_only_bytes(&self) -> usize {
        let of_stream = self.stream.as_ref().map_or(0, CodedStream::device_only_bytes);
        of_stream + self.device_only_sizes().iter().sum::<usize>()
    }

    /// Writes the description, and the stream or the blocks. Gives where the kernels will leave the region.
    ///
    /// If the image [is read on the host](is_read_on_host), `scratch` has what decoding it there would need.
    pub fn write(&self, writer: &mut SampleWriter, scratch: &mut [u8]) -> Result<DecodedRegion> {
        let (offset, description) = writer.upload::<JpegRecord>(1);
        let [pixels, planes] = self.device_only_sizes().map(|bytes| writer.device_only(bytes));
        let mut record = self.describe(pixels, planes);
        match &self.stream {
            Some(stream) => stream.write(&mut record, writer)?,
            None => self.write_blocks(&mut record, writer, scratch)?,
        }
        description[0] = record;
        writer.decode(offset);
        let skipped = (self.region.x.start - self.pixels.x.start) * size_of::<Rgb8>();
        Ok(DecodedRegion { offset: pixels + skipped as u32, stride: self.pixels.x.len() })
    }

    /// The geometry of the region, whose pixels and planes are to lie at these offsets.
    fn describe(&self, pixels_offset: u32, mut plane: u32) -> JpegRecord {
        let Self { frame, mcus, pixels, .. } = *self;
        let rectangle = |x: Span, y: Span, corner: (usize, usize)| {
            [x.start - corner.0, y.start - corner.1, x.len(), y.len()].map(|n| n as u32)
        };
        let corner = (mcus.x.start * frame.mcu.width, mcus.y.start * frame.mcu.height);
        let mut record = JpegRecord {
            mcus_across: frame.mcus().width as u32,
            mcus: rectangle(mcus.x, mcus.y, (0, 0)),
            pixels: pixels_offset,
            pixels_place: rectangle(pixels.x, pixels.y, corner),
            component_count: frame.components.len() as u32,
            is_ycbcr: (frame.colour == Colour::YCbCr).into(),
            components: [ComponentRecord { first_group: u32::MAX, ..Zeroable::zeroed() }; 3],
            ..Zeroable::zeroed()
        };
        let mut first_group = 0;
        for (component, component_record) in frame.components.iter().zip(&mut record.components) {
            let sampling = frame.sampling(component);
            let blocks = component.blocks_of(mcus);
            let last = |blocks: Span, len: usize| (len.min(8 * blocks.end) - 8 * blocks.start - 1) as u32;
            *component_record = ComponentRecord {
                across: component.across() as u32,
                down: component.down() as u32,
                plane,
                last_x: last(blocks.x, sampling.size.width),
                last_y: last(blocks.y, sampling.size.height),
                smooth: sampling.smooth.into(),
                first_group,
                ..Zeroable::zeroed()
            };
            plane += 64 * self.blocks(component) as u32;
            first_group += self.blocks(component).div_ceil(self.group_sizes.block_group) as u32;
        }
        record
    }

    /// Reads the file's scans straight into the upload.
    fn write_blocks(
        &self,
        record: &mut JpegRecord,
        writer: &mut SampleWriter,
        scratch: &mut [u8],
    ) -> Result<()> {
        let Self { frame, file, mcus, .. } = *self;
        let (mut offset, blocks) = writer.upload(frame.block_count(mcus));
        let divisors = multiscan::read_blocks(frame, file, mcus, blocks, &mut BumpAllocator(scratch))?;
        for ((component, record), divisors) in
            frame.components.iter().zip(&mut record.components).zip(&divisors)
        {
            record.divisors = write_divisors(divisors, |index| SLOTS[index].into(), writer);
            record.blocks = offset;
            offset += (self.blocks(component) * size_of::<Coefficients>()) as u32;
        }
        Ok(())
    }
}

/// Writes a quantisation table as `order` in `reconstruct`, and gives its offset. `place` gives where the kernel
/// finds the coefficient with a zigzag index.
fn write_divisors(divisors: &[u16; 64], place: impl Fn(usize) -> usize, writer: &mut SampleWriter) -> u32 {
    let (offset, order) = writer.upload::<u32>(64);
    for (index, (&divisor, natural)) in divisors.iter().zip(ZIGZAG).enumerate() {
        order[place(index)] = u32::from(divisor) | u32::from(natural) << 16;
    }
    offset
}
