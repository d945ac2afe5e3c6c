//! One axis of a resampling: a window on the input, a scaling, and a window on the scaled pixels.

use std::ops::Range;

use super::Interpolation;
use crate::base::geometry::Span;

/// Any run of crops, paddings and flips on one axis, as a single index map.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    /// Position `i` shows pixel `origin + step * i` of what lies beneath.
    origin: i64,
    step: i64,
    pub len: i64,
    /// The positions that show a pixel. The others are black.
    shown: (i64, i64),
}

impl Window {
    fn whole(len: usize) -> Self {
        Self { origin: 0, step: 1, len: len as i64, shown: (0, len as i64) }
    }

    pub fn at(&self, position: i64) -> i64 {
        self.origin + self.step * position
    }

    pub fn is_reversed(&self) -> bool {
        self.step < 0
    }

    /// The part of `positions` that shows pixels.
    pub fn clip(&self, positions: Range<i64>) -> Range<i64> {
        positions.start.max(self.shown.0)..positions.end.min(self.shown.1)
    }

    /// The pixels beneath `positions`.
    pub fn beneath(&self, positions: Range<i64>) -> Option<Range<i64>> {
        let shown = self.clip(positions);
        let (first, last) = (self.at(shown.start), self.at(shown.end - 1));
        (!shown.is_empty()).then(|| first.min(last)..first.max(last) + 1)
    }

    fn crop(&mut self, start: i64, len: usize) {
        let shown = self.clip(start..start + len as i64);
        self.origin = self.at(start);
        self.len = len as i64;
        self.shown = if shown.is_empty() { (0, 0) } else { (shown.start - start, shown.end - start) };
    }

    fn flip(&mut self) {
        self.origin = self.at(self.len - 1);
        self.step = -self.step;
        self.shown = (self.len - self.shown.1, self.len - self.shown.0);
    }
}

/// One axis of a [`super::Resample`].
///
/// The filter sees only `before`, so it stops at the edge of an earlier crop and reads past the
/// edge of a later one.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub(super) before: Window,
    pub(super) scaled: usize,
    pub(super) filter: Interpolation,
    pub(super) after: Window,
}

impl Axis {
    pub(super) fn identity(len: usize) -> Self {
        let whole = Window::whole(len);
        Self { before: whole, scaled: len, filter: Interpolation::Nearest, after: whole }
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
    pub fn scale(&mut self, len: usize, filter: Interpolation) {
        if len != self.len() {
            *self = Self { before: self.after, scaled: len, filter, after: Window::whole(len) };
        }
    }

    pub(super) fn rebase(&mut self, start: usize) {
        self.before.origin -= start as i64;
    }

    /// Input pixels for each scaled pixel.
    pub(super) fn ratio(&self) -> f64 {
        self.before.len as f64 / self.scaled as f64
    }

    /// How far the filter reaches to each side, in input pixels.
    pub(super) fn reach(&self) -> f64 {
        match self.filter {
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
        let scaled = self.after.beneath(0..self.after.len);
        let input = scaled.and_then(|at| self.before.beneath(around(at.start).start..around(at.end - 1).end));
        input.map_or(Span::new(0, 1), |input| Span::new(input.start as usize, input.end as usize))
    }
}
