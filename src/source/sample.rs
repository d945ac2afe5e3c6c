//! What reading a sample gives: its media, its fields and its annotations, together.

use smallvec::{SmallVec, smallvec};

use super::clips::Clip;
use super::{HeldPixels, LabelledImage, OpenedBytes};
use crate::base::error::Result;
use crate::base::random::DrawKey;
use crate::codec::RawFrame;
use crate::data::annotations::Annotations;
use crate::data::schema::FieldValues;

/// Why a sample is read.
#[derive(Clone, Copy)]
pub enum ReadFor {
    /// To become a row. The key is that of its random draws, which may choose a clip's frames.
    Batch(DrawKey),
    /// To be copied after it has failed. Its media are then the bytes from which it could be run again.
    DeadLetter,
}

/// A sample whose media are opened and not yet copied, so that memory can be reserved for them first.
pub struct SourceSample<'a> {
    /// In the order of [`KindConfig::images`](super::declare::KindConfig::images).
    pub images: SmallVec<[SourceImage<'a>; 1]>,
    pub fields: FieldValues,
}

impl<'a> SourceSample<'a> {
    /// A sample of one image without annotations.
    pub fn new(media: Result<Media<'a>>, fields: FieldValues) -> Self {
        Self { images: smallvec![SourceImage { media, annotator: None }], fields }
    }
}

/// One image of a sample, with the way to its annotations.
pub struct SourceImage<'a> {
    /// An error fails the sample, and leaves its other images and its fields for the dead letter.
    pub media: Result<Media<'a>>,
    pub annotator: Option<Annotator<'a>>,
}

/// The form in which a source gives an image or a clip.
pub enum Media<'a> {
    /// An image file.
    Encoded(OpenedBytes<'a>),
    /// Plain pixels that are to be copied, and their layout.
    Pixels(OpenedBytes<'a>, RawFrame),
    /// Plain pixels that are read where they are.
    Held(&'a HeldPixels, RawFrame),
    Clip(Box<dyn Clip + 'a>),
}

/// Gives an image's annotations in the coordinates of the upright image, so it needs the image's header. The `bool`
/// says whether masks are wanted: without it, none is drawn or read. May block.
pub type Annotator<'a> = Box<dyn Fn(LabelledImage, bool) -> Result<Option<Annotations>> + 'a>;
