//! How a kind of source is declared, and what its parser gives.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use super::config::PartConfig;
use super::groups::GroupedDataset;
use super::live::LiveConfig;
use super::parse::SourceTable;
use super::remote::RemoteConfig;
use super::zip::OrderedBy;
use super::{Feed, Masks, OrderConfig};
use crate::base::error::{Error, Result, error};
use crate::data::schema::Schema;

/// The declaration of a kind of source: its name, keys, abilities and parser.
pub struct SourceKind {
    /// The value of `kind`.
    pub name: &'static str,
    /// The kind's keys, beside those of every source. The parser reads them, except for `path`, `classes` and an
    /// indexed source's `masks` and `mask_suffix`, which are read alike for all kinds that list them.
    pub keys: &'static [&'static str],
    pub parser: KindParser,
    /// What `path` may be, if the kind has that key.
    pub path: PathRule,
    /// The keys to hide where its table is printed, beside those with a name such as `url` or `token`. The parser
    /// must keep their values out of its own errors.
    pub secret_keys: &'static [&'static str],
    /// The keys that decide which frames a clip has. A checkpoint compares their values.
    pub clip_keys: &'static [&'static str],
    /// Whether the source reserves a part of `limits.memory` for buffers of its own.
    pub reserves_memory: bool,
    /// The memory for sources is divided by the sum of these shares, and each source's video decoders get one.
    pub memory_shares: u64,
}

impl SourceKind {
    /// A kind with a local `path`, and no secrets, clips or reserved memory.
    pub const fn plain(name: &'static str, keys: &'static [&'static str], parser: KindParser) -> Self {
        Self {
            name,
            keys,
            parser,
            path: PathRule::Local,
            secret_keys: &[],
            clip_keys: &[],
            reserves_memory: false,
            memory_shares: 0,
        }
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.keys.contains(&key)
    }

    pub fn is_indexed(&self) -> bool {
        matches!(self.parser, KindParser::Indexed(_))
    }
}

/// Reads a kind's keys, and touches neither files nor the network. The variant says how the samples are reached.
#[derive(Clone, Copy)]
pub enum KindParser {
    /// By index, in any order. Only such a source can be a part of a zip or a mix, or be drawn by weight.
    Indexed(fn(&SourceTable) -> Result<Box<dyn DatasetConfig>>),
    /// From start to end, by a feed of the kind's own.
    Sequential(fn(&SourceTable) -> Result<Box<dyn FeedConfig>>),
    /// As they arrive.
    Live(fn(&SourceTable) -> Result<LiveConfig>),
}

/// What a kind accepts as its `path`.
#[derive(Clone, Copy, PartialEq)]
pub enum PathRule {
    Local,
    LocalOrUrl,
    /// Paths or URLs: one, or a list. The parser reads them with [`SourceTable::paths`].
    Several,
}

/// What the keys of any source tell before it is opened. The defaults are those of still images on this machine.
pub trait KindConfig: Send + Sync {
    /// The names of a sample's images, in the order in which a [`SourceSample`](super::SourceSample) has them.
    fn images(&self) -> Vec<&str> {
        vec!["input"]
    }

    /// `None` for still images. For samples that are taken from videos, `Some(None)` for single frames, and
    /// `Some(Some(n))` for clips of `n` frames.
    fn clips(&self) -> Option<Option<usize>> {
        None
    }

    /// Whether any frames come from compressed video.
    fn has_video(&self) -> bool {
        false
    }

    /// The fields that the samples have. By default that is the label alone.
    fn schema(&self) -> Schema {
        Schema::default()
    }

    /// The settings with which the source makes requests to servers.
    fn remotes(&self) -> Vec<&RemoteConfig> {
        Vec::new()
    }
}

/// The keys of an indexed kind. Shuffling, shards, epochs and weights come on top of its dataset.
pub trait DatasetConfig: KindConfig {
    /// Lists the samples, of which there is at least one. May take seconds.
    fn list(&self, inputs: ListingInputs) -> Result<GroupedDataset>;

    /// What gives the samples at `path` their order, which tells a zip how to pair them.
    fn ordered(&self, _path: Option<&Path>) -> OrderedBy {
        OrderedBy::Unspecified
    }

    /// Whether the dataset's groups are drawn by weight, even without `balanced` or `class_weights`.
    fn is_weighted(&self) -> bool {
        false
    }

    /// The parts of a zip or a mix. Other kinds have none.
    fn parts(&self) -> &[PartConfig] {
        &[]
    }
}

/// The keys of a kind that orders its samples itself. It displays as its name and its place, without credentials.
pub trait FeedConfig: KindConfig + Display {
    /// Opens the feed. `max_bytes` is the most that one sample may have. May take seconds.
    fn open(&self, order: OrderConfig, max_bytes: u64) -> Result<Arc<dyn Feed>>;
}

/// What listing a dataset needs beside the kind's own keys.
pub struct ListingInputs<'a> {
    pub path: Option<&'a Path>,
    pub masks: Option<Masks>,
    /// What the buffers of downloads may take.
    pub memory: Option<u64>,
}

impl<'a> ListingInputs<'a> {
    /// The path, or an error. A description may leave `path` to `--input`, so parsing does not require it.
    pub fn require_path(&self) -> Result<&'a Path> {
        self.path.ok_or_else(missing_path)
    }
}

/// The error for a source that has neither `path` nor `--input`.
pub fn missing_path() -> Error {
    error!(Spec, "`source` needs `path`").with_help("add it to the file, or give --input")
}
