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

    /// The fields of numbers but the label. Operators can take them as inputs.
    pub fn tensors(&self) -> &[NumberField] {
        &self.numbers[1..]
    }

    /// Each field of numbers, from the label on, with its place in [`FieldValues::words`].
    pub fn numbers(&self) -> impl Iterator<Item = (&NumberField, Range<usize>)> {
        self.numbers.iter().scan(0, |end, field| {
            let start = *end;
            *end += field.words();
            Some((field, start..*end))
        })
    }
}

/// One sample's values of the fields of its source's [`Schema`].
#[derive(Clone)]
pub struct FieldValues {
    /// The numbers of all fields one after another, as [`NumberField::push`] writes them.
    /// Up to eight words need no allocation.
    pub words: SmallVec<[u32; 8]>,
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
            bytes: Vec::new(),
        }
    }

    pub fn label(&self) -> i64 {
        bytemuck::pod_read_unaligned(bytemuck::cast_slice(&self.words[..LABEL_WORDS]))
    }

    pub fn set_label(&mut self, label: i64) {
        self.words[..LABEL_WORDS].copy_from_slice(&bytemuck::cast::<i64, [u32; LABEL_WORDS]>(label));
    }
}
