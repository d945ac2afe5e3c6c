//! The `list` source: paths, labels and further columns from a text or CSV file.

mod labels;
mod layout;
mod multi_hot;
mod row;
mod rows;
mod table;
mod template;
mod text;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use csv::StringRecord;
use labels::LabelCells;
use layout::ColumnLayout;
use row::ListRow;
use table::{ListTable, PROBED_CELLS};
pub use template::PathTemplate;
use text::{ListFile, unreadable};

use super::columns::{Columns, TensorValues, TextValues};
use super::declare::KindConfig;
use super::file::{Files, FilesConfig};
use super::media::{FileCounts, FileFilter, FileVerdict};
use super::remote::{self, RemoteConfig, RemoteObjects, is_url, shown};
use super::row_filter::RowFilter;
use crate::base::error::{Result, error};
use crate::data::field::NumberField;
use crate::data::schema::Schema;

/// The keys of a `list` source, or of a list of videos.
pub struct ListConfig {
    pub files: FilesConfig,
    /// What the list's paths start from. By default that is the list's own folder.
    pub root: Option<PathBuf>,
    pub image: Option<PathTemplate>,
    pub label: ColumnChoice,
    /// For a list of videos, the columns of each row's range.
    pub start: ColumnChoice,
    pub end: ColumnChoice,
    /// Added to each label that is a number.
    pub label_offset: i64,
    /// Each tensor with its columns.
    pub tensors: Vec<(NumberField, Vec<String>)>,
    /// The columns that travel with each row as text.
    pub fields: Vec<Arc<str>>,
    pub filter: RowFilter,
}

impl KindConfig for ListConfig {
    fn schema(&self) -> Schema {
        let mut schema = Schema::with_tensors(self.tensors.iter().map(|(tensor, _)| tensor.clone()));
        schema.bytes.clone_from(&self.fields);
        schema
    }

    fn remotes(&self) -> Vec<&RemoteConfig> {
        vec![&self.files.remote]
    }
}

/// The keys `label`, `start` and `end`: which column holds those.
#[derive(PartialEq)]
pub enum ColumnChoice {
    /// The column whose name says so, or that has the usual place in a list without a header.
    Implied,
    /// By its name, or its number from 1.
    Named(String),
    /// `false`: the list has no such column.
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

/// Finds the rows of samples. `exists` tells whether a path names a file, which is not asked where they are `remote`.
fn find_table(
    file: &mut ListFile,
    config: &ListConfig,
    exists: impl Fn(&str) -> bool,
    is_remote: bool,
) -> Result<ListTable> {
    let filter = &config.files.filter;
    let name = file.name.clone();
    let numbers = config.image.as_ref().map(PathTemplate::numbers);
    if let (Some(template), Some(None)) = (&config.image, &numbers) {
        return ListTable::with_columns(file, filter, &template.columns)?.ok_or_else(|| {
            error!(
                Source,
                "the list {name} has no header with `{}`, or no row below it",
                template.columns.join("` and `")
            )
            .with_help("correct `source.image`, which takes a column's name, or its number from 1")
        });
    }
    let has_path = |row: &StringRecord, is_path: &dyn Fn(&str) -> bool| match (&config.image, &numbers) {
        (Some(template), Some(Some(columns))) => {
            is_path(&template.fill(columns.iter().map(|&column| row.get(column).unwrap_or_default())))
        }
        _ => row.iter().take(PROBED_CELLS).any(is_path),
    };
    let mut table = ListTable::find(file, filter, |row| has_path(row, &exists))?;
    if table.is_none() && is_remote {
        // No name has an image's extension, and asking the server about each cell would take long.
        table = ListTable::find(file, filter, |row| {
            has_path(row, &|cell| !cell.contains([',', ';', '|', '\t', ' ']))
        })?;
    }
    table.ok_or_else(|| {
        let extension = filter.usual_extensions()[0];
        error!(Source, "the list {name} names no {}", filter.noun()).with_help(format_args!(
            "give one on each line, as in `cats/1.{extension},0`; or make the paths from a column, as with \
             `image = \"train/{{id}}.{extension}\"`"
        ))
    })
}

/// Reads the list at `path`. `memory` is what the buffers of downloads may take.
pub fn read(path: &Path, config: &ListConfig, memory: Option<u64>) -> Result<Files> {
    let filter = &config.files.filter;
    let remote = config.files.remote.within(memory);
    let mut file = ListFile::open(path, &remote)?;
    let (root, remote) = root(path, config, &remote)?;
    let exists = |cell: &str| remote.is_none() && root.join(path_of_cell(cell)).is_file();
    let table = find_table(&mut file, config, exists, remote.is_some())?;
    let name = file.name.clone();
    let layout = ColumnLayout::choose(&mut file, &table, config, exists)?;
    if layout.label.is_none() && config.label_offset != 0 {
        return Err(error!(Spec, "`label_offset` is set, but the list {name} has no labels")
            .with_help("remove it, or name the column in `label`"));
    }

    let mut samples: Vec<(Box<Path>, i64)> = Vec::with_capacity(layout.rows);
    let tensors = multi_hot::with_classes(&mut file, &table, &layout, config)?;
    let mut columns = Columns {
        tensors: tensors.into_iter().map(TensorValues::new).collect(),
        texts: config.fields.iter().cloned().map(TextValues::new).collect(),
        ranges: Vec::new(),
    };
    let mut labels = LabelCells::default();
    let mut counts = FileCounts::default();
    let mut row_filter = config.filter.clone();
    table.for_each_row(&mut file, filter, |line, cells| {
        layout.check_row(line, cells)?;
        let row = ListRow { list: &name, line, cells };
        if !row_filter.keeps(|condition| row.text(layout.conditions[condition])) {
            // All parts of a list have the same classes.
            let label = layout.label.filter(|_| config.files.classes.is_none());
            labels.add_left_out(line, label.map_or("", |column| row.text(column)));
            return Ok(());
        }
        let path = row.path(&layout.paths, config.image.as_ref())?;
        if !counts.add(&path, classify(filter, remote.is_none().then_some(root.as_path()), &path)) {
            return Ok(());
        }
        for (values, sources) in columns.tensors.iter_mut().zip(&layout.tensors) {
            values.push(&row.words(sources, &values.tensor)?);
        }
        for (values, &column) in columns.texts.iter_mut().zip(&layout.fields) {
            values.push(row.text(column));
        }
        if layout.range != [None; 2] {
            columns.ranges.push(row.range(layout.range)?);
        }
        // The number of the label's cell stands in for a label until all the names are known.
        let cell = layout.label.map(|column| row.cell(column, "label")).transpose()?;
        samples.push((path.into(), cell.map_or(-1, |cell| labels.add(line, cell) as i64)));
        Ok(())
    })?;
    row_filter.check_found(&format!("the list {name}"), samples.len())?;
    samples.shrink_to_fit();
    if samples.is_empty() {
        return Err(error!(Source, "the list {name} names no {} that count", filter.noun())
            .with_help(filter.describe()));
    }
    config.files.check(&counts, &format!("the list {name}"))?;

    let (labels, classes) = labels.resolve(&name, &config.files, config.label_offset)?;
    if layout.label.is_some() {
        for (_, label) in &mut samples {
            *label = labels[*label as usize];
        }
    }
    let mut report = layout.report();
    report.notes.extend(counts.notes());
    let highest_label = labels.iter().copied().max();
    Ok(Files { root, samples, classes, highest_label, columns, remote, report, ..Files::default() })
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
