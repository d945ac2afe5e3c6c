//! Splits a list file into a header and rows of cells, however it was saved or typed.

use csv::StringRecord;

use super::file::Media;

pub struct Table {
    /// The names of the columns, in lower case. Empty where the file has no header.
    pub header: Vec<String>,
    /// Each row with its line number.
    pub rows: Vec<(usize, StringRecord)>,
    pub separator: Separator,
}

#[derive(Clone, Copy)]
pub enum Separator {
    /// A path may hold spaces too, so it matters how many cells stand before it.
    Spaces {
        before_path: usize,
    },
    Byte(u8),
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

impl Table {
    /// `exists` tells whether a cell names a file, for paths that have no image's extension.
    pub fn parse(text: &str, media: Media, exists: impl Fn(&str) -> bool) -> Self {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let lines: Vec<&str> = text.lines().collect();
        let is_header = |row: &StringRecord| row.iter().any(|cell| PATH_NAMES.contains(&&*column_name(cell)));
        let is_sample = |row: &StringRecord| {
            row.iter().any(|cell| media.has(cell)) || (!is_header(row) && row.iter().any(&exists))
        };

        // The separator is the one that frees a path, in the most rows, and leaves the most cells.
        let probe = &lines[..lines.len().min(64)];
        let score = |separator: Separator| {
            let rows = split(probe, separator, media);
            let samples: Vec<_> = rows.iter().map(|row| &row.1).filter(|row| is_sample(row)).collect();
            let found = samples.iter().filter(|row| row.iter().any(&exists)).count();
            // Only a file that is there can show that a line's first words are no part of its path.
            let plausible = found > 0 || !matches!(separator, Separator::Spaces { before_path: 1.. });
            (plausible, found, samples.len(), samples.iter().filter(|row| row.len() > 1).count())
        };
        let spaces = [2, 1, 0].map(|before_path| Separator::Spaces { before_path });
        let separators = spaces.into_iter().chain(b"|,;\t".map(Separator::Byte));
        let separator = separators.max_by_key(|&separator| score(separator)).expect("there are candidates");

        let mut rows = split(&lines, separator, media);
        // Above the first sample stand a title, a header, or both. A header is as wide as a sample.
        let first = rows.iter().position(|row| is_sample(&row.1)).unwrap_or(rows.len());
        let alike = |row: &&(usize, StringRecord)| rows.get(first).is_some_and(|at| is_like(&row.1, &at.1));
        let first = first - rows[..first].iter().rev().take_while(alike).count();
        let filled = |row: &StringRecord| row.iter().filter(|cell| !cell.is_empty()).count();
        let as_wide =
            |row: &StringRecord| rows.get(first).is_some_and(|sample| filled(row) >= sample.1.len().max(2));
        let above = || rows[..first].iter().map(|row| &row.1);
        let at = above().rposition(is_header).or_else(|| above().rposition(as_wide));
        let header: Vec<_> = at.iter().flat_map(|&at| rows[at].1.iter().map(column_name)).collect();
        rows.drain(..at.map_or(first, |at| at + 1));
        // Lists that were joined repeat their header.
        rows.retain(|row| !row.1.iter().map(column_name).eq(header.iter().map(String::as_str)));
        Self { header, rows, separator }
    }
}

/// Whether a row has numbers just where a sample does, and so is one whose path is wrong, and no header.
fn is_like(row: &StringRecord, sample: &StringRecord) -> bool {
    let numbers = |row: &StringRecord| Vec::from_iter(row.iter().map(|cell| parse_number(cell).is_some()));
    // pandas numbers the columns that have no names.
    let counts_up = row.iter().zip(0..).all(|(cell, at): (_, usize)| cell == at.to_string());
    numbers(row) == numbers(sample) && numbers(row).contains(&true) && !counts_up
}

/// The rows that are neither empty nor comments.
fn split(lines: &[&str], separator: Separator, media: Media) -> Vec<(usize, StringRecord)> {
    let mut rows: Vec<_> = match separator {
        Separator::Spaces { before_path } => {
            (1..).zip(lines.iter().map(|line| split_at_spaces(line, before_path, media))).collect()
        }
        Separator::Byte(separator) => {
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
    let is_comment =
        |cell: &str| cell.starts_with("# ") || cell == "#" || (cell.starts_with('#') && !media.has(cell));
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
fn split_at_spaces(line: &str, before_path: usize, media: Media) -> StringRecord {
    let before = line.split_whitespace().take(before_path);
    let line = before.clone().fold(line.trim(), |line, word| line[word.len()..].trim_start());
    let word_ends = line.match_indices(char::is_whitespace).map(|(at, _)| at).chain([line.len()]);
    let end = word_ends.rev().find(|&end| media.has(unquote(&line[..end]))).unwrap_or(0);
    let (path, rest) = line.split_at(end);
    let path = Some(path).filter(|path| !path.is_empty());
    before.chain(path).chain(rest.split_whitespace()).map(unquote).collect()
}

/// A comma is read as the decimal mark, unless it could as well part thousands.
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
