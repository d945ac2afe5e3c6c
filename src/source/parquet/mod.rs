//! The `parquet` source.
//!
//! `file` reads footers and bytes, `columns` chooses what is read, and `scan` finds classes and selects the rows of the
//! `table`. `tickets` then orders the rows, and `block` reads them, through `cells` and `pages`.

mod block;
mod buffers;
mod cells;
mod columns;
mod file;
mod pages;
mod scan;
mod table;
mod tickets;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;

use self::block::PathRoot;
use self::table::{RowGroup, Table};
use self::tickets::TicketCutter;
use super::declare::{FeedConfig, KindConfig};
use super::remote::{self, RemoteConfig};
use super::row_filter::RowFilter;
use super::side_fields::SideFields;
use super::split::Split;
use super::{Feed, OrderConfig, SourceOutline, Tickets};
use crate::base::error::{Result, error};
use crate::data::position::Cursor;
use crate::data::schema::Schema;

/// The keys of a `parquet` source.
#[derive(Clone)]
pub struct ParquetConfig {
    pub paths: Vec<PathBuf>,
    pub remote: RemoteConfig,
    pub image: Option<String>,
    pub root: Option<PathBuf>,
    /// `Some(None)` is `label = false`.
    pub label: Option<Option<String>>,
    pub label_offset: i64,
    pub classes: Option<Vec<String>>,
    pub side: SideFields,
    pub filter: RowFilter,
    pub split: Option<Split>,
    /// The rows, and the bytes, at which a shuffle window is full.
    pub shuffle_buffer: u64,
    pub buffer_bytes: u64,
}

impl KindConfig for ParquetConfig {
    fn schema(&self) -> Schema {
        self.side.schema()
    }

    fn remotes(&self) -> Vec<&RemoteConfig> {
        vec![&self.remote]
    }
}

impl fmt::Display for ParquetConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "parquet {}", self.paths.first().map(|path| remote::shown(path)).unwrap_or_default())?;
        if self.paths.len() > 1 { write!(f, " and {} more", self.paths.len() - 1) } else { Ok(()) }
    }
}

impl FeedConfig for ParquetConfig {
    fn open(&self, order: OrderConfig, _max_bytes: u64) -> Result<Arc<dyn Feed>> {
        let mut table = Table::open(self, order)?;
        if table.groups.is_empty() {
            return Err(error!(Source, "{self} has no rows").with_help("check `source.path`"));
        }
        let classes = table.classes()?;
        table.layout.classes = classes.iter().cloned().zip(0..).collect();
        table.roots = table.find_roots()?;
        table.complete_tensors()?;
        let image = table
            .names
            .bytes
            .as_ref()
            .or(table.names.path.as_ref())
            .map_or("", |name| name.trim_end_matches(".bytes"));
        let label = table
            .names
            .label
            .as_ref()
            .map_or("no labels".into(), |label| format!("labels from the column `{label}`"));
        let mut notes = vec![format!("images from the column `{image}`, {label}")];
        notes.extend(table.select_rows()?);
        table.cut_blocks();
        let has_remote_images =
            table.names.bytes.is_none() && matches!(table.roots.first(), Some(PathRoot::Remote(_)));
        let outline = SourceOutline {
            labels: Some(classes.len()).filter(|&count| count > 0 || table.names.label.is_none()),
            classes,
            listed_tensors: table.layout.side.tensors.iter().map(|(tensor, _)| tensor.clone()).collect(),
            notes,
            read_threads: has_remote_images.then(|| self.remote.within(order.source_memory).concurrency),
            ..order.outline(table.len)?
        };
        let readers = rayon::ThreadPoolBuilder::new()
            .num_threads(table.threads)
            .thread_name(|_| "feedmill-parquet".into())
            .build();
        let readers = readers
            .map_err(|cause| error!(Internal, "cannot start threads to read Parquet files: {cause}"))?;
        let opened = Mutex::new(Some((Arc::new(table), Arc::new(readers))));
        Ok(Arc::new(ParquetFeed { opened, outline, batch_size: order.batch_size }))
    }
}

struct ParquetFeed {
    /// The table, and the threads that read its blocks. `None` after [`Feed::release`].
    opened: Mutex<Option<(Arc<Table>, Arc<rayon::ThreadPool>)>>,
    outline: SourceOutline,
    batch_size: usize,
}

impl Feed for ParquetFeed {
    fn outline(&self) -> &SourceOutline {
        &self.outline
    }

    fn identity(&self) -> Value {
        self.opened.lock().as_ref().map_or(Value::Null, |(table, _)| table.identity())
    }

    fn tickets(&self, cursor: &Cursor, _in_flight: usize) -> Result<Tickets> {
        let tickets = self
            .opened
            .lock()
            .clone()
            .map(|(table, readers)| TicketCutter::new(table, readers, cursor.position));
        Ok(stream::iter(tickets.into_iter().flatten().map(Ok)).boxed_local())
    }

    fn remaining(&self, cursor: &Cursor) -> Option<u64> {
        Some(self.outline.dealt?.saturating_sub(cursor.position.index.saturating_mul(self.batch_size as u64)))
    }

    fn release(&self) {
        self.opened.lock().take();
    }
}
