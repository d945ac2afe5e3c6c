//! A shard's bytes after decompression, wherever it lies.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::rc::Rc;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;

use super::channel::Stop;
use super::part::{self, CheckedReader, FileRange, OpenFile};
use super::shard::{Location, Shard};
use super::storage::{Blob, BlobWriter};
use super::unpack::Compression;
use super::{Format, Reading};
use crate::base::error::{Error, Result, error};

const BUFFER: usize = 128 << 10;
/// Holds the headers and small members between two images.
const HEADER_BUFFER: usize = 8 << 10;

/// The files that samples keep open. Small shards would otherwise use up the descriptors.
static LENT: Mutex<Vec<Weak<OpenFile>>> = Mutex::new(Vec::new());
const MOST_LENT: usize = 128;

fn lend(file: &Arc<OpenFile>) -> bool {
    let mut lent = LENT.lock();
    lent.retain(|file| file.strong_count() > 0);
    (lent.len() < MOST_LENT).then(|| lent.push(Arc::downgrade(file))).is_some()
}

/// The bytes as stored. Its errors are outages, and are kept aside because decoders rewrap them.
struct Stored {
    reader: Box<dyn Read>,
    /// What `reader` reads, if that is local.
    file: Option<Arc<OpenFile>>,
    left: u64,
    outage: Rc<OnceCell<io::Error>>,
    stop: Stop,
}

impl Stored {
    fn open(shard: &Shard, reading: &Reading, start: u64, stop: &Stop) -> Result<Self> {
        let (reader, file): (Box<dyn Read>, _) = match &shard.location {
            _ if shard.size.get().is_some_and(|&size| start >= size) => (Box::new(io::empty()), None),
            Location::Remote(store, path) => {
                let download = store.download(path, start, reading.storage.plan.download)?;
                shard.size.get_or_init(|| download.size());
                (Box::new(download), None)
            }
            Location::Local(path, stamp) => {
                let mut file = File::open(path).map_err(|cause| outage_of(shard, &cause))?;
                file.seek(io::SeekFrom::Start(start)).map_err(|cause| outage_of(shard, &cause))?;
                let file = Arc::new(OpenFile { file, shard: Some((shard.shown(), *stamp)) });
                (Box::new(CheckedReader(file.clone())), Some(file))
            }
            #[cfg(any(fuzzing, test))]
            Location::Memory(bytes) => (Box::new(io::Cursor::new(bytes.slice(start as usize..))), None),
        };
        let left = shard.find_size()?.saturating_sub(start);
        Ok(Self { reader, file, left, outage: Rc::default(), stop: stop.clone() })
    }
}

impl Read for Stored {
    /// Always fills `into`: where a decoder meets damage must not depend on how the bytes arrived.
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let len = self.left.min(into.len() as u64) as usize;
        let is_over = self.stop.is_set() || self.outage.get().is_some();
        let read =
            if is_over { Err(io::Error::other("stopped")) } else { self.reader.read_exact(&mut into[..len]) };
        self.left -= len as u64;
        read.map(|()| len).map_err(|cause| {
            _ = self.outage.set(cause);
            io::Error::other("outage")
        })
    }
}

enum Bytestream {
    /// Its images are passed over, and read by the pipeline's readers in their turn.
    Lent(BufReader<Stored>, Arc<OpenFile>),
    Plain(BufReader<Stored>),
    Packed(BufReader<Box<dyn Read>>),
}

/// Damage is an error of kind `Sample` here, and an outage one of kind `Source`.
pub struct Input<'a> {
    shard: &'a Shard,
    reading: &'a Reading,
    bytes: Bytestream,
    outage: Rc<OnceCell<io::Error>>,
    stop: Stop,
    pub offset: u64,
    /// A checksum of the file's size and its first bytes.
    pub head: u32,
}

impl<'a> Input<'a> {
    pub fn open(shard: &'a Shard, reading: &'a Reading, stop: &Stop) -> Result<Self> {
        let stored = Stored::open(shard, reading, 0, stop)?;
        let (size, outage) = (stored.left, stored.outage.clone());
        let mut reader = BufReader::with_capacity(BUFFER, stored);
        let start = reader.fill_buf().map_err(|cause| outage_of(shard, outage.get().unwrap_or(&cause)))?;
        if let Some(packer) = Compression::unsupported(start, reading.format) {
            return Err(error!(
                Sample,
                "the shard {} is packed with {packer}, which cannot be read", shard.name
            )
            .with_help("unpack it, or pack it with gzip or zstd"));
        }
        let head = crc32c::crc32c_append(crc32c::crc32c(&size.to_le_bytes()), start);
        if *shard.head.get_or_init(|| head) != head {
            return Err(part::changed(&shard.shown()));
        }
        let bytes = match (Compression::of(start, reading.format), reader.get_ref().file.clone()) {
            (Some(compression), _) => {
                let unpacked = compression.reader(reader, reading.storage.clone());
                Bytestream::Packed(BufReader::with_capacity(BUFFER, unpacked))
            }
            (None, Some(file)) if reading.format == Format::Tar && lend(&file) => {
                (&file.file).rewind().map_err(|cause| outage_of(shard, &cause))?;
                let stored = Stored { left: size, ..reader.into_inner() };
                Bytestream::Lent(BufReader::with_capacity(HEADER_BUFFER, stored), file)
            }
            (None, _) => Bytestream::Plain(reader),
        };
        Ok(Self { shard, reading, bytes, outage, stop: stop.clone(), offset: 0, head })
    }

    pub fn is_packed(&self) -> bool {
        matches!(self.bytes, Bytestream::Packed(_))
    }

    /// Goes to `offset` where that saves reading up to it. Otherwise it stays, and the caller skips.
    pub fn try_to_jump(&mut self, offset: u64) -> Result<()> {
        if let Bytestream::Plain(reader) = &mut self.bytes
            && offset > self.offset
        {
            let stored = Stored::open(self.shard, self.reading, offset, &self.stop)?;
            self.outage = stored.outage.clone();
            *reader = BufReader::with_capacity(BUFFER, stored);
            self.offset = offset;
        }
        Ok(())
    }

    fn reader(&mut self) -> &mut dyn BufRead {
        match &mut self.bytes {
            Bytestream::Lent(reader, _) | Bytestream::Plain(reader) => reader,
            Bytestream::Packed(reader) => reader,
        }
    }

    /// Hands `take` the next `len` bytes in pieces, and counts those that there were.
    fn pass(&mut self, len: u64, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<u64> {
        let mut left = len;
        while left > 0 {
            // A few stored bytes can unpack to very many.
            if self.stop.is_set() {
                return Err(error!(Source, "the source was stopped"));
            }
            let reader = self.reader();
            let count = match reader.fill_buf() {
                Ok([]) => break,
                Ok(ready) => {
                    let count = left.min(ready.len() as u64) as usize;
                    take(&ready[..count])?;
                    count
                }
                Err(cause) => return Err(self.blame(&cause)),
            };
            reader.consume(count);
            (left, self.offset) = (left - count as u64, self.offset + count as u64);
        }
        Ok(len - left)
    }

    /// Hands `take` the next `len` bytes in pieces. They must all be there.
    pub fn read(&mut self, len: u64, take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if self.pass(len, take)? == len { Ok(()) } else { Err(self.cut_short()) }
    }

    /// Fills `into`, or is false if the file ends just here.
    pub fn fill(&mut self, into: &mut [u8]) -> Result<bool> {
        let (len, mut rest) = (into.len() as u64, into);
        let copy = |piece: &[u8]| {
            _ = io::Write::write(&mut rest, piece);
            Ok(())
        };
        match self.pass(len, copy)? {
            0 => Ok(false),
            count if count == len => Ok(true),
            _ => Err(self.cut_short()),
        }
    }

    /// For headers, which are short and soon dropped.
    pub fn bytes(&mut self, len: u64) -> Result<Bytes> {
        self.blob(BlobWriter::heap(len, None), &[], len)?.bytes()
    }

    /// A run of `len` bytes, which begins with the `head` that has just been read.
    pub fn blob(&mut self, mut writer: BlobWriter, head: &[u8], len: u64) -> Result<Blob> {
        writer.write(head)?;
        self.read(len - head.len() as u64, |piece| writer.write(piece))?;
        Ok(writer.finish())
    }

    /// Such a run as a place in the file, where it can be read later. Nothing is consumed.
    pub fn part(&self, head: &[u8], len: u64) -> Option<FileRange> {
        let Bytestream::Lent(_, file) = &self.bytes else { return None };
        Some(FileRange { file: file.clone(), start: self.offset - head.len() as u64, len })
    }

    pub fn skip(&mut self, len: u64) -> Result<()> {
        if let Bytestream::Lent(reader, file) = &mut self.bytes
            && let Some(beyond @ 1..) = len.checked_sub(reader.buffer().len() as u64)
        {
            let Some(left) = reader.get_ref().left.checked_sub(beyond) else { return Err(self.cut_short()) };
            reader.consume(reader.buffer().len());
            (reader.get_mut().left, self.offset) = (left, self.offset + len);
            return (&file.file)
                .seek(io::SeekFrom::Start(self.offset))
                .map(drop)
                .map_err(|cause| outage_of(self.shard, &cause));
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

    /// For a file whose very first header is wrong.
    pub fn foreign(&self) -> Error {
        let format = self.reading.format.name();
        error!(Sample, "the shard {} does not begin as a {format} file does", self.shard.name)
            .with_help("check `source.kind`, and that the file is plain or compressed with gzip or zstd")
    }

    fn blame(&self, cause: &io::Error) -> Error {
        match (self.outage.get(), own_error(cause)) {
            (Some(outage), _) => outage_of(self.shard, outage),
            (None, Some(refusal)) => {
                refusal.clone().context(format_args!("cannot unpack the shard {}", self.shard.shown()))
            }
            (None, None) if cause.kind() == io::ErrorKind::UnexpectedEof => self.cut_short(),
            (None, None) => self.damaged(cause),
        }
    }
}

fn own_error(cause: &io::Error) -> Option<&Error> {
    cause.get_ref()?.downcast_ref()
}

fn outage_of(shard: &Shard, cause: &io::Error) -> Error {
    match own_error(cause) {
        Some(cause) => cause
            .help()
            .into_iter()
            .fold(error!(Source, "{}", cause.message()).with_source_of(cause), Error::with_help),
        None => part::unreadable(&shard.shown(), cause),
    }
}
