//! Declares the `frames` source.

use std::path::Path;

use crate::base::error::Result;
use crate::data::schema::Schema;
use crate::source::clips::{ClipsConfig, frames, ordered};
use crate::source::declare::{DatasetConfig, KindConfig, KindParser, ListingInputs, SourceKind};
use crate::source::file::FilesConfig;
use crate::source::groups::GroupedDataset;
use crate::source::media::FileFilter;
use crate::source::parse::{SourceTable, clips, files};
use crate::source::side_fields::SideFields;
use crate::source::zip::OrderedBy;

pub const FRAMES: SourceKind = SourceKind {
    clip_keys: clips::CLIP_KEYS,
    ..SourceKind::plain("frames", KEYS, KindParser::Indexed(parse))
};

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "path", "classes", "extensions", "tensors", "fields",
    "frame_rate", "sequence_length", "stride", "step", "fps", "clips", "placement", "short", "spread",
];

/// The keys of a `frames` source.
struct FramesConfig {
    files: FilesConfig,
    sidecars: SideFields,
    frame_rate: f64,
    clips: ClipsConfig,
}

fn parse(table: &SourceTable) -> Result<Box<dyn DatasetConfig>> {
    Ok(Box::new(FramesConfig {
        files: files::folder(table, FileFilter::images)?,
        sidecars: files::sidecars(table)?,
        frame_rate: table.entry.read("frame_rate", |rate| rate.number(clips::RATE))?.unwrap_or(25.0),
        clips: clips::read(table)?,
    }))
}

impl KindConfig for FramesConfig {
    fn schema(&self) -> Schema {
        self.sidecars.schema()
    }

    fn clips(&self) -> Option<Option<usize>> {
        Some(self.clips.cutter.sampling.length)
    }
}

impl DatasetConfig for FramesConfig {
    fn list(&self, inputs: ListingInputs) -> Result<GroupedDataset> {
        let path = inputs.require_path()?;
        let (videos, video_set) = frames::list(path, &self.files, self.frame_rate)?;
        self.clips
            .list(path, videos.with_sidecars(&self.sidecars)?, video_set, None)
            .map(GroupedDataset::whole)
    }

    fn ordered(&self, path: Option<&Path>) -> OrderedBy {
        ordered(path)
    }
}
