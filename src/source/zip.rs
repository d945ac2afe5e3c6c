//! The `zip` source: each part gives one image of every sample.

use std::borrow::Cow;
use std::sync::Arc;

use super::pairing::{Pair, by_name};
use super::report::{UpgradeAdvice, UpgradeSubject, contents_of_part, digest};
use super::{Annotator, Dataset, DatasetFacts, ReadFor, SampleStore, SourceImage, SourceSample};
use crate::base::error::{Error, Result, error};

/// The dataset of a zip. Its keys, labels and fields are those of its lead part.
pub struct Zip {
    /// The lead is the first.
    parts: Vec<ZipPart>,
    len: usize,
}

/// What gives a part's samples their order, and so whether a position means anything.
#[derive(Clone, Copy, PartialEq)]
pub enum OrderedBy {
    /// A folder, whose names are sorted.
    Sorting,
    /// A COCO file or a mix, whose order means nothing.
    Unspecified,
    /// A list, whose order the user has chosen.
    List,
    /// A program's own source, whose keys need not be names.
    Program,
}

/// One dataset of a zip, and how it is paired with the lead.
struct ZipPart {
    name: String,
    dataset: Arc<dyn Dataset>,
    ordered: OrderedBy,
    is_paired_by_name: bool,
    /// The part's index for each of the lead's. `None` where the indices are the same.
    indices: Option<Vec<usize>>,
}

impl ZipPart {
    /// The part's index for one of the lead's.
    fn index(&self, index: usize) -> usize {
        self.indices.as_ref().map_or(index, |indices| indices[index])
    }

    /// The part's index for each of the lead's, found by the names of an `earlier` part, which has been paired.
    fn partners(&self, earlier: &Self) -> Result<Vec<usize>> {
        let partners = by_name((&earlier.name, &*earlier.dataset), (&self.name, &*self.dataset))?;
        Ok((0..partners.len()).map(|index| partners[earlier.index(index)]).collect())
    }

    /// Names this part's file in the errors of its image. The sample goes by the lead's key, which need not be that of
    /// the file at fault.
    fn with_context<'a>(&'a self, index: usize, image: SourceImage<'a>) -> SourceImage<'a> {
        let context = move |cause: Error| {
            cause.context(format_args!("`{}` of the part `{}`", self.dataset.key(index), self.name))
        };
        let annotator = image.annotator.map(|annotate| -> Annotator {
            Box::new(move |labelled, with_masks| annotate(labelled, with_masks).map_err(context))
        });
        SourceImage { media: image.media.map_err(context), annotator }
    }

    /// The partners where `pair` is not set. Parts must match by name, unless the user has put both in order. `None`
    /// pairs by position.
    fn default_partners(&self, earlier: &[Self]) -> Result<Option<Vec<usize>>> {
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
    /// Pairs named datasets, of which the first is the lead. With `shortest`, their lengths may differ.
    pub fn new(
        datasets: Vec<(String, Arc<dyn Dataset>, OrderedBy)>,
        pair: Option<Pair>,
        shortest: bool,
    ) -> Result<Self> {
        let mut parts: Vec<ZipPart> = Vec::new();
        for (name, dataset, ordered) in datasets {
            let mut part = ZipPart { name, dataset, ordered, is_paired_by_name: false, indices: None };
            let partners = match (parts.first(), pair) {
                (None, _) | (_, Some(Pair::Position)) => None,
                (Some(lead), Some(Pair::Name)) => Some(part.partners(lead)?),
                (Some(_), None) => part.default_partners(&parts)?,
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
}

impl SampleStore for Zip {
    fn key(&self, index: usize) -> Cow<'_, str> {
        self.lead().key(index)
    }

    fn read(&self, index: usize, purpose: ReadFor) -> SourceSample<'_> {
        let read = |number: usize| {
            let part = &self.parts[number];
            let index = part.index(index);
            let SourceSample { images, fields } = part.dataset.read(index, purpose);
            SourceSample {
                images: images.into_iter().map(|image| part.with_context(index, image)).collect(),
                fields,
            }
        };
        // Only the lead's fields count.
        let mut sample = read(0);
        sample.images.extend((1..self.parts.len()).flat_map(|number| read(number).images));
        sample
    }

    fn follows(&self, earlier: usize, index: usize) -> bool {
        self.parts.iter().any(|part| part.dataset.follows(part.index(earlier), part.index(index)))
    }

    fn decoded_bytes(&self, index: usize) -> Option<u64> {
        self.parts.iter().map(|part| part.dataset.decoded_bytes(part.index(index))).sum()
    }
}

impl Dataset for Zip {
    fn len(&self) -> usize {
        self.len
    }

    fn checkpoint_key(&self, index: usize) -> Cow<'_, str> {
        self.lead().checkpoint_key(index)
    }

    fn label(&self, index: usize) -> i64 {
        self.lead().label(index)
    }

    fn facts(&self) -> DatasetFacts {
        let parts = Vec::from_iter(self.parts.iter().map(|part| (&*part.name, part.dataset.facts())));
        let (_, lead) = &parts[0];
        let mut facts = DatasetFacts {
            classes: lead.classes.clone(),
            highest_label: lead.highest_label,
            has_unknown_labels: lead.has_unknown_labels,
            ..DatasetFacts::of_parts(&parts)
        };
        let report = &mut facts.report;
        report.upgrades.clone_from(&lead.report.upgrades);
        for (part, (name, part_facts)) in self.parts.iter().zip(&parts).skip(1) {
            let rule = if part.is_paired_by_name { "name" } else { "position" };
            let lead = self.key(0);
            let partner = part.dataset.key(part.index(0));
            report
                .notes
                .push(format!("the part `{name}` is paired by {rule}: `{lead}` goes with `{partner}`"));
            // Only the lead's labels count.
            for upgrade in
                part_facts.report.upgrades.iter().filter(|upgrade| upgrade.subject != UpgradeSubject::Labels)
            {
                report
                    .upgrades
                    .push(UpgradeAdvice { subject: UpgradeSubject::InnerFiles, ..upgrade.clone() });
            }
            if part.indices.is_some() {
                let advice = format!("it paired the part `{name}` by position: set `pair = \"position\"`");
                report.upgrades.push(UpgradeAdvice { subject: UpgradeSubject::Pairing, advice });
            }
        }
        facts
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
}
