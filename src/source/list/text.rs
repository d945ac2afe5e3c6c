//! The lines of a list's file. They are read anew for each pass, so that no list is held in memory.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use tempfile::SpooledTempFile;

use crate::base::error::{Error, Result, error};
use crate::source::remote::{RemoteConfig, Store, is_url, redact, shown};

/// The longest list from a server. It keeps a URL that leads to something else from filling the disk.
const MAX_REMOTE_BYTES: u64 = 4 << 30;

/// The copy of a list from a server or a pipe goes to a temporary file once it is longer than this.
const MAX_COPY_IN_MEMORY: usize = 16 << 20;

/// The longest line, and the longest row of several lines.
pub const MAX_ROW_BYTES: usize = 2 << 20;

trait ReadSeek: Read + Seek {}

impl<T: Read + Seek> ReadSeek for T {}

/// A list's file, or a copy of it that can be read more than once.
pub struct ListFile {
    /// What messages call the list.
    pub name: String,
    file: Box<dyn ReadSeek>,
}

/// The error for a list that cannot be read as text.
pub fn unreadable(name: &str, cause: impl Display) -> Error {
    error!(Source, "cannot read the list {name}: {cause}")
        .with_help("set `source.path`, or --input, to a text or CSV file, saved as UTF-8")
}

/// An error about one line of the list `name`.
pub fn error_at(name: &str, line: usize, message: impl Display) -> Error {
    let message: String = redact(&message.to_string()).chars().take(1000).collect();
    error!(Source, "{name}:{line}: {message}")
}

impl ListFile {
    pub fn open(path: &Path, remote: &RemoteConfig) -> Result<Self> {
        let name = shown(path);
        let mut copy = SpooledTempFile::new(MAX_COPY_IN_MEMORY);
        if is_url(path) {
            let (store, object) = Store::open(&path.to_string_lossy(), remote)?;
            store.copy_to(&object, MAX_REMOTE_BYTES, &mut copy)?;
            return Ok(Self { name, file: Box::new(copy) });
        }
        let mut file = File::open(path).map_err(|cause| unreadable(&name, &cause).with_source(cause))?;
        if file.rewind().is_ok() {
            return Ok(Self { name, file: Box::new(file) });
        }
        io::copy(&mut file, &mut copy).map_err(|cause| unreadable(&name, &cause).with_source(cause))?;
        Ok(Self { name, file: Box::new(copy) })
    }

    /// The lines, from the first on.
    pub fn lines(&mut self) -> Result<ListLines<'_>> {
        self.file.rewind().map_err(|cause| unreadable(&self.name, cause))?;
        Ok(ListLines { name: &self.name, reader: BufReader::new(&mut self.file), number: 0 })
    }
}

/// The lines of a list, which may end as on Unix, Windows or the old Mac OS. They come without that end, and without a
/// byte-order mark.
pub struct ListLines<'a> {
    name: &'a str,
    reader: BufReader<&'a mut Box<dyn ReadSeek>>,
    /// The number of the line that was read last, from 1.
    number: usize,
}

impl ListLines<'_> {
    fn read_line(&mut self) -> io::Result<Option<String>> {
        if self.reader.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut line = Vec::new();
        loop {
            let buffer = self.reader.fill_buf()?;
            let len = memchr::memchr2(b'\n', b'\r', buffer).unwrap_or(buffer.len());
            let end = buffer.get(len).copied();
            line.extend_from_slice(&buffer[..len]);
            self.reader.consume(len + usize::from(end.is_some()));
            if line.len() > MAX_ROW_BYTES {
                return Err(io::Error::other(format!("is longer than {} MiB", MAX_ROW_BYTES >> 20)));
            }
            if end == Some(b'\r') && self.reader.fill_buf()?.starts_with(b"\n") {
                self.reader.consume(1);
            }
            if end.is_some() || len == 0 {
                break;
            }
        }
        match String::from_utf8(line) {
            Ok(line) if line.starts_with('\u{feff}') => Ok(Some(line.trim_start_matches('\u{feff}').into())),
            Ok(line) if !line.contains('\0') => Ok(Some(line)),
            _ => Err(io::Error::other("is not text in UTF-8")),
        }
    }
}

impl Iterator for ListLines<'_> {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        self.number += 1;
        let line = self.read_line().map_err(|cause| match cause.raw_os_error() {
            Some(_) => unreadable(self.name, cause),
            None => unreadable(self.name, format_args!("line {} {cause}", self.number)),
        });
        line.transpose()
    }
}
