//! Samples from a TFRecord file: each a length, a `tf.train.Example`, and a checksum for both.

use bytes::Bytes;

use super::Reading;
use super::datum::{Datum, Selector};
use super::example::Example;
use super::input::Input;
use super::layout::{self, Parts};
use super::samples::{Mark, Parser, Sample};
use super::storage::Blob;
use crate::base::error::{Error, Result, error};
use crate::source::Record;

const KEYS: [&str; 2] = ["image/filename", "key"];
const LONGEST_KEY: usize = 4096;
/// Where ImageNet's records, and those that follow their form, have a label and the name of its class.
const IMAGENET_LABEL: &str = "image/class/label";
const IMAGENET_CLASS_NAMES: [&str; 2] = ["image/class/synset", "image/class/text"];

pub struct TfRecord<'a> {
    pub file: &'a str,
    pub reading: &'a Reading,
}

pub fn masked(sum: u32) -> [u8; 4] {
    sum.rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// The length that a record begins with, if its checksum is right.
pub fn length(start: &[u8]) -> Option<u64> {
    let (length, rest) = start.split_first_chunk()?;
    rest.starts_with(&masked(crc32c::crc32c(length))).then(|| u64::from_le_bytes(*length))
}

impl Parser for TfRecord<'_> {
    fn next(&mut self, input: &mut Input, is_wanted: bool, number: u64) -> Result<Option<Sample>> {
        let (at, mut header) = (input.offset, [0; 12]);
        if !input.fill(&mut header)? {
            return Ok(None);
        }
        let len = length(&header).ok_or_else(|| match at {
            0 => input.foreign(),
            _ => input.damaged(format_args!("the checksum of the length at byte {at} is wrong")),
        })?;
        let fits = self.reading.check_size(len);
        let mut writer = (is_wanted && fits.is_ok()).then(|| self.reading.storage.writer(len)).transpose()?;
        let (mut sum, mut stated) = (0, [0; 4]);
        input.read(len, |piece| {
            let Some(writer) = &mut writer else { return Ok(()) };
            sum = crc32c::crc32c_append(sum, piece);
            writer.write(piece)
        })?;
        if !input.fill(&mut stated)? {
            return Err(input.cut_short());
        }
        let key = || format!("{}:{number}", self.file);
        let failed = |cause: Error| (Record::new(key(), Err(cause)), Parts::default());
        let (record, parts) = match (writer, fits) {
            (Some(writer), _) if stated == masked(sum) => {
                let blob = writer.finish();
                let bytes = blob.bytes()?;
                let _turn = self.reading.storage.turn_to_parse(len);
                match Example::parse(&bytes) {
                    Ok(example) => self.record(&example, (&blob, &bytes), key)?,
                    Err(cause) => failed(cause),
                }
            }
            (Some(_), _) => {
                failed(error!(Sample, "its checksum is wrong").with_help("copy or write the shard again"))
            }
            (None, Err(refusal)) if is_wanted => failed(refusal),
            (None, _) => (Sample::unread(String::new()), Parts::default()),
        };
        Ok(Some(Sample { record, parts, sum: u32::from_le_bytes(stated), is_regrouped: false }))
    }

    fn mark(&self, input: &Input) -> Option<Mark> {
        Some(Mark { offset: input.offset, ..Mark::default() })
    }
}

impl TfRecord<'_> {
    /// `example` was parsed from `bytes`, which are those of `blob`.
    fn record(
        &self,
        example: &Example,
        (blob, bytes): (&Blob, &Bytes),
        numbered: impl FnOnce() -> String,
    ) -> Result<(Record, Parts)> {
        let Reading { layout, storage, .. } = self.reading;
        let image = match layout.image.iter().find_map(|name| Some((name, example.get(name).transpose()?))) {
            Some((_, Ok(Datum::Bytes(image)))) => {
                let start = if image.is_empty() { 0 } else { image.as_ptr().addr() - bytes.as_ptr().addr() };
                Ok(blob.slice(start..start + image.len()).into_content())
            }
            Some((name, _)) => Err(error!(Sample, "its `{name}` is not one string of bytes")
                .with_help("set `source.image` to the feature that holds an encoded image")),
            None => Err(layout::no_image(example.names())),
        };
        let parts = layout.parts(image.is_ok(), |name| example.has(name));
        let key = stated_key(example).unwrap_or_else(numbered);
        let mut record = layout.record(key, image, storage, |name| example.get(name))?;
        if record.content.is_ok() && record.failure.is_none() {
            record.failure = self.check_class_name(example, record.fields.label()).err();
        }
        Ok((record, parts))
    }

    /// A record that names its class shows at once whether its label counts as `classes` does.
    fn check_class_name(&self, example: &Example, label: i64) -> Result<()> {
        let layout = &self.reading.layout;
        let is_imagenet = |first: &Selector| first.name == IMAGENET_LABEL && example.has(IMAGENET_LABEL);
        if label < 0 || layout.classes.is_empty() || !layout.label.first().is_some_and(is_imagenet) {
            return Ok(());
        }
        let [synset, _] = IMAGENET_CLASS_NAMES;
        for feature in IMAGENET_CLASS_NAMES {
            // Two synsets may share a text, as ImageNet's cranes do. Beside a synset, a text only shows a shift by one.
            let is_unique = feature == synset || !example.has(synset);
            if let Ok(Some(Datum::Bytes(name))) = example.get(feature)
                && let Some((name, &place)) =
                    str::from_utf8(&name).ok().and_then(|name| layout.classes.get_key_value(name))
                && place != label
                && (is_unique || place.abs_diff(label) == 1)
            {
                return Err(error!(
                    Sample,
                    "its label is {label}, but its `{feature}` is `{name}`, which is number {place} in `source.classes`"
                )
                .with_help(format_args!(
                    "set `label_offset = {}` in the source if all labels are shifted so, or else put the classes \
                     in the order of their labels",
                    layout.label_offset + place - label
                )));
            }
        }
        Ok(())
    }
}

fn stated_key(example: &Example) -> Option<String> {
    KEYS.iter().find_map(|name| match example.get(name).ok()?? {
        Datum::Bytes(key) => {
            (1..=LONGEST_KEY).contains(&key.len()).then(|| crate::base::text::key(&key).into_owned())
        }
        Datum::List(list) => {
            let items = &list[1..list.len() - 1];
            (!items.is_empty() && !items.contains(',')).then(|| items.into())
        }
    })
}
