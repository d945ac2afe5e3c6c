//! Where samples come from, and in which order.

pub mod archive;
mod balance;
pub mod clips;
pub mod coco;
mod config;
mod declare;
mod feed;
mod file;
mod folder;
mod groups;
mod indexed;
mod kinds;
mod labelled;
pub mod links;
mod list;
pub mod live;
mod masks;
pub mod media;
mod mix;
mod order;
mod pairing;
pub mod parse;
mod record;
pub mod remote;
mod report;
mod tensor;
#[cfg(feature = "video")]
mod video;
mod zip;

use std::borrow::Cow;

pub use config::SourceConfig;
pub use feed::{Feed, Outline, Pick, Ticket, Tickets};
pub use file::Opened;
pub use indexed::IndexedSource;
pub use labelled::{LabelledImage, LabelsOn};
use masks::Masks;
pub use order::{LastBatch, Order};
pub use pairing::Pair;
pub use record::{Content, Held, Record};
pub use tensor::{Columns, Mixing, Number, TensorConfig};

use crate::base::error::{Error, Result};
use crate::base::random::Key;
use crate::data::annotations::{Annotated, Annotations};

/// Samples that can be read in any order.
pub trait Dataset: Send + Sync {
    fn len(&self) -> usize;

    fn key(&self, index: usize) -> Cow<'_, str>;

    /// The key as checkpoints digest it: a byte of a file's name that is not UTF-8 counts as U+FFFD there.
    fn checkpoint_key(&self, index: usize) -> Cow<'_, str> {
        self.key(index)
    }

    fn label(&self, index: usize) -> i64;

    /// Whether a label is there before its sample is read.
    fn knows_labels(&self) -> bool {
        true
    }

    fn classes(&self) -> Vec<String>;

    /// Finds a file's size, so that memory can be found before it is read. May block.
    ///
    /// `image` counts the images of a sample, as [`SourceConfig::images`] names them.
    fn open(&self, index: usize, image: usize) -> Result<Opened<'_>>;

    /// What fails a sample although it can be opened, such as a bad label.
    fn failure(&self, _index: usize) -> Option<&Error> {
        None
    }

    /// What the annotations of all images hold. May look at every sample.
    fn annotated(&self) -> Annotated {
        Annotated::default()
    }

    /// The annotations of an image, as they lie on it once it is upright. Without
    /// `masks`, none is drawn or read. May block.
    fn annotations(
        &self,
        _index: usize,
        _image: usize,
        _labelled: LabelledImage,
        _masks: bool,
    ) -> Result<Option<Annotations>> {
        Ok(None)
    }

    /// A sample that is plain pixels, and no file.
    fn frame(&self, _index: usize) -> Option<(&Held, crate::codec::Raw)> {
        None
    }

    /// For a source of [clips](SourceConfig::clips), in place of [`Dataset::open`]. `draws` are the sample's. May block.
    fn clip(&self, _index: usize, _image: usize, _draws: Key) -> Result<Box<dyn clips::Clip + '_>> {
        unreachable!("only a source of clips is asked")
    }

    /// Whether a clip is best decoded straight after an `earlier` one, by the same decoder.
    fn follows(&self, _earlier: usize, _index: usize) -> bool {
        false
    }

    /// The most bytes that reading a sample takes, where it is decoded from a video.
    fn weight(&self, _index: usize) -> Option<u64> {
        None
    }

    fn extras(&self, _index: usize) -> Option<&std::sync::Arc<crate::tensor::Extras>> {
        None
    }

    /// The threads that should read, where the usual number would be too few.
    fn read_threads(&self) -> Option<usize> {
        None
    }

    fn columns(&self) -> &[Columns] {
        &[]
    }

    /// See [`Outline::notes`].
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// Why a checkpoint of an earlier release may not fit.
    fn upgrades(&self) -> Vec<report::Upgrade> {
        Vec::new()
    }

    /// What a checkpoint compares beside keys and labels: a name for the message, and a digest.
    fn contents(&self) -> Vec<(String, String)> {
        Vec::new()
    }
}

/// What any of the parts has.
fn annotated_by<'a>(parts: impl Iterator<Item = &'a dyn Dataset>) -> Annotated {
    parts.map(Dataset::annotated).reduce(Annotated::union).unwrap_or_default()
}
