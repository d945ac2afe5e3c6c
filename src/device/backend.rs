//! The traits that a device's driver is reached through. The scheduler, the program cache and the lowering of plans
//! are written against them, and so serve every back end.

use std::ffi::c_void;
use std::fmt;
use std::fs::File;
use std::ops::Range;
use std::panic::RefUnwindSafe;
use std::time::Duration;

use super::job::DeviceCommand;
use super::programs::ProgramSource;
use super::{DeviceInfo, KernelInfo, MemoryKind};
use crate::base::error::{Error, error};

/// A driver's name for one of its objects, or an address that a driver gave. It keeps nothing alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RawHandle(pub *mut c_void);

impl RawHandle {
    pub const NULL: Self = Self(std::ptr::null_mut());
}

// SAFETY: a handle is only a number until a back end uses it, in an unsafe block of its own.
unsafe impl Send for RawHandle {}
// SAFETY: as for `Send`.
unsafe impl Sync for RawHandle {}

/// Why a call into a back end failed. Each variant holds the driver's message.
#[derive(Clone, Debug)]
pub enum DeviceFault {
    /// The device is full, and otherwise sound.
    OutOfMemory(String),
    /// The context can no longer be trusted.
    Lost(String),
    /// A program does not build. The text includes the compiler's log.
    Compile(String),
    /// The device does not take this input, and is unharmed.
    Unsupported(String),
}

impl fmt::Display for DeviceFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::OutOfMemory(text) | Self::Lost(text) | Self::Compile(text) | Self::Unsupported(text)) =
            self;
        f.write_str(text)
    }
}

impl From<DeviceFault> for Error {
    fn from(fault: DeviceFault) -> Self {
        match fault {
            DeviceFault::OutOfMemory(_) => {
                error!(Overload, "{fault}").with_help("lower `limits.memory`, `prefetch` or `batch_size`")
            }
            _ => error!(Device, "{fault}"),
        }
    }
}

/// A device that is present, and on which contexts can be created.
pub trait Adapter: fmt::Debug + Send + Sync + RefUnwindSafe {
    /// Equal handles mean the same device.
    fn handle(&self) -> RawHandle;

    /// Creates a context. `info` describes this device.
    fn open(&self, info: &DeviceInfo) -> Result<Box<dyn Backend>, DeviceFault>;
}

/// The API through which a pipeline reaches its device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BackendKind {
    /// A context of OpenCL, on any vendor's device.
    OpenCl,
    /// Streams in the primary context of one of NVIDIA's cards.
    Cuda,
}

/// One context on one device. Every method may block, and may be called from any thread.
pub trait Backend: Send + Sync {
    fn kind(&self) -> BackendKind;

    /// Equal handles mean that buffers can be used together.
    fn context(&self) -> RawHandle;

    /// Whether a fault has spoilt something that a fresh back end on this device would share.
    fn is_beyond_recovery(&self) -> bool {
        false
    }

    /// A buffer on the device, with undefined contents.
    fn allocate(&self, len: usize) -> Result<Box<dyn Allocation>, DeviceFault>;

    /// A buffer on the device with these contents, which kernels only read.
    fn allocate_constant(&self, bytes: &[u8]) -> Result<Box<dyn Allocation>, DeviceFault>;

    /// Page-locked host memory. [`DeviceCommand::Map`] gives its address.
    fn pin(&self, len: usize) -> Result<Box<dyn Allocation>, DeviceFault>;

    /// A buffer for the memory behind a file descriptor.
    fn import(&self, file: &File, kind: MemoryKind, len: usize) -> Result<Box<dyn Allocation>, DeviceFault>;

    /// Whether [`Backend::compile`] takes SPIR-V beside OpenCL C.
    fn takes_spirv(&self) -> bool;

    fn compile(&self, source: &ProgramSource) -> Result<Box<dyn Program>, DeviceFault>;

    /// Loads what [`Program::binary`] gave for this source, on the same device and driver.
    fn load(&self, source: &ProgramSource, binary: &[u8]) -> Result<Box<dyn Program>, DeviceFault>;

    /// From one to `most` queues, as many as the driver can run side by side.
    fn queues(&self, most: usize) -> Result<Vec<Box<dyn Queue>>, DeviceFault>;
}

/// Memory that a back end has allocated. Dropping it frees the memory.
pub trait Allocation: Send + Sync {
    /// The handle by which commands name this memory.
    fn handle(&self) -> RawHandle;

    /// A buffer for a range of this memory. The range's start must be aligned as the device asks.
    fn sub_buffer(&self, bytes: Range<usize>) -> Result<Box<dyn Allocation>, DeviceFault>;
}

/// A program that has been built.
pub trait Program: Send + Sync {
    /// The compiled code, for the cache on disk.
    fn binary(&self) -> Option<Vec<u8>>;

    /// Lists the kernels. Their parameters are known only if the program was just compiled from source.
    fn describe(&self) -> Result<Vec<KernelInfo>, DeviceFault>;

    /// Looks up the kernel `name`.
    fn function(&self, name: &str) -> Result<Box<dyn Function>, DeviceFault>;

    /// Whether the kernel `name` takes a 32-bit value for each of the parameters with these indices.
    fn takes_32_bit_values(&self, name: &str, parameters: &[usize]) -> Result<bool, DeviceFault>;
}

/// A kernel of a built program. It keeps the program alive. Only one scheduler may launch it.
pub trait Function: Send + Sync {
    /// The handle by which commands name this kernel.
    fn handle(&self) -> RawHandle;

    /// The most work-items in one of the kernel's work-groups.
    fn max_group(&self) -> Result<usize, DeviceFault>;

    /// Whether the kernel declares variables in local memory.
    fn has_local_variables(&self) -> Result<bool, DeviceFault>;
}

/// Runs one list of commands at a time, in order. Only the scheduler's thread uses it.
pub trait Queue: Send {
    /// Hands the commands to the device, without waiting. A refusal shows in [`Queue::poll`].
    ///
    /// # Safety
    /// The commands name only objects of this queue's context. Those objects, and the host memory that the commands
    /// name, stay alive until `poll` gives [`Completion::Done`] or [`Completion::Failed`].
    unsafe fn submit(&mut self, commands: &[DeviceCommand]);

    /// How the submitted `commands` ended, or `None` while they run.
    fn poll(&mut self, commands: &[DeviceCommand]) -> Option<Completion>;
}

/// How a list of commands ended.
pub enum Completion {
    /// The results are visible to the host. Holds when each command ran, counted from the submission.
    Done(Vec<Range<Duration>>),
    /// A command failed, and the device has stopped using the commands' memory.
    Failed(DeviceFault),
    /// The driver cannot tell whether the commands still run, so their memory must never be freed or reused.
    Unknown(DeviceFault),
}
