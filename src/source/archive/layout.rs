//! Which members or features of a sample are its image, its label and its side fields.

use std::collections::HashMap;
use std::sync::Arc;

use smallvec::SmallVec;

use super::datum::{Datum, Selected, Selector};
use super::storage::Storage;
use crate::base::error::{Error, ErrorKind, Result, error};
use crate::data::field::NumberField;
use crate::source::{Record, RecordContent};

/// A message lists this many names of members or features, each up to this many letters.
pub const MOST_LISTED: usize = 20;
const LONGEST_LISTED: usize = 40;

#[derive(Clone, Default)]
pub struct Layout {
    /// Any of these is the image. In a tar, none stands for every image's extension.
    pub image: Vec<String>,
    /// The first of these that a sample has is its label.
    pub label: Vec<Selector>,
    pub needs_label: bool,
    /// Is added to a label that is a number.
    pub label_offset: i64,
    /// Each class's label.
    pub classes: HashMap<String, i64>,
    /// Each with the place of its numbers.
    pub tensors: Vec<(NumberField, Selector)>,
    pub fields: Vec<Arc<str>>,
}

/// Which of the parts that a layout names a sample has.
#[derive(Clone, Default)]
pub struct Parts {
    pub image: bool,
    pub label: bool,
    /// In the order of [`Layout::fields`].
    pub fields: SmallVec<[bool; 8]>,
}

impl Layout {
    /// The members or features from which more than the image is taken.
    pub fn side_names(&self) -> impl Iterator<Item = &str> {
        let selectors = self.label.iter().chain(self.tensors.iter().map(|tensor| &tensor.1));
        selectors.map(|selector| selector.name.as_str()).chain(self.fields.iter().map(|field| &**field))
    }

    pub fn wants(&self, name: &str) -> bool {
        self.side_names().any(|wanted| wanted == name)
    }

    pub fn parts(&self, image: bool, has: impl Fn(&str) -> bool) -> Parts {
        let label = self.label.iter().any(|selector| has(&selector.name));
        Parts { image, label, fields: self.fields.iter().map(|field| has(field)).collect() }
    }

    /// What decides the tensors, for a checkpoint to compare.
    pub fn described(&self) -> impl Iterator<Item = String> {
        let tensors =
            self.tensors.iter().map(|(tensor, from)| format!("{} {from} {}", tensor.name, tensor.width));
        self.image.iter().cloned().chain(self.label.iter().map(Selector::to_string)).chain(tensors)
    }

    /// `find` gives what the sample has under a name. Whatever is wrong with the sample fails it alone.
    pub fn record(
        &self,
        key: String,
        image: Result<RecordContent>,
        storage: &Storage,
        find: impl Fn(&str) -> Result<Option<Datum>>,
    ) -> Result<Record> {
        let mut record = Record::new(key, image);
        if record.content.is_ok() {
            match self.fill(&mut record, storage, find) {
                Err(outage) if outage.kind() != ErrorKind::Sample => return Err(outage),
                outcome => record.failure = outcome.err(),
            }
        }
        Ok(record)
    }

    fn fill(
        &self,
        record: &mut Record,
        storage: &Storage,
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
        for (tensor @ NumberField { name, width, .. }, selector) in &self.tensors {
            let missing = || selector.missing(&format!("tensors.{name}"));
            let datum = find(&selector.name)?.ok_or_else(missing)?;
            let found = selector.select(&datum)?.ok_or_else(missing)?;
            let numbers = found.numbers(*width).ok_or_else(|| {
                error!(Sample, "its {selector} is {found}, but the tensor `{name}` takes {width} number(s)")
                    .with_help(format_args!("check `from` and `length` in `source.tensors.{name}`"))
            })?;
            numbers.into_iter().try_for_each(|number| tensor.push(number, &mut record.fields.words))?;
        }
        let mut fields = Vec::new();
        for name in &self.fields {
            match find(name)? {
                // A slice would keep the whole record for as long as its batch lives.
                Some(Datum::Bytes(bytes)) => fields.push((name.clone(), storage.copy(&bytes)?)),
                Some(Datum::List(list)) => fields.push((name.clone(), storage.copy(list.as_bytes())?)),
                None => {}
            }
        }
        record.fields.bytes = fields;
        Ok(())
    }

    fn find_label(&self, find: impl Fn(&str) -> Result<Option<Datum>>) -> Result<Option<i64>> {
        for selector in &self.label {
            if let Some(datum) = find(&selector.name)?
                && let Some(found) = selector.select(&datum)?
            {
                return self.label_of(&found, selector).map(Some);
            }
        }
        Ok(None)
    }

    fn label_of(&self, found: &Selected, selector: &Selector) -> Result<i64> {
        if let Some(&label) = found.name().and_then(|name| self.classes.get(&*name)) {
            return Ok(label);
        }
        let (classes, offset) = (self.classes.len() as i64, self.label_offset);
        let Some(stored) = found.whole_number() else {
            let wanted = if classes == 0 { "a whole number" } else { "one of `source.classes`" };
            return Err(error!(Sample, "its label in {selector} is {found}, which is not {wanted}")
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

/// `names` are those that the sample does have.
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
    Vec::from_iter(names.iter().take(MOST_LISTED).map(quoted)).join(", ")
}
