//! The order of a shard's rows. It follows from the footers alone, so a resume reads nothing that lies behind it.
//!
//! An epoch shuffles the blocks, and gives each shard an equal run of their rows. A shard cuts its run into windows,
//! and shuffles the rows within each.

use std::collections::VecDeque;
use std::sync::Arc;

use serde_json::Value;

use super::Table;
use super::block::{BatchRows, Block, LazyBlock};
use crate::base::random::DrawKey;
use crate::data::position::{Cursor, Position};
use crate::source::{Pick, Ticket};

/// Blocks whose rows are shuffled together.
struct Window {
    epoch: u64,
    /// The place of its first row among this shard's rows of the epoch.
    start: u64,
    blocks: Vec<Arc<LazyBlock>>,
    /// For each block, the rows in it and in those before it.
    ends: Vec<u64>,
}

impl Window {
    fn len(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }
}

impl Table {
    fn epoch_key(&self, epoch: u64) -> DrawKey {
        DrawKey::new(self.order.seed).with(epoch)
    }

    /// This shard's blocks of an epoch.
    fn own_blocks(&self, epoch: u64) -> impl Iterator<Item = Block> {
        let first = self.order.before(self.len);
        let end = first + self.order.share(self.len);
        let count = self.blocks.len() as u64;
        let key = self.epoch_key(epoch).with_name("blocks");
        let blocks = (0..count).map(move |place| {
            &self.blocks[if self.order.shuffle { key.permute(place, count) } else { place } as usize]
        });
        let own_part = move |start: &mut u64, block: &Block| {
            let len = block.rows.len() as u64;
            let within = |place: u64| block.rows.start + place.saturating_sub(*start).min(len) as usize;
            let part = Block { group: block.group, rows: within(first)..within(end) };
            *start += len;
            Some(part)
        };
        blocks.scan(0, own_part).filter(|block| !block.rows.is_empty())
    }

    fn windows(self: &Arc<Self>, epoch: u64) -> VecDeque<Window> {
        let mut windows = VecDeque::<Window>::new();
        let mut bytes = 0;
        for block in self.own_blocks(epoch) {
            let is_full = |window: &Window| {
                window.len() >= self.config.shuffle_buffer || bytes >= self.config.buffer_bytes
            };
            if windows.back().is_none_or(is_full) {
                let start = windows.back().map_or(0, |last| last.start + last.len());
                windows.push_back(Window { epoch, start, blocks: Vec::new(), ends: Vec::new() });
                bytes = 0;
            }
            let window = windows.back_mut().expect("there is one");
            bytes += self.groups[block.group].bytes_of(&block.rows);
            window.ends.push(window.len() + block.rows.len() as u64);
            window.blocks.push(Arc::new(LazyBlock::new(self.clone(), block)));
        }
        windows
    }
}

/// The tickets from some position on. It never blocks: its blocks are read by a pool, one window ahead.
pub struct TicketCutter {
    table: Arc<Table>,
    readers: Arc<rayon::ThreadPool>,
    position: Position,
    /// The windows from the current one on.
    windows: VecDeque<Window>,
    /// How many of `windows` the pool has been asked to read.
    requested: usize,
}

impl TicketCutter {
    pub fn new(table: Arc<Table>, readers: Arc<rayon::ThreadPool>, position: Position) -> Self {
        Self { table, readers, position, windows: VecDeque::new(), requested: 0 }
    }

    fn has_epoch(&self, epoch: u64) -> bool {
        self.table.order.endless || epoch < self.table.order.epochs.unwrap_or(u64::MAX)
    }

    /// The position itself, or the start of the next epoch if its own has no such batch.
    fn wrap(&self, position: Position) -> Position {
        let order = &self.table.order;
        let is_over = !order.endless && position.index >= order.batches(self.table.len);
        if is_over { Position { epoch: position.epoch.saturating_add(1), index: 0 } } else { position }
    }

    /// The block and the place in it of this shard's row at `place` of an epoch. Places must be asked for in order.
    fn row(&mut self, epoch: u64, place: u64) -> (Arc<LazyBlock>, usize) {
        while self
            .windows
            .front()
            .is_none_or(|window| window.epoch != epoch || window.start + window.len() <= place)
        {
            if self.windows.pop_front().is_none() {
                self.windows = self.table.windows(epoch);
            }
            self.requested = self.requested.saturating_sub(1);
        }
        if self.windows.len() == 1 && self.has_epoch(epoch.saturating_add(1)) {
            self.windows.extend(self.table.windows(epoch.wrapping_add(1)));
        }
        for block in self.windows.iter().take(2).skip(self.requested).flat_map(|window| &window.blocks) {
            let block = Arc::downgrade(block);
            self.readers.spawn_fifo(move || block.upgrade().iter().for_each(|block| block.load()));
        }
        self.requested = self.windows.len().min(2);

        let window = &self.windows[0];
        let key =
            self.table.epoch_key(epoch).with_name("rows").with(self.table.order.shard).with(window.start);
        let row = if self.table.order.shuffle {
            key.permute(place - window.start, window.len())
        } else {
            place - window.start
        };
        let block = window.ends.partition_point(|&end| end <= row);
        (
            window.blocks[block].clone(),
            (row - block.checked_sub(1).map_or(0, |before| window.ends[before])) as usize,
        )
    }
}

impl Iterator for TicketCutter {
    type Item = Ticket;

    fn next(&mut self) -> Option<Ticket> {
        let table = self.table.clone();
        let order = &table.order;
        let share = order.share(table.len);
        let position @ Position { epoch, index } = self.wrap(self.position);
        if !self.has_epoch(epoch)
            || order.batches(table.len) == 0 && !order.endless
            || share == 0 && order.endless
        {
            return None;
        }
        let first = index.saturating_mul(order.batch_size as u64);
        let end =
            first.saturating_add(order.batch_size as u64).min(if order.endless { u64::MAX } else { share });
        let mut rows = Vec::new();
        let mut picks = Vec::new();
        for (epoch, place) in (first..end).map(|place| (epoch.wrapping_add(place / share), place % share)) {
            picks.push(Pick {
                index: rows.len(),
                draws: table.epoch_key(epoch).with(order.before(table.len) + place),
                region: 0,
            });
            rows.push(self.row(epoch, place));
        }
        self.position = self.wrap(Position { epoch, index: index.saturating_add(1) });
        let after = Cursor { position: self.position, source: Value::Null };
        Some(Ticket::new(order, position, Arc::new(BatchRows(rows)), picks, after))
    }
}
