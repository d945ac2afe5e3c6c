//! Finds the separator, the header and the first sample of a list, however it was saved or typed.

use std::path::Path;

use csv::StringRecord;

use super::rows::{Separator, split};
use super::text::ListFile;
use crate::base::error::Result;
use crate::source::media::FileFilter;

/// The lines that tell the separator.
const PROBED_LINES: usize = 64;

/// The first sample is looked for within this many lines, and bytes.
const HEAD_LINES: usize = 1024;
const HEAD_BYTES: usize = 1 << 20;

/// The cells of a row that may be the path of a file without an image's extension.
pub const PROBED_CELLS: usize = 256;

/// How a list is split into rows, and where its samples begin.
pub struct ListTable {
    /// The names of the columns, in lower case. Empty where the file has no header.
    pub header: Vec<String>,
    pub separator: Separator,
    /// The first row of samples, with its line number.
    pub first_row: (usize, StringRecord),
    /// The number of rows above `first_row`, apart from the header.
    pub title_rows: usize,
}

/// Names of the column of paths, the likeliest first.
pub const PATH_NAMES: [&str; 12] = [
    "path",
    "file",
    "filename",
    "file_name",
    "filepath",
    "file_path",
    "image",
    "image_path",
    "img",
    "video",
    "video_path",
    "name",
];

/// A header's cell as it is compared.
pub fn column_name(cell: &str) -> String {
    cell.trim().to_lowercase().replace([' ', '-'], "_")
}

/// Whether a row has a cell that names the column of paths.
pub fn is_header(row: &StringRecord) -> bool {
    row.iter().any(|cell| PATH_NAMES.contains(&&*column_name(cell)))
}

impl ListTable {
    /// Finds the table whose header has all of `columns` in a list's first lines. `None` if there is no such header,
    /// or no row below it.
    pub fn with_columns(
        file: &mut ListFile,
        filter: &FileFilter,
        columns: &[String],
    ) -> Result<Option<Self>> {
        let lines = first_lines(file)?;
        let table_of = |separator: Separator| {
            let rows = rows_of(&file.name, &lines, separator, filter);
            let names = |row: &StringRecord| Vec::from_iter(row.iter().map(column_name));
            let has_columns =
                |header: Vec<String>| columns.iter().all(|column| header.contains(&column_name(column)));
            let title_rows = rows.iter().position(|(_, row)| has_columns(names(row)))?;
            let header = names(&rows[title_rows].1);
            let first_row =
                rows.into_iter().skip(title_rows).find(|(_, row)| !repeats_header(&header, row))?;
            Some(Self { header, separator, first_row, title_rows })
        };
        // Spaces part a header only where nothing else does, since a title or a name may have them.
        let tables = b"|,;\t".map(Separator::Byte).into_iter().filter_map(table_of);
        Ok(tables
            .max_by_key(|table| table.header.len())
            .or_else(|| table_of(Separator::Spaces { before_path: 0 })))
    }

    /// Finds the table in a list's first lines. `None` if no row is a sample. `names_file` tells whether a row names a
    /// file, for paths that have no image's extension.
    pub fn find(
        file: &mut ListFile,
        filter: &FileFilter,
        names_file: impl Fn(&StringRecord) -> bool,
    ) -> Result<Option<Self>> {
        let lines = first_lines(file)?;
        let rows_of = |lines: &[String], separator: Separator| rows_of(&file.name, lines, separator, filter);
        let is_sample = |row: &StringRecord| {
            row.iter().any(|cell| filter.is_media_name(Path::new(cell)) || filter.is_array(Path::new(cell)))
                || (!is_header(row) && names_file(row))
        };

        // The separator is the one that makes a path a cell of its own in the most rows, and leaves the most cells.
        let score = |separator: Separator| {
            let rows = rows_of(&lines[..lines.len().min(PROBED_LINES)], separator);
            let samples: Vec<_> = rows.iter().map(|row| &row.1).filter(|row| is_sample(row)).collect();
            let existing = samples.iter().filter(|row| names_file(row)).count();
            // Only a file that is there can show that a line's first words are no part of its path.
            let plausible = existing > 0 || !matches!(separator, Separator::Spaces { before_path: 1.. });
            (plausible, existing, samples.len(), samples.iter().filter(|row| row.len() > 1).count())
        };
        let spaces = [2, 1, 0].map(|before_path| Separator::Spaces { before_path });
        let separators = spaces.into_iter().chain(b"|,;\t".map(Separator::Byte));
        let separator = separators.max_by_key(|&separator| score(separator)).expect("there are candidates");

        let rows = rows_of(&lines, separator);
        // Above the first sample stand a title, a header, or both. A header is as wide as a sample.
        let first = rows.iter().position(|row| is_sample(&row.1)).unwrap_or(rows.len());
        let alike = |row: &&(usize, StringRecord)| {
            rows.get(first).is_some_and(|sample| is_like_sample(&row.1, &sample.1))
        };
        let first = first - rows[..first].iter().rev().take_while(alike).count();
        // pandas writes its index as a first column without a name.
        let has_index = rows.get(first).and_then(|sample| sample.1.get(0)).and_then(parse_number).is_some();
        let filled = |row: &StringRecord| {
            row.iter()
                .enumerate()
                .filter(|&(column, cell)| !cell.is_empty() || column == 0 && has_index)
                .count()
        };
        let as_wide =
            |row: &StringRecord| rows.get(first).is_some_and(|sample| filled(row) >= sample.1.len().max(2));
        let above = || rows[..first].iter().map(|row| &row.1);
        let header_index = above().rposition(is_header).or_else(|| above().rposition(as_wide));
        let header: Vec<_> = match header_index {
            Some(index) => rows[index].1.iter().map(column_name).collect(),
            None => Vec::new(),
        };
        let title_rows = header_index.unwrap_or(first);
        let first = rows
            .into_iter()
            .skip(header_index.map_or(first, |index| index + 1))
            .find(|row| !repeats_header(&header, &row.1));
        Ok(first.map(|first_row| Self { header, separator, first_row, title_rows }))
    }

    /// Gives `on_row` each row of samples, with the number of its line.
    pub fn for_each_row(
        &self,
        file: &mut ListFile,
        filter: &FileFilter,
        mut on_row: impl FnMut(usize, &StringRecord) -> Result<()>,
    ) -> Result<()> {
        let name = file.name.clone();
        split(&name, file.lines()?, self.separator, filter, |line, row| {
            if line < self.first_row.0 || repeats_header(&self.header, row) {
                Ok(())
            } else {
                on_row(line, row)
            }
        })
    }
}

/// The rows of `lines`, each with the number of its line. A separator under which they cannot be split gives fewer.
fn rows_of(
    name: &str,
    lines: &[String],
    separator: Separator,
    filter: &FileFilter,
) -> Vec<(usize, StringRecord)> {
    let mut rows = Vec::new();
    _ = split(name, lines.iter().cloned().map(Ok), separator, filter, |line, row| {
        rows.push((line, row.clone()));
        Ok(())
    });
    rows
}

/// The lines in which the first sample is looked for.
fn first_lines(file: &mut ListFile) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    let mut bytes = 0;
    for line in file.lines()?.take(HEAD_LINES) {
        let line = line?;
        bytes += line.len();
        lines.push(line);
        if bytes > HEAD_BYTES {
            break;
        }
    }
    Ok(lines)
}

/// Whether a row is the header again, as in lists that were joined.
fn repeats_header(header: &[String], row: &StringRecord) -> bool {
    row.len() == header.len() && row.iter().zip(header).all(|(cell, name)| column_name(cell) == *name)
}

/// Whether the cells are 0, 1, 2 and so on, as pandas numbers the columns that have no names.
pub fn is_numbered_header<'a>(cells: impl IntoIterator<Item = &'a str>) -> bool {
    cells.into_iter().enumerate().all(|(column, cell)| cell == column.to_string())
}

/// Whether a row has numbers just where a sample does, and so is one whose path is wrong, and no header.
fn is_like_sample(row: &StringRecord, sample: &StringRecord) -> bool {
    let numbers = |row: &StringRecord| Vec::from_iter(row.iter().map(|cell| parse_number(cell).is_some()));
    numbers(row) == numbers(sample) && numbers(row).contains(&true) && !is_numbered_header(row)
}

/// A cell's finite number. A comma is read as the decimal mark, unless it could as well separate thousands.
pub fn parse_number(cell: &str) -> Option<f64> {
    let thousands = cell
        .split_once(',')
        .is_some_and(|(whole, rest)| rest.len() == 3 && whole.trim_start_matches('-') != "0");
    cell.replace(',', ".")
        .replace('\u{2212}', "-")
        .parse()
        .ok()
        .filter(|value: &f64| value.is_finite() && !thousands)
}
