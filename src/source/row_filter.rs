//! The key `where`, which keeps some rows of a table.

use std::collections::BTreeSet;

use crate::base::error::{Result, error};
use crate::data::field::ParsedNumber;
use crate::tree::TreeNode;

/// An error lists no more of a column's values than this.
const MAX_LISTED: usize = 12;

/// A row is kept if it meets every condition.
#[derive(Clone, Default)]
pub struct RowFilter {
    pub conditions: Vec<Condition>,
}

/// A column, and the values that it may have.
#[derive(Clone)]
pub struct Condition {
    pub column: String,
    /// Each value as text, and as the number that it stands for, if any.
    values: Vec<(String, Option<Number>)>,
    /// Whether some row has had each of `values`.
    is_found: Vec<bool>,
    /// The first few different cells.
    seen: BTreeSet<String>,
}

/// A number in a form that can be compared. `1`, `1.0` and `true` are the same.
#[derive(Clone, Copy, PartialEq)]
enum Number {
    Whole(i128),
    Real(f64),
}

fn number(text: &str) -> Option<Number> {
    let flag = ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word));
    Some(match flag.map(|flag| ParsedNumber::Whole(flag as i128)).or_else(|| ParsedNumber::parse(text))? {
        ParsedNumber::Whole(whole) => Number::Whole(whole),
        ParsedNumber::Real(real) => Number::Real(real),
    })
}

impl RowFilter {
    /// Reads a source's `where`.
    pub fn read(source: &TreeNode) -> Result<Self> {
        let value = |node: &TreeNode| match node.value {
            serde_json::Value::String(text) => Ok((text.trim().to_owned(), None)),
            plain if plain.is_number() || plain.is_boolean() => {
                Ok((plain.to_string(), number(&plain.to_string())))
            }
            _ => Err(node.expected("text, a number, true or false")),
        };
        let condition = |node: &TreeNode| {
            let values = node.items().iter().map(value).collect::<Result<Vec<_>>>()?;
            if values.is_empty() {
                return Err(node.expected("at least one value"));
            }
            Ok(Condition {
                column: node.key().into(),
                is_found: vec![false; values.len()],
                values,
                seen: BTreeSet::new(),
            })
        };
        let conditions = source.read("where", |all| all.entries()?.iter().map(condition).collect())?;
        Ok(Self { conditions: conditions.unwrap_or_default() })
    }

    /// Whether a row is kept. `cell` gives its cell in the column of the condition with some number.
    pub fn keeps<T: AsRef<str>>(&mut self, cell: impl Fn(usize) -> T) -> bool {
        let conditions = self.conditions.iter_mut().enumerate();
        // Every condition sees the row, so that each knows which of its values occur.
        conditions.fold(true, |is_kept, (index, condition)| condition.is_met(cell(index).as_ref()) & is_kept)
    }

    /// After all rows, refuses a value that none of them had, which is likely a mistake. `table` names them.
    pub fn check_found(&self, table: &str, kept: usize) -> Result<()> {
        for Condition { column, values, is_found, seen } in &self.conditions {
            let Some(absent) = is_found.iter().position(|is_found| !is_found) else { continue };
            let listed = Vec::from_iter(seen.iter().take(MAX_LISTED).map(String::as_str)).join("`, `");
            let more = if seen.len() > MAX_LISTED { " and more" } else { "" };
            return Err(error!(
                Spec,
                "no row of {table} has `{}` in the column `{column}`", values[absent].0
            )
            .with_help(format_args!("correct `source.where`; the column has `{listed}`{more}")));
        }
        if kept == 0 && !self.conditions.is_empty() {
            return Err(
                error!(Spec, "no row of {table} meets all of `source.where`").with_help("remove a condition")
            );
        }
        Ok(())
    }
}

impl Condition {
    fn is_met(&mut self, cell: &str) -> bool {
        let cell = cell.trim();
        if self.seen.len() <= MAX_LISTED {
            self.seen.insert(cell.chars().take(40).collect());
        }
        let cell_number = number(cell);
        let mut is_met = false;
        for ((text, number), is_found) in self.values.iter().zip(&mut self.is_found) {
            let is_equal = cell.eq_ignore_ascii_case(text) || number.is_some() && *number == cell_number;
            *is_found |= is_equal;
            is_met |= is_equal;
        }
        is_met
    }
}
