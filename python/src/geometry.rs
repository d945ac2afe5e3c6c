//! The way from an output's pixels back to those of the image that was sent.

use pyo3::prelude::*;

/// The native half of `feedmill.Geometry`.
#[pyclass(frozen, module = "feedmill._native")]
pub struct Geometry(pub feedmill::Geometry);

#[pymethods]
impl Geometry {
    fn source_size(&self) -> (usize, usize) {
        self.0.source_size().into()
    }

    fn boxes_to_source(&self, boxes: Vec<[f32; 4]>) -> Vec<[f32; 4]> {
        boxes.into_iter().map(|area| self.0.to_source(area)).collect()
    }

    fn points_to_source(&self, points: Vec<[f32; 2]>) -> Vec<[f32; 2]> {
        points.into_iter().map(|point| self.0.point_to_source(point)).collect()
    }
}
