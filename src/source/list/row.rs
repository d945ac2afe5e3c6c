//! Turns the cells of one row into a path and numbers.

use std::path::{Path, PathBuf};

use csv::StringRecord;

use super::table::parse_number;
use super::text::error_at;
use super::{PathTemplate, path_of_cell};
use crate::base::error::{Error, Result};
use crate::data::field::{NumberField, ParsedNumber};
use crate::source::columns::TimeRange;
use crate::source::datum::SelectedValue;
use crate::source::remote::is_url;

/// One row of a list, with what its errors name.
pub struct ListRow<'a> {
    /// What messages call the list.
    pub list: &'a str,
    pub line: usize,
    pub cells: &'a StringRecord,
}

impl ListRow<'_> {
    /// A cell that must not be empty. `what` is what the error calls its content.
    pub fn cell(&self, column: usize, what: &str) -> Result<&str> {
        self.cells.get(column).filter(|cell| !cell.is_empty()).ok_or_else(|| {
            let cells = Vec::from_iter(self.cells).join(" ");
            let column = column + 1;
            error_at(self.list, self.line, format_args!("`{cells}` has no {what} in column {column}"))
                .with_help("fill it in, or remove the line")
        })
    }

    /// A cell that may be empty.
    pub fn text(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default()
    }

    pub fn path(&self, columns: &[usize], template: Option<&PathTemplate>) -> Result<PathBuf> {
        let cells = columns.iter().map(|&column| self.cell(column, "path")).collect::<Result<Vec<_>>>()?;
        let cell = template.map_or_else(|| cells[0].into(), |template| template.fill(cells.iter().copied()));
        if is_url(Path::new(&cell)) {
            let message = format!("a list holds paths, but this is the URL {cell}");
            return Err(error_at(self.list, self.line, message).with_help(
                "put the server, and any credentials, in `source.root`, and list the paths under it",
            ));
        }
        Ok(path_of_cell(&cell))
    }

    /// The words of a tensor, which has a number in each of `columns`, or all that it has in one.
    pub fn words(&self, columns: &[usize], tensor: &NumberField) -> Result<Vec<u32>> {
        if !tensor.is_fixed() || tensor.width() != columns.len() {
            let words = SelectedValue::Text(self.text(columns[0]).into()).words(tensor, "cell");
            return words.map_err(|cause| self.locate(format_args!("column {}", columns[0] + 1), &cause));
        }
        let mut words = Vec::with_capacity(tensor.words());
        columns.iter().try_for_each(|&column| self.push_number(column, tensor, &mut words))?;
        Ok(words)
    }

    /// The range in the columns of its start and its end. It is open where a column or a cell is missing.
    pub fn range(&self, [start, end]: [Option<usize>; 2]) -> Result<TimeRange> {
        let range = TimeRange {
            start: self.seconds(start)?.unwrap_or(TimeRange::WHOLE.start),
            end: self.seconds(end)?.unwrap_or(TimeRange::WHOLE.end),
        };
        if range.end <= range.start {
            return Err(error_at(self.list, self.line, format_args!("the range {range} is empty"))
                .with_help("give an end that lies after the start, or leave it empty for the video's end"));
        }
        Ok(range)
    }

    /// A time in seconds, or as a clock shows it.
    fn seconds(&self, column: Option<usize>) -> Result<Option<f64>> {
        let Some(cell) = column.map(|column| self.text(column)).filter(|cell| !cell.is_empty()) else {
            return Ok(None);
        };
        let add = |seconds: f64, part: &str| {
            Some(60.0 * seconds + parse_number(part).filter(|part| part.is_sign_positive())?)
        };
        let seconds = cell.splitn(3, ':').try_fold(0.0, add).filter(|seconds| seconds.is_finite());
        seconds.map(Some).ok_or_else(|| {
            error_at(self.list, self.line, format_args!("`{cell}` is not plainly a time"))
                .with_help("give the seconds from the video's first frame, as `83.5` or `0:01:23.5`")
        })
    }

    /// Turns the failure of a sample into an error about `place` in this row.
    fn locate(&self, place: impl std::fmt::Display, cause: &Error) -> Error {
        error_at(self.list, self.line, format_args!("{place}: {}", cause.message()))
            .with_help(cause.help().unwrap_or_default())
    }

    /// Appends a cell's number to `words`, in the tensor's dtype.
    fn push_number(&self, column: usize, tensor: &NumberField, words: &mut Vec<u32>) -> Result<()> {
        let cell = self.cell(column, "number")?;
        let flag =
            ["false", "true"].iter().position(|word| cell.eq_ignore_ascii_case(word)).map(|flag| flag as f64);
        let real = parse_number(cell).or(flag).ok_or_else(|| {
            error_at(self.list, self.line, format_args!("`{cell}` is not plainly a number"))
                .with_help("write it with a decimal point, and with no unit or thousands separator")
        })?;
        let number = ParsedNumber::parse(&cell.replace('\u{2212}', "-").replace(',', "."))
            .unwrap_or(ParsedNumber::Real(real));
        tensor.push(number, words).map_err(|cause| self.locate(format_args!("`{cell}`"), &cause))
    }
}
