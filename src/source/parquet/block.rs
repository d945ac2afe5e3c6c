//! Blocks of rows, which are what is read at once, and the samples that they become.

use std::borrow::Cow;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::Table;
use super::cells::{Cell, text_of};
use super::file::FileBytes;
use crate::base::error::{ErrorKind, Result, error};
use crate::data::schema::FieldValues;
use crate::source::archive::shard::ShardLocation;
use crate::source::datum::Datum;
use crate::source::file::open_regular;
use crate::source::remote::{RemoteObjects, is_url};
use crate::source::{Media, OpenedBytes, ReadFor, Record, RecordContent, SampleStore, SourceSample};

/// Some of the kept rows of one row group: all of them, unless the group is large or a shard's share ends within it.
#[derive(Clone)]
pub struct Block {
    /// The group's index in [`Table::groups`].
    pub group: usize,
    /// Counted among the group's kept rows.
    pub rows: Range<usize>,
}

/// Where the paths in a file's rows start.
pub enum PathRoot {
    Local(PathBuf),
    Remote(RemoteObjects),
}

/// One row. With a `path`, its image is that file, and not the record's content.
struct Row {
    record: Record,
    path: Option<PathBuf>,
}

/// A block that is read once, by whichever thread wants it first.
pub struct LazyBlock {
    table: Arc<Table>,
    pub block: Block,
    rows: OnceLock<Result<Vec<Row>>>,
}

impl LazyBlock {
    pub fn new(table: Arc<Table>, block: Block) -> Self {
        Self { table, block, rows: OnceLock::new() }
    }

    pub fn load(&self) {
        self.rows();
    }

    fn rows(&self) -> &Result<Vec<Row>> {
        self.rows.get_or_init(|| self.table.read(&self.block))
    }
}

impl Table {
    /// The root of the paths in each file: `source.root`, or else the file's folder. Empty if no column has paths.
    pub(super) fn find_roots(&self) -> Result<Vec<PathRoot>> {
        let local = |folder: &Path| {
            std::path::absolute(folder)
                .map(PathRoot::Local)
                .map_err(|cause| error!(Source, "cannot find the folder {}: {cause}", folder.display()))
        };
        let beside = |location: &ShardLocation| match location {
            ShardLocation::Remote(store, path) => {
                let prefix = path.rsplit_once('/').map_or("", |(folder, _)| folder).into();
                Ok(PathRoot::Remote(RemoteObjects {
                    store: store.clone(),
                    prefix,
                    sizes: Vec::new(),
                    concurrency: 1,
                }))
            }
            ShardLocation::Local(path, _) => local(&path.with_file_name(".")),
            #[cfg(any(fuzzing, test))]
            ShardLocation::Memory(_) => local(Path::new(".")),
        };
        match &self.config.root {
            _ if self.names.path.is_none() => Ok(Vec::new()),
            Some(root) if is_url(root) => {
                Ok(vec![PathRoot::Remote(RemoteObjects::under(root, &self.config.remote)?)])
            }
            Some(root) => Ok(vec![local(root)?]),
            None => self.files.iter().map(|file| beside(&file.shard.location)).collect(),
        }
    }

    fn open_path(&self, file: usize, path: &Path) -> Result<OpenedBytes<'_>> {
        let opened = match self.roots.get(file).unwrap_or(&self.roots[0]) {
            _ if is_url(path) => Err(error!(Sample, "it is a URL")
                .with_help("put the server in `source.root`, and paths under it in the column")),
            PathRoot::Local(root) => {
                open_regular(root, &root.join(path)).map(|(file, len)| OpenedBytes::File { file, len, root })
            }
            PathRoot::Remote(objects) => objects.open(0, path),
        };
        opened
            .map_err(|cause| cause.context(format_args!("its image {}", crate::source::remote::shown(path))))
    }

    /// An error fails every row of the block.
    fn read(&self, block: &Block) -> Result<Vec<Row>> {
        let group = &self.groups[block.group];
        let file = &self.files[group.file];
        let span = group.row(block.rows.start)..group.row(block.rows.end - 1) + 1;
        let wanted = self.names.wanted(&self.config);
        let columns = &self.columns[group.file];
        // A large chunk is read page by page, unless most of it is needed.
        let is_read_whole =
            |chunk: &Range<u64>| span.len() * 2 > group.rows || chunk.end - chunk.start < 1 << 20;
        let chunks = columns.iter().map(|&column| file.chunk(group.index, column)).filter(is_read_whole);
        let bytes = FileBytes::fetch(file.clone(), chunks.collect(), &self.buffers)?;
        let cells = columns
            .iter()
            .map(|&column| file.cells(&bytes, group.index, column, span.clone()))
            .collect::<Result<Vec<_>>>()?;
        let row = |kept: usize| {
            let row = group.row(kept);
            let cell = |name: &str| {
                cells[wanted.iter().position(|(other, _)| *other == name)?][row - span.start].clone()
            };
            self.row(self.key(group, row), cell)
        };
        block.rows.clone().map(row).collect()
    }

    fn row(&self, key: String, cell: impl Fn(&str) -> Cell) -> Result<Row> {
        let path = text_of(&self.names.path.as_deref().and_then(&cell));
        let (content, path) = match self.names.bytes.as_deref().and_then(&cell) {
            Some(Datum::Bytes(bytes)) if !bytes.is_empty() => (self.hold(bytes), None),
            _ if !path.is_empty() => {
                (Ok(RecordContent::Encoded(Default::default())), Some(path.replace('\\', "/").into()))
            }
            _ => (
                Err(error!(Sample, "it has no image")
                    .with_help("check `source.image`, which names a column of bytes or of paths")),
                None,
            ),
        };
        if let Err(outage) = &content
            && outage.kind() != ErrorKind::Sample
        {
            return Err(outage.clone());
        }
        let mut record = self.layout.record(key, content, &self.storage, |name| Ok(cell(name)))?;
        if let Some(label) =
            self.names.label.as_deref().filter(|label| record.content.is_ok() && cell(label).is_none())
        {
            record.failure =
                Some(error!(Sample, "its `{label}` is null").with_help("fill it in, with -1 for no label"));
        }
        Ok(Row { record, path })
    }

    /// Keeps an image within its page, or under `limits.memory` in a place of its own, which may be on disk.
    fn hold(&self, bytes: bytes::Bytes) -> Result<RecordContent> {
        if self.storage.plan.total.is_none() {
            return Ok(RecordContent::Encoded(bytes));
        }
        let mut writer = self.storage.writer(bytes.len() as u64)?;
        writer.write(&bytes)?;
        Ok(writer.finish().into_content())
    }
}

/// The rows of one batch, each by its block and its place in that.
pub struct BatchRows(pub Vec<(Arc<LazyBlock>, usize)>);

impl SampleStore for BatchRows {
    fn key(&self, index: usize) -> Cow<'_, str> {
        let (lazy, place) = &self.0[index];
        let group = &lazy.table.groups[lazy.block.group];
        lazy.table.key(group, group.row(lazy.block.rows.start + place)).into()
    }

    fn read(&self, index: usize, purpose: ReadFor) -> SourceSample<'_> {
        let (lazy, place) = &self.0[index];
        let Row { record, path } = match lazy.rows() {
            Ok(rows) => &rows[*place],
            Err(cause) => return SourceSample::new(Err(cause.clone()), FieldValues::default()),
        };
        let file = lazy.table.groups[lazy.block.group].file;
        let media = record.media(purpose).and_then(|media| match path {
            Some(path) => lazy.table.open_path(file, path).map(Media::Encoded),
            None => Ok(media),
        });
        SourceSample::new(media, record.fields.clone())
    }
}
