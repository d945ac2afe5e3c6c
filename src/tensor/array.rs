//! A tensor, and reading it in place.

use std::ffi::c_void;
use std::sync::Arc;

use ndarray::ArrayViewD;

use crate::base::element::Element;
use crate::base::error::{Result, error};
use crate::base::format::{DType, Format};
use crate::base::geometry::Size;
use crate::device::cuda::CudaTensorBuffer;
use crate::device::{BackendKind, Device, DeviceBuffer, PinnedBuffer};
use crate::runtime::budget::Lease;
use crate::runtime::host::{HeapBuffer, HostBuffer, RawBytes};

/// Where a tensor's elements are. They are complete, and the library never writes to them again.
#[derive(Clone)]
pub enum TensorStorage {
    /// On the heap, outside any pool.
    Small(Arc<HeapBuffer>),
    /// Downloaded by [`Tensor::to_host`], outside any pool.
    Copied(Arc<HostBuffer>),
    /// Written by the CPU path.
    Host(Arc<Lease<HostBuffer>>),
    /// Downloaded by the batch's job.
    Pinned(Arc<Lease<PinnedBuffer>>),
    Device(Arc<Lease<DeviceBuffer>>),
    /// On the device, in memory that CUDA can read.
    Cuda(Arc<CudaTensorBuffer>),
}

/// The format and size of the images in a tensor.
#[derive(Clone, Debug)]
pub struct ImageLayout {
    pub format: Format,
    pub size: Size,
    /// The frames in each clip, or `None` for still images.
    pub frames: Option<usize>,
    /// Whether all the pictures were 8-bit RGB.
    pub is_rgb8: bool,
}

impl ImageLayout {
    /// The bytes of one image or clip in a `format`.
    pub(super) fn bytes(&self, format: &Format) -> usize {
        format.image_bytes(self.size) * self.frames.unwrap_or(1)
    }
}

/// A dense array in row-major order. Clones share its memory, which returns to the pipeline's pool
/// with the last of them.
#[derive(Clone)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    pub(super) storage: TensorStorage,
    pub(super) images: Option<ImageLayout>,
}

impl Tensor {
    pub(crate) fn new(dtype: DType, shape: Vec<usize>, storage: TensorStorage) -> Self {
        Self { dtype, shape, storage, images: None }
    }

    pub(crate) fn small<T: Element>(shape: Vec<usize>, values: &[T]) -> Self {
        Self::copy_of(T::DTYPE, shape, bytemuck::cast_slice(values))
    }

    /// A small tensor whose elements are a copy of `bytes`.
    pub(crate) fn copy_of(dtype: DType, shape: Vec<usize>, bytes: &[u8]) -> Self {
        // SAFETY: the bytes are borrowed for the call.
        let buffer = unsafe { HeapBuffer::copy_of(bytes.as_ptr(), bytes.len()) };
        Self::new(dtype, shape, TensorStorage::Small(buffer.into()))
    }

    /// A copy of one row of a tensor on the host.
    pub(crate) fn row(&self, row: usize) -> Result<Self> {
        let len = self.byte_len() / self.shape[0];
        let storage = Self::small(Vec::new(), &self.as_bytes()?[row * len..][..len]).storage;
        Ok(Self {
            dtype: self.dtype,
            shape: [&[1], &self.shape[1..]].concat(),
            storage,
            images: self.images.clone(),
        })
    }

    /// A tensor of images or clips. `shape` has the axes ahead of those of each image or clip.
    pub(crate) fn of_images(mut shape: Vec<usize>, images: ImageLayout, storage: TensorStorage) -> Self {
        let ImageLayout { format, size, frames, .. } = &images;
        shape.extend(format.axes(*frames, format.channel_count(), size.height, size.width));
        Self { dtype: images.format.dtype, shape, storage, images: Some(images) }
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The format of its images, if it is one of the pipeline's outputs.
    pub fn format(&self) -> Option<&Format> {
        self.images.as_ref().map(|images| &images.format)
    }

    /// The height and width of its images, if it is one of the pipeline's outputs.
    pub fn image_size(&self) -> Option<[usize; 2]> {
        self.images.as_ref().map(|images| [images.size.height, images.size.width])
    }

    /// Whether it is an output of pictures that were all 8-bit RGB.
    #[cfg(feature = "cli")]
    pub(crate) fn is_rgb8(&self) -> bool {
        self.images.as_ref().is_some_and(|images| images.is_rgb8)
    }

    /// The frames in each of its clips, if it is an output of clips.
    pub fn frames(&self) -> Option<usize> {
        self.images.as_ref()?.frames
    }

    /// The device that it was left on.
    pub fn device(&self) -> Option<&Device> {
        self.device_buffer().map(|buffer| buffer.device())
    }

    /// The `cl_mem` of a tensor on a device. It is complete, and may be longer than the tensor. Only
    /// read it, and keep the tensor until your commands are done. CUDA's back end has no `cl_mem`.
    pub fn raw_buffer(&self) -> Option<*mut c_void> {
        let buffer = self.device_buffer()?;
        (buffer.device().backend_kind() == BackendKind::OpenCl).then(|| buffer.handle().0)
    }

    /// The `CUdeviceptr` of a tensor that was left [for CUDA](crate::Spec::for_cuda), in the primary context of
    /// [its card](Tensor::cuda_device). It is complete, so any stream may read it at once.
    ///
    /// Keep the tensor until your work on it is queued. Its memory is reused only once CUDA has done all that was queued
    /// before the last clone was dropped. If that may happen while a graph is being captured, name the capturing
    /// stream with [`add_cuda_capture_stream`](crate::add_cuda_capture_stream).
    pub fn cuda_pointer(&self) -> Option<u64> {
        if let TensorStorage::Cuda(buffer) = &self.storage { Some(buffer.address()) } else { None }
    }

    /// CUDA's number for the card that a tensor which was left for CUDA is on.
    pub fn cuda_device(&self) -> Option<usize> {
        if let TensorStorage::Cuda(buffer) = &self.storage { Some(buffer.ordinal()) } else { None }
    }

    pub(super) fn device_buffer(&self) -> Option<&Arc<Lease<DeviceBuffer>>> {
        match &self.storage {
            TensorStorage::Device(buffer) => Some(buffer),
            TensorStorage::Cuda(buffer) => Some(buffer.buffer()),
            _ => None,
        }
    }

    pub(super) fn byte_len(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.size()
    }

    fn host_memory(&self) -> Result<&RawBytes> {
        match &self.storage {
            TensorStorage::Small(buffer) => Ok(buffer),
            TensorStorage::Copied(buffer) => Ok(buffer),
            TensorStorage::Host(buffer) => Ok(buffer),
            TensorStorage::Pinned(buffer) => Ok(buffer),
            TensorStorage::Device(_) | TensorStorage::Cuda(_) => {
                Err(error!(Usage, "the tensor is on the device")
                    .with_help("call `to_host` or `copy_into`, or set the output's `memory` to \"host\""))
            }
        }
    }

    /// The address of a tensor on the host, for a library that takes its memory over and may write to it. It is
    /// valid while the tensor or a clone lives.
    ///
    /// A write is sound only while no slice or view of the tensor or its clones exists, and no `copy_into` reads
    /// them. Where that is out of your hands, read a [`deep_copy`](Tensor::deep_copy) in their place.
    pub fn host_pointer(&self) -> Result<*mut u8> {
        Ok(self.host_memory()?.pointer(&(0..self.byte_len())))
    }

    /// The bytes of a tensor on the host.
    pub fn as_bytes(&self) -> Result<&[u8]> {
        let memory = self.host_memory()?;
        // SAFETY: the library writes to no tensor, and whoever writes through `host_pointer` rules out such slices.
        Ok(unsafe { memory.get(0..self.byte_len()) })
    }

    /// The elements of a tensor on the host, without a copy.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        if T::DTYPE != self.dtype {
            return Err(error!(Usage, "the tensor holds {}, not {}", self.dtype, T::DTYPE)
                .with_help("ask for that type, change the output's `dtype`, or convert with `copy_into`"));
        }
        bytemuck::checked::try_cast_slice(self.as_bytes()?)
            .map_err(|_| error!(Usage, "the tensor was overwritten with bytes that are not {}", self.dtype))
    }

    /// A tensor on the host as an `ndarray` view, without a copy.
    pub fn view<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        Ok(ArrayViewD::from_shape(self.shape(), self.as_slice()?).expect("the slice was cut to this shape"))
    }
}

impl std::fmt::Debug for Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Tensor({} {:?})", self.dtype, self.shape)
    }
}
