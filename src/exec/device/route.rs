//! Chooses each sample's route to the device.

use std::sync::Arc;

use smallvec::SmallVec;

use super::frame::Conversion;
use super::slice::Extent;
use super::{DeviceExecutor, jpeg};
use crate::base::error::Result;
use crate::base::geometry::Region;
use crate::codec::Coding;
use crate::device::ImportedFrame;
use crate::exec::host::Encoded;
use crate::exec::{Executor, PlannedSample};
use crate::memory::too_large;
use crate::spec::Decode;

/// Why the CPU decodes a sample that the device could have decoded.
pub const IDLE_CORES: &str = "idle cores";

/// A sample's route, with the room that it takes in a slice.
pub struct RouteChoice {
    pub extent: Extent,
    /// Why the CPU decodes the sample, if it does.
    pub reason: Option<&'static str>,
}

#[derive(Clone)]
pub struct Router {
    pub executor: Arc<Executor>,
    pub device: Arc<DeviceExecutor>,
}

impl Router {
    /// `number` counts the pipeline's samples. `refusal` is why the device gave the sample up in an earlier attempt.
    pub fn choose(
        &self,
        sample: &PlannedSample,
        number: u64,
        refusal: Option<&'static str>,
    ) -> Result<RouteChoice> {
        let reason = match refusal.map_or_else(|| self.coded(sample, number), Err) {
            Ok(extent) => return Ok(RouteChoice { extent, reason: None }),
            Err(reason) => Some(reason),
        };
        // The CPU has neither the users' kernels, nor the pictures of an earlier phase, nor imported memory.
        let needs_device = sample.plan.has_kernel()
            || sample.images.is_empty()
            || sample.images.iter().any(|image| image.imported().is_some());
        let mut extent = self.regions(sample)?;
        if !self.fits(&extent) && !needs_device {
            extent = Extent::finished(&sample.plan);
        }
        if self.fits(&extent) {
            Ok(RouteChoice { extent, reason })
        } else {
            Err(too_large("its upload", extent.alone()))
        }
    }

    fn fits(&self, extent: &Extent) -> bool {
        extent.alone() <= self.executor.budgets.max_slice
    }

    /// The sample with its files decoded by the device, or why they are not to be.
    fn coded(&self, sample: &PlannedSample, number: u64) -> Result<Extent, &'static str> {
        let images =
            sample.plan.regions().map(|(slot, region)| self.jpeg(sample.images[slot].encoded(), region));
        let extent = Extent::coded(&sample.plan, images)?;
        if !self.executor.shared.balance.is_for_device(number, sample.file_bytes()) {
            return Err(IDLE_CORES);
        }
        if self.fits(&extent) { Ok(extent) } else { Err("too large") }
    }

    /// A region of an image as the device decodes it, or why it cannot.
    pub fn jpeg<'a>(&self, image: Encoded<'a>, region: Region) -> Result<jpeg::Image<'a>, &'static str> {
        let Some(decoder) = &self.device.kernels.jpeg else {
            let is_asked = self.executor.shared.config.decode == Decode::Cpu;
            return Err(if is_asked { "decode = cpu" } else { "device not suited" });
        };
        jpeg::Image::new(jpeg::accept(image.header)?, image.file, region, decoder.shape).ok_or("too large")
    }

    /// The sample with its files decoded by the CPU, and its frames of plain pixels converted by the device.
    fn regions(&self, sample: &PlannedSample) -> Result<Extent> {
        let (mut frames, mut decoded) = (Vec::new(), SmallVec::<[_; 2]>::new());
        for (slot, region) in sample.plan.regions() {
            let image = &sample.images[slot];
            let Coding::Raw(raw) = image.header.coding else {
                decoded.push(region);
                continue;
            };
            let device = self.device.client.device();
            let loan =
                image.imported().map(|(memory, bytes)| ImportedFrame::new(memory, device, bytes.clone()));
            frames.push(Conversion { raw, region, loan: loan.transpose()? });
        }
        Ok(Extent::region(&sample.plan, frames, decoded.into_iter()))
    }
}
