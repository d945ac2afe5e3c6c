//! The records of a COCO file, as loosely typed as the tools that write them.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer, Unexpected, Visitor};
use serde_json::value::RawValue;

use crate::base::error::{Result, error};

/// Records stay text until their turn, so that an error can name one and no tree is built.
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

#[derive(Deserialize)]
#[serde(expecting = "an object")]
pub struct Image {
    pub id: Id,
    pub file_name: Option<String>,
    /// Of any type, since it is used only where there is no `file_name`.
    pub coco_url: Option<serde_json::Value>,
    pub height: Option<Number>,
    pub width: Option<Number>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
pub struct Category {
    pub id: Id,
    pub name: Option<Id>,
    pub keypoints: Option<Vec<Id>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
pub struct Annotation<'a> {
    pub image_id: Id,
    pub category_id: Id,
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
    let (mut at, mut copied, mut in_string) = (0, 0, false);
    while at < bytes.len() {
        match bytes[at] {
            b'"' => in_string = !in_string,
            b'\\' if in_string => at += 1,
            b'N' | b'I' | b'-' if !in_string => {
                let words = ["NaN", "Infinity", "-Infinity"];
                if let Some(word) = words.iter().find(|word| text[at..].starts_with(**word)) {
                    strict.extend([&text[copied..at], "null"]);
                    copied = at + word.len();
                    at = copied;
                    continue;
                }
            }
            _ => {}
        }
        at += 1;
    }
    strict + &text[copied..]
}

pub fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Result<T> {
    serde_json::from_str(json.get()).map_err(|cause| {
        // The place counts from the start of this piece, and would mislead.
        let cause = cause.to_string();
        error!(Source, "{}", cause.rsplit_once(" at line ").map_or(&*cause, |parts| parts.0))
            .with_help("correct it, or remove it")
    })
}

/// Gives `take` each record of the list `name`, with its place. An error names the place, and any id.
pub fn each<'a, T: Deserialize<'a>>(
    name: &str,
    records: &[&'a RawValue],
    mut take: impl FnMut(usize, T) -> Result<()>,
) -> Result<()> {
    #[derive(Deserialize)]
    struct Named {
        id: Id,
    }
    records.iter().enumerate().try_for_each(|(at, record)| {
        parse(record).and_then(|parsed| take(at, parsed)).map_err(|cause| match parse(record) {
            Ok(Named { id }) => cause.context(format_args!("{name}[{at}] (id {id})")),
            Err(_) => cause.context(format_args!("{name}[{at}]")),
        })
    })
}

/// A finite number, which may be written as text or as a flag.
#[derive(Clone, Copy)]
pub struct Number(pub f64);

impl Number {
    pub fn whole(self) -> Option<i64> {
        (self.0.fract() == 0.0 && self.0.abs() < 9e15).then_some(self.0 as i64)
    }
}

/// `7`, `7.0` and `"7"` are the same id.
#[derive(PartialEq, Eq, Hash)]
pub enum Id {
    Whole(i64),
    Text(Box<str>),
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(id) => id.fmt(f),
            Self::Text(id) => id.fmt(f),
        }
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        use serde_json::Value;
        let whole = |number: f64| Number(number).whole();
        match Value::deserialize(from)? {
            Value::Number(id) => Ok((id.as_i64().or_else(|| whole(id.as_f64()?)))
                .map_or_else(|| Self::Text(id.to_string().into()), Self::Whole)),
            Value::String(id) => Ok(id.parse().map_or_else(|_| Self::Text(id.into()), Self::Whole)),
            other => Err(de::Error::custom(format_args!("{other} is neither a number nor text"))),
        }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(AnyNumber).map(Self)
    }
}

struct AnyNumber;

impl Visitor<'_> for AnyNumber {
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
