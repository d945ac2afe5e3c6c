//! Checks a `coco` source.

use super::entry::Entry;
use super::source::Place;
use crate::error::Result;
use crate::source::CocoConfig;

pub const KEYS: &[&str] = &["path", "annotations", "crowd", "empty", "masks", "mask_suffix"];

pub fn read(entry: &Entry, place: Place) -> Result<CocoConfig> {
    let annotations = entry.require("annotations", "give the path of the COCO JSON file")?;
    Ok(CocoConfig {
        annotations: place.local_path(&annotations)?,
        crowd: entry.read("crowd", Entry::flag)?.unwrap_or(false),
        drop_empty: entry.read("empty", |empty| empty.choice("value", &["keep", "drop"]))? == Some(1),
    })
}
