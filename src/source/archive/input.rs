//! A shard's bytes after decompression, wherever it lies.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::rc::Rc;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;

use super::Format;
use super::channel::Stop;
use super::shard::{Location, Shard};
use super::unpack::Compression;
use crate::error::{Error, Result, error};
use crate::source::Content;

const BUFFER: usize = 128 << 10;
/// Holds the headers and small members between two images.
const HEADER_BUFFER: usize = 8 << 10;

/// The files that samples keep open. Small shards would otherwise use up the descriptors.
static LENT: Mutex<Vec<Weak<File>>> = Mutex::new(Vec::new());
const MOST_LENT: usize = 128;

fn lend(file: &Arc<File>) -> bool {
    let mut lent = LENT.lock();
    lent.retain(|file| file.strong_count() > 0);
    (lent.len() < MOST_LENT).then(|| lent.push(Arc::downgrade(file))).is_some()
}

/// The bytes as stored. Its errors are outages, and are kept aside because decoders rewrap them.
struct Stored {
    reader: Box<dyn Read>,
    left: u64,
    outage: Rc<OnceCell<io::Error>>,
    stop: Stop,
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
    Lent(BufReader<Stored>, Arc<File>),
    Plain(BufReader<Stored>),
    Packed(BufReader<Box<dyn Read>>),
}

/// Damage is an error of kind `Sample` here, and an outage one of kind `Source`.
pub struct Input<'a> {
    shard: &'a Shard,
    bytes: Bytestream,
    outage: Rc<OnceCell<io::Error>>,
    stop: Stop,
    pub offset: u64,
}

impl<'a> Input<'a> {
    pub fn open(shard: &'a Shard, format: Format, offset: u64, stop: &Stop) -> Result<Self> {
        let outage = Rc::new(OnceCell::new());
        let failed = |cause: io::Error| outage_of(shard, outage.get().unwrap_or(&cause));
        let stored = |start: u64| -> io::Result<_> {
            let (reader, file): (Box<dyn Read>, _) = match &shard.location {
                _ if start >= shard.size => (Box::new(io::empty()), None),
                Location::Remote(store, path) => (Box::new(store.reader(path, start, shard.size)?), None),
                Location::Local(path, _) => {
                    if path.metadata()?.len() != shard.size {
                        return Err(io::Error::other("its size has changed since the start"));
                    }
                    let mut file = Arc::new(File::open(path)?);
                    file.seek(io::SeekFrom::Start(start))?;
                    (Box::new(file.clone()), Some(file))
                }
            };
            let left = shard.size.saturating_sub(start);
            let stored = Stored { reader, left, outage: outage.clone(), stop: stop.clone() };
            Ok((BufReader::with_capacity(BUFFER, stored), file))
        };
        let mut opened = stored(0).map_err(failed)?;
        let compression = Compression::of(opened.0.fill_buf().map_err(failed)?, format);
        let offset = if compression.is_some() { 0 } else { offset };
        let bytes = match (compression, if offset > 0 { stored(offset).map_err(failed)? } else { opened }) {
            (Some(compression), (reader, _)) => {
                Bytestream::Packed(BufReader::with_capacity(BUFFER, compression.reader(reader)))
            }
            (None, (reader, Some(mut file))) if format == Format::Tar && lend(&file) => {
                let stored = Stored { left: shard.size.saturating_sub(offset), ..reader.into_inner() };
                file.seek(io::SeekFrom::Start(offset)).map_err(failed)?;
                Bytestream::Lent(BufReader::with_capacity(HEADER_BUFFER, stored), file)
            }
            (None, (reader, _)) => Bytestream::Plain(reader),
        };
        Ok(Self { shard, bytes, outage, stop: stop.clone(), offset })
    }

    fn reader(&mut self) -> &mut dyn BufRead {
        match &mut self.bytes {
            Bytestream::Lent(reader, _) | Bytestream::Plain(reader) => reader,
            Bytestream::Packed(reader) => reader,
        }
    }

    /// Hands `take` the next `len` bytes in pieces, and counts those that there were.
    fn pass(&mut self, len: u64, mut take: impl FnMut(&[u8])) -> Result<u64> {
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
                    take(&ready[..count]);
                    count
                }
                Err(cause) => return Err(self.blame(&cause)),
            };
            reader.consume(count);
            (left, self.offset) = (left - count as u64, self.offset + count as u64);
        }
        Ok(len - left)
    }

    /// Fills `into`, or is false if the file ends just here.
    pub fn fill(&mut self, into: &mut [u8]) -> Result<bool> {
        let (len, mut rest) = (into.len() as u64, into);
        match self.pass(len, |piece| _ = io::Write::write(&mut rest, piece))? {
            0 => Ok(false),
            count if count == len => Ok(true),
            _ => Err(self.cut_short()),
        }
    }

    pub fn bytes(&mut self, len: u64) -> Result<Bytes> {
        // A length is only a claim, so memory follows the bytes that come.
        let mut bytes = Vec::with_capacity(len.min(16 << 20) as usize);
        let count = self.pass(len, |piece| bytes.extend_from_slice(piece))?;
        bytes.shrink_to_fit();
        if count == len { Ok(bytes.into()) } else { Err(self.cut_short()) }
    }

    pub fn content(&mut self, len: u64) -> Result<Content> {
        let Bytestream::Lent(_, file) = &self.bytes else { return self.bytes(len).map(Content::Encoded) };
        let part = Content::Part { file: file.clone(), start: self.offset, len };
        self.skip(len).map(|()| part)
    }

    pub fn skip(&mut self, len: u64) -> Result<()> {
        if let Bytestream::Lent(reader, file) = &mut self.bytes
            && let Some(beyond @ 1..) = len.checked_sub(reader.buffer().len() as u64)
        {
            let Some(left) = reader.get_ref().left.checked_sub(beyond) else { return Err(self.cut_short()) };
            reader.consume(reader.buffer().len());
            (reader.get_mut().left, self.offset) = (left, self.offset + len);
            return file
                .seek(io::SeekFrom::Start(self.offset))
                .map(drop)
                .map_err(|cause| outage_of(self.shard, &cause));
        }
        if self.pass(len, |_| ())? == len { Ok(()) } else { Err(self.cut_short()) }
    }

    pub fn cut_short(&self) -> Error {
        error!(Sample, "the shard {} is cut short", self.shard.name).with_help("copy or write it again")
    }

    pub fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        error!(Sample, "the shard {} is damaged: {cause}", self.shard.name)
            .with_help("copy or write it again")
    }

    /// For a file whose very first header is wrong.
    pub fn foreign(&self, format: Format) -> Error {
        error!(Sample, "the shard {} does not begin as a {} file does", self.shard.name, format.name())
            .with_help("check `source.kind`, and that the file is plain or compressed with gzip or zstd")
    }

    fn blame(&self, cause: &io::Error) -> Error {
        match self.outage.get() {
            Some(outage) => outage_of(self.shard, outage),
            None if cause.kind() == io::ErrorKind::UnexpectedEof => self.cut_short(),
            None => self.damaged(cause),
        }
    }
}

fn outage_of(shard: &Shard, cause: &io::Error) -> Error {
    match cause.get_ref().and_then(|cause| cause.downcast_ref::<Error>()) {
        Some(cause) => cause.help().into_iter().fold(error!(Source, "{}", cause.message()), Error::with_help),
        None => error!(Source, "cannot read the shard {}: {cause}", shard.shown())
            .with_help("it must stay in place and unchanged while the pipeline runs"),
    }
}
