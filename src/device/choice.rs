//! A pipeline's `device` setting.

use std::fmt;

use super::{DeviceInfo, devices, driver_advice};
use crate::base::error::{Error, Result, error};

/// Where a pipeline runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceChoice {
    /// The first GPU where there is one that can compile the kernels, and otherwise the CPU path.
    #[default]
    Auto,
    /// The CPU path, without OpenCL.
    Cpu,
    /// A GPU by its number. Discrete ones come first, in PCI order.
    Gpu(usize),
    /// Any OpenCL device, by its index in [`devices`].
    OpenCl(usize),
    /// The card that CUDA calls by this number, under `CUDA_VISIBLE_DEVICES`.
    Cuda(usize),
}

impl DeviceChoice {
    /// The device that this names, or `None` for the CPU path.
    pub(crate) fn resolve(self) -> Result<Option<DeviceInfo>> {
        if self == Self::Cpu {
            return Ok(None);
        }
        let name = self.to_string();
        let devices = devices();
        if self == Self::Auto {
            return Ok(first_usable_gpu(devices));
        }
        let uuid = match self {
            Self::Cuda(ordinal) => {
                let unknown = |cause: Error| {
                    cause
                        .context(format_args!("there is no device `{name}`"))
                        .with_help("install NVIDIA's driver, or set `device` to \"auto\"")
                };
                super::cuda::uuids().map_err(unknown)?.into_iter().nth(ordinal)
            }
            _ => None,
        };
        let found = devices.iter().find(|device| {
            device.id == name || device.gpu.as_ref() == Some(&name) || (uuid.is_some() && device.uuid == uuid)
        });
        if found.is_some() {
            return Ok(found.cloned());
        }
        let present = devices
            .iter()
            .map(|device| format!("{} ({})", device.gpu.as_ref().unwrap_or(&device.id), device.name));
        let present: Vec<_> = present.chain(["cpu".into()]).collect();
        let help: Vec<_> = driver_advice()
            .into_iter()
            .chain([format!("set `device` to one of: {}", present.join(", "))])
            .collect();
        Err(error!(Device, "there is no device `{name}`").with_help(help.join("\n  help: ")))
    }
}

/// The first GPU that can compile the kernels, which are OpenCL C 1.2.
fn first_usable_gpu(devices: Vec<DeviceInfo>) -> Option<DeviceInfo> {
    let is_too_old =
        |gpu: &DeviceInfo| ["OpenCL 1.0", "OpenCL 1.1"].iter().any(|old| gpu.version.starts_with(old));
    for number in 0.. {
        let name = Some(DeviceChoice::Gpu(number).to_string());
        let gpu = devices.iter().find(|device| device.gpu == name)?;
        if !is_too_old(gpu) {
            return Some(gpu.clone());
        }
        tracing::warn!("{} is passed over: it has {}, and feedmill needs OpenCL 1.2", gpu.name, gpu.version);
    }
    None
}

impl std::str::FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_lowercase();
        let (kind, number) =
            lower.split_once(':').map_or((&*lower, None), |(kind, number)| (kind, Some(number.parse())));
        match (kind, number) {
            ("auto", None) => Ok(Self::Auto),
            ("cpu", None) => Ok(Self::Cpu),
            ("gpu", None) => Ok(Self::Gpu(0)),
            ("gpu", Some(Ok(index))) => Ok(Self::Gpu(index)),
            ("opencl", Some(Ok(index))) => Ok(Self::OpenCl(index)),
            ("cuda", None) => Ok(Self::Cuda(0)),
            ("cuda", Some(Ok(ordinal))) => Ok(Self::Cuda(ordinal)),
            _ => Err(error!(Spec, "unknown device `{text}`")
                .with_help("use auto, cpu, gpu, gpu:N, opencl:N or cuda:N; `feedmill devices` lists them")),
        }
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Gpu(index) => write!(f, "gpu:{index}"),
            Self::OpenCl(index) => write!(f, "opencl:{index}"),
            Self::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
        }
    }
}
