//! The `zip` source: each part gives one image of every sample.

use std::borrow::Cow;
use std::sync::Arc;

use super::clips::Footage;
use super::{Columns, Dataset, LabelledImage, Opened, annotated_by};
use crate::error::{Error, Result, error};
use crate::plan::annotations::{Annotated, Annotations};
use crate::random::Key;

pub struct Zip {
    /// The lead is the first.
    parts: Vec<(String, Arc<dyn Dataset>)>,
    len: usize,
}

impl Zip {
    pub fn new(parts: Vec<(String, Arc<dyn Dataset>)>, shortest: bool) -> Result<Self> {
        let len = parts.iter().map(|(_, part)| part.len()).min().unwrap_or(0);
        if !shortest && parts.iter().any(|(_, part)| part.len() != len) {
            let lengths =
                Vec::from_iter(parts.iter().map(|(name, part)| format!("`{name}` has {}", part.len())));
            return Err(error!(Source, "the parts of the zip differ in length: {}", lengths.join(", "))
                .with_help(
                    "samples are paired by position: make the parts match, or set `shortest = true`",
                ));
        }
        Ok(Self { parts, len })
    }

    fn lead(&self) -> &dyn Dataset {
        &*self.parts[0].1
    }

    /// The sample goes by the lead's key, which need not be that of the file at fault.
    fn blame(&self, index: usize, image: usize, cause: Error) -> Error {
        let (name, part) = &self.parts[image];
        cause.context(format_args!("`{}` of the part `{name}`", part.key(index)))
    }
}

impl Dataset for Zip {
    fn len(&self) -> usize {
        self.len
    }

    fn key(&self, index: usize) -> Cow<'_, str> {
        self.lead().key(index)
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
        self.parts.iter().filter_map(|part| part.1.read_threads()).max()
    }

    fn columns(&self) -> &[Columns] {
        self.lead().columns()
    }

    fn open(&self, index: usize, image: usize) -> Result<Opened<'_>> {
        self.parts[image].1.open(index, 0).map_err(|cause| self.blame(index, image, cause))
    }

    fn footage(&self, index: usize, image: usize, draws: Key) -> Result<Box<dyn Footage + '_>> {
        self.parts[image].1.footage(index, 0, draws).map_err(|cause| self.blame(index, image, cause))
    }

    fn follows(&self, earlier: usize, index: usize) -> bool {
        self.parts.iter().any(|(_, part)| part.follows(earlier, index))
    }

    fn weight(&self, index: usize) -> Option<u64> {
        self.parts.iter().map(|(_, part)| part.weight(index)).sum()
    }

    fn annotated(&self) -> Annotated {
        annotated_by(self.parts.iter().map(|(_, part)| &**part))
    }

    fn annotations(
        &self,
        index: usize,
        image: usize,
        labelled: LabelledImage,
        masks: bool,
    ) -> Result<Option<Annotations>> {
        self.parts[image]
            .1
            .annotations(index, 0, labelled, masks)
            .map_err(|cause| self.blame(index, image, cause))
    }
}
