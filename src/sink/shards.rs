//! Gathers batches into shards, each of which is stored whole once it is large or old enough.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, SystemTime};

use super::BatchSink;
use super::folder::{FiniteFolder, LiveFolder, file_name};
use crate::base::contents::Contents;
use crate::base::error::Result;
use crate::spec::FolderConfig;
use crate::store::{IfTaken, OutputStore};
use crate::tensor::Batch;

/// A shard that is being filled, in temporary files.
pub trait Shard: Default + Send + 'static {
    /// Whether the batch can join those before it.
    fn accepts(&self, batch: &Batch) -> bool;

    /// Adds a batch. After an error the shard is as it was.
    fn append(&mut self, batch: &Batch, store: &OutputStore) -> Result<()>;

    /// About the bytes of the file so far.
    fn bytes(&self) -> u64;

    /// The whole file, or `None` if it has no row.
    fn contents(&self, store: &OutputStore) -> Result<Option<Contents>>;
}

/// How shards get their names.
pub enum ShardNames {
    /// By counting, in a finite run.
    Numbered(FiniteFolder),
    /// By the time and a random number, so that live runs need not know of each other.
    Unique { _claim: LiveFolder },
}

/// A sink of shards.
pub struct Shards<S> {
    store: OutputStore,
    config: FolderConfig,
    names: ShardNames,
    open: S,
    /// The open shard's name, once a commit has been tried. Another try may find that the first has succeeded.
    name: Option<String>,
    /// The number of the open shard's first batch, and of the next batch.
    first_batch: u64,
    next_batch: u64,
}

impl<S: Shard> Shards<S> {
    pub fn new(store: OutputStore, config: &FolderConfig, names: ShardNames) -> Self {
        let first_batch = if let ShardNames::Numbered(folder) = &names { folder.first_batch() } else { 0 };
        Self {
            store,
            config: config.clone(),
            names,
            open: S::default(),
            name: None,
            first_batch,
            next_batch: first_batch,
        }
    }

    fn new_name(&mut self) -> Result<String> {
        if let ShardNames::Numbered(folder) = &mut self.names {
            return folder.add_shard(self.first_batch);
        }
        let time =
            humantime::format_rfc3339_millis(SystemTime::now()).to_string().replace(['-', ':', '.'], "");
        Ok(file_name(
            self.config.kind,
            format!("{time}-{:016x}", RandomState::new().hash_one(std::process::id())),
        ))
    }
}

impl<S: Shard> BatchSink for Shards<S> {
    fn write(&mut self, batch: &Batch) -> Result<()> {
        if !self.open.accepts(batch) {
            self.commit()?;
        }
        self.open.append(batch, &self.store)?;
        self.next_batch += 1;
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        if let Some(contents) = self.open.contents(&self.store)? {
            let name = match self.name.take() {
                Some(name) => name,
                None => self.new_name()?,
            };
            self.store.put(self.name.insert(name), &contents, IfTaken::Replace)?;
        }
        self.open = S::default();
        self.name = None;
        self.first_batch = self.next_batch;
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.open.bytes() >= self.config.roll_bytes
    }

    fn commit_after(&self) -> Option<Duration> {
        self.config.roll_after
    }
}
