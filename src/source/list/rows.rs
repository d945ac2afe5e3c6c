//! Splits the lines of a list into rows of cells.

use std::io::{self, Cursor, Read};
use std::path::Path;

use csv::StringRecord;

use super::table::is_header;
use super::text::{MAX_ROW_BYTES, error_at, unreadable};
use crate::base::error::{Error, Result};
use crate::source::media::FileFilter;

/// What separates the cells of a row.
#[derive(Clone, Copy)]
pub enum Separator {
    /// Any white space. A path may hold spaces too, so it matters how many cells stand before it.
    Spaces { before_path: usize },
    /// The delimiter of a CSV file.
    Byte(u8),
}

/// Gives `on_row` each row that is neither empty nor a comment, with the number of its line. `name` is the list's.
pub fn split(
    name: &str,
    lines: impl Iterator<Item = Result<String>>,
    separator: Separator,
    filter: &FileFilter,
    mut on_row: impl FnMut(usize, &StringRecord) -> Result<()>,
) -> Result<()> {
    let mut emit = |line: usize, row: &StringRecord| {
        let is_empty = row.iter().all(str::is_empty);
        if is_empty || is_comment(row, separator, filter) { Ok(()) } else { on_row(line, row) }
    };
    let byte = match separator {
        Separator::Byte(byte) => byte,
        Separator::Spaces { before_path } => {
            for (number, line) in (1..).zip(lines) {
                emit(number, &split_at_spaces(&line?, before_path, filter))?;
            }
            return Ok(());
        }
    };
    let text = JoinedLines { name, lines, line: Cursor::default(), number: 0, row_start: 1, row_bytes: 0 };
    let mut reader =
        csv::ReaderBuilder::new().delimiter(byte).has_headers(false).flexible(true).from_reader(text);
    let failed = |cause: csv::Error| match cause.kind() {
        csv::ErrorKind::Io(cause) => {
            let list_error = cause.get_ref().and_then(|cause| cause.downcast_ref::<Error>());
            list_error.cloned().unwrap_or_else(|| unreadable(name, cause))
        }
        _ => unreadable(name, &cause),
    };
    let mut quoted = StringRecord::new();
    let mut row = StringRecord::new();
    while reader.read_record(&mut quoted).map_err(failed)? {
        row.clear();
        row.extend(quoted.iter().map(unquote));
        let text = reader.get_mut();
        emit(text.row_start, &row)?;
        text.row_start = text.number + 1;
        text.row_bytes = 0;
    }
    Ok(())
}

/// Feeds lines to the CSV reader, never more than one at a time.
struct JoinedLines<'a, I> {
    name: &'a str,
    lines: I,
    /// The line that is being fed.
    line: Cursor<String>,
    /// The number of `line`, from 1.
    number: usize,
    /// The line on which the row that is being read began, and its bytes so far.
    row_start: usize,
    row_bytes: usize,
}

impl<I: Iterator<Item = Result<String>>> Read for JoinedLines<'_, I> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.line.position() == self.line.get_ref().len() as u64 {
            let Some(mut line) = self.lines.next().transpose().map_err(io::Error::other)? else {
                return Ok(0);
            };
            self.number += 1;
            self.row_bytes += line.len();
            if self.row_bytes > MAX_ROW_BYTES {
                return Err(io::Error::other(unclosed_quote(self.name, self.row_start)));
            }
            self.row_bytes += 1;
            // The reader would pass over an empty line, and the next row would be taken to begin on it.
            line.push_str(if line.is_empty() { " \n" } else { "\n" });
            self.line = Cursor::new(line);
        }
        self.line.read(into)
    }
}

/// The error for a quote that opens on `line` of the list `name`, and is not closed in its row.
pub fn unclosed_quote(name: &str, line: usize) -> Error {
    error_at(name, line, "a quote opens here, and takes in the lines after it")
        .with_help("close or remove it; within quotes, a quote is written twice")
}

/// Whether a row is a comment. A header may begin with `#` too: spreadsheets call their column of row numbers so.
fn is_comment(row: &StringRecord, separator: Separator, filter: &FileFilter) -> bool {
    match &row[0] {
        "#" => !(matches!(separator, Separator::Byte(_)) && is_header(row)),
        cell => cell.starts_with("# ") || (cell.starts_with('#') && !filter.is_media_name(Path::new(cell))),
    }
}

/// Trims a cell, and removes the quotes that the CSV reader leaves on one that begins with a space.
pub fn unquote(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell)
}

/// Splits a line into cells at white space. A path may hold spaces: it runs to the last word with an image's extension.
fn split_at_spaces(line: &str, before_path: usize, filter: &FileFilter) -> StringRecord {
    let before = line.split_whitespace().take(before_path);
    let line = before.clone().fold(line.trim(), |line, word| line[word.len()..].trim_start());
    let spaces = line.match_indices(char::is_whitespace).map(|(offset, _)| offset).chain([line.len()]);
    let mut word_ends = spaces.filter(|&end| !line[..end].ends_with(char::is_whitespace));
    let end = word_ends.rfind(|&end| filter.is_media_name(Path::new(unquote(&line[..end])))).unwrap_or(0);
    let (path, rest) = line.split_at(end);
    let path = Some(path).filter(|path| !path.is_empty());
    before.chain(path).chain(rest.split_whitespace()).map(unquote).collect()
}
