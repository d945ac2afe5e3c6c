//! The cameras that a source has at present, and their labels.

use tokio_util::sync::CancellationToken;

use super::Camera;
use crate::base::error::{Result, error};

/// A source's cameras, in the order in which they came.
pub struct Roster {
    /// Each camera, with the token that ends its thread.
    entries: Vec<(Camera, CancellationToken)>,
    /// Above every label that has been in use, so that none comes to mean another camera.
    pub next_label: i64,
    /// The most cameras for which there is memory.
    capacity: usize,
}

impl Roster {
    pub fn new(cameras: Vec<Camera>, capacity: usize) -> Result<Self> {
        let mut roster = Self { entries: Vec::new(), next_label: 0, capacity };
        roster.replace(cameras)?;
        Ok(roster)
    }

    pub fn entries(&self) -> &[(Camera, CancellationToken)] {
        &self.entries
    }

    pub fn cameras(&self) -> Vec<Camera> {
        self.entries.iter().map(|(camera, _)| camera.clone()).collect()
    }

    /// Makes these the cameras, and ends the threads of all others. Gives how many of the entries, at their end, are new.
    /// An error changes nothing.
    pub fn replace(&mut self, cameras: Vec<Camera>) -> Result<usize> {
        if cameras.len() > self.capacity {
            return Err(error!(
                Spec,
                "{} cameras are more than the {} that there is room for",
                cameras.len(),
                self.capacity
            )
            .with_help("raise `source.max_cameras`, which divides `limits.memory` and is at most 1,024"));
        }
        check_distinct(&cameras)?;
        for (_, removed) in
            self.entries.extract_if(.., |(old, _)| !cameras.iter().any(|camera| camera.is_same(old)))
        {
            removed.cancel();
        }
        let kept = self.entries.len();
        for camera in cameras {
            self.next_label = self.next_label.max(camera.label + 1);
            if !self.entries[..kept].iter().any(|(old, _)| old.is_same(&camera)) {
                self.entries.push((camera, CancellationToken::new()));
            }
        }
        Ok(self.entries.len() - kept)
    }

    /// The cameras of a new description, in which those that are here already keep their names and labels. One with no
    /// name of its own is known by its URL.
    #[cfg(feature = "cli")]
    pub fn continued(&self, described: Vec<Camera>) -> Result<Vec<Camera>> {
        let mut unmatched = self.cameras();
        let stated = described.iter().filter(|camera| camera.has_own_label).map(|camera| camera.label + 1);
        let mut next_label = stated.fold(self.next_label, i64::max);
        let keep_identity = |mut camera: Camera| {
            let is_same = |old: &Camera| {
                if camera.has_own_name { old.name == camera.name } else { old.url == camera.url }
            };
            match unmatched.iter().position(is_same).map(|index| unmatched.remove(index)) {
                _ if camera.has_own_label => {}
                Some(old) => (camera.name, camera.label) = (old.name, old.label),
                None => {
                    camera.label = next_label;
                    next_label += 1;
                    let is_taken = self.entries.iter().any(|(old, _)| old.name == camera.name);
                    if !camera.has_own_name && (is_taken || camera.name.contains('#')) {
                        camera.name =
                            format!("{}#{}", camera.name.split('#').next().unwrap_or_default(), camera.label);
                    }
                }
            }
            camera
        };
        let cameras = Vec::from_iter(described.into_iter().map(keep_identity));
        check_distinct(&cameras).map(|()| cameras)
    }
}

/// Refuses two cameras with one name or one label.
fn check_distinct(cameras: &[Camera]) -> Result<()> {
    for (index, camera) in cameras.iter().enumerate() {
        let Camera { name, label, .. } = camera;
        match cameras[..index].iter().find(|other| other.name == *name || other.label == *label) {
            Some(other) if other.name == *name => {
                return Err(error!(Spec, "there is a camera `{name}` already")
                    .with_help("choose another name, or remove it first"));
            }
            Some(other) => {
                return Err(error!(
                    Spec,
                    "the cameras `{}` and `{name}` would both have the label {label}", other.name
                )
                .with_help("correct `source.labels`"));
            }
            None => {}
        }
    }
    Ok(())
}
