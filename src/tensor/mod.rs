//! What the consumer receives.

mod array;
mod convert;
mod copy;
mod keys;
mod sender_link;

use std::any::Any;
use std::sync::Arc;

pub use array::{ImageLayout, Tensor, TensorStorage};
pub use convert::{pack, unpack};
pub use copy::Destination;
pub use keys::KeyList;
pub use sender_link::{AckOutcome, Receipt, SenderLink};
use serde::Serialize;

use crate::base::error::{Result, error};

/// A sample that could not be used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// The sample's key.
    pub key: String,
    /// The cause.
    pub error: String,
}

/// Named tensors whose first axis is the batch's rows. It may outlive its pipeline.
#[derive(Clone, Debug)]
pub struct Batch {
    pub(crate) tensors: Vec<(String, Tensor)>,
    pub(crate) keys: KeyList,
    /// For each row its fields of text or bytes, or empty where the source has none.
    pub(crate) fields: Vec<Vec<(Arc<str>, bytes::Bytes)>>,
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

    /// Tells a `watch` or `nats` source that the batch's results are stored, so its samples need not come again.
    /// A failed sample is given up only if it has a dead letter. For other sources this does nothing. It works
    /// after the pipeline has stopped.
    pub fn acknowledge(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        let used = self.sender_links.iter().flatten().filter_map(|link| link.acknowledge(false));
        let failed = self.failed_sender_links.iter().flatten().filter_map(|link| link.acknowledge(true));
        let all = futures::future::join_all(used.chain(failed));
        async { all.await.into_iter().collect() }
    }

    /// [`Batch::acknowledge`] for code that is not async.
    pub fn acknowledge_blocking(&self) -> Result<()> {
        pollster::block_on(self.acknowledge())
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.keys.len()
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
