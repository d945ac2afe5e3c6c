//! One Parquet file: its footer, and ranges of its bytes.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use bytes::{Buf, Bytes};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};

use super::buffers::BufferPool;
use crate::base::error::{Error, ErrorKind, Result, error, panic_text};
use crate::base::files::read_at;
use crate::source::archive::part::{OpenFile, unreadable};
use crate::source::archive::shard::{Shard, ShardLocation};

const MAGIC: &[u8] = b"PAR1";
/// This much of a file's end is read first, in which most footers fit.
const TAIL_BYTES: u64 = 64 << 10;
const MAX_FOOTER_BYTES: u64 = 256 << 20;
/// Ranges with no more than this between them are read as one, since a request costs more.
const MAX_GAP: u64 = 256 << 10;
/// A page's header is read in pieces of this size.
const HEADER_BYTES: u64 = 16 << 10;

/// A file whose footer has been read.
pub struct ParquetFile {
    pub shard: Shard,
    pub size: u64,
    pub metadata: ParquetMetaData,
    /// The checksum of the footer, which has the place and the size of everything.
    pub checksum: u32,
}

/// Runs a part of the Parquet library. Its errors and panics are damage, of the kind `Sample`.
pub fn parsing<T>(parse: impl FnOnce() -> Result<T, ParquetError>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(parse)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(cause)) => Err(Error::new(ErrorKind::Sample, cause)),
        Err(panic) => Err(Error::new(ErrorKind::Sample, panic_text(&*panic))),
    }
}

/// Reads a range that lies within the shard.
fn read_range(shard: &Shard, range: Range<u64>, buffers: &BufferPool) -> Result<Bytes> {
    match &shard.location {
        _ if range.is_empty() => Ok(Bytes::new()),
        ShardLocation::Remote(store, path) => store.read_range(path, range).map(Bytes::from),
        ShardLocation::Local(path, stamp) => {
            let failed = |cause: io::Error| unreadable(&shard.display_path(), &cause);
            let file = OpenFile {
                file: File::open(path).map_err(failed)?,
                shard: Some((shard.display_path(), *stamp)),
            };
            let read = buffers
                .filled((range.end - range.start) as usize, |into| read_at(&file.file, range.start, into));
            file.check_unchanged().and(read.map_err(failed))
        }
        #[cfg(any(fuzzing, test))]
        ShardLocation::Memory(bytes) => Ok(bytes.slice(range.start as usize..range.end as usize)),
    }
}

impl ParquetFile {
    pub fn open(shard: Shard) -> Result<Self> {
        let refuse = |cause: &dyn Display| {
            error!(Source, "{} is not a whole Parquet file: {cause}", shard.display_path())
                .with_help("download or write it again, or leave it out of `source.path`")
        };
        let size = shard.find_size()?;
        let mut tail = read_range(&shard, size.saturating_sub(TAIL_BYTES)..size, &BufferPool::default())?;
        if tail.starts_with(b"version https://git-lfs") {
            return Err(refuse(&"it only points to one in Git LFS").with_help("run `git lfs pull`"));
        }
        let Some(len) =
            tail.strip_suffix(MAGIC).and_then(|rest| rest.last_chunk().copied()).map(u32::from_le_bytes)
        else {
            return Err(refuse(
                &"it does not end as one does, so it is cut short, encrypted or of another format",
            ));
        };
        let with_end = u64::from(len) + 8;
        if with_end > size.min(MAX_FOOTER_BYTES) {
            return Err(refuse(&format_args!("its footer claims {len} bytes")));
        }
        if with_end > tail.len() as u64 {
            tail = read_range(&shard, size - with_end..size, &BufferPool::default())?;
        }
        let footer = &tail[tail.len() - with_end as usize..tail.len() - 8];
        let metadata = parsing(|| ParquetMetaDataReader::decode_metadata(footer))
            .map_err(|cause| refuse(&cause.message()))?;
        let is_sound = |group: &parquet::file::metadata::RowGroupMetaData| {
            let is_within = |chunk| parsing(|| Ok(chunk_range(chunk))).is_ok_and(|range| range.end <= size);
            (0..=u32::MAX.into()).contains(&group.num_rows()) && group.columns().iter().all(is_within)
        };
        let rows = metadata
            .row_groups()
            .iter()
            .try_fold(0, |rows, group| is_sound(group).then(|| rows + group.num_rows()));
        if rows != Some(metadata.file_metadata().num_rows()) {
            return Err(refuse(&"its footer names rows or bytes that it does not have"));
        }
        Ok(Self { checksum: crc32c::crc32c(footer), shard, size, metadata })
    }

    /// The bytes of one column of one row group.
    pub fn chunk(&self, group: usize, column: usize) -> Range<u64> {
        chunk_range(self.metadata.row_group(group).column(column))
    }
}

fn chunk_range(chunk: &parquet::file::metadata::ColumnChunkMetaData) -> Range<u64> {
    let (start, len) = chunk.byte_range();
    start..start + len
}

/// A file's bytes for the Parquet library. Some ranges are read beforehand, and others when they are asked for.
#[derive(Clone)]
pub struct FileBytes {
    file: Arc<ParquetFile>,
    /// Each range's start, and its bytes.
    fetched: Arc<[(u64, Bytes)]>,
    pub buffers: BufferPool,
    /// Why a read has failed. The library would turn that into text, which would pass for damage.
    pub outage: Arc<OnceLock<Error>>,
}

impl FileBytes {
    pub fn fetch(file: Arc<ParquetFile>, mut ranges: Vec<Range<u64>>, buffers: &BufferPool) -> Result<Self> {
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, last| {
            let is_near = next.start <= last.end + MAX_GAP;
            last.end = if is_near { last.end.max(next.end) } else { last.end };
            is_near
        });
        let fetched = ranges
            .into_iter()
            .map(|range| Ok((range.start, read_range(&file.shard, range, buffers)?)))
            .collect::<Result<_>>()?;
        Ok(Self { file, fetched, buffers: buffers.clone(), outage: Arc::default() })
    }

    /// The bytes from `start` on that have been fetched.
    fn fetched_from(&self, start: u64) -> Option<Bytes> {
        let (first, bytes) = self
            .fetched
            .iter()
            .find(|(first, bytes)| (*first..first + bytes.len() as u64).contains(&start))?;
        Some(bytes.slice((start - first) as usize..))
    }
}

impl Length for FileBytes {
    fn len(&self) -> u64 {
        self.file.size
    }
}

impl ChunkReader for FileBytes {
    type T = HeaderReader;

    fn get_read(&self, start: u64) -> Result<HeaderReader, ParquetError> {
        let piece = self.fetched_from(start).map_or_else(
            || self.get_bytes(start, HEADER_BYTES.min(self.len().saturating_sub(start)) as usize),
            Ok,
        )?;
        Ok(HeaderReader { bytes: self.clone(), end: start + piece.len() as u64, piece })
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes, ParquetError> {
        match self.fetched_from(start) {
            Some(bytes) if bytes.len() >= len => Ok(bytes.slice(..len)),
            _ if start.saturating_add(len as u64) > self.len() => {
                Err(ParquetError::EOF("a page lies beyond the file's end".into()))
            }
            _ => read_range(&self.file.shard, start..start + len as u64, &self.buffers)
                .map_err(|outage| ParquetError::General(self.outage.get_or_init(|| outage).to_string())),
        }
    }
}

/// Reads on from the start of a page, for as long as its header goes.
pub struct HeaderReader {
    bytes: FileBytes,
    piece: Bytes,
    /// The offset at which `piece` ends.
    end: u64,
}

impl Read for HeaderReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.piece.is_empty() {
            *self = self.bytes.get_read(self.end).map_err(io::Error::other)?;
        }
        let len = self.piece.len().min(into.len());
        self.piece.copy_to_slice(&mut into[..len]);
        Ok(len)
    }
}
