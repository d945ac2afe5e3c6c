//! The `list` source: paths, labels and further numbers from a text or CSV file.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use csv::StringRecord;
use unicode_normalization::UnicodeNormalization;

use super::file::{Files, Media};
use super::remote::{self, Objects, RemoteConfig, Store, is_url, redact, shown};
use super::table::{PATH_NAMES, Separator, Table, column_name, parse_number};
use super::{Columns, Number, TensorConfig};
use crate::error::{Error, Result, error};

pub struct ListConfig {
    pub root: Option<PathBuf>,
    pub classes: Option<Vec<String>>,
    /// Each tensor with its columns.
    pub tensors: Vec<(TensorConfig, Vec<String>)>,
    pub remote: RemoteConfig,
}

/// Names of the column of labels, the likeliest first.
const LABEL_NAMES: [&str; 7] = ["label", "labels", "class", "class_id", "class_name", "category", "target"];

/// Keeps a URL that leads to something else from filling the memory.
const MAX_REMOTE_BYTES: u64 = 4 << 30;

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    error!(Source, "cannot read the list {}: {cause}", shown(path))
        .with_help("set `source.path`, or --input, to a text or CSV file, saved as UTF-8")
}

fn text(path: &Path, config: &RemoteConfig) -> Result<String> {
    if !is_url(path) {
        return std::fs::read_to_string(path).map_err(|cause| unreadable(path, cause));
    }
    let (store, object) = Store::open(&path.to_string_lossy(), config)?;
    String::from_utf8(store.get(&object, MAX_REMOTE_BYTES)?).map_err(|cause| unreadable(path, cause))
}

/// Where the images lie: in a folder, or on a server.
fn root(path: &Path, config: &ListConfig) -> Result<(PathBuf, Option<Objects>)> {
    let root = config.root.clone().unwrap_or_else(|| remote::parent(path));
    if is_url(&root) {
        return Ok((PathBuf::new(), Some(Objects::under(&root, &config.remote)?)));
    }
    let root = std::path::absolute(root).map_err(|cause| unreadable(path, cause))?;
    if !root.is_dir() {
        return Err(error!(Source, "the list's root {} is not a folder", root.display())
            .with_help("correct `source.root`"));
    }
    Ok((root, None))
}

pub fn read(path: &Path, media: Media, config: &ListConfig) -> Result<Files> {
    let text = text(path, &config.remote)?;
    let (root, remote) = root(path, config)?;
    // Lists written on Windows part folders with backslashes.
    let relative = |cell: &str| PathBuf::from(cell.replace('\\', "/"));
    let exists = |cell: &str| remote.is_none() && root.join(relative(cell)).is_file();
    let mut table = Table::parse(&text, media, exists);
    if table.rows.is_empty() && remote.is_some() {
        // No name has an image's extension, and asking the server about each cell would take long.
        table = Table::parse(&text, media, |cell| !cell.contains([',', ';', '|', '\t', ' ']));
    }
    let list = List { name: shown(path), media, table };
    let Some((_, first)) = list.table.rows.first() else {
        return Err(error!(Source, "the list {} names no {}", list.name, media.name)
            .with_help(format_args!("give one on each line, as in `cats/1.{},0`", media.extensions[0])));
    };

    list.check_widths()?;

    let images = first.iter().position(|cell| media.has(cell));
    let named = list
        .find(&PATH_NAMES)
        .filter(|&column| images.is_none() || first.get(column).is_some_and(|cell| media.has(cell)));
    let path_column = named.or(images).or_else(|| first.iter().position(exists)).unwrap_or(0);
    let mut used = vec![path_column];
    let mut columns = Vec::new();
    for (tensor, wanted) in &config.tensors {
        let indices: Vec<_> = wanted.iter().map(|column| list.column(column)).collect::<Result<_>>()?;
        columns.push(Columns { tensor: tensor.clone(), words: list.numbers(tensor, &indices)? });
        used.extend(indices);
    }
    let (labels, classes) = match list.label_column(&used)? {
        Some(column) => list.labels(column, config.classes.as_deref())?,
        None => (vec![-1; list.table.rows.len()], config.classes.clone().unwrap_or_default()),
    };
    let paths = list.cells(path_column, "path")?;
    if let Some((line, url)) = paths.iter().find(|(_, cell)| is_url(Path::new(cell))) {
        return Err(list
            .error(*line, format_args!("a list holds paths, but this is the URL {url}"))
            .with_help(
                "put the server, and any credentials, in `source.root`, and list the paths under it",
            ));
    }
    let samples = paths.iter().map(|(_, cell)| relative(cell).into_boxed_path()).zip(labels).collect();
    Ok(Files { root, samples, classes, columns, masks: None, remote })
}

struct List {
    name: String,
    media: Media,
    table: Table,
}

impl List {
    fn error(&self, line: usize, message: std::fmt::Arguments) -> Error {
        error!(Source, "{}:{line}: {}", self.name, redact(&message.to_string()))
    }

    /// A cell beyond the header means that a separator stands within a value, and has moved the rest.
    fn check_widths(&self) -> Result<()> {
        let Table { header, rows, .. } = &self.table;
        let is_wider = |row: &StringRecord| row.iter().skip(header.len()).any(|cell| !cell.is_empty());
        rows.iter().find(|row| !header.is_empty() && is_wider(&row.1)).map_or(Ok(()), |(line, row)| {
            let (cells, columns) = (Vec::from_iter(row).join("`, `"), header.len());
            Err(self
                .error(*line, format_args!("the header has {columns} column(s), but this line has `{cells}`"))
                .with_help(
                    "name every column, and save as CSV with quotes round a value that holds the separator",
                ))
        })
    }

    /// Where spaces part the cells, the word after a class's name may as well be a part of it.
    fn check_single_words(&self, column: usize) -> Result<()> {
        let Table { header, rows, separator: Separator::Spaces { .. } } = &self.table else { return Ok(()) };
        let is_word = |cell: &&str| parse_number(cell).is_none() && !self.media.has(cell);
        let two_words = |(line, row): &(usize, StringRecord)| {
            Some((
                *line,
                format!("{} {}", row.get(column).filter(is_word)?, row.get(column + 1).filter(is_word)?),
            ))
        };
        rows.iter().find_map(two_words).filter(|_| header.is_empty()).map_or(Ok(()), |(line, words)| {
            Err(self
                .error(line, format_args!("`{words}` may be one label or two columns"))
                .with_help("part the columns with commas or tabs, or name them in a header"))
        })
    }

    fn find(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.table.header.iter().position(|column| column == name))
    }

    /// A column by its header, or by its number from 1.
    fn column(&self, wanted: &str) -> Result<usize> {
        let numbered = || wanted.parse::<usize>().ok()?.checked_sub(1);
        self.find(&[&column_name(wanted)]).or_else(numbered).ok_or_else(|| {
            error!(Spec, "the list {} has no column `{wanted}`", self.name).with_help(format_args!(
                "use a column's number, from 1, or a name from its header: [{}]",
                self.table.header.join(", ")
            ))
        })
    }

    /// The column with a label's name, or else the one that is left. Without a header it is the
    /// first one after the path.
    fn label_column(&self, used: &[usize]) -> Result<Option<usize>> {
        let Table { header, rows, .. } = &self.table;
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
            (None, _) => Err(error!(Source, "cannot tell which column of {} holds the labels", self.name)
                .with_help("call it `label` in the header")),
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
        self.check_single_words(column)?;
        let cells = self.cells(column, "label")?;
        let number =
            |cell: &str| parse_number(cell).filter(|x| x.fract() == 0.0 && x.abs() < 9e15).map(|x| x as i64);
        let number = |cell: &str| cell.parse().ok().or_else(|| number(cell));
        let numeric = cells.iter().filter(|(_, cell)| parse_number(cell).is_some()).count();
        let names: Vec<String> = match classes {
            Some(classes) => classes.to_vec(),
            None if numeric * 2 >= cells.len() => Vec::new(),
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
                names.iter().find_map(|name| Some((name, folded.insert(fold(name), name)?)))
            {
                let line = cells.iter().find(|cell| cell.1 == name).map_or(0, |cell| cell.0);
                return Err(self
                    .error(line, format_args!("the labels `{name}` and `{other}` differ only in letter case, spacing, Unicode form or a full stop"))
                    .with_help("spell them alike, or list the classes in `source.classes`"));
            }
        }
        let exact: HashMap<&str, i64> = names.iter().map(String::as_str).zip(0..).collect();
        let folded: HashMap<String, i64> = names.iter().map(|name| fold(name)).zip(0..).collect();
        let label = |&(line, cell): &(usize, &str)| {
            let named = exact.get(cell).or_else(|| folded.get(&fold(cell))).copied();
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
    fn numbers(&self, tensor: &TensorConfig, columns: &[usize]) -> Result<Vec<u32>> {
        let columns: Vec<_> =
            columns.iter().map(|&column| self.cells(column, "number")).collect::<Result<_>>()?;
        let cells = (0..self.table.rows.len()).flat_map(|row| columns.iter().map(move |column| column[row]));
        let mut words = Vec::new();
        for (line, cell) in cells {
            let real = parse_number(cell).ok_or_else(|| {
                self.error(line, format_args!("`{cell}` is not plainly a number"))
                    .with_help("write it with a decimal point, and with no unit or thousands separator")
            })?;
            let number = Number::parse(&cell.replace('\u{2212}', "-")).unwrap_or(Number::Real(real));
            tensor.push(number, &mut words).map_err(|cause| {
                self.error(line, format_args!("{}", cause.message()))
                    .with_help(cause.help().unwrap_or_default())
            })?;
        }
        Ok(words)
    }
}

/// What is left of a class's name without the slips that would otherwise make two classes of one.
fn fold(name: &str) -> String {
    let visible = name.nfkc().filter(|c| !c.is_whitespace() && !c.is_control());
    visible.collect::<String>().trim_end_matches('.').to_lowercase()
}
