//! Converts between pictures and tensors on the device.

use std::sync::Arc;

use super::backend::RawHandle;
use super::job::{Arg, Holds, uint};
use super::programs::{Kernel, ProgramSource};
use super::{Device, DeviceBuffer, Job};
use crate::base::error::Result;
use crate::base::format::{Channels, DType, Format};
use crate::base::geometry::Size;
use crate::base::pixel::{PixelType, Rgb8};

/// The work-items in a work-group.
const GROUP: usize = 256;

/// The pixels that one work-item of `pack` takes. Mirrors its namesake in `kernels/convert.cl`.
const PACK_PIXELS: usize = 4;

/// The arguments with which the `pack` and `unpack` kernels end.
fn shape_args(format: &Format, size: Size, frames: usize) -> [Arg; 6] {
    let [frame_stride, pixel_stride, channel_stride] = format.strides(size, frames);
    // The three bands of 8-bit RGB are all that it has.
    let channels = if format.channels == Channels::All { Channels::Rgb } else { format.channels };
    [frames, size.area(), channels as usize, frame_stride, pixel_stride, channel_stride].map(uint)
}

/// Pictures of one size that lie one after another in a buffer.
pub struct PictureRun<'a, B> {
    pub buffer: &'a Arc<B>,
    /// Where the first one begins, in bytes.
    pub offset: usize,
    pub size: Size,
}

/// Which rows of a tensor are written, and from which pictures.
pub struct Gather<'a> {
    pub rows: usize,
    /// The frames in each row. An image is a clip of one.
    pub frames: usize,
    /// For each row and frame its picture, or -1 for zeros. `None` takes the pictures in order.
    pub sources: Option<&'a Arc<DeviceBuffer>>,
    /// For each row and frame, the width and height beyond which zeros are written, if its pictures are padded.
    pub unpadded: Option<&'a Arc<DeviceBuffer>>,
    /// Which of a row's views is written, and the number of views in a row.
    pub view: (usize, usize),
}

fn buffer_or_null(job: &mut Job, buffer: Option<&Arc<DeviceBuffer>>) -> Arg {
    buffer.map_or(Arg::Buffer(RawHandle::NULL), |buffer| job.buffer(buffer))
}

/// Copies the tensors of one dtype that users' operators have made into an output.
pub struct TensorGather {
    kernel: Kernel,
    dtype: DType,
}

impl TensorGather {
    /// Compiles the kernel on first use.
    pub fn new(device: &Device, dtype: DType) -> Result<Self> {
        Ok(Self {
            kernel: Kernel::labelled(device, &ProgramSource::convert(dtype), "gather", "pack")?,
            dtype,
        })
    }

    /// Adds the launch that fills `tensor`. Each of the pictures holds `bytes` of a user's tensor.
    pub fn gather(
        &self,
        job: &mut Job,
        from: PictureRun<impl Holds<DeviceBuffer>>,
        bytes: usize,
        gather: Gather,
        tensor: &Arc<impl Holds<DeviceBuffer>>,
    ) {
        let len = bytes / self.dtype.size();
        let mut args = vec![
            job.buffer(from.buffer),
            uint(from.offset),
            buffer_or_null(job, gather.sources),
            job.buffer(tensor),
        ];
        args.extend(
            [
                gather.view.0,
                gather.view.1,
                gather.frames,
                len,
                from.size.area(),
                (self.dtype == DType::Bool).into(),
            ]
            .map(uint),
        );
        job.launch(&self.kernel, args, [len, gather.rows * gather.frames], GROUP);
    }
}

/// Writes tensors of one format.
pub struct TensorPacker {
    kernel: Kernel,
    table: Arc<DeviceBuffer>,
    format: Format,
}

impl TensorPacker {
    /// Compiles the kernel on first use.
    pub fn new(device: &Device, format: &Format) -> Result<Self> {
        let kernel = Kernel::new(device, &ProgramSource::convert(format.dtype), "pack")?;
        Ok(Self {
            kernel,
            table: DeviceBuffer::constant(device, &format.table())?,
            format: format.with_bands(3),
        })
    }

    /// Adds the launch that converts pictures of 8-bit RGB into `tensor`.
    pub fn pack(
        &self,
        job: &mut Job,
        from: PictureRun<impl Holds<DeviceBuffer>>,
        gather: Gather,
        tensor: &Arc<impl Holds<DeviceBuffer>>,
    ) {
        let sources = buffer_or_null(job, gather.sources);
        let mut args = vec![job.buffer(from.buffer), uint(from.offset), sources, job.buffer(&self.table)];
        args.extend([buffer_or_null(job, gather.unpadded), uint(from.size.width)]);
        args.extend([job.buffer(tensor), uint(gather.view.0), uint(gather.view.1)]);
        args.extend(shape_args(&self.format, from.size, gather.frames));
        job.launch(
            &self.kernel,
            args,
            [from.size.area().div_ceil(PACK_PIXELS), gather.rows * gather.frames],
            GROUP,
        );
    }
}

/// One picture of a launch of `pack_bands`. Mirrors `Picture` in `kernels/convert_bands.cl`.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct PackedPicture {
    /// Where it begins among the pictures, in bytes.
    offset: u32,
    /// 0 for 8-bit RGB.
    bands: u32,
    unit: f32,
    /// Zeros are written beyond this width and height.
    width: u32,
    height: u32,
}

impl PackedPicture {
    /// A picture at `offset`, of which the `shown` size at its top left is written in `format`. The default is all zeros.
    pub fn new(offset: usize, pixel: PixelType, shown: Size, format: &Format) -> Self {
        Self {
            offset: offset as u32,
            bands: if pixel == PixelType::Rgb8 { 0 } else { pixel.words() as u32 },
            unit: format.unit(pixel.bands().depth.white()),
            width: shown.width as u32,
            height: shown.height as u32,
        }
    }
}

/// The kernel that writes pictures of any pixel type into a tensor of any format.
pub struct BandPacker(Kernel);

impl BandPacker {
    /// Compiles the kernel on first use.
    pub fn new(device: &Device) -> Result<Self> {
        Kernel::labelled(device, &ProgramSource::convert_bands(), "pack_bands", "pack").map(Self)
    }

    /// Adds the launch that converts the `listed` pictures of `from` into `tensor`. Of `gather`, it uses the frames and
    /// the view. `packer` has the table for those that are 8-bit RGB.
    pub fn pack(
        &self,
        job: &mut Job,
        (packer, format): (&TensorPacker, &Format),
        (from, listed): (PictureRun<impl Holds<DeviceBuffer>>, &[PackedPicture]),
        gather: Gather,
        tensor: &Arc<impl Holds<DeviceBuffer>>,
    ) -> Result<()> {
        if listed.is_empty() {
            return Ok(());
        }
        let device = packer.table.device();
        let channels = format.channel_count();
        let rules = Vec::from_iter((0..channels).map(|channel| format.rule(channel)));
        let dtype =
            DType::FOR_IMAGES.iter().position(|&dtype| dtype == format.dtype).expect("it was checked");
        let mut args = vec![job.buffer(from.buffer), job.buffer(&DeviceBuffer::constant(device, listed)?)];
        args.extend([
            job.buffer(&packer.table),
            job.buffer(&DeviceBuffer::constant(device, &rules)?),
            job.buffer(tensor),
        ]);
        args.extend([dtype, channels, from.size.width, gather.view.0, gather.view.1].map(uint));
        args.extend(shape_args(format, from.size, gather.frames));
        job.launch(&self.0, args, [from.size.area(), listed.len()], GROUP);
        Ok(())
    }
}

/// Recovers the pixels of a tensor's `count` images or clips, into a new buffer.
pub fn unpack(
    job: &mut Job,
    tensor: &Arc<impl Holds<DeviceBuffer>>,
    format: &Format,
    size: Size,
    count: usize,
    frames: usize,
) -> Result<Arc<DeviceBuffer>> {
    let device = tensor.held().device();
    let kernel = Kernel::new(device, &ProgramSource::convert(format.dtype), "unpack")?;
    let pictures = Arc::new(DeviceBuffer::new(device, size_of::<Rgb8>() * size.area() * count * frames)?);
    let inverse = DeviceBuffer::constant(device, &format.inverse())?;
    let mut args = vec![job.buffer(tensor), job.buffer(&inverse), job.buffer(&pictures)];
    args.push(uint(if format.dtype.largest().is_some() { 2 } else { (format.dtype == DType::BF16).into() }));
    args.extend(shape_args(format, size, frames));
    job.launch(&kernel, args, [size.area(), count * frames], GROUP);
    Ok(pictures)
}
