//! Memory behind a file descriptor, which a device imports or the host maps.

use std::fs::File;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use memmap2::{Mmap, MmapOptions};
use parking_lot::Mutex;

use super::backend::DeviceFault;
use super::{Device, DeviceBuffer};
use crate::base::error::{Result, error};

/// What a file descriptor stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryKind {
    /// Shared memory, from `memfd_create` or `shm_open`. The host maps it.
    Shared,
    /// A Linux dma-buf with linear rows. A device imports it if it can, and otherwise it is mapped.
    DmaBuf,
    /// A descriptor of a driver's own kind, as CUDA and Vulkan export. Only a device that imports it can read it.
    Opaque,
}

/// Memory that holds frames for [`Sample::shared`](crate::Sample::shared).
///
/// It is mapped or imported once, so keep one for each buffer of a ring, and send it again and again. Clones share
/// it. A device that has imported it stays open as long as it lives.
#[derive(Clone)]
pub struct FrameMemory(Arc<DescriptorMemory>);

/// What the clones of a [`FrameMemory`] share.
struct DescriptorMemory {
    file: File,
    kind: MemoryKind,
    len: usize,
    mapping: OnceLock<Result<Mmap>>,
    /// The outcome of the import, for each context that was asked.
    imports: Mutex<Vec<(Device, Result<Arc<DeviceBuffer>>)>>,
}

impl FrameMemory {
    /// Takes over a descriptor. `len` is the size of the whole allocation.
    ///
    /// # Safety
    /// The descriptor is of this kind, and its memory does not shrink. Nothing writes to a frame from when it is sent
    /// until it is released.
    #[cfg(unix)]
    pub unsafe fn new(descriptor: std::os::fd::OwnedFd, kind: MemoryKind, len: usize) -> Result<Self> {
        let file = File::from(descriptor);
        // Kernels count bytes in 32 bits.
        let most = match kind {
            MemoryKind::Opaque => u64::MAX,
            _ => file.metadata().map_err(|cause| error!(Usage, "cannot use the descriptor: {cause}"))?.len(),
        };
        let most = most.min(u32::MAX.into());
        if !(1..=most).contains(&(len as u64)) {
            return Err(error!(Usage, "the descriptor's memory can have 1 to {most} bytes, not {len}")
                .with_help("give the size of the allocation, which must be below 4 GiB"));
        }
        Ok(Self(Arc::new(DescriptorMemory {
            file,
            kind,
            len,
            mapping: OnceLock::new(),
            imports: Mutex::default(),
        })))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len
    }

    /// The memory as a buffer of this device. The first call may block for a moment.
    pub(crate) fn import(&self, device: &Device) -> Result<Arc<DeviceBuffer>> {
        let mut imports = self.0.imports.lock();
        imports.retain(|(importer, _)| !importer.0.scheduler.is_retired());
        if let Some((_, outcome)) = imports.iter().find(|(importer, _)| importer.shares_context_with(device))
        {
            return outcome.clone();
        }
        let memory = device.backend().import(&self.0.file, self.0.kind, self.0.len);
        let is_lasting = matches!(memory, Ok(_) | Err(DeviceFault::Unsupported(_)));
        let imported = match memory {
            Ok(memory) => Ok(Arc::new(DeviceBuffer::of(device, memory, self.0.len))),
            // The error is the sample's: a descriptor that the device refuses does it no harm.
            Err(fault) => Err(error!(Sample, "{} cannot import its descriptor: {fault}", device.info().name)
                .with_help(
                    "an opaque one must come from this very device, with the size of its whole allocation",
                )),
        };
        if let (Err(cause), MemoryKind::DmaBuf) = (&imported, self.0.kind) {
            tracing::debug!("a dma-buf is mapped: {}", cause.message());
        }
        if is_lasting {
            imports.push((device.clone(), imported.clone()));
        }
        imported
    }

    pub(crate) fn is_opaque(&self) -> bool {
        self.0.kind == MemoryKind::Opaque
    }

    /// The memory as the host reads it. The result keeps `release_guard`, whose drop the frame's sender awaits.
    pub(crate) fn map(&self, release_guard: Bytes) -> Result<Bytes> {
        if self.is_opaque() {
            return Err(error!(
                Sample,
                "its descriptor is opaque, and the pipeline has no device to import it"
            )
            .with_help("run on the GPU that the frame is on, or send a dma-buf or shared memory"));
        }
        // SAFETY: the caller of `new` has promised that the memory does not shrink, and that a frame is not written
        // while it is read.
        let map = || unsafe { MmapOptions::new().len(self.0.len).map(&self.0.file) };
        let mapping = self
            .0
            .mapping
            .get_or_init(|| map().map_err(|cause| error!(Sample, "cannot map its descriptor: {cause}")));
        mapping.as_ref().map_err(Clone::clone)?;
        self.synchronise(false).map_err(|cause| {
            error!(Sample, "cannot begin to read its dma-buf: {cause}")
                .with_help("check the descriptor's `MemoryKind`")
        })?;
        Ok(Bytes::from_owner(MappedFrame(self.clone(), release_guard)))
    }

    /// A dma-buf's exporter must be told when the host begins and ends reading, to keep the caches coherent.
    #[cfg(target_os = "linux")]
    fn synchronise(&self, is_end: bool) -> std::io::Result<()> {
        // From <linux/dma-buf.h>.
        const IOCTL_SYNC: libc::Ioctl = libc::_IOW::<u64>(b'b' as u32, 0);
        const READ: u64 = 1;
        const END: u64 = 4;
        if self.0.kind != MemoryKind::DmaBuf {
            return Ok(());
        }
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(&self.0.file);
        let flags = if is_end { READ | END } else { READ };
        // SAFETY: the request only reads the eight bytes of `flags`.
        while unsafe { libc::ioctl(descriptor, IOCTL_SYNC, &raw const flags) } != 0 {
            let cause = std::io::Error::last_os_error();
            if !matches!(cause.raw_os_error(), Some(libc::EINTR | libc::EAGAIN)) {
                return Err(cause);
            }
        }
        Ok(())
    }

    #[cfg(not(target_os = "linux"))]
    fn synchronise(&self, _: bool) -> std::io::Result<()> {
        Ok(())
    }
}

/// The host's read of a mapped frame, which ends when this is dropped. The bytes hold back the frame's release.
struct MappedFrame(FrameMemory, #[expect(dead_code, reason = "it is only held")] Bytes);

impl AsRef<[u8]> for MappedFrame {
    fn as_ref(&self) -> &[u8] {
        self.0.0.mapping.get().and_then(|mapping| mapping.as_deref().ok()).expect("it was mapped")
    }
}

impl Drop for MappedFrame {
    fn drop(&mut self) {
        // Nothing was written, so a failure loses nothing.
        _ = self.0.synchronise(true);
    }
}

impl std::fmt::Debug for FrameMemory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "FrameMemory({:?}, {} bytes)", self.0.kind, self.0.len)
    }
}

/// A frame in imported memory. A job holds it, so its sender learns of its release only after the job.
pub struct ImportedFrame {
    pub(super) buffer: Arc<DeviceBuffer>,
    _sample: Bytes,
}

impl ImportedFrame {
    pub fn new(memory: &FrameMemory, device: &Device, sample: Bytes) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { buffer: memory.import(device)?, _sample: sample }))
    }
}
