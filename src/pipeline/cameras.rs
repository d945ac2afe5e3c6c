//! Changes the cameras of a running pipeline.

use std::sync::Arc;

use super::Handle;
use crate::base::error::{Result, error};
use crate::source::live::stream::CameraProducer;

/// These need a `stream` source.
impl Handle {
    /// Adds a camera whose rows have `name` as their key, and gives their label. It connects in the background, and the
    /// other cameras are not disturbed.
    pub fn add_camera(&self, name: &str, url: &str) -> Result<i64> {
        self.camera_producer()?.add(name, url)
    }

    /// Disconnects a camera. The rows that it has given still come, and no other camera gets its label.
    pub fn remove_camera(&self, name: &str) -> Result<()> {
        self.camera_producer()?.remove(name)
    }

    /// The name and the label of each camera.
    pub fn cameras(&self) -> Result<Vec<(String, i64)>> {
        Ok(self.camera_producer()?.labels())
    }

    pub(crate) fn camera_producer(&self) -> Result<Arc<CameraProducer>> {
        let producer = self.supervisor()?.shared.config.source.cameras().cloned();
        producer.ok_or_else(|| {
            error!(Usage, "the pipeline's source has no cameras").with_help("use `kind = \"stream\"`")
        })
    }
}
