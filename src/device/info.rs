//! The properties of a device.

use std::sync::Arc;

use serde::Serialize;

use super::backend::Adapter;

/// What sort of processor a device is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DeviceKind {
    /// A graphics processor.
    Gpu,
    /// The host's processor, through a driver such as PoCL.
    Cpu,
    /// Anything else.
    Other,
}

/// An OpenCL device and its properties.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its name in a pipeline's `device`, such as `opencl:0`.
    pub id: String,
    /// Its alias in a pipeline's `device`, such as `gpu:0`. `None` if it is not a GPU.
    pub gpu: Option<String>,
    /// The vendor's name for it.
    pub name: String,
    /// What sort of processor it is.
    pub kind: DeviceKind,
    /// Who made it.
    pub vendor: String,
    /// The platform's name and version.
    pub platform: String,
    /// The driver's version.
    pub driver: String,
    /// The version of OpenCL.
    pub version: String,
    /// Whether it shares the host's memory.
    pub integrated: bool,
    /// Its address on the PCI bus, where the driver tells.
    pub pci: Option<String>,
    /// Its UUID, where the driver tells.
    pub uuid: Option<String>,
    /// Its compute units.
    pub compute_units: u32,
    /// Its memory, in bytes.
    pub global_memory: u64,
    /// Its largest buffer, in bytes.
    pub max_allocation: u64,
    /// The local memory of a work-group, in bytes.
    pub local_memory: u64,
    /// The most items in a work-group.
    pub max_work_group_size: usize,
    /// Its OpenCL extensions.
    pub extensions: Vec<String>,
    /// Creates contexts on the device.
    #[serde(skip)]
    pub(super) adapter: Arc<dyn Adapter>,
    /// Set if the vendor's devices decode video.
    #[serde(skip)]
    pub(crate) open_video: Option<super::video::OpenVideoEngine>,
}

impl DeviceInfo {
    /// Whether this is a GPU on NVIDIA's own driver.
    pub(crate) fn is_nvidias(&self) -> bool {
        self.kind == DeviceKind::Gpu && self.platform.contains("NVIDIA")
    }
}

/// A UUID in its usual written form.
pub(super) fn uuid_text(bytes: &[u8; 16]) -> String {
    let digits = format!("{:032x}", u128::from_be_bytes(*bytes));
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-")
}
