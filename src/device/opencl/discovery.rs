//! Finds the OpenCL devices of all platforms, and drivers that are installed but not registered.

use std::sync::Arc;

use opencl3::device::{
    CL_DEVICE_PCI_BUS_INFO_KHR, CL_DEVICE_TOPOLOGY_AMD, CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU,
    CL_DEVICE_TYPE_GPU, CL_DEVICE_UUID_KHR, Device,
};
use opencl3::error_codes::DLOPEN_RUNTIME_LOAD_FAILED;
use opencl3::platform::{Platform, get_platforms};
use parking_lot::Mutex;

use super::{OpenClAdapter, unregistered};
use crate::device::info::uuid_text;
use crate::device::{DeviceInfo, DeviceKind};

/// Every OpenCL device. Without a driver there are none, and pipelines run on the CPU path.
pub fn devices() -> Vec<DeviceInfo> {
    super::signals::with_handlers_kept(list)
}

fn list() -> Vec<DeviceInfo> {
    // Some drivers start up on the first query, and not safely from two threads.
    static DISCOVERY: Mutex<()> = Mutex::new(());
    let _guard = DISCOVERY.lock();
    let mut platforms = get_platforms().unwrap_or_default();
    let has_nvidia =
        platforms.iter().any(|platform| platform.name().is_ok_and(|name| name.contains("NVIDIA")));
    let are_chosen_by_user = !platforms.is_empty() && std::env::var_os("OCL_ICD_VENDORS").is_some();
    if !has_nvidia && !are_chosen_by_user {
        platforms.extend(unregistered::nvidia_platform());
    }
    let ids =
        platforms.iter().flat_map(|platform| platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default());
    let mut devices: Vec<_> = ids.map(|id| describe(Device::new(id))).collect();
    assign_names(&mut devices);
    devices
}

/// Gives the devices their names `opencl:N` and `gpu:N`.
fn assign_names(devices: &mut [DeviceInfo]) {
    for (index, device) in devices.iter_mut().enumerate() {
        device.id = format!("opencl:{index}");
    }
    let mut gpus: Vec<_> = devices.iter_mut().filter(|device| device.kind == DeviceKind::Gpu).collect();
    gpus.sort_by_key(|gpu| (gpu.integrated, gpu.pci.is_none(), gpu.pci.clone()));
    for (index, gpu) in gpus.into_iter().enumerate() {
        gpu.gpu = Some(format!("gpu:{index}"));
    }
}

/// Queries a device's properties. [`assign_names`] gives it its names.
pub(super) fn describe(device: Device) -> DeviceInfo {
    let text = |value: opencl3::Result<String>| value.unwrap_or_default().trim().to_owned();
    let platform = Platform::new(device.platform().unwrap_or_default());
    let uuid = device.get_data(CL_DEVICE_UUID_KHR).ok().and_then(|bytes| bytes.try_into().ok());
    let info = DeviceInfo {
        id: "opencl".into(),
        gpu: None,
        name: text(device.name()),
        kind: match device.dev_type().unwrap_or(0) & (CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU) {
            CL_DEVICE_TYPE_GPU => DeviceKind::Gpu,
            CL_DEVICE_TYPE_CPU => DeviceKind::Cpu,
            _ => DeviceKind::Other,
        },
        vendor: text(device.vendor()),
        platform: format!(
            "{}, {}",
            platform.name().unwrap_or_default(),
            platform.version().unwrap_or_default()
        ),
        driver: text(device.driver_version()),
        version: text(device.version()),
        integrated: device.host_unified_memory().unwrap_or(false),
        pci: pci_address(device),
        uuid: uuid.as_ref().map(uuid_text),
        compute_units: device.max_compute_units().unwrap_or(0),
        global_memory: device.global_mem_size().unwrap_or(0),
        max_allocation: device.max_mem_alloc_size().unwrap_or(0),
        local_memory: device.local_mem_size().unwrap_or(0),
        max_work_group_size: device.max_work_group_size().unwrap_or(1),
        extensions: text(device.extensions()).split_whitespace().map(String::from).collect(),
        adapter: Arc::new(OpenClAdapter(device)),
        open_video: None,
    };
    DeviceInfo { open_video: info.is_nvidias().then_some(crate::device::cuda::nvdec::open), ..info }
}

/// A device's PCI address, from `cl_khr_pci_bus_info` or else from AMD's own query.
fn pci_address(device: Device) -> Option<String> {
    let standard = device.get_data(CL_DEVICE_PCI_BUS_INFO_KHR).ok();
    let standard = standard.and_then(|bytes| bytemuck::try_pod_read_unaligned::<[u32; 4]>(&bytes).ok());
    let [domain, bus, slot, function] =
        standard.or_else(|| match device.get_data(CL_DEVICE_TOPOLOGY_AMD).ok()?[..] {
            [.., bus, slot, function] => Some([0, bus, slot, function].map(u32::from)),
            _ => None,
        })?;
    Some(format!("{domain:04x}:{bus:02x}:{slot:02x}.{function}"))
}

/// Each vendor's name, a word in its platform's name, its library, and the file that registers it.
const VENDORS: [(&str, &str, &str, &str); 3] = [
    ("NVIDIA", "NVIDIA", unregistered::LIBRARY, "nvidia.icd"),
    ("AMD", "AMD Accelerated", "libamdocl64.so", "amdocl64.icd"),
    ("Intel", "Intel(R) OpenCL Graphics", "libigdrcl.so", "intel.icd"),
];

/// Where a vendor's library is looked for, after `LD_LIBRARY_PATH`.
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
    if get_platforms().is_err_and(|cause| cause.0 == DLOPEN_RUNTIME_LOAD_FAILED) {
        advice.push("OpenCL's loader, libOpenCL.so.1, is missing. On Debian or Ubuntu: apt install ocl-icd-libopencl1".into());
    }
    advice
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_count_discrete_ones_first_in_pci_order() {
        let device_with = |kind, integrated, pci: &str| DeviceInfo {
            kind,
            integrated,
            pci: Some(pci.into()),
            ..devices().remove(0)
        };
        let mut found = [
            device_with(DeviceKind::Cpu, true, "0000:00:00.0"),
            device_with(DeviceKind::Gpu, true, "0000:00:02.0"),
            device_with(DeviceKind::Gpu, false, "0000:af:00.0"),
            device_with(DeviceKind::Gpu, false, "0000:3b:00.0"),
        ];
        found[0].gpu = None;
        assign_names(&mut found);
        assert_eq!(
            found.each_ref().map(|device| device.gpu.as_deref()),
            [None, Some("gpu:2"), Some("gpu:1"), Some("gpu:0")]
        );
    }
}
