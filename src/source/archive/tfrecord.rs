//! Samples from a TFRecord file: each a length, a `tf.train.Example`, and a checksum for both.

use bytes::Bytes;

use super::ReadContext;
use super::example::Example;
use super::input::ShardInput;
use super::layout::{self, PresenceFlags};
use super::samples::{ResumePoint, ShardParser, ShardSample};
use super::storage::Blob;
use crate::base::error::{Error, Result, error};
use crate::source::Record;
use crate::source::datum::{Datum, Selector};

/// The features that may hold a sample's key.
const KEY_FEATURES: [&str; 2] = ["image/filename", "key"];
const LONGEST_KEY: usize = 4096;
/// Where ImageNet's records, and those that follow their form, have a label and the name of its class.
const IMAGENET_LABEL: &str = "image/class/label";
const IMAGENET_CLASS_NAMES: [&str; 2] = ["image/class/synset", "image/class/text"];

/// Parses a TFRecord file's records as samples.
pub struct TfRecord<'a> {
    /// The shard's name, for the keys of records that state none.
    pub file: &'a str,
    pub context: &'a ReadContext,
}

/// A CRC-32C as TFRecord files store it.
pub fn masked_crc(checksum: u32) -> [u8; 4] {
    checksum.rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// The length that a record begins with, if its checksum is right.
pub fn length(start: &[u8]) -> Option<u64> {
    let (length, rest) = start.split_first_chunk()?;
    rest.starts_with(&masked_crc(crc32c::crc32c(length))).then(|| u64::from_le_bytes(*length))
}

impl ShardParser for TfRecord<'_> {
    fn next(&mut self, input: &mut ShardInput, is_wanted: bool, number: u64) -> Result<Option<ShardSample>> {
        let offset = input.offset;
        let mut header = [0; 12];
        if !input.fill(&mut header)? {
            return Ok(None);
        }
        let len = length(&header).ok_or_else(|| match offset {
            0 => input.wrong_format(),
            _ => input.damaged(format_args!("the checksum of the length at byte {offset} is wrong")),
        })?;
        let size_check = self.context.check_size(len);
        let mut writer =
            (is_wanted && size_check.is_ok()).then(|| self.context.storage.writer(len)).transpose()?;
        let mut checksum = 0;
        input.read(len, |chunk| {
            let Some(writer) = &mut writer else { return Ok(()) };
            checksum = crc32c::crc32c_append(checksum, chunk);
            writer.write(chunk)
        })?;
        let mut stated = [0; 4];
        if !input.fill(&mut stated)? {
            return Err(input.cut_short());
        }
        let key = || format!("{}:{number}", self.file);
        let failed = |cause: Error| (Record::new(key(), Err(cause)), PresenceFlags::default());
        let (record, presence) = match (writer, size_check) {
            (Some(writer), _) if stated == masked_crc(checksum) => {
                let blob = writer.finish();
                let bytes = blob.bytes()?;
                let _parse_guard = self.context.storage.lock_for_parse(len);
                match Example::parse(&bytes) {
                    Ok(example) => self.record(&example, &blob, &bytes, key)?,
                    Err(cause) => failed(cause),
                }
            }
            (Some(_), _) => {
                failed(error!(Sample, "its checksum is wrong").with_help("copy or write the shard again"))
            }
            (None, Err(refusal)) if is_wanted => failed(refusal),
            (None, _) => (ShardSample::skipped_record(String::new()), PresenceFlags::default()),
        };
        Ok(Some(ShardSample { record, presence, checksum: u32::from_le_bytes(stated), is_regrouped: false }))
    }

    fn resume_point(&self, input: &ShardInput) -> Option<ResumePoint> {
        Some(ResumePoint { offset: input.offset, ..ResumePoint::default() })
    }
}

impl TfRecord<'_> {
    /// Makes the record of `example`, which was parsed from `bytes`. Those are the bytes of `blob`.
    fn record(
        &self,
        example: &Example,
        blob: &Blob,
        bytes: &Bytes,
        numbered_key: impl FnOnce() -> String,
    ) -> Result<(Record, PresenceFlags)> {
        let ReadContext { layout, storage, .. } = self.context;
        let image = match layout.image.iter().find_map(|name| Some((name, example.get(name).transpose()?))) {
            Some((_, Ok(Datum::Bytes(image)))) => {
                let start = if image.is_empty() { 0 } else { image.as_ptr().addr() - bytes.as_ptr().addr() };
                Ok(blob.slice(start..start + image.len()).into_content())
            }
            Some((name, _)) => Err(error!(Sample, "its `{name}` is not one string of bytes")
                .with_help("set `source.image` to the feature that holds an encoded image")),
            None => Err(layout::no_image(example.names())),
        };
        let presence = layout.presence(image.is_ok(), |name| example.has(name));
        let key = stated_key(example).unwrap_or_else(numbered_key);
        let mut record = layout.record(key, image, storage, |name| example.get(name))?;
        if record.content.is_ok() && record.failure.is_none() {
            record.failure = self.check_class_name(example, record.fields.label()).err();
        }
        Ok((record, presence))
    }

    /// A record that names its class shows at once whether its label counts as `classes` does.
    fn check_class_name(&self, example: &Example, label: i64) -> Result<()> {
        let layout = &self.context.layout;
        let is_imagenet = |first: &Selector| first.name == IMAGENET_LABEL && example.has(IMAGENET_LABEL);
        if label < 0 || layout.classes.is_empty() || !layout.label.first().is_some_and(is_imagenet) {
            return Ok(());
        }
        let [synset, _] = IMAGENET_CLASS_NAMES;
        for feature in IMAGENET_CLASS_NAMES {
            // Two synsets may share a text, as ImageNet's cranes do. Beside a synset, a text only shows a shift by one.
            let is_unique = feature == synset || !example.has(synset);
            if let Ok(Some(Datum::Bytes(name))) = example.get(feature)
                && let Some((name, &class)) =
                    str::from_utf8(&name).ok().and_then(|name| layout.classes.get_key_value(name))
                && class != label
                && (is_unique || class.abs_diff(label) == 1)
            {
                return Err(error!(
                    Sample,
                    "its label is {label}, but its `{feature}` is `{name}`, which is number {class} in `source.classes`"
                )
                .with_help(format_args!(
                    "set `label_offset = {}` in the source if all labels are shifted so, or else put the classes \
                     in the order of their labels",
                    layout.label_offset + class - label
                )));
            }
        }
        Ok(())
    }
}

/// The key that a record gives itself, if it is usable.
fn stated_key(example: &Example) -> Option<String> {
    KEY_FEATURES.iter().find_map(|name| match example.get(name).ok()?? {
        Datum::Bytes(key) => {
            (1..=LONGEST_KEY).contains(&key.len()).then(|| crate::base::text::key(&key).into_owned())
        }
        Datum::List(list) => {
            let items = &list[1..list.len() - 1];
            (!items.is_empty() && !items.contains(',')).then(|| items.into())
        }
        Datum::Numbers(_) => None,
    })
}
