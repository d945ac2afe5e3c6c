//! The `list` source: paths, labels and further numbers from a text or CSV file.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::Columns;
use super::file::{Files, is_image};
use super::table::{PATH_NAMES, Table, column_name};
use crate::error::{Error, Result, error};

pub struct ListConfig {
    pub path: Option<PathBuf>,
    pub root: Option<PathBuf>,
    pub classes: Option<Vec<String>>,
    /// Each tensor's name and columns.
    pub tensors: Vec<(String, Vec<String>)>,
}

/// Names of the column of labels, the likeliest first.
const LABEL_NAMES: [&str; 7] = ["label", "labels", "class", "class_id", "class_name", "category", "target"];

pub fn read(path: &Path, config: &ListConfig) -> Result<Files> {
    let unreadable = |cause| {
        error!(Source, "cannot read the list {}: {cause}", path.display())
            .with_help("set `source.path`, or --input, to a text or CSV file, saved as UTF-8")
    };
    let text = std::fs::read_to_string(path).map_err(unreadable)?;
    let beside = path.with_file_name(".");
    let root = std::path::absolute(config.root.as_ref().unwrap_or(&beside)).map_err(unreadable)?;
    if !root.is_dir() {
        return Err(error!(Source, "the list's root {} is not a folder", root.display())
            .with_help("correct `source.root`"));
    }
    // Lists written on Windows part folders with backslashes.
    let relative = |cell: &str| PathBuf::from(cell.replace('\\', "/"));
    let list = List { path, table: Table::parse(&text, |cell| root.join(relative(cell)).is_file()) };
    let Some((_, first)) = list.table.rows.first() else {
        return Err(error!(Source, "the list {} names no images", path.display())
            .with_help("give one image on each line, as in `cats/1.jpg,0`"));
    };

    let images = first.iter().position(|cell| is_image(Path::new(cell)));
    let named = list.find(&PATH_NAMES).filter(|&column| {
        images.is_none() || first.get(column).is_some_and(|cell| is_image(Path::new(cell)))
    });
    let path_column = named.or(images).unwrap_or(0);
    let mut used = vec![path_column];
    let mut columns = Vec::new();
    for (name, wanted) in &config.tensors {
        let indices: Vec<_> = wanted.iter().map(|column| list.column(column)).collect::<Result<_>>()?;
        columns.push(Columns { name: name.clone(), width: indices.len(), values: list.numbers(&indices)? });
        used.extend(indices);
    }
    let (labels, classes) = match list.label_column(&used)? {
        Some(column) => list.labels(column, config.classes.as_deref())?,
        None => (vec![-1; list.table.rows.len()], config.classes.clone().unwrap_or_default()),
    };
    let paths = list.cells(path_column, "path")?;
    let samples = paths.iter().map(|(_, cell)| relative(cell).into_boxed_path()).zip(labels).collect();
    Ok(Files { root, samples, classes, columns })
}

struct List<'a> {
    path: &'a Path,
    table: Table,
}

impl List<'_> {
    fn error(&self, line: usize, message: std::fmt::Arguments) -> Error {
        error!(Source, "{}:{line}: {message}", self.path.display())
    }

    fn find(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.table.header.iter().position(|column| column == name))
    }

    /// A column by its header, or by its number from 1.
    fn column(&self, wanted: &str) -> Result<usize> {
        let numbered = || wanted.parse::<usize>().ok()?.checked_sub(1);
        self.find(&[&column_name(wanted)]).or_else(numbered).ok_or_else(|| {
            error!(Spec, "the list {} has no column `{wanted}`", self.path.display()).with_help(format_args!(
                "use a column's number, from 1, or a name from its header: [{}]",
                self.table.header.join(", ")
            ))
        })
    }

    /// The column with a label's name, or else the one that is left. Without a header it is the
    /// first one after the path.
    fn label_column(&self, used: &[usize]) -> Result<Option<usize>> {
        let Table { header, rows } = &self.table;
        let filled =
            |column: usize| rows.iter().any(|row| row.1.get(column).is_some_and(|cell| !cell.is_empty()));
        let width = rows.iter().map(|row| row.1.len()).max().unwrap_or(0);
        let unnamed = |column: usize| header.get(column).is_some_and(String::is_empty);
        let left: Vec<_> =
            (0..width).filter(|&at| !used.contains(&at) && filled(at) && !unnamed(at)).collect();
        match (self.find(&LABEL_NAMES), &left[..]) {
            (Some(column), _) | (None, &[column]) => Ok(Some(column)),
            (None, []) => Ok(None),
            (None, _) if header.is_empty() && left[0] > used[0] => Ok(Some(left[0])),
            (None, _) => {
                Err(error!(Source, "cannot tell which column of {} holds the labels", self.path.display())
                    .with_help("call it `label` in the header"))
            }
        }
    }

    /// A column's cell in every row, with its line.
    fn cells(&self, column: usize, what: &str) -> Result<Vec<(usize, &str)>> {
        let cells = self.table.rows.iter().map(|(line, row)| match row.get(column) {
            Some(cell) if !cell.is_empty() => Ok((*line, cell)),
            _ => Err(self
                .error(
                    *line,
                    format_args!(
                        "`{}` has no {what} in column {}",
                        Vec::from_iter(row).join(" "),
                        column + 1
                    ),
                )
                .with_help("fill it in, or remove the line")),
        });
        cells.collect()
    }

    /// Whole numbers stand for themselves. Names count in the order of `classes`, or of their bytes.
    fn labels(&self, column: usize, classes: Option<&[String]>) -> Result<(Vec<i64>, Vec<String>)> {
        let cells = self.cells(column, "label")?;
        let number =
            |cell: &str| parse_number(cell).filter(|x| x.fract() == 0.0 && x.abs() < 9e15).map(|x| x as i64);
        let number = |cell: &str| cell.parse().ok().or_else(|| number(cell));
        let numeric = cells.iter().filter(|(_, cell)| parse_number(cell).is_some()).count();
        let names: Vec<String> = match classes {
            Some(classes) => classes.to_vec(),
            None if numeric * 2 > cells.len() => Vec::new(),
            None => cells
                .iter()
                .map(|cell| cell.1)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .map(String::from)
                .collect(),
        };
        if classes.is_none() {
            let mut folded = HashMap::new();
            if let Some((name, other)) =
                names.iter().find_map(|name| Some((name, folded.insert(name.to_lowercase(), name)?)))
            {
                let line = cells.iter().find(|cell| cell.1 == name).map_or(0, |cell| cell.0);
                return Err(self
                    .error(line, format_args!("the labels `{name}` and `{other}` differ only in letter case"))
                    .with_help("spell them alike, or list the classes in `source.classes`"));
            }
        }
        let exact: HashMap<&str, i64> = names.iter().map(String::as_str).zip(0..).collect();
        let folded: HashMap<String, i64> = names.iter().map(|name| name.to_lowercase()).zip(0..).collect();
        let label = |&(line, cell): &(usize, &str)| {
            let named = exact.get(cell).or_else(|| folded.get(&cell.to_lowercase())).copied();
            let in_range = |label: &i64| names.is_empty() || (-1..names.len() as i64).contains(label);
            named.or_else(|| number(cell).filter(in_range)).ok_or_else(|| match classes {
                Some(_) => self
                    .error(line, format_args!("the label `{cell}` is not in `source.classes`"))
                    .with_help("add it there"),
                None => self.error(line, format_args!("the label `{cell}` is not a whole number")).with_help(
                    "correct it; put names in `source.classes`, and other numbers in `source.tensors`",
                ),
            })
        };
        Ok((cells.iter().map(label).collect::<Result<_>>()?, names))
    }

    /// The values of `columns`, row by row.
    fn numbers(&self, columns: &[usize]) -> Result<Vec<f32>> {
        let columns: Vec<_> =
            columns.iter().map(|&column| self.cells(column, "number")).collect::<Result<_>>()?;
        let cells = (0..self.table.rows.len()).flat_map(|row| columns.iter().map(move |column| column[row]));
        let number = |(line, cell)| {
            parse_number(cell).map(|value| value as f32).ok_or_else(|| {
                self.error(line, format_args!("`{cell}` is not plainly a number"))
                    .with_help("write it with a decimal point, and with no unit or thousands separator")
            })
        };
        cells.map(number).collect()
    }
}

/// A comma is read as the decimal mark, unless it could as well part thousands.
fn parse_number(cell: &str) -> Option<f64> {
    let thousands = cell
        .split_once(',')
        .is_some_and(|(whole, rest)| rest.len() == 3 && whole.trim_start_matches('-') != "0");
    cell.replace(',', ".")
        .replace('\u{2212}', "-")
        .parse()
        .ok()
        .filter(|value: &f64| value.is_finite() && !thousands)
}
