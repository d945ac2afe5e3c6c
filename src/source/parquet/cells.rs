//! Finds a file's columns by name, and reads their cells.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{ConvertedType, LogicalType, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::schema::types::ColumnDescriptor;

use super::file::{FileBytes, ParquetFile, parsing};
use super::pages::CheckedPages;
use crate::base::error::{ErrorKind, Result, error};
use crate::data::field::ParsedNumber::{Real, Whole};
use crate::source::archive::listed;
use crate::source::datum::Datum;

/// A cell, or `None` for a null.
pub type Cell = Option<Datum>;

/// A column's name as users write it: the parts of a struct after dots, and without the levels that make a list.
fn name_of(column: &ColumnDescriptor) -> String {
    let mut parts = column.path().parts().iter().map(String::as_str);
    let mut kept = Vec::from_iter(parts.next());
    while let Some(part) = parts.next() {
        if column.max_rep_level() > 0 && ["list", "bag", "array"].contains(&part) {
            parts.next();
        } else {
            kept.push(part);
        }
    }
    kept.join(".")
}

impl ParquetFile {
    pub fn column_names(&self) -> Vec<String> {
        self.metadata.file_metadata().schema_descr().columns().iter().map(|column| name_of(column)).collect()
    }

    /// The column with this name, in any letter case if none has it exactly.
    pub fn find_column(&self, name: &str) -> Option<usize> {
        let names = self.column_names();
        names
            .iter()
            .position(|other| other == name)
            .or_else(|| names.iter().position(|other| other.eq_ignore_ascii_case(name)))
    }

    /// As [`Self::find_column`], for one that the source's `key` needs.
    pub fn require_column(&self, name: &str, key: &str) -> Result<usize> {
        let path = self.shard.display_path();
        let column = self.find_column(name).ok_or_else(|| {
            error!(Spec, "{path} has no column `{name}`").with_help(format_args!(
                "set `source.{key}` to one of {}",
                listed(self.column_names().iter().map(String::as_str))
            ))
        })?;
        let descriptor = self.descriptor(column);
        if descriptor.converted_type() == ConvertedType::DECIMAL || descriptor.physical_type() == Type::INT96
        {
            return Err(error!(
                Spec,
                "the column `{name}` of {path} has decimals or times of 96 bits, which cannot be read"
            )
            .with_help("write it as floats or as whole numbers"));
        }
        Ok(column)
    }

    pub fn descriptor(&self, column: usize) -> Arc<ColumnDescriptor> {
        self.metadata.file_metadata().schema_descr().column(column)
    }

    /// Whether a column has text, and not bytes or numbers.
    pub fn has_text(&self, column: usize) -> bool {
        matches!(self.descriptor(column).converted_type(), ConvertedType::UTF8 | ConvertedType::ENUM)
    }

    /// The cells of some `rows` of a row group. Damage is an error of the kind `Sample`.
    pub fn cells(
        &self,
        bytes: &FileBytes,
        group: usize,
        column: usize,
        rows: Range<usize>,
    ) -> Result<Vec<Cell>> {
        let descriptor = self.descriptor(column);
        let number = |number| Datum::Numbers(vec![number]);
        let is_unsigned =
            matches!(descriptor.converted_type(), ConvertedType::UINT_32 | ConvertedType::UINT_64);
        let is_half = descriptor.logical_type_ref() == Some(&LogicalType::Float16);
        let cells = parsing(|| {
            let metadata = self.metadata.row_group(group);
            let pages = CheckedPages::new(bytes, metadata.column(column), metadata.num_rows() as usize)?;
            let is_optional =
                self.metadata.file_metadata().schema_descr().get_column_root(column).is_optional();
            let empty_level = match descriptor.max_rep_level() {
                1 => descriptor.repeated_ancestor_def_level() - 1,
                _ => is_optional.into(),
            };
            let range = CellRange { descriptor: &descriptor, rows, empty_level };
            match get_column_reader(descriptor.clone(), Box::new(pages)) {
                ColumnReader::BoolColumnReader(reader) => {
                    range.read(reader, |flag| number(Whole(flag.into())))
                }
                ColumnReader::Int32ColumnReader(reader) if is_unsigned => {
                    range.read(reader, |whole| number(Whole((whole as u32).into())))
                }
                ColumnReader::Int64ColumnReader(reader) if is_unsigned => {
                    range.read(reader, |whole| number(Whole((whole as u64).into())))
                }
                ColumnReader::Int32ColumnReader(reader) => {
                    range.read(reader, |whole| number(Whole(whole.into())))
                }
                ColumnReader::Int64ColumnReader(reader) => {
                    range.read(reader, |whole| number(Whole(whole.into())))
                }
                ColumnReader::FloatColumnReader(reader) => {
                    range.read(reader, |real| number(Real(real.into())))
                }
                ColumnReader::DoubleColumnReader(reader) => range.read(reader, |real| number(Real(real))),
                ColumnReader::FixedLenByteArrayColumnReader(reader) if is_half => range
                    .read(reader, |half| {
                        number(Real(half::f16::from_le_bytes([half.data()[0], half.data()[1]]).into()))
                    }),
                ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                    range.read(reader, |bytes| Datum::Bytes(Bytes::from_owner(bytes)))
                }
                ColumnReader::ByteArrayColumnReader(reader) => {
                    range.read(reader, |bytes| Datum::Bytes(Bytes::from_owner(bytes)))
                }
                ColumnReader::Int96ColumnReader(_) => Err(ParquetError::NYI("times of 96 bits".into())),
            }
        });
        cells.map_err(|cause| bytes.outage.get().cloned().unwrap_or(cause)).map_err(|cause| {
            match cause.kind() {
                ErrorKind::Sample => {
                    let (name, path) = (name_of(&descriptor), self.shard.display_path());
                    error!(
                        Sample,
                        "the column `{name}` is damaged in row group {group} of {path}: {}",
                        cause.message()
                    )
                    .with_help("download or write the file again")
                }
                _ => cause,
            }
        })
    }
}

/// Some rows of one column of a row group.
struct CellRange<'a> {
    descriptor: &'a ColumnDescriptor,
    rows: Range<usize>,
    /// The level of definition of a row whose list is empty. One whose list is null has a lower one.
    empty_level: i16,
}

impl CellRange<'_> {
    fn read<T: DataType>(
        &self,
        mut reader: ColumnReaderImpl<T>,
        datum: impl Fn(T::T) -> Datum,
    ) -> Result<Vec<Cell>, ParquetError> {
        let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
        let skipped = reader.skip_records(self.rows.start)?;
        let (read, _, levels) = reader.read_records(
            self.rows.len(),
            Some(&mut definitions),
            Some(&mut repetitions),
            &mut values,
        )?;
        if skipped + read != self.rows.end {
            return Err(ParquetError::EOF("it has too few rows".into()));
        }
        let full = self.descriptor.max_def_level();
        let definition = |level: usize| definitions.get(level).copied().unwrap_or(full);
        let mut values = values.into_iter().map(datum);
        let mut item = |level: usize| (definition(level) == full).then(|| values.next()).flatten();
        if self.descriptor.max_rep_level() == 0 {
            return Ok((0..levels).map(item).collect());
        }
        // A level below that of the innermost list stands for a list that is empty or null, and is no item.
        let mut lists: Vec<Option<Vec<Cell>>> = Vec::with_capacity(read);
        for (level, &repetition) in repetitions.iter().enumerate() {
            if repetition == 0 {
                lists.push((definition(level) >= self.empty_level).then(Vec::new));
            }
            if let Some(Some(items)) = lists.last_mut()
                && definition(level) >= self.descriptor.repeated_ancestor_def_level()
            {
                items.push(item(level));
            }
        }
        if lists.len() != read {
            return Err(ParquetError::General("its lists do not match its rows".into()));
        }
        Ok(lists.into_iter().map(|items| items.map(joined)).collect())
    }
}

/// The items of a list as one datum.
fn joined(items: Vec<Cell>) -> Datum {
    let number = |item: &Cell| match item {
        Some(Datum::Numbers(numbers)) => numbers.first().copied(),
        _ => None,
    };
    if let Some(numbers) = items.iter().map(number).collect() {
        return Datum::Numbers(numbers);
    }
    let json = |item: Cell| item.map(|datum| String::from_utf8_lossy(&datum.into_bytes()).into_owned());
    Datum::List(serde_json::Value::from_iter(items.into_iter().map(json)).to_string())
}

/// A cell as text, which is empty for a null.
pub fn text_of(cell: &Cell) -> String {
    cell.clone().map_or(String::new(), |datum| String::from_utf8_lossy(&datum.into_bytes()).into_owned())
}
