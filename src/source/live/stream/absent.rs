//! Stands in for the cameras in a build without the `video` feature.

use crate::base::error::Result;

/// Cameras that cannot exist, since a `stream` source is refused.
pub enum CameraProducer {}

impl CameraProducer {
    pub fn labels(&self) -> Vec<(String, i64)> {
        match *self {}
    }

    pub fn add(&self, _: &str, _: &str) -> Result<i64> {
        match *self {}
    }

    pub fn remove(&self, _: &str) -> Result<()> {
        match *self {}
    }
}
