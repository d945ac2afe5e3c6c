//! The `mix` source: the samples of its parts, one part after another. The order does the mixing.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use super::report::contents_of_part;
use super::{Annotator, Dataset, DatasetFacts, ReadFor, SampleStore, SourceSample};
use crate::base::error::{Result, error};
use crate::data::field::NumberField;
use crate::data::schema::{FieldPlace, FieldValues, Schema};

/// The dataset of a mix: its parts one after another, with one list of classes.
pub struct Mix {
    parts: Vec<MixPart>,
    classes: Vec<String>,
    schema: Schema,
}

/// One dataset of a mix, and how its indices, labels and fields map to the mix's.
struct MixPart {
    name: String,
    dataset: Arc<dyn Dataset>,
    /// The mix's index of the part's first sample.
    start: usize,
    /// The mix's label for each of the part's. Empty where the part keeps its labels.
    labels: Vec<i64>,
    /// For each of the mix's fields, its place in the part's samples. Parts may list their tensors in any order.
    places: Vec<FieldPlace>,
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
        let (first, first_dataset, mix_schema) = &datasets[0];
        for (name, dataset, schema) in &datasets {
            let places = mix_schema.numbers().map(|(field, _)| place_of(field, first, (name, schema)));
            let places = places.collect::<Result<_>>()?;
            if dataset.facts().listed_tensors != first_dataset.facts().listed_tensors {
                return Err(error!(
                    Spec,
                    "the parts `{first}` and `{name}` have different classes in a multi-hot tensor"
                )
                .with_help("give it the same `classes` in every part"));
            }
            parts.push(MixPart {
                name: name.clone(),
                dataset: dataset.clone(),
                start,
                labels: Vec::new(),
                places,
            });
            start += dataset.len();
        }
        Ok(Self { classes: unify_classes(&mut parts), parts, schema: mix_schema.clone() })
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

/// The place at which the samples of the `other` part have a field of the `first` part.
fn place_of(field: &NumberField, first: &str, (other, schema): (&str, &Schema)) -> Result<FieldPlace> {
    let is_same = |candidate: &NumberField| {
        candidate.name == field.name
            && (&candidate.form, &candidate.axes, candidate.dtype(), candidate.mix)
                == (&field.form, &field.axes, field.dtype(), field.mix)
    };
    schema.numbers().find(|(candidate, _)| is_same(candidate)).map(|(_, place)| place).ok_or_else(|| {
        let (name, width, dtype) = (&field.name, field.width(), field.dtype());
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
        let SourceSample { mut images, fields: mut own } = part.dataset.read(index, purpose);
        let mut fields = FieldValues::of_label(part.relabel(own.label()));
        fields.bytes = std::mem::take(&mut own.bytes);
        // A sample that has failed may lack some.
        if images.iter().all(|image| image.media.is_ok()) && matches!(purpose, ReadFor::Batch(_)) {
            for (tensor, place) in self.schema.tensors().iter().zip(&part.places[1..]) {
                fields.push(tensor, own.get(place));
            }
        }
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
        let highest = self
            .parts
            .iter()
            .zip(&parts)
            .filter_map(|(part, (_, facts))| Some(part.relabel(facts.highest_label?)));
        facts.highest_label = highest.max();
        facts.report.upgrades =
            parts.into_iter().flat_map(|(_, part_facts)| part_facts.report.upgrades).collect();
        facts
    }

    fn contents(&self) -> Vec<(String, String)> {
        self.parts.iter().flat_map(|part| contents_of_part(&part.name, &*part.dataset)).collect()
    }
}
