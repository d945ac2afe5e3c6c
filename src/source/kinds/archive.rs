//! Declares the `tar` and `tfrecord` sources.

use crate::base::error::Result;
use crate::source::archive::{ArchiveConfig, Counts, SampleLayout, ShardFormat, ShardVideos};
use crate::source::datum::Selector;
use crate::source::declare::{FeedConfig, KindParser, PathRule, SourceKind};
use crate::source::media::is_video_extension;
use crate::source::parse::{SourceTable, clips, files, remote, tensor};
use crate::tree::TreeNode;

pub const TAR: SourceKind = SourceKind {
    keys: TAR_KEYS,
    clip_keys: VIDEO_KEYS,
    ..shards(ShardFormat::Tar, KindParser::Sequential(|table| parse(ShardFormat::Tar, table)))
};
pub const TFRECORD: SourceKind =
    shards(ShardFormat::TfRecord, KindParser::Sequential(|table| parse(ShardFormat::TfRecord, table)));

/// The declaration that both formats of archive share.
const fn shards(format: ShardFormat, parser: KindParser) -> SourceKind {
    SourceKind {
        path: PathRule::Several,
        reserves_memory: true,
        ..SourceKind::plain(format.name(), TAR_KEYS.split_at(SHARED_KEYS).0, parser)
    }
}

#[rustfmt::skip]
const TAR_KEYS: &[&str] = &[
    "path", "image", "label", "label_offset", "classes", "tensors", "fields", "counts", "interleave",
    "shuffle_buffer", "buffer_bytes", "remote",
    "sequence_length", "stride", "step", "fps", "clips", "placement", "short", "spread", "hdr", "pixel_aspect",
];
/// The keys that `tfrecord` has too come first.
const SHARED_KEYS: usize = 12;
const VIDEO_KEYS: &[&str] = TAR_KEYS.split_at(SHARED_KEYS).1;

fn parse(format: ShardFormat, table: &SourceTable) -> Result<Box<dyn FeedConfig>> {
    let node = table.entry;
    let classes = table.classes.clone().unwrap_or_default();
    let mut layout = layout(format, node, &classes)?;
    if format == ShardFormat::Tar
        && (VIDEO_KEYS.iter().any(|key| node.get(key).is_some())
            || layout.image.iter().any(|extension| is_video_extension(extension)))
    {
        layout.videos = Some(videos(table)?);
    }
    Ok(Box::new(ArchiveConfig {
        format,
        paths: table.paths()?,
        remote: remote::read(node)?,
        layout,
        classes,
        counts: node.read("counts", counts)?,
        interleave: node.read("interleave", |files| files.count(256))?.unwrap_or(4),
        shuffle_buffer: node.read("shuffle_buffer", |samples| samples.count(1 << 24))?.unwrap_or(1000),
        buffer_bytes: node.read("buffer_bytes", TreeNode::bytes)?.unwrap_or(256 << 20),
    }))
}

#[cfg(feature = "video")]
fn videos(table: &SourceTable) -> Result<ShardVideos> {
    use crate::source::video::{self, pixels::PixelOptions};

    let crate::source::clips::ClipsConfig { cutter, mut limits } = clips::read(table)?;
    limits.decoders = limits.decoders.map(|bytes| bytes / 2);
    // A video that the limits refuse is one sample.
    let count_settings =
        format!(" {:?} {:?}", cutter.sampling, (limits.max_bytes, limits.max_pixels, limits.memory));
    Ok(ShardVideos {
        cutter,
        open: video::shard_opener(PixelOptions::read(table.entry)?, limits),
        count_settings,
    })
}

#[cfg(not(feature = "video"))]
fn videos(_: &SourceTable) -> Result<ShardVideos> {
    let missing = crate::base::error::error!(
        Spec,
        "this build cannot read the videos in shards: it lacks the feature `video`"
    );
    Err(missing.with_help(clips::FFMPEG_HELP))
}

/// Reads the keys that say which members or features hold a sample's image, label, tensors and fields.
fn layout(format: ShardFormat, node: &TreeNode, classes: &[String]) -> Result<SampleLayout> {
    let (images, labels): (&[&str], &[&str]) = match format {
        ShardFormat::Tar => (&[], &["cls"]),
        ShardFormat::TfRecord => (&["image/encoded", "image"], &["image/class/label", "label"]),
    };
    let selector = if format == ShardFormat::Tar { tensor::extension } else { tensor::plain_name };
    let names = |list: &TreeNode| list.items().iter().map(|item| Ok(selector(item)?.name)).collect();
    let label = match node.get("label") {
        None => labels.iter().map(|&name| Selector::whole(name)).collect(),
        Some(label) if label.value == false => Vec::new(),
        Some(label) => vec![selector(&label)?],
    };
    Ok(SampleLayout {
        image: node.read("image", names)?.unwrap_or_else(|| images.iter().map(|&name| name.into()).collect()),
        needs_label: node.get("label").is_some() && !label.is_empty(),
        label,
        label_offset: node.read("label_offset", files::label_offset)?.unwrap_or(0),
        classes: classes.iter().cloned().zip(0..).collect(),
        side: tensor::side_fields(node, selector)?,
        videos: None,
    })
}

/// Reads `counts`: `"scan"`, a list with each shard's number of samples, or one number for all shards.
fn counts(node: &TreeNode) -> Result<Counts> {
    let count = |count: &TreeNode| count.integer(0..=u32::MAX.into());
    match node.value {
        serde_json::Value::String(_) => node.choice("value", &["scan"]).map(|_| Counts::Scan),
        serde_json::Value::Array(_) => {
            node.items().iter().map(count).collect::<Result<_>>().map(Counts::Listed)
        }
        _ => node.integer(1..=u32::MAX.into()).map(Counts::Each),
    }
}
