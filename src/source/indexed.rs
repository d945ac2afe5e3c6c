//! A source that the embedding program implements.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use super::declare::{DatasetConfig, KindConfig, ListingInputs};
use super::groups::GroupedDataset;
use super::live::{FrameLayout, PixelFormat};
use super::zip::OrderedBy;
use super::{Dataset, DatasetFacts, Media, OpenedBytes, ReadFor, SampleStore, SourceSample};
use crate::base::error::{Result, error};
use crate::data::schema::FieldValues;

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
    /// A source that holds plain pixels can give them here, and encode a file only for a dead letter.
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

/// An image and its label, from [`IndexedSource::read_sample`].
pub struct IndexedSample<'a> {
    bytes: Cow<'a, [u8]>,
    /// `None` for an image file.
    layout: Option<FrameLayout>,
    label: i64,
}

impl<'a> IndexedSample<'a> {
    /// The bytes of an image file.
    pub fn encoded(bytes: impl Into<Cow<'a, [u8]>>, label: i64) -> Self {
        Self { bytes: bytes.into(), layout: None, label }
    }

    /// Plain pixels, row after row from the top, without padding. `size` is `[height, width]`.
    pub fn frame(
        pixels: impl Into<Cow<'a, [u8]>>,
        size: [usize; 2],
        format: PixelFormat,
        label: i64,
    ) -> Self {
        Self { bytes: pixels.into(), layout: Some(FrameLayout::new(size, format)), label }
    }

    fn into_media(self) -> Result<Media<'a>> {
        let raw = self.layout.map(|layout| layout.raw(self.bytes.len(), true)).transpose()?;
        Ok(match raw {
            Some(raw) => Media::Pixels(OpenedBytes::Bytes(self.bytes), raw),
            None => Media::Encoded(OpenedBytes::Bytes(self.bytes)),
        })
    }
}

impl std::fmt::Debug for IndexedSample<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("IndexedSample").field("bytes", &self.bytes.len()).field("label", &self.label).finish()
    }
}

/// Makes a program's [`IndexedSource`] both a kind's configuration and its dataset.
pub(super) struct IndexedAdapter(pub Arc<dyn IndexedSource>);

impl KindConfig for IndexedAdapter {}

impl DatasetConfig for IndexedAdapter {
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

impl SampleStore for IndexedAdapter {
    fn key(&self, index: usize) -> Cow<'_, str> {
        self.0.key(index)
    }

    fn read(&self, index: usize, purpose: ReadFor) -> SourceSample<'_> {
        let sample = match purpose {
            ReadFor::Batch(_) => self.0.read_sample(index),
            ReadFor::DeadLetter => {
                self.0.read_labelled(index).map(|(bytes, label)| IndexedSample::encoded(bytes, label))
            }
        };
        let label = sample.as_ref().map_or_else(|_| self.0.label(index), |sample| sample.label);
        SourceSample::new(sample.and_then(IndexedSample::into_media), FieldValues::of_label(label))
    }
}

impl Dataset for IndexedAdapter {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn label(&self, index: usize) -> i64 {
        self.0.label(index)
    }

    fn facts(&self) -> DatasetFacts {
        DatasetFacts {
            classes: self.0.classes(),
            has_unknown_labels: !self.0.knows_labels(),
            ..DatasetFacts::default()
        }
    }
}
