//! The text that a description came from, so that an error can show its line.

use std::fmt::Display;

use serde_json::Value;
use toml::de::{DeTable, DeValue};

use crate::error::{Error, Result, error};
use crate::source::remote::redact;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Toml,
    Json,
}

pub struct Origin {
    name: String,
    text: String,
    syntax: Syntax,
    /// The description as parsed, before any setting was overridden.
    pub tree: Value,
}

/// The child of a table or list.
pub fn child<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?))
}

impl Origin {
    pub fn parse(name: String, text: &str, syntax: Syntax) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').to_owned();
        let mut origin = Self { name, text, syntax, tree: Value::Null };
        origin.tree = match syntax {
            Syntax::Toml => toml::from_str(&origin.text).map_err(|cause| {
                let line = origin.line_of(cause.span().map_or(0, |span| span.start));
                origin.error_at(line, format_args!("not valid TOML: {}", cause.message().trim()))
            }),
            Syntax::Json => serde_json::from_str(&origin.text)
                .map_err(|cause| origin.error_at(cause.line(), format_args!("not valid JSON: {cause}"))),
        }?;
        Ok(origin)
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

    fn error_at(&self, line: usize, message: impl Display) -> Error {
        let text = self.text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        let lowered = text.to_lowercase();
        // Cameras also take passwords in the path of a URL.
        if ["password", "token", "secret", "rtsp", "rtmp", "srt:", "pwd"]
            .iter()
            .any(|word| lowered.contains(word))
        {
            return error!(Spec, "{message}\n  at {}:{line}", self.name);
        }
        let text: String = redact(text).chars().take(160).collect();
        error!(Spec, "{message}\n  at {}:{line}\n  {line} | {text}", self.name)
    }

    fn line_of(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    fn offset_of(&self, path: &[String]) -> Option<usize> {
        let (last, parents) = path.split_last()?;
        if self.syntax == Syntax::Json {
            return self.json_offset(path);
        }
        let root = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
        fn step<'a, 'i>(value: &'a DeValue<'i>, key: &str) -> Option<&'a toml::Spanned<DeValue<'i>>> {
            value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?))
        }
        let parent = parents.iter().try_fold(&root, |value, key| Some(step(value, key)?.get_ref()))?;
        Some(step(parent, last)?.span().start)
    }

    /// A raw value borrows its own text, which gives its place away.
    fn json_offset(&self, path: &[String]) -> Option<usize> {
        type Raw<'a> = &'a serde_json::value::RawValue;
        let found = path.iter().try_fold(self.text.as_str(), |text, key| {
            let table = serde_json::from_str::<std::collections::HashMap<String, Raw>>(text);
            let in_list =
                || serde_json::from_str::<Vec<Raw>>(text).ok()?.get(key.parse::<usize>().ok()?).copied();
            Some(table.map_or_else(|_| in_list(), |table| table.get(key).copied())?.get())
        })?;
        Some(found.as_ptr().addr() - self.text.as_ptr().addr())
    }
}
