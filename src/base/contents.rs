//! The bytes of a file that is to be stored, which can be read as often as that takes.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::sync::Arc;

use bytes::Bytes;

use super::files::read_at;

/// A spool is read in chunks of this size.
const CHUNK: u64 = 256 << 10;

/// A temporary file without a name, which only grows. A clone keeps the bytes that were there when it was made.
#[derive(Clone)]
pub struct Spool {
    file: Arc<File>,
    len: u64,
}

impl Spool {
    /// `file` must be empty.
    pub fn new(file: File) -> Self {
        Self { file: Arc::new(file), len: 0 }
    }

    pub fn len(&self) -> u64 {
        self.len
    }
}

/// Writes go to the end of this clone, over whatever a clone that was given up has left there.
impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut file = &*self.file;
        file.seek(SeekFrom::Start(self.len))?;
        let written = file.write(bytes)?;
        self.len += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A run of bytes in a file's contents.
#[derive(Clone)]
enum Part {
    Bytes(Bytes),
    Spool(Spool),
}

/// Bytes in memory and in spools, one after another.
#[derive(Clone, Default)]
pub struct Contents(Vec<Part>);

impl From<Bytes> for Contents {
    fn from(bytes: Bytes) -> Self {
        Self(vec![Part::Bytes(bytes)])
    }
}

impl From<Spool> for Contents {
    fn from(spool: Spool) -> Self {
        Self(vec![Part::Spool(spool)])
    }
}

impl Contents {
    /// These contents, and then `more`.
    pub fn followed_by(mut self, more: impl Into<Self>) -> Self {
        self.0.extend(more.into().0);
        self
    }

    pub fn chunks(&self) -> impl Iterator<Item = io::Result<Bytes>> + Send + use<> {
        self.0.clone().into_iter().flat_map(|part| {
            let count = match &part {
                Part::Bytes(_) => 1,
                Part::Spool(spool) => spool.len.div_ceil(CHUNK),
            };
            (0..count).map(move |number| match &part {
                Part::Bytes(bytes) => Ok(bytes.clone()),
                Part::Spool(spool) => {
                    let mut chunk = vec![0; CHUNK.min(spool.len - number * CHUNK) as usize];
                    read_at(&spool.file, number * CHUNK, &mut chunk).map(|()| chunk.into())
                }
            })
        })
    }
}
