//! The `mix` source: the samples of its parts, one part after another. The order does the mixing.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::report::contents_of_part;
use super::{Annotator, Dataset, DatasetFacts, ReadFor, SampleStore, SourceSample};
use crate::base::error::{Result, error};
use crate::data::field::NumberField;
use crate::data::schema::Schema;

/// The dataset of a mix: its parts one after another, with one list of classes.
pub struct Mix {
    parts: Vec<MixPart>,
    classes: Vec<String>,
}

/// One dataset of a mix, and how its indices, labels and fields map to the mix's.
struct MixPart {
    name: String,
    dataset: Arc<dyn Dataset>,
    /// The mix's index of the part's first sample.
    start: usize,
    /// The mix's label for each of the part's. Empty where the part keeps its labels.
    labels: Vec<i64>,
    /// For each of the mix's fields, its range in the words of the part's samples. Parts may list their tensors in any
    /// order.
    word_ranges: Vec<Range<usize>>,
}

impl MixPart {
    /// The mix's label for one of the part's.
    fn relabel(&self, label: i64) -> i64 {
        usize::try_from(label).ok().and_then(|index| self.labels.get(index).copied()).unwrap_or(label)
    }

    /// Wraps `annotate`, so that its objects have the mix's labels.
    fn relabelling<'a>(&'a self, annotate: Annotator<'a>) -> Annotator<'a> {
        Box::new(move |labelled, with_masks| {
            let mut annotations = annotate(labelled, with_masks)?;
            for object in annotations.iter_mut().flat_map(|annotations| &mut annotations.objects) {
                object.label = self.relabel(object.label);
            }
            Ok(annotations)
        })
    }
}

impl Mix {
    /// Joins datasets, each with its name and schema. All must have tensors of the same names.
    pub fn new(datasets: Vec<(String, Arc<dyn Dataset>, Schema)>) -> Result<Self> {
        let mut parts = Vec::new();
        let mut start = 0;
        let (first, _, mix_schema) = &datasets[0];
        for (name, dataset, schema) in &datasets {
            let word_ranges =
                mix_schema.numbers().map(|(field, _)| word_range_of(field, first, (name, schema)));
            let word_ranges = word_ranges.collect::<Result<_>>()?;
            parts.push(MixPart {
                name: name.clone(),
                dataset: dataset.clone(),
                start,
                labels: Vec::new(),
                word_ranges,
            });
            start += dataset.len();
        }
        Ok(Self { classes: unify_classes(&mut parts), parts })
    }

    /// The part that has a sample, and the sample's index in that part.
    fn locate(&self, index: usize) -> (&MixPart, usize) {
        let part = &self.parts[self.parts.partition_point(|part| part.start <= index) - 1];
        (part, index - part.start)
    }
}

/// Gives the mix's classes, and sets each part's `labels`. The first part keeps its labels, and names that are new come
/// after them.
fn unify_classes(parts: &mut [MixPart]) -> Vec<String> {
    let names: Vec<_> = parts.iter().map(|part| part.dataset.facts().classes).collect();
    if names.iter().any(Vec::is_empty) {
        return Vec::new();
    }
    let mut classes = names[0].clone();
    let mut labels: HashMap<&String, i64> = names[0].iter().zip(0..).collect();
    for (part, part_names) in parts.iter_mut().zip(&names).filter(|(_, part_names)| **part_names != names[0])
    {
        for name in part_names {
            // An empty name is a gap between COCO's ids, which nothing has as its label.
            part.labels.push(match name.is_empty() {
                true => -1,
                false => *labels.entry(name).or_insert_with(|| {
                    classes.push(name.clone());
                    classes.len() as i64 - 1
                }),
            });
        }
    }
    classes
}

/// The range of words in which the samples of the `other` part have a field of the `first` part.
fn word_range_of(field: &NumberField, first: &str, (other, schema): (&str, &Schema)) -> Result<Range<usize>> {
    let is_same = |candidate: &NumberField| {
        candidate.name == field.name
            && (candidate.width, candidate.dtype(), candidate.mix) == (field.width, field.dtype(), field.mix)
    };
    schema.numbers().find(|(candidate, _)| is_same(candidate)).map(|(_, range)| range).ok_or_else(|| {
        let (name, width, dtype) = (&field.name, field.width, field.dtype());
        error!(Spec, "the tensor `{name}` has {width} column(s) of {dtype} in the part `{first}`, but differs in `{other}`")
            .with_help("give it equally many in every part, and the same `dtype` and `mix`")
    })
}

impl SampleStore for Mix {
    fn key(&self, index: usize) -> Cow<'_, str> {
        let (part, index) = self.locate(index);
        format!("{}/{}", part.name, part.dataset.key(index)).into()
    }

    fn read(&self, index: usize, purpose: ReadFor) -> SourceSample<'_> {
        let (part, index) = self.locate(index);
        let SourceSample { mut images, mut fields } = part.dataset.read(index, purpose);
        fields.words =
            part.word_ranges.iter().flat_map(|range| &fields.words[range.clone()]).copied().collect();
        fields.set_label(part.relabel(fields.label()));
        for image in &mut images {
            image.annotator = image.annotator.take().map(|annotate| part.relabelling(annotate));
        }
        SourceSample { images, fields }
    }

    fn decoded_bytes(&self, index: usize) -> Option<u64> {
        let (part, index) = self.locate(index);
        part.dataset.decoded_bytes(index)
    }
}

impl Dataset for Mix {
    fn len(&self) -> usize {
        self.parts.last().map_or(0, |last| last.start + last.dataset.len())
    }

    fn checkpoint_key(&self, index: usize) -> Cow<'_, str> {
        let (part, index) = self.locate(index);
        format!("{}/{}", part.name, part.dataset.checkpoint_key(index)).into()
    }

    fn label(&self, index: usize) -> i64 {
        let (part, index) = self.locate(index);
        part.relabel(part.dataset.label(index))
    }

    fn facts(&self) -> DatasetFacts {
        let parts = Vec::from_iter(self.parts.iter().map(|part| (&*part.name, part.dataset.facts())));
        let mut facts = DatasetFacts { classes: self.classes.clone(), ..DatasetFacts::of_parts(&parts) };
        facts.report.upgrades =
            parts.into_iter().flat_map(|(_, part_facts)| part_facts.report.upgrades).collect();
        facts
    }

    fn contents(&self) -> Vec<(String, String)> {
        self.parts.iter().flat_map(|part| contents_of_part(&part.name, &*part.dataset)).collect()
    }
}
