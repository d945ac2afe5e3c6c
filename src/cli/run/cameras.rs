//! Carries a run's cameras through a reload.

use std::sync::Arc;

use serde_json::{Map, Value};

use crate::Spec;
use crate::source::live::stream::{Camera, CameraProducer};
use crate::spec::Param;

/// The keys of a source that say which cameras it has.
const CAMERA_KEYS: [&str; 3] = ["url", "path", "labels"];

/// The cameras that a reloaded file asks for. Those that are running keep their names and labels.
pub struct CameraReload {
    running: Arc<CameraProducer>,
    wanted: Vec<Camera>,
}

impl CameraReload {
    pub fn new(running: Arc<CameraProducer>, described: &CameraProducer) -> crate::Result<Self> {
        Ok(Self { wanted: running.continued(described.cameras())?, running })
    }

    /// Changes the running pipeline's cameras, if the `new` description differs from the `old` one in them alone and there
    /// is room. Returns whether it did.
    pub fn apply_in_place(&self, old: &Spec, new: &Spec) -> bool {
        // The same description asks for the files that it names to be read again.
        old.tree_without(&[]) != new.tree_without(&[])
            && old.tree_without(&CAMERA_KEYS) == new.tree_without(&CAMERA_KEYS)
            && self.running.change(|_| Ok(self.wanted.clone())).is_ok()
    }

    /// The description for a new pipeline, with these names and labels.
    pub fn described(&self, spec: Spec) -> Spec {
        // With --input there is one camera, which no file changes.
        if spec.has_input() {
            return spec;
        }
        let by_name = |value: fn(&Camera) -> Value| {
            Param(
                Map::from_iter(self.wanted.iter().map(|camera| (camera.name.clone(), value(camera)))).into(),
            )
        };
        let key = if spec.get("source.path").is_some() { "source.path" } else { "source.url" };
        spec.set(key, by_name(|camera| camera.url.clone().into()))
            .set("source.labels", by_name(|camera| camera.label.into()))
    }

    /// Tells the `new` pipeline's cameras which labels have been in use.
    pub fn hand_over(&self, new: &CameraProducer) {
        new.avoid_labels_of(&self.running);
    }
}
