//! The edits that operators make to a picture. Each is lowered to as few steps as keep the pixels right, and moves
//! the labels along.

use std::sync::LazyLock;

use super::depth::common_type;
use super::inverse::GeometryChange;
use super::labels::PointMap;
use super::{PendingPicture, PictureMeta, PlanDraft, Shape};
use crate::base::error::{Result, error};
use crate::base::format::DType;
use crate::base::geometry::{Region, Size};
use crate::base::matrix;
use crate::base::matrix::Matrix;
use crate::base::pixel::Rgb8;
use crate::steps::bands::{BandConvolve, BandMeasure, BandWarp};
use crate::steps::filters::{Clahe, ClaheBlend, ClaheTables};
use crate::steps::{
    Border, BuiltIn, Compose, Convolve, Distort, Interpolation, Layer, Measure, PointOp, ResizeFilter, Warp,
    WarpMap,
};

/// The longest side of any picture within a plan, which keeps all index arithmetic in range.
const MAX_SIDE: usize = 1 << 24;

/// A picture and the plan that it is a part of. Coordinates and sizes are those of the upright picture after the
/// edits so far.
pub struct Chain<'a> {
    pub draft: &'a mut PlanDraft,
    pub picture: &'a mut PendingPicture,
}

impl Chain<'_> {
    pub fn size(&self) -> Size {
        self.picture.size()
    }

    /// Cuts out a rectangle. Whatever lies outside the picture is black.
    pub fn crop(&mut self, top: i64, left: i64, size: Size) -> Result<()> {
        check_size(size)?;
        let visible = Layer::at([-left, -top], self.size(), Region::whole(size)).covers;
        let [x, y] = self.picture.resample(self.draft, false).upright();
        x.crop(left, size.width);
        y.crop(top, size.height);
        self.picture.shape = self.picture.shape.resized(size);
        self.picture.meta.scale([1.0; 2], [-left as f64, -top as f64], visible);
        Ok(())
    }

    /// Cuts out a rectangle that may reach past the picture, which is padded as `border` says, or else with `fill`.
    pub fn crop_or_pad(
        &mut self,
        top: i64,
        left: i64,
        size: Size,
        border: Option<Border>,
        fill: Rgb8,
    ) -> Result<()> {
        let corner = [-left, -top];
        let whole = Region::whole(size);
        let layer = Layer::at(corner, self.size(), whole);
        match border {
            _ if layer.covers == whole => self.crop(top, left, size),
            None if fill == 0 => self.crop(top, left, size),
            None => self.compose(size, fill, layer, Vec::new()),
            Some(border) => {
                let forward = matrix::scaling([1.0; 2], corner.map(|offset| offset as f64));
                let warp =
                    Warp { map: WarpMap::Pad { corner, border }, filter: Interpolation::Nearest, fill };
                self.warp(warp, Some(forward), size)
            }
        }
    }

    /// Pads the picture at its right and its bottom to the size of its batch, unless it is larger than that.
    pub fn pad_to_batch(&mut self, size: Size) -> Result<()> {
        let own = self.size();
        if own != size && own.hull(size) == size {
            self.crop(0, 0, size)?;
        }
        self.picture.meta.unpadded = Some(own);
        Ok(())
    }

    /// Takes off what [`Self::pad_to_batch`] has added.
    pub fn remove_padding(&mut self) {
        if let Some(own) = self.picture.meta.unpadded.take().filter(|&own| own != self.size()) {
            self.crop(0, 0, own).expect("the picture has had this size");
        }
    }

    pub fn resize(&mut self, size: Size, filter: impl Into<ResizeFilter>) -> Result<()> {
        check_size(size)?;
        let filter = filter.into();
        let before = self.size();
        if size != before {
            let [x, y] = self.picture.resample(self.draft, true).upright();
            x.scale(size.width, filter);
            y.scale(size.height, filter);
            self.picture.shape = self.picture.shape.resized(size);
            self.picture.meta.stretch(before, size);
            if !filter.antialias {
                for labels in &mut self.picture.meta.labels {
                    labels.inverse.sample_last_at_corners(before, size);
                }
            }
        }
        Ok(())
    }

    /// Mirrors the picture. Axis 0 swaps left and right, and axis 1 top and bottom.
    pub fn flip(&mut self, axis: usize) {
        let size = self.size();
        self.picture.resample(self.draft, false).upright()[axis].flip();
        let mut ratio = [1.0; 2];
        ratio[axis] = -1.0;
        let mut offset = [0.0; 2];
        offset[axis] = [size.width, size.height][axis] as f64;
        self.picture.meta.scale(ratio, offset, Region::whole(size));
    }

    /// Swaps rows and columns.
    pub fn transpose(&mut self) {
        const SWAP: Matrix = [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 1.0]];
        let before = self.size();
        let size = before.transposed_if(true);
        self.picture.transpose(self.draft);
        self.picture.meta.geometry.push(&SWAP);
        let point_map = PointMap {
            point: &|[x, y]| [y, x],
            keypoint_shift: [0.0; 2],
            bends_lines: false,
            mirrors: true,
            visible: Region::whole(size),
        };
        let map = WarpMap::affine(&SWAP, size, Interpolation::Nearest);
        for labels in &mut self.picture.meta.labels {
            labels.follow(&point_map, GeometryChange::Warp(map, before));
        }
    }

    /// Adds a warp whose result has `size`. `forward` is the inverse of the warp's map, where that has a matrix.
    pub fn warp(&mut self, warp: Warp, forward: Option<Matrix>, size: Size) -> Result<()> {
        check_size(size)?;
        self.make_room_for(warp.fill)?;
        let before = self.picture.size();
        let PictureMeta { geometry, labels, .. } = &mut self.picture.meta;
        match &forward {
            Some(forward) => geometry.push(forward),
            None => geometry.push_bend(warp.map.bend(before)),
        }
        let point_map = PointMap {
            point: &|point| {
                forward.map_or_else(|| warp.map.forward(point, before), |map| matrix::apply(&map, point))
            },
            keypoint_shift: [0.0; 2],
            bends_lines: forward.is_none(),
            mirrors: forward.is_some_and(|forward| {
                matrix::mirrors(&forward, [before.width as f64 / 2.0, before.height as f64 / 2.0])
            }),
            visible: Region::whole(size),
        };
        for labels in labels {
            labels.follow(&point_map, GeometryChange::Warp(warp.map, before));
        }
        let step = match (self.bands(), warp.map) {
            (Some(bands), _) => BandWarp::new(warp, self.draft.for_levels(bands)).into(),
            (None, WarpMap::Distorted { .. }) => Distort(warp).into(),
            (None, _) => warp.into(),
        };
        self.picture.add_step(self.draft, step, size);
        Ok(())
    }

    /// Queues a point operation on 8-bit RGB. Two lookup tables in a row are merged into one.
    pub fn point_op(&mut self, op: PointOp) {
        assert!(self.bands().is_none(), "a general picture has point operations of its own");
        match (self.picture.point_ops.last_mut(), &op) {
            (Some(PointOp::Table(first)), PointOp::Table(second)) => {
                for (first, second) in first.iter_mut().zip(&**second) {
                    for level in first {
                        *level = second[usize::from(*level)];
                    }
                }
            }
            _ => self.picture.point_ops.push(op),
        }
    }

    /// Replaces each level of 8-bit RGB, in all channels alike.
    pub fn map_levels(&mut self, replace: impl Fn(u8) -> u8) {
        self.point_op(PointOp::Table(Box::new([std::array::from_fn(|level| replace(level as u8)); 3])));
    }

    /// Makes a lookup table from the picture's histogram, and applies it to the picture.
    pub fn measure(&mut self, measure: Measure) {
        static LEVELS: LazyLock<Shape> = LazyLock::new(|| Shape::Tensor(DType::U8, [3, 256].into()));
        let input = self.picture.flush(self.draft);
        let Some(bands) = self.bands() else {
            self.picture.table = Some(self.draft.push(measure, &[input], [LEVELS.clone()]));
            return self.point_op(PointOp::Measured);
        };
        let step = BandMeasure { measure, bands };
        self.picture.table =
            Some(self.draft.push(step, &[input], [Shape::Tensor(DType::F32, [step.len()].into())]));
        self.band_op(step.point_op());
        if !matches!(measure, Measure::Contrast(_)) {
            self.forget_source_range();
        }
    }

    /// Makes a table for each tile of one band, and applies those tables to it.
    pub fn clahe(&mut self, clahe: Clahe) {
        let input = self.picture.flush(self.draft);
        let shape = Shape::Tensor(DType::I32, [clahe.table_words()].into());
        let tables = self.draft.push(ClaheTables(clahe), &[input], [shape]);
        self.picture.add_step_reading(self.draft, ClaheBlend(clahe).into(), tables);
    }

    /// Adds a convolution. `None` stands for one that changes nothing.
    pub fn convolve(&mut self, convolve: Option<Convolve>) {
        match (convolve, self.bands()) {
            (Some(convolve), Some(bands)) => self.step(BandConvolve { convolve, bands }),
            (Some(convolve), None) => self.step(convolve),
            (None, _) => {}
        }
    }

    /// Adds a step that reads only the picture, keeps its size, and moves nothing in it.
    pub fn step(&mut self, step: impl Into<BuiltIn>) {
        self.picture.add_step(self.draft, step.into(), self.size());
    }

    /// Lays the picture on a canvas of `size` as the layer `bottom`, and then the `others` over it. Each of those
    /// comes with its row, if it is another sample's.
    pub fn compose(
        &mut self,
        size: Size,
        fill: Rgb8,
        bottom: Layer,
        mut others: Vec<(PendingPicture, Layer, Option<usize>)>,
    ) -> Result<()> {
        check_size(size)?;
        self.make_room_for(fill)?;
        let is_shown = |(_, layer, _): &(_, Layer, _)| !layer.covers.is_empty() && layer.weight > 0;
        others.retain(is_shown);
        let pixel = others
            .iter()
            .map(|(other, ..)| other.shape.pixel())
            .try_fold(self.picture.shape.pixel(), common_type)?;
        self.convert(pixel);
        let mut deep_sources = std::mem::take(&mut self.picture.deep_sources);
        let mut layers = vec![bottom];
        let mut inputs = vec![self.picture.flush(self.draft)];
        let mut meta = std::mem::take(&mut self.picture.meta);
        let place = |meta: &mut PictureMeta, layer: &Layer| {
            meta.scale([1.0; 2], layer.corner.map(|offset| offset as f64), layer.covers)
        };
        place(&mut meta, &bottom);
        // The pixels that the layers so far show.
        let mut covered_area = bottom.covers.size().area() as f64;
        for (mut other, layer, row) in others {
            Chain { draft: self.draft, picture: &mut other }.convert(pixel);
            deep_sources.append(&mut other.deep_sources);
            inputs.push(other.flush(self.draft));
            place(&mut other.meta, &layer);
            let overlap = bottom.covers.within(layer.covers).size().area();
            covered_area += (layer.covers.size().area() - overlap) as f64;
            if layer.weight == Layer::OPAQUE && overlap > 0 {
                for labels in &mut meta.labels {
                    labels.hide(layer.covers);
                }
            }
            for mut labels in other.meta.labels {
                labels.gives_classes &= layer.share() > 0.5;
                if row.is_none() {
                    for earlier in &meta.labels {
                        labels.remove_duplicates_of(earlier);
                    }
                }
                meta.labels.push(labels);
            }
            let share = layer.share() * layer.covers.size().area() as f64 / covered_area;
            let unmixed_share = 1.0 - other.meta.mixed.iter().map(|(_, share)| share).sum::<f64>();
            for (_, earlier) in &mut meta.mixed {
                *earlier *= 1.0 - share;
            }
            let added = other.meta.mixed.into_iter().chain(row.map(|row| (row, unmixed_share)));
            meta.mixed.extend(added.map(|(row, part)| (row, part * share)));
            layers.push(layer);
        }
        let slot = self.draft.compose(Compose { fill, layers }, &inputs, self.picture.shape.resized(size));
        *self.picture = PendingPicture::from_value(self.draft, slot, meta);
        self.picture.deep_sources = deep_sources;
        Ok(())
    }

    /// Runs `change` without moving the labels. `change` must leave every object where it is.
    pub fn keeping_labels(&mut self, change: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let meta = std::mem::take(&mut self.picture.meta);
        change(self)?;
        self.picture.meta = meta;
        Ok(())
    }
}

fn check_size(size: Size) -> Result<()> {
    if size.height.max(size.width) > MAX_SIDE || size.area() == 0 {
        return Err(error!(Sample, "it would become {size}, and each side must be from 1 to {MAX_SIDE}"));
    }
    Ok(())
}
