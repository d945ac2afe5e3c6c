//! A source of the program's own, whose samples can be read in any order.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use super::{Declared, IndexedSample};
use crate::base::error::{Result, error};
use crate::data::schema::{FieldValues, Schema};
use crate::source::declare::{DatasetConfig, KindConfig, ListingInputs};
use crate::source::groups::GroupedDataset;
use crate::source::zip::OrderedBy;
use crate::source::{Dataset, DatasetFacts, ReadFor, SampleStore, SourceSample};

/// Encoded images that can be read by index. Shuffling, epochs and shards come on top.
///
/// Only the methods that read may block. The others should answer from memory.
pub trait IndexedSource: Send + Sync + 'static {
    /// The number of samples, which must not change.
    fn len(&self) -> usize;

    /// The bytes of one image file. Several threads call this at once, and may ask for an index again.
    ///
    /// An error of kind [`Sample`](crate::ErrorKind::Sample) fails this sample under `on_error`.
    /// Any other kind is an outage, and ends the stream.
    fn read(&self, index: usize) -> Result<Cow<'_, [u8]>>;

    /// An image file's bytes with their label, for a source that learns a label by reading, or whose reads differ
    /// from one time to the next. That label goes with these bytes, in place of [`label`](Self::label).
    fn read_labelled(&self, index: usize) -> Result<(Cow<'_, [u8]>, i64)> {
        let bytes = self.read(index)?;
        Ok((bytes, self.label(index)))
    }

    /// The sample that goes into the batch. By default that is what [`read_labelled`](Self::read_labelled) gives.
    /// A source that holds plain pixels can give them here, and encode a file only for a dead letter. Fields, tensors
    /// and annotations are given here too.
    fn read_sample(&self, index: usize) -> Result<IndexedSample<'_>> {
        let (bytes, label) = self.read_labelled(index)?;
        Ok(IndexedSample::encoded(bytes, label))
    }

    /// The name of a sample in batches and errors. By default it is the index.
    fn key(&self, index: usize) -> Cow<'_, str> {
        index.to_string().into()
    }

    /// The label of a sample. By default it is -1.
    fn label(&self, _index: usize) -> i64 {
        -1
    }

    /// Whether [`label`](Self::label) answers for samples that have not been read. A source that learns each label
    /// by reading says no. Checkpoints then do not compare labels, and the source cannot be drawn by class.
    fn knows_labels(&self) -> bool {
        true
    }

    /// The names of the labels from 0 on.
    fn classes(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether there are no samples.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// Makes a program's [`IndexedSource`] both a kind's configuration and its dataset.
#[derive(Clone)]
pub struct IndexedAdapter {
    pub source: Arc<dyn IndexedSource>,
    pub declared: Arc<Declared>,
}

impl KindConfig for IndexedAdapter {
    fn schema(&self) -> Schema {
        self.declared.side.schema()
    }
}

impl DatasetConfig for IndexedAdapter {
    fn list(&self, _inputs: ListingInputs) -> Result<GroupedDataset> {
        if self.source.is_empty() {
            return Err(error!(Source, "the source has no samples"));
        }
        Ok(GroupedDataset::whole(self.clone()))
    }

    fn ordered(&self, _path: Option<&Path>) -> OrderedBy {
        OrderedBy::Program
    }
}

impl SampleStore for IndexedAdapter {
    fn key(&self, index: usize) -> Cow<'_, str> {
        self.source.key(index)
    }

    fn read(&self, index: usize, purpose: ReadFor) -> SourceSample<'_> {
        let sample = match purpose {
            ReadFor::Batch(_) => self.source.read_sample(index),
            ReadFor::DeadLetter => {
                self.source.read_labelled(index).map(|(bytes, label)| IndexedSample::encoded(bytes, label))
            }
        };
        match sample {
            Ok(sample) => sample.into_source_sample(&self.declared, purpose),
            Err(failure) => SourceSample::new(Err(failure), FieldValues::of_label(self.source.label(index))),
        }
    }
}

impl Dataset for IndexedAdapter {
    fn len(&self) -> usize {
        self.source.len()
    }

    fn label(&self, index: usize) -> i64 {
        self.source.label(index)
    }

    fn facts(&self) -> DatasetFacts {
        DatasetFacts {
            classes: self.source.classes(),
            annotated: self.declared.annotated,
            has_unknown_labels: !self.source.knows_labels(),
            ..DatasetFacts::default()
        }
    }
}
