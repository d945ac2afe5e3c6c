//! The records from which the kernels in `kernels/steps/` learn what to do.

use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;

use super::slice::DecodedRegion;
use crate::base::geometry::Region;
use crate::device::programs::ProgramSource;
use crate::plan::{Action, BatchLayout, Plan, Slot, Step, ValuePlace};
use crate::steps::encode::{DeviceWindow, Encoder, StepArguments, StepWindows};
use crate::steps::{StepProgram, point};

/// The kernel that converts frames of plain pixels. It is launched as a step is.
pub const FRAME_KERNEL: &str = "frame";

/// The source of one of the steps' programs.
pub fn source(program: &StepProgram) -> ProgramSource {
    ProgramSource::new(program.name, program.code, &point::build_options())
}

/// One step as its kernel reads it. Mirrors `Step` in `kernels/steps/common.cl`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct StepRecord {
    target: DeviceWindow,
    /// The first input, and the size of the whole picture that it is a window of.
    source: DeviceWindow,
    source_width: u32,
    source_height: u32,
    arguments: StepArguments,
}

impl StepRecord {
    /// Where [`StepArguments::detail`] lies within a record.
    pub const DETAIL: usize = std::mem::offset_of!(Self, arguments.detail);

    /// The conversion of a frame's `region` into `target`.
    pub(super) fn of_frame(target: DecodedRegion, region: Region, detail: u32, is_wide: bool) -> Self {
        let target = window(region, target.offset as usize, false, region.x.len());
        let arguments = StepArguments { detail, first: is_wide.into(), ..StepArguments::default() };
        Self { target, arguments, ..Self::default() }
    }

    /// The record of a plan's step. It also puts the step's parameters in the upload. `locate` tells where each value
    /// of the plan is.
    pub(super) fn of_step(
        plan: &Plan,
        step: &Step,
        locate: impl Fn(Slot) -> DeviceWindow,
        encoder: &mut Encoder,
    ) -> Self {
        let inputs = step.inputs.iter().map(|&slot| locate(slot)).collect();
        let windows = StepWindows { target: locate(step.outputs.start), inputs };
        let arguments = match &step.action {
            Action::BuiltIn(built_in) => built_in.encode(&windows, encoder),
            Action::Kernel(call) => {
                let buffers = step.inputs.iter().copied().chain(step.outputs.clone());
                let offsets = buffers.map(|slot| locate(slot).offset);
                let words: SmallVec<[u32; 16]> = offsets.chain(call.scalars.iter().copied()).collect();
                StepArguments { detail: encoder.put(&words), ..StepArguments::default() }
            }
            Action::Host(_) => return Self::default(),
        };
        let size = step.inputs.first().map(|&slot| plan.values[slot].shape.size()).unwrap_or_default();
        Self {
            target: windows.target,
            source: windows.inputs.first().copied().unwrap_or_default(),
            source_width: size.width as u32,
            source_height: size.height as u32,
            arguments,
        }
    }
}

/// The bytes that the parameters of a plan's steps take in the upload.
pub fn parameter_bytes(plan: &Plan) -> usize {
    let mut encoder = Encoder::counting();
    for step in &plan.steps {
        StepRecord::of_step(plan, step, |_| DeviceWindow::default(), &mut encoder);
    }
    encoder.offset()
}

/// Knows where a plan's values are on the device.
pub struct Placement<'a> {
    pub plan: &'a Plan,
    pub row: usize,
    /// The offset of the plan's arena in the work buffer.
    pub arena: usize,
    /// Each decoded region, by its slot.
    pub sources: &'a [(Slot, DecodedRegion)],
    pub pictures: &'a BatchLayout,
}

impl Placement<'_> {
    /// Where the value in `slot` is.
    pub fn locate(&self, slot: Slot) -> DeviceWindow {
        let value = &self.plan.values[slot];
        let source = self.sources.iter().find(|(decoded, _)| *decoded == slot).map(|&(_, region)| region);
        let (offset, in_pictures) = match value.place {
            ValuePlace::Arena(offset) => (self.arena + offset, false),
            ValuePlace::View(view) => (self.pictures.of_row(self.row, &self.plan.views[view]).start, true),
            ValuePlace::EarlierPhase { view, picture } => (self.pictures.bytes(view, picture).start, true),
            ValuePlace::Source | ValuePlace::Unused => {
                (source.map_or(0, |source| source.offset as usize), false)
            }
        };
        window(value.window, offset, in_pictures, source.map_or(value.window.x.len(), |source| source.stride))
    }
}

fn window(Region { x, y }: Region, offset: usize, in_pictures: bool, stride: usize) -> DeviceWindow {
    let [offset, left, top, width, height, stride] =
        [offset, x.start, y.start, x.len(), y.len(), stride].map(|number| number as u32);
    DeviceWindow { offset, in_pictures: in_pictures.into(), left, top, width, height, stride }
}
