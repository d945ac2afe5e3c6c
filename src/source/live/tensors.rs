//! Parses the tensors of live samples from their fields of text.

use std::borrow::Cow;
use std::sync::Arc;

use crate::source::datum::Datum;
use crate::source::side_fields::SideFields;
use crate::source::{ReadFor, SampleStore, SourceSample};
use crate::tensor::SenderLink;

/// A batch's samples, whose tensors are parsed when each is read.
pub struct WithTensors {
    pub samples: Arc<dyn SampleStore>,
    pub side: Arc<SideFields>,
}

impl SampleStore for WithTensors {
    fn key(&self, index: usize) -> Cow<'_, str> {
        self.samples.key(index)
    }

    fn read(&self, index: usize, purpose: ReadFor) -> SourceSample<'_> {
        self.samples.read(index, purpose).with_fields(purpose, |values| {
            let sent = values.clone();
            self.side.add_tensors(values, |name| Ok(sent.find_bytes(name).cloned().map(Datum::Bytes)))
        })
    }

    fn sender_link(&self, index: usize) -> Option<&Arc<SenderLink>> {
        self.samples.sender_link(index)
    }
}
