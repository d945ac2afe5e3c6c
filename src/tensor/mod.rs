//! What the consumer receives.

mod array;
mod bands;
mod convert;
mod copy;
mod keys;
mod sender_link;

use std::any::Any;
use std::sync::Arc;

pub use array::{ImageLayout, Tensor, TensorStorage};
pub use bands::{pack_bands, unpack_bands};
use bytes::Bytes;
pub use convert::{clear_padding, pack, unpack};
pub use copy::Destination;
pub use keys::KeyList;
pub use sender_link::{AckOutcome, Answer, PendingAcks, Receipt, Recipient, SenderLink, expired};
use serde::Serialize;

use crate::base::error::{FailureCause, Result, error};
use crate::base::source_map::Geometry;
use crate::codec::Encoding;
use crate::data::boxes::BoxFormat;

/// A sample that could not be used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// The sample's key.
    pub key: String,
    /// The cause.
    pub error: String,
    #[serde(skip)]
    pub(crate) cause: Option<FailureCause>,
}

/// The files of an output that has `encode`.
#[derive(Clone, Debug)]
pub struct EncodedOutput {
    pub name: String,
    pub encoding: Encoding,
    /// One for each row. That of a row that is not valid is empty.
    pub files: Vec<Bytes>,
}

/// Named tensors whose first axis is the batch's rows. It may outlive its pipeline.
#[derive(Clone, Debug)]
pub struct Batch {
    pub(crate) tensors: Vec<(String, Tensor)>,
    pub(crate) encoded: Vec<EncodedOutput>,
    /// For each output of images, its name and the geometry of each row. Empty unless the source is `push`.
    pub(crate) geometries: Vec<(Arc<str>, Vec<Geometry>)>,
    /// The name of each output, with the format of its boxes.
    pub(crate) box_formats: Arc<[(String, BoxFormat)]>,
    pub(crate) keys: KeyList,
    /// For each row its fields of text or bytes, or empty where the source has none.
    pub(crate) fields: Vec<Vec<(Arc<str>, Bytes)>>,
    pub(crate) failures: Vec<Failure>,
    pub(crate) epoch: u64,
    pub(crate) index: u64,
    /// Each row's link to its sender, or empty where no sample has one.
    pub(crate) sender_links: Vec<Option<Arc<SenderLink>>>,
    /// Each failure's link to its sender, or empty where no sample has one.
    pub(crate) failed_sender_links: Vec<Option<Arc<SenderLink>>>,
    /// The number of rows that are `valid`.
    pub(crate) samples: usize,
}

impl Batch {
    /// The tensor called `name`. Cloning it copies nothing, and keeps only its own memory.
    pub fn tensor(&self, name: &str) -> Result<&Tensor> {
        self.tensors().find(|tensor| tensor.0 == name).map(|tensor| tensor.1).ok_or_else(|| {
            let names: Vec<_> = self.tensors().map(|tensor| tensor.0).collect();
            error!(Usage, "the batch has no tensor `{name}`")
                .with_help(format_args!("it has `{}`", names.join("`, `")))
        })
    }

    /// Every tensor with its name, the outputs first.
    pub fn tensors(&self) -> impl Iterator<Item = (&str, &Tensor)> {
        self.tensors.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }

    /// The JPEG or PNG file of a valid row, for an output that has `encode`.
    pub fn encoded(&self, output: &str, row: usize) -> Result<&[u8]> {
        let Some(encoded) = self.encoded.iter().find(|encoded| encoded.name == output) else {
            return Err(error!(Usage, "the batch has no encoded output `{output}`")
                .with_help("name an output whose `encode` is \"jpeg\" or \"png\""));
        };
        encoded.files.get(row).map(|file| &**file).ok_or_else(|| self.no_such_row(row))
    }

    /// The map from a row of an output back to the image that was sent to a `push` source.
    pub fn geometry(&self, output: &str, row: usize) -> Result<&Geometry> {
        let Some((_, rows)) = self.geometries.iter().find(|(name, _)| **name == *output) else {
            return Err(error!(Usage, "the batch has no geometry for `{output}`").with_help(
                "name an output of images; for a source other than `push`, set the output's `transform`",
            ));
        };
        rows.get(row).ok_or_else(|| self.no_such_row(row))
    }

    fn no_such_row(&self, row: usize) -> crate::base::error::Error {
        error!(Usage, "the batch has {} rows, and so no row {row}", self.len())
    }

    /// For each row, the key of the sample that it shows. A row of zeros has an empty key.
    pub fn keys(&self) -> Vec<&str> {
        (0..self.len()).map(|row| self.keys.get(row)).collect()
    }

    /// The samples that were skipped or replaced.
    pub fn failures(&self) -> &[Failure] {
        &self.failures
    }

    /// The value that was sent with a valid row's sample, if it is a `T`.
    pub fn value<T: Any>(&self, row: usize) -> Option<&T> {
        self.sender_links.get(row)?.as_ref()?.value.as_ref()?.downcast_ref()
    }

    /// The value that was sent with the sample at this index in [`Batch::failures`], if it is a `T`.
    pub fn failure_value<T: Any>(&self, failure: usize) -> Option<&T> {
        self.failed_sender_links.get(failure)?.as_ref()?.value.as_ref()?.downcast_ref()
    }

    /// The `source.fields` that a valid row's sample has, each with its name.
    pub fn fields(&self, row: usize) -> impl Iterator<Item = (&str, &[u8])> {
        self.fields.get(row).into_iter().flatten().map(|(name, bytes)| (&**name, &**bytes))
    }

    /// Gives a row the field `name`, or replaces it. A sink stores it with the source's own fields.
    pub fn set_field(&mut self, row: usize, name: &str, value: impl Into<Vec<u8>>) -> Result<()> {
        if row >= self.len() {
            return Err(self.no_such_row(row));
        }
        self.fields.resize(self.len(), Vec::new());
        self.fields[row].retain(|(other, _)| **other != *name);
        self.fields[row].push((name.into(), value.into().into()));
        Ok(())
    }

    /// Tells a live source that the batch's results are stored, so its samples need not come again. A failed sample
    /// is given up only if it has a dead letter. For other sources this does nothing. It works after the pipeline has
    /// stopped.
    pub fn acknowledge(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        self.pending_acks().acknowledge()
    }

    pub(crate) fn pending_acks(&self) -> PendingAcks {
        PendingAcks {
            used: self.sender_links.iter().flatten().cloned().collect(),
            failed: self.failed_sender_links.iter().flatten().cloned().collect(),
        }
    }

    /// [`Batch::acknowledge`] for code that is not async.
    pub fn acknowledge_blocking(&self) -> Result<()> {
        pollster::block_on(self.acknowledge())
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// The number of rows that are `valid`: neither padding, nor a replacement for a failed sample.
    pub fn valid_rows(&self) -> usize {
        self.samples
    }

    /// Whether every sample was skipped.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The batch's epoch, counted from 0.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The batch's index within the epoch, counted from 0.
    pub fn index(&self) -> u64 {
        self.index
    }
}
