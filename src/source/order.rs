//! Which samples make up each batch: a pure function of the settings, the epoch and the index.

use std::sync::Arc;

use super::groups::Quotas;
use crate::error::{Result, error};
use crate::format::keywords;
use crate::random::{Key, Keys};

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

#[derive(Clone, Copy)]
pub struct Order {
    pub batch_size: usize,
    pub seed: u64,
    /// `None` is forever.
    pub epochs: Option<u64>,
    /// The source repeats within one epoch that never ends.
    pub endless: bool,
    pub shuffle: bool,
    pub shard: u64,
    pub shards: u64,
    pub last_batch: LastBatch,
}

/// One sample's turn.
#[derive(Clone, Copy)]
pub struct Pick {
    /// Its index in the source.
    pub index: usize,
    /// The key of its draws.
    pub draws: Key,
}

/// What one batch is to hold.
pub struct Ticket {
    pub epoch: u64,
    /// Counts the batches of the epoch.
    pub index: u64,
    pub picks: Vec<Pick>,
    /// The picks, and any padding after them.
    pub rows: usize,
    /// The key of the draws that its samples share. It is the same on every shard.
    pub draws: Key,
}

impl Ticket {
    pub fn keys(&self, row: usize) -> Keys {
        Keys { sample: self.picks[row].draws, batch: self.draws }
    }
}

/// An order applied to a source of known length.
#[derive(Clone)]
pub struct Schedule {
    pub order: Order,
    /// The samples in an epoch, over all shards.
    len: u64,
    quotas: Option<Arc<Quotas>>,
}

impl Schedule {
    pub(super) fn new(order: Order, samples: usize, quotas: Option<Quotas>) -> Result<Self> {
        let len = quotas.as_ref().map_or(samples as u64, |quotas| quotas.epoch_size);
        // The slots of a weighted epoch are sorted by group, so it is always shuffled.
        let order = Order { shuffle: order.shuffle || quotas.is_some(), ..order };
        let schedule = Self { order, len, quotas: quotas.map(Arc::new) };
        if order.last_batch == LastBatch::Drop && schedule.batches() == Some(0) {
            let Order { batch_size, shards, .. } = order;
            return Err(error!(
                Spec,
                "{len} samples do not fill a batch of {batch_size} on each of {shards} shard(s)"
            )
            .with_help("lower `batch_size`, or set `last_batch` to \"keep\" or \"pad\""));
        }
        Ok(schedule)
    }

    /// The samples that are dealt to this shard in an epoch.
    fn dealt(&self) -> u64 {
        self.len.saturating_sub(self.order.shard).div_ceil(self.order.shards)
    }

    /// This shard's batches in an epoch, unless that is endless.
    pub fn batches(&self) -> Option<u64> {
        let (shards, size) = (self.order.shards, self.order.batch_size as u64);
        (!self.order.endless).then(|| match self.order.last_batch {
            LastBatch::Keep => self.dealt().div_ceil(size),
            LastBatch::Drop => self.len / shards / size,
            LastBatch::Pad => self.len.div_ceil(shards).div_ceil(size),
        })
    }

    /// The samples in an epoch's batches from `index` on, without padding.
    pub fn samples_from(&self, index: u64) -> Option<u64> {
        let size = self.order.batch_size as u64;
        Some(self.dealt().min(self.batches()? * size).saturating_sub(index * size))
    }

    /// The most rows that a batch has.
    pub fn rows(&self) -> usize {
        match (self.order.endless, self.order.last_batch) {
            (false, LastBatch::Keep) => self.order.batch_size.min(self.dealt().max(1) as usize),
            _ => self.order.batch_size,
        }
    }

    /// The epoch and index of the batch that comes after `taken` others, counted from the start of
    /// `first_epoch`.
    pub fn position(&self, first_epoch: u64, taken: u64) -> Option<(u64, u64)> {
        let Some(batches) = self.batches() else { return Some((first_epoch, taken)) };
        let epoch = first_epoch.checked_add(taken.checked_div(batches)?)?;
        self.order.epochs.is_none_or(|epochs| epoch < epochs).then_some((epoch, taken % batches))
    }

    pub fn ticket(&self, epoch: u64, index: u64) -> Ticket {
        let Order { batch_size, seed, shuffle, shard, shards, last_batch, .. } = self.order;
        let count = self.samples_from(index).map_or(batch_size, |left| batch_size.min(left as usize));
        let pick = |row: usize| {
            // The epoch is shuffled as a whole and then dealt, so every shard sees all parts of it.
            let turn = (index * batch_size as u64 + row as u64) * shards + shard;
            let (key, position) = (Key::new(seed).with(epoch.wrapping_add(turn / self.len)), turn % self.len);
            let slot = if shuffle { key.with_name("shuffle").permute(position, self.len) } else { position };
            let index = self.quotas.as_ref().map_or(slot as usize, |quotas| quotas.sample(key, slot));
            Pick { index, draws: key.with(position) }
        };
        let rows = if last_batch == LastBatch::Pad { batch_size } else { count };
        Ticket {
            epoch,
            index,
            draws: Key::new(seed).with(epoch).with_name("batch").with(index),
            picks: (0..count).map(pick).collect(),
            rows,
        }
    }
}
