//! The traits through which samples are read by their index.

use std::borrow::Cow;
use std::sync::Arc;

use super::report::ListingReport;
use super::{ReadFor, SourceSample};
use crate::data::annotations::AnnotationSummary;
use crate::data::field::NumberField;
use crate::tensor::SenderLink;

/// What a ticket reads its samples from: a whole data set, or the records of one batch of a stream.
pub trait SampleStore: Send + Sync {
    /// The sample's name in batches and errors.
    fn key(&self, index: usize) -> Cow<'_, str>;

    /// Opens a sample's media, and gives them with its fields. May block.
    fn read(&self, index: usize, purpose: ReadFor) -> SourceSample<'_>;

    /// Whether a clip is best decoded straight after an `earlier` one, by the same decoder.
    fn follows(&self, _earlier: usize, _index: usize) -> bool {
        false
    }

    /// The most bytes that reading a sample takes, where it is decoded from a video.
    fn decoded_bytes(&self, _index: usize) -> Option<u64> {
        None
    }

    /// The link to the sender of a live sample.
    fn sender_link(&self, _index: usize) -> Option<&Arc<SenderLink>> {
        None
    }
}

/// Samples that are listed before the run, and can be read in any order.
pub trait Dataset: SampleStore {
    fn len(&self) -> usize;

    /// The key as checkpoints digest it: a byte of a file's name that is not UTF-8 counts as U+FFFD there.
    fn checkpoint_key(&self, index: usize) -> Cow<'_, str> {
        self.key(index)
    }

    /// The label as far as it is known before the sample is read.
    fn label(&self, index: usize) -> i64;

    /// Sums up the data set. May look at every sample.
    fn facts(&self) -> DatasetFacts;

    /// What a checkpoint compares beside keys and labels, as pairs of a name for error messages and a digest.
    fn contents(&self) -> Vec<(String, String)> {
        Vec::new()
    }
}

/// What holds for a data set as a whole.
#[derive(Default)]
pub struct DatasetFacts {
    /// The names of the labels from 0 on.
    pub classes: Vec<String>,
    /// The multi-hot tensors whose classes were found in the data, with those classes.
    pub listed_tensors: Vec<NumberField>,
    /// The highest label before `where` or `split` left samples out, so that all parts of a set agree on it.
    pub highest_label: Option<i64>,
    /// Whether some labels are learnt only by reading their samples.
    pub has_unknown_labels: bool,
    /// Which annotations the samples have.
    pub annotated: AnnotationSummary,
    /// The threads that should read, where the usual number would be too few.
    pub read_threads: Option<usize>,
    /// Whether each sample is a file of this machine, of which any number may be read at once.
    pub has_local_files: bool,
    pub report: ListingReport,
}

impl DatasetFacts {
    /// The facts of a zip or a mix of these named parts. `classes` and `report.upgrades` are left to the caller.
    pub fn of_parts(parts: &[(&str, Self)]) -> Self {
        let all = || parts.iter().map(|(_, facts)| facts);
        let mut report = ListingReport::default();
        for (name, facts) in parts {
            report
                .notes
                .extend(facts.report.notes.iter().map(|note| format!("in the part `{name}`, {note}")));
        }
        Self {
            classes: Vec::new(),
            listed_tensors: parts[0].1.listed_tensors.clone(),
            highest_label: None,
            has_unknown_labels: all().any(|facts| facts.has_unknown_labels),
            annotated: all()
                .map(|facts| facts.annotated)
                .reduce(AnnotationSummary::union)
                .unwrap_or_default(),
            read_threads: all().filter_map(|facts| facts.read_threads).max(),
            has_local_files: all().all(|facts| facts.has_local_files),
            report,
        }
    }
}
