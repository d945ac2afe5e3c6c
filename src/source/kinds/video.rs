//! Declares the `video` source.

use crate::base::error::Result;
use crate::source::declare::{DatasetConfig, KindParser, PathRule, SourceKind};
use crate::source::media::FileFilter;
use crate::source::parse::{SourceTable, clips, files};

pub const VIDEO: SourceKind = SourceKind {
    path: PathRule::LocalOrUrl,
    clip_keys: clips::CLIP_KEYS,
    reserves_memory: true,
    memory_shares: 1,
    ..SourceKind::plain("video", KEYS, KindParser::Indexed(parse))
};

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "path", "classes", "extensions", "root", "label", "label_offset", "tensors", "fields", "image", "where",
    "start", "end", "remote", "hdr", "pixel_aspect", "scan",
    "sequence_length", "stride", "step", "fps", "clips", "placement", "short", "spread",
];

#[cfg(feature = "video")]
fn parse(table: &SourceTable) -> Result<Box<dyn DatasetConfig>> {
    use crate::source::clips::VideoConfig;
    use crate::source::video::pixels::PixelOptions;

    let clips = clips::read(table)?;
    // A limit is shared out by the largest clip.
    let has_limit = clips.limits.memory.is_some();
    Ok(Box::new(VideoConfig {
        list: files::list(table, FileFilter::videos)?,
        clips,
        pixels: PixelOptions::read(table.entry)?,
        counts_at_start: table.entry.read("scan", crate::tree::TreeNode::flag)?.unwrap_or(has_limit),
    }))
}

#[cfg(not(feature = "video"))]
fn parse(table: &SourceTable) -> Result<Box<dyn DatasetConfig>> {
    files::list(table, FileFilter::videos)?;
    Err(table.not_in_build(clips::FFMPEG_HELP))
}
