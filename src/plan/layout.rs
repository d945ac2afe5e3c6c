//! Where each picture of a batch lies: all of the first view, row after row and frame after frame, and then
//! all of the next.

use std::ops::Range;

use super::{Shape, View, ViewPlace};

/// The order and the byte ranges of a batch's pictures within their one buffer.
pub struct BatchLayout {
    rows: usize,
    /// For each view, the size of its pictures, and the widest pixel type that they have room for.
    pub shapes: Vec<Shape>,
    /// For each view, the number of pictures in one row.
    pub frames: Vec<usize>,
}

impl BatchLayout {
    pub fn new(rows: usize, shapes: Vec<Shape>, frames: Vec<usize>) -> Self {
        Self { rows, shapes, frames }
    }

    /// The number of pictures in all views before `view`.
    pub fn pictures_before(&self, view: usize) -> usize {
        self.frames[..view].iter().sum::<usize>() * self.rows
    }

    /// A frame's number among its view's pictures.
    pub fn picture(&self, row: usize, view: usize, frame: usize) -> usize {
        row * self.frames[view] + frame
    }

    /// Where one of a view's pictures lies.
    pub fn bytes(&self, view: usize, picture: usize) -> Range<usize> {
        let earlier =
            self.shapes[..view].iter().zip(&self.frames).map(|(shape, frames)| shape.stored_bytes() * frames);
        let len = self.shapes[view].stored_bytes();
        let start = earlier.sum::<usize>() * self.rows + picture * len;
        start..start + len
    }

    /// The number, among its view's pictures, of what the plan of the sample in `row` leaves at `place`.
    pub fn picture_at(&self, row: usize, place: ViewPlace) -> usize {
        self.picture(row + place.region, place.index, place.frame)
    }

    /// The bytes that a row's plan writes one of its views to. Its pixel type may leave some of its room unused.
    pub fn of_row(&self, row: usize, view: &View) -> Range<usize> {
        let start = self.bytes(view.place.index, self.picture_at(row, view.place)).start;
        start..start + view.shape.stored_bytes()
    }
}
