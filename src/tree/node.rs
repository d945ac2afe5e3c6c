//! Typed reading of a description's tree, with errors that name the key, the line and the fix.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytesize::ByteSize;
use serde_json::Value;

use super::origin::{Origin, child};
use super::secrets::{self, SecretKeys};
use crate::base::error::{Error, Result, error};
use crate::base::format::Keyword;
use crate::ops::Domain;

/// A value of a description, with the path of keys that leads to it.
#[derive(Clone)]
pub struct TreeNode<'a> {
    pub value: &'a Value,
    path: Vec<String>,
    /// The text that the description came from, if any.
    origin: Option<&'a Origin>,
    secret_keys: SecretKeys,
}

/// Advice for a name that is none of `known`.
pub fn suggest(name: &str, known: &[&str]) -> String {
    let name = name.to_lowercase();
    let scored = known.iter().map(|&candidate| {
        let edits = strsim::normalized_damerau_levenshtein(&name, candidate);
        (edits.max(strsim::jaro_winkler(&name, candidate) - 0.2), candidate)
    });
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, nearest)) if score >= 0.5 => format!("did you mean `{nearest}`?"),
        _ => format!("use one of `{}`", known.join("`, `")),
    }
}

impl<'a> TreeNode<'a> {
    pub fn root(value: &'a Value, origin: Option<&'a Origin>) -> Self {
        Self { value, path: Vec::new(), origin, secret_keys: |_| &[] }
    }

    /// Keeps the values of these keys, in any table below this node, out of errors.
    pub fn hiding(self, secret_keys: SecretKeys) -> Self {
        Self { secret_keys, ..self }
    }

    /// The node's key in its table, or its index in its list. Empty for the root.
    pub fn key(&self) -> &str {
        self.path.last().map_or("", String::as_str)
    }

    /// What messages call the node.
    fn name(&self) -> String {
        if self.path.is_empty() { "the pipeline".into() } else { format!("`{}`", self.path.join(".")) }
    }

    /// An error about this node, which shows its line where that is known.
    pub fn error(&self, message: impl Display) -> Error {
        match self.origin {
            Some(origin) => origin.error(&self.path, self.value, message),
            None => error!(Spec, "{message}"),
        }
    }

    /// Turns an error from a later check into one about this node.
    pub fn locate_error(&self, cause: Error) -> Error {
        let error = self.error(format_args!("{}: {}", self.name(), cause.message())).with_source_of(&cause);
        match cause.help() {
            Some(help) => error.with_help(help),
            None => error,
        }
    }

    /// The value as an error may show it.
    fn redacted(&self) -> Value {
        let value =
            self.origin.map_or(self.value.clone(), |origin| origin.with_variables(&self.path, self.value));
        secrets::shown(&self.path, &value, self.secret_keys)
    }

    /// The error for a value that should be `what`, and is not.
    pub fn expected(&self, what: impl Display) -> Error {
        let found = match self.value {
            Value::Null => "null or not finite".into(),
            Value::Object(_) => "a table".into(),
            _ => self.redacted().to_string().chars().take(60).collect::<String>(),
        };
        self.error(format_args!("{} must be {what}, but is {found}", self.name()))
    }

    /// The child of a table by its key, or of a list by its index.
    pub fn get(&self, key: &str) -> Option<Self> {
        let path = || self.path.iter().cloned().chain([key.to_owned()]).collect();
        child(self.value, key).map(|value| Self { value, path: path(), ..*self })
    }

    /// The child `key`, or an error with `help` if there is none.
    pub fn require(&self, key: &str, help: impl Display) -> Result<Self> {
        self.get(key).ok_or_else(|| self.error(format_args!("{} needs `{key}`", self.name())).with_help(help))
    }

    /// Reads the child `key` where there is one.
    pub fn read<T>(&self, key: &str, read: impl FnOnce(&Self) -> Result<T>) -> Result<Option<T>> {
        self.get(key).as_ref().map(read).transpose()
    }

    /// The children of a table.
    pub fn entries(&self) -> Result<Vec<Self>> {
        let table = self.value.as_object().ok_or_else(|| self.expected("a table"))?;
        Ok(table.keys().filter_map(|key| self.get(key)).collect())
    }

    /// Checks that this is a table with no keys but `known`.
    pub fn allow(&self, known: &[&str]) -> Result<()> {
        let unknown = self.entries()?.into_iter().find(|node| !known.contains(&node.key()));
        let Some(node) = unknown else { return Ok(()) };
        let error = node.error(format_args!("unknown key `{}` in {}", node.key(), self.name()));
        Err(error.with_help(suggest(node.key(), known)))
    }

    /// The items of a list. A lone value counts as a list of one.
    pub fn items(&self) -> Vec<Self> {
        match self.value.as_array() {
            Some(list) => (0..list.len()).filter_map(|index| self.get(&index.to_string())).collect(),
            None => vec![self.clone()],
        }
    }

    pub fn text(&self) -> Result<&'a str> {
        self.value.as_str().ok_or_else(|| self.expected("text in quotes"))
    }

    pub fn texts(&self) -> Result<Vec<String>> {
        self.items().iter().map(|item| item.text().map(str::to_owned)).collect()
    }

    pub fn flag(&self) -> Result<bool> {
        self.value.as_bool().ok_or_else(|| self.expected("true or false"))
    }

    pub fn number(&self, domain: Domain) -> Result<f64> {
        self.value.as_f64().filter(|&value| domain.contains(value)).ok_or_else(|| self.expected(domain))
    }

    pub fn integer(&self, range: RangeInclusive<u64>) -> Result<u64> {
        let whole = || self.value.as_f64().filter(|x| x.fract() == 0.0 && *x >= 0.0).map(|x| x as u64);
        let value = self.value.as_u64().or_else(whole).filter(|value| range.contains(value));
        value.ok_or_else(|| match range.into_inner() {
            (min, u64::MAX) => self.expected(format_args!("a whole number of {min} or more")),
            (min, max) => self.expected(format_args!("a whole number from {min} to {max}")),
        })
    }

    /// A whole number from 1 to `max`.
    pub fn count(&self, max: u64) -> Result<usize> {
        self.integer(1..=max).map(|count| count as usize)
    }

    /// The index of the text among `names`, in any letter case.
    pub fn choice(&self, what: &str, names: &[&str]) -> Result<usize> {
        let text = self.text()?.trim();
        names.iter().position(|name| name.eq_ignore_ascii_case(text)).ok_or_else(|| {
            let redacted = self.redacted();
            let redacted = crate::base::text::printable(redacted.as_str().unwrap_or_default().trim());
            self.error(format_args!("unknown {what} `{redacted}` in {}", self.name()))
                .with_help(suggest(text, names))
        })
    }

    pub fn keyword<K: Keyword>(&self) -> Result<K> {
        let names: Vec<_> = K::ALL.iter().map(|keyword| keyword.word()).collect();
        Ok(K::ALL[self.choice("value", &names)?])
    }

    /// A size above 0, as a number of bytes or as text such as `"512MiB"`.
    pub fn bytes(&self) -> Result<u64> {
        let text = || Some(self.value.as_str()?.trim().parse::<ByteSize>().ok()?.as_u64());
        let bytes = self.value.as_u64().or_else(text).filter(|&bytes| bytes > 0);
        // No machine has more, and sums of sizes then stay in range.
        bytes.map(|bytes| bytes.min(1 << 43)).ok_or_else(|| self.expected("a size such as \"512MiB\""))
    }

    pub fn duration(&self) -> Result<Duration> {
        let duration =
            self.value.as_str().and_then(|text| humantime::parse_duration(&text.to_lowercase()).ok());
        duration.ok_or_else(|| self.expected("a time such as \"50ms\" or \"30s\""))
    }
}
