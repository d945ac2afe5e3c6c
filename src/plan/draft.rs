//! A plan under construction, and the passes that trim it and give each value its place.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::{Action, PendingPicture, Plan, Shape, Slot, Step, Value, ValuePlace, View, ViewPlace};
use crate::base::format::NumberLimit;
use crate::base::geometry::Region;
use crate::base::pixel::{Bands, DecodedRows, Depth};
use crate::steps::bands::{BandCompose, BandResample};
use crate::steps::{BuiltIn, Compose, Layer};

/// A user's kernel gets each value as a sub-buffer. No device asks for a coarser alignment of those.
const KERNEL_ALIGNMENT: usize = 4096;

/// A user's Rust operator runs after all steps that can precede it, so that a device is interrupted seldom. It takes
/// the last wave of a round. The upper bits of a wave's number count the rounds.
const LAST_OF_ROUND: u32 = 0xffff;

/// The values and steps that operators have added so far.
#[derive(Default)]
pub struct PlanDraft {
    values: SmallVec<[Value; 2]>,
    steps: SmallVec<[Step; 1]>,
    /// Whether the operator that is being added gives its levels as the picture's own numbers.
    pub levels_are_numbers: bool,
    /// Whether its picture goes to an output with all of a file's bands, whose number it must not change.
    pub keeps_band_count: bool,
}

impl PlanDraft {
    /// `bands` as the current operator's levels count on them.
    pub(super) fn for_levels(&self, bands: Bands) -> Bands {
        if self.levels_are_numbers { Bands { depth: Depth::U8, ..bands } } else { bands }
    }

    /// Adds a value, without a step that makes it.
    pub(super) fn add_value(&mut self, shape: Shape, place: ValuePlace) -> Slot {
        self.values.push(Value { shape, window: Region::default(), place, limit: None });
        self.values.len() - 1
    }

    pub(super) fn shape(&self, slot: Slot) -> &Shape {
        &self.values[slot].shape
    }

    /// Adds a step with one result of each of `shapes`, and gives the first one's slot.
    pub(super) fn push(
        &mut self,
        action: impl Into<Action>,
        inputs: &[Slot],
        shapes: impl IntoIterator<Item = Shape>,
    ) -> Slot {
        let action = action.into();
        let mut inputs = SmallVec::<[Slot; 2]>::from_slice(inputs);
        let can_read_earlier_phase =
            matches!(action, Action::BuiltIn(BuiltIn::Compose(_) | BuiltIn::BandCompose(_)));
        for input in inputs.iter_mut().filter(|_| !can_read_earlier_phase) {
            if matches!(self.values[*input].place, ValuePlace::EarlierPhase { .. }) {
                *input = self.copy(*input);
            }
        }
        let first_wave = inputs
            .iter()
            .filter_map(|&input| self.producer(input))
            .map(|step| step.wave + 1)
            .max()
            .unwrap_or(0);
        let wave = if matches!(action, Action::Host(_)) { first_wave | LAST_OF_ROUND } else { first_wave };
        let first = self.values.len();
        for shape in shapes {
            self.add_value(shape, ValuePlace::Arena(0));
        }
        self.steps.push(Step { action, inputs, outputs: first..self.values.len(), wave });
        first
    }

    /// The step that writes a value.
    fn producer(&self, slot: Slot) -> Option<&Step> {
        self.steps.iter().rfind(|step| step.outputs.contains(&slot))
    }

    /// Adds a step that copies a value, and gives the copy's slot.
    fn copy(&mut self, slot: Slot) -> Slot {
        let shape = self.shape(slot).clone();
        self.compose(Compose { fill: 0, layers: vec![Layer::whole(shape.size())] }, &[slot], shape)
    }

    /// Adds a composition of `inputs` that all have the pixel type of its result, and gives that result's slot.
    pub(super) fn compose(&mut self, compose: Compose, inputs: &[Slot], shape: Shape) -> Slot {
        match shape.bands() {
            Some(bands) => self.push(BandCompose::new(compose, self.for_levels(bands)), inputs, [shape]),
            None => self.push(compose, inputs, [shape]),
        }
    }

    /// Has the decoder of a `source` check that its numbers fit a `limit`, unless its type says that they do.
    pub(super) fn limit_source(&mut self, source: Slot, limit: NumberLimit) {
        let value = &mut self.values[source];
        let depth = value.shape.pixel().bands().depth;
        let highest = limit.highest(depth);
        let [type_lowest, type_highest] = depth.range();
        let may_be_too_low = type_lowest < 0.0 && limit.dtype.largest().is_some();
        if (may_be_too_low || type_highest > highest) && value.limit.is_none_or(|(other, _)| highest < other)
        {
            value.limit = Some((highest, limit.dtype));
        }
    }

    /// Ends the plan with these pictures, each given with its place in the batch.
    pub fn finish(mut self, pictures: impl Iterator<Item = (ViewPlace, PendingPicture)>) -> Plan {
        let flushed = pictures.map(|(place, mut picture)| (place, picture.flush(&mut self), picture.meta));
        let flushed: SmallVec<[_; 2]> = flushed.collect();
        let slots: SmallVec<[_; 2]> = flushed.iter().map(|(_, slot, _)| *slot).collect();
        let mut views = SmallVec::new();
        for (number, (place, mut slot, meta)) in flushed.into_iter().enumerate() {
            let is_shared = self.steps.iter().any(|step| step.inputs.contains(&slot))
                || slots[number + 1..].contains(&slot);
            if is_shared || self.producer(slot).is_none_or(|step| step.action.is_users()) {
                slot = self.copy(slot);
            }
            let value = &mut self.values[slot];
            value.window = Region::whole(value.shape.size());
            value.place = ValuePlace::View(number);
            views.push(View { place, shape: value.shape.clone(), meta });
        }
        self.trim();
        self.steps.sort_by_key(|step| step.wave);
        let Self { values, steps, .. } = self;
        let mut plan = Plan { values, steps, views, arena: 0, alignment: 64 };
        if plan.has_kernel() {
            plan.alignment = KERNEL_ALIGNMENT;
        }
        lay_out_arena(&mut plan);
        plan
    }

    /// Pulls the windows back from the views to the sources, and drops what no view depends on.
    fn trim(&mut self) {
        let Self { values, steps, .. } = self;
        for index in (0..steps.len()).rev() {
            let step = &mut steps[index];
            if values[step.outputs.clone()].iter().all(|value| value.window.is_empty()) {
                steps.remove(index);
                continue;
            }
            let window = values[step.outputs.start].window;
            match &mut step.action {
                Action::BuiltIn(built_in) => built_in.trim(window, &mut step.inputs),
                Action::Host(_) | Action::Kernel(_) => {
                    for value in &mut values[step.outputs.clone()] {
                        value.window = Region::whole(value.shape.size());
                    }
                }
            }
            for (number, &input) in step.inputs.iter().enumerate() {
                let input = &mut values[input];
                let needed = match &step.action {
                    Action::BuiltIn(built_in) => built_in.needs(window, number, input.shape.size()),
                    Action::Host(_) | Action::Kernel(_) => Region::whole(input.shape.size()),
                };
                input.window = if input.window.is_empty() { needed } else { input.window.hull(needed) };
            }
        }
        for value in values.iter_mut() {
            match value.place {
                _ if value.window.is_empty() => value.place = ValuePlace::Unused,
                ValuePlace::EarlierPhase { .. } => value.window = Region::whole(value.shape.size()),
                _ => {}
            }
        }
        for step in steps {
            if let Action::BuiltIn(
                BuiltIn::Resample(resample) | BuiltIn::BandResample(BandResample { resample, .. }),
            ) = &mut step.action
            {
                resample.rebase(values[step.inputs[0]].window);
            }
        }
    }
}

/// Places the values in the arena. A value's memory is reused once the last wave that reads it is over. A step's
/// results lie one after another.
fn lay_out_arena(Plan { values, steps, arena, alignment, .. }: &mut Plan) {
    let bytes = |value: &Value| {
        let slack = match value.shape {
            Shape::Image(pixel, _) => DecodedRows::slack(value.window.x.len()) * pixel.bytes(),
            Shape::Tensor(..) => 0,
        };
        (value.stored_bytes() + slack).next_multiple_of(*alignment)
    };
    // Each block of the arena, with the last wave that uses it.
    let mut blocks: SmallVec<[(Range<usize>, u32); 8]> = smallvec![];
    for step in steps.iter() {
        if !matches!(values[step.outputs.start].place, ValuePlace::Arena(_)) {
            continue;
        }
        let len: usize = values[step.outputs.clone()].iter().map(bytes).sum();
        let readers =
            steps.iter().filter(|reader| reader.inputs.iter().any(|input| step.outputs.contains(input)));
        let last_wave = readers.map(|reader| reader.wave).fold(step.wave, u32::max);
        let free =
            blocks.iter_mut().filter(|(block, used_until)| *used_until < step.wave && block.len() >= len);
        let mut start = match free.min_by_key(|(block, _)| block.len()) {
            Some((block, used_until)) => {
                *used_until = last_wave;
                block.start
            }
            None => {
                blocks.push((*arena..*arena + len, last_wave));
                std::mem::replace(arena, *arena + len)
            }
        };
        for value in &mut values[step.outputs.clone()] {
            value.place = ValuePlace::Arena(start);
            start += bytes(value);
        }
    }
}
