//! Finds the classes of a list's multi-hot tensors.

use super::ListConfig;
use super::layout::ColumnLayout;
use super::table::ListTable;
use super::text::ListFile;
use crate::base::error::Result;
use crate::data::field::{FieldForm, NumberField};
use crate::source::side_fields::FoundClasses;

/// The list's tensors. One whose classes are not given gets those that any row names, also one that is left out.
pub fn with_classes(
    file: &mut ListFile,
    table: &ListTable,
    layout: &ColumnLayout,
    config: &ListConfig,
) -> Result<Vec<NumberField>> {
    let complete = |((tensor, _), columns): (&(NumberField, _), &Vec<usize>)| {
        let (FieldForm::MultiHot(multi_hot), 0) = (&tensor.form, tensor.width()) else {
            return Ok(tensor.clone());
        };
        let mut found = FoundClasses::default();
        table.for_each_row(file, &config.files.filter, |_, cells| {
            multi_hot.names(cells.get(columns[0]).unwrap_or_default()).for_each(|name| found.add(name));
            Ok(())
        })?;
        found.complete(tensor, &multi_hot.separator)
    };
    config.tensors.iter().zip(&layout.tensors).map(complete).collect()
}
