//! A job: commands that reach the driver together and run in order, and the memory that they use.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::backend::{Allocation, RawHandle};
use super::memory::PinnedMapping;
use super::programs::Kernel;
use super::{DeviceBuffer, ImportedFrame};
use crate::runtime::budget::Lease;
use crate::runtime::host::RawBytes;

/// Something that keeps a `T` alive and in place. A job holds it until the device is done, even
/// if its sender has gone.
pub trait Holds<T>: Any + Send + Sync {
    fn held(&self) -> &T;
}

impl Holds<DeviceBuffer> for DeviceBuffer {
    fn held(&self) -> &DeviceBuffer {
        self
    }
}

impl Holds<DeviceBuffer> for Lease<DeviceBuffer> {
    fn held(&self) -> &DeviceBuffer {
        self
    }
}

impl Holds<RawBytes> for crate::runtime::host::HostBuffer {
    fn held(&self) -> &RawBytes {
        self
    }
}

impl Holds<RawBytes> for Lease<super::PinnedBuffer> {
    fn held(&self) -> &RawBytes {
        self
    }
}

/// An argument of a kernel.
pub enum Arg {
    Buffer(RawHandle),
    Uint(u32),
}

/// A 32-bit argument. Panics if `value` does not fit.
pub fn uint(value: usize) -> Arg {
    Arg::Uint(value.try_into().expect("buffers are limited so that their indices fit 32 bits"))
}

/// One operation on a device's queue.
pub enum DeviceCommand {
    Upload(HostTransfer),
    Download(HostTransfer),
    /// Copies the first `len` bytes of one buffer to another.
    Copy {
        from: RawHandle,
        to: RawHandle,
        len: usize,
    },
    Launch(Launch),
    /// Makes pinned memory accessible to the host, and stores its address in the mapping.
    Map(Arc<PinnedMapping>),
    /// Ends the host's access to pinned memory that was mapped at `address`.
    Unmap {
        memory: Arc<dyn Allocation>,
        address: RawHandle,
    },
}

/// A copy between host memory and a `range` of a buffer.
pub struct HostTransfer {
    pub host: RawHandle,
    pub buffer: RawHandle,
    pub range: Range<usize>,
}

/// One run of a kernel over a grid of work-items.
pub struct Launch {
    pub kernel: Kernel,
    pub args: Vec<Arg>,
    /// The work-items on each axis.
    pub global: [usize; 3],
    /// The size of a work-group, unless the driver is to choose it.
    pub local: Option<[usize; 3]>,
    /// An argument that was imported, and so must be taken from its exporter for the launch.
    pub imported: Option<RawHandle>,
}

/// Commands that run in order on one queue. The job keeps their memory alive.
#[derive(Default)]
pub struct Job {
    pub(super) commands: Vec<DeviceCommand>,
    /// Keeps alive the buffers and the host memory that the commands name.
    held: Vec<Arc<dyn Any + Send + Sync>>,
    /// Keeps alive the imported frames. They are apart from `held` because dropping one can run a user's callback.
    pub(super) imported_frames: Vec<Arc<ImportedFrame>>,
}

/// What a finished job cost.
pub struct JobReport {
    /// From submission to completion, less the time of its own commands.
    pub waited: Duration,
    /// Which of the scheduler's queues ran the job.
    pub lane: usize,
    pub timings: Vec<CommandTiming>,
}

/// When one command ran.
pub struct CommandTiming {
    pub name: &'static str,
    pub is_kernel: bool,
    pub start: Instant,
    pub duration: Duration,
}

impl Job {
    /// A job of one command that owns all the memory that it names.
    pub(super) fn of(command: DeviceCommand) -> Self {
        Self { commands: vec![command], ..Self::default() }
    }

    fn hold(&mut self, buffer: &Arc<impl Holds<DeviceBuffer>>) -> RawHandle {
        self.held.push(buffer.clone());
        buffer.held().handle()
    }

    /// A buffer as a kernel's argument. The job keeps it alive.
    pub fn buffer(&mut self, buffer: &Arc<impl Holds<DeviceBuffer>>) -> Arg {
        Arg::Buffer(self.hold(buffer))
    }

    /// An imported frame as an argument of the next launch, which can take only one.
    pub fn imported_frame(&mut self, frame: &Arc<ImportedFrame>) -> Arg {
        self.imported_frames.push(frame.clone());
        Arg::Buffer(frame.buffer.handle())
    }

    /// Copies `range` of the host's memory to `offset` in the buffer.
    ///
    /// # Safety
    /// Nothing writes to that range until the job is dropped.
    pub unsafe fn upload(
        &mut self,
        host: &Arc<impl Holds<RawBytes>>,
        range: Range<usize>,
        buffer: &Arc<impl Holds<DeviceBuffer>>,
        offset: usize,
    ) {
        self.transfer(DeviceCommand::Upload, host, range, buffer, offset);
    }

    /// Fills `range` of the host's memory from `offset` in the buffer.
    ///
    /// # Safety
    /// Nothing else reads or writes that range until the job is dropped.
    pub unsafe fn download(
        &mut self,
        host: &Arc<impl Holds<RawBytes>>,
        range: Range<usize>,
        buffer: &Arc<impl Holds<DeviceBuffer>>,
        offset: usize,
    ) {
        self.transfer(DeviceCommand::Download, host, range, buffer, offset);
    }

    fn transfer(
        &mut self,
        direction: fn(HostTransfer) -> DeviceCommand,
        host: &Arc<impl Holds<RawBytes>>,
        range: Range<usize>,
        buffer: &Arc<impl Holds<DeviceBuffer>>,
        offset: usize,
    ) {
        if !range.is_empty() {
            self.held.push(host.clone());
            let host = RawHandle(host.held().pointer(&range).cast());
            let buffer = self.hold(buffer);
            self.commands.push(direction(HostTransfer { host, buffer, range: offset..offset + range.len() }));
        }
    }

    pub fn copy(
        &mut self,
        from: &Arc<impl Holds<DeviceBuffer>>,
        to: &Arc<impl Holds<DeviceBuffer>>,
        len: usize,
    ) {
        let from = self.hold(from);
        let to = self.hold(to);
        self.commands.push(DeviceCommand::Copy { from, to, len });
    }

    /// Runs at least `items` work-items for each of `rows`, in groups of up to `group` along the first axis.
    pub fn launch(&mut self, kernel: &Kernel, args: Vec<Arg>, [items, rows]: [usize; 2], group: usize) {
        let group = group.min(kernel.max_group);
        if items * rows > 0 {
            self.launch_exactly(kernel, args, [items.next_multiple_of(group), rows, 1], Some([group, 1, 1]));
        }
    }

    /// Runs a kernel with exactly these global and local sizes.
    pub fn launch_exactly(
        &mut self,
        kernel: &Kernel,
        args: Vec<Arg>,
        global: [usize; 3],
        local: Option<[usize; 3]>,
    ) {
        let is_argument = |buffer: &RawHandle| {
            args.iter().any(|arg| matches!(arg, Arg::Buffer(handle) if handle == buffer))
        };
        let imported = self.imported_frames.last().map(|frame| frame.buffer.handle()).filter(is_argument);
        self.commands.push(DeviceCommand::Launch(Launch {
            kernel: kernel.clone(),
            args,
            global,
            local,
            imported,
        }));
    }
}

impl DeviceCommand {
    /// The command's name in statistics and traces.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Upload(_) => "upload",
            Self::Download(_) => "download",
            Self::Copy { .. } => "copy",
            Self::Launch(launch) => launch.kernel.label,
            Self::Map(_) => "map",
            Self::Unmap { .. } => "unmap",
        }
    }
}
