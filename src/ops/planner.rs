//! Plans one sample through the graph.
//!
//! An operator that mixes rows must know which of them are good. So it begins a new phase, which is
//! planned once the one before it has run, and which reads that one's results from the batch's pictures.

use std::cell::RefCell;

use smallvec::SmallVec;

use super::graph::Wire;
use super::{CallArgs, FrameSelection, Graph, Node};
use crate::base::error::Result;
use crate::base::geometry::{Orientation, Region, Size};
use crate::base::pixel::{KeptBands, PixelType};
use crate::base::random::{DrawKey, DrawKeys};
use crate::plan::{
    Chain, PendingPicture, PictureMeta, Plan, PlanDraft, Shape, TrackedAnnotations, ViewPlace,
};
use crate::steps::Constant;

/// What planning needs of one source image: its stored size, its pixel type, its orientation and its labels.
pub struct ImageToPlan {
    pub stored: Size,
    pub pixel: PixelType,
    pub orientation: Orientation,
    pub labels: Option<TrackedAnnotations>,
}

/// The results of a batch's earlier phases, which an operator that mixes rows reads.
pub struct EarlierPhases<'a> {
    /// The rows that have not failed, in order.
    pub rows: &'a [usize],
    /// The shape of each view.
    pub shapes: &'a [Shape],
    /// Maps a row, a view and a frame to the picture's number within the view, its pixel type and its metadata.
    pub find: &'a dyn Fn(usize, usize, usize) -> (usize, PixelType, PictureMeta),
}

impl EarlierPhases<'_> {
    fn picture(&self, draft: &mut PlanDraft, view: usize, row: usize, frame: usize) -> PendingPicture {
        let (picture, pixel, meta) = (self.find)(row, view, frame);
        let shape = match &self.shapes[view] {
            Shape::Image(_, size) => Shape::Image(pixel, *size),
            tensor => tensor.clone(),
        };
        let mut picture = PendingPicture::from_earlier_phase(draft, view, picture, shape, meta);
        Chain { draft, picture: &mut picture }.remove_padding();
        picture
    }
}

/// The rectangles drawn so far for one sample, each with its key and the size of its image.
type Rectangles = RefCell<SmallVec<[(DrawKey, Size, [i64; 4]); 2]>>;

/// What an operator can see beside its own picture.
pub(super) struct CallContext<'a> {
    pub keys: DrawKeys,
    pub rectangles: &'a Rectangles,
    /// The operator's inputs after the first.
    pub others: &'a [PendingPicture],
    /// For an operator that mixes: the batch's earlier results, the view that it mixes, and its own row.
    earlier: Option<(&'a EarlierPhases<'a>, usize, usize)>,
}

impl<'a> CallContext<'a> {
    /// A context for reading constant parameters.
    pub fn without_sample(rectangles: &'a Rectangles) -> Self {
        Self::with_keys(DrawKeys::new(DrawKey::new(0), DrawKey::new(0)), rectangles)
    }

    pub fn with_keys(keys: DrawKeys, rectangles: &'a Rectangles) -> Self {
        Self { keys, rectangles, others: &[], earlier: None }
    }
}

impl CallArgs<'_> {
    /// Whether the operator's row is the batch's only good one.
    pub(super) fn is_alone(&self) -> bool {
        self.context.earlier.is_none_or(|(earlier, ..)| earlier.rows.len() == 1)
    }

    /// The pictures of `N` other good rows, each with its row. Rows repeat only where there are too few.
    /// Where the draws are the batch's, each row is a partner equally often.
    pub(super) fn partners<const N: usize>(&self, draft: &mut PlanDraft) -> [(PendingPicture, usize); N] {
        let (earlier, view, row) = self.context.earlier.expect("an operator that mixes begins a phase");
        let position = earlier.rows.partition_point(|&good| good < row);
        let other_rows = (earlier.rows.len() as u64 - 1).max(1);
        std::array::from_fn(|number| {
            let distance =
                1 + self.keys.sample.with_name("partners").permute(number as u64 % other_rows, other_rows);
            let partner = earlier.rows[(position + distance as usize) % earlier.rows.len()];
            (earlier.picture(draft, view, partner, self.keys.frame), partner)
        })
    }
}

/// Plans one phase of one sample.
struct Planner<'a> {
    graph: &'a Graph,
    draft: PlanDraft,
    selection: Option<&'a FrameSelection>,
    /// The picture of each frame of each wire, from when its node has run until its only reader takes it.
    pictures: SmallVec<[Option<PendingPicture>; 4]>,
    keys: DrawKeys,
    /// The shape of each view in the batch, or none while those are being found.
    batch_shapes: &'a [Shape],
    /// In a later phase: the batch's earlier results, and the sample's row.
    earlier: Option<(&'a EarlierPhases<'a>, usize)>,
    rectangles: Rectangles,
}

impl Graph {
    /// Plans the first phase of a sample, from its headers and the source's `tensors` for it. A clip has
    /// an image for each of the selection's `sources`. Padded views get their `batch_shapes`, if there are any.
    pub fn plan<'a>(
        &self,
        images: impl Iterator<Item = ImageToPlan>,
        tensors: impl Iterator<Item = &'a [u32]>,
        keys: DrawKeys,
        selection: Option<&FrameSelection>,
        batch_shapes: &[Shape],
    ) -> Result<Plan> {
        let mut planner = Planner::new(self, keys, selection, batch_shapes, None);
        for (number, image) in images.enumerate() {
            let (wire, frame) = selection.map_or((number, 0), |selection| selection.sources[number]);
            let stored = Shape::Image(image.pixel, image.stored);
            let picture = PendingPicture::source(&mut planner.draft, stored, image.orientation, image.labels);
            planner.pictures[self.wires[wire].frame_ref(frame)] = Some(picture);
        }
        let wires = self.wires.iter().skip_while(|wire| wire.value_type.element.is_pixel());
        for (words, wire) in tensors.zip(wires).filter(|(_, wire)| wire.readers > 0) {
            let shape = wire.value_type.shape().expect("a source's tensor has a fixed length");
            planner.pictures[wire.first_frame] = PendingPicture::results(
                &mut planner.draft,
                Constant(bytemuck::cast_slice(words).to_vec()).into(),
                &mut [],
                vec![shape],
            )
            .pop();
        }
        planner.run(0)
    }

    /// Plans a sample of one image, of which each of `regions` goes through the graph with its own draws. The regions
    /// lie within the upright image, which is decoded once for all.
    pub fn plan_regions(
        &self,
        image: ImageToPlan,
        regions: &[(Region, DrawKeys)],
        batch_shapes: &[Shape],
    ) -> Result<Plan> {
        let mut planner = Planner::new(self, regions[0].1, None, batch_shapes, None);
        let stored = Shape::Image(image.pixel, image.stored);
        let whole = PendingPicture::source(&mut planner.draft, stored, image.orientation, image.labels);
        let mut views = SmallVec::new();
        for (number, &(region, keys)) in regions.iter().enumerate() {
            let mut picture = whole.clone();
            let mut chain = Chain { draft: &mut planner.draft, picture: &mut picture };
            chain.crop(region.y.start as i64, region.x.start as i64, region.size())?;
            planner.pictures[0] = Some(picture);
            planner.keys = keys;
            planner.add_phase(0, number, &mut views)?;
        }
        Ok(planner.draft.finish(views.into_iter()))
    }

    /// Plans a later `phase` of one good row.
    pub fn plan_later(
        &self,
        phase: usize,
        earlier: &EarlierPhases,
        row: usize,
        keys: DrawKeys,
        selection: Option<&FrameSelection>,
        batch_shapes: &[Shape],
    ) -> Result<Plan> {
        Planner::new(self, keys, selection, batch_shapes, Some((earlier, row))).run(phase)
    }

    /// The shape of every view in a batch that has no sample.
    pub fn empty_shapes(&self) -> Vec<Shape> {
        let views = self.views.iter().map(|&wire| &self.wires[wire]);
        views.map(|wire| wire.usage.room_for(&wire.value_type.empty())).collect()
    }

    /// The shape of every view, given a sample's first plan.
    pub fn shapes(
        &self,
        first: &Plan,
        keys: DrawKeys,
        selection: Option<&FrameSelection>,
    ) -> Result<Vec<Shape>> {
        let mut shapes = self.empty_shapes();
        let mut pictures = vec![(PixelType::Rgb8, PictureMeta::default()); self.views.len()];
        let mut views = first.views.clone();
        for phase in 1..=self.phases() {
            for view in views.drain(..) {
                let shape = &mut shapes[view.place.index];
                let wire = self.view(view.place.index);
                let room = wire.usage.room_for(&view.shape);
                *shape =
                    if wire.padding.is_some() { room.resized(shape.size().hull(room.size())) } else { room };
                pictures[view.place.index] = (view.shape.pixel(), view.meta);
            }
            if phase < self.phases() {
                let earlier = EarlierPhases {
                    rows: &[0],
                    shapes: &shapes,
                    find: &|_, view, _| (0, pictures[view].0, pictures[view].1.clone()),
                };
                views = self.plan_later(phase, &earlier, 0, keys, selection, &[])?.views;
            }
        }
        Ok(shapes)
    }
}

impl<'a> Planner<'a> {
    fn new(
        graph: &'a Graph,
        keys: DrawKeys,
        selection: Option<&'a FrameSelection>,
        batch_shapes: &'a [Shape],
        earlier: Option<(&'a EarlierPhases<'a>, usize)>,
    ) -> Self {
        let pictures = (0..graph.frame_count()).map(|_| None).collect();
        Self {
            graph,
            draft: PlanDraft::default(),
            selection,
            pictures,
            keys,
            batch_shapes,
            earlier,
            rectangles: Rectangles::default(),
        }
    }

    /// The plan of one phase.
    fn run(mut self, phase: usize) -> Result<Plan> {
        let mut views = SmallVec::new();
        self.add_phase(phase, 0, &mut views)?;
        Ok(self.draft.finish(views.into_iter()))
    }

    /// Runs the nodes of `phase` for each frame that is needed, and adds that phase's `views` for the row of `region`.
    fn add_phase(
        &mut self,
        phase: usize,
        region: usize,
        views: &mut SmallVec<[(ViewPlace, PendingPicture); 1]>,
    ) -> Result<()> {
        let graph = self.graph;
        let selection = self.selection;
        for node in graph.nodes.iter().filter(|node| node.phase == phase) {
            let frames = 0..graph.wires[node.results.start].len();
            for frame in frames.filter(|&frame| {
                selection.is_none_or(|selection| node.is_needed(graph, &selection.refs, frame))
            }) {
                self.keys.frame = frame;
                self.run_node(node)?;
            }
        }
        for (view, &wire) in
            graph.views.iter().enumerate().filter(|(_, wire)| graph.wires[**wire].phase == phase)
        {
            let frames = 0..graph.wires[wire].len();
            for frame in frames.filter(|&frame| {
                selection.is_none_or(|selection| selection.views[view][frame].stored == frame)
            }) {
                let mut picture = self.read(wire, frame, phase);
                let Wire { padding, usage, .. } = &graph.wires[wire];
                let mut chain = Chain { draft: &mut self.draft, picture: &mut picture };
                for &limit in &usage.limits {
                    chain.limit_numbers(limit);
                }
                if !usage.keeps_depth {
                    chain.convert(PixelType::Rgb8);
                }
                if let Some(shape) = self.batch_shapes.get(view).filter(|_| padding.is_some()) {
                    chain.pad_to_batch(shape.size())?;
                }
                views.push((ViewPlace { index: view, frame, region }, picture));
            }
        }
        Ok(())
    }

    /// The view that keeps a wire, if any does.
    fn view(&self, wire: usize) -> Option<usize> {
        self.graph.views.iter().position(|&view| view == wire)
    }

    /// The picture of one frame of wire `number`, for a reader in `phase`. A sole reader takes it, and others get
    /// copies.
    fn read(&mut self, number: usize, frame: usize, phase: usize) -> PendingPicture {
        let wire = &self.graph.wires[number];
        if wire.phase < phase {
            let ((earlier, row), view) =
                self.earlier.zip(self.view(number)).expect("an earlier phase left it");
            return earlier.picture(&mut self.draft, view, row, frame.min(wire.len() - 1));
        }
        let (frame_ref, readers) = self.selection.map_or((wire.first_frame, wire.readers), |selection| {
            let canonical = selection.refs[wire.frame_ref(frame)].canonical;
            (canonical, selection.refs[canonical].readers)
        });
        match &mut self.pictures[frame_ref] {
            Some(picture) if readers > 1 => {
                picture.share(&mut self.draft);
                picture.clone()
            }
            picture => picture.take().expect("its node has run"),
        }
    }

    /// Adds a node's work for the frame in `self.keys`, and stores the results.
    fn run_node(&mut self, node: &Node) -> Result<()> {
        let wires = &self.graph.wires;
        let frame = self.keys.frame;
        self.draft.keeps_band_count = wires[node.inputs[0]].usage.bands() == KeptBands::All;
        let mut picture = self.read(node.inputs[0], frame, node.phase);
        let mut others: Vec<_> =
            node.inputs[1..].iter().map(|&wire| self.read(wire, frame, node.phase)).collect();
        let earlier =
            self.earlier.zip(self.view(node.inputs[0])).map(|((earlier, row), view)| (earlier, view, row));
        let context = CallContext { keys: self.keys, rectangles: &self.rectangles, others: &[], earlier };
        let Some(user) = &node.call.user else {
            node.call.apply(
                &CallContext { others: &others, ..context },
                &mut Chain { draft: &mut self.draft, picture: &mut picture },
            )?;
            self.pictures[wires[node.results.start].frame_ref(frame)] = Some(picture);
            return Ok(());
        };
        others.insert(0, picture);
        let args = node.call.args(&context);
        let results =
            if args.is_applied() { user.lower(&args, &mut self.draft, &mut others)? } else { others };
        for (wire, result) in wires[node.results.clone()].iter().zip(results) {
            self.pictures[wire.frame_ref(frame)] = Some(result);
        }
        Ok(())
    }
}
