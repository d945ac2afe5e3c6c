//! The `zip` source: each part gives one image of every sample.

use std::borrow::Cow;
use std::sync::Arc;

use super::clips::Clip;
use super::pairing::{Pair, by_name};
use super::report::{Subject, Upgrade, contents_of_part, digest, notes_of_part};
use super::{Columns, Dataset, LabelledImage, Opened, annotated_by};
use crate::base::error::{Result, error};
use crate::base::random::Key;
use crate::data::annotations::{Annotated, Annotations};

pub struct Zip {
    /// The lead is the first.
    parts: Vec<Part>,
    len: usize,
}

/// What gives a part's samples their order, and so whether a position means anything.
#[derive(Clone, Copy, PartialEq)]
pub enum OrderedBy {
    /// A folder, whose names are sorted.
    Sorting,
    /// A COCO file or a mix.
    Chance,
    List,
    /// A program's own source, whose keys need not be names.
    Program,
}

struct Part {
    name: String,
    dataset: Arc<dyn Dataset>,
    ordered: OrderedBy,
    is_paired_by_name: bool,
    /// Its sample for each of the lead's. `None` where the indices are the same.
    indices: Option<Vec<usize>>,
}

impl Part {
    fn index(&self, index: usize) -> usize {
        self.indices.as_ref().map_or(index, |indices| indices[index])
    }

    /// Its sample for each of the lead's, by the names of an `earlier` part, which has been paired.
    fn partners(&self, earlier: &Self) -> Result<Vec<usize>> {
        let partners = by_name((&earlier.name, &*earlier.dataset), (&self.name, &*self.dataset))?;
        Ok((0..partners.len()).map(|index| partners[earlier.index(index)]).collect())
    }

    /// Parts must match by name, unless the user has put both in order. `None` is by position.
    fn usual_partners(&self, earlier: &[Self]) -> Result<Option<Vec<usize>>> {
        let is_folder = |part: &Self| part.ordered == OrderedBy::Sorting;
        if let Some(folder) = earlier.iter().find(|part| is_folder(part) && is_folder(self)) {
            return self.partners(folder).map(Some);
        }
        match (earlier[0].ordered, self.ordered) {
            (OrderedBy::List, OrderedBy::List) | (OrderedBy::Program, _) | (_, OrderedBy::Program) => {
                Ok(None)
            }
            _ => self.partners(&earlier[0]).map(Some),
        }
    }
}

impl Zip {
    pub fn new(
        given: Vec<(String, Arc<dyn Dataset>, OrderedBy)>,
        pair: Option<Pair>,
        shortest: bool,
    ) -> Result<Self> {
        let mut parts: Vec<Part> = Vec::new();
        for (name, dataset, ordered) in given {
            let mut part = Part { name, dataset, ordered, is_paired_by_name: false, indices: None };
            let partners = match (parts.first(), pair) {
                (None, _) | (_, Some(Pair::Position)) => None,
                (Some(lead), Some(Pair::Name)) => Some(part.partners(lead)?),
                (Some(_), None) => part.usual_partners(&parts)?,
            };
            part.is_paired_by_name = partners.is_some();
            part.indices = partners.filter(|partners| !partners.is_sorted());
            parts.push(part);
        }
        let len = parts.iter().map(|part| part.dataset.len()).min().unwrap_or(0);
        if !shortest && parts.iter().any(|part| part.dataset.len() != len) {
            let lengths = Vec::from_iter(
                parts.iter().map(|part| format!("`{}` has {}", part.name, part.dataset.len())),
            );
            return Err(error!(Source, "the parts of the zip differ in length: {}", lengths.join(", "))
                .with_help(
                    "samples are paired by position: make the parts match, or set `shortest = true`",
                ));
        }
        Ok(Self { parts, len })
    }

    fn lead(&self) -> &dyn Dataset {
        &*self.parts[0].dataset
    }

    /// Does something with one image of a sample, given its part and its index there. The sample goes by the lead's
    /// key, which need not be that of the file at fault.
    fn with_image<'a, T>(
        &'a self,
        index: usize,
        image: usize,
        action: impl FnOnce(&'a dyn Dataset, usize) -> Result<T>,
    ) -> Result<T> {
        let (part, index) = (&self.parts[image], self.parts[image].index(index));
        action(&*part.dataset, index).map_err(|cause| {
            cause.context(format_args!("`{}` of the part `{}`", part.dataset.key(index), part.name))
        })
    }
}

impl Dataset for Zip {
    fn len(&self) -> usize {
        self.len
    }

    fn key(&self, index: usize) -> Cow<'_, str> {
        self.lead().key(index)
    }

    fn checkpoint_key(&self, index: usize) -> Cow<'_, str> {
        self.lead().checkpoint_key(index)
    }

    fn notes(&self) -> Vec<String> {
        let mut notes =
            Vec::from_iter(self.parts.iter().flat_map(|part| notes_of_part(&part.name, &*part.dataset)));
        for part in &self.parts[1..] {
            let (name, rule) = (&part.name, if part.is_paired_by_name { "name" } else { "position" });
            let (lead, partner) = (self.key(0), part.dataset.key(part.index(0)));
            notes.push(format!("the part `{name}` is paired by {rule}: `{lead}` goes with `{partner}`"));
        }
        notes
    }

    fn upgrades(&self) -> Vec<Upgrade> {
        let mut upgrades = self.lead().upgrades();
        for part in &self.parts[1..] {
            // Only the lead's labels count.
            let own =
                part.dataset.upgrades().into_iter().filter(|upgrade| upgrade.subject != Subject::Labels);
            upgrades.extend(own.map(|upgrade| Upgrade { subject: Subject::InnerFiles, ..upgrade }));
            if part.indices.is_some() {
                let advice =
                    format!("it paired the part `{}` by position: set `pair = \"position\"`", part.name);
                upgrades.push(Upgrade { subject: Subject::Pairing, advice });
            }
        }
        upgrades
    }

    fn contents(&self) -> Vec<(String, String)> {
        let mut contents =
            Vec::from_iter(self.parts.iter().flat_map(|part| contents_of_part(&part.name, &*part.dataset)));
        for part in &self.parts[1..] {
            let keys = (0..self.len).map(|index| part.dataset.key(part.index(index)).into_owned());
            contents.push((format!("the part `{}`", part.name), digest(keys)));
        }
        contents
    }

    fn label(&self, index: usize) -> i64 {
        self.lead().label(index)
    }

    fn knows_labels(&self) -> bool {
        self.lead().knows_labels()
    }

    fn classes(&self) -> Vec<String> {
        self.lead().classes()
    }

    fn read_threads(&self) -> Option<usize> {
        self.parts.iter().filter_map(|part| part.dataset.read_threads()).max()
    }

    fn columns(&self) -> &[Columns] {
        self.lead().columns()
    }

    fn open(&self, index: usize, image: usize) -> Result<Opened<'_>> {
        self.with_image(index, image, |part, index| part.open(index, 0))
    }

    fn clip(&self, index: usize, image: usize, draws: Key) -> Result<Box<dyn Clip + '_>> {
        self.with_image(index, image, |part, index| part.clip(index, 0, draws))
    }

    fn follows(&self, earlier: usize, index: usize) -> bool {
        self.parts.iter().any(|part| part.dataset.follows(part.index(earlier), part.index(index)))
    }

    fn weight(&self, index: usize) -> Option<u64> {
        self.parts.iter().map(|part| part.dataset.weight(part.index(index))).sum()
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
        self.with_image(index, image, |part, index| part.annotations(index, 0, labelled, masks))
    }
}
