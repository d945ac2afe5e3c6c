//! Copies a tensor to memory that the caller owns, converting it on the way.

use std::ffi::c_void;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use pollster::block_on;

use super::{Batch, ImageLayout, Tensor, TensorStorage, pack, pack_bands, unpack, unpack_bands};
use crate::base::element::Element;
use crate::base::error::{Result, error};
use crate::base::format::{Channels, DType, Format};
use crate::base::pixel::{Bands, Depth, KeptBands};
use crate::device::convert::{self, Gather, PictureRun, TensorPacker};
use crate::device::cuda::CallersMemory;
use crate::device::{Device, DeviceBuffer, Job, SchedulerClient};
use crate::runtime::host::{HeapBuffer, HostBuffer};

/// Memory of the caller's for [`Tensor::copy_into`]. A mutable slice or vector converts into it.
pub struct Destination<'a>(DestinationMemory<'a>);

/// Where a [`Destination`] is.
enum DestinationMemory<'a> {
    Host(DType, &'a mut [u8]),
    Device(Arc<DeviceBuffer>),
    Cuda(CallersMemory),
}

impl std::fmt::Debug for Destination<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Destination").finish_non_exhaustive()
    }
}

impl Destination<'static> {
    /// An OpenCL buffer in `device`'s context.
    ///
    /// # Safety
    /// `buffer` is a valid `cl_mem`, and no other command uses it during the copy.
    pub unsafe fn opencl(device: &Device, buffer: *mut c_void) -> Result<Self> {
        // SAFETY: the caller vouches that `buffer` is a valid `cl_mem`.
        Ok(Self(DestinationMemory::Device(Arc::new(unsafe { DeviceBuffer::from_raw(device, buffer) }?))))
    }

    /// `bytes` bytes at the `CUdeviceptr` `address`, on the card that CUDA numbers `ordinal`, such as an engine's bound
    /// input. A tensor that was left [for CUDA](crate::Spec::for_cuda) on that card never passes through the host.
    ///
    /// # Safety
    /// The memory is valid in the card's primary context, and no work that uses it is queued or running during the copy.
    pub unsafe fn cuda(ordinal: usize, address: u64, bytes: usize) -> Result<Self> {
        // SAFETY: the caller vouches for the memory.
        Ok(Self(DestinationMemory::Cuda(unsafe { CallersMemory::new(ordinal, address, bytes) }?)))
    }
}

impl<'a, T: Element + bytemuck::Pod> From<&'a mut [T]> for Destination<'a> {
    fn from(slice: &'a mut [T]) -> Self {
        Self(DestinationMemory::Host(T::DTYPE, bytemuck::cast_slice_mut(slice)))
    }
}

impl<'a, T: Element + bytemuck::Pod> From<&'a mut Vec<T>> for Destination<'a> {
    fn from(vector: &'a mut Vec<T>) -> Self {
        vector.as_mut_slice().into()
    }
}

impl ImageLayout {
    /// Checks that these images can be had in a `wanted` format, and gives that with their bands.
    fn target_format(&self, wanted: &Format) -> Result<Format> {
        let channels = self.format.channel_count();
        let is_grey = wanted.channels == Channels::All && self.format.channels == Channels::Gray;
        let wanted = if is_grey { wanted.clone().channels(Channels::Gray) } else { wanted.clone() };
        let wanted = wanted.with_bands(channels);
        wanted.check().map_err(|(_, cause)| cause)?;
        let are_colours = wanted.channels.kept_bands() == KeptBands::Colours && [1, 3].contains(&channels);
        if !are_colours && wanted.channel_count() != channels {
            return Err(error!(Usage, "the tensor's {channels} channels cannot become {}", wanted.channels)
                .with_help("ask for `Channels::All`"));
        }
        if !self.is_rgb8 && wanted.keeps_numbers != self.format.keeps_numbers {
            return Err(error!(
                Usage,
                "a tensor of deep pictures does not know which number was white in each"
            )
            .with_help("make both formats `unscaled`, or neither"));
        }
        Ok(wanted)
    }
}

impl Batch {
    /// A copy of this batch, with a [`deep_copy`](Tensor::deep_copy) of each tensor.
    pub fn deep_copy(&self) -> Result<Self> {
        let mut copy = self.clone();
        for (_, tensor) in &mut copy.tensors {
            *tensor = tensor.deep_copy()?;
        }
        Ok(copy)
    }
}

impl Tensor {
    /// This tensor in host memory. Blocks while a tensor on a device is downloaded.
    pub fn to_host(&self) -> Result<Self> {
        let Some(buffer) = self.device_buffer() else { return Ok(self.clone()) };
        let host = Arc::new(HostBuffer::new(self.byte_len())?);
        let mut job = Job::default();
        // SAFETY: the buffer is new, and is first read once the job is gone.
        unsafe { job.download(&host, 0..self.byte_len(), buffer, 0) };
        block_on(SchedulerClient::for_copies(buffer.device()).run(job))?;
        let mut copy = self.clone();
        copy.storage = TensorStorage::Copied(host);
        Ok(copy)
    }

    /// A copy in host memory that shares nothing with this tensor. It is made without borrowing the elements, so it
    /// is the way to read a tensor whose [`host_pointer`](Tensor::host_pointer) was given away.
    pub fn deep_copy(&self) -> Result<Self> {
        if self.device_buffer().is_some() {
            return self.to_host();
        }
        let start = self.host_pointer()?;
        // SAFETY: the pointer is to that many bytes. A write during the copy would be the race of whoever makes it.
        let buffer = unsafe { HeapBuffer::copy_of(start, self.byte_len()) };
        let mut copy = self.clone();
        copy.storage = TensorStorage::Small(buffer.into());
        Ok(copy)
    }

    /// Writes the tensor's images in `format` at the start of `destination`, and blocks until they
    /// are there.
    ///
    /// The tensor's own normalisation is undone first, so the result is what an output of that
    /// format would have held. Deep pictures keep what depth both formats have, and are clipped to whole numbers' range.
    pub fn copy_into<'a>(&self, destination: impl Into<Destination<'a>>, format: &Format) -> Result<()> {
        let images = self.images.as_ref().ok_or_else(|| {
            error!(Usage, "only image tensors have a format to convert")
                .with_help("read this one with `as_slice`")
        })?;
        let format = &images.target_format(format)?;
        let count =
            self.shape()[..self.shape().len() - 3 - usize::from(images.frames.is_some())].iter().product();
        let len = count * images.bytes(format);
        let Destination(memory) = destination.into();
        let capacity = match &memory {
            DestinationMemory::Host(dtype, _) if *dtype != format.dtype => {
                return Err(error!(
                    Usage,
                    "the destination holds {dtype}, but the format is {}", format.dtype
                ));
            }
            DestinationMemory::Host(_, bytes) => bytes.len(),
            DestinationMemory::Device(buffer) => buffer.len(),
            DestinationMemory::Cuda(memory) => memory.len(),
        };
        if capacity < len {
            let size = format.dtype.size();
            return Err(error!(
                Usage,
                "the destination holds {} elements, but {} are needed",
                capacity / size,
                len / size
            ));
        }
        match memory {
            _ if len == 0 => Ok(()),
            DestinationMemory::Host(_, bytes) => self.convert_on_host(images, format, &mut bytes[..len]),
            DestinationMemory::Device(buffer) => self.copy_to_device(images, count, format, &buffer),
            DestinationMemory::Cuda(memory) => self.copy_to_cuda(images, count, format, &memory),
        }
    }

    /// Writes the tensor's `count` images or clips in `format` to the caller's CUDA memory, and blocks meanwhile.
    fn copy_to_cuda(
        &self,
        images: &ImageLayout,
        count: usize,
        format: &Format,
        into: &CallersMemory,
    ) -> Result<()> {
        let len = count * images.bytes(format);
        if let Some(buffer) = self.device().and_then(|device| into.as_buffer(device)) {
            return self.copy_to_device(images, count, format, &Arc::new(buffer));
        }
        match self.cuda_pointer().filter(|_| self.cuda_device() == Some(into.ordinal())) {
            // SAFETY: the tensor has that many bytes, and is complete.
            Some(address) if *format == images.format => unsafe { into.copy_from(address, len) },
            _ => {
                let host = HostBuffer::new(len)?;
                // SAFETY: the buffer is new, and nothing else has it.
                let bytes = unsafe { host.get_mut(0..len) };
                self.convert_on_host(images, format, bytes)?;
                into.upload(bytes)
            }
        }
    }

    fn convert_on_host(&self, images: &ImageLayout, format: &Format, into: &mut [u8]) -> Result<()> {
        let host = self.to_host()?;
        if *format == images.format {
            into.copy_from_slice(host.as_bytes()?);
            return Ok(());
        }
        let table = format.table();
        let bands = Bands { count: images.format.channel_count(), has_alpha: false, depth: Depth::Float };
        let mut pixels = vec![0; images.size.area() * if images.is_rgb8 { 1 } else { bands.count }];
        let sources = host.as_bytes()?.chunks_exact(images.bytes(&images.format));
        let frames = images.frames.unwrap_or(1);
        for (from, into) in sources.zip(into.chunks_exact_mut(images.bytes(format))) {
            for frame in (0..frames).map(|frame| (frame, frames)) {
                if images.is_rgb8 {
                    unpack(from, frame, &images.format, &mut pixels);
                    pack(&pixels, format, &table, into, frame);
                } else {
                    unpack_bands(from, frame, &images.format, cast_slice_mut(&mut pixels));
                    pack_bands(cast_slice(&pixels), bands, format, into, frame);
                }
            }
        }
        Ok(())
    }

    /// Writes the tensor's `count` images or clips in `format` to a buffer on any device, and blocks for the job.
    fn copy_to_device(
        &self,
        images: &ImageLayout,
        count: usize,
        format: &Format,
        into: &Arc<DeviceBuffer>,
    ) -> Result<()> {
        let device = into.device();
        let len = count * images.bytes(format);
        let mut job = Job::default();
        let frames = images.frames.unwrap_or(1);
        match self.device_buffer().filter(|source| source.device().shares_context_with(device)) {
            Some(source) if *format == images.format => job.copy(source, into, len),
            Some(source) if images.is_rgb8 => {
                let buffer = &convert::unpack(&mut job, source, &images.format, images.size, count, frames)?;
                let from = PictureRun { buffer, offset: 0, size: images.size };
                let gather = Gather { rows: count, frames, sources: None, unpadded: None, view: (0, 1) };
                TensorPacker::new(device, format)?.pack(&mut job, from, gather, into);
            }
            _ => {
                // The caller's buffer may forbid writes from the host, but not copies on the device.
                let host = Arc::new(HostBuffer::new(len)?);
                let uploaded = Arc::new(DeviceBuffer::new(device, len)?);
                // SAFETY: the buffer is new, and is filled before the job takes it.
                unsafe {
                    self.convert_on_host(images, format, host.get_mut(0..len))?;
                    job.upload(&host, 0..len, &uploaded, 0);
                }
                job.copy(&uploaded, into, len);
            }
        }
        block_on(SchedulerClient::for_copies(device).run(job)).map(drop)
    }
}
