//! Just enough of protobuf to read a `tf.train.Example`.

use std::fmt::Write;

use bytes::Bytes;
use serde_json::Value;

use crate::base::error::{Error, Result, error};
use crate::source::datum::{Datum, MAX_PARSED_BYTES, too_long};

const MAX_FEATURES: usize = 1 << 16;

/// The value of one field of a protobuf message.
enum ProtoField<'a> {
    Varint(u64),
    /// A length-delimited or fixed-width value, so that a float reads as a packed list of one.
    Bytes(&'a [u8]),
}

/// Takes a varint off the front of `bytes`.
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let len = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    Some(bytes.split_off(..len)?.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}

/// Calls `visit` with each field of a message and its number. In this file, `None` means a malformed message.
fn walk<'a>(mut message: &'a [u8], mut visit: impl FnMut(u64, ProtoField<'a>) -> Option<()>) -> Option<()> {
    while !message.is_empty() {
        let tag = varint(&mut message)?;
        let len = match tag & 7 {
            0 => None,
            1 => Some(8),
            2 => Some(usize::try_from(varint(&mut message)?).ok()?),
            5 => Some(4),
            _ => return None,
        };
        let field = match len {
            Some(len) => ProtoField::Bytes(message.split_off(..len)?),
            None => ProtoField::Varint(varint(&mut message)?),
        };
        visit(tag >> 3, field)?;
    }
    Some(())
}

/// Visits the fields with the number 1, which is where an example and its map keep what they hold.
fn walk_field_1<'a>(message: &'a [u8], mut visit: impl FnMut(&'a [u8]) -> Option<()>) -> Option<()> {
    walk(message, |number, field| match (number, field) {
        (1, ProtoField::Bytes(bytes)) => visit(bytes),
        (1, ProtoField::Varint(_)) => None,
        _ => Some(()),
    })
}

fn malformed() -> Error {
    error!(Sample, "it is not a `tf.train.Example`").with_help("only records of that type can be read")
}

/// One record's features, by name.
pub struct Example<'a> {
    record: &'a Bytes,
    /// Each name with its `Feature`, which is parsed only if it is asked for.
    features: Vec<(&'a str, &'a [u8])>,
}

impl<'a> Example<'a> {
    pub fn parse(record: &'a Bytes) -> Result<Self> {
        let mut features = Vec::new();
        let mut add = |entry| {
            let mut name = "";
            let mut feature = &[][..];
            walk(entry, |number, field| {
                match (number, field) {
                    (1, ProtoField::Bytes(bytes)) => name = str::from_utf8(bytes).ok()?,
                    (2, ProtoField::Bytes(bytes)) => feature = bytes,
                    _ => {}
                }
                Some(())
            })?;
            if features.len() >= MAX_FEATURES {
                return None;
            }
            features.push((name, feature));
            Some(())
        };
        walk_field_1(record, |map| walk_field_1(map, &mut add)).ok_or_else(malformed)?;
        Ok(Self { record, features })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.features.iter().map(|&(name, _)| name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.names().any(|found| found == name)
    }

    /// The feature `name`: bytes if it is one string, and otherwise a list.
    pub fn get(&self, name: &str) -> Result<Option<Datum>> {
        // Of two entries with one name, the last counts.
        let Some(&(_, feature)) = self.features.iter().rfind(|&&(key, _)| key == name) else {
            return Ok(None);
        };
        let mut list = ListText::default();
        let is_long = feature.len() > MAX_PARSED_BYTES;
        // `kind` is the field of a `Feature`: 1 for strings, 2 for floats and 3 for integers.
        let mut add = |kind, item| {
            match (kind, item) {
                (1, ProtoField::Bytes(bytes)) if !is_long || list.is_empty() => list.push_string(bytes),
                _ if is_long => return None,
                (2, ProtoField::Bytes(packed)) => {
                    let (floats, []) = packed.as_chunks() else { return None };
                    for &bits in floats {
                        list.push(float(f32::from_le_bytes(bits)));
                    }
                }
                (3, ProtoField::Varint(number)) => list.push((number as i64).into()),
                (3, ProtoField::Bytes(mut packed)) => {
                    while !packed.is_empty() {
                        list.push((varint(&mut packed)? as i64).into());
                    }
                }
                _ => return None,
            }
            Some(())
        };
        let walked = walk(feature, |kind, items| match items {
            ProtoField::Bytes(items) => {
                walk(items, |number, item| if number == 1 { add(kind, item) } else { Some(()) })
            }
            ProtoField::Varint(_) => None,
        });
        walked.ok_or_else(|| if is_long { too_long(name) } else { malformed() })?;
        Ok(Some(match list.only_string {
            Some(bytes) => Datum::Bytes(self.record.slice_ref(bytes)),
            None => Datum::List(format!("[{}]", list.items)),
        }))
    }
}

/// A feature's items as JSON, which takes far less memory than a `Value` for each.
#[derive(Default)]
struct ListText<'a> {
    /// A first string, for as long as nothing follows it.
    only_string: Option<&'a [u8]>,
    items: String,
}

impl<'a> ListText<'a> {
    fn is_empty(&self) -> bool {
        self.only_string.is_none() && self.items.is_empty()
    }

    fn push_string(&mut self, bytes: &'a [u8]) {
        if self.is_empty() {
            self.only_string = Some(bytes);
        } else {
            self.push(String::from_utf8_lossy(bytes).into());
        }
    }

    fn push(&mut self, item: Value) {
        if let Some(first) = self.only_string.take() {
            self.push(String::from_utf8_lossy(first).into());
        }
        let comma = if self.items.is_empty() { "" } else { "," };
        _ = write!(self.items, "{comma}{item}");
    }
}

/// A float as JSON. JSON has no number for NaN or infinity, but their text parses back.
fn float(number: f32) -> Value {
    if number.is_finite() { number.into() } else { number.to_string().into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nested(number: u8, inner: &[u8]) -> Vec<u8> {
        [&[number << 3 | 2, inner.len() as u8], inner].concat()
    }

    fn example(kind: u8, list: &[u8]) -> Bytes {
        nested(1, &nested(1, &[nested(1, b"a"), nested(2, &nested(kind, list))].concat())).into()
    }

    #[test]
    fn numbers_may_be_packed_or_not() {
        let minus_one = [[0xff; 9].as_slice(), &[1]].concat();
        for (record, expected) in [
            (example(3, &[&[8, 0xac, 2][..], &nested(1, &minus_one)].concat()), "[300,-1]"),
            (example(2, &[&[13, 0, 0, 0xc0, 0x3f][..], &nested(1, &[0, 0, 0, 0x40])].concat()), "[1.5,2.0]"),
        ] {
            let Ok(Some(Datum::List(list))) = Example::parse(&record).unwrap().get("a") else { panic!() };
            assert_eq!(list, expected);
        }
    }

    #[test]
    fn no_change_of_a_byte_panics() {
        let whole = example(1, &nested(1, b"image"));
        for (index, byte) in (0..whole.len()).flat_map(|index| (0..=255).map(move |byte| (index, byte))) {
            let record = Bytes::from([&whole[..index], &[byte], &whole[index + 1..]].concat());
            _ = Example::parse(&record).and_then(|example| example.get("a"));
        }
    }
}
