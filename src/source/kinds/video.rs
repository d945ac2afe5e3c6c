//! Declares the `video` source.

use crate::base::error::Result;
use crate::source::declare::{DatasetConfig, KindParser, SourceKind};
use crate::source::media::FileFilter;
use crate::source::parse::{SourceTable, clips, files};

pub const VIDEO: SourceKind = SourceKind {
    clip_keys: clips::CLIP_KEYS,
    reserves_memory: true,
    memory_shares: 1,
    ..SourceKind::plain("video", KEYS, KindParser::Indexed(parse))
};

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "path", "classes", "extensions", "root", "label", "label_offset", "tensors", "fields", "image", "where",
    "sequence_length", "stride", "step", "fps", "clips", "placement", "short",
];

#[cfg(feature = "video")]
fn parse(table: &SourceTable) -> Result<Box<dyn DatasetConfig>> {
    use crate::source::clips::VideoConfig;
    use crate::source::parse::check_local;

    let list = files::list(table, FileFilter::videos)?;
    if let Some(root) = &list.root {
        check_local("root", root)?;
    }
    Ok(Box::new(VideoConfig { list, clips: clips::read(table)? }))
}

#[cfg(not(feature = "video"))]
fn parse(table: &SourceTable) -> Result<Box<dyn DatasetConfig>> {
    files::list(table, FileFilter::videos)?;
    Err(table.not_in_build(clips::FFMPEG_HELP))
}
