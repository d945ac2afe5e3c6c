//! The `mix` source: the samples of its parts, one part after another. The order does the mixing.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use super::clips::Clip;
use super::report::{Upgrade, contents_of_part, notes_of_part};
use super::{Columns, Dataset, LabelledImage, Opened, TensorConfig, annotated_by};
use crate::base::error::{Result, error};
use crate::base::random::Key;
use crate::data::annotations::{Annotated, Annotations};

pub struct Mix {
    parts: Vec<Part>,
    classes: Vec<String>,
    columns: Vec<Columns>,
}

struct Part {
    name: String,
    dataset: Arc<dyn Dataset>,
    /// The index of its first sample.
    start: usize,
    /// The mix's label for each of its own. Empty where they are kept.
    labels: Vec<i64>,
}

impl Part {
    fn relabel(&self, label: i64) -> i64 {
        usize::try_from(label).ok().and_then(|at| self.labels.get(at).copied()).unwrap_or(label)
    }
}

impl Mix {
    /// All parts have tensors of the same names.
    pub fn new(parts: Vec<(String, Arc<dyn Dataset>)>) -> Result<Self> {
        let parts = parts.into_iter().scan(0, |end, (name, dataset)| {
            let start = std::mem::replace(end, *end + dataset.len());
            Some(Part { name, dataset, start, labels: Vec::new() })
        });
        let mut parts: Vec<_> = parts.collect();
        let columns =
            parts[0].dataset.columns().iter().map(|first| join(first, &parts)).collect::<Result<_>>()?;
        Ok(Self { classes: unify(&mut parts), parts, columns })
    }

    fn locate(&self, index: usize) -> (&Part, usize) {
        let part = &self.parts[self.parts.partition_point(|part| part.start <= index) - 1];
        (part, index - part.start)
    }
}

/// The first part keeps its labels, and names that are new come after them.
fn unify(parts: &mut [Part]) -> Vec<String> {
    let names: Vec<_> = parts.iter().map(|part| part.dataset.classes()).collect();
    if names.iter().any(Vec::is_empty) {
        return Vec::new();
    }
    let mut classes = names[0].clone();
    let mut labels: HashMap<&String, i64> = names[0].iter().zip(0..).collect();
    for (part, own) in parts.iter_mut().zip(&names).filter(|(_, own)| **own != names[0]) {
        for name in own {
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

fn join(Columns { tensor, .. }: &Columns, parts: &[Part]) -> Result<Columns> {
    let form = |tensor: &TensorConfig| (tensor.width, tensor.dtype(), tensor.mix);
    let mut words = Vec::new();
    for part in parts {
        let same = part.dataset.columns().iter().find(|own| own.tensor.name == tensor.name);
        let same = same.filter(|own| form(&own.tensor) == form(tensor)).ok_or_else(|| {
            let (name, width, first, other) = (&tensor.name, tensor.width, &parts[0].name, &part.name);
            error!(
                Spec,
                "the tensor `{name}` has {width} column(s) of {} in the part `{first}`, but differs in `{other}`",
                tensor.dtype()
            )
            .with_help("give it equally many in every part, and the same `dtype` and `mix`")
        })?;
        // A zip that ends with its shortest part has values to spare.
        words.extend(&same.words[..part.dataset.len() * tensor.words()]);
    }
    Ok(Columns { tensor: tensor.clone(), words })
}

impl Dataset for Mix {
    fn len(&self) -> usize {
        self.parts.last().map_or(0, |last| last.start + last.dataset.len())
    }

    fn key(&self, index: usize) -> Cow<'_, str> {
        let (part, index) = self.locate(index);
        format!("{}/{}", part.name, part.dataset.key(index)).into()
    }

    fn checkpoint_key(&self, index: usize) -> Cow<'_, str> {
        let (part, index) = self.locate(index);
        format!("{}/{}", part.name, part.dataset.checkpoint_key(index)).into()
    }

    fn notes(&self) -> Vec<String> {
        self.parts.iter().flat_map(|part| notes_of_part(&part.name, &*part.dataset)).collect()
    }

    fn upgrades(&self) -> Vec<Upgrade> {
        self.parts.iter().flat_map(|part| part.dataset.upgrades()).collect()
    }

    fn contents(&self) -> Vec<(String, String)> {
        self.parts.iter().flat_map(|part| contents_of_part(&part.name, &*part.dataset)).collect()
    }

    fn label(&self, index: usize) -> i64 {
        let (part, index) = self.locate(index);
        part.relabel(part.dataset.label(index))
    }

    fn knows_labels(&self) -> bool {
        self.parts.iter().all(|part| part.dataset.knows_labels())
    }

    fn classes(&self) -> Vec<String> {
        self.classes.clone()
    }

    fn read_threads(&self) -> Option<usize> {
        self.parts.iter().filter_map(|part| part.dataset.read_threads()).max()
    }

    fn columns(&self) -> &[Columns] {
        &self.columns
    }

    fn open(&self, index: usize, image: usize) -> Result<Opened<'_>> {
        let (part, index) = self.locate(index);
        Ok(match part.dataset.open(index, image)? {
            Opened::Labelled(bytes, label) => Opened::Labelled(bytes, part.relabel(label)),
            opened => opened,
        })
    }

    fn clip(&self, index: usize, image: usize, draws: Key) -> Result<Box<dyn Clip + '_>> {
        let (part, index) = self.locate(index);
        part.dataset.clip(index, image, draws)
    }

    fn weight(&self, index: usize) -> Option<u64> {
        let (part, index) = self.locate(index);
        part.dataset.weight(index)
    }

    fn annotated(&self) -> Annotated {
        annotated_by(self.parts.iter().map(|part| &*part.dataset))
    }

    fn annotations(
        &self,
        index: usize,
        image: usize,
        labelled: LabelledImage,
        masks: bool,
    ) -> Result<Option<Annotations>> {
        let (part, index) = self.locate(index);
        let mut annotations = part.dataset.annotations(index, image, labelled, masks)?;
        for object in annotations.iter_mut().flat_map(|annotations| &mut annotations.objects) {
            object.label = part.relabel(object.label);
        }
        Ok(annotations)
    }
}
