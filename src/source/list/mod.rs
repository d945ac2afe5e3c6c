//! The `list` source: paths, labels and further numbers from a text or CSV file.

mod labels;
mod layout;
mod rows;
mod table;
mod text;

use std::path::{Path, PathBuf};

use csv::StringRecord;
use labels::LabelCells;
use layout::ColumnLayout;
use table::{ListTable, parse_number};
use text::{ListFile, error_at, unreadable};

use super::declare::KindConfig;
use super::file::{Files, FilesConfig, TensorValues};
use super::media::{FileCounts, FileFilter, FileVerdict};
use super::remote::{self, RemoteConfig, RemoteObjects, is_url, shown};
use crate::base::error::{Result, error};
use crate::data::field::{NumberField, ParsedNumber};
use crate::data::schema::Schema;

/// The keys of a `list` source, or of a list of videos.
pub struct ListConfig {
    pub files: FilesConfig,
    /// What the list's paths start from. By default that is the list's own folder.
    pub root: Option<PathBuf>,
    pub label: LabelColumn,
    /// Added to each label that is a number.
    pub label_offset: i64,
    /// Each tensor with its columns.
    pub tensors: Vec<(NumberField, Vec<String>)>,
}

impl KindConfig for ListConfig {
    fn schema(&self) -> Schema {
        Schema::with_tensors(self.tensors.iter().map(|(tensor, _)| tensor.clone()))
    }

    fn remotes(&self) -> Vec<&RemoteConfig> {
        vec![&self.files.remote]
    }
}

/// The key `label`: which column holds the labels.
#[derive(PartialEq)]
pub enum LabelColumn {
    /// The column whose name says so, or the only one left in a list without a header.
    Implied,
    /// By its name, or its number from 1.
    Named(String),
    /// `label = false`: the list has no labels.
    None,
}

/// Where the images lie: in a folder, or on a server.
fn root(path: &Path, config: &ListConfig, remote: &RemoteConfig) -> Result<(PathBuf, Option<RemoteObjects>)> {
    let root = config.root.clone().unwrap_or_else(|| remote::parent(path));
    if is_url(&root) {
        return Ok((PathBuf::new(), Some(RemoteObjects::under(&root, remote)?)));
    }
    let root = std::path::absolute(root).map_err(|cause| unreadable(&shown(path), cause))?;
    if !root.is_dir() {
        return Err(error!(Source, "the list's root {} is not a folder", root.display())
            .with_help("correct `source.root`"));
    }
    Ok((root, None))
}

/// The path in a cell. Lists written on Windows separate folders with backslashes.
fn path_of_cell(cell: &str) -> PathBuf {
    cell.replace('\\', "/").into()
}

/// Reads the list at `path`. `memory` is what the buffers of downloads may take.
pub fn read(path: &Path, config: &ListConfig, memory: Option<u64>) -> Result<Files> {
    let filter = &config.files.filter;
    let remote = config.files.remote.within(memory);
    let mut file = ListFile::open(path, &remote)?;
    let (root, remote) = root(path, config, &remote)?;
    let exists = |cell: &str| remote.is_none() && root.join(path_of_cell(cell)).is_file();
    let mut table = ListTable::find(&mut file, filter, exists)?;
    if table.is_none() && remote.is_some() {
        // No name has an image's extension, and asking the server about each cell would take long.
        table = ListTable::find(&mut file, filter, |cell| !cell.contains([',', ';', '|', '\t', ' ']))?;
    }
    let name = file.name.clone();
    let Some(table) = table else {
        return Err(error!(Source, "the list {name} names no {}", filter.noun()).with_help(format_args!(
            "give one on each line, as in `cats/1.{},0`",
            filter.usual_extensions()[0]
        )));
    };
    let layout = ColumnLayout::choose(&mut file, &table, config, exists)?;
    if layout.label.is_none() && config.label_offset != 0 {
        return Err(error!(Spec, "`label_offset` is set, but the list {name} has no labels")
            .with_help("remove it, or name the column in `label`"));
    }

    let mut samples: Vec<(Box<Path>, i64)> = Vec::with_capacity(layout.rows);
    let columns =
        config.tensors.iter().map(|(tensor, _)| TensorValues { tensor: tensor.clone(), words: Vec::new() });
    let mut columns = Vec::from_iter(columns);
    let mut labels = LabelCells::default();
    let mut counts = FileCounts::default();
    table.for_each_row(&mut file, filter, |line, cells| {
        layout.check_row(line, cells)?;
        let row = ListRow { list: &name, line, cells };
        let path = row.path(layout.path)?;
        if !counts.add(&path, classify(filter, remote.is_none().then_some(root.as_path()), &path)) {
            return Ok(());
        }
        for (TensorValues { tensor, words }, sources) in columns.iter_mut().zip(&layout.tensors) {
            for &column in sources {
                row.push_number(column, tensor, words)?;
            }
        }
        // The number of the label's cell stands in for a label until all the names are known.
        let cell = layout.label.map(|column| row.cell(column, "label")).transpose()?;
        samples.push((path.into(), cell.map_or(-1, |cell| labels.add(line, cell) as i64)));
        Ok(())
    })?;
    if samples.is_empty() {
        return Err(error!(Source, "the list {name} names no {} that count", filter.noun())
            .with_help(filter.describe()));
    }
    config.files.check(&counts, &format!("the list {name}"))?;

    let (labels, classes) = labels.resolve(&name, config.files.classes.as_deref(), config.label_offset)?;
    if layout.label.is_some() {
        for (_, label) in &mut samples {
            *label = labels[*label as usize];
        }
    }
    let mut report = layout.report();
    report.notes.extend(counts.notes());
    Ok(Files { root, samples, classes, columns, masks: None, remote, report })
}

/// The verdict on a listed file: it is a sample, whatever its name, unless `extensions` leaves it out. `root` is `None`
/// where the files are on a server.
fn classify(filter: &FileFilter, root: Option<&Path>, path: &Path) -> FileVerdict {
    match (filter.by_name(path), root) {
        (Some(FileVerdict::Unsupported(_)), Some(root)) => filter.classify_file(&root.join(path)),
        (Some(verdict @ FileVerdict::Unsupported(_)), None) => verdict,
        _ if filter.excludes(path) => FileVerdict::Other,
        _ => FileVerdict::Sample,
    }
}

/// One row of a list, with what its errors name.
struct ListRow<'a> {
    /// What messages call the list.
    list: &'a str,
    line: usize,
    cells: &'a StringRecord,
}

impl ListRow<'_> {
    /// A cell that must not be empty. `what` is what the error calls its content.
    fn cell(&self, column: usize, what: &str) -> Result<&str> {
        self.cells.get(column).filter(|cell| !cell.is_empty()).ok_or_else(|| {
            let cells = Vec::from_iter(self.cells).join(" ");
            let column = column + 1;
            error_at(self.list, self.line, format_args!("`{cells}` has no {what} in column {column}"))
                .with_help("fill it in, or remove the line")
        })
    }

    fn path(&self, column: usize) -> Result<PathBuf> {
        let cell = self.cell(column, "path")?;
        if is_url(Path::new(cell)) {
            let message = format!("a list holds paths, but this is the URL {cell}");
            return Err(error_at(self.list, self.line, message).with_help(
                "put the server, and any credentials, in `source.root`, and list the paths under it",
            ));
        }
        Ok(path_of_cell(cell))
    }

    /// Appends a cell's number to `words`, in the tensor's dtype.
    fn push_number(&self, column: usize, tensor: &NumberField, words: &mut Vec<u32>) -> Result<()> {
        let cell = self.cell(column, "number")?;
        let real = parse_number(cell).ok_or_else(|| {
            error_at(self.list, self.line, format_args!("`{cell}` is not plainly a number"))
                .with_help("write it with a decimal point, and with no unit or thousands separator")
        })?;
        let number = ParsedNumber::parse(&cell.replace('\u{2212}', "-").replace(',', "."))
            .unwrap_or(ParsedNumber::Real(real));
        tensor.push(number, words).map_err(|cause| {
            error_at(self.list, self.line, format_args!("`{cell}`: {}", cause.message()))
                .with_help(cause.help().unwrap_or_default())
        })
    }
}
