//! What every kind of source gives the pipeline: a stream of tickets, one for each batch.

use std::sync::Arc;

use futures::stream::LocalBoxStream;
use serde_json::Value;

use super::live::{OccupancyGuard, SampleInbox};
use super::{LastBatch, OrderConfig, ReadFor, SampleStore, SourceSample};
use crate::base::error::Result;
use crate::base::geometry::Size;
use crate::base::random::{DrawKey, DrawKeys};
use crate::data::annotations::AnnotationSummary;
use crate::data::field::NumberField;
use crate::data::position::{Cursor, Position};
use crate::tensor::{Recipient, SenderLink};

/// The sample that is chosen for one row of a batch.
#[derive(Clone, Copy)]
pub struct Pick {
    /// The sample's index in [`Ticket::samples`].
    pub index: usize,
    /// The key of the sample's random draws.
    pub draws: DrawKey,
    /// Which of the sample's regions the row shows. A sample's regions have consecutive rows.
    pub region: usize,
}

/// What one batch is to hold. It is kept until the batch is delivered, so that the batch can be made again.
#[derive(Clone)]
pub struct Ticket {
    pub position: Position,
    pub samples: Arc<dyn SampleStore>,
    pub picks: Vec<Pick>,
    /// The batch's rows: one for each pick, and any padding after them.
    pub rows: usize,
    /// The key of the random draws that the batch's samples share. It is the same on every shard.
    draws: DrawKey,
    /// The cursor from which the feed goes on after this batch.
    pub after: Cursor,
    /// The size that `fit_bucket` gives the batch's samples, if the pipeline has `buckets`.
    pub bucket: Option<Size>,
    pub recipient: Recipient,
    /// Counts a batch of requests as under way, for the inbox that decides when the next one leaves.
    pub occupancy: Option<Arc<OccupancyGuard>>,
}

impl Ticket {
    pub fn new(
        order: &OrderConfig,
        position: Position,
        samples: Arc<dyn SampleStore>,
        picks: Vec<Pick>,
        after: Cursor,
    ) -> Self {
        let rows = if order.last_batch == LastBatch::Pad { order.batch_size } else { picks.len() };
        let draws = DrawKey::new(order.seed).with(position.epoch).with_name("batch").with(position.index);
        Self {
            position,
            samples,
            picks,
            rows,
            draws,
            after,
            bucket: None,
            recipient: Recipient::Stream,
            occupancy: None,
        }
    }

    pub fn in_bucket(self, bucket: Size) -> Self {
        Self { bucket: Some(bucket), ..self }
    }

    /// Makes the batch come this many batches later in its epoch.
    pub fn postpone(&mut self, batches: u64) {
        self.position.index += batches;
        self.after.position.index += batches;
    }

    /// Whether callers wait for the rows, so that they never reach the consumer's stream.
    pub fn is_requests(&self) -> bool {
        self.recipient != Recipient::Stream
    }

    /// The first row of the sample that `row` shows. The sample is read, decoded and failed under that row.
    pub fn first_row(&self, row: usize) -> usize {
        row.saturating_sub(self.picks[row].region)
    }

    /// The rows of the sample whose first row is `first`.
    pub fn rows_of(&self, first: usize) -> std::ops::Range<usize> {
        first..first + 1 + self.picks[first + 1..].iter().take_while(|pick| pick.region > 0).count()
    }

    /// The keys of a row's random draws.
    pub fn draw_keys(&self, row: usize) -> DrawKeys {
        DrawKeys::new(self.picks[row].draws, self.draws).in_bucket(self.bucket)
    }

    /// The name of a row's sample in batches and errors.
    pub fn key(&self, row: usize) -> String {
        self.samples.key(self.picks[row].index).into_owned()
    }

    /// Reads a row's sample. May block.
    pub fn read(&self, row: usize, purpose: ReadFor) -> SourceSample<'_> {
        self.samples.read(self.picks[row].index, purpose)
    }

    /// The link to the sender of a row's sample, if the source is live.
    pub fn sender_link(&self, row: usize) -> Option<&Arc<SenderLink>> {
        self.samples.sender_link(self.picks[row].index)
    }
}

/// What is known of a source before its first sample.
#[derive(Clone, Default)]
pub struct SourceOutline {
    /// The samples in the whole source.
    pub samples: Option<u64>,
    /// The batches in one epoch of this shard. `None` for an endless epoch.
    pub batches: Option<u64>,
    /// The samples in those batches, without padding. `None` for an endless epoch.
    pub dealt: Option<u64>,
    /// The most rows that a batch has.
    pub rows: usize,
    /// The names of the labels from 0 on.
    pub classes: Vec<String>,
    /// The multi-hot tensors whose classes were found in the data, with those classes.
    pub listed_tensors: Vec<NumberField>,
    /// One more than the highest label, where all are known.
    pub labels: Option<usize>,
    pub annotated: AnnotationSummary,
    /// What the source chose or left out, for `feedmill check` and the log.
    pub notes: Vec<String>,
    /// The threads that should read samples, where the usual number would be too few.
    pub read_threads: Option<usize>,
    /// Whether each sample is a file of this machine, of which any number may be read at once.
    pub has_local_files: bool,
    /// The highest [`SampleStore::decoded_bytes`].
    pub max_decoded_bytes: Option<u64>,
}

impl SourceOutline {
    /// A tensor of the source's schema, with the classes that were found for it.
    pub fn completed<'a>(&'a self, tensor: &'a NumberField) -> &'a NumberField {
        self.listed_tensors.iter().find(|listed| listed.name == tensor.name).unwrap_or(tensor)
    }
}

/// A feed's tickets in order, over all epochs. The stream ends after an error. It is polled on the actors' thread,
/// which has tokio's timers but no I/O driver, and must not block. Dropping it stops whatever works for it.
pub type Tickets = LocalBoxStream<'static, Result<Ticket>>;

/// An open source, which gives tickets from any cursor and identifies itself to checkpoints.
pub trait Feed: Send + Sync {
    fn outline(&self) -> &SourceOutline;

    /// An object with whatever must be the same for a checkpoint to fit, beside the seed, `shuffle`, the
    /// operators and the outputs. A difference is reported by its key. It holds no credentials, and no path,
    /// so that data may move.
    ///
    /// The entries of its object `contents` are compared only where the checkpoint has them too.
    fn identity(&self) -> Value;

    /// The identity to compare with a `saved` one, which may hold more or less of the same source. May block.
    fn identity_like(&self, _saved: &Value) -> Result<Value> {
        Ok(self.identity())
    }

    /// What would make this source fit a checkpoint with the `saved` identity, which differs from its own.
    fn advice(&self, _saved: &Value) -> Option<String> {
        None
    }

    /// The tickets from `cursor` on. The cursor may come from a checkpoint file, so it may be damaged.
    ///
    /// `in_flight` is the most batches that are taken from the stream and not yet delivered. The first call may block;
    /// a later one, from a reset, must not.
    fn tickets(&self, cursor: &Cursor, in_flight: usize) -> Result<Tickets>;

    /// This shard's samples from `cursor` to the end of its epoch, where that is known.
    fn remaining(&self, cursor: &Cursor) -> Option<u64>;

    /// The cursor as a checkpoint stores it.
    fn saved(&self, cursor: Cursor) -> Cursor {
        cursor
    }

    /// Lets go of the dataset, since a handle may outlive its pipeline. Neither tickets nor the identity are
    /// asked for afterwards.
    fn release(&self) {}

    /// Where the samples of a live source arrive.
    fn inbox(&self) -> Option<&Arc<SampleInbox>> {
        None
    }

    /// Called once the pipeline has dropped its tickets. May block for a moment.
    fn finish(&self) {}
}
