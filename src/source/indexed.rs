//! A source that the embedding program brings.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use super::declare::{DatasetConfig, KindConfig, ListingInputs};
use super::groups::GroupedDataset;
use super::zip::OrderedBy;
use super::{Dataset, Opened};
use crate::base::error::{Result, error};

/// Encoded images that can be read by index. Shuffling, epochs and shards come on top.
///
/// Only [`read`](Self::read) and [`read_labelled`](Self::read_labelled) may block. The other methods should answer from memory.
pub trait IndexedSource: Send + Sync + 'static {
    /// The number of samples, which must not change.
    fn len(&self) -> usize;

    /// The bytes of one image file. Several threads call this at once, and may ask for an index again.
    ///
    /// An error of kind [`Sample`](crate::ErrorKind::Sample) fails this sample under `on_error`.
    /// Any other kind is an outage, and ends the stream.
    fn read(&self, index: usize) -> Result<Cow<'_, [u8]>>;

    /// The same bytes with their label, for a source that learns a label by reading, or whose reads differ from
    /// one time to the next. The label that this gives goes with these bytes, in place of [`label`](Self::label).
    fn read_labelled(&self, index: usize) -> Result<(Cow<'_, [u8]>, i64)> {
        let bytes = self.read(index)?;
        Ok((bytes, self.label(index)))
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

pub(super) struct Own(pub Arc<dyn IndexedSource>);

impl KindConfig for Own {}

impl DatasetConfig for Own {
    fn list(&self, _inputs: ListingInputs) -> Result<GroupedDataset> {
        if self.0.is_empty() {
            return Err(error!(Source, "the source has no samples"));
        }
        Ok(GroupedDataset::whole(Self(self.0.clone())))
    }

    fn ordered(&self, _path: Option<&Path>) -> OrderedBy {
        OrderedBy::Program
    }
}

impl Dataset for Own {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn key(&self, index: usize) -> Cow<'_, str> {
        self.0.key(index)
    }

    fn label(&self, index: usize) -> i64 {
        self.0.label(index)
    }

    fn knows_labels(&self) -> bool {
        self.0.knows_labels()
    }

    fn classes(&self) -> Vec<String> {
        self.0.classes()
    }

    fn open(&self, index: usize, _image: usize) -> Result<Opened<'_>> {
        self.0.read_labelled(index).map(|(bytes, label)| Opened::Labelled(bytes, label))
    }
}
