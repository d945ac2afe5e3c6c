//! What the consumer receives.

mod copy;
mod keys;
mod tensor;

pub use copy::Destination;
pub use keys::Keys;
use serde::Serialize;
pub use tensor::{Element, Images, Storage, Tensor};

use crate::error::{Result, error};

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
    pub(crate) keys: Keys,
    pub(crate) failures: Vec<Failure>,
    pub(crate) epoch: u64,
    pub(crate) index: u64,
    /// The rows that are `valid`.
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

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// Whether every sample was skipped.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its epoch, counted from 0.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Its place within the epoch, counted from 0.
    pub fn index(&self) -> u64 {
        self.index
    }
}
