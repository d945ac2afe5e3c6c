//! Reads the keys that say how videos are cut into clips.

use super::{SourceRole, SourceTable};
use crate::base::error::Result;
use crate::ops::{Domain, MAX_FRAMES};
use crate::source::clips::{ClipCutter, ClipSampling, ClipStarts, ClipsConfig};
use crate::tree::TreeNode;

/// The keys that decide which frames a clip has, in the order in which checkpoints store them.
pub const CLIP_KEYS: &[&str] =
    &["frame_rate", "sequence_length", "stride", "step", "fps", "clips", "placement", "short", "spread"];

/// The values that a frame rate may have, in frames a second.
pub const RATE: Domain = Domain { integer: false, min: 0.0001, max: 10_000.0 };

/// The help for a kind that needs the feature `video`.
#[cfg(not(feature = "video"))]
pub const FFMPEG_HELP: &str = "for Python, run `pip install \"feedmill[video]\"`; for Rust, install FFmpeg's libraries (on Debian: \
    apt install libavformat-dev libswscale-dev libclang-dev pkg-config), and build with `--features video`";

/// Reads the keys that choose the frames of each clip.
pub fn sampling(node: &TreeNode) -> Result<ClipSampling> {
    let count = |key: &str, max: usize| node.read(key, |count| count.count(max as u64));
    let length = count("sequence_length", MAX_FRAMES)?;
    let stride = count("stride", 1 << 20)?.unwrap_or(1);
    let is_even =
        node.read("placement", |placement| placement.choice("value", &["random", "even"]))? == Some(1);
    let starts = match (count("clips", 1 << 20)?, node.get("step"), node.get("placement")) {
        (Some(_), Some(step), _) => {
            return Err(step
                .error("`step` takes every clip of a video, but `clips` takes a number of them")
                .with_help("remove one of them"));
        }
        (None, _, Some(placement)) => {
            return Err(placement
                .error("`placement` needs `clips`")
                .with_help("say how many to take of each video"));
        }
        (Some(clips), ..) if is_even => ClipStarts::Even(clips),
        (Some(clips), ..) => ClipStarts::Random(clips),
        (None, ..) => ClipStarts::Every(count("step", 1 << 30)?.unwrap_or(length.unwrap_or(1) * stride)),
    };
    let is_spread = node.read("spread", TreeNode::flag)?.unwrap_or(false);
    if let Some(other) = ["stride", "step", "fps"].iter().find_map(|key| node.get(key)).filter(|_| is_spread)
    {
        return Err(other
            .error(format_args!(
                "`spread` sets the distance between frames, so `{}` has no effect",
                other.key()
            ))
            .with_help("remove one of them"));
    }
    Ok(ClipSampling {
        length,
        stride,
        is_spread,
        starts,
        fps: node.read("fps", |fps| fps.number(RATE))?,
        pads: node.read("short", |short| short.choice("value", &["pad", "drop"]))? != Some(1),
    })
}

/// Reads the keys of clips, and works out whether a video's clips will be read in order.
pub fn read(table: &SourceTable) -> Result<ClipsConfig> {
    let pipeline = table.place.pipeline;
    let outer = &pipeline.root.value["source"];
    let is_random =
        outer["shuffle"] == true || outer["balanced"] == true || outer.get("class_weights").is_some();
    Ok(ClipsConfig {
        cutter: ClipCutter::new(sampling(table.entry)?, !is_random && table.place.role != SourceRole::InMix),
        limits: pipeline.limits.clone()?,
    })
}
