//! The fields that a source's samples have beside their images, and one sample's values of them.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;

use super::field::{Mixing, NumberField};
use crate::base::format::DType;

/// The label of a sample that has none.
pub const NO_LABEL: i64 = -1;

/// The words that the label takes, at the start of a sample's numbers.
const LABEL_WORDS: usize = 2;

/// The fields that a source declares. Every source has the label.
#[derive(Clone)]
pub struct Schema {
    /// The label, and then the source's tensors.
    numbers: Vec<NumberField>,
    /// The names of the fields of text or bytes. A sample may lack any of them.
    pub bytes: Vec<Arc<str>>,
}

impl Default for Schema {
    fn default() -> Self {
        let label = NumberField::new("label", Some(DType::I64));
        Self {
            numbers: vec![NumberField { fill: NO_LABEL as i32, mix: Some(Mixing::Own), ..label }],
            bytes: Vec::new(),
        }
    }
}

impl Schema {
    /// A schema with the label and then `tensors`, in the order in which each sample has its numbers.
    pub fn with_tensors(tensors: impl IntoIterator<Item = NumberField>) -> Self {
        let mut schema = Self::default();
        schema.numbers.extend(tensors);
        schema
    }

    /// The fields of numbers but the label.
    pub fn tensors(&self) -> &[NumberField] {
        &self.numbers[1..]
    }

    /// Each field of numbers, from the label on, with its place in [`FieldValues`].
    pub fn numbers(&self) -> impl Iterator<Item = (&NumberField, FieldPlace)> {
        self.numbers.iter().scan((0, 0), |(words, lists), field| {
            let place = if field.is_fixed() {
                *words += field.words();
                FieldPlace::Words(*words - field.words()..*words)
            } else {
                *lists += 1;
                FieldPlace::List(*lists - 1)
            };
            Some((field, place))
        })
    }

    /// The tensors that operators can take as inputs, which are those of a fixed length.
    pub fn operands(&self) -> impl Iterator<Item = (&NumberField, FieldPlace)> {
        self.numbers().skip(1).filter(|(field, _)| field.is_fixed())
    }
}

/// Where a field's words are among a sample's values.
#[derive(Clone)]
pub enum FieldPlace {
    Words(Range<usize>),
    List(usize),
}

/// One sample's values of the fields of its source's [`Schema`].
#[derive(Clone)]
pub struct FieldValues {
    /// The numbers of all fixed fields one after another, as [`NumberField::push`] writes them.
    /// Up to eight words need no allocation.
    pub words: SmallVec<[u32; 8]>,
    /// The numbers of each ragged field, and the labels of each multi-hot one.
    pub lists: Vec<Vec<u32>>,
    /// The fields of text or bytes that the sample has, each with its name.
    pub bytes: Vec<(Arc<str>, Bytes)>,
}

impl Default for FieldValues {
    fn default() -> Self {
        Self::of_label(NO_LABEL)
    }
}

impl FieldValues {
    /// Values that hold only `label`. The caller appends those of further fields.
    pub fn of_label(label: i64) -> Self {
        Self {
            words: SmallVec::from_slice(&bytemuck::cast::<i64, [u32; LABEL_WORDS]>(label)),
            lists: Vec::new(),
            bytes: Vec::new(),
        }
    }

    /// Appends the words of the schema's next field.
    pub fn push(&mut self, field: &NumberField, words: &[u32]) {
        if field.is_fixed() {
            self.words.extend_from_slice(words);
        } else {
            self.lists.push(words.to_vec());
        }
    }

    pub fn get(&self, place: &FieldPlace) -> &[u32] {
        match place {
            FieldPlace::Words(range) => &self.words[range.clone()],
            FieldPlace::List(index) => &self.lists[*index],
        }
    }

    /// The field of text or bytes with this name.
    pub fn find_bytes(&self, name: &str) -> Option<&Bytes> {
        self.bytes.iter().find(|(other, _)| **other == *name).map(|(_, bytes)| bytes)
    }

    pub fn label(&self) -> i64 {
        bytemuck::pod_read_unaligned(bytemuck::cast_slice(&self.words[..LABEL_WORDS]))
    }

    pub fn set_label(&mut self, label: i64) {
        self.words[..LABEL_WORDS].copy_from_slice(&bytemuck::cast::<i64, [u32; LABEL_WORDS]>(label));
    }
}
