//! Turns the cells of a list's label column into labels and class names.

use std::collections::HashMap;

use super::table::parse_number;
use super::text::error_at;
use crate::base::error::Result;
use crate::source::classes::normalise;
use crate::source::file::FilesConfig;

/// How pandas, spreadsheets and databases write a value that is missing.
const MISSING: [&str; 8] = ["nan", "NaN", "<NA>", "N/A", "n/a", "#N/A", "NULL", "null"];

/// The different cells of the column, numbered as they first come.
#[derive(Default)]
pub struct LabelCells {
    /// Each cell's number, and the first line that has it.
    cells: HashMap<Box<str>, (usize, usize)>,
    rows: usize,
    numeric_rows: usize,
}

impl LabelCells {
    /// Counts a cell on `line`, and gives the cell's number.
    pub fn add(&mut self, line: usize, cell: &str) -> usize {
        self.rows += 1;
        self.numeric_rows += usize::from(parse_number(cell).is_some());
        if let Some(&(number, _)) = self.cells.get(cell) {
            return number;
        }
        let number = self.cells.len();
        self.cells.insert(cell.into(), (number, line));
        number
    }

    /// Counts the cell of a row that is left out, which may lack a label.
    pub fn add_left_out(&mut self, line: usize, cell: &str) {
        if !cell.is_empty() && !MISSING.contains(&cell) {
            self.add(line, cell);
        }
    }

    /// The label of each cell's number, and the class names. Whole numbers stand for themselves, plus `offset`.
    /// Names count in the order of `classes`, or of their bytes. `list` is what messages call the list.
    pub fn resolve(&self, list: &str, config: &FilesConfig, offset: i64) -> Result<(Vec<i64>, Vec<String>)> {
        let mut cells = Vec::from_iter(self.cells.iter().map(|(cell, &(_, line))| (line, &**cell)));
        cells.sort_unstable();
        let classes = config.classes.as_deref();
        let names = match classes {
            Some(classes) => classes.to_vec(),
            None if config.has_numbered_classes || self.numeric_rows * 2 >= self.rows => Vec::new(),
            None => class_names(list, &cells)?,
        };
        let exact: HashMap<&str, i64> = names.iter().map(String::as_str).zip(0..).collect();
        let normalised: HashMap<String, i64> = names.iter().map(|name| normalise(name)).zip(0..).collect();
        let label = |&(line, cell): &(usize, &str)| {
            let refuse = |cause: &str, help: &str| {
                error_at(list, line, format_args!("the label `{cell}` {cause}")).with_help(help)
            };
            let named = exact.get(cell).or_else(|| normalised.get(&normalise(cell)));
            let number = match (named, whole_number(cell)) {
                (Some(&label), _) if offset == 0 => return Ok(label),
                (_, Some(-1)) => return Ok(-1),
                (_, Some(number)) => number.saturating_add(offset),
                (Some(_), None) => {
                    return Err(refuse(
                        "is a name, and `label_offset` is for numbers",
                        "remove `label_offset`; the order of `classes` gives names their labels",
                    ));
                }
                (None, None) if classes.is_some() => {
                    return Err(refuse("is not in `source.classes`", "add it there"));
                }
                (None, None) => {
                    return Err(refuse(
                        "is not a whole number",
                        "correct it; put names in `source.classes`, and other numbers in `source.tensors`",
                    ));
                }
            };
            if number < 0 && offset != 0 {
                return Err(refuse(
                    &format!("is below 0 with a `label_offset` of {offset}"),
                    "correct one of them",
                ));
            }
            if !names.is_empty() && !(0..names.len() as i64).contains(&number) {
                return Err(refuse(
                    &format!("is not in `source.classes`, whose labels are 0 to {}", names.len() - 1),
                    "add it there; if the list counts from 1, set `label_offset = -1`",
                ));
            }
            Ok(number)
        };
        Ok((cells.iter().map(label).collect::<Result<_>>()?, names))
    }
}

/// A cell's whole number, which may be written as `3.0`.
fn whole_number(cell: &str) -> Option<i64> {
    let exact = |number: &f64| number.fract() == 0.0 && number.abs() < 9e15;
    cell.parse().ok().or_else(|| Some(parse_number(cell).filter(exact)? as i64))
}

/// The classes that the cells name, sorted. Each cell comes with its first line.
fn class_names(list: &str, cells: &[(usize, &str)]) -> Result<Vec<String>> {
    if let Some((line, cell)) = cells.iter().find(|(_, cell)| MISSING.contains(cell)) {
        return Err(error_at(list, *line, format_args!("the label `{cell}` stands for a missing value"))
            .with_help(
                "fill it in, or remove the line; if it is a class, list the classes in `source.classes`",
            ));
    }
    if let Some((line, cell)) = cells.iter().find(|(_, cell)| cell.contains(char::is_control)) {
        return Err(error_at(list, *line, format_args!("the label {cell:?} holds a control character"))
            .with_help("remove it; if it is a part of the name, list the classes in `source.classes`"));
    }
    let mut sorted = cells.to_vec();
    sorted.sort_unstable_by_key(|&(_, cell)| cell);
    let mut normalised = HashMap::new();
    for &(line, name) in &sorted {
        if let Some(other) = normalised.insert(normalise(name), name) {
            let message = format!(
                "the labels `{name}` and `{other}` differ only in letter case, spacing, Unicode form or a full stop"
            );
            return Err(error_at(list, line, message)
                .with_help("spell them alike, or list the classes in `source.classes`"));
        }
    }
    Ok(sorted.into_iter().map(|(_, cell)| cell.into()).collect())
}
