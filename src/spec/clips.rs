//! Checks a `[source]` of clips.

use std::path::Path;

use serde_json::Value;

use super::source::Role;
use crate::base::error::Result;
use crate::ops::{Domain, MAX_FRAMES};
use crate::source::ListConfig;
use crate::source::clips::{ClipsConfig, Sampling, Starts};
use crate::tree::Entry;

/// Each kind with its own keys.
#[rustfmt::skip]
pub const VIDEO: &[&str] = &[
    "path", "classes", "extensions", "root", "label", "label_offset", "tensors",
    "sequence_length", "stride", "step", "fps", "clips", "placement", "short",
];
#[rustfmt::skip]
pub const FRAMES: &[&str] = &[
    "path", "classes", "extensions",
    "frame_rate", "sequence_length", "stride", "step", "fps", "clips", "placement", "short",
];

const RATE: Domain = Domain { integer: false, min: 0.0001, max: 10_000.0 };

/// The keys that decide which frames a clip has, of a source and its parts. `None` if there are none.
pub fn identity(source: &Value) -> Option<Value> {
    let own = FRAMES[3..].iter().filter_map(|&key| Some((key.to_owned(), source.get(key)?.clone())));
    let parts = source["parts"].as_object().into_iter().flatten();
    let all = own.chain(parts.filter_map(|(name, part)| Some((name.clone(), identity(part)?))));
    Some(serde_json::Map::from_iter(all)).filter(|all| !all.is_empty()).map(Value::Object)
}

/// Refuses a kind that needs FFmpeg, in a build without it.
pub fn check_build(entry: &Entry, kind: &str) -> Result<()> {
    if cfg!(feature = "video") {
        return Ok(());
    }
    Err(entry.get("kind").as_ref().unwrap_or(entry).error(format_args!("this build has no `{kind}` source")).with_help(
        "install FFmpeg's libraries (on Debian: apt install libavformat-dev libswscale-dev libclang-dev pkg-config), \
         and build with `--features video`, or add the feature `video` to the dependency on feedmill",
    ))
}

pub fn sampling(entry: &Entry) -> Result<Sampling> {
    let count = |key: &str, most: usize| entry.read(key, |count| count.count(most as u64));
    let (length, stride) = (count("sequence_length", MAX_FRAMES)?, count("stride", 1 << 20)?.unwrap_or(1));
    let is_even = entry.read("placement", |at| at.choice("value", &["random", "even"]))? == Some(1);
    let starts = match (count("clips", 1 << 20)?, entry.get("step"), entry.get("placement")) {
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
        (Some(clips), ..) if is_even => Starts::Even(clips),
        (Some(clips), ..) => Starts::Random(clips),
        (None, ..) => Starts::Every(count("step", 1 << 30)?.unwrap_or(length.unwrap_or(1) * stride)),
    };
    Ok(Sampling {
        length,
        stride,
        starts,
        fps: entry.read("fps", |fps| fps.number(RATE))?,
        pads: entry.read("short", |short| short.choice("value", &["pad", "drop"]))? != Some(1),
    })
}

pub fn read(kind: &str, entry: &Entry, place: super::source::Place, list: ListConfig) -> Result<ClipsConfig> {
    if kind == "video" {
        check_build(entry, kind)?;
    }
    list.root.as_deref().map_or(Ok(()), |root: &Path| super::source::check_local("root", root))?;
    let outer = &place.spec.tree["source"];
    let is_drawn =
        outer["shuffle"] == true || outer["balanced"] == true || outer.get("class_weights").is_some();
    let frame_rate = entry.read("frame_rate", |rate| rate.number(RATE))?.unwrap_or(25.0);
    Ok(ClipsConfig {
        frame_rate: (kind == "frames").then_some(frame_rate),
        sampling: sampling(entry)?,
        is_in_order: !is_drawn && place.role != Role::InMix,
        list,
        limits: super::config::limits_of(place.spec)?,
    })
}
