//! A plan under construction, and the passes that trim it and give each value its place.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::{Action, Picture, Plan, Shape, Slot, Step, Value, ValuePlace, View};
use crate::base::geometry::Region;
use crate::base::pixel::DecodedRows;
use crate::steps::{BuiltIn, Compose, Layer};

/// A user's kernel gets each value as a sub-buffer. No device asks for a coarser alignment of those.
const KERNEL_ALIGNMENT: usize = 4096;

/// A step on the host comes after all others that can, so that a device is interrupted seldom. It takes
/// the last wave of a round, whose number is in the upper bits.
const LAST_OF_ROUND: u32 = 0xffff;

#[derive(Default)]
pub struct PlanDraft {
    values: SmallVec<[Value; 2]>,
    steps: SmallVec<[Step; 1]>,
}

impl PlanDraft {
    /// A value that no step makes.
    pub(super) fn given(&mut self, shape: Shape, place: ValuePlace) -> Slot {
        self.values.push(Value { shape, window: Region::default(), place });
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
        let reads_carried = matches!(action, Action::BuiltIn(BuiltIn::Compose(_)));
        for input in inputs.iter_mut().filter(|_| !reads_carried) {
            if matches!(self.values[*input].place, ValuePlace::Carried { .. }) {
                *input = self.copy(*input);
            }
        }
        let after =
            inputs.iter().filter_map(|&input| self.maker(input)).map(|step| step.wave + 1).max().unwrap_or(0);
        let wave = if matches!(action, Action::Host(_)) { after | LAST_OF_ROUND } else { after };
        let first = self.values.len();
        shapes.into_iter().for_each(|shape| _ = self.given(shape, ValuePlace::Arena(0)));
        self.steps.push(Step { action, inputs, outputs: first..self.values.len(), wave });
        first
    }

    fn maker(&self, slot: Slot) -> Option<&Step> {
        self.steps.iter().rfind(|step| step.outputs.contains(&slot))
    }

    fn copy(&mut self, slot: Slot) -> Slot {
        let shape = self.shape(slot).clone();
        self.push(Compose { fill: 0, layers: vec![Layer::whole(shape.size())] }, &[slot], [shape])
    }

    /// Ends the plan with these pictures, each given with its index among the graph's views and its frame.
    pub fn finish(mut self, pictures: impl Iterator<Item = ((usize, usize), Picture)>) -> Plan {
        let settled = pictures.map(|(index, mut picture)| (index, picture.settle(&mut self), picture.meta));
        let settled: SmallVec<[_; 2]> = settled.collect();
        let (slots, mut views) =
            (settled.iter().map(|view| view.1).collect::<SmallVec<[_; 2]>>(), SmallVec::new());
        for (at, ((index, frame), mut slot, meta)) in settled.into_iter().enumerate() {
            let is_shared =
                self.steps.iter().any(|step| step.inputs.contains(&slot)) || slots[at + 1..].contains(&slot);
            if is_shared || self.maker(slot).is_none_or(|step| step.action.is_users()) {
                slot = self.copy(slot);
            }
            let value = &mut self.values[slot];
            (value.window, value.place) = (Region::whole(value.shape.size()), ValuePlace::View(at));
            views.push(View { index, frame, shape: value.shape.clone(), meta });
        }
        self.trim();
        self.steps.sort_by_key(|step| step.wave);
        let Self { values, steps } = self;
        let mut plan = Plan { values, steps, views, arena: 0, alignment: 64 };
        if plan.has_kernel() {
            plan.alignment = KERNEL_ALIGNMENT;
        }
        lay_out(&mut plan);
        plan
    }

    /// Pulls the windows back from the views to the sources, and drops what no view depends on.
    fn trim(&mut self) {
        let Self { values, steps } = self;
        for at in (0..steps.len()).rev() {
            let step = &mut steps[at];
            if values[step.outputs.clone()].iter().all(|value| value.window.is_empty()) {
                steps.remove(at);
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
                ValuePlace::Carried { .. } => value.window = Region::whole(value.shape.size()),
                _ => {}
            }
        }
        for step in steps {
            if let Action::BuiltIn(BuiltIn::Resample(resample)) = &mut step.action {
                resample.rebase(values[step.inputs[0]].window);
            }
        }
    }
}

/// Places the values in the arena. One takes another's room once the wave that last read that is over.
/// A step's results lie one after another.
fn lay_out(Plan { values, steps, arena, alignment, .. }: &mut Plan) {
    let bytes = |value: &Value| {
        let slack = match value.shape {
            Shape::Image(pixel, _) => DecodedRows::slack(value.window.x.len()) * pixel.bytes(),
            Shape::Tensor(..) => 0,
        };
        (value.stored_bytes() + slack).next_multiple_of(*alignment)
    };
    // Each piece of the arena, with the last wave that uses it.
    let mut pieces: SmallVec<[(Range<usize>, u32); 8]> = smallvec![];
    for step in steps.iter() {
        if !matches!(values[step.outputs.start].place, ValuePlace::Arena(_)) {
            continue;
        }
        let len: usize = values[step.outputs.clone()].iter().map(bytes).sum();
        let readers =
            steps.iter().filter(|reader| reader.inputs.iter().any(|input| step.outputs.contains(input)));
        let until = readers.map(|reader| reader.wave).fold(step.wave, u32::max);
        let free = pieces.iter_mut().filter(|(piece, until)| *until < step.wave && piece.len() >= len);
        let mut start = match free.min_by_key(|(piece, _)| piece.len()) {
            Some(piece) => {
                piece.1 = until;
                piece.0.start
            }
            None => {
                pieces.push((*arena..*arena + len, until));
                std::mem::replace(arena, *arena + len)
            }
        };
        for value in &mut values[step.outputs.clone()] {
            value.place = ValuePlace::Arena(start);
            start += bytes(value);
        }
    }
}
