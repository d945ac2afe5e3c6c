//! What operators do to a picture. It lowers that to as few steps as keep the pixels right, and moves
//! the labels along.

use std::sync::LazyLock;

use super::inverse::Move;
use super::labels::Motion;
use super::{Picture, PictureMeta, PlanDraft, Shape};
use crate::base::error::{Result, error};
use crate::base::format::DType;
use crate::base::geometry::{Region, Size};
use crate::base::matrix;
use crate::base::matrix::Matrix;
use crate::base::pixel::Rgb8;
use crate::steps::{
    Border, BuiltIn, Compose, Convolve, Interpolation, Layer, Measure, PointOp, Warp, WarpMap,
};

/// The longest side of any picture within a plan, which keeps all index arithmetic in range.
const MAX_SIDE: usize = 1 << 24;

/// Its methods speak of the upright picture so far.
pub struct Chain<'a> {
    pub draft: &'a mut PlanDraft,
    pub picture: &'a mut Picture,
}

impl Chain<'_> {
    pub fn size(&self) -> Size {
        self.picture.size()
    }

    /// Whatever lies outside the picture is black.
    pub fn crop(&mut self, top: i64, left: i64, size: Size) -> Result<()> {
        check(size)?;
        let shown = Layer::at([-left, -top], self.size(), Region::whole(size)).covers;
        let [x, y] = self.picture.resample(self.draft, false).upright();
        x.crop(left, size.width);
        y.crop(top, size.height);
        self.picture.shape = self.picture.shape.resized(size);
        self.picture.meta.scale([1.0; 2], [-left as f64, -top as f64], shown);
        Ok(())
    }

    /// A crop for which the picture goes on as `border` says, or else with `fill`.
    pub fn frame(
        &mut self,
        top: i64,
        left: i64,
        size: Size,
        border: Option<Border>,
        fill: Rgb8,
    ) -> Result<()> {
        let (corner, whole) = ([-left, -top], Region::whole(size));
        let layer = Layer::at(corner, self.size(), whole);
        match border {
            _ if layer.covers == whole => self.crop(top, left, size),
            None if fill == 0 => self.crop(top, left, size),
            None => self.compose(size, fill, layer, Vec::new()),
            Some(border) => {
                let forward = matrix::scaling([1.0; 2], corner.map(|at| at as f64));
                let warp =
                    Warp { map: WarpMap::Pad { corner, border }, filter: Interpolation::Nearest, fill };
                self.warp(warp, Some(forward), size)
            }
        }
    }

    pub fn resize(&mut self, size: Size, filter: Interpolation) -> Result<()> {
        check(size)?;
        let before = self.size();
        if size != before {
            let [x, y] = self.picture.resample(self.draft, true).upright();
            x.scale(size.width, filter);
            y.scale(size.height, filter);
            self.picture.shape = self.picture.shape.resized(size);
            self.picture.meta.stretch(before, size);
        }
        Ok(())
    }

    /// Axis 0 swaps left and right.
    pub fn flip(&mut self, axis: usize) {
        let (size, mut factor, mut offset) = (self.size(), [1.0; 2], [0.0; 2]);
        self.picture.resample(self.draft, false).upright()[axis].flip();
        (factor[axis], offset[axis]) = (-1.0, [size.width, size.height][axis] as f64);
        self.picture.meta.scale(factor, offset, Region::whole(size));
    }

    /// `forward` is the inverse of the warp's map, where that has a matrix.
    pub fn warp(&mut self, warp: Warp, forward: Option<Matrix>, size: Size) -> Result<()> {
        check(size)?;
        let (before, PictureMeta { transform, labels, .. }) = (self.picture.size(), &mut self.picture.meta);
        *transform = forward.map_or([[f64::NAN; 3]; 3], |forward| matrix::product(&forward, transform));
        let motion = Motion {
            point: &|point| {
                forward.map_or_else(|| warp.map.forward(point, before), |map| matrix::apply(&map, point))
            },
            nudge: [0.0; 2],
            bends_lines: forward.is_none(),
            mirrors: forward.is_some_and(|forward| {
                matrix::mirrors(&forward, [before.width as f64 / 2.0, before.height as f64 / 2.0])
            }),
            shown: Region::whole(size),
        };
        labels.iter_mut().for_each(|labels| labels.follow(&motion, Move::Warp(warp.map, before)));
        self.picture.then(self.draft, warp.into(), size);
        Ok(())
    }

    pub fn point_op(&mut self, op: PointOp) {
        match (self.picture.point_ops.last_mut(), &op) {
            (Some(PointOp::Table(first)), PointOp::Table(second)) => {
                for (first, second) in first.iter_mut().zip(&**second) {
                    first.iter_mut().for_each(|level| *level = second[usize::from(*level)]);
                }
            }
            _ => self.picture.point_ops.push(op),
        }
    }

    /// Replaces each level, in all channels alike.
    pub fn levels(&mut self, replace: impl Fn(u8) -> u8) {
        self.point_op(PointOp::Table(Box::new([std::array::from_fn(|level| replace(level as u8)); 3])));
    }

    pub fn measure(&mut self, measure: Measure) {
        static LEVELS: LazyLock<Shape> = LazyLock::new(|| Shape::Tensor(DType::U8, [3, 256].into()));
        let input = self.picture.settle(self.draft);
        self.picture.table = Some(self.draft.push(measure, &[input], [LEVELS.clone()]));
        self.point_op(PointOp::Measured);
    }

    pub fn convolve(&mut self, convolve: Option<Convolve>) {
        if let Some(convolve) = convolve {
            self.step(convolve);
        }
    }

    /// Adds a step that reads only the picture, keeps its size, and moves nothing in it.
    pub fn step(&mut self, step: impl Into<BuiltIn>) {
        self.picture.then(self.draft, step.into(), self.size());
    }

    /// Lays the picture on a canvas of `size`, and then the `others`. Each of those comes with its row,
    /// if it is another sample's.
    pub fn compose(
        &mut self,
        size: Size,
        fill: Rgb8,
        own: Layer,
        others: Vec<(Picture, Layer, Option<usize>)>,
    ) -> Result<()> {
        check(size)?;
        let (mut layers, mut inputs) = (vec![own], vec![self.picture.settle(self.draft)]);
        let mut meta = std::mem::take(&mut self.picture.meta);
        let place = |meta: &mut PictureMeta, layer: &Layer| {
            meta.scale([1.0; 2], layer.corner.map(|at| at as f64), layer.covers)
        };
        place(&mut meta, &own);
        // The pixels that the layers so far show.
        let mut shown = own.covers.size().area() as f64;
        for (mut other, layer, row) in
            others.into_iter().filter(|other| !other.1.covers.is_empty() && other.1.weight > 0)
        {
            inputs.push(other.settle(self.draft));
            place(&mut other.meta, &layer);
            let overlap = own.covers.within(layer.covers).size().area();
            shown += (layer.covers.size().area() - overlap) as f64;
            if layer.weight == Layer::OPAQUE && overlap > 0 {
                meta.labels.iter_mut().for_each(|labels| labels.hide(layer.covers));
            }
            for mut labels in other.meta.labels {
                labels.gives_classes &= layer.share() > 0.5;
                if row.is_none() {
                    meta.labels.iter().for_each(|own| labels.leave_out_those_of(own));
                }
                meta.labels.push(labels);
            }
            let share = layer.share() * layer.covers.size().area() as f64 / shown;
            let theirs = 1.0 - other.meta.mixed.iter().map(|(_, share)| share).sum::<f64>();
            meta.mixed.iter_mut().for_each(|(_, earlier)| *earlier *= 1.0 - share);
            let added = other.meta.mixed.into_iter().chain(row.map(|row| (row, theirs)));
            meta.mixed.extend(added.map(|(row, part)| (row, part * share)));
            layers.push(layer);
        }
        let slot = self.draft.push(Compose { fill, layers }, &inputs, [self.picture.shape.resized(size)]);
        *self.picture = Picture::of(self.draft, slot, meta);
        Ok(())
    }

    /// Runs `change`, which leaves all things where they are, without moving the labels.
    pub fn in_place(&mut self, change: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let meta = std::mem::take(&mut self.picture.meta);
        change(self)?;
        self.picture.meta = meta;
        Ok(())
    }
}

fn check(size: Size) -> Result<()> {
    if size.height.max(size.width) > MAX_SIDE || size.area() == 0 {
        return Err(error!(Sample, "it would become {size}, and each side must be from 1 to {MAX_SIDE}"));
    }
    Ok(())
}
