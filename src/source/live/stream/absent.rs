//! Stands in for the cameras in a build without the `video` feature.

use std::sync::Weak;

use crate::base::error::Result;
use crate::device::video::VideoDecoders;

/// Cameras that cannot exist, since a `stream` source is refused.
pub enum CameraProducer {}

impl CameraProducer {
    pub fn labels(&self) -> Vec<(String, i64)> {
        match *self {}
    }

    pub fn use_decoders(&self, _: Weak<VideoDecoders>) {
        match *self {}
    }

    pub fn add(&self, _: &str, _: &str) -> Result<i64> {
        match *self {}
    }

    pub fn remove(&self, _: &str) -> Result<()> {
        match *self {}
    }
}
