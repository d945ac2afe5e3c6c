//! The bytes of an image, whose length is known before they are read.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use super::file::classify_io_error;
use crate::base::error::{Result, error};
use crate::base::files::read_at;

/// An image's bytes, which are opened but not yet read.
pub enum OpenedBytes<'a> {
    /// A whole file. `root` is the source's folder, by which an outage is told from a bad file.
    File {
        file: File,
        len: u64,
        root: &'a Path,
    },
    /// A range of an open archive.
    Range {
        file: &'a File,
        start: u64,
        len: u64,
    },
    Bytes(Cow<'a, [u8]>),
    /// A reader that can give the bytes a few at a time.
    Stream {
        reader: Box<dyn Read + 'a>,
        len: u64,
    },
    /// Bytes that the source writes itself, when `fill` is called.
    Deferred {
        len: u64,
        fill: FillFn<'a>,
    },
}

/// Fills a buffer that has the sample's length.
type FillFn<'a> = Box<dyn FnOnce(&mut [u8]) -> Result<()> + 'a>;

impl OpenedBytes<'_> {
    pub fn len(&self) -> u64 {
        match self {
            Self::File { len, .. }
            | Self::Range { len, .. }
            | Self::Stream { len, .. }
            | Self::Deferred { len, .. } => *len,
            Self::Bytes(bytes) => bytes.len() as u64,
        }
    }

    /// Whether the bytes lie in a file, so that [`read_part`](Self::read_part) can read any of them.
    pub fn is_local(&self) -> bool {
        matches!(self, Self::File { .. } | Self::Range { .. })
    }

    /// Fills `into` from `offset` on, and leaves a later [`read`](Self::read) as it would be.
    pub fn read_part(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        match self {
            Self::File { file, root, .. } => {
                let mut file = file;
                // Windows moves the file's position.
                let read = read_at(file, offset, into)
                    .and_then(|()| if cfg!(windows) { file.rewind() } else { Ok(()) });
                read.map_err(|cause| classify_io_error(root, cause))
            }
            Self::Range { file, start, .. } => {
                read_at(file, start + offset, into).map_err(|cause| match cause.kind() {
                    io::ErrorKind::UnexpectedEof => error!(Sample, "its archive ends before it does"),
                    _ => error!(Source, "cannot read an archive: {cause}").with_source(cause),
                })
            }
            _ => Err(error!(Internal, "only a local file can be read in parts")),
        }
    }

    /// Fills `into`, which has the sample's length.
    pub fn read(self, into: &mut [u8]) -> Result<()> {
        match self {
            Self::File { mut file, root, .. } => {
                file.read_exact(into).map_err(|cause| classify_io_error(root, cause))?
            }
            Self::Range { .. } => self.read_part(0, into)?,
            Self::Bytes(bytes) => into.copy_from_slice(&bytes),
            Self::Stream { mut reader, .. } => reader
                .read_exact(into)
                .map_err(|cause| error!(Sample, "cannot read the file: {cause}").with_source(cause))?,
            Self::Deferred { fill, .. } => fill(into)?,
        }
        Ok(())
    }
}
