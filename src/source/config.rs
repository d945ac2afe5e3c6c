//! A source's checked configuration, and how it is opened as a feed.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::DropGuard;

use super::balance::ClassBalance;
use super::buckets::{BucketConfig, BucketFeed};
use super::declare::{DatasetConfig, FeedConfig, KindConfig, ListingInputs};
use super::groups::{GroupedDataset, Quotas};
use super::live::{LiveConfig, LiveFeed};
use super::masks::Masks;
use super::order::{IndexedFeed, OrderConfig};
use super::remote::{RemoteConfig, shown};
use super::split::Split;
use super::subset::{self, Repeats};
use super::zip::OrderedBy;
use super::{Feed, kinds};
use crate::base::error::Result;
use crate::data::schema::Schema;

/// `[source]` after its checks. It has a variant for each of [`KindParser`](super::declare::KindParser).
pub enum SourceConfig {
    Indexed(IndexedConfig),
    Sequential(Box<dyn FeedConfig>),
    Live(LiveConfig),
}

impl SourceConfig {
    fn kind_config(&self) -> &dyn KindConfig {
        match self {
            Self::Indexed(config) => &*config.dataset,
            Self::Sequential(config) => &**config,
            Self::Live(config) => config,
        }
    }

    /// See [`KindConfig::images`].
    pub fn images(&self) -> Vec<&str> {
        self.kind_config().images()
    }

    /// See [`KindConfig::clips`].
    pub fn clips(&self) -> Option<Option<usize>> {
        self.kind_config().clips()
    }

    /// See [`KindConfig::has_video`].
    pub fn has_video(&self) -> bool {
        self.kind_config().has_video()
    }

    /// See [`KindConfig::schema`].
    pub fn schema(&self) -> Schema {
        self.kind_config().schema()
    }

    /// Guards that, when dropped, cancel the source's requests to servers, also those that wait for a retry.
    pub fn request_guards(&self) -> Vec<DropGuard> {
        self.kind_config().remotes().into_iter().map(|remote| remote.stop.clone().drop_guard()).collect()
    }

    pub fn is_live(&self) -> bool {
        matches!(self, Self::Live(_))
    }

    pub fn is_push(&self) -> bool {
        matches!(self, Self::Live(config) if config.kind == kinds::PUSH.name)
    }

    /// The cameras of a `stream` source. `None` for any other kind.
    pub fn cameras(&self) -> Option<&Arc<super::live::stream::CameraProducer>> {
        if let Self::Live(config) = self { config.cameras.as_ref() } else { None }
    }

    /// The folder of a `watch` source. `None` for any other kind.
    pub fn watched_folder(&self) -> Option<PathBuf> {
        match self {
            Self::Live(config) if config.kind == kinds::WATCH.name => config.path.clone(),
            _ => None,
        }
    }

    /// Lists the samples, of which there is at least one, and puts them in order. May take seconds.
    pub fn open(&self, order: OrderConfig, max_bytes: u64) -> Result<Arc<dyn Feed>> {
        match self {
            Self::Indexed(config) => config.open(order, max_bytes),
            Self::Sequential(config) => config.open(order, max_bytes),
            Self::Live(config) => Ok(Arc::new(LiveFeed::new(config, order)?)),
        }
    }
}

impl fmt::Display for SourceConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Indexed(config) => config.fmt(f),
            Self::Sequential(config) => config.fmt(f),
            Self::Live(config) => config.fmt(f),
        }
    }
}

/// A source whose samples can be read in any order: its kind's keys, and those that all such kinds share.
pub struct IndexedConfig {
    /// The name of its kind.
    pub kind: &'static str,
    pub dataset: Box<dyn DatasetConfig>,
    pub path: Option<PathBuf>,
    pub masks: Option<Masks>,
    pub balance: Option<ClassBalance>,
    /// The samples in a weighted epoch. By default that is the dataset's length.
    pub epoch_size: Option<u64>,
    pub split: Option<Split>,
    pub repeats: Option<Repeats>,
    /// How often each sample of an epoch is drawn, in an epoch that keeps its length.
    pub repeat_augment: u64,
    pub buckets: Option<BucketConfig>,
}

impl IndexedConfig {
    /// Whether an epoch is drawn by weight, and is not one pass over the samples.
    pub fn is_weighted(&self) -> bool {
        self.balance.is_some() || self.dataset.is_weighted()
    }

    /// See [`DatasetConfig::ordered`].
    pub fn ordered(&self) -> OrderedBy {
        self.dataset.ordered(self.path.as_deref())
    }

    fn open(&self, order: OrderConfig, max_bytes: u64) -> Result<Arc<dyn Feed>> {
        let GroupedDataset { dataset, groups } = self.list(order.source_memory)?;
        let epoch_size = self.epoch_size.unwrap_or(dataset.len() as u64);
        let quotas = self.is_weighted().then(|| Quotas::new(groups, epoch_size));
        let feed = IndexedFeed::new(order, dataset, quotas, self.repeat_augment, &self.to_string())?;
        Ok(match &self.buckets {
            Some(buckets) => Arc::new(BucketFeed::new(feed, buckets, order, max_bytes)?),
            None => Arc::new(feed),
        })
    }

    /// Lists and selects the samples, and weights their groups by class. `memory` is what the buffers of downloads may take.
    fn list(&self, memory: Option<u64>) -> Result<GroupedDataset> {
        let masks = self.masks.as_ref().map(Masks::located).transpose()?;
        let listed = self.dataset.list(ListingInputs { path: self.path.as_deref(), masks, memory })?;
        let mut listed = subset::select(listed, self.split.as_ref(), self.repeats.as_ref())?;
        if let Some(balance) = &self.balance {
            listed.groups = balance.apply(&listed.groups, &*listed.dataset)?;
        }
        Ok(listed)
    }
}

impl fmt::Display for IndexedConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind)?;
        let parts = self.dataset.parts();
        if parts.is_empty() {
            if let Some(path) = &self.path {
                write!(f, " {}", shown(path))?;
            }
            return Ok(());
        }
        let parts = Vec::from_iter(parts.iter().map(|part| format!("{}: {}", part.name, part.source)));
        write!(f, " ({})", parts.join(", "))
    }
}

/// A part of a zip or a mix.
pub struct PartConfig {
    pub name: String,
    /// The part's share of a mix, relative to the other parts.
    pub weight: f64,
    pub source: IndexedConfig,
}

impl PartConfig {
    /// Lists the part's samples. `memory` is divided equally among `part_count` parts.
    pub fn list(&self, memory: Option<u64>, part_count: usize) -> Result<GroupedDataset> {
        let share = memory.map(|bytes| bytes / part_count as u64);
        self.source.list(share).map_err(|cause| cause.context(format_args!("in the part `{}`", self.name)))
    }
}

impl KindConfig for PartConfig {
    fn images(&self) -> Vec<&str> {
        self.source.dataset.images()
    }

    fn clips(&self) -> Option<Option<usize>> {
        self.source.dataset.clips()
    }

    fn has_video(&self) -> bool {
        self.source.dataset.has_video()
    }

    fn schema(&self) -> Schema {
        self.source.dataset.schema()
    }

    fn remotes(&self) -> Vec<&RemoteConfig> {
        self.source.dataset.remotes()
    }
}
