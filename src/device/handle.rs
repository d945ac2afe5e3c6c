//! The public handle to a context, its programs and its scheduler.

use std::ffi::c_void;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::backend::{Backend, BackendKind};
use super::cuda::{self, CudaBackend};
use super::registry::ProgramRegistry;
use super::scheduler::Scheduler;
use super::{DeviceChoice, DeviceInfo};
use crate::base::error::Result;

/// An open device: its context, its compiled programs and its scheduler.
///
/// All pipelines in the process that name a device share one of these. Pipelines, tensors and
/// clones keep it open, and it is released with the last of them.
#[derive(Clone)]
pub struct Device(pub(super) Arc<OpenDevice>);

/// What the clones of a [`Device`] share.
///
/// Fields drop in order, so the scheduler stops while the programs and the context are still there.
pub(super) struct OpenDevice {
    pub scheduler: Scheduler,
    pub programs: ProgramRegistry,
    pub backend: Box<dyn Backend>,
    pub info: DeviceInfo,
}

/// The contexts that pipelines in this process can share.
static OPEN: Mutex<Vec<Weak<OpenDevice>>> = Mutex::new(Vec::new());

impl Device {
    /// Opens a device with OpenCL, or shares it if it is open. `Auto` and `Cpu` may mean the CPU path, which
    /// gives `None`. Blocks while a context is created.
    pub fn open(choice: DeviceChoice) -> Result<Option<Self>> {
        choice.resolve()?.map(|info| Self::shared(info, BackendKind::OpenCl)).transpose()
    }

    /// The open context of this kind on this device, or a new one if there is none or a fault has retired it.
    pub(crate) fn shared(info: DeviceInfo, kind: BackendKind) -> Result<Self> {
        let mut open = OPEN.lock();
        open.retain(|device| device.strong_count() > 0);
        let usable = |device: &Arc<OpenDevice>| {
            device.info.adapter.handle() == info.adapter.handle()
                && device.backend.kind() == kind
                && !device.scheduler.is_retired()
        };
        if let Some(device) = open.iter().filter_map(Weak::upgrade).find(usable) {
            return Ok(Self(device));
        }
        let device = match kind {
            BackendKind::OpenCl => Self::new(info.adapter.open(&info)?, info)?,
            BackendKind::Cuda => {
                let device = Self::new(Box::new(CudaBackend::open(&info)?), info)?;
                cuda::check(&device)?;
                device
            }
        };
        open.push(Arc::downgrade(&device.0));
        Ok(device)
    }

    pub(super) fn new(backend: Box<dyn Backend>, info: DeviceInfo) -> Result<Self> {
        let scheduler = Scheduler::start(&*backend)?;
        Ok(Self(Arc::new(OpenDevice { scheduler, programs: ProgramRegistry::default(), backend, info })))
    }

    pub(super) fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    /// The device's properties.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    /// The API through which the device is reached.
    pub fn backend_kind(&self) -> BackendKind {
        self.backend().kind()
    }

    /// Whether the buffers of the two can be used in one job.
    pub(crate) fn shares_context_with(&self, other: &Self) -> bool {
        self.backend().context() == other.backend().context()
    }

    /// Whether a fault has spoilt the device for the rest of the process.
    pub(crate) fn is_beyond_recovery(&self) -> bool {
        self.backend().is_beyond_recovery()
    }

    /// The `cl_context`, which is valid while this device is open. It is null on CUDA's back end.
    pub fn raw_context(&self) -> *mut c_void {
        match self.backend_kind() {
            BackendKind::OpenCl => self.backend().context().0,
            BackendKind::Cuda => std::ptr::null_mut(),
        }
    }

    /// The `cl_device_id`.
    pub fn raw_device(&self) -> *mut c_void {
        self.0.info.adapter.handle().0
    }

    /// A weak handle: a function that gives this device for as long as something else keeps it open.
    pub(crate) fn downgrade(&self) -> impl Fn() -> Option<Self> + Send + Sync + use<> {
        let weak = Arc::downgrade(&self.0);
        move || weak.upgrade().map(Self)
    }
}

impl std::fmt::Debug for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Device({}, {})", self.info().id, self.info().name)
    }
}
