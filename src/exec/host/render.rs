//! Decodes one sample and runs its plan, on the CPU.

use std::ops::Range;
use std::time::{Duration, Instant};

use bytemuck::{cast_slice, cast_slice_mut};
use smallvec::SmallVec;

use super::call;
use crate::base::error::{Error, FailureCause, Result, error};
use crate::base::format::DType;
use crate::base::pixel::DecodedRows;
use crate::codec::{Header, ScratchNeeds};
use crate::exec::PlannedSample;
use crate::plan::{Action, Plan, Slot, Step, Value, ValuePlace};
use crate::runtime::clock::TimeSum;
use crate::runtime::host::BumpAllocator;
use crate::steps::{BuiltIn, SourceReader, StepInput, StepTarget};

/// One image of a sample, as a decoder takes it.
#[derive(Clone, Copy)]
pub struct EncodedImage<'a> {
    pub header: &'a Header,
    pub file: &'a [u8],
    /// What errors call the image, where a sample has several.
    pub name: Option<&'a str>,
}

/// A plan's part of the batch's pictures.
pub struct RenderTargets<'a> {
    /// The memory of each of the plan's views.
    pub views: SmallVec<[&'a mut [u8]; 2]>,
    /// What an earlier phase left, by view and picture.
    pub earlier_phase: &'a dyn Fn(usize, usize) -> &'a [u8],
}

/// The steps of a plan that read the source in `slot`, which are all resamplings.
fn readers(plan: &Plan, slot: Slot) -> impl Iterator<Item = (&Step, &BuiltIn)> {
    let reads_it = move |step: &&Step| step.inputs.first() == Some(&slot);
    plan.steps.iter().filter(reads_it).filter_map(|step| Some((step, step.as_built_in()?)))
}

/// The memory that [`render`] uses.
pub fn needs(PlannedSample { images, plan, .. }: &PlannedSample) -> ScratchNeeds {
    let mut peak = ScratchNeeds::default();
    for (slot, region) in plan.regions() {
        let image = images[slot].encoded();
        let ScratchNeeds { scratch, library } = image.header.needs(image.file.len(), region);
        let filters = readers(plan, slot).map(|(_, step)| step.scratch_bytes());
        peak = ScratchNeeds {
            scratch: peak.scratch.max(scratch + filters.sum::<usize>()),
            library: peak.library.max(library),
        };
    }
    for step in &plan.steps {
        if let Action::BuiltIn(step) = &step.action {
            peak.scratch = peak.scratch.max(step.scratch_bytes());
        }
    }
    ScratchNeeds { scratch: peak.scratch + BumpAllocator::bytes::<u8>(plan.arena), ..peak }
}

/// Decodes a sample and writes each view of its plan. Returns the part of the time that was decoding.
pub fn render(
    PlannedSample { images, plan, .. }: &PlannedSample,
    scratch: &mut BumpAllocator,
    pictures: RenderTargets,
) -> Result<Duration> {
    let mut memory = PlanMemory { plan, arena: scratch.take(plan.arena), pictures };
    let mut decoding = Duration::ZERO;
    for (slot, _) in plan.regions() {
        images[slot].bring_to_host()?;
        let image = images[slot].encoded();
        let scratch = &mut BumpAllocator(scratch.0);
        let mut readers: SmallVec<[_; 2]> = readers(plan, slot)
            .map(|(step, built_in)| (step, SourceReader::new(built_in, scratch)))
            .collect();
        let start = Instant::now();
        let filtering = TimeSum::default();
        image.decode(&plan.values[slot], scratch, &mut |lines| {
            filtering.measure(|| {
                for (step, reader) in &mut readers {
                    reader.push(lines, cast_slice_mut(memory.split(step).1));
                }
            })
        })?;
        decoding += start.elapsed().saturating_sub(filtering.read());
        for (step, reader) in readers {
            reader.finish(cast_slice_mut(memory.split(step).1));
        }
    }
    // The steps that read a source ran while it was decoded.
    let is_done = |step: &&Step| {
        step.inputs.first().is_some_and(|&input| plan.values[input].place == ValuePlace::Source)
    };
    for step in plan.steps.iter().filter(|step| !is_done(step)) {
        run_step(step, &mut memory, &mut BumpAllocator(scratch.0))?;
    }
    Ok(decoding)
}

impl EncodedImage<'_> {
    /// Decodes the window of a plan's `source`, and hands it to `sink` a few scanlines at a time.
    pub fn decode(
        &self,
        source: &Value,
        scratch: &mut BumpAllocator,
        sink: &mut dyn FnMut(DecodedRows),
    ) -> Result<()> {
        let mut misfit = None;
        let decoded = self.header.decode(self.file, source.window, scratch, &mut |rows| {
            if let (Some((highest, dtype)), None) = (source.limit, &misfit) {
                let numbers: &[f32] =
                    cast_slice(&rows.pixels[..rows.size.area() * self.header.pixel.words()]);
                let outside = numbers.iter().find(|number| match dtype {
                    DType::F16 => number.is_finite() && number.abs() > highest,
                    _ => !(0.0..=highest).contains(*number),
                });
                misfit = outside.map(|&number| does_not_fit(number, highest, dtype));
            }
            sink(rows);
        });
        let checked =
            decoded.map_err(|cause| cause.caused_by(FailureCause::Damaged)).and(misfit.map_or(Ok(()), Err));
        checked.map_err(|cause| cause.of_image(self.name))
    }
}

/// The failure of a picture with a `number` that `dtype` has no element for.
fn does_not_fit(number: f32, highest: f32, dtype: DType) -> Error {
    let lowest = if dtype == DType::F16 { -highest } else { 0.0 };
    error!(Sample, "the picture has the number {number}, and only those from {lowest} to {highest} can become {dtype}")
        .with_help("give the output `dtype = \"f32\"`, or first bring the numbers into that range with `autocontrast` or `scale_levels`")
        .caused_by(FailureCause::Format)
}

fn run_step(step: &Step, memory: &mut PlanMemory, scratch: &mut BumpAllocator) -> Result<()> {
    let values = &memory.plan.values;
    let (inputs, target) = memory.split(step);
    let inputs = step.inputs.iter().map(|&slot| &values[slot]).zip(inputs);
    match &step.action {
        Action::BuiltIn(built_in) => {
            let input = |(value, bytes): (&Value, _)| StepInput {
                pixels: cast_slice(bytes),
                window: value.window,
                size: value.shape.size(),
            };
            let inputs: SmallVec<[_; 4]> = inputs.map(input).collect();
            let target =
                StepTarget { pixels: cast_slice_mut(target), window: values[step.outputs.start].window };
            built_in.run(&inputs, target, scratch);
        }
        Action::Host(operator) => {
            let inputs = inputs.map(|(value, bytes)| (&value.shape, bytes));
            let mut rest = target;
            let mut results = Vec::new();
            for slot in step.outputs.clone().rev() {
                let start = arena_range(&values[slot]).start - arena_range(&values[step.outputs.start]).start;
                let (earlier, result) = rest.split_at_mut(start);
                results.push((&values[slot].shape, result));
                rest = earlier;
            }
            call(operator, inputs, results.into_iter().rev())?;
        }
        Action::Kernel(_) => unreachable!("a plan with a kernel is given to a device"),
    }
    Ok(())
}

/// The bytes of a value in the arena.
fn arena_range(value: &Value) -> Range<usize> {
    let ValuePlace::Arena(start) = value.place else { unreachable!("only such values are asked for") };
    start..start + value.stored_bytes()
}

/// The memory in which the values of one plan lie.
struct PlanMemory<'a, 'b> {
    plan: &'a Plan,
    arena: &'a mut [u8],
    pictures: RenderTargets<'b>,
}

impl PlanMemory<'_, '_> {
    /// A step's inputs, each with the memory that follows it, and the memory of all its results.
    fn split(&mut self, step: &Step) -> (SmallVec<[&[u8]; 4]>, &mut [u8]) {
        let values = &self.plan.values;
        let (before, target, after): (&[u8], &mut [u8], &[u8]) = match values[step.outputs.start].place {
            ValuePlace::View(view) => (self.arena, self.pictures.views[view], &[]),
            _ => {
                let start = arena_range(&values[step.outputs.start]).start;
                let end = arena_range(&values[step.outputs.end - 1]).end;
                let (before, rest) = self.arena.split_at_mut(start);
                let (target, after) = rest.split_at_mut(end - start);
                (before, target, after)
            }
        };
        let input = |&slot: &Slot| match values[slot].place {
            ValuePlace::Arena(start) if start < before.len() => &before[start..],
            ValuePlace::Arena(start) => &after[start - before.len() - target.len()..],
            ValuePlace::EarlierPhase { view, picture } => (self.pictures.earlier_phase)(view, picture),
            ValuePlace::Source | ValuePlace::View(_) | ValuePlace::Unused => &[],
        };
        (step.inputs.iter().map(input).collect(), target)
    }
}
