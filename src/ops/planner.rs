//! Plans one sample through the graph.
//!
//! An operator that mixes rows must know which of them are good. So it begins a new phase, which is
//! planned once the one before it has run, and which reads that one's results from the batch's pictures.

use std::cell::RefCell;

use smallvec::SmallVec;

use super::{Args, Graph, Node};
use crate::error::Result;
use crate::format::DType;
use crate::geometry::{Orientation, Size};
use crate::plan::{Action, Chain, Draft, Labels, Picture, Plan, Shape, Trace};
use crate::random::{Key, Keys};

/// One image of a sample.
pub struct Start {
    pub stored: Size,
    pub orientation: Orientation,
    pub labels: Option<Labels>,
}

/// What the earlier phases left of a batch.
pub struct Meeting<'a> {
    /// The good rows, in order.
    pub rows: &'a [usize],
    /// For each view.
    pub shapes: &'a [Shape],
    /// By row and view.
    pub trace: &'a dyn Fn(usize, usize) -> Trace,
}

impl Meeting<'_> {
    fn picture(&self, draft: &mut Draft, view: usize, row: usize) -> Picture {
        Picture::carried(draft, view, row, self.shapes[view].clone(), (self.trace)(row, view))
    }
}

type Rectangles = RefCell<SmallVec<[(Key, Size, [i64; 4]); 2]>>;

/// What an operator can see beside its own picture.
pub(super) struct Scene<'a> {
    pub keys: Keys,
    /// What each key drew within an image of what size.
    pub rectangles: &'a Rectangles,
    /// Its further inputs.
    pub others: &'a [Picture],
    /// The batch, the view that it mixes, and its own row.
    meeting: Option<(&'a Meeting<'a>, usize, usize)>,
}

impl<'a> Scene<'a> {
    pub fn alone(rectangles: &'a Rectangles) -> Self {
        Self {
            keys: Keys { sample: Key::new(0), batch: Key::new(0) },
            rectangles,
            others: &[],
            meeting: None,
        }
    }
}

impl Args<'_> {
    /// Whether its row is the batch's only good one.
    pub(super) fn is_alone(&self) -> bool {
        self.scene.meeting.is_none_or(|(meeting, ..)| meeting.rows.len() == 1)
    }

    /// The pictures of `N` other good rows, each with its row. Rows repeat only where there are too few.
    /// Where the draws are the batch's, each row is a partner equally often.
    pub(super) fn partners<const N: usize>(&self, draft: &mut Draft) -> [(Picture, usize); N] {
        let (meeting, view, row) = self.scene.meeting.expect("an operator that mixes begins a phase");
        let (own, others) =
            (meeting.rows.partition_point(|&good| good < row), (meeting.rows.len() as u64 - 1).max(1));
        std::array::from_fn(|number| {
            let distance = 1 + self.keys.sample.with_name("partners").permute(number as u64 % others, others);
            let partner = meeting.rows[(own + distance as usize) % meeting.rows.len()];
            (meeting.picture(draft, view, partner), partner)
        })
    }
}

struct Planner<'a> {
    graph: &'a Graph,
    draft: Draft,
    /// For each wire.
    pictures: SmallVec<[Option<Picture>; 4]>,
    keys: Keys,
    meeting: Option<(&'a Meeting<'a>, usize)>,
    rectangles: Rectangles,
}

impl Graph {
    /// Settles the first phase of a sample, from its headers and the source's `tensors` for it.
    pub fn plan<'a>(
        &self,
        images: impl Iterator<Item = Start>,
        tensors: impl Iterator<Item = &'a [f32]>,
        keys: Keys,
    ) -> Result<Plan> {
        let mut planner = Planner::new(self, keys, None);
        let mut wires = 0..;
        for (image, wire) in images.zip(&mut wires) {
            let picture = Picture::source(&mut planner.draft, image.stored, image.orientation, image.labels);
            planner.pictures[wire] = Some(picture);
        }
        for (values, wire) in tensors.zip(wires).filter(|(_, wire)| self.wires[*wire].readers > 0) {
            let (words, shape) =
                (bytemuck::cast_slice(values).to_vec(), Shape::Tensor(DType::F32, [values.len()].into()));
            planner.pictures[wire] =
                Picture::results(&mut planner.draft, Action::Constant(words), &mut [], vec![shape]).pop();
        }
        planner.run(0)
    }

    /// Settles a later `phase` of one good row.
    pub fn plan_later(&self, phase: usize, meeting: &Meeting, row: usize, keys: Keys) -> Result<Plan> {
        Planner::new(self, keys, Some((meeting, row))).run(phase)
    }

    /// The shape of every view, given a sample's first plan.
    pub fn shapes(&self, first: &Plan, keys: Keys) -> Result<Vec<Shape>> {
        let mut shapes = vec![Shape::Image(Size::default()); self.views.len()];
        let mut traces = vec![Trace::default(); self.views.len()];
        let mut views = first.views.clone();
        for phase in 1..=self.phases() {
            views
                .drain(..)
                .for_each(|view| (shapes[view.index], traces[view.index]) = (view.shape, view.trace));
            if phase < self.phases() {
                let meeting = Meeting { rows: &[0], shapes: &shapes, trace: &|_, view| traces[view].clone() };
                views = self.plan_later(phase, &meeting, 0, keys)?.views;
            }
        }
        Ok(shapes)
    }
}

impl<'a> Planner<'a> {
    fn new(graph: &'a Graph, keys: Keys, meeting: Option<(&'a Meeting<'a>, usize)>) -> Self {
        let pictures = graph.wires.iter().map(|_| None).collect();
        Self { graph, draft: Draft::default(), pictures, keys, meeting, rectangles: Rectangles::default() }
    }

    fn run(mut self, phase: usize) -> Result<Plan> {
        let graph = self.graph;
        graph.nodes.iter().filter(|node| node.phase == phase).try_for_each(|node| self.run_node(node))?;
        let views = graph.views.iter().enumerate().filter(|(_, wire)| graph.wires[**wire].phase == phase);
        let pictures =
            views.map(|(view, &wire)| (view, self.pictures[wire].take().expect("its node has run")));
        Ok(self.draft.finish(pictures))
    }

    fn view(&self, wire: usize) -> Option<usize> {
        self.graph.views.iter().position(|&view| view == wire)
    }

    fn read(&mut self, wire: usize) -> Picture {
        match &mut self.pictures[wire] {
            Some(picture) if self.graph.wires[wire].readers > 1 => {
                picture.share(&mut self.draft);
                picture.clone()
            }
            held => held.take().unwrap_or_else(|| {
                let ((meeting, row), view) =
                    self.meeting.zip(self.view(wire)).expect("an earlier phase left it");
                meeting.picture(&mut self.draft, view, row)
            }),
        }
    }

    fn run_node(&mut self, node: &Node) -> Result<()> {
        let mut picture = self.read(node.inputs[0]);
        let mut others: Vec<_> = node.inputs[1..].iter().map(|&wire| self.read(wire)).collect();
        let meeting =
            self.meeting.zip(self.view(node.inputs[0])).map(|((meeting, row), view)| (meeting, view, row));
        let scene = Scene { keys: self.keys, rectangles: &self.rectangles, others: &[], meeting };
        let Some(user) = &node.call.user else {
            node.call.apply(
                &Scene { others: &others, ..scene },
                &mut Chain { draft: &mut self.draft, picture: &mut picture },
            )?;
            self.pictures[node.results.start] = Some(picture);
            return Ok(());
        };
        others.insert(0, picture);
        let args = node.call.args(&scene);
        let results =
            if args.is_applied() { user.lower(&args, &mut self.draft, &mut others)? } else { others };
        node.results.clone().zip(results).for_each(|(wire, result)| self.pictures[wire] = Some(result));
        Ok(())
    }
}
