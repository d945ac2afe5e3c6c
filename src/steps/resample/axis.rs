//! One axis of a resampling: an index map on the input, a scaling, and an index map on the scaled pixels.

use std::ops::Range;

use super::{Interpolation, ResizeFilter};
use crate::base::geometry::Span;

/// Any run of crops, paddings and flips on one axis, as a single index map.
#[derive(Clone, Copy, Debug)]
pub(super) struct AxisMap {
    /// Position `i` shows pixel `origin + step * i` of the map's input.
    origin: i64,
    step: i64,
    pub len: i64,
    /// The positions that show a pixel. The others are black.
    visible: (i64, i64),
}

impl AxisMap {
    fn whole(len: usize) -> Self {
        Self { origin: 0, step: 1, len: len as i64, visible: (0, len as i64) }
    }

    /// The input pixel that `position` maps to.
    pub fn input(&self, position: i64) -> i64 {
        self.origin + self.step * position
    }

    pub fn is_reversed(&self) -> bool {
        self.step < 0
    }

    /// The part of `positions` that shows pixels.
    pub fn clip(&self, positions: Range<i64>) -> Range<i64> {
        positions.start.max(self.visible.0)..positions.end.min(self.visible.1)
    }

    /// The input pixels that `positions` show, or `None` if all are black.
    pub fn input_range(&self, positions: Range<i64>) -> Option<Range<i64>> {
        let visible = self.clip(positions);
        let (first, last) = (self.input(visible.start), self.input(visible.end - 1));
        (!visible.is_empty()).then(|| first.min(last)..first.max(last) + 1)
    }

    fn crop(&mut self, start: i64, len: usize) {
        let visible = self.clip(start..start + len as i64);
        self.origin = self.input(start);
        self.len = len as i64;
        self.visible = if visible.is_empty() { (0, 0) } else { (visible.start - start, visible.end - start) };
    }

    fn flip(&mut self) {
        self.origin = self.input(self.len - 1);
        self.step = -self.step;
        self.visible = (self.len - self.visible.1, self.len - self.visible.0);
    }
}

/// One axis of a [`super::Resample`].
///
/// The filter sees only `before`, so it stops at the edge of an earlier crop and reads past the
/// edge of a later one.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    /// The crops, paddings and flips before the scaling.
    pub(super) before: AxisMap,
    /// The length after the scaling.
    pub(super) scaled: usize,
    pub(super) filter: ResizeFilter,
    /// The crops, paddings and flips after the scaling.
    pub(super) after: AxisMap,
}

impl Axis {
    pub(super) fn identity(len: usize) -> Self {
        let whole = AxisMap::whole(len);
        Self { before: whole, scaled: len, filter: Interpolation::Nearest.into(), after: whole }
    }

    /// The length of the result.
    pub fn len(&self) -> usize {
        self.after.len as usize
    }

    pub fn crop(&mut self, start: i64, len: usize) {
        self.after.crop(start, len);
    }

    pub fn flip(&mut self) {
        self.after.flip();
    }

    /// Scales an axis that has not been scaled yet.
    pub fn scale(&mut self, len: usize, filter: ResizeFilter) {
        if len != self.len() {
            *self = Self { before: self.after, scaled: len, filter, after: AxisMap::whole(len) };
        }
    }

    /// Makes the axis read from a copy of its input that begins at `start`.
    pub(super) fn rebase(&mut self, start: usize) {
        self.before.origin -= start as i64;
    }

    /// Input pixels for each scaled pixel.
    pub(super) fn ratio(&self) -> f64 {
        self.before.len as f64 / self.scaled as f64
    }

    /// How far the filter reaches to each side, in input pixels.
    pub(super) fn reach(&self) -> f64 {
        match self.filter.interpolation {
            // The pixel under the corner lies half a step before the centre.
            Interpolation::Nearest if !self.filter.antialias => self.ratio() / 2.0 + 1.0,
            filter if !self.filter.antialias => filter.fixed_support(),
            // Covers the drift in how Pillow finds the nearest pixel.
            Interpolation::Nearest if self.before.len != self.scaled as i64 => 1.0,
            Interpolation::Nearest => 0.5,
            filter => filter.support() * self.ratio().max(1.0),
        }
    }

    /// The positions in `before` that lie within `reach` of `centre`.
    #[inline(always)]
    pub(super) fn around(&self, centre: f64, reach: f64) -> Range<i64> {
        ((centre - reach + 0.5) as i64).max(0)..((centre + reach + 0.5) as i64).min(self.before.len)
    }

    /// The input pixels that the result depends on. Where it is all padding, one pixel stands in.
    pub(super) fn needs(&self) -> Span {
        let around = |scaled: i64| self.around((scaled as f64 + 0.5) * self.ratio(), self.reach());
        let scaled = self.after.input_range(0..self.after.len);
        let input = scaled
            .and_then(|span| self.before.input_range(around(span.start).start..around(span.end - 1).end));
        input.map_or(Span::new(0, 1), |input| Span::new(input.start as usize, input.end as usize))
    }
}
