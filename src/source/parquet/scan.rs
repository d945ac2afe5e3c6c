//! Reads the small columns of all files before the run, where classes, `where` or `split` need them.

use std::collections::BTreeSet;

use super::cells::{Cell, text_of};
use super::file::FileBytes;
use super::{RowGroup, Table};
use crate::base::error::{Error, ErrorKind, Result, error};
use crate::data::field::{FieldForm, ParsedNumber};
use crate::source::archive::channel;
use crate::source::archive::shard::CONCURRENT_REQUESTS;
use crate::source::classes::check_same_order;
use crate::source::datum::Datum;
use crate::source::side_fields::FoundClasses;

/// The most classes that a column of text may have.
const MAX_CLASSES: usize = 1 << 20;

impl Table {
    /// Gives `visit` the cells of some columns, for one row group after another.
    fn scan(
        &self,
        names: &[&str],
        mut visit: impl FnMut(&RowGroup, Vec<Vec<Cell>>) -> Result<()>,
    ) -> Result<()> {
        let read = |group: &RowGroup| {
            let file = &self.files[group.file];
            let columns =
                names.iter().map(|name| file.require_column(name, "where")).collect::<Result<Vec<_>>>()?;
            let bytes = FileBytes::fetch(
                file.clone(),
                columns.iter().map(|&column| file.chunk(group.index, column)).collect(),
                &self.buffers,
            )?;
            columns.iter().map(|&column| file.cells(&bytes, group.index, column, 0..group.rows)).collect()
        };
        let ends_run = |cause: Error| match cause.kind() {
            ErrorKind::Sample => {
                error!(Source, "{}", cause.message()).with_help(cause.help().unwrap_or_default())
            }
            _ => cause,
        };
        for groups in self.groups.chunks(CONCURRENT_REQUESTS * 2) {
            let cells = channel::map(groups, self.threads, read).map_err(ends_run)?;
            groups.iter().zip(cells).try_for_each(|(group, cells)| visit(group, cells))?;
        }
        Ok(())
    }

    /// The names in a column of text, sorted. Empty if all are numbers.
    pub(super) fn find_classes(&self, column: &str) -> Result<Vec<String>> {
        let mut names = BTreeSet::new();
        self.scan(&[column], |_, cells| {
            names.extend(
                cells[0].iter().map(|cell| text_of(cell).trim().to_owned()).filter(|name| !name.is_empty()),
            );
            if names.len() > MAX_CLASSES {
                return Err(error!(
                    Source,
                    "the column `{column}` has more than {MAX_CLASSES} different labels"
                )
                .with_help("set `source.label` to another column, or to false"));
            }
            Ok(())
        })?;
        let has_numbers =
            names.iter().all(|name| matches!(ParsedNumber::parse(name), Some(ParsedNumber::Whole(_))));
        Ok(names.into_iter().filter(|_| !has_numbers).collect())
    }

    /// Gives each multi-hot tensor that has no classes those of the metadata, or else those in its cells.
    pub(super) fn complete_tensors(&mut self) -> Result<()> {
        for number in 0..self.layout.side.tensors.len() {
            let (tensor, from) = &self.layout.side.tensors[number];
            let FieldForm::MultiHot(multi_hot) = &tensor.form else { continue };
            let noted = super::columns::noted_classes(&self.files, &from.name)?;
            if tensor.width() > 0 {
                check_same_order(&multi_hot.classes, &noted.unwrap_or_default())?;
                continue;
            }
            if let Some(noted) = noted {
                self.layout.side.tensors[number].0 = tensor.clone().with_classes(&multi_hot.separator, noted);
                continue;
            }
            let mut found = FoundClasses::default();
            self.scan(&[&from.name], |_, cells| {
                for cell in &cells[0] {
                    match cell {
                        Some(Datum::List(list)) => serde_json::from_str::<Vec<String>>(list)
                            .iter()
                            .flatten()
                            .for_each(|name| found.add(name)),
                        _ => multi_hot.names(&text_of(cell)).for_each(|name| found.add(name)),
                    }
                }
                Ok(())
            })?;
            self.layout.side.tensors[number].0 = found.complete(tensor, &multi_hot.separator)?;
        }
        Ok(())
    }

    /// Leaves out the rows that `where` and `split` do not keep. Gives the notes on that.
    pub(super) fn select_rows(&mut self) -> Result<Vec<String>> {
        let config = &self.config;
        if config.filter.conditions.is_empty() && config.split.is_none() {
            return Ok(Vec::new());
        }
        let mut names =
            Vec::from_iter(config.filter.conditions.iter().map(|condition| condition.column.as_str()));
        let label = config.split.and(self.names.label.as_deref());
        // Rows that name one file stay on one side.
        let path = config.split.and(self.names.path.as_deref()).filter(|_| self.names.bytes.is_none());
        let conditions = names.len();
        names.extend(label.into_iter().chain(path));

        let mut filter = config.filter.clone();
        let mut kept = Vec::new();
        let mut ranks = Vec::new();
        self.scan(&names, |group, cells| {
            let rows = Vec::from_iter(
                (0..group.rows).filter(|&row| filter.keeps(|condition| text_of(&cells[condition][row]))),
            );
            for (split, &row) in
                config.split.iter().flat_map(|split| rows.iter().map(move |row| (split, row)))
            {
                let key =
                    path.map_or_else(|| self.key(group, row), |_| text_of(&cells[names.len() - 1][row]));
                // A row whose label cannot be read fails in the part that it comes to.
                let label = label.and_then(|_| {
                    self.layout.find_label(|_| Ok(cells[conditions][row].clone())).ok().flatten()
                });
                ranks.push((split.rank(&key), label.unwrap_or(-1)));
            }
            kept.push(Vec::from_iter(rows.into_iter().map(|row| row as u32)));
            Ok(())
        })?;
        let count = |kept: &[Vec<u32>]| kept.iter().map(Vec::len).sum();
        filter.check_found(&config.to_string(), count(&kept))?;
        let mut notes = Vec::new();
        if let Some(split) = &config.split {
            let mut is_kept = split.choose(&ranks)?.into_iter();
            kept.iter_mut().for_each(|rows| rows.retain(|_| is_kept.next() == Some(true)));
            notes.push(split.note(count(&kept), ranks.len()));
        }
        for (group, rows) in self.groups.iter_mut().zip(kept) {
            group.kept = Some(rows);
        }
        Ok(notes)
    }
}
