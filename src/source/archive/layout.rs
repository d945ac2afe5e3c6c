//! Which members or features of a sample are its image, its label and its side fields.

use std::collections::HashMap;

use smallvec::SmallVec;

use super::storage::BlobStorage;
use super::videos::ShardVideos;
use crate::base::error::{Error, ErrorKind, Result, error};
use crate::source::datum::{Datum, SelectedValue, Selector};
use crate::source::media::FileFilter;
use crate::source::side_fields::SideFields;
use crate::source::{Record, RecordContent};

/// A message lists this many names of members or features, each up to this many letters.
pub const MAX_LISTED: usize = 20;
const LONGEST_LISTED: usize = 40;

/// The members or features that hold a sample's image, label, tensors and fields.
#[derive(Clone, Default)]
pub struct SampleLayout {
    /// The names that the image may have. In a tar, an empty list stands for every image extension.
    pub image: Vec<String>,
    /// The first of these that a sample has is its label.
    pub label: Vec<Selector>,
    /// Whether `source.label` was given, so that a sample without a label always fails.
    pub needs_label: bool,
    /// Is added to a label that is a number.
    pub label_offset: i64,
    /// Each class's label.
    pub classes: HashMap<String, i64>,
    pub side: SideFields,
    /// Set where a video takes the place of the image.
    pub videos: Option<ShardVideos>,
}

/// Whether a sample has the image, the label and each field that a layout names.
#[derive(Clone, Default)]
pub struct PresenceFlags {
    pub image: bool,
    pub label: bool,
    /// In the order of [`SideFields::bytes`].
    pub fields: SmallVec<[bool; 8]>,
}

impl SampleLayout {
    /// Tells by its name or its content whether a member may be a sample's image or video.
    pub fn filter(&self) -> FileFilter {
        if self.videos.is_some() { FileFilter::videos(None) } else { FileFilter::default() }
    }

    /// The members or features from which more than the image is taken.
    pub fn side_names(&self) -> impl Iterator<Item = &str> {
        self.label.iter().map(|selector| selector.name.as_str()).chain(self.side.names())
    }

    /// Whether the member or feature `name` holds a label, a tensor or a field.
    pub fn wants(&self, name: &str) -> bool {
        self.side_names().any(|wanted| wanted == name)
    }

    /// The flags of a sample. `has` tells whether it has a member or feature of a given name.
    pub fn presence(&self, image: bool, has: impl Fn(&str) -> bool) -> PresenceFlags {
        let label = self.label.iter().any(|selector| has(&selector.name));
        PresenceFlags { image, label, fields: self.side.bytes.iter().map(|field| has(field)).collect() }
    }

    /// What decides the tensors, for a checkpoint to compare.
    pub fn identity_lines(&self) -> impl Iterator<Item = String> {
        let tensors = self
            .side
            .tensors
            .iter()
            .map(|(tensor, from)| format!("{} {from} {}", tensor.name, tensor.width()));
        self.image.iter().cloned().chain(self.label.iter().map(Selector::to_string)).chain(tensors)
    }

    /// Makes a sample's record. `find` gives what the sample has under a name. Whatever is wrong with the sample
    /// fails it alone.
    pub fn record(
        &self,
        key: String,
        image: Result<RecordContent>,
        storage: &BlobStorage,
        find: impl Fn(&str) -> Result<Option<Datum>>,
    ) -> Result<Record> {
        let mut record = Record::new(key, image);
        if record.content.is_ok() {
            match self.add_side_data(&mut record, storage, find) {
                Err(outage) if outage.kind() != ErrorKind::Sample => return Err(outage),
                outcome => record.failure = outcome.err(),
            }
        }
        Ok(record)
    }

    /// Adds the label, the tensors and the fields to `record`.
    fn add_side_data(
        &self,
        record: &mut Record,
        storage: &BlobStorage,
        find: impl Fn(&str) -> Result<Option<Datum>>,
    ) -> Result<()> {
        match self.find_label(&find)? {
            Some(label) => record.fields.set_label(label),
            None if self.needs_label => {
                return Err(self.label[0].missing("label").with_help(
                    "check `source.label`, and in a tar that a sample's members are adjacent, as `tar \
                     --sort=name` writes them",
                ));
            }
            None => {}
        }
        self.side.add_tensors(&mut record.fields, &find)?;
        let mut fields = Vec::new();
        for name in &self.side.bytes {
            if let Some(datum) = find(name)? {
                // A slice would keep the whole record for as long as its batch lives.
                fields.push((name.clone(), storage.copy(&datum.into_bytes())?));
            }
        }
        record.fields.bytes = fields;
        Ok(())
    }

    pub fn find_label(&self, find: impl Fn(&str) -> Result<Option<Datum>>) -> Result<Option<i64>> {
        for selector in &self.label {
            if let Some(datum) = find(&selector.name)?
                && let Some(value) = selector.select(&datum)?
            {
                return self.label_of(&value, selector).map(Some);
            }
        }
        Ok(None)
    }

    /// The label that a class's name or a number stands for.
    fn label_of(&self, value: &SelectedValue, selector: &Selector) -> Result<i64> {
        if let Some(&label) = value.name().and_then(|name| self.classes.get(&*name)) {
            return Ok(label);
        }
        let classes = self.classes.len() as i64;
        let offset = self.label_offset;
        let Some(stored) = value.whole_number() else {
            let wanted = if classes == 0 { "a whole number" } else { "one of `source.classes`" };
            return Err(error!(Sample, "its label in {selector} is {value}, which is not {wanted}")
                .with_help(
                    "list the names in `source.classes`, or set `source.label` to another place or to false",
                ));
        };
        // -1 says that a sample has no label, wherever the others start.
        if stored == -1 || classes == 0 && offset == 0 {
            return Ok(stored);
        }
        let is_valid = |label: &i64| *label >= 0 && (classes == 0 || *label < classes);
        stored.checked_add(offset).filter(is_valid).ok_or_else(|| {
            let shifted = match offset {
                0 => String::new(),
                _ => format!(" with `source.label_offset = {offset}`"),
            };
            let fault = match classes {
                0 => "is out of range".into(),
                _ => format!("is not one of `source.classes`, numbered from 0 to {}", classes - 1),
            };
            error!(Sample, "its label in {selector} is {stored}, which{shifted} {fault}").with_help(
                "`source.label_offset` is added to each label: set `label_offset = -1` where the files count \
                 from 1, as ImageNet's TFRecords do",
            )
        })
    }
}

/// The error for a sample without an image. `names` are the members or features that it does have.
pub fn no_image<'a>(names: impl Iterator<Item = &'a str>) -> Error {
    error!(Sample, "it has no image among {}", listed(names)).with_help("name the image with `source.image`")
}

/// The first few names, each in backticks and cut to a length that suits a message.
pub fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut names = Vec::from_iter(names);
    names.sort_unstable();
    let quoted = |name: &&str| match name.char_indices().nth(LONGEST_LISTED) {
        Some((end, _)) => format!("`{}...`", &name[..end]),
        None => format!("`{name}`"),
    };
    Vec::from_iter(names.iter().take(MAX_LISTED).map(quoted)).join(", ")
}
