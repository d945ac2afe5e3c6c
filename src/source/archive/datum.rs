//! Finds labels and numbers in a member or a feature. JSON stays text, since a tree of values takes many times
//! the memory, and would turn long whole numbers into floats.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use bytesize::ByteSize;
use serde::Deserializer;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::base::error::{Error, Result, error};
use crate::data::field::ParsedNumber;

/// The most bytes that are parsed for a label or a tensor.
pub const MAX_PARSED_BYTES: usize = 4 << 20;

/// What a sample holds under one name.
pub enum Datum {
    Bytes(Bytes),
    /// A feature's items, as a JSON list.
    List(String),
}

/// A member or feature, and a field within it if it is JSON.
#[derive(Clone)]
pub struct Selector {
    pub name: String,
    pub field: Option<String>,
}

/// What a selector finds.
pub enum SelectedValue<'a> {
    Text(Cow<'a, str>),
    Json(&'a str),
}

impl Selector {
    /// The value that this selects in `datum`. `None` if its JSON lacks the field.
    pub fn select<'a>(&self, datum: &'a Datum) -> Result<Option<SelectedValue<'a>>> {
        let bytes = match datum {
            Datum::List(list) => return Ok(Some(SelectedValue::Json(list))),
            Datum::Bytes(bytes) if bytes.len() > MAX_PARSED_BYTES => return Err(too_long(&self.name)),
            Datum::Bytes(bytes) => bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes),
        };
        let Some(field) = &self.field else {
            return Ok(Some(SelectedValue::Text(String::from_utf8_lossy(bytes).trim().to_owned().into())));
        };
        let json: &RawValue = serde_json::from_slice(bytes).map_err(|cause| {
            error!(Sample, "its `{}` is not JSON: {cause}", self.name)
                .with_help("name a member without `:` to read it as text")
        })?;
        let found = child(json.get(), field).or_else(|| field.split('.').try_fold(json.get(), child));
        Ok(found.map(SelectedValue::Json))
    }

    /// The error for a sample that lacks this value. `key` is the setting that names it.
    pub fn missing(&self, key: &str) -> Error {
        error!(Sample, "it has no {self}").with_help(format_args!("check `source.{key}`"))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.field {
            Some(field) => write!(f, "`{}:{field}`", self.name),
            None => write!(f, "`{}`", self.name),
        }
    }
}

impl SelectedValue<'_> {
    /// The value as a class's name, also within a list of one.
    pub fn name(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Text(text) => Some(text.as_ref().into()),
            Self::Json(json) => serde_json::from_str::<String>(without_brackets(json)).ok().map(Into::into),
        }
    }

    /// The value as one whole number, also as text or within a list of one.
    pub fn whole_number(&self) -> Option<i64> {
        let number = match (self, self.name()) {
            (Self::Json(json), None) => ParsedNumber::parse(without_brackets(json)),
            (_, text) => ParsedNumber::parse(&text?),
        };
        match number? {
            ParsedNumber::Whole(whole) => whole.try_into().ok(),
            // NumPy's `savetxt` writes 3 as 3.000000000000000000e+00.
            ParsedNumber::Real(real) => (real.fract() == 0.0 && real.abs() < 1e15).then_some(real as i64),
        }
    }

    /// Exactly `count` numbers, from nested lists or from text with spaces or commas between them.
    pub fn numbers(&self, count: usize) -> Option<Vec<ParsedNumber>> {
        let name = self.name();
        let is_json = matches!(self, Self::Json(_));
        let text = name.as_deref().unwrap_or(self.as_written());
        let is_separator =
            |letter: char| letter.is_whitespace() || ",;[]".contains(letter) || is_json && letter == '"';
        let number = |word| match word {
            "true" if is_json => Some(ParsedNumber::Whole(1)),
            "false" if is_json => Some(ParsedNumber::Whole(0)),
            _ => ParsedNumber::parse(word),
        };
        let words = text.split(is_separator).filter(|word| !word.is_empty());
        words.take(count + 1).map(number).collect::<Option<Vec<_>>>().filter(|all| all.len() == count)
    }

    fn as_written(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Json(json) => json,
        }
    }
}

/// Shows the start of the value, for a message.
impl fmt::Display for SelectedValue<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.as_written();
        let start: String = text.chars().take(60).collect();
        match self {
            Self::Text(_) => write!(f, "{start:?}")?,
            Self::Json(_) => f.write_str(&start.replace(", ", ",").replace(['\n', '\r', '\t'], ""))?,
        }
        f.write_str(if start.len() < text.len() { "..." } else { "" })
    }
}

fn without_brackets(json: &str) -> &str {
    json.trim_matches(|letter: char| letter.is_whitespace() || "[]".contains(letter))
}

/// What a JSON object has under the key `step`, or a list at that index.
fn child<'a>(json: &'a str, step: &str) -> Option<&'a str> {
    let found = serde_json::Deserializer::from_str(json).deserialize_any(ChildVisitor(step));
    found.ok().flatten().map(RawValue::get)
}

/// Finds the value under one key or index, without parsing the others into a tree.
struct ChildVisitor<'a>(&'a str);

impl<'de> Visitor<'de> for ChildVisitor<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some((key, value)) = entries.next_entry::<String, _>()? {
            if key == self.0 {
                found = Some(value);
            }
        }
        Ok(found)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let wanted = self.0.parse().ok();
        let mut index = 0usize;
        let mut found = None;
        while let Some(item) = items.next_element()? {
            if Some(index) == wanted {
                found = Some(item);
            }
            index += 1;
        }
        Ok(found)
    }
}

pub fn too_long(name: &str) -> Error {
    error!(Sample, "its `{name}` has more than {}, too much to parse", ByteSize(MAX_PARSED_BYTES as u64))
}
