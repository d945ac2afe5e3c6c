//! What a caller of a service gets.

use std::sync::Arc;

use crate::base::geometry::Size;
use crate::base::source_map::Geometry;
use crate::tensor::Batch;

/// The served function's result for one row, and the way from that row back to the caller's image.
#[derive(Clone, Debug)]
pub struct Reply<T> {
    value: T,
    /// For each output of images, its name and the row's geometry. There is at least one.
    geometries: Vec<(Arc<str>, Geometry)>,
}

impl<T> Reply<T> {
    pub(super) fn new(value: T, batch: &Batch, row: usize) -> Self {
        let mut geometries =
            Vec::from_iter(batch.geometries.iter().map(|(name, rows)| (name.clone(), rows[row].clone())));
        if geometries.is_empty() {
            geometries.push(("".into(), Geometry::of_source(Size::default())));
        }
        Self { value, geometries }
    }

    /// The function's result.
    pub fn value(&self) -> &T {
        &self.value
    }

    /// The function's result, without the geometry.
    pub fn into_value(self) -> T {
        self.value
    }

    /// Maps boxes and points from the pipeline's first output of images to the image that was sent.
    pub fn geometry(&self) -> &Geometry {
        &self.geometries[0].1
    }

    /// The name and the geometry of each output of images.
    pub fn geometries(&self) -> impl Iterator<Item = (&str, &Geometry)> {
        self.geometries.iter().map(|(name, geometry)| (&**name, geometry))
    }
}
