//! Which members or features of a sample are its image, its label and its side fields.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use bytesize::ByteSize;
use serde_json::Value;

use crate::batch::Extras;
use crate::error::{Error, Result, error};
use crate::source::{Content, Number, Record, TensorConfig};

/// The most bytes that are parsed for a label or a tensor. Parsing multiplies them.
pub const MOST_PARSED: usize = 4 << 20;

/// A member or feature, and a field within it if it is JSON.
#[derive(Clone)]
pub struct Selector {
    pub name: String,
    pub field: Option<String>,
}

#[derive(Clone)]
pub struct Layout {
    /// Any of these is the image. In a tar, none stands for every image's extension.
    pub image: Vec<String>,
    /// The first of these that a sample has is its label.
    pub label: Vec<Selector>,
    pub needs_label: bool,
    /// Each class's label.
    pub classes: HashMap<String, i64>,
    /// Each with the place of its numbers.
    pub tensors: Vec<(TensorConfig, Selector)>,
    pub fields: Vec<Arc<str>>,
}

/// What a sample holds under one name.
pub enum Datum {
    Bytes(Bytes),
    List(Vec<Value>),
}

impl Layout {
    /// Whether more than the image is taken from `name`.
    pub fn wants(&self, name: &str) -> bool {
        let mut selectors = self.label.iter().chain(self.tensors.iter().map(|tensor| &tensor.1));
        selectors.any(|selector| selector.name == name) || self.fields.iter().any(|field| **field == *name)
    }

    /// What decides the tensors, for a checkpoint to compare.
    pub fn described(&self) -> impl Iterator<Item = String> {
        let tensors =
            self.tensors.iter().map(|(tensor, from)| format!("{} {from} {}", tensor.name, tensor.width));
        self.image.iter().cloned().chain(self.label.iter().map(Selector::to_string)).chain(tensors)
    }

    /// `find` gives what the sample has under a name. Whatever is wrong fails this sample alone.
    pub fn record(
        &self,
        key: String,
        image: Result<Content>,
        find: impl Fn(&str) -> Result<Option<Datum>>,
    ) -> Record {
        let mut record = Record::new(key, image);
        if record.content.is_ok() {
            record.failure = self.fill(&mut record, find).err();
        }
        record
    }

    fn fill(&self, record: &mut Record, find: impl Fn(&str) -> Result<Option<Datum>>) -> Result<()> {
        let select =
            |selector: &Selector| find(&selector.name)?.map_or(Ok(None), |datum| selector.value(datum));
        match self.label.iter().find_map(|selector| Some((selector, select(selector).transpose()?))) {
            Some((selector, value)) => record.label = self.label_of(&value?, selector)?,
            None if self.needs_label => return Err(self.label[0].missing("label")),
            None => {}
        }
        for (tensor @ TensorConfig { name, width: length, .. }, selector) in &self.tensors {
            let value = select(selector)?.ok_or_else(|| selector.missing(&format!("tensors.{name}")))?;
            let mut found = Vec::new();
            if numbers(&value, &mut found).is_none() || found.len() != *length {
                return Err(error!(
                    Sample,
                    "its {selector} is {}, but the tensor `{name}` takes {length} number(s)",
                    shown(&value)
                )
                .with_help(format_args!("check `from` and `length` in `source.tensors.{name}`")));
            }
            found.into_iter().try_for_each(|number| tensor.push(number, &mut record.numbers))?;
        }
        let mut fields = Vec::new();
        for name in &self.fields {
            fields.extend(find(name)?.map(|datum| match datum {
                // A slice would keep the whole record for as long as its batch lives.
                Datum::Bytes(bytes) => (name.clone(), Bytes::copy_from_slice(&bytes)),
                Datum::List(list) => (name.clone(), Value::Array(list).to_string().into()),
            }));
        }
        record.extras = (!self.fields.is_empty()).then(|| Arc::new(Extras { fields, ..Extras::default() }));
        Ok(())
    }

    fn label_of(&self, value: &Value, selector: &Selector) -> Result<i64> {
        let whole = |number: f64| (number.fract() == 0.0 && number.abs() < 1e15).then_some(number as i64);
        let numbered =
            |label: &i64| self.classes.is_empty() || (-1..self.classes.len() as i64).contains(label);
        let label = match value {
            Value::Array(list) if list.len() == 1 => return self.label_of(&list[0], selector),
            Value::String(text) => {
                let number = || text.parse().ok().or_else(|| whole(text.parse().ok()?)).filter(numbered);
                self.classes.get(text).copied().or_else(number)
            }
            other => other.as_i64().or_else(|| whole(other.as_f64()?)).filter(numbered),
        };
        label.ok_or_else(|| {
            let wanted = if self.classes.is_empty() { "a whole number" } else { "one of `source.classes`" };
            error!(Sample, "its label in {selector} is {}, which is not {wanted}", shown(value)).with_help(
                "list the names in `source.classes`, or set `source.label` to another place or to false",
            )
        })
    }
}

impl Selector {
    fn value(&self, datum: Datum) -> Result<Option<Value>> {
        let bytes = match datum {
            Datum::List(list) => return Ok(Some(list.into())),
            Datum::Bytes(bytes) if bytes.len() > MOST_PARSED => return Err(too_long(&self.name)),
            Datum::Bytes(bytes) => bytes,
        };
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let Some(field) = &self.field else { return Ok(Some(String::from_utf8_lossy(bytes).trim().into())) };
        let json: Value = serde_json::from_slice(bytes).map_err(|cause| {
            error!(Sample, "its `{}` is not JSON: {cause}", self.name)
                .with_help("name a member without `:` to read it as text")
        })?;
        let nested = || {
            field
                .split('.')
                .try_fold(&json, |at, step| at.get(step).or_else(|| at.get(step.parse::<usize>().ok()?)))
        };
        Ok(json.get(field).or_else(nested).cloned())
    }

    fn missing(&self, key: &str) -> Error {
        error!(Sample, "it has no {self}").with_help(format_args!("check `source.{key}`"))
    }
}

impl std::fmt::Display for Selector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.field {
            Some(field) => write!(f, "`{}:{field}`", self.name),
            None => write!(f, "`{}`", self.name),
        }
    }
}

/// Appends all that `value` holds, unless some of it is no number.
fn numbers(value: &Value, into: &mut Vec<Number>) -> Option<()> {
    match value {
        Value::Array(list) => return list.iter().try_for_each(|item| numbers(item, into)),
        Value::String(text) => {
            let words = text.split(|letter: char| letter.is_whitespace() || ",;[]".contains(letter));
            for word in words.filter(|word| !word.is_empty()) {
                into.push(Number::parse(word)?);
            }
        }
        Value::Bool(flag) => into.push(Number::Whole((*flag).into())),
        other => into.push(other.as_number()?.as_i128().map_or(Number::Real(other.as_f64()?), Number::Whole)),
    }
    Some(())
}

fn shown(value: &Value) -> String {
    let text = value.to_string();
    text.char_indices().nth(60).map_or_else(|| text.clone(), |(end, _)| format!("{}...", &text[..end]))
}

pub fn too_long(name: &str) -> Error {
    error!(Sample, "its `{name}` has more than {}, too much to parse", ByteSize(MOST_PARSED as u64))
}

pub fn too_large(len: u64, limit: u64) -> Error {
    error!(Sample, "the sample has {}, more than `limits.max_bytes` ({})", ByteSize(len), ByteSize(limit))
        .with_help("raise that limit")
}

/// `names` are those that the sample does have.
pub fn no_image<'a>(names: impl Iterator<Item = &'a str>) -> Error {
    let mut names = Vec::from_iter(names);
    names.sort_unstable();
    names.truncate(20);
    error!(Sample, "it has no image among `{}`", names.join("`, `"))
        .with_help("name the image with `source.image`")
}
