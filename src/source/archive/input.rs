//! A shard's bytes after decompression, whether it is local or remote.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::rc::Rc;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;

use super::channel::StopFlag;
use super::part::{self, CheckedReader, FileRange, OpenFile};
use super::shard::{Shard, ShardLocation};
use super::storage::{Blob, BlobWriter};
use super::unpack::Compression;
use super::{ReadContext, ShardFormat};
use crate::base::error::{Error, Result, error};

const BUFFER_BYTES: usize = 128 << 10;
/// The buffer size where images are skipped. It holds the headers and small members between two images.
const HEADER_BUFFER_BYTES: usize = 8 << 10;

/// The files that samples keep open. Small shards would otherwise use up the descriptors.
static SHARED_FILES: Mutex<Vec<Weak<OpenFile>>> = Mutex::new(Vec::new());
const MAX_SHARED_FILES: usize = 128;

/// Lets samples keep `file` open, unless too many files are kept open already.
fn try_share(file: &Arc<OpenFile>) -> bool {
    let mut shared = SHARED_FILES.lock();
    shared.retain(|file| file.strong_count() > 0);
    let has_room = shared.len() < MAX_SHARED_FILES;
    if has_room {
        shared.push(Arc::downgrade(file));
    }
    has_room
}

/// Reads a shard's bytes as stored, before decompression.
struct RawReader {
    reader: Box<dyn Read>,
    /// What `reader` reads, if that is local.
    file: Option<Arc<OpenFile>>,
    /// The bytes that are still to be read.
    left: u64,
    /// The first read error. It is an outage, and is kept aside because decoders rewrap errors.
    outage: Rc<OnceCell<io::Error>>,
    stop: StopFlag,
}

impl RawReader {
    fn open(shard: &Shard, context: &ReadContext, start: u64, stop: &StopFlag) -> Result<Self> {
        let (reader, file): (Box<dyn Read>, _) = match &shard.location {
            _ if shard.size.get().is_some_and(|&size| start >= size) => (Box::new(io::empty()), None),
            ShardLocation::Remote(store, path) => {
                let download = store.download(path, start, context.storage.plan.download)?;
                shard.size.get_or_init(|| download.size());
                (Box::new(download), None)
            }
            ShardLocation::Local(path, stamp) => {
                let mut file = File::open(path).map_err(|cause| outage_error(shard, &cause))?;
                file.seek(io::SeekFrom::Start(start)).map_err(|cause| outage_error(shard, &cause))?;
                let file = Arc::new(OpenFile { file, shard: Some((shard.display_path(), *stamp)) });
                (Box::new(CheckedReader(file.clone())), Some(file))
            }
            #[cfg(any(fuzzing, test))]
            ShardLocation::Memory(bytes) => (Box::new(io::Cursor::new(bytes.slice(start as usize..))), None),
        };
        let left = shard.find_size()?.saturating_sub(start);
        Ok(Self { reader, file, left, outage: Rc::default(), stop: stop.clone() })
    }
}

impl Read for RawReader {
    /// Always fills `into`: where a decoder meets damage must not depend on how the bytes arrived.
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let len = self.left.min(into.len() as u64) as usize;
        let has_stopped = self.stop.is_set() || self.outage.get().is_some();
        let read = if has_stopped {
            Err(io::Error::other("stopped"))
        } else {
            self.reader.read_exact(&mut into[..len])
        };
        self.left -= len as u64;
        read.map(|()| len).map_err(|cause| {
            _ = self.outage.set(cause);
            io::Error::other("outage")
        })
    }
}

/// A shard's decompressed bytes, by how they are read.
enum ShardStream {
    /// A plain local tar. Its images are skipped, and the pipeline's readers read them later from the shared file.
    Shared(BufReader<RawReader>, Arc<OpenFile>),
    Plain(BufReader<RawReader>),
    Compressed(BufReader<Box<dyn Read>>),
}

/// Reads one shard's decompressed bytes in order.
///
/// Damage is an error of kind `Sample` here, and an outage one of kind `Source`.
pub struct ShardInput<'a> {
    shard: &'a Shard,
    context: &'a ReadContext,
    bytes: ShardStream,
    outage: Rc<OnceCell<io::Error>>,
    stop: StopFlag,
    /// The position of the next byte, after decompression.
    pub offset: u64,
    /// A checksum of the file's size and its first bytes.
    pub head_checksum: u32,
}

impl<'a> ShardInput<'a> {
    pub fn open(shard: &'a Shard, context: &'a ReadContext, stop: &StopFlag) -> Result<Self> {
        let raw = RawReader::open(shard, context, 0, stop)?;
        let size = raw.left;
        let outage = raw.outage.clone();
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, raw);
        let start = reader.fill_buf().map_err(|cause| outage_error(shard, outage.get().unwrap_or(&cause)))?;
        if let Some(compression) = Compression::unsupported(start, context.format) {
            return Err(error!(
                Sample,
                "the shard {} is packed with {compression}, which cannot be read", shard.name
            )
            .with_help("unpack it, or pack it with gzip or zstd"));
        }
        let head_checksum = crc32c::crc32c_append(crc32c::crc32c(&size.to_le_bytes()), start);
        if *shard.head_checksum.get_or_init(|| head_checksum) != head_checksum {
            return Err(part::changed(&shard.display_path()));
        }
        let bytes = match (Compression::of(start, context.format), reader.get_ref().file.clone()) {
            (Some(compression), _) => {
                let decoder = compression.reader(reader, context.storage.clone());
                ShardStream::Compressed(BufReader::with_capacity(BUFFER_BYTES, decoder))
            }
            (None, Some(file)) if context.format == ShardFormat::Tar && try_share(&file) => {
                (&file.file).rewind().map_err(|cause| outage_error(shard, &cause))?;
                let raw = RawReader { left: size, ..reader.into_inner() };
                ShardStream::Shared(BufReader::with_capacity(HEADER_BUFFER_BYTES, raw), file)
            }
            (None, _) => ShardStream::Plain(reader),
        };
        Ok(Self { shard, context, bytes, outage, stop: stop.clone(), offset: 0, head_checksum })
    }

    pub fn is_compressed(&self) -> bool {
        matches!(self.bytes, ShardStream::Compressed(_))
    }

    /// Seeks to `offset` where that saves reading up to it. Otherwise the position stays, and the caller skips.
    pub fn try_to_jump(&mut self, offset: u64) -> Result<()> {
        if let ShardStream::Plain(reader) = &mut self.bytes
            && offset > self.offset
        {
            let raw = RawReader::open(self.shard, self.context, offset, &self.stop)?;
            self.outage = raw.outage.clone();
            *reader = BufReader::with_capacity(BUFFER_BYTES, raw);
            self.offset = offset;
        }
        Ok(())
    }

    fn reader(&mut self) -> &mut dyn BufRead {
        match &mut self.bytes {
            ShardStream::Shared(reader, _) | ShardStream::Plain(reader) => reader,
            ShardStream::Compressed(reader) => reader,
        }
    }

    /// Hands `consume` up to `len` bytes in chunks, and returns how many there were.
    fn read_up_to(&mut self, len: u64, mut consume: impl FnMut(&[u8]) -> Result<()>) -> Result<u64> {
        let mut left = len;
        while left > 0 {
            // A few stored bytes can decompress to very many.
            if self.stop.is_set() {
                return Err(error!(Source, "the source was stopped"));
            }
            let reader = self.reader();
            let count = match reader.fill_buf() {
                Ok([]) => break,
                Ok(ready) => {
                    let count = left.min(ready.len() as u64) as usize;
                    consume(&ready[..count])?;
                    count
                }
                Err(cause) => return Err(self.classify_error(&cause)),
            };
            reader.consume(count);
            left -= count as u64;
            self.offset += count as u64;
        }
        Ok(len - left)
    }

    /// Hands `consume` the next `len` bytes in chunks. They must all be there.
    pub fn read(&mut self, len: u64, consume: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if self.read_up_to(len, consume)? == len { Ok(()) } else { Err(self.cut_short()) }
    }

    /// Fills `into`. Returns false if the file ends before the first byte.
    pub fn fill(&mut self, into: &mut [u8]) -> Result<bool> {
        let (len, mut rest) = (into.len() as u64, into);
        let copy = |chunk: &[u8]| {
            _ = io::Write::write(&mut rest, chunk);
            Ok(())
        };
        match self.read_up_to(len, copy)? {
            0 => Ok(false),
            count if count == len => Ok(true),
            _ => Err(self.cut_short()),
        }
    }

    /// Reads `len` bytes onto the heap, outside the memory limit. It is for headers, which are short and soon
    /// dropped.
    pub fn bytes(&mut self, len: u64) -> Result<Bytes> {
        self.blob(BlobWriter::heap(len, None), &[], len)?.bytes()
    }

    /// Reads a blob of `len` bytes, which begins with the `head` that has just been read.
    pub fn blob(&mut self, mut writer: BlobWriter, head: &[u8], len: u64) -> Result<Blob> {
        writer.write(head)?;
        self.read(len - head.len() as u64, |chunk| writer.write(chunk))?;
        Ok(writer.finish())
    }

    /// Where the bytes that [`Self::blob`] would give lie, if they can be read from the file later. Consumes nothing.
    pub fn file_range(&self, head: &[u8], len: u64) -> Option<FileRange> {
        let ShardStream::Shared(_, file) = &self.bytes else { return None };
        Some(FileRange { file: file.clone(), start: self.offset - head.len() as u64, len })
    }

    pub fn skip(&mut self, len: u64) -> Result<()> {
        if let ShardStream::Shared(reader, file) = &mut self.bytes
            && let Some(beyond @ 1..) = len.checked_sub(reader.buffer().len() as u64)
        {
            let Some(left) = reader.get_ref().left.checked_sub(beyond) else { return Err(self.cut_short()) };
            reader.consume(reader.buffer().len());
            reader.get_mut().left = left;
            self.offset += len;
            return (&file.file)
                .seek(io::SeekFrom::Start(self.offset))
                .map(drop)
                .map_err(|cause| outage_error(self.shard, &cause));
        }
        self.read(len, |_| Ok(()))
    }

    pub fn cut_short(&self) -> Error {
        error!(Sample, "the shard {} is cut short", self.shard.name).with_help("copy or write it again")
    }

    pub fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        error!(Sample, "the shard {} is damaged: {cause}", self.shard.name)
            .with_help("copy or write it again")
    }

    /// The error for a file whose very first header is wrong.
    pub fn wrong_format(&self) -> Error {
        let format = self.context.format.name();
        error!(Sample, "the shard {} does not begin as a {format} file does", self.shard.name)
            .with_help("check `source.kind`, and that the file is plain or compressed with gzip or zstd")
    }

    /// Turns a read error into an outage, a decoder's refusal, or damage.
    fn classify_error(&self, cause: &io::Error) -> Error {
        match (self.outage.get(), wrapped_error(cause)) {
            (Some(outage), _) => outage_error(self.shard, outage),
            (None, Some(refusal)) => {
                refusal.clone().context(format_args!("cannot unpack the shard {}", self.shard.display_path()))
            }
            (None, None) if cause.kind() == io::ErrorKind::UnexpectedEof => self.cut_short(),
            (None, None) => self.damaged(cause),
        }
    }
}

/// The feedmill error that `cause` wraps, if any.
fn wrapped_error(cause: &io::Error) -> Option<&Error> {
    cause.get_ref()?.downcast_ref()
}

/// An error of kind `Source` for a failed read of `shard`.
fn outage_error(shard: &Shard, cause: &io::Error) -> Error {
    match wrapped_error(cause) {
        Some(cause) => {
            let outage = error!(Source, "{}", cause.message()).with_source_of(cause);
            match cause.help() {
                Some(help) => outage.with_help(help),
                None => outage,
            }
        }
        None => part::unreadable(&shard.display_path(), cause),
    }
}
