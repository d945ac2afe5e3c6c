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
use crate::source::RecordContent;

/// A spill file takes this much before the next is begun. It vanishes with the last sample that lies in it.
const SPILL_FILE_BYTES: u64 = 128 << 20;
/// Under a limit, larger blocks come straight from the system, since each thread's heap would keep its own peak.
const LARGEST_HEAP_BLOCK: u64 = 32 << 10;
/// Keeps the number of such blocks far below the system's limit on mappings.
const MOST_MAPPINGS: u64 = 16 << 10;
/// A length is only a claim, so beyond this a buffer grows with the bytes that come.
const LARGEST_RESERVATION: u64 = 16 << 20;
/// Shorter labels and fields always stay in memory, since mapping one would take a page anyway.
pub const PAGE: u64 = 4 << 10;
/// Under a limit, one thread at a time parses more than this.
const LARGE_PARSE: u64 = 64 << 10;

/// The bytes of a member or a record.
#[derive(Clone)]
pub enum Blob {
    Memory(Bytes),
    /// In a spill file.
    Disk(FileRange),
}

impl Blob {
    /// Bytes on disk take memory only as far as they are looked at, and only while the result lives.
    pub fn bytes(&self) -> Result<Bytes> {
        let part = match self {
            Self::Memory(bytes) => return Ok(bytes.clone()),
            Self::Disk(part) => part,
        };
        let mut options = MmapOptions::new();
        options.offset(part.start).len(part.len as usize);
        // SAFETY: a spill file has no name, so only this process writes to it. It never shrinks, and each of its
        // ranges is written once, by the `BlobWriter` that has ended in making this blob.
        let map = unsafe { options.map(&part.file.file) };
        map.map(Bytes::from_owner).map_err(spill_failed)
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
            Self::Disk(part) => RecordContent::Part(part),
        }
    }
}

pub struct Storage {
    pub plan: MemoryPlan,
    in_memory: Arc<AtomicU64>,
    largest_window: AtomicU64,
    /// The spill file that is being filled, and its length.
    spill: Mutex<(Weak<OpenFile>, u64)>,
    parsing: Mutex<()>,
}

impl Storage {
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
    pub fn note_window(&self, window: u64) {
        self.largest_window.fetch_max(window, Relaxed);
    }

    /// To be held while `len` bytes are parsed, which takes several times as many.
    pub fn turn_to_parse(&self, len: u64) -> Option<MutexGuard<'_, ()>> {
        (self.plan.total.is_some() && len > LARGE_PARSE).then(|| self.parsing.lock())
    }

    /// For an image, or a record with one.
    pub fn writer(&self, len: u64) -> Result<BlobWriter> {
        let Some(room) = self.plan.for_samples(self.largest_window.load(Relaxed)) else {
            return Ok(BlobWriter::heap(len, None));
        };
        let add = |used: u64| used.checked_add(len).filter(|&sum| sum <= room || len == 0);
        if self.in_memory.fetch_update(Relaxed, Relaxed, add).is_err() {
            return Ok(BlobWriter::Disk(self.place_on_disk(len)?, 0));
        }
        let charge = Charge { account: self.in_memory.clone(), len };
        if len > LARGEST_HEAP_BLOCK.max(room / MOST_MAPPINGS)
            && let Ok(pages) = MmapMut::map_anon(len as usize)
        {
            return Ok(BlobWriter::Pages(Charged { buffer: pages, _charge: charge }, 0));
        }
        Ok(BlobWriter::heap(len, Some(charge)))
    }

    /// For a label, a tensor or a field.
    pub fn side_writer(&self, len: u64) -> Result<BlobWriter> {
        if len <= PAGE { Ok(BlobWriter::heap(len, None)) } else { self.writer(len) }
    }

    /// A copy of a field, which lives as long as its batch.
    pub fn copy(&self, field: &[u8]) -> Result<Bytes> {
        let mut writer = self.side_writer(field.len() as u64)?;
        writer.write(field)?;
        writer.finish().bytes()
    }

    fn place_on_disk(&self, len: u64) -> Result<FileRange> {
        let mut spill = self.spill.lock();
        let (file, start) = match spill.0.upgrade() {
            Some(file) if spill.1 < SPILL_FILE_BYTES => (file, spill.1),
            _ => (Arc::new(OpenFile { file: new_spill_file().map_err(spill_failed)?, shard: None }), 0),
        };
        *spill = (Arc::downgrade(&file), start + len);
        Ok(FileRange { file, start, len })
    }
}

/// The cache folder comes first, since the temporary one often lies in memory.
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

/// Counts against the limit until it is dropped.
pub struct Charge {
    account: Arc<AtomicU64>,
    len: u64,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.account.fetch_sub(self.len, Relaxed);
    }
}

pub struct Charged<T> {
    buffer: T,
    _charge: Charge,
}

impl<T: AsRef<[u8]>> AsRef<[u8]> for Charged<T> {
    fn as_ref(&self) -> &[u8] {
        self.buffer.as_ref()
    }
}

/// Takes exactly the bytes that it was made for. The numbers count those that it has.
pub enum BlobWriter {
    Heap(Vec<u8>, Option<Charge>),
    Pages(Charged<MmapMut>, usize),
    Disk(FileRange, u64),
}

impl BlobWriter {
    pub fn heap(len: u64, charge: Option<Charge>) -> Self {
        Self::Heap(Vec::with_capacity(len.min(LARGEST_RESERVATION) as usize), charge)
    }

    pub fn write(&mut self, piece: &[u8]) -> Result<()> {
        match self {
            Self::Heap(bytes, _) => bytes.extend_from_slice(piece),
            Self::Pages(pages, written) => {
                pages.buffer[*written..][..piece.len()].copy_from_slice(piece);
                *written += piece.len();
            }
            Self::Disk(part, written) => {
                assert!(*written + piece.len() as u64 <= part.len, "the bytes beyond are another sample's");
                write_at(&part.file.file, part.start + *written, piece).map_err(spill_failed)?;
                *written += piece.len() as u64;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Blob {
        match self {
            Self::Heap(mut buffer, charge) => {
                buffer.shrink_to_fit();
                Blob::Memory(match charge {
                    Some(charge) => Bytes::from_owner(Charged { buffer, _charge: charge }),
                    None => buffer.into(),
                })
            }
            Self::Pages(pages, _) => Blob::Memory(Bytes::from_owner(pages)),
            Self::Disk(part, written) => Blob::Disk(FileRange { len: written, ..part }),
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
