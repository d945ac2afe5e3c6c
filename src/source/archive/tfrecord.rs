//! Samples from a TFRecord file: each a length, a `tf.train.Example`, and a checksum for both.

use super::Format;
use super::example::Example;
use super::input::Input;
use super::layout::{self, Datum, Layout};
use super::samples::{Parser, Wanted};
use crate::error::{Result, error};
use crate::source::{Content, Record};

const KEYS: [&str; 2] = ["image/filename", "key"];

pub struct TfRecord<'a> {
    pub file: &'a str,
}

fn masked_sum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// The length that a record begins with, if its checksum is right.
pub fn length(start: &[u8]) -> Option<u64> {
    let (length, rest) = start.split_first_chunk()?;
    rest.starts_with(&masked_sum(length)).then(|| u64::from_le_bytes(*length))
}

impl Parser for TfRecord<'_> {
    fn next(&mut self, input: &mut Input, wanted: Option<Wanted>, number: u64) -> Result<Option<Record>> {
        let (at, mut header) = (input.offset, [0; 12]);
        if !input.fill(&mut header)? {
            return Ok(None);
        }
        let len = length(&header).ok_or_else(|| match at {
            0 => input.foreign(Format::TfRecord),
            _ => input.damaged(format_args!("the checksum of the length at byte {at} is wrong")),
        })?;
        let key = || format!("{}:{number}", self.file);
        let Some(Wanted { layout, .. }) = wanted.filter(|wanted| len <= wanted.max_bytes) else {
            input.skip(len.saturating_add(4))?;
            let refused = |wanted: Wanted| Record::new(key(), Err(layout::too_large(len, wanted.max_bytes)));
            return Ok(Some(wanted.map_or_else(|| self.unread(), refused)));
        };
        let mut data = input.bytes(len + 4)?;
        let sum = data.split_off(len as usize);
        let example = if *sum == masked_sum(&data) {
            Example::parse(&data)
        } else {
            Err(error!(Sample, "its checksum is wrong").with_help("copy or write the shard again"))
        };
        Ok(Some(match example {
            Ok(example) => record(&example, layout, key),
            Err(cause) => Record::new(key(), Err(cause)),
        }))
    }

    fn offset(&self, input: &Input) -> Option<u64> {
        Some(input.offset)
    }
}

fn record(example: &Example, layout: &Layout, numbered: impl FnOnce() -> String) -> Record {
    let key = KEYS.iter().find_map(|name| match example.get(name).ok()?? {
        Datum::Bytes(key) => {
            (1..=4096).contains(&key.len()).then(|| String::from_utf8_lossy(&key).into_owned())
        }
        Datum::List(list) => (list.len() == 1).then(|| list[0].to_string()),
    });
    let image = match layout.image.iter().find_map(|name| Some((name, example.get(name).transpose()?))) {
        Some((_, Ok(Datum::Bytes(bytes)))) => Ok(Content::Encoded(bytes)),
        Some((name, _)) => Err(error!(Sample, "its `{name}` is not one string of bytes")
            .with_help("set `source.image` to the feature that holds an encoded image")),
        None => Err(layout::no_image(example.names())),
    };
    layout.record(key.unwrap_or_else(numbered), image, |name| example.get(name))
}
