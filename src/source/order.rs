//! Which samples of an indexed source make up each batch: a pure function of the settings, the epoch, and
//! how many of its samples all shards together have had.

use std::sync::Arc;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::groups::Quotas;
use super::report;
use super::{Dataset, Feed, Pick, SourceOutline, Ticket, Tickets};
use crate::base::error::{Result, error};
use crate::base::format::keywords;
use crate::base::random::DrawKey;
use crate::data::position::{Cursor, Position};

keywords! {
    /// What becomes of samples that do not fill an epoch's last batch.
    LastBatch {
        /// They make a short batch, so each sample comes exactly once an epoch.
        Keep = "keep",
        /// They are left out. Every shard has the same number of batches.
        Drop = "drop",
        /// The batch is filled with rows that are not `valid`. Every shard has the same number of batches.
        Pad = "pad",
    }
}

/// The settings that decide which samples go into which batch.
#[derive(Clone, Copy)]
pub struct OrderConfig {
    pub batch_size: usize,
    pub seed: u64,
    /// `None` is forever.
    pub epochs: Option<u64>,
    /// Whether the source repeats within one epoch that never ends.
    pub endless: bool,
    pub shuffle: bool,
    /// This shard's number, from 0.
    pub shard: u64,
    pub shards: u64,
    pub last_batch: LastBatch,
    /// Whether the graph mixes rows.
    pub mixes: bool,
    /// With `limits.memory` set, the bytes that all the source's own buffers may hold together.
    pub source_memory: Option<u64>,
}

impl OrderConfig {
    /// This shard's batches, where all shards together have `len` samples.
    pub fn batches(&self, len: u64) -> u64 {
        let size = self.batch_size as u64;
        match self.last_batch {
            LastBatch::Keep => self.share(len).div_ceil(size),
            LastBatch::Drop => len / self.shards / size,
            LastBatch::Pad => len.div_ceil(self.shards).div_ceil(size),
        }
    }

    /// The samples in this shard's batches, without padding, where all shards together have `len` samples.
    pub fn dealt(&self, len: u64) -> u64 {
        self.share(len).min(self.batches(len) * self.batch_size as u64)
    }

    /// This shard's share of `len` samples, before any are dropped.
    pub fn share(&self, len: u64) -> u64 {
        len.saturating_sub(self.shard).div_ceil(self.shards)
    }

    /// How many of `len` samples the shards before this one have.
    #[cfg(feature = "parquet")]
    pub fn before(&self, len: u64) -> u64 {
        self.shard * (len / self.shards) + self.shard.min(len % self.shards)
    }

    /// The outline of a source whose epoch has `len` samples.
    pub fn outline(&self, len: u64) -> Result<SourceOutline> {
        let Self { batch_size, shards, endless, last_batch, .. } = *self;
        if last_batch == LastBatch::Drop && !endless && self.batches(len) == 0 {
            return Err(error!(
                Spec,
                "{len} samples do not fill a batch of {batch_size} on each of {shards} shard(s)"
            )
            .with_help("lower `batch_size`, or set `last_batch` to \"keep\" or \"pad\""));
        }
        let is_short = !endless && last_batch == LastBatch::Keep;
        Ok(SourceOutline {
            samples: Some(len),
            batches: (!endless).then(|| self.batches(len)),
            dealt: (!endless).then(|| self.dealt(len)),
            rows: if is_short { batch_size.min(self.share(len).max(1) as usize) } else { batch_size },
            ..SourceOutline::default()
        })
    }
}

/// The feed of an indexed source: it shuffles, shards and batches a dataset.
#[derive(Clone)]
pub struct IndexedFeed {
    order: OrderConfig,
    /// `None` after [`Feed::release`].
    dataset: Arc<Mutex<Option<Arc<dyn Dataset>>>>,
    /// The samples in an epoch, over all shards.
    len: u64,
    /// `None` unless the epoch is drawn by weight.
    quotas: Option<Arc<Quotas>>,
    /// `repeat_augment`: how many places of an epoch in a row have the same sample.
    copies: u64,
    outline: Arc<SourceOutline>,
    /// The source's kind and paths, for messages.
    description: Arc<str>,
}

/// How many samples of the cursor's epoch all shards together have had.
fn samples_behind(cursor: &Cursor) -> u64 {
    cursor.source["behind"].as_u64().unwrap_or(0).min(1 << 62)
}

impl IndexedFeed {
    pub(super) fn new(
        order: OrderConfig,
        dataset: Arc<dyn Dataset>,
        quotas: Option<Quotas>,
        copies: u64,
        description: &str,
    ) -> Result<Self> {
        let len = quotas.as_ref().map_or(dataset.len() as u64, |quotas| quotas.epoch_size);
        // The slots of a weighted epoch are sorted by group, so it is always shuffled.
        let order = OrderConfig { shuffle: order.shuffle || quotas.is_some(), ..order };
        if copies > 1 && !order.shuffle {
            return Err(error!(Spec, "`repeat_augment` shows each epoch a part of the samples, and without `shuffle` always the same")
                .with_help("set `source.shuffle = true`"));
        }
        let highest_label = || (0..dataset.len()).map(|index| dataset.label(index)).max().unwrap_or(-1);
        let facts = dataset.facts();
        let outline = SourceOutline {
            samples: Some(dataset.len() as u64),
            classes: facts.classes,
            listed_tensors: facts.listed_tensors,
            labels: (order.mixes && !facts.has_unknown_labels).then(|| {
                highest_label().max(facts.highest_label.unwrap_or(-1)).saturating_add(1).max(0) as usize
            }),
            annotated: facts.annotated,
            notes: facts.report.notes,
            read_threads: facts.read_threads,
            has_local_files: facts.has_local_files,
            max_decoded_bytes: (0..dataset.len()).filter_map(|index| dataset.decoded_bytes(index)).max(),
            ..order.outline(len)?
        };
        let dataset = Arc::new(Mutex::new(Some(dataset)));
        Ok(Self {
            order,
            dataset,
            len,
            quotas: quotas.map(Arc::new),
            copies,
            outline: Arc::new(outline),
            description: description.into(),
        })
    }

    /// The dataset, unless it is released.
    pub(super) fn dataset(&self) -> Option<Arc<dyn Dataset>> {
        self.dataset.lock().clone()
    }

    /// The cursor itself, or the start of the next epoch if this shard has nothing more in its own.
    fn wrap_epoch(&self, cursor: Cursor) -> Cursor {
        let is_over =
            !self.order.endless && self.order.batches(self.len.saturating_sub(samples_behind(&cursor))) == 0;
        if is_over { Cursor::start_of(cursor.position.epoch.saturating_add(1)) } else { cursor }
    }

    /// The ticket at `cursor`. `None` after the last epoch, or once the dataset is released.
    fn ticket(&self, cursor: Cursor) -> Option<Ticket> {
        let OrderConfig { batch_size, seed, shuffle, shard, shards, epochs, endless, .. } = self.order;
        let cursor = self.wrap_epoch(cursor);
        let position @ Position { epoch, index } = cursor.position;
        let behind = samples_behind(&cursor);
        if !endless && (self.outline.batches == Some(0) || epoch >= epochs.unwrap_or(u64::MAX)) {
            return None;
        }
        let pick = |row: u64| {
            // The epoch is shuffled as a whole and then dealt, so every shard sees all parts of it.
            let sequence_number = behind + row * shards + shard;
            let key = DrawKey::new(seed).with(epoch.wrapping_add(sequence_number / self.len));
            let place_in_epoch = sequence_number % self.len;
            let slot = if shuffle {
                key.with_name("shuffle").permute(place_in_epoch / self.copies, self.len)
            } else {
                place_in_epoch
            };
            let index = self.quotas.as_ref().map_or(slot as usize, |quotas| quotas.sample(key, slot));
            Pick { index, draws: key.with(place_in_epoch), region: 0 }
        };
        let count = self.remaining(&cursor).unwrap_or(u64::MAX).min(batch_size as u64);
        let source = json!({ "behind": behind + batch_size as u64 * shards });
        let after =
            self.wrap_epoch(Cursor { position: Position { epoch, index: index.saturating_add(1) }, source });
        let dataset = self.dataset()?;
        Some(Ticket::new(&self.order, position, dataset, (0..count).map(pick).collect(), after))
    }
}

impl Feed for IndexedFeed {
    fn outline(&self) -> &SourceOutline {
        &self.outline
    }

    fn identity(&self) -> Value {
        let Some(dataset) = self.dataset() else { return Value::Null };
        let facts = dataset.facts();
        let mut hash = Sha256::new();
        for index in 0..dataset.len() {
            let key = dataset.checkpoint_key(index);
            let label = if facts.has_unknown_labels { -1 } else { dataset.label(index) };
            hash.update([key.len() as i64, label].map(i64::to_le_bytes).as_flattened());
            hash.update(&*key);
        }
        let mut identity = json!({
            "samples": dataset.len(),
            "epoch_size": self.len,
            "keys_and_labels": report::finish_digest(hash),
            "contents": Value::from_iter(dataset.contents()),
        });
        if self.copies > 1 {
            identity["repeat_augment"] = self.copies.into();
        }
        for (key, value) in
            facts.report.upgrades.iter().filter_map(|upgrade| upgrade.subject.identity_entry())
        {
            identity[key] = value.into();
        }
        identity
    }

    fn advice(&self, saved: &Value) -> Option<String> {
        let current = self.identity();
        let upgrades = self.dataset()?.facts().report.upgrades;
        let has_same_keys = saved["keys_and_labels"] == current["keys_and_labels"];
        let applies =
            |upgrade: &&report::UpgradeAdvice| !has_same_keys || upgrade.subject.identity_entry().is_some();
        let advice = Vec::from_iter(upgrades.iter().filter(applies).map(|upgrade| upgrade.advice.as_str()));
        if saved.get("contents").is_none() && !advice.is_empty() {
            return Some(format!(
                "the checkpoint is from an earlier release, and {}; or start afresh without the checkpoint",
                advice.join("; and ")
            ));
        }
        let mut contents = saved["contents"].as_object().into_iter().flatten();
        let has_other_contents =
            contents.any(|(name, digest)| current["contents"].get(name).is_some_and(|other| other != digest));
        (!has_same_keys || has_other_contents).then(|| {
            format!(
                "the source ({}) has changed since the checkpoint: restore its files and settings, or start afresh \
                 without the checkpoint",
                self.description
            )
        })
    }

    fn tickets(&self, cursor: &Cursor, _in_flight: usize) -> Result<Tickets> {
        if cursor.position.index > 0 && !cursor.source["behind"].is_u64() {
            return Err(crate::data::checkpoint::Checkpoint::damaged());
        }
        let feed = self.clone();
        let mut cursor = cursor.clone();
        let next = move || {
            let ticket = feed.ticket(cursor.clone())?;
            cursor = ticket.after.clone();
            Some(Ok(ticket))
        };
        Ok(stream::iter(std::iter::from_fn(next)).boxed_local())
    }

    fn release(&self) {
        // The binding outlives the guard, so the dataset is dropped outside the lock.
        let _dataset = self.dataset.lock().take();
    }

    fn remaining(&self, cursor: &Cursor) -> Option<u64> {
        (!self.order.endless).then(|| self.order.dealt(self.len.saturating_sub(samples_behind(cursor))))
    }
}
