//! One sample of a program's own source.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;

use super::Declared;
use super::annotations::{GivenAnnotations, SampleObject, runs_of};
use crate::data::field::ParsedNumber;
use crate::data::schema::FieldValues;
use crate::source::datum::Datum;
use crate::source::live::{FrameLayout, PixelFormat};
use crate::source::{Media, OpenedBytes, ReadFor, SourceSample};

/// An image with its label, and with whatever else its source declares, from an [`IndexedSource`](crate::IndexedSource)
/// or an [`IterableSource`](crate::IterableSource).
#[must_use]
pub struct IndexedSample<'a> {
    bytes: Cow<'a, [u8]>,
    /// `None` for an image file.
    layout: Option<FrameLayout>,
    label: i64,
    /// What the source's `fields` and `tensors` are taken from.
    data: Vec<(String, Datum)>,
    annotations: Option<Arc<GivenAnnotations>>,
}

impl<'a> IndexedSample<'a> {
    /// The bytes of an image file.
    pub fn encoded(bytes: impl Into<Cow<'a, [u8]>>, label: i64) -> Self {
        Self { bytes: bytes.into(), layout: None, label, data: Vec::new(), annotations: None }
    }

    /// Plain pixels, row after row from the top, without padding. `size` is `[height, width]`.
    pub fn frame(
        pixels: impl Into<Cow<'a, [u8]>>,
        size: [usize; 2],
        format: PixelFormat,
        label: i64,
    ) -> Self {
        Self { layout: Some(FrameLayout::new(size, format)), ..Self::encoded(pixels, label) }
    }

    /// Adds text or bytes, for the source's `fields`. A tensor may be parsed from them too.
    pub fn field(self, name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        self.with(name, Datum::Bytes(Bytes::from(bytes.into())))
    }

    /// Adds whole numbers, for the source's `tensors`. Those of several axes come in row-major order.
    pub fn integers(self, name: &str, numbers: impl IntoIterator<Item = i64>) -> Self {
        self.with(
            name,
            Datum::Numbers(numbers.into_iter().map(|number| ParsedNumber::Whole(number.into())).collect()),
        )
    }

    /// As [`Self::integers`], for other numbers.
    pub fn floats(self, name: &str, numbers: impl IntoIterator<Item = f64>) -> Self {
        self.with(name, Datum::Numbers(numbers.into_iter().map(ParsedNumber::Real).collect()))
    }

    /// Adds an object, for a source that declares `annotations.boxes`.
    pub fn object(mut self, object: SampleObject) -> Self {
        self.annotations_mut().objects.push(object);
        self
    }

    /// Sets the class of each pixel, row after row, for a source that declares `annotations.class_mask`. `size` is
    /// `[height, width]`.
    pub fn class_mask(mut self, classes: impl IntoIterator<Item = u32>, size: [usize; 2]) -> Self {
        self.annotations_mut().classes = Some(runs_of(classes, size));
        self
    }

    fn with(mut self, name: &str, datum: Datum) -> Self {
        self.data.push((name.into(), datum));
        self
    }

    fn annotations_mut(&mut self) -> &mut GivenAnnotations {
        Arc::make_mut(self.annotations.get_or_insert_default())
    }

    /// The bytes of the image.
    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    /// The same sample, without a copy of its image.
    pub(super) fn borrowed(&self) -> IndexedSample<'_> {
        IndexedSample {
            bytes: Cow::Borrowed(&self.bytes),
            data: self.data.clone(),
            annotations: self.annotations.clone(),
            ..*self
        }
    }

    pub(super) fn into_source_sample(self, declared: &'a Declared, purpose: ReadFor) -> SourceSample<'a> {
        let Self { bytes, layout, label, data, annotations } = self;
        let layout = layout.filter(|_| matches!(purpose, ReadFor::Batch(_)));
        let media = match layout.map(|layout| layout.raw(bytes.len(), true)) {
            Some(raw) => raw.map(|raw| Media::Pixels(OpenedBytes::Bytes(bytes), raw)),
            None => Ok(Media::Encoded(OpenedBytes::Bytes(bytes))),
        };
        let find =
            |name: &str| Ok(data.iter().rfind(|(other, _)| other == name).map(|(_, datum)| datum.clone()));
        let mut sample = SourceSample::new(media, FieldValues::of_label(label))
            .with_fields(purpose, |fields| declared.side.add_all(fields, find));
        if declared.annotated.boxes || declared.annotated.class_masks {
            let given = annotations.unwrap_or_default();
            sample.images[0].annotator =
                Some(Box::new(move |image, with_masks| given.upright(declared, image, with_masks).map(Some)));
        }
        sample
    }
}

impl std::fmt::Debug for IndexedSample<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("IndexedSample").field("bytes", &self.bytes.len()).field("label", &self.label).finish()
    }
}
