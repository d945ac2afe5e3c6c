//! Splits a list file into a header and rows of cells, however it was saved or typed.

use std::path::Path;

use csv::StringRecord;

use super::file::is_image;

pub struct Table {
    /// The names of the columns, in lower case. Empty where the file has no header.
    pub header: Vec<String>,
    /// Each row with its line number.
    pub rows: Vec<(usize, StringRecord)>,
}

/// Names of the column of paths, the likeliest first.
pub const PATH_NAMES: [&str; 10] =
    ["path", "file", "filename", "file_name", "filepath", "file_path", "image", "image_path", "img", "name"];

/// A header's cell as it is compared.
pub fn column_name(cell: &str) -> String {
    cell.trim().to_lowercase().replace([' ', '-'], "_")
}

impl Table {
    /// `exists` tells whether a cell names a file, for paths that have no image's extension.
    pub fn parse(text: &str, exists: impl Fn(&str) -> bool) -> Self {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let lines: Vec<&str> = text.lines().collect();
        let is_header = |row: &StringRecord| row.iter().any(|cell| PATH_NAMES.contains(&&*column_name(cell)));
        let is_sample = |row: &StringRecord| {
            row.iter().any(|cell| is_image(Path::new(cell))) || (!is_header(row) && row.iter().any(&exists))
        };

        // The separator is the one that frees a path, in the most rows, and leaves the most cells.
        let probe = &lines[..lines.len().min(64)];
        let score = |separator: &Option<u8>| {
            let rows = split(probe, *separator);
            let samples: Vec<_> = rows.iter().map(|row| &row.1).filter(|row| is_sample(row)).collect();
            let found = samples.iter().filter(|row| row.iter().any(&exists)).count();
            (found, samples.len(), samples.iter().filter(|row| row.len() > 1).count())
        };
        let separator =
            [None, Some(b'|'), Some(b','), Some(b';'), Some(b'\t')].into_iter().max_by_key(score).flatten();

        let mut rows = split(&lines, separator);
        // Above the first sample stand a title, a header, or both. A header is as wide as a sample.
        let first = rows.iter().position(|row| is_sample(&row.1)).unwrap_or(rows.len());
        let filled = |row: &StringRecord| row.iter().filter(|cell| !cell.is_empty()).count();
        let as_wide =
            |row: &StringRecord| rows.get(first).is_some_and(|sample| filled(row) >= sample.1.len().max(2));
        let above = || rows[..first].iter().map(|row| &row.1);
        let at = above().rposition(is_header).or_else(|| above().rposition(as_wide));
        let header: Vec<_> = at.iter().flat_map(|&at| rows[at].1.iter().map(column_name)).collect();
        rows.drain(..at.map_or(first, |at| at + 1));
        // Lists that were joined repeat their header.
        rows.retain(|row| !row.1.iter().map(column_name).eq(header.iter().map(String::as_str)));
        Self { header, rows }
    }
}

/// The rows that are neither empty nor comments. Without a separator, cells are parted by spaces.
fn split(lines: &[&str], separator: Option<u8>) -> Vec<(usize, StringRecord)> {
    let mut rows: Vec<_> = match separator {
        None => (1..).zip(lines.iter().map(|line| split_at_spaces(line))).collect(),
        Some(separator) => {
            // The reader would pass over an empty line without counting it in the next row's position.
            let text: String =
                lines.iter().flat_map(|line| [if line.is_empty() { " " } else { line }, "\n"]).collect();
            let mut options = csv::ReaderBuilder::new();
            options.delimiter(separator).has_headers(false).flexible(true);
            // Text in memory, read flexibly, has no way to fail.
            let records = options.from_reader(text.as_bytes()).into_records().flatten();
            let cells = |row: &StringRecord| row.iter().map(unquote).collect();
            records.map(|row| (row.position().map_or(0, |at| at.line() as usize), cells(&row))).collect()
        }
    };
    let is_comment = |cell: &str| {
        cell.starts_with("# ") || cell == "#" || (cell.starts_with('#') && !is_image(cell.as_ref()))
    };
    rows.retain(|(_, row): &(_, StringRecord)| {
        row.iter().any(|cell| !cell.is_empty()) && !is_comment(&row[0])
    });
    rows
}

/// Quotes after a space are still on a cell.
fn unquote(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell)
}

/// A path may hold spaces: it runs to the last word with an image's extension.
fn split_at_spaces(line: &str) -> StringRecord {
    let line = line.trim();
    let word_ends = line.match_indices(char::is_whitespace).map(|(at, _)| at).chain([line.len()]);
    let end = word_ends.filter(|&end| is_image(Path::new(unquote(&line[..end])))).last().unwrap_or(0);
    let (path, rest) = line.split_at(end);
    Some(unquote(path)).into_iter().filter(|path| !path.is_empty()).chain(rest.split_whitespace()).collect()
}
