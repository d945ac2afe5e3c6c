//! Just enough of protobuf to read a `tf.train.Example`.

use bytes::Bytes;
use serde_json::Value;

use super::layout::{self, Datum, MOST_PARSED};
use crate::error::{Error, Result, error};

const MOST_FEATURES: usize = 1 << 16;

enum Field<'a> {
    Varint(u64),
    /// A float is a packed list of one.
    Bytes(&'a [u8]),
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let len = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    Some(bytes.split_off(..len)?.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}

/// Calls `visit` with each field of a message and its number. `None` is a malformed message, all through.
fn walk<'a>(mut message: &'a [u8], mut visit: impl FnMut(u64, Field<'a>) -> Option<()>) -> Option<()> {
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
            Some(len) => Field::Bytes(message.split_off(..len)?),
            None => Field::Varint(varint(&mut message)?),
        };
        visit(tag >> 3, field)?;
    }
    Some(())
}

/// Visits the fields with the number 1, which is where an example and its map keep what they hold.
fn firsts<'a>(message: &'a [u8], mut visit: impl FnMut(&'a [u8]) -> Option<()>) -> Option<()> {
    walk(message, |number, field| match (number, field) {
        (1, Field::Bytes(bytes)) => visit(bytes),
        (1, Field::Varint(_)) => None,
        _ => Some(()),
    })
}

fn malformed() -> Error {
    error!(Sample, "it is not a `tf.train.Example`").with_help("only records of that type can be read")
}

pub struct Example<'a> {
    record: &'a Bytes,
    /// Each name with its `Feature`, which is parsed only if it is asked for.
    features: Vec<(&'a str, &'a [u8])>,
}

impl<'a> Example<'a> {
    pub fn parse(record: &'a Bytes) -> Result<Self> {
        let mut features = Vec::new();
        let mut add = |entry| {
            let (mut name, mut feature) = ("", &[][..]);
            walk(entry, |number, field| {
                match (number, field) {
                    (1, Field::Bytes(bytes)) => name = str::from_utf8(bytes).ok()?,
                    (2, Field::Bytes(bytes)) => feature = bytes,
                    _ => {}
                }
                Some(())
            })?;
            (features.len() < MOST_FEATURES).then(|| features.push((name, feature)))
        };
        firsts(record, |map| firsts(map, &mut add)).ok_or_else(malformed)?;
        Ok(Self { record, features })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.features.iter().map(|feature| feature.0)
    }

    /// One string is bytes, and all else a list.
    pub fn get(&self, name: &str) -> Result<Option<Datum>> {
        // Of two entries with one name, the last counts.
        let Some(&(_, feature)) = self.features.iter().rfind(|feature| feature.0 == name) else {
            return Ok(None);
        };
        let (mut strings, mut numbers) = (Vec::new(), Vec::<Value>::new());
        let is_long = feature.len() > MOST_PARSED;
        let mut add = |kind, item| {
            match (kind, item) {
                (1, Field::Bytes(bytes)) if !is_long || strings.is_empty() => strings.push(bytes),
                _ if is_long => return None,
                (2, Field::Bytes(packed)) => {
                    let (floats, []) = packed.as_chunks() else { return None };
                    numbers.extend(floats.iter().map(|&bits| float(f32::from_le_bytes(bits))));
                }
                (3, Field::Varint(number)) => numbers.push((number as i64).into()),
                (3, Field::Bytes(mut packed)) => {
                    while !packed.is_empty() {
                        numbers.push((varint(&mut packed)? as i64).into());
                    }
                }
                _ => return None,
            }
            Some(())
        };
        let walked = walk(feature, |kind, list| match list {
            Field::Bytes(list) => {
                walk(list, |number, item| if number == 1 { add(kind, item) } else { Some(()) })
            }
            Field::Varint(_) => None,
        });
        walked.ok_or_else(|| if is_long { layout::too_long(name) } else { malformed() })?;
        Ok(Some(match strings[..] {
            [] => Datum::List(numbers),
            [one] => Datum::Bytes(self.record.slice_ref(one)),
            _ => Datum::List(strings.iter().map(|text| String::from_utf8_lossy(text).into()).collect()),
        }))
    }
}

/// JSON has no number for NaN or infinity, but their text parses back.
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
            assert_eq!(Value::Array(list).to_string(), expected);
        }
    }

    #[test]
    fn no_change_of_a_byte_panics() {
        let whole = example(1, &nested(1, b"image"));
        for (at, byte) in (0..whole.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
            let record = Bytes::from([&whole[..at], &[byte], &whole[at + 1..]].concat());
            _ = Example::parse(&record).and_then(|example| example.get("a"));
        }
    }
}
