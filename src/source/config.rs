//! A source as it is described, and the way from there to its samples.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::DropGuard;

use super::archive::ArchiveConfig;
use super::balance::Balance;
use super::clips::ClipsConfig;
use super::coco::{self, CocoConfig};
use super::file::{Files, FilesConfig};
use super::groups::{Group, Quotas};
use super::indexed::{IndexedSource, Own};
use super::list::{self, ListConfig};
use super::live::{Live, LiveConfig};
use super::masks::Masks;
use super::mix::Mix;
use super::order::{Order, Schedule};
use super::pairing::Pair;
use super::remote::{is_url, shown};
use super::zip::{OrderedBy, Zip};
use super::{Dataset, Feed, TensorConfig, folder};
use crate::base::error::{Result, error};

pub struct SourceConfig {
    pub kind: Kind,
    pub path: Option<PathBuf>,
    pub masks: Option<Masks>,
    pub balance: Option<Balance>,
    pub epoch_size: Option<u64>,
}

/// A zip or a mix has at least one part.
pub enum Kind {
    Folder(FilesConfig),
    List(ListConfig),
    Coco(CocoConfig),
    Clips(ClipsConfig),
    /// The lead is the first part. Each has one image.
    Zip {
        parts: Vec<Part>,
        /// `None` leaves it to the kinds of the parts.
        pair: Option<Pair>,
        shortest: bool,
    },
    /// All parts have the same images and tensors, and one has a weight above 0.
    Mix(Vec<Part>),
    Own(Arc<dyn IndexedSource>),
    Archive(Box<ArchiveConfig>),
    Live(LiveConfig),
}

pub struct Part {
    pub name: String,
    pub weight: f64,
    pub source: SourceConfig,
}

/// The samples, and the groups to draw them from. Of those, at least one is drawn.
type Listing = (Arc<dyn Dataset>, Vec<Group>);

impl SourceConfig {
    /// The names of a sample's images, in the order in which [`Dataset::open`] counts them.
    pub fn images(&self) -> Vec<&str> {
        match &self.kind {
            Kind::Zip { parts, .. } => parts.iter().map(|part| part.name.as_str()).collect(),
            Kind::Mix(parts) => parts[0].source.images(),
            _ => vec!["input"],
        }
    }

    /// `None` for still images. Otherwise the samples are taken from videos: clips of this many frames, or single frames.
    pub fn clips(&self) -> Option<Option<usize>> {
        match &self.kind {
            Kind::Zip { parts, .. } | Kind::Mix(parts) => parts[0].source.clips(),
            Kind::Clips(config) => Some(config.sampling.length),
            Kind::Live(config) => config.clips,
            _ => None,
        }
    }

    pub fn tensor_names(&self) -> impl Iterator<Item = &str> {
        self.tensors().map(|tensor| tensor.name.as_str())
    }

    pub fn tensors(&self) -> impl Iterator<Item = &TensorConfig> {
        let mut source = self;
        while let Kind::Zip { parts, .. } | Kind::Mix(parts) = &source.kind {
            source = &parts[0].source;
        }
        let tensors = match &source.kind {
            Kind::List(list) | Kind::Clips(ClipsConfig { list, .. }) => {
                list.tensors.iter().map(|(tensor, _)| tensor).collect()
            }
            Kind::Archive(archive) => archive.tensors().collect(),
            _ => Vec::new(),
        };
        tensors.into_iter()
    }

    /// Dropping these ends the source's requests to servers, also those that wait for another try.
    pub fn request_guards(&self) -> Vec<DropGuard> {
        let remote = match &self.kind {
            Kind::Folder(files) | Kind::List(ListConfig { files, .. }) => &files.remote,
            Kind::Archive(archive) => &archive.remote,
            Kind::Zip { parts, .. } | Kind::Mix(parts) => {
                return parts.iter().flat_map(|part| part.source.request_guards()).collect();
            }
            _ => return Vec::new(),
        };
        vec![remote.stop.clone().drop_guard()]
    }

    pub fn is_push(&self) -> bool {
        matches!(&self.kind, Kind::Live(config) if config.producer.kind() == "push")
    }

    /// Whether an epoch is drawn by weight, and is not one pass over the samples.
    pub fn is_weighted(&self) -> bool {
        match &self.kind {
            _ if self.balance.is_some() => true,
            Kind::Zip { parts, .. } => parts[0].source.is_weighted(),
            kind => matches!(kind, Kind::Mix(_)),
        }
    }

    /// Lists the samples, of which there is at least one, and puts them in order. May take seconds.
    pub fn open(&self, order: Order, max_bytes: u64) -> Result<Arc<dyn Feed>> {
        if let Kind::Archive(config) = &self.kind {
            return config.open(order, max_bytes);
        }
        if let Kind::Live(config) = &self.kind {
            return Ok(Arc::new(Live::new(config, order)?));
        }
        let (dataset, groups) = self.list(order.source_memory)?;
        let epoch_size = self.epoch_size.unwrap_or(dataset.len() as u64);
        let quotas = self.is_weighted().then(|| Quotas::new(groups, epoch_size));
        Ok(Arc::new(Schedule::new(order, dataset, quotas, &self.to_string())?))
    }

    /// What gives the samples their order.
    fn ordered(&self) -> OrderedBy {
        let is_folder = || self.path.as_ref().is_some_and(|path| path.is_dir());
        match &self.kind {
            Kind::Folder(_) => OrderedBy::Sorting,
            Kind::Clips(_) if is_folder() => OrderedBy::Sorting,
            Kind::Coco(_) | Kind::Mix(_) => OrderedBy::Chance,
            Kind::List(_) | Kind::Clips(_) => OrderedBy::List,
            _ => OrderedBy::Program,
        }
    }

    /// `memory` is what the buffers of downloads may take.
    fn list(&self, memory: Option<u64>) -> Result<Listing> {
        let path = || {
            let missing =
                || error!(Spec, "`source` needs `path`").with_help("add it to the file, or give --input");
            self.path.as_ref().ok_or_else(missing)
        };
        let masks = self.masks.as_ref().map(Masks::located).transpose()?;
        let (dataset, groups) = match &self.kind {
            Kind::Folder(config) if is_url(path()?) => {
                files(Files { masks, ..folder::list(path()?, config, memory)? })?
            }
            Kind::Folder(config) => files(folder::scan(path()?, config, masks)?)?,
            Kind::List(config) => files(Files { masks, ..list::read(path()?, config, memory)? })?,
            Kind::Coco(config) => whole(coco::read(path()?, config, masks)?),
            Kind::Clips(config) => whole(config.list(path()?)?),
            Kind::Zip { parts, pair, shortest } => zip(parts, *pair, *shortest, memory)?,
            Kind::Mix(parts) => mix(parts, memory)?,
            Kind::Own(source) if source.is_empty() => {
                return Err(error!(Source, "the source has no samples"));
            }
            Kind::Own(source) => whole(Own(source.clone())),
            Kind::Archive(_) | Kind::Live(_) => unreachable!("a stream is no part of another source"),
        };
        let balanced = self.balance.as_ref().map(|balance| balance.apply(&groups, &*dataset)).transpose()?;
        Ok((dataset, balanced.unwrap_or(groups)))
    }
}

impl Part {
    /// It takes its share of `memory`, as one of `parts`.
    fn list(&self, memory: Option<u64>, parts: usize) -> Result<Listing> {
        let share = memory.map(|bytes| bytes / parts as u64);
        self.source.list(share).map_err(|cause| cause.context(format_args!("in the part `{}`", self.name)))
    }
}

fn whole(dataset: impl Dataset + 'static) -> Listing {
    let groups = vec![Group::whole(dataset.len())];
    (Arc::new(dataset), groups)
}

fn files(files: Files) -> Result<Listing> {
    if let Some(masks) = &files.masks {
        masks.check_distinct(&files.root, &files.samples)?;
    }
    Ok(whole(files))
}

fn zip(parts: &[Part], pair: Option<Pair>, shortest: bool, memory: Option<u64>) -> Result<Listing> {
    let (mut datasets, mut lead) = (Vec::new(), None);
    for part in parts {
        let (dataset, groups) = part.list(memory, parts.len())?;
        datasets.push((part.name.clone(), dataset, part.source.ordered()));
        lead.get_or_insert(groups);
    }
    let (zip, mut groups) = (Zip::new(datasets, pair, shortest)?, lead.unwrap_or_default());
    groups.iter_mut().for_each(|group| group.members.keep_below(zip.len()));
    if !groups.iter().any(Group::is_drawn) {
        return Err(error!(Source, "the zip ends after {} samples, which all have a weight of 0", zip.len())
            .with_help("make its parts equally long"));
    }
    Ok((Arc::new(zip), groups))
}

fn mix(parts: &[Part], memory: Option<u64>) -> Result<Listing> {
    let (mut datasets, mut all, mut start) = (Vec::new(), Vec::new(), 0);
    for part in parts {
        let (dataset, mut groups) = part.list(memory, parts.len())?;
        groups.retain(Group::is_drawn);
        let total: f64 = groups.iter().map(|group| group.share).sum();
        for group in &mut groups {
            group.share = group.share / total * part.weight;
            group.members.shift(start);
        }
        all.extend(groups);
        start += dataset.len();
        datasets.push((part.name.clone(), dataset));
    }
    Ok((Arc::new(Mix::new(datasets)?), all))
}

impl fmt::Display for SourceConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, parts): (_, &[Part]) = match &self.kind {
            Kind::Folder(_) => ("folder", &[]),
            Kind::List(_) => ("list", &[]),
            Kind::Coco(_) => ("coco", &[]),
            Kind::Clips(config) => (config.kind(), &[]),
            Kind::Zip { parts, .. } => ("zip", parts),
            Kind::Mix(parts) => ("mix", parts),
            Kind::Archive(config) => return config.fmt(f),
            Kind::Own(_) => return f.write_str("indexed"),
            Kind::Live(LiveConfig { producer, .. }) => {
                return f.write_str(format!("{} {}", producer.kind(), producer.place()).trim_end());
            }
        };
        f.write_str(kind)?;
        if parts.is_empty() {
            return self.path.iter().try_for_each(|path| write!(f, " {}", shown(path)));
        }
        let parts = Vec::from_iter(parts.iter().map(|part| format!("{}: {}", part.name, part.source)));
        write!(f, " ({})", parts.join(", "))
    }
}
