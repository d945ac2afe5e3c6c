//! The text that a description came from, so that an error can show its line.

use std::fmt::Display;

use serde_json::Value;
use toml::de::{DeTable, DeValue};

use super::secrets::may_quote;
use crate::base::error::{Error, Result, error};
use crate::base::text::printable;

/// The language that a description is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Toml,
    Json,
}

/// A description's text, and the tree that was parsed from it.
pub struct Origin {
    /// What messages call the text, such as its file's path.
    name: String,
    text: String,
    syntax: Syntax,
    /// The description as it is written, with its variables.
    written: Value,
    /// The description once its variables are substituted, before any setting was overridden.
    pub tree: Value,
}

/// The child of a table or list.
pub fn child<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?))
}

impl Origin {
    pub fn parse(name: String, text: &str, syntax: Syntax) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').to_owned();
        let mut origin = Self { name, text, syntax, written: Value::Null, tree: Value::Null };
        origin.tree = match syntax {
            Syntax::Toml => toml::from_str(&origin.text).map_err(|cause| {
                let line = origin.line_of(cause.span().map_or(0, |span| span.start));
                origin.error_at(line, format_args!("not valid TOML: {}", cause.message().trim()))
            }),
            Syntax::Json => serde_json::from_str(&origin.text)
                .map_err(|cause| origin.error_at(cause.line(), format_args!("not valid JSON: {cause}"))),
        }?;
        origin.written = origin.tree.clone();
        Ok(origin)
    }

    /// `value`, which is at `path`, with the variables back in place of what they hold, which may be a secret.
    pub fn with_variables(&self, path: &[String], value: &Value) -> Value {
        fn restore(value: &Value, substituted: &Value, written: &Value) -> Value {
            match value {
                Value::String(_) if value == substituted => written.clone(),
                Value::Array(items) => items
                    .iter()
                    .enumerate()
                    .map(|(index, item)| restore(item, &substituted[index], &written[index]))
                    .collect(),
                Value::Object(table) => table
                    .iter()
                    .map(|(key, item)| (key, restore(item, &substituted[key], &written[key])))
                    .collect(),
                other => other.clone(),
            }
        }
        let find = |tree| path.iter().try_fold(tree, |value, key| child(value, key)).unwrap_or(&Value::Null);
        restore(value, find(&self.tree), find(&self.written))
    }

    /// An error about `value`, at `path`. It shows the line if that is where the value came from.
    pub fn error(&self, path: &[String], value: &Value, message: impl Display) -> Error {
        let written = path.iter().try_fold(&self.tree, |value, key| child(value, key));
        let unchanged = written.is_some_and(|written| written == value || written.is_object());
        match self.offset_of(path).filter(|_| unchanged) {
            Some(offset) => self.error_at(self.line_of(offset), message),
            None if path.is_empty() => error!(Spec, "{}: {message}", self.name),
            None => error!(Spec, "{message}"),
        }
    }

    /// An error that names a line, and quotes it unless it may hold a secret.
    fn error_at(&self, line: usize, message: impl Display) -> Error {
        let text = self.text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        if !may_quote(text) {
            return error!(Spec, "{message}\n  at {}:{line}", self.name);
        }
        let text: String = printable(&text.replace('\t', " ")).chars().take(160).collect();
        error!(Spec, "{message}\n  at {}:{line}\n  {line} | {text}", self.name)
    }

    /// The number, from 1, of the line that has a byte offset.
    fn line_of(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    /// The byte offset in the text of the value at `path`.
    fn offset_of(&self, path: &[String]) -> Option<usize> {
        let (last, parents) = path.split_last()?;
        if self.syntax == Syntax::Json {
            return self.json_offset(path);
        }
        let root = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
        fn toml_child<'a, 'i>(value: &'a DeValue<'i>, key: &str) -> Option<&'a toml::Spanned<DeValue<'i>>> {
            value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?))
        }
        let parent = parents.iter().try_fold(&root, |value, key| Some(toml_child(value, key)?.get_ref()))?;
        Some(toml_child(parent, last)?.span().start)
    }

    /// The byte offset of the value at `path` in JSON text. A raw value borrows from the text, so its address gives the
    /// offset.
    fn json_offset(&self, path: &[String]) -> Option<usize> {
        type Raw<'a> = &'a serde_json::value::RawValue;
        let value_text = path.iter().try_fold(self.text.as_str(), |text, key| {
            let table = serde_json::from_str::<std::collections::HashMap<String, Raw>>(text);
            let in_list =
                || serde_json::from_str::<Vec<Raw>>(text).ok()?.get(key.parse::<usize>().ok()?).copied();
            Some(table.map_or_else(|_| in_list(), |table| table.get(key).copied())?.get())
        })?;
        Some(value_text.as_ptr().addr() - self.text.as_ptr().addr())
    }
}
