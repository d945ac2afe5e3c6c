//! A picture between two operators: a value of the plan, and pending work that may yet merge with the next
//! operator's.

use super::inverse::GeometryChange;
use super::labels::PointMap;
use super::{Action, PlanDraft, Shape, Slot, TrackedAnnotations, ValuePlace};
use crate::base::geometry::{Orientation, Region, Size};
use crate::base::matrix;
use crate::base::source_map::Geometry;
use crate::steps::bands::{BandOp, BandPointOps, BandResample};
use crate::steps::{BuiltIn, PointOp, PointOps, Resample};

/// What a picture shows, apart from its pixels.
#[derive(Clone, Debug)]
pub struct PictureMeta {
    pub geometry: Geometry,
    /// The annotations of each source image that shows in the picture.
    pub labels: Vec<TrackedAnnotations>,
    /// The rows whose samples are mixed in, each with its share. The rest is the row's own.
    pub mixed: Vec<(usize, f64)>,
    /// In a view that is padded to the batch's largest picture, the size without that padding.
    pub unpadded: Option<Size>,
}

impl Default for PictureMeta {
    fn default() -> Self {
        Self {
            geometry: Geometry::of_source(Size::default()),
            labels: Vec::new(),
            mixed: Vec::new(),
            unpadded: None,
        }
    }
}

impl PictureMeta {
    /// Moves the geometry and the labels by `coordinate / ratio + offset`. The input lands in `visible`.
    pub(super) fn scale(&mut self, ratio: [f64; 2], offset: [f64; 2], visible: Region) {
        let factor = ratio.map(f64::recip);
        let forward = matrix::scaling(factor, offset);
        self.geometry.push(&forward);
        let point_map = PointMap {
            point: &|point| matrix::apply(&forward, point),
            // torchvision flips a keypoint as the index of a pixel, but scales it as a position.
            keypoint_shift: factor.map(|factor| if factor < 0.0 { -1.0 } else { 0.0 }),
            bends_lines: false,
            mirrors: factor[0] * factor[1] < 0.0,
            visible,
        };
        for labels in &mut self.labels {
            labels.follow(&point_map, GeometryChange::Axes { ratio, offset, visible });
        }
    }

    /// Moves the geometry and the labels as a resize does.
    pub(super) fn stretch(&mut self, from: Size, to: Size) {
        let ratio = [from.width as f64 / to.width as f64, from.height as f64 / to.height as f64];
        self.scale(ratio, [0.0; 2], Region::whole(to));
    }
}

/// A value of the plan, with work on it that is not yet a step: first a resampling, and then point operations.
#[derive(Clone)]
pub struct PendingPicture {
    /// The value that the pending work starts from.
    base: Slot,
    /// The pending resampling, and whether it has used its one scaling.
    resample: Option<(Resample, bool)>,
    /// The pending point operations.
    pub(super) point_ops: Vec<PointOp>,
    /// The pending point operations of a general picture.
    pub(super) band_ops: Vec<BandOp>,
    /// What was measured for one of the pending point operations.
    pub(super) table: Option<Slot>,
    /// The general sources that the picture shows, unless an operator has mapped their numbers to another range.
    pub(super) deep_sources: Vec<Slot>,
    /// The shape after the pending work.
    pub(super) shape: Shape,
    pub meta: PictureMeta,
}

impl PendingPicture {
    /// The value `base`, with no work pending.
    pub(super) fn from_value(draft: &PlanDraft, base: Slot, meta: PictureMeta) -> Self {
        Self {
            base,
            resample: None,
            point_ops: Vec::new(),
            band_ops: Vec::new(),
            table: None,
            deep_sources: Vec::new(),
            shape: draft.shape(base).clone(),
            meta,
        }
    }

    /// The sample's next image, turned upright.
    pub fn source(
        draft: &mut PlanDraft,
        stored: Shape,
        orientation: Orientation,
        labels: Option<TrackedAnnotations>,
    ) -> Self {
        let mut resample = Resample::copy_of(stored.size(), orientation.transpose);
        let axes = resample.upright().into_iter().zip([orientation.flip_x, orientation.flip_y]);
        for (axis, is_flipped) in axes {
            if is_flipped {
                axis.flip();
            }
        }
        let base = draft.add_value(stored.clone(), ValuePlace::Source);
        let geometry = Geometry::of_source(resample.output_size());
        Self {
            resample: Some((resample, false)),
            shape: stored.resized(resample.output_size()),
            deep_sources: stored.bands().map_or(Vec::new(), |_| vec![base]),
            ..Self::from_value(
                draft,
                base,
                PictureMeta { geometry, labels: labels.into_iter().collect(), ..PictureMeta::default() },
            )
        }
    }

    /// A picture that an earlier phase left in the batch's pictures.
    pub fn from_earlier_phase(
        draft: &mut PlanDraft,
        view: usize,
        picture: usize,
        shape: Shape,
        meta: PictureMeta,
    ) -> Self {
        let base = draft.add_value(shape, ValuePlace::EarlierPhase { view, picture });
        Self::from_value(draft, base, meta)
    }

    /// The results of a user's operator, or a constant. They keep the first input's labels, as a resize would.
    pub fn results(
        draft: &mut PlanDraft,
        action: Action,
        inputs: &mut [Self],
        shapes: Vec<Shape>,
    ) -> Vec<Self> {
        let slots: Vec<_> = inputs.iter_mut().map(|input| input.flush(draft)).collect();
        let first = draft.push(action, &slots, shapes.clone());
        let meta = |shape: &Shape| match (inputs.first(), shape) {
            (Some(Self { shape: Shape::Image(_, from), meta, .. }), Shape::Image(_, to)) => {
                let mut meta = meta.clone();
                meta.stretch(*from, *to);
                meta
            }
            _ => PictureMeta::default(),
        };
        (first..).zip(&shapes).map(|(slot, shape)| Self::from_value(draft, slot, meta(shape))).collect()
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    pub fn size(&self) -> Size {
        self.shape.size()
    }

    fn has_point_ops(&self) -> bool {
        !self.point_ops.is_empty() || !self.band_ops.is_empty()
    }

    /// Prepares for several readers, by flushing pending work that each would otherwise repeat.
    pub fn share(&mut self, draft: &mut PlanDraft) {
        if self.has_point_ops() || self.resample.is_some_and(|(_, scaled)| scaled) {
            self.flush(draft);
        }
    }

    /// The pending resampling, which a crop, a flip or, if `scales` is set, a resize can join.
    pub(super) fn resample(&mut self, draft: &mut PlanDraft, scales: bool) -> &mut Resample {
        // Two scalings are never fused: the result would differ from doing one after the other.
        if self.has_point_ops() || (scales && self.resample.is_some_and(|(_, scaled)| scaled)) {
            self.flush(draft);
        }
        let (resample, scaled) =
            self.resample.get_or_insert_with(|| (Resample::copy_of(self.shape.size(), false), false));
        *scaled |= scales;
        resample
    }

    /// Makes the pending resampling swap rows and columns. No later resize joins it, since that would take its two passes
    /// in the other order, and so round differently.
    pub(super) fn transpose(&mut self, draft: &mut PlanDraft) {
        let resample = *self.resample(draft, false);
        self.resample = Some((Resample { transpose: !resample.transpose, ..resample }, true));
        self.shape = self.shape.resized(self.size().transposed_if(true));
    }

    /// Turns the pending work into steps, and gives the slot of their result.
    pub(super) fn flush(&mut self, draft: &mut PlanDraft) -> Slot {
        let bands = self.shape.bands();
        if let Some((resample, _)) = self.resample.take() {
            let step: BuiltIn = match bands {
                Some(bands) => BandResample { resample, bands: bands.count }.into(),
                None => resample.into(),
            };
            self.base = draft.push(step, &[self.base], [self.shape.clone()]);
        }
        if self.has_point_ops() {
            let step: BuiltIn = match bands {
                Some(bands) => BandPointOps { ops: std::mem::take(&mut self.band_ops), bands }.into(),
                None => PointOps(std::mem::take(&mut self.point_ops)).into(),
            };
            let inputs: Vec<_> = [self.base].into_iter().chain(self.table.take()).collect();
            self.base = draft.push(step, &inputs, [self.shape.clone()]);
        }
        self.base
    }

    /// Adds a step that reads this picture and one `further` value, and keeps the picture's shape.
    pub(super) fn add_step_reading(&mut self, draft: &mut PlanDraft, step: BuiltIn, further: Slot) {
        let input = self.flush(draft);
        self.base = draft.push(step, &[input, further], [self.shape.clone()]);
    }

    /// Adds a step that reads only this picture, and whose result has `size`.
    pub(super) fn add_step(&mut self, draft: &mut PlanDraft, step: BuiltIn, size: Size) {
        let input = self.flush(draft);
        self.shape = self.shape.resized(size);
        self.base = draft.push(step, &[input], [self.shape.clone()]);
    }
}
