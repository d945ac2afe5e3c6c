//! A plan's steps, as the kernels in `kernels/steps/` read them.

use bytemuck::{Pod, Zeroable, bytes_of};

use super::slice::{Source, Writer};
use crate::base::geometry::Region;
use crate::device::programs::ProgramSource;
use crate::plan::tone::HUES_ROUNDED_DOWN;
use crate::plan::{self, Action, Axis, BatchLayout, Layer, Map, Measure, Neighbour, Place, Plan, Slot, Tone};
use crate::runtime::host::Carver;

/// The kernels, in the order of [`kernel_of`], and then the one that converts frames.
pub const KERNELS: [&str; 7] = ["resample", "warp", "tones", "convolve", "compose", "measure", "frame"];

pub const MEASURE: usize = 5;
pub const FRAME: usize = 6;

/// `None` for a user's operator.
pub fn kernel_of(action: &Action) -> Option<usize> {
    match action {
        Action::Resample(_) => Some(0),
        Action::Warp(_) => Some(1),
        Action::Tones(_) => Some(2),
        Action::Convolve(_) => Some(3),
        Action::Compose(_) | Action::Constant(_) => Some(4),
        Action::Measure(_) => Some(MEASURE),
        Action::Host(_) | Action::Kernel(_) => None,
    }
}

pub fn source() -> ProgramSource {
    const SOURCE: &str = concat!(
        include_str!("../../../kernels/steps/common.cl"),
        include_str!("../../../kernels/steps/resample.cl"),
        include_str!("../../../kernels/steps/warp.cl"),
        include_str!("../../../kernels/steps/effects.cl"),
        include_str!("../../../kernels/steps/tones.cl"),
        include_str!("../../../kernels/steps/convolve.cl"),
        include_str!("../../../kernels/steps/compose.cl"),
        include_str!("../../../kernels/steps/measure.cl"),
        include_str!("../../../kernels/steps/frame.cl"),
    );
    ProgramSource::new(
        "steps",
        SOURCE,
        &format!("-DHUES_ROUNDED_DOWN={}", HUES_ROUNDED_DOWN.map(|word| format!("{word}u")).join(",")),
    )
}

/// This and the next three mirror their namesakes in the kernels.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Frame {
    first: u32,
    in_pictures: u32,
    left: u32,
    top: u32,
    width: u32,
    height: u32,
    stride: u32,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Step {
    target: Frame,
    source: Frame,
    source_width: u32,
    source_height: u32,
    detail: u32,
    count: u32,
    first: u32,
    second: u32,
}

impl Step {
    /// The conversion of a frame's `region` into `target`.
    pub(super) fn of_frame(target: Source, region: Region, detail: u32, is_wide: bool) -> Self {
        let [left, top, width, height] =
            [region.x.start, region.y.start, region.x.len(), region.y.len()].map(|side| side as u32);
        let target =
            Frame { first: target.offset / 4, in_pictures: 0, left, top, width, height, stride: width };
        Self { target, detail, first: is_wide.into(), ..Self::default() }
    }
}

pub const DETAIL: usize = std::mem::offset_of!(Step, detail);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Filter {
    taps: u32,
    weights: u32,
    stride: u32,
    shift: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Shown {
    frame: Frame,
    weight: u32,
}

/// A tone's place in the kernel's list of kinds, and its numbers.
fn encode(tone: &Tone) -> (u32, &[u8]) {
    match tone {
        Tone::Table(levels) => (0, levels.as_flattened()),
        Tone::Measured => (0, &[]),
        Tone::Saturation(factor) => (1, bytes_of(factor)),
        Tone::Hue(turn) => (2, bytes_of(turn)),
        Tone::Matrix(rows) => (3, bytes_of(rows)),
        Tone::Vignette(it) => (4, bytes_of(it)),
        Tone::Noise(it) => (5, bytes_of(it)),
        Tone::Speckle(it) => (6, bytes_of(it)),
        Tone::Fog(it) => (7, bytes_of(it)),
        Tone::Rain(it) => (8, bytes_of(it)),
        Tone::Snow(it) => (9, bytes_of(it)),
        Tone::Erase(it) => (10, bytes_of(it)),
    }
}

/// A map's kind, and then its numbers.
fn numbers(map: Map) -> [i64; 10] {
    let with = |kind: i64, numbers: &[i64]| {
        std::array::from_fn(|at| at.checked_sub(1).map_or(kind, |at| *numbers.get(at).unwrap_or(&0)))
    };
    match map {
        Map::Affine(rows) => with(0, rows.as_flattened()),
        Map::Projective(rows) => with(1, rows.as_flattened()),
        Map::Radial { terms: [a, b, c], unit } => with(2, &[a, b, c, unit]),
        Map::Jitter { seed, radius } => with(3, &[seed.into(), radius.into()]),
        Map::Pad { corner: [x, y], border } => with(4, &[x, y, border as i64]),
    }
}

/// What [`Describer::describe`] uploads for all steps.
pub fn upload_bytes(plan: &Plan) -> usize {
    let detail = |step: &plan::Step| match &step.action {
        Action::Resample(step) => {
            Carver::bytes::<Filter>(2) + step.x.taps_shape().bytes() + step.y.taps_shape().bytes()
        }
        Action::Warp(_) => Carver::bytes::<i64>(10),
        Action::Tones(tones) => {
            Carver::bytes::<[u32; 2]>(tones.len())
                + tones.iter().map(|tone| Carver::bytes::<u8>(encode(tone).1.len())).sum::<usize>()
        }
        Action::Convolve(step) => Carver::bytes::<Neighbour>(step.neighbours.len()),
        Action::Compose(step) => Carver::bytes::<Shown>(step.layers.len()),
        Action::Constant(words) => Carver::bytes::<Shown>(1) + Carver::bytes::<u32>(words.len()),
        Action::Kernel(call) => {
            Carver::bytes::<u32>(step.inputs.len() + step.outputs.len() + call.scalars.len())
        }
        Action::Measure(_) | Action::Host(_) => 0,
    };
    plan.steps.iter().map(detail).sum()
}

/// Knows where a plan's values are on the device.
pub struct Describer<'a> {
    pub plan: &'a Plan,
    pub row: usize,
    /// The offset of the plan's arena.
    pub arena: usize,
    /// Each decoded region, by its slot.
    pub sources: &'a [(Slot, Source)],
    pub pictures: &'a BatchLayout,
}

impl Describer<'_> {
    fn frame(&self, slot: Slot) -> Frame {
        let plan::Value { window, place, .. } = self.plan.values[slot];
        let source = self.sources.iter().find(|source| source.0 == slot).map(|source| source.1);
        let (first, in_pictures) = match place {
            Place::Arena(word) => (self.arena / 4 + word, false),
            Place::View(view) => (self.pictures.of_row(self.row, &self.plan.views[view]).start / 4, true),
            Place::Carried { view, picture } => (self.pictures.first_pixel(view, picture), true),
            Place::Source | Place::Unused => (source.map_or(0, |source| source.offset as usize / 4), false),
        };
        let stride = source.map_or(window.x.len(), |source| source.width);
        let [first, left, top, width, height, stride] =
            [first, window.x.start, window.y.start, window.x.len(), window.y.len(), stride]
                .map(|number| number as u32);
        Frame { first, in_pictures: in_pictures.into(), left, top, width, height, stride }
    }

    pub fn describe(&self, step: &plan::Step, writer: &mut Writer) -> Step {
        let target = self.frame(step.outputs.start);
        let (detail, count, [first, second]) = match &step.action {
            Action::Resample(step) => {
                let filters = [filter(&step.x, writer), filter(&step.y, writer)];
                (writer.put(&filters), 0, [step.transpose.into(), 0])
            }
            Action::Warp(step) => (writer.put(&numbers(step.map)), 0, [step.filter as u32, step.fill]),
            Action::Tones(tones) => {
                let (offset, list) = writer.upload::<[u32; 2]>(tones.len());
                for (entry, tone) in list.iter_mut().zip(tones) {
                    let (kind, numbers) = encode(tone);
                    *entry = [
                        kind,
                        if let Tone::Measured = tone {
                            4 * self.frame(step.inputs[1]).first
                        } else {
                            writer.put(numbers)
                        },
                    ];
                }
                (offset, tones.len(), [0; 2])
            }
            Action::Convolve(step) => (
                writer.put(&step.neighbours),
                step.neighbours.len(),
                step.sharpen.map_or([0; 2], |factor| [1, factor.to_bits()]),
            ),
            Action::Compose(compose) => {
                let (offset, list) = writer.upload(compose.layers.len());
                for ((entry, layer), &input) in list.iter_mut().zip(&compose.layers).zip(&step.inputs) {
                    *entry = shown(layer, self.frame(input));
                }
                (offset, compose.layers.len(), [compose.fill, 0])
            }
            Action::Constant(words) => {
                let frame = Frame { first: writer.put(words) / 4, in_pictures: 0, ..target };
                (writer.put(&[Shown { frame, weight: Layer::OPAQUE }]), 1, [0; 2])
            }
            Action::Measure(Measure::Contrast(factor)) => (0, 0, [0, factor.to_bits()]),
            Action::Measure(Measure::Autocontrast) => (0, 0, [1, 0]),
            Action::Measure(Measure::Equalize) => (0, 0, [2, 0]),
            Action::Kernel(call) => {
                let offsets = step
                    .inputs
                    .iter()
                    .copied()
                    .chain(step.outputs.clone())
                    .map(|slot| 4 * self.frame(slot).first);
                (writer.put(&offsets.chain(call.scalars.iter().copied()).collect::<Vec<_>>()), 0, [0; 2])
            }
            Action::Host(_) => return Step::default(),
        };
        let (source, size) = step
            .inputs
            .first()
            .map(|&slot| (self.frame(slot), self.plan.values[slot].shape.size()))
            .unwrap_or_default();
        Step {
            target,
            source,
            source_width: size.width as u32,
            source_height: size.height as u32,
            detail,
            count: count as u32,
            first,
            second,
        }
    }
}

fn shown(layer: &Layer, input: Frame) -> Shown {
    let (from, to) = (layer.beneath(), layer.covers);
    let first =
        input.first + (from.y.start as u32 - input.top) * input.stride + (from.x.start as u32 - input.left);
    let [left, top, width, height] =
        [to.x.start, to.y.start, to.x.len(), to.y.len()].map(|number| number as u32);
    Shown { frame: Frame { first, left, top, width, height, ..input }, weight: layer.weight }
}

fn filter(axis: &Axis, writer: &mut Writer) -> Filter {
    let shape = axis.taps_shape();
    let (taps, table) = writer.upload(shape.bytes());
    axis.taps(&mut Carver(table));
    Filter {
        taps,
        weights: taps + shape.weights_offset() as u32,
        stride: shape.stride as u32,
        shift: shape.shift,
    }
}
