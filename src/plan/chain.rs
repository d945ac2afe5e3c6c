//! Lowers a run of geometric operations to as few steps as keep the pixels right.

use smallvec::SmallVec;

use super::{Axis, Interpolation, Resample, View};
use crate::error::{Result, error};
use crate::geometry::{Orientation, Size};

/// A 3 x 3 matrix, row by row, that acts on the column (x, y, 1).
pub type Matrix = [[f64; 3]; 3];

/// The longest side of any picture within a plan, which keeps all index arithmetic in range.
const MAX_SIDE: usize = 1 << 24;

/// A view under construction. Its methods speak of the upright picture so far.
pub struct Chain {
    done: SmallVec<[Resample; 1]>,
    open: Resample,
    /// Whether `open` has used its one resampling.
    scaled: bool,
    transform: Matrix,
}

const IDENTITY: Matrix = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
const X: usize = 0;
const Y: usize = 1;

fn copy_of(size: Size, transpose: bool) -> Resample {
    Resample { x: Axis::identity(size.width), y: Axis::identity(size.height), transpose }
}

impl Chain {
    /// Starts from an image of `stored` size, turned upright.
    pub fn new(stored: Size, orientation: Orientation) -> Self {
        let open = copy_of(stored, orientation.transpose);
        let mut chain = Self { done: SmallVec::new(), open, scaled: false, transform: IDENTITY };
        if orientation.flip_x {
            chain.flip_horizontally();
        }
        if orientation.flip_y {
            chain.flip_vertically();
        }
        Self { transform: IDENTITY, ..chain }
    }

    pub fn size(&self) -> Size {
        self.open.output_size()
    }

    /// Whatever lies outside the picture is black.
    pub fn crop(&mut self, top: i64, left: i64, size: Size) -> Result<()> {
        check(size)?;
        for (axis, start, len) in [(X, left, size.width), (Y, top, size.height)] {
            self.axis(axis).crop(start, len);
            self.map(axis, 1.0, -start as f64);
        }
        Ok(())
    }

    pub fn resize(&mut self, size: Size, filter: Interpolation) -> Result<()> {
        check(size)?;
        if size == self.size() {
            return Ok(());
        }
        // Two resamplings are never fused: the result would differ from doing one after the other.
        if self.scaled {
            self.done.push(self.open);
            self.open = copy_of(self.size(), false);
        }
        self.scaled = true;
        for (axis, len) in [(X, size.width), (Y, size.height)] {
            let factor = len as f64 / self.axis(axis).len() as f64;
            self.axis(axis).scale(len, filter);
            self.map(axis, factor, 0.0);
        }
        Ok(())
    }

    pub fn flip_horizontally(&mut self) {
        self.flip(X);
    }

    pub fn flip_vertically(&mut self) {
        self.flip(Y);
    }

    /// Ends the chain, and trims each step to what the next one reads.
    pub fn finish(mut self) -> View {
        self.done.push(self.open);
        let mut steps = self.done;
        for later in (1..steps.len()).rev() {
            let needed = steps[later].needs();
            steps[later].rebase(needed);
            let earlier = &mut steps[later - 1];
            let (x, y) = if earlier.transpose { (needed.y, needed.x) } else { (needed.x, needed.y) };
            earlier.x.crop(x.start as i64, x.len());
            earlier.y.crop(y.start as i64, y.len());
        }
        View { steps, transform: self.transform }
    }

    fn flip(&mut self, axis: usize) {
        self.axis(axis).flip();
        let len = self.axis(axis).len();
        self.map(axis, -1.0, len as f64);
    }

    fn axis(&mut self, upright: usize) -> &mut Axis {
        if (upright == X) != self.open.transpose { &mut self.open.x } else { &mut self.open.y }
    }

    /// Follows the transform with `coordinate * factor + offset` on one axis.
    fn map(&mut self, axis: usize, factor: f64, offset: f64) {
        let last = self.transform[2];
        for (entry, last) in self.transform[axis].iter_mut().zip(last) {
            *entry = *entry * factor + last * offset;
        }
    }
}

fn check(size: Size) -> Result<()> {
    if size.area() == 0 || size.height.max(size.width) > MAX_SIDE {
        return Err(error!(Sample, "it would become {size}, and each side must be from 1 to {MAX_SIDE}"));
    }
    Ok(())
}
