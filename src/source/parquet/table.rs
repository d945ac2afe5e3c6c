//! The files of a source as one table of row groups.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::ParquetConfig;
use super::block::{Block, PathRoot};
use super::buffers::BufferPool;
use super::columns::{ColumnNames, noted_classes};
use super::file::ParquetFile;
use crate::base::error::Result;
use crate::base::format::Keyword;
use crate::source::OrderConfig;
use crate::source::archive::memory::MemoryPlan;
use crate::source::archive::shard::{self, CONCURRENT_REQUESTS, Shard, ShardNames};
use crate::source::archive::storage::BlobStorage;
use crate::source::archive::{SampleLayout, channel};
use crate::source::classes::{check_same_order, check_spelling};
use crate::source::datum::Selector;
use crate::source::declare::missing_path;
use crate::source::report::digest;

/// The most blocks that are read at once: from this machine, from a server, and under `limits.memory`.
const LOCAL_THREADS: usize = 8;
const REMOTE_THREADS: usize = 16;
const LIMITED_THREADS: usize = 2;
/// PyArrow ends its pages at multiples of this many rows, however large they are. A block that ended elsewhere would
/// read its neighbour's page too.
const PAGE_ROWS: usize = 1024;

struct ParquetNames;

impl ShardNames for ParquetNames {
    fn format(&self) -> &'static str {
        "Parquet"
    }

    fn is_shard_name(&self, path: &str) -> bool {
        [".parquet", ".parq", ".pq"].iter().any(|suffix| path.to_lowercase().ends_with(suffix))
    }
}

/// One row group of one file.
pub struct RowGroup {
    pub file: usize,
    /// The group's number in its file, and that of its first row.
    pub index: usize,
    pub first_row: u64,
    pub rows: usize,
    /// The size of the columns that are read, once they are decompressed.
    pub bytes: u64,
    /// The rows that `where` and `split` have kept. `None` is all.
    pub kept: Option<Vec<u32>>,
}

impl RowGroup {
    pub fn len(&self) -> usize {
        self.kept.as_ref().map_or(self.rows, Vec::len)
    }

    /// The number in the group of one of its kept rows.
    pub fn row(&self, kept: usize) -> usize {
        self.kept.as_ref().map_or(kept, |rows| rows[kept] as usize)
    }

    /// About the memory that some kept rows take. Their pages hold the rows between them too.
    pub fn bytes_of(&self, kept: &Range<usize>) -> u64 {
        (u128::from(self.bytes) * kept.len() as u128 / self.len().max(1) as u128) as u64
    }
}

/// An opened source.
pub struct Table {
    pub config: ParquetConfig,
    pub order: OrderConfig,
    pub files: Vec<Arc<ParquetFile>>,
    /// What keys call each file.
    pub file_keys: Vec<String>,
    pub names: ColumnNames,
    /// For each file, the index of each of [`ColumnNames::wanted`].
    pub columns: Vec<Vec<usize>>,
    pub layout: SampleLayout,
    /// One for each file, or one for all.
    pub roots: Vec<PathRoot>,
    pub groups: Vec<RowGroup>,
    pub blocks: Vec<Block>,
    /// The kept rows of all files.
    pub len: u64,
    pub storage: BlobStorage,
    pub buffers: BufferPool,
    pub threads: usize,
}

/// What keys call each file: its name, with as many of its folders as tell it from the others.
fn file_keys(files: &[Arc<ParquetFile>]) -> Vec<String> {
    let paths = Vec::from_iter(files.iter().map(|file| file.shard.display_path().replace('\\', "/")));
    let ends = |parts: usize| {
        let end = |path: &String| {
            path[path.rmatch_indices('/').nth(parts).map_or(0, |(slash, _)| slash + 1)..].to_owned()
        };
        Vec::from_iter(paths.iter().map(end))
    };
    let distinct = |keys: &[String]| HashSet::<&String>::from_iter(keys).len();
    (0..).map(ends).find(|keys| distinct(keys) == distinct(&paths)).expect("whole paths are that distinct")
}

impl Table {
    /// Finds the files, and reads their footers.
    pub fn open(config: &ParquetConfig, order: OrderConfig) -> Result<Self> {
        if config.paths.is_empty() {
            return Err(missing_path());
        }
        let found = channel::map(&config.paths, CONCURRENT_REQUESTS, |path| {
            shard::find(path, &ParquetNames, &config.remote)
        })?;
        let shards = Vec::from_iter(found.into_iter().flatten().map(|shard| Mutex::new(Some(shard))));
        let open = |shard: &Mutex<Option<Shard>>| {
            ParquetFile::open(shard.lock().take().expect("each is opened once")).map(Arc::new)
        };
        let files = channel::map(&shards, CONCURRENT_REQUESTS, open)?;
        let names = ColumnNames::choose(config, &files[0])?;
        let columns_of = |file: &Arc<ParquetFile>| {
            names.wanted(config).iter().map(|(name, key)| file.require_column(name, key)).collect()
        };
        let columns: Vec<Vec<usize>> = files.iter().map(columns_of).collect::<Result<_>>()?;
        let mut groups = Vec::new();
        for (number, file) in files.iter().enumerate() {
            let mut first_row = 0;
            for (index, group) in
                file.metadata.row_groups().iter().enumerate().filter(|(_, group)| group.num_rows() > 0)
            {
                let bytes = columns[number]
                    .iter()
                    .map(|&column| group.column(column).uncompressed_size().clamp(0, 1 << 43) as u64)
                    .sum();
                groups.push(RowGroup {
                    file: number,
                    index,
                    first_row,
                    rows: group.num_rows() as usize,
                    bytes,
                    kept: None,
                });
                first_row += group.num_rows() as u64;
            }
        }
        let is_remote = files.iter().any(|file| file.shard.is_remote());
        let threads = match order.source_memory {
            Some(_) => LIMITED_THREADS,
            None if is_remote => REMOTE_THREADS.min(config.remote.concurrency),
            None => LOCAL_THREADS,
        };
        let layout = SampleLayout {
            label: names.label.iter().map(Selector::whole).collect(),
            needs_label: names.label.is_some(),
            label_offset: config.label_offset,
            side: config.side.clone(),
            ..SampleLayout::default()
        };
        Ok(Self {
            config: config.clone(),
            order,
            file_keys: file_keys(&files),
            files,
            names,
            columns,
            layout,
            roots: Vec::new(),
            groups,
            blocks: Vec::new(),
            len: 0,
            storage: BlobStorage::new(MemoryPlan::new(order.source_memory, 1, is_remote)?),
            buffers: BufferPool::new(order.source_memory.map_or(config.buffer_bytes as usize * 2, |_| 0)),
            threads,
        })
    }

    pub fn key(&self, group: &RowGroup, row: usize) -> String {
        format!("{}:{}", self.file_keys[group.file], group.first_row + row as u64)
    }

    /// The classes: those of the source's key, of the metadata, or of the cells where they are text.
    pub fn classes(&self) -> Result<Vec<String>> {
        let given = self.config.classes.clone();
        let Some(label) = &self.names.label else { return Ok(given.unwrap_or_default()) };
        match (given, noted_classes(&self.files, label)?.filter(|_| self.config.label_offset == 0)) {
            (Some(given), noted) => check_same_order(&given, &noted.unwrap_or_default()).map(|()| given),
            (None, Some(noted)) => Ok(noted),
            _ if self.files[0].has_text(self.files[0].require_column(label, "label")?) => {
                let found = self.find_classes(label)?;
                check_spelling(&found, format_args!("the column `{label}`")).map(|()| found)
            }
            _ => Ok(Vec::new()),
        }
    }

    pub fn cut_blocks(&mut self) {
        for (number, group) in self.groups.iter().enumerate() {
            // Every block reads its group's dictionary again, so blocks are larger where the window has the room.
            let row_bytes = group.bytes / group.rows as u64;
            let rows =
                PAGE_ROWS * if row_bytes * 2 * PAGE_ROWS as u64 <= self.config.buffer_bytes { 2 } else { 1 };
            let kept_below = |row: usize| match &group.kept {
                Some(kept) => kept.partition_point(|&kept| (kept as usize) < row),
                None => row.min(group.rows),
            };
            let blocks =
                (0..group.rows).step_by(rows).map(|start| kept_below(start)..kept_below(start + rows));
            self.blocks
                .extend(blocks.filter(|rows| !rows.is_empty()).map(|rows| Block { group: number, rows }));
            self.len += group.len() as u64;
        }
    }

    pub fn identity(&self) -> Value {
        let Self { config, order, .. } = self;
        let if_shuffled = |setting: u64| order.shuffle.then_some(setting);
        let kept = self
            .groups
            .iter()
            .flat_map(|group| &group.kept)
            .map(|rows| bytemuck::cast_slice::<u32, u8>(rows));
        let columns = [&self.names.bytes, &self.names.path].into_iter().flatten().cloned();
        json!({
            "kind": "parquet",
            "files": self.files.len(),
            "samples": self.len,
            "names_and_footers": digest(self.files.iter().map(|file| format!("{} {}", file.shard.file_name(), file.checksum))),
            "where_and_split": digest(kept),
            "columns": digest(columns.chain(self.layout.identity_lines()).chain(config.side.bytes.iter().map(|name| name.to_string()))),
            "label_offset": config.label_offset,
            "classes": digest(config.classes.iter().flatten()),
            "ranks": order.shards,
            "batch_size": order.batch_size,
            "last_batch": order.last_batch.word(),
            "shuffle_buffer": if_shuffled(config.shuffle_buffer),
            "buffer_bytes": if_shuffled(config.buffer_bytes),
        })
    }
}
