//! Finds the OpenCL devices of all platforms, and drivers that are installed but not registered.

use cl3::device::*;
use cl3::platform::{CL_PLATFORM_NAME, CL_PLATFORM_VERSION, get_platform_ids, get_platform_info};
use parking_lot::Mutex;
use serde::Serialize;

use super::cl::Raw;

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
    /// Its other name there, such as `gpu:0`, if it is a GPU.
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
    #[serde(skip)]
    pub(super) raw: Raw,
}

impl DeviceInfo {
    pub(crate) fn is_nvidias(&self) -> bool {
        self.kind == DeviceKind::Gpu && self.platform.contains("NVIDIA")
    }
}

/// Every OpenCL device. Without a driver there are none, and pipelines run on the CPU path.
pub fn devices() -> Vec<DeviceInfo> {
    super::signals::keeping(list)
}

fn list() -> Vec<DeviceInfo> {
    // Some drivers start up on the first query, and not safely from two threads.
    static DISCOVERY: Mutex<()> = Mutex::new(());
    let _alone = DISCOVERY.lock();
    let platforms = get_platform_ids().unwrap_or_default().into_iter();
    let found =
        platforms.flat_map(|platform| get_device_ids(platform, CL_DEVICE_TYPE_ALL).unwrap_or_default());
    let mut devices: Vec<_> = found.map(describe).collect();
    number(&mut devices);
    devices
}

fn number(devices: &mut [DeviceInfo]) {
    devices.iter_mut().enumerate().for_each(|(index, device)| device.id = format!("opencl:{index}"));
    let mut gpus: Vec<_> = devices.iter_mut().filter(|device| device.kind == DeviceKind::Gpu).collect();
    gpus.sort_by_key(|gpu| (gpu.integrated, gpu.pci.is_none(), gpu.pci.clone()));
    gpus.into_iter().enumerate().for_each(|(index, device)| device.gpu = Some(format!("gpu:{index}")));
}

pub(super) fn describe(device: cl_device_id) -> DeviceInfo {
    let text = |key| get_device_info(device, key).map(String::from).unwrap_or_default().trim().to_owned();
    let small = |key| get_device_info(device, key).map_or(0, u32::from);
    let large = |key| get_device_info(device, key).map_or(0, u64::from);
    let platform = get_device_info(device, CL_DEVICE_PLATFORM).map_or(0, isize::from) as cl_platform_id;
    let about = |key| get_platform_info(platform, key).map(String::from).unwrap_or_default();
    DeviceInfo {
        id: "opencl".into(),
        gpu: None,
        name: text(CL_DEVICE_NAME),
        kind: match large(CL_DEVICE_TYPE) & (CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU) {
            CL_DEVICE_TYPE_GPU => DeviceKind::Gpu,
            CL_DEVICE_TYPE_CPU => DeviceKind::Cpu,
            _ => DeviceKind::Other,
        },
        vendor: text(CL_DEVICE_VENDOR),
        platform: format!("{}, {}", about(CL_PLATFORM_NAME), about(CL_PLATFORM_VERSION)),
        driver: text(CL_DRIVER_VERSION),
        version: text(CL_DEVICE_VERSION),
        integrated: small(CL_DEVICE_HOST_UNIFIED_MEMORY) != 0,
        pci: pci_address(device),
        uuid: get_device_data(device, CL_DEVICE_UUID_KHR)
            .ok()
            .and_then(|bytes| Some(spell_uuid(&bytes.try_into().ok()?))),
        compute_units: small(CL_DEVICE_MAX_COMPUTE_UNITS),
        global_memory: large(CL_DEVICE_GLOBAL_MEM_SIZE),
        max_allocation: large(CL_DEVICE_MAX_MEM_ALLOC_SIZE),
        local_memory: large(CL_DEVICE_LOCAL_MEM_SIZE),
        max_work_group_size: get_device_info(device, CL_DEVICE_MAX_WORK_GROUP_SIZE).map_or(1, usize::from),
        extensions: text(CL_DEVICE_EXTENSIONS).split_whitespace().map(String::from).collect(),
        raw: Raw(device),
    }
}

pub(super) fn spell_uuid(bytes: &[u8; 16]) -> String {
    let digits = format!("{:032x}", u128::from_be_bytes(*bytes));
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-")
}

/// From `cl_khr_pci_bus_info`, or else from AMD's own query.
fn pci_address(device: cl_device_id) -> Option<String> {
    let standard = get_device_data(device, CL_DEVICE_PCI_BUS_INFO_KHR).ok();
    let standard = standard.and_then(|bytes| bytemuck::try_pod_read_unaligned::<[u32; 4]>(&bytes).ok());
    let [domain, bus, slot, function] =
        standard.or_else(|| match get_device_data(device, CL_DEVICE_TOPOLOGY_AMD).ok()?[..] {
            [.., bus, slot, function] => Some([0, bus, slot, function].map(u32::from)),
            _ => None,
        })?;
    Some(format!("{domain:04x}:{bus:02x}:{slot:02x}.{function}"))
}

/// Each vendor's name, a word in its platform's name, its library, and the file that registers it.
const VENDORS: [(&str, &str, &str, &str); 3] = [
    ("NVIDIA", "NVIDIA", "libnvidia-opencl.so.1", "nvidia.icd"),
    ("AMD", "AMD Accelerated", "libamdocl64.so", "amdocl64.icd"),
    ("Intel", "Intel(R) OpenCL Graphics", "libigdrcl.so", "intel.icd"),
];

const LIBRARY_FOLDERS: [&str; 8] = [
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib/x86_64-linux-gnu/intel-opencl",
    "/usr/lib64",
    "/usr/lib",
    "/usr/local/nvidia/lib64",
    "/usr/local/nvidia/lib",
    "/opt/rocm/lib",
];

/// How to make GPUs appear whose driver is installed but unknown to OpenCL, as is common in containers.
pub fn driver_advice() -> Vec<String> {
    let search = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders: Vec<_> = std::env::split_paths(&search).chain(LIBRARY_FOLDERS.map(Into::into)).collect();
    let devices = devices();
    let mut advice = Vec::new();
    for (vendor, platform, library, file) in VENDORS {
        let found = folders
            .iter()
            .map(|folder| folder.join(library))
            .find(|path| path.is_absolute() && path.exists());
        if let Some(path) = found.filter(|_| !devices.iter().any(|device| device.platform.contains(platform)))
        {
            let quoted = format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"));
            advice.push(format!(
                "{vendor}'s OpenCL library is installed but shows no device. To register it, run as root: \
                 mkdir -p /etc/OpenCL/vendors && echo {quoted} > /etc/OpenCL/vendors/{file} \
                 (without root, write that file to any folder and set OCL_ICD_VENDORS to the folder, with a slash at its end)"
            ));
        }
    }
    if get_platform_ids() == Err(cl3::error_codes::DLOPEN_RUNTIME_LOAD_FAILED) {
        advice.push("OpenCL's loader, libOpenCL.so.1, is missing. On Debian or Ubuntu: apt install ocl-icd-libopencl1".into());
    }
    advice
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_count_discrete_ones_first_in_pci_order() {
        let like = |kind, integrated, pci: &str| DeviceInfo {
            kind,
            integrated,
            pci: Some(pci.into()),
            ..devices().remove(0)
        };
        let mut found = [
            like(DeviceKind::Cpu, true, "0000:00:00.0"),
            like(DeviceKind::Gpu, true, "0000:00:02.0"),
            like(DeviceKind::Gpu, false, "0000:af:00.0"),
            like(DeviceKind::Gpu, false, "0000:3b:00.0"),
        ];
        found[0].gpu = None;
        number(&mut found);
        assert_eq!(
            found.each_ref().map(|at| at.gpu.as_deref()),
            [None, Some("gpu:2"), Some("gpu:1"), Some("gpu:0")]
        );
    }
}
