//! What the columns of a list hold for all its samples.

use std::sync::Arc;

use bytes::Bytes;

use super::report::digest;
use crate::data::field::NumberField;
use crate::data::schema::FieldValues;

/// The tensors and the fields of text of a list.
#[derive(Default)]
pub struct Columns {
    pub tensors: Vec<TensorValues>,
    pub texts: Vec<TextValues>,
    /// Empty unless a list of videos has ranges.
    pub ranges: Vec<TimeRange>,
}

/// A part of a video, in seconds from its first frame. It excludes `end`.
#[derive(Clone, Copy, PartialEq)]
pub struct TimeRange {
    pub start: f64,
    pub end: f64,
}

impl TimeRange {
    pub const WHOLE: Self = Self { start: 0.0, end: f64::INFINITY };
}

impl std::fmt::Display for TimeRange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.end.is_finite() {
            write!(f, "from {} s to {} s", self.start, self.end)
        } else {
            write!(f, "from {} s on", self.start)
        }
    }
}

/// A tensor's numbers for all samples.
pub struct TensorValues {
    pub tensor: NumberField,
    /// Sample after sample, as [`NumberField::push`] writes them.
    words: Vec<u32>,
    /// Where each sample's words end. Empty for a tensor of a fixed length.
    ends: Vec<usize>,
}

/// A field's text for all samples.
pub struct TextValues {
    name: Arc<str>,
    text: String,
    /// Where each sample's text ends.
    ends: Vec<usize>,
}

fn range(ends: &[usize], index: usize) -> std::ops::Range<usize> {
    index.checked_sub(1).map_or(0, |before| ends[before])..ends[index]
}

impl TensorValues {
    pub fn new(tensor: NumberField) -> Self {
        Self { tensor, words: Vec::new(), ends: Vec::new() }
    }

    /// Appends the words of the next sample.
    pub fn push(&mut self, words: &[u32]) {
        self.words.extend_from_slice(words);
        self.ends.extend((!self.tensor.is_fixed()).then_some(self.words.len()));
    }

    fn of_sample(&self, index: usize) -> &[u32] {
        if self.tensor.is_fixed() {
            &self.words[index * self.tensor.words()..][..self.tensor.words()]
        } else {
            &self.words[range(&self.ends, index)]
        }
    }
}

impl TextValues {
    pub fn new(name: Arc<str>) -> Self {
        Self { name, text: String::new(), ends: Vec::new() }
    }

    /// Appends the text of the next sample.
    pub fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.ends.push(self.text.len());
    }
}

impl Columns {
    /// Appends a sample's values to `values`.
    pub fn add_to(&self, index: usize, values: &mut FieldValues) {
        for column in &self.tensors {
            values.push(&column.tensor, column.of_sample(index));
        }
        for TextValues { name, text, ends } in &self.texts {
            values.bytes.push((name.clone(), Bytes::copy_from_slice(&text.as_bytes()[range(ends, index)])));
        }
    }

    /// See [`Dataset::contents`](super::Dataset::contents).
    pub fn contents(&self) -> Vec<(String, String)> {
        let of_tensor = |TensorValues { tensor, words, ends }: &TensorValues| {
            let ends = ends.iter().flat_map(|&end| (end as u64).to_le_bytes()).collect::<Vec<_>>();
            let parts =
                [bytemuck::cast_slice(words)].into_iter().chain((!ends.is_empty()).then_some(&ends[..]));
            (format!("the list's tensor `{}`", tensor.name), digest(parts))
        };
        let of_text = |TextValues { name, text, ends }: &TextValues| {
            (
                format!("the list's field `{name}`"),
                digest((0..ends.len()).map(|index| &text[range(ends, index)])),
            )
        };
        let times = self.ranges.iter().flat_map(|range| [range.start, range.end]).map(f64::to_le_bytes);
        let ranges =
            (!self.ranges.is_empty()).then(|| ("a start or an end in the list".into(), digest(times)));
        self.tensors.iter().map(of_tensor).chain(self.texts.iter().map(of_text)).chain(ranges).collect()
    }
}
