//! The public handle to a context, its programs and its scheduler.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::cl::{Context, Explain};
use super::registry::Registry;
use super::scheduler::Scheduler;
use super::{DeviceChoice, DeviceInfo, discovery};
use crate::base::error::Result;

/// An open OpenCL device: its context, its compiled programs and its scheduler.
///
/// All pipelines in the process that name a device share one of these. Pipelines, tensors and
/// clones keep it open, and it is released with the last of them.
#[derive(Clone)]
pub struct Device(pub(super) Arc<Open>);

/// The scheduler stops first, while the rest is still there.
pub(super) struct Open {
    pub scheduler: Scheduler,
    pub programs: Registry,
    pub context: Context,
    pub info: DeviceInfo,
}

static OPEN: Mutex<Vec<Weak<Open>>> = Mutex::new(Vec::new());

impl Device {
    /// Opens a device, or shares it if it is open. `Auto` and `Cpu` may mean the CPU path, which
    /// gives `None`. Blocks while a context is created.
    pub fn open(choice: DeviceChoice) -> Result<Option<Self>> {
        choice.resolve()?.map(Self::shared).transpose()
    }

    pub(crate) fn shared(info: DeviceInfo) -> Result<Self> {
        let mut open = OPEN.lock();
        open.retain(|device| device.strong_count() > 0);
        let usable = |device: &Arc<Open>| device.info.raw == info.raw && !device.scheduler.is_retired();
        if let Some(device) = open.iter().filter_map(Weak::upgrade).find(usable) {
            return Ok(Self(device));
        }
        let raw = cl3::context::create_context(&[info.raw.0], null(), None, null_mut())
            .explain("create a context")?;
        // SAFETY: the context is new, so its reference is ours.
        let device = Self::new(unsafe { Context::new(raw) }, info)?;
        open.push(Arc::downgrade(&device.0));
        Ok(device)
    }

    /// Wraps your own context, so that tensors can be used with your kernels and buffers. Pass the
    /// result to [`Spec::on_device`](crate::Spec::on_device). It takes its own reference to the context.
    ///
    /// # Safety
    /// `context` is a valid `cl_context`, and `device` is one of its `cl_device_id`s.
    pub unsafe fn from_raw(context: *mut c_void, device: *mut c_void) -> Result<Self> {
        // SAFETY: the caller vouches for the context, and retaining it gives us a reference.
        let context = unsafe { cl3::context::retain_context(context).map(|()| Context::new(context)) };
        let listed = discovery::devices().into_iter().find(|info| info.raw.0 == device);
        Self::new(
            context.explain("retain the context")?,
            listed.unwrap_or_else(|| discovery::describe(device)),
        )
    }

    fn new(context: Context, info: DeviceInfo) -> Result<Self> {
        let scheduler = Scheduler::start(&context, &info)?;
        Ok(Self(Arc::new(Open { scheduler, programs: Registry::default(), context, info })))
    }

    /// Its properties.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    /// The `cl_context`, which is valid while this device is open.
    pub fn raw_context(&self) -> *mut c_void {
        self.0.context.raw()
    }

    /// The `cl_device_id`.
    pub fn raw_device(&self) -> *mut c_void {
        self.0.info.raw.0
    }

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
