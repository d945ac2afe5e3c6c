//! Where a sample's bytes wait for their batch: in memory while the limit allows, and otherwise in a spill file.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use memmap2::{MmapMut, MmapOptions};
use parking_lot::{Mutex, MutexGuard};

use super::memory::MemoryPlan;
use super::part::{FileRange, OpenFile};
use crate::base::error::{Error, Result, error};
use crate::source::{OpenedBytes, RecordContent};

/// A spill file takes this many bytes before the next is begun. It vanishes with the last sample that lies in it.
const SPILL_FILE_BYTES: u64 = 128 << 20;
/// Under a limit, larger blocks come straight from the system, since each thread's heap would keep its own peak.
const LARGEST_HEAP_BLOCK: u64 = 32 << 10;
/// Keeps the number of mapped blocks far below the system's limit on mappings.
const MAX_MAPPINGS: u64 = 16 << 10;
/// A length is only a claim, so beyond this a buffer grows with the bytes that come.
const LARGEST_RESERVATION: u64 = 16 << 20;
/// Shorter labels and fields always stay in memory, since mapping one would take a page anyway.
pub const PAGE: u64 = 4 << 10;
/// Under a limit, only one thread at a time parses more than this many bytes.
const LARGE_PARSE: u64 = 64 << 10;

/// The bytes of a member or a record.
#[derive(Clone)]
pub enum Blob {
    Memory(Bytes),
    /// In a spill file, or for a video also in its shard.
    Disk(FileRange),
}

impl Blob {
    /// The blob's bytes. Those on disk are mapped, so they take memory only as far as they are read, and only while
    /// the result lives.
    pub fn bytes(&self) -> Result<Bytes> {
        let range = match self {
            Self::Memory(bytes) => return Ok(bytes.clone()),
            Self::Disk(range) => range,
        };
        assert!(range.file.shard.is_none(), "another process may write to a shard");
        let mut options = MmapOptions::new();
        options.offset(range.start).len(range.len as usize);
        // SAFETY: a spill file has no name, so only this process writes to it. It never shrinks, and each of its
        // ranges is written once, by the `BlobWriter` that has ended in making this blob.
        let map = unsafe { options.map(&range.file.file) };
        map.map(Bytes::from_owner).map_err(spill_failed)
    }

    #[cfg(feature = "video")]
    pub fn len(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::Disk(range) => range.len,
        }
    }

    /// Fills `into` from the offset `start`. Those bytes lie within the blob.
    #[cfg(feature = "video")]
    pub fn read_at(&self, start: u64, into: &mut [u8]) -> Result<()> {
        self.slice(start as usize..start as usize + into.len()).open().read(into)
    }

    pub fn open(&self) -> OpenedBytes<'_> {
        match self {
            Self::Memory(bytes) => OpenedBytes::Bytes(bytes[..].into()),
            Self::Disk(range) => range.open(),
        }
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        match self {
            Self::Memory(bytes) => Self::Memory(bytes.slice(range)),
            Self::Disk(FileRange { file, start, .. }) => Self::Disk(FileRange {
                file: file.clone(),
                start: start + range.start as u64,
                len: range.len() as u64,
            }),
        }
    }

    pub fn into_content(self) -> RecordContent {
        match self {
            Self::Memory(bytes) => RecordContent::Encoded(bytes),
            Self::Disk(range) => RecordContent::FileRange(range),
        }
    }
}

/// Gives each blob of a source a place, in memory or in a spill file.
pub struct BlobStorage {
    pub plan: MemoryPlan,
    /// The bytes of the blobs that count against the limit now.
    in_memory: Arc<AtomicU64>,
    /// The largest zstd window so far.
    largest_window: AtomicU64,
    /// The spill file that is being filled, and its length.
    spill: Mutex<(Weak<OpenFile>, u64)>,
    /// Held during a large parse.
    parsing: Mutex<()>,
}

impl BlobStorage {
    pub fn new(plan: MemoryPlan) -> Self {
        Self {
            plan,
            in_memory: Arc::default(),
            largest_window: AtomicU64::new(0),
            spill: Mutex::default(),
            parsing: Mutex::new(()),
        }
    }

    /// Leaves room for a zstd window of this size in every open file.
    pub fn reserve_window(&self, window: u64) {
        self.largest_window.fetch_max(window, Relaxed);
    }

    /// A guard to hold while `len` bytes are parsed, which takes several times as many. A small parse needs none.
    pub fn lock_for_parse(&self, len: u64) -> Option<MutexGuard<'_, ()>> {
        (self.plan.total.is_some() && len > LARGE_PARSE).then(|| self.parsing.lock())
    }

    /// A writer for an image, or a record with one.
    pub fn writer(&self, len: u64) -> Result<BlobWriter> {
        let Some(room) = self.plan.for_samples(self.largest_window.load(Relaxed)) else {
            return Ok(BlobWriter::heap(len, None));
        };
        let add = |used: u64| used.checked_add(len).filter(|&sum| sum <= room || len == 0);
        if self.in_memory.fetch_update(Relaxed, Relaxed, add).is_err() {
            return Ok(BlobWriter::Disk(self.place_on_disk(len)?, 0));
        }
        let charge = MemoryCharge { account: self.in_memory.clone(), len };
        if len > LARGEST_HEAP_BLOCK.max(room / MAX_MAPPINGS)
            && let Ok(pages) = MmapMut::map_anon(len as usize)
        {
            return Ok(BlobWriter::Pages(ChargedBuffer { buffer: pages, _charge: charge }, 0));
        }
        Ok(BlobWriter::heap(len, Some(charge)))
    }

    /// A writer for a label, a tensor or a field.
    pub fn side_writer(&self, len: u64) -> Result<BlobWriter> {
        if len <= PAGE { Ok(BlobWriter::heap(len, None)) } else { self.writer(len) }
    }

    /// A copy of a field, which lives as long as its batch.
    pub fn copy(&self, field: &[u8]) -> Result<Bytes> {
        let mut writer = self.side_writer(field.len() as u64)?;
        writer.write(field)?;
        writer.finish().bytes()
    }

    /// Reserves `len` bytes at the end of the current spill file, or in a new one.
    fn place_on_disk(&self, len: u64) -> Result<FileRange> {
        let mut spill = self.spill.lock();
        let (current, used) = &*spill;
        let (file, start) = match current.upgrade() {
            Some(file) if *used < SPILL_FILE_BYTES => (file, *used),
            _ => (Arc::new(OpenFile { file: new_spill_file().map_err(spill_failed)?, shard: None }), 0),
        };
        *spill = (Arc::downgrade(&file), start + len);
        Ok(FileRange { file, start, len })
    }
}

/// Makes an unnamed file. The cache folder comes first, since the temporary one often lies in memory.
fn new_spill_file() -> io::Result<File> {
    let in_cache = crate::runtime::cache::folder().and_then(|folder| {
        std::fs::create_dir_all(&folder).ok()?;
        tempfile::tempfile_in(folder).ok()
    });
    in_cache.map_or_else(tempfile::tempfile, Ok)
}

fn spill_failed(cause: io::Error) -> Error {
    error!(Source, "cannot keep on disk the samples that `limits.memory` has no room for: {cause}")
        .with_help("set FEEDMILL_CACHE_DIR to a folder on a disk with room, or raise that limit")
}

/// Bytes that count against the limit until this is dropped.
pub struct MemoryCharge {
    account: Arc<AtomicU64>,
    len: u64,
}

impl Drop for MemoryCharge {
    fn drop(&mut self) {
        self.account.fetch_sub(self.len, Relaxed);
    }
}

/// A buffer that counts against the limit while it lives.
pub struct ChargedBuffer<T> {
    buffer: T,
    _charge: MemoryCharge,
}

impl<T: AsRef<[u8]>> AsRef<[u8]> for ChargedBuffer<T> {
    fn as_ref(&self) -> &[u8] {
        self.buffer.as_ref()
    }
}

/// Fills one blob, and takes exactly the bytes that it was made for. The numbers count the bytes written so far.
pub enum BlobWriter {
    Heap(Vec<u8>, Option<MemoryCharge>),
    Pages(ChargedBuffer<MmapMut>, usize),
    Disk(FileRange, u64),
}

impl BlobWriter {
    /// A writer to the heap. Without a `charge`, its bytes do not count against the limit.
    pub fn heap(len: u64, charge: Option<MemoryCharge>) -> Self {
        Self::Heap(Vec::with_capacity(len.min(LARGEST_RESERVATION) as usize), charge)
    }

    pub fn write(&mut self, chunk: &[u8]) -> Result<()> {
        match self {
            Self::Heap(bytes, _) => bytes.extend_from_slice(chunk),
            Self::Pages(pages, written) => {
                pages.buffer[*written..][..chunk.len()].copy_from_slice(chunk);
                *written += chunk.len();
            }
            Self::Disk(range, written) => {
                assert!(*written + chunk.len() as u64 <= range.len, "the bytes beyond are another sample's");
                write_at(&range.file.file, range.start + *written, chunk).map_err(spill_failed)?;
                *written += chunk.len() as u64;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Blob {
        match self {
            Self::Heap(mut buffer, charge) => {
                buffer.shrink_to_fit();
                Blob::Memory(match charge {
                    Some(charge) => Bytes::from_owner(ChargedBuffer { buffer, _charge: charge }),
                    None => buffer.into(),
                })
            }
            Self::Pages(pages, _) => Blob::Memory(Bytes::from_owner(pages)),
            Self::Disk(range, written) => Blob::Disk(FileRange { len: written, ..range }),
        }
    }
}

#[cfg(unix)]
fn write_at(file: &File, start: u64, bytes: &[u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, start)
}

#[cfg(windows)]
fn write_at(file: &File, start: u64, bytes: &[u8]) -> io::Result<()> {
    let len = std::os::windows::fs::FileExt::seek_write(file, bytes, start)?;
    if len < bytes.len() { Err(io::ErrorKind::WriteZero.into()) } else { Ok(()) }
}
