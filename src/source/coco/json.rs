//! The records of a COCO file, as loosely typed as the tools that write them.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer, Unexpected, Visitor};
use serde_json::value::RawValue;

use crate::base::error::{Result, error};

/// A whole COCO file. Its records stay text until each is parsed, so that an error can name one and no tree is built.
#[derive(Deserialize)]
#[serde(expecting = "an object with `images`")]
pub struct Document<'a> {
    #[serde(borrow)]
    pub images: Vec<&'a RawValue>,
    #[serde(borrow)]
    pub annotations: Option<Vec<&'a RawValue>>,
    #[serde(borrow)]
    pub categories: Option<Vec<&'a RawValue>>,
}

/// One of the file's `images`.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
pub struct ImageRecord {
    pub id: RecordId,
    pub file_name: Option<String>,
    /// Of any type, since it is used only where there is no `file_name`.
    pub coco_url: Option<serde_json::Value>,
    pub height: Option<Number>,
    pub width: Option<Number>,
}

/// One of the file's `categories`.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
pub struct CategoryRecord {
    pub id: RecordId,
    pub name: Option<RecordId>,
    pub keypoints: Option<Vec<RecordId>>,
}

/// One of the file's `annotations`.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
pub struct AnnotationRecord<'a> {
    pub image_id: RecordId,
    pub category_id: RecordId,
    pub iscrowd: Option<Number>,
    pub bbox: Option<Vec<Number>>,
    /// Pose tools write NaN, which arrives as `None`, for the place of a point that is not marked.
    pub keypoints: Option<Vec<Option<Number>>>,
    #[serde(borrow)]
    pub segmentation: Option<&'a RawValue>,
}

/// Writes `null` for each `NaN`, `Infinity` and `-Infinity`, which Python puts in JSON and JSON does not allow.
pub fn non_finite_as_null(text: &str) -> String {
    let bytes = text.as_bytes();
    let mut strict = String::with_capacity(text.len());
    let mut offset = 0;
    let mut copied = 0;
    let mut in_string = false;
    while offset < bytes.len() {
        match bytes[offset] {
            b'"' => in_string = !in_string,
            b'\\' if in_string => offset += 1,
            b'N' | b'I' | b'-' if !in_string => {
                let words = ["NaN", "Infinity", "-Infinity"];
                if let Some(word) = words.iter().find(|word| text[offset..].starts_with(**word)) {
                    strict.extend([&text[copied..offset], "null"]);
                    copied = offset + word.len();
                    offset = copied;
                    continue;
                }
            }
            _ => {}
        }
        offset += 1;
    }
    strict + &text[copied..]
}

/// Parses one record, or one value of a record.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Result<T> {
    serde_json::from_str(json.get()).map_err(|cause| {
        // serde's line and column count from the start of this value, and would mislead.
        let cause = cause.to_string();
        error!(Source, "{}", cause.rsplit_once(" at line ").map_or(&*cause, |parts| parts.0))
            .with_help("correct it, or remove it")
    })
}

/// Gives `on_record` each record of the list `name`, with its index. An error names the index, and any id.
pub fn for_each_record<'a, T: Deserialize<'a>>(
    name: &str,
    records: &[&'a RawValue],
    mut on_record: impl FnMut(usize, T) -> Result<()>,
) -> Result<()> {
    #[derive(Deserialize)]
    struct WithId {
        id: RecordId,
    }
    for (index, record) in records.iter().enumerate() {
        parse(record).and_then(|parsed| on_record(index, parsed)).map_err(|cause| match parse(record) {
            Ok(WithId { id }) => cause.context(format_args!("{name}[{index}] (id {id})")),
            Err(_) => cause.context(format_args!("{name}[{index}]")),
        })?;
    }
    Ok(())
}

/// A finite number, which may be written as text or as a flag.
#[derive(Clone, Copy)]
pub struct Number(pub f64);

impl Number {
    /// The number as an integer, if it is one and is small enough to be exact.
    pub fn whole(self) -> Option<i64> {
        (self.0.fract() == 0.0 && self.0.abs() < 9e15).then_some(self.0 as i64)
    }
}

/// An id or a name, as a number or as text. `7`, `7.0` and `"7"` are the same id.
#[derive(PartialEq, Eq, Hash)]
pub enum RecordId {
    Integer(i64),
    Text(Box<str>),
}

impl fmt::Display for RecordId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(id) => id.fmt(f),
            Self::Text(id) => id.fmt(f),
        }
    }
}

impl<'de> Deserialize<'de> for RecordId {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        use serde_json::Value;
        let whole = |number: f64| Number(number).whole();
        match Value::deserialize(from)? {
            Value::Number(id) => Ok((id.as_i64().or_else(|| whole(id.as_f64()?)))
                .map_or_else(|| Self::Text(id.to_string().into()), Self::Integer)),
            Value::String(id) => Ok(id.parse().map_or_else(|_| Self::Text(id.into()), Self::Integer)),
            other => Err(de::Error::custom(format_args!("{other} is neither a number nor text"))),
        }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(NumberVisitor).map(Self)
    }
}

/// Reads a [`Number`].
struct NumberVisitor;

impl Visitor<'_> for NumberVisitor {
    type Value = f64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number")
    }

    fn visit_unit<E: de::Error>(self) -> Result<f64, E> {
        Err(E::custom("null, NaN or an infinity stands where a number is needed"))
    }

    fn visit_bool<E>(self, value: bool) -> Result<f64, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_u64<E>(self, value: u64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_f64<E>(self, value: f64) -> Result<f64, E> {
        Ok(value)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<f64, E> {
        let value = text.trim().parse().ok().filter(|value: &f64| value.is_finite());
        value.ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self))
    }
}
