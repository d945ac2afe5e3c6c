//! The bytes of a video, in a file, in a shard or on a server, as FFmpeg reads them.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::remote::{RemoteReader, RemoteVideo};
use crate::base::error::{Error, Result};
use crate::source::archive::storage::Blob;
use crate::source::file::{classify_io_error, open_regular};

/// Where a video lies.
#[derive(Clone)]
pub enum VideoFile {
    Local { root: PathBuf, path: PathBuf },
    Remote(Arc<RemoteVideo>),
    InShard(Blob),
}

impl VideoFile {
    pub fn open(&self) -> Result<VideoReader> {
        let (origin, len) = match self {
            Self::Local { root, path } => {
                let (file, len) = open_regular(root, path)?;
                (Origin::Local { file, root: root.clone() }, len)
            }
            Self::Remote(video) => (Origin::Remote(RemoteReader::new(video.clone())), video.len),
            Self::InShard(blob) => (Origin::InShard(blob.clone()), blob.len()),
        };
        Ok(VideoReader { origin, len, position: 0, control: ReadControl::default() })
    }

    pub fn extension(&self) -> &std::ffi::OsStr {
        let path = match self {
            Self::Local { path, .. } => path,
            Self::Remote(video) => Path::new(&video.path),
            Self::InShard(_) => Path::new(""),
        };
        path.extension().unwrap_or_default()
    }

    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Remote(_))
    }

    /// The bytes of the file that are kept in memory.
    pub fn kept_bytes(&self) -> usize {
        if let Self::Remote(video) = self { video.kept_bytes() } else { 0 }
    }
}

/// What the reads that come next are for.
#[derive(Clone, Default)]
pub enum ReadPurpose {
    /// The container's header, which each opening reads again.
    #[default]
    Header,
    /// Packets. Those in this range are sure to be needed.
    Packets(Range<u64>),
    /// Packets whose data is of no interest. The reads give zeros, and do not touch the file.
    Sizes,
}

/// Steers a reader that FFmpeg owns, and tells why it failed. FFmpeg takes any failure for the end of the file.
#[derive(Clone, Default)]
pub struct ReadControl(Arc<Mutex<(ReadPurpose, Option<Error>)>>);

impl ReadControl {
    pub fn set_purpose(&self, purpose: ReadPurpose) {
        self.0.lock().0 = purpose;
    }

    /// Fails if any read has.
    pub fn check(&self) -> Result<()> {
        self.0.lock().1.clone().map_or(Ok(()), Err)
    }
}

enum Origin {
    Local { file: File, root: PathBuf },
    Remote(RemoteReader),
    InShard(Blob),
}

/// An open video file.
pub struct VideoReader {
    origin: Origin,
    pub len: u64,
    position: u64,
    pub control: ReadControl,
}

impl VideoReader {
    fn read_here(&mut self, into: &mut [u8]) -> Result<usize> {
        self.control.check()?;
        let purpose = self.control.0.lock().0.clone();
        match &mut self.origin {
            _ if into.is_empty() || matches!(purpose, ReadPurpose::Sizes) => {
                into.fill(0);
                Ok(into.len())
            }
            Origin::Local { file, root } => {
                let read = file.seek(SeekFrom::Start(self.position)).and_then(|_| file.read(into));
                read.map_err(|cause| classify_io_error(root, cause))
            }
            Origin::Remote(reader) => reader.read_at(self.position, into, &purpose),
            Origin::InShard(blob) => blob.read_at(self.position, into).map(|()| into.len()),
        }
    }
}

impl Read for VideoReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let len = self.len.saturating_sub(self.position).min(into.len() as u64);
        let len = self.read_here(&mut into[..len as usize]).map_err(|fault| {
            self.control.0.lock().1 = Some(fault);
            io::ErrorKind::Other
        })?;
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for VideoReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
            SeekFrom::End(by) => self.len.checked_add_signed(by),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
