//! Checks a `coco` source.

use super::source::Place;
use crate::base::error::Result;
use crate::ops::Domain;
use crate::source::CocoConfig;
use crate::tree::Entry;

pub const KEYS: &[&str] = &["path", "annotations", "crowd", "empty", "label_offset", "masks", "mask_suffix"];

const OFFSETS: Domain = Domain { integer: true, min: -1e9, max: 1e9 };

pub fn read(entry: &Entry, place: Place) -> Result<CocoConfig> {
    let annotations = entry.require("annotations", "give the path of the COCO JSON file")?;
    Ok(CocoConfig {
        annotations: place.local_path(&annotations)?,
        crowd: entry.read("crowd", Entry::flag)?.unwrap_or(false),
        drop_empty: entry.read("empty", |empty| empty.choice("value", &["keep", "drop"]))? == Some(1),
        label_offset: entry.read("label_offset", |offset| offset.number(OFFSETS))?.unwrap_or(0.0) as i64,
    })
}
