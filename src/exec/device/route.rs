//! Chooses each sample's route to the device.

use std::sync::Arc;

use smallvec::SmallVec;

use super::frame::{FrameConversion, FramePlace};
use super::slice::SampleFootprint;
use super::{DeviceExecutor, jpeg};
use crate::base::error::Result;
use crate::base::geometry::Region;
use crate::device::ImportedFrame;
use crate::device::video::refusals::IDLE_CORES;
use crate::exec::host::EncodedImage;
use crate::exec::{Executor, ImageBytes, PlannedSample};
use crate::memory::too_large;
use crate::spec::Decode;

/// A sample's route, with the room that it takes in a slice.
pub struct RouteChoice {
    pub footprint: SampleFootprint,
    /// Why the CPU decodes the sample, if it does.
    pub reason: Option<&'static str>,
}

/// Chooses routes, from the pipeline's settings, its budgets and the device's kernels.
#[derive(Clone)]
pub struct Router {
    pub executor: Arc<Executor>,
    pub device: Arc<DeviceExecutor>,
}

impl Router {
    /// The first route that is open to a sample and fits a slice. `number` counts the pipeline's samples. `refusal` is
    /// why the device gave the sample up in an earlier attempt.
    pub fn choose(
        &self,
        sample: &PlannedSample,
        number: u64,
        refusal: Option<&'static str>,
    ) -> Result<RouteChoice> {
        let reason = match refusal.map_or_else(|| self.coded(sample, number), Err) {
            Ok(footprint) => return Ok(RouteChoice { footprint, reason: None }),
            Err(_) if sample.is_decoded_on_device() => None,
            Err(reason) => sample.images.iter().find_map(|image| image.cpu_reason).or(Some(reason)),
        };
        // The CPU has neither the users' kernels, nor the pictures of an earlier phase, nor imported memory.
        let needs_device = sample.plan.has_kernel()
            || sample.images.is_empty()
            || sample.images.iter().any(|image| image.imported().is_some());
        let mut footprint = self.regions(sample)?;
        if !self.fits(&footprint) && !needs_device {
            footprint = SampleFootprint::finished(&sample.plan);
        }
        if self.fits(&footprint) {
            Ok(RouteChoice { footprint, reason })
        } else {
            Err(too_large("its upload", footprint.bytes_alone()))
        }
    }

    fn fits(&self, footprint: &SampleFootprint) -> bool {
        footprint.bytes_alone() <= self.executor.budgets.max_slice
    }

    /// The sample's footprint if the device decodes its files, or why the device is not to.
    fn coded(&self, sample: &PlannedSample, number: u64) -> Result<SampleFootprint, &'static str> {
        let images =
            sample.plan.regions().map(|(slot, region)| self.jpeg(sample.images[slot].encoded(), region));
        let footprint = SampleFootprint::coded(&sample.plan, images)?;
        if !self.executor.shared.balance.is_for_device(number, sample.file_bytes()) {
            return Err(IDLE_CORES);
        }
        if self.fits(&footprint) { Ok(footprint) } else { Err("too large") }
    }

    /// A region of an image as the device decodes it, or why it cannot.
    pub fn jpeg<'a>(
        &self,
        image: EncodedImage<'a>,
        region: Region,
    ) -> Result<jpeg::CodedRegion<'a>, &'static str> {
        let Some(decoder) = &self.device.kernels.jpeg else {
            let is_asked = self.executor.shared.config.decode == Decode::Cpu;
            return Err(if is_asked { "decode = cpu" } else { "device not suited" });
        };
        jpeg::CodedRegion::new(jpeg::accept(image.header)?, image.file, region, decoder.group_sizes)
            .ok_or("too large")
    }

    /// The sample's footprint if the CPU decodes its files, and the device converts its frames of plain pixels.
    fn regions(&self, sample: &PlannedSample) -> Result<SampleFootprint> {
        let mut frames = Vec::new();
        let mut decoded = SmallVec::<[_; 2]>::new();
        for (slot, region) in sample.plan.regions() {
            let image = &sample.images[slot];
            let Some(raw) = image.as_frame() else {
                decoded.push(&sample.plan.values[slot]);
                continue;
            };
            let device = self.device.client.device();
            let place = match (image.imported(), &image.bytes) {
                (Some((memory, bytes)), _) => {
                    FramePlace::Imported(ImportedFrame::new(memory, device, bytes.clone())?)
                }
                (_, ImageBytes::OnDevice(frame, _)) if frame.is_on(device) => {
                    FramePlace::Decoded((**frame).clone())
                }
                _ => FramePlace::Upload,
            };
            frames.push(FrameConversion { raw, region, place });
        }
        Ok(SampleFootprint::region(&sample.plan, frames, decoded.into_iter()))
    }
}
