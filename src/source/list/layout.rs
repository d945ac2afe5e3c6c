//! Which columns of a list hold the paths, the labels, the tensors, the fields and the ranges.

use std::path::Path;

use csv::StringRecord;

use super::rows::{Separator, unclosed_quote, unquote};
use super::table::{ListTable, PATH_NAMES, PROBED_CELLS, column_name, is_numbered_header, parse_number};
use super::text::{ListFile, error_at};
use super::{ColumnChoice, ListConfig};
use crate::base::error::{Result, error};
use crate::source::media::FileFilter;
use crate::source::report::{ListingReport, UpgradeAdvice, UpgradeSubject};

/// Names of the column of labels, the likeliest first.
const LABEL_NAMES: [&str; 7] = ["label", "labels", "class", "class_id", "class_name", "category", "target"];

/// Messages name no more columns than this.
const MAX_COLUMNS_IN_MESSAGE: usize = 12;

/// The use of each column of a list. Columns count from 0.
pub struct ColumnLayout<'a> {
    /// What messages call the list.
    name: String,
    table: &'a ListTable,
    filter: &'a FileFilter,
    /// The column of paths, or the columns of the template that makes them.
    pub paths: Vec<usize>,
    /// The columns of each tensor.
    pub tensors: Vec<Vec<usize>>,
    /// The column of each field.
    pub fields: Vec<usize>,
    /// The column of each condition of `where`.
    pub conditions: Vec<usize>,
    /// The columns of a video's start and end.
    pub range: [Option<usize>; 2],
    pub label: Option<usize>,
    /// The column that holds the labels unless `label` says otherwise.
    implied_label: Option<usize>,
    /// The columns that have values and no use, in rising order.
    unused: Vec<usize>,
    /// The number of rows of samples.
    pub rows: usize,
}

/// What all the rows hold in one column.
#[derive(Clone, Copy, Default)]
struct ColumnStats {
    is_filled: bool,
    has_fractions: bool,
}

impl<'a> ColumnLayout<'a> {
    /// Chooses the columns, for which it reads the whole list once. `exists` tells whether a cell names a file.
    pub fn choose(
        file: &mut ListFile,
        table: &'a ListTable,
        config: &'a ListConfig,
        exists: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let mut layout = Self {
            name: file.name.clone(),
            table,
            filter: &config.files.filter,
            paths: Vec::new(),
            tensors: Vec::new(),
            fields: Vec::new(),
            conditions: Vec::new(),
            range: [None; 2],
            label: None,
            implied_label: None,
            unused: Vec::new(),
            rows: 0,
        };
        layout.paths = match &config.image {
            Some(template) => layout.columns(&template.columns)?,
            None => vec![layout.path_column(&exists)],
        };
        layout.tensors =
            config.tensors.iter().map(|(_, from)| layout.columns(from)).collect::<Result<_>>()?;
        layout.fields = layout.columns(&config.fields)?;
        layout.conditions =
            layout.columns(config.filter.conditions.iter().map(|condition| &condition.column))?;
        let names_file = |cells: &[&str]| {
            let cells = layout.paths.iter().map(|&column| cells.get(column).map_or("", |cell| unquote(cell)));
            config.image.as_ref().is_some_and(|template| exists(&template.fill(cells)))
        };
        let (rows, columns) = layout.collect_stats(file, names_file)?;
        layout.rows = rows;
        layout.choose_range(&columns, config)?;
        layout.choose_label(&columns, config)?;
        layout.refuse_other_ranges(config)?;
        Ok(layout)
    }

    fn is_media(&self, cell: &str) -> bool {
        self.filter.is_media_name(Path::new(cell))
    }

    /// Whether the list has a header that does more than number its columns.
    fn has_names(&self) -> bool {
        !is_numbered_header(self.table.header.iter().map(String::as_str))
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.table.header.iter().position(|column| column == name)
    }

    /// What `label` and `tensors` call a column.
    fn column_title(&self, column: usize) -> String {
        let name = self.table.header.get(column).filter(|name| !name.is_empty());
        name.cloned().unwrap_or_else(|| (column + 1).to_string())
    }

    /// The titles of columns, as a message lists them.
    fn quoted_titles(&self, columns: &[usize]) -> String {
        let titles = columns
            .iter()
            .take(MAX_COLUMNS_IN_MESSAGE)
            .map(|&column| format!("`{}`", self.column_title(column)));
        Vec::from_iter(titles.chain((columns.len() > MAX_COLUMNS_IN_MESSAGE).then(|| "...".into())))
            .join(", ")
    }

    /// The column of paths, by its header or by what the first row holds.
    fn path_column(&self, exists: impl Fn(&str) -> bool) -> usize {
        let first = &self.table.first_row.1;
        let media = first.iter().position(|cell| self.is_media(cell));
        let named = PATH_NAMES.iter().find_map(|name| self.find(name));
        let named = named
            .filter(|&index| media.is_none() || first.get(index).is_some_and(|cell| self.is_media(cell)));
        let existing = || first.iter().take(PROBED_CELLS).position(exists);
        let array = || first.iter().position(|cell| self.filter.is_array(Path::new(cell)));
        named.or(media).or_else(existing).or_else(array).unwrap_or(0)
    }

    fn columns(&self, wanted: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<usize>> {
        wanted.into_iter().map(|column| self.column(column.as_ref())).collect()
    }

    /// A column by its header, or by its number from 1.
    fn column(&self, wanted: &str) -> Result<usize> {
        let numbered = || wanted.parse::<usize>().ok()?.checked_sub(1);
        let Some(column) = self.find(&column_name(wanted)) else {
            return numbered().ok_or_else(|| {
                error!(Spec, "the list {} has no column `{wanted}`", self.name).with_help(format_args!(
                    "use a column's number, from 1, or a name from its header: [{}]",
                    self.table.header.join(", ")
                ))
            });
        };
        if self.table.header[column + 1..].contains(&self.table.header[column]) {
            return Err(error!(Source, "the list {} has two columns called `{wanted}`", self.name)
                .with_help("rename one, or give the column's number, from 1"));
        }
        Ok(column)
    }

    /// Checks the shape of every row, and gives their number and what each column holds. `names_file` tells whether a template makes a
    /// file's path of some cells.
    fn collect_stats(
        &self,
        file: &mut ListFile,
        names_file: impl Fn(&[&str]) -> bool,
    ) -> Result<(usize, Vec<ColumnStats>)> {
        let candidates = Vec::from_iter(LABEL_NAMES.iter().filter_map(|name| self.find(name)));
        let mut columns = Vec::<ColumnStats>::new();
        let mut rows = 0;
        self.table.for_each_row(file, self.filter, |line, row| {
            self.check_shape(line, row, &names_file)?;
            rows += 1;
            columns.resize(columns.len().max(row.len()), ColumnStats::default());
            for (column, cell) in columns.iter_mut().zip(row) {
                column.is_filled |= !cell.is_empty();
            }
            for &index in &candidates {
                if row.get(index).and_then(parse_number).is_some_and(|number| number.fract() != 0.0) {
                    columns[index].has_fractions = true;
                }
            }
            Ok(())
        })?;
        Ok((rows, columns))
    }

    /// Refuses a row whose cells have moved, or that has swallowed other rows.
    fn check_shape(
        &self,
        line: usize,
        row: &StringRecord,
        names_file: impl Fn(&[&str]) -> bool,
    ) -> Result<()> {
        if let Separator::Byte(separator) = self.table.separator
            && row.as_slice().contains('\n')
        {
            let is_row = |text: &str| {
                let cells = Vec::from_iter(text.split(char::from(separator)));
                let has_path = cells.get(self.paths[0]).is_some_and(|path| self.is_media(unquote(path)));
                cells.len() > 1 && (has_path || names_file(&cells))
            };
            let is_in_path = row.get(self.paths[0]).is_some_and(|path| path.contains('\n'));
            if is_in_path || row.iter().any(|cell| cell.lines().skip(1).any(is_row)) {
                return Err(unclosed_quote(&self.name, line));
            }
        }
        // A cell beyond the header means that a separator stands within a value, and has moved the rest.
        let columns = self.table.header.len();
        if columns > 0 && row.iter().skip(columns).any(|cell| !cell.is_empty()) {
            let cells = Vec::from_iter(row).join("`, `");
            let message = format!("the header has {columns} column(s), but this line has `{cells}`");
            return Err(error_at(&self.name, line, message).with_help(
                "name every column, and save as CSV with quotes round a value that holds the separator",
            ));
        }
        Ok(())
    }

    /// Sets `range`, for a list of videos. Unless keys name them, the columns are `start` and `end`, or without a header the
    /// third and the fourth, if nothing else takes them.
    fn choose_range(&mut self, columns: &[ColumnStats], config: &ListConfig) -> Result<()> {
        if !self.filter.is_for_videos() {
            return Ok(());
        }
        let label =
            if let ColumnChoice::Named(name) = &config.label { Some(self.column(name)?) } else { None };
        let taken = [&self.paths, &self.fields, &self.conditions].into_iter().chain(&self.tensors).flatten();
        let is_free = |index: &usize| {
            columns.get(*index).is_some_and(|stats| stats.is_filled)
                && !taken.clone().chain(&label).any(|used| used == index)
        };
        let implied = if self.has_names() {
            ["start", "end"].map(|name| self.find(name).filter(is_free))
        } else {
            [2, 3].map(|index| Some(index).filter(is_free))
        };
        // Half a range counts only where a key says so.
        let is_known =
            |key: &ColumnChoice, implied: Option<usize>| *key != ColumnChoice::Implied || implied.is_some();
        let implied = implied.map(|column| {
            column.filter(|_| is_known(&config.start, implied[0]) && is_known(&config.end, implied[1]))
        });
        let choose = |key: &ColumnChoice, implied: Option<usize>| match key {
            ColumnChoice::Implied => Ok(implied),
            ColumnChoice::Named(name) => self.column(name).map(Some),
            ColumnChoice::None => Ok(None),
        };
        self.range = [choose(&config.start, implied[0])?, choose(&config.end, implied[1])?];
        Ok(())
    }

    /// Sets `label`, `implied_label` and `unused`.
    fn choose_label(&mut self, columns: &[ColumnStats], config: &ListConfig) -> Result<()> {
        let in_tensor = |index: usize| self.tensors.iter().any(|tensor| tensor.contains(&index));
        // pandas writes its index as a first column without a name.
        let is_index = |index: usize| index == 0 && self.table.header.first().is_some_and(String::is_empty);
        let is_unused = |&index: &usize| {
            let is_used = [&self.paths, &self.fields].iter().any(|used| used.contains(&index))
                || self.range.contains(&Some(index));
            columns[index].is_filled && !is_used && !in_tensor(index) && !is_index(index)
        };
        let mut unused = Vec::from_iter((0..columns.len()).filter(is_unused));
        let implied = if self.has_names() {
            let is_measure = |index: usize| {
                in_tensor(index) && columns.get(index).is_some_and(|stats| stats.has_fractions)
            };
            let is_list = |index: usize| {
                let mut tensors = config.tensors.iter().zip(&self.tensors);
                tensors
                    .any(|((tensor, _), from)| *from == [index] && (!tensor.is_fixed() || tensor.width() > 1))
            };
            LABEL_NAMES
                .iter()
                .filter_map(|name| self.find(name))
                .find(|&index| !is_measure(index) && !is_list(index))
        } else {
            unused.iter().find(|&&index| index > self.paths[0]).or(unused.last()).copied()
        };
        // The column of a condition may hold the labels too, but need not.
        unused.retain(|index| !self.conditions.contains(index));
        // With captions or multi-hot labels, a list needs no label.
        let has_other_targets =
            !config.fields.is_empty() || config.tensors.iter().any(|(tensor, _)| !tensor.is_fixed());
        let label = match (&config.label, implied) {
            (ColumnChoice::None, _) => None,
            (ColumnChoice::Named(name), _) => Some(self.column(name)?),
            (ColumnChoice::Implied, Some(index)) if self.has_names() => {
                Some(self.column(&self.column_title(index))?)
            }
            (ColumnChoice::Implied, Some(index)) => {
                let (line, first) = &self.table.first_row;
                if let Some(cell) = first.get(index).filter(|cell| self.is_media(cell)) {
                    return Err(error_at(
                        &self.name,
                        *line,
                        format_args!("`{cell}` is a second path, and no label"),
                    )
                    .with_help("set `label = false`; to read both files, make a `zip` of two lists"));
                }
                Some(index)
            }
            (ColumnChoice::Implied, None) if unused.is_empty() || has_other_targets => None,
            (ColumnChoice::Implied, None) => {
                let name = &self.name;
                let unused = self.quoted_titles(&unused);
                return Err(error!(
                    Source,
                    "cannot tell which column of {name} holds the labels, if any: {unused}"
                )
                .with_help("in the source, set `label = \"NAME\"` to that column, or `label = false`"));
            }
        };
        // Without a header, `label = false` accounts for the column that would have been the label.
        let accounted = label.or(implied.filter(|_| !self.has_names()));
        unused.retain(|&index| Some(index) != accounted);
        self.label = label;
        self.implied_label = implied;
        self.unused = unused;
        Ok(())
    }

    /// Refuses a list of videos whose unused columns may be a start and an end. Such columns as Kinetics' `time_start`
    /// may count in the file, or in a longer one from which it was cut.
    fn refuse_other_ranges(&self, config: &ListConfig) -> Result<()> {
        let with_word = |words: &[&str]| {
            let has_word = |index: &usize| {
                self.column_title(*index)
                    .split('_')
                    .any(|part| words.iter().any(|word| part.starts_with(word)))
            };
            self.unused.iter().copied().find(has_word)
        };
        let unnamed = |key: &ColumnChoice, column: Option<usize>, words: &[&str]| {
            with_word(words).filter(|_| *key == ColumnChoice::Implied && column.is_none())
        };
        let others = [
            unnamed(&config.start, self.range[0], &["start", "begin"]),
            unnamed(&config.end, self.range[1], &["end", "stop", "duration"]),
        ];
        let (Some(start), Some(end)) = (self.range[0].or(others[0]), self.range[1].or(others[1])) else {
            return Ok(());
        };
        if others == [None; 2] || !self.filter.is_for_videos() {
            return Ok(());
        }
        let (name, columns) = (&self.name, self.quoted_titles(&[start, end]));
        let [start, end] = [start, end].map(|column| self.column_title(column));
        Err(error!(Source, "cannot tell whether the columns {columns} of the list {name} are a range of each video").with_help(
            format_args!(
                "to cut them there, set `start = \"{start}\"` and `end = \"{end}\"` in the source, both in seconds from the first \
                 frame and neither a duration; if the videos are cut already, set both to false"
            ),
        ))
    }

    /// In a list without a header, refuses a row that is ambiguous or fills an unused column: nothing there says that a
    /// column may be ignored.
    pub fn check_row(&self, line: usize, row: &StringRecord) -> Result<()> {
        if self.has_names() {
            return Ok(());
        }
        let word =
            |index: usize| row.get(index).filter(|cell| parse_number(cell).is_none() && !self.is_media(cell));
        if let (Separator::Spaces { .. }, Some(index)) = (self.table.separator, self.label)
            && let (Some(first), Some(second)) = (word(index), word(index + 1))
        {
            let message = format!("`{first} {second}` may be one label or two columns");
            return Err(error_at(&self.name, line, message)
                .with_help("part the columns with commas or tabs, or name them in a header"));
        }
        if self.unused.iter().all(|&index| row.get(index).is_none_or(str::is_empty)) {
            return Ok(());
        }
        let columns = self.quoted_titles(&self.unused);
        let cells = Vec::from_iter(row).join(" ");
        let message = format!("the list has no header, and nothing uses its column(s) {columns}: `{cells}`");
        let ranges = if self.filter.is_for_videos() {
            "; ranges need a start in the third column and an end in the fourth"
        } else {
            ""
        };
        Err(error_at(&self.name, line, message).with_help(format_args!(
            "name them in `source.tensors`, remove them, or add a header that names every column{ranges}"
        )))
    }

    /// The notes on which columns were chosen, and the advice for checkpoints of an earlier release.
    pub fn report(&self) -> ListingReport {
        let mut report = ListingReport::default();
        let path = self.quoted_titles(&self.paths);
        let label = self.label.map(|index| self.quoted_titles(&[index]));
        let labels = label.map_or("no labels".into(), |label| format!("labels from the column {label}"));
        let mut note = format!("paths from the column {path}, {labels}");
        if self.range != [None; 2] {
            note += &format!(
                ", ranges from {}",
                self.quoted_titles(&Vec::from_iter(self.range.into_iter().flatten()))
            );
        }
        if !self.unused.is_empty() {
            note += &format!("; not used: {}", self.quoted_titles(&self.unused));
        }
        report.notes.push(note);
        if self.table.title_rows > 0 {
            report
                .notes
                .push(format!("{} line(s) above the table are taken for a title", self.table.title_rows));
        }
        let guess = self.implied_label.or(self.unused.first().copied().filter(|_| self.label.is_none()));
        if let Some(index) = guess.filter(|&index| Some(index) != self.label) {
            let name = &self.name;
            let column = self.column_title(index);
            let advice = format!(
                "it took the labels of {name} from the column `{column}`: set `label = \"{column}\"`"
            );
            report.upgrades.push(UpgradeAdvice { subject: UpgradeSubject::Labels, advice });
        }
        report
    }
}
