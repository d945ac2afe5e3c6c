//! Finds labels and numbers in a member, a feature, a cell or a sidecar file. JSON stays text, since a tree of values
//! takes many times the memory, and would turn long whole numbers into floats.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use bytesize::ByteSize;
use serde::Deserializer;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::base::error::{Error, Result, error};
use crate::data::field::{FieldForm, MultiHot, NumberField, ParsedNumber};

/// The most bytes that are parsed for a label or a tensor.
pub const MAX_PARSED_BYTES: usize = 4 << 20;

/// What a sample holds under one name.
#[derive(Clone)]
pub enum Datum {
    Bytes(Bytes),
    /// A feature's items, as a JSON list.
    List(String),
    Numbers(Vec<ParsedNumber>),
}

impl Datum {
    /// The datum as a field of text or bytes.
    pub fn into_bytes(self) -> Bytes {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::List(list) => list.into(),
            Self::Numbers(numbers) => as_text(&numbers).into(),
        }
    }
}

/// One number as it is, and any other count as a JSON list.
fn as_text(numbers: &[ParsedNumber]) -> String {
    let text = |number: &ParsedNumber| match number {
        ParsedNumber::Whole(whole) => whole.to_string(),
        ParsedNumber::Real(real) => real.to_string(),
    };
    let joined = Vec::from_iter(numbers.iter().map(text)).join(",");
    if numbers.len() == 1 { joined } else { format!("[{joined}]") }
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
    Numbers(&'a [ParsedNumber]),
}

impl Selector {
    /// All of what is called `name`.
    pub fn whole(name: impl Into<String>) -> Self {
        Self { name: name.into(), field: None }
    }

    /// Parses the extension of a member or a sidecar file. `json:box` names a field within it.
    pub fn of_extension(text: &str) -> Option<Self> {
        let (name, field) =
            text.split_once(':').map_or((text, None), |(name, field)| (name, Some(field.into())));
        let name = name.trim_start_matches('.').to_lowercase();
        (!name.is_empty() && !name.contains(['/', '\\'])).then_some(Self { name, field })
    }

    /// The words of a `tensor` that is taken from here. `datum` is what the sample has under the selector's name.
    pub fn words(&self, tensor: &NumberField, datum: Option<Datum>) -> Result<Vec<u32>> {
        let missing = || self.missing(&format!("tensors.{}", tensor.name));
        let datum = datum.ok_or_else(missing)?;
        self.select(&datum)?.ok_or_else(missing)?.words(tensor, self)
    }

    /// The value that this selects in `datum`. `None` if its JSON lacks the field.
    pub fn select<'a>(&self, datum: &'a Datum) -> Result<Option<SelectedValue<'a>>> {
        let bytes = match datum {
            Datum::List(list) => return Ok(Some(SelectedValue::Json(list))),
            Datum::Numbers(numbers) => return Ok(Some(SelectedValue::Numbers(numbers))),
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
            Self::Numbers(_) => None,
        }
    }

    /// The value as one whole number, also as text or within a list of one.
    pub fn whole_number(&self) -> Option<i64> {
        let number = match (self, self.name()) {
            (Self::Json(json), None) => ParsedNumber::parse(without_brackets(json)),
            (Self::Numbers([number]), _) => Some(*number),
            (_, text) => ParsedNumber::parse(&text?),
        };
        match number? {
            ParsedNumber::Whole(whole) => whole.try_into().ok(),
            // NumPy's `savetxt` writes 3 as 3.000000000000000000e+00.
            ParsedNumber::Real(real) => (real.fract() == 0.0 && real.abs() < 1e15).then_some(real as i64),
        }
    }

    /// The numbers in nested lists, or in text with spaces or commas between them. Stops after `most`.
    fn numbers(&self, most: usize) -> Option<Cow<'_, [ParsedNumber]>> {
        if let Self::Numbers(numbers) = self {
            return Some(Cow::Borrowed(numbers));
        }
        let is_json = matches!(self, Self::Json(_));
        let text = self.name().unwrap_or_else(|| self.as_written());
        let is_separator =
            |letter: char| letter.is_whitespace() || ",;[]()".contains(letter) || is_json && letter == '"';
        let number = |word| match word {
            "true" if is_json => Some(ParsedNumber::Whole(1)),
            "false" if is_json => Some(ParsedNumber::Whole(0)),
            _ => ParsedNumber::parse(word),
        };
        text.split(is_separator).filter(|word| !word.is_empty()).take(most).map(number).collect()
    }

    /// The value as the words of `tensor`. `place` is what errors call where it stands.
    pub fn words(&self, tensor: &NumberField, place: impl fmt::Display) -> Result<Vec<u32>> {
        let name = &tensor.name;
        let width = tensor.width();
        let (numbers, wanted) = match &tensor.form {
            FieldForm::MultiHot(classes) => return self.labels(classes, name, place),
            FieldForm::Fixed => (self.numbers(width + 1).filter(|all| all.len() == width), ""),
            FieldForm::Ragged => (self.numbers(usize::MAX).filter(|all| all.len() % width == 0), "steps of "),
        };
        let numbers = numbers.ok_or_else(|| {
            error!(Sample, "its {place} is {self}, but the tensor `{name}` takes {wanted}{width} number(s)")
                .with_help(format_args!("check `from` and `length` in `source.tensors.{name}`"))
        })?;
        let mut words = Vec::with_capacity(numbers.len());
        for &number in &*numbers {
            tensor.push(number, &mut words)?;
        }
        Ok(words)
    }

    /// The labels of the classes that the value names, for the multi-hot tensor `name`.
    fn labels(&self, classes: &MultiHot, name: &str, place: impl fmt::Display) -> Result<Vec<u32>> {
        let unknown = |class: &str| {
            let count = classes.classes.len();
            error!(
                Sample,
                "its {place} has `{class}`, which is none of the {count} classes of the tensor `{name}`"
            )
            .with_help(format_args!(
                "check `multi_hot`, and `classes` or `length`, in `source.tensors.{name}`"
            ))
        };
        let label = |class: &str| classes.label(class).ok_or_else(|| unknown(class));
        // Numbers that are stored as such are labels, even where classes have numbers for names.
        if let Self::Numbers(numbers) = self {
            let labels = numbers.iter().map(|&number| classes.numbered(number)).collect::<Option<_>>();
            return labels.ok_or_else(|| unknown(&self.to_string()));
        }
        let text =
            self.name().filter(|_| !self.as_written().starts_with('[')).unwrap_or_else(|| self.as_written());
        match serde_json::from_str::<Vec<String>>(&text) {
            Ok(listed) => listed.iter().map(|class| label(class)).collect(),
            Err(_) => classes.names(&text).map(label).collect(),
        }
    }

    fn as_written(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => text.as_ref().into(),
            Self::Json(json) => (*json).into(),
            Self::Numbers(numbers) => as_text(numbers).into(),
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
            _ => f.write_str(&start.replace(", ", ",").replace(['\n', '\r', '\t'], ""))?,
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
