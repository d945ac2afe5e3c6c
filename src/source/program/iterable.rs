//! A source of the program's own, whose samples come one after another.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Declared, IndexedSample};
use crate::base::error::{Error, ErrorKind, Result, error};
use crate::base::random::DrawKey;
use crate::data::position::{Cursor, Position};
use crate::data::schema::{FieldValues, Schema};
use crate::source::archive::channel::{self, BoundedReceiver, BoundedSender};
use crate::source::declare::{FeedConfig, KindConfig};
use crate::source::{
    Feed, LastBatch, OrderConfig, Pick, ReadFor, SampleStore, SourceOutline, SourceSample, Ticket, Tickets,
};
use crate::tree::TreeNode;

/// The bytes of images that wait in finished batches. One batch may wait whatever its size.
const WAITING_BYTES: u64 = 16 << 20;
/// The most batches that wait.
const WAITING_BATCHES: u64 = 4;

/// The samples of one epoch of an [`IterableSource`]. Every iterator of samples is one.
pub trait SampleIterator {
    /// `None` at the end. An error of kind [`Sample`](crate::ErrorKind::Sample) fails one sample under `on_error`, and any
    /// other ends the stream.
    fn next_sample(&mut self) -> Option<Result<IndexedSample<'static>>>;

    /// Passes over a sample that is not needed, and tells whether there was one. This may spare the cost of making it.
    fn pass_over(&mut self) -> Result<bool> {
        match self.next_sample() {
            Some(Err(outage)) if outage.kind() != ErrorKind::Sample => Err(outage),
            sample => Ok(sample.is_some()),
        }
    }
}

impl<I: Iterator<Item = Result<IndexedSample<'static>>>> SampleIterator for I {
    fn next_sample(&mut self) -> Option<Result<IndexedSample<'static>>> {
        self.next()
    }
}

/// Samples that can only be had in their order, and whose number is not known.
///
/// Each shard goes through all samples and keeps every Nth, unless the source's key `sharded` says that they are its own
/// already. A resume passes over the samples that its epoch has had. Both are exact only if an epoch has the same order
/// wherever and whenever it is asked for.
pub trait IterableSource: Send + Sync + 'static {
    /// Starts an epoch. This and the iterator are called on one thread, and may block.
    fn samples(&self, epoch: u64) -> Result<Box<dyn SampleIterator>>;

    /// The names of the labels from 0 on.
    fn classes(&self) -> Vec<String> {
        Vec::new()
    }
}

/// An iterable source with its keys.
#[derive(Clone)]
pub struct IterableConfig {
    source: Arc<dyn IterableSource>,
    declared: Arc<Declared>,
    /// Whether the source gives this shard's samples alone.
    is_sharded: bool,
}

impl IterableConfig {
    pub fn read(source: Arc<dyn IterableSource>, node: &TreeNode) -> Result<Self> {
        if let Some(shuffle) = node.get("shuffle").filter(|shuffle| shuffle.value == true) {
            return Err(shuffle
                .error("an iterable source has an order of its own, and cannot be shuffled")
                .with_help(
                    "remove `shuffle`, and shuffle in the source, with a seed that follows from the epoch",
                ));
        }
        let is_sharded = node.read("sharded", TreeNode::flag)?.unwrap_or(false);
        Ok(Self { source, declared: Arc::new(Declared::read(node)?), is_sharded })
    }
}

impl fmt::Display for IterableConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("iterable")
    }
}

impl KindConfig for IterableConfig {
    fn schema(&self) -> Schema {
        self.declared.side.schema()
    }
}

impl FeedConfig for IterableConfig {
    fn open(&self, order: OrderConfig, _max_bytes: u64) -> Result<Arc<dyn Feed>> {
        let classes = self.source.classes();
        let outline = SourceOutline {
            rows: order.batch_size,
            labels: Some(classes.len()).filter(|&count| count > 0),
            classes,
            annotated: self.declared.annotated,
            notes: vec!["a resume passes over the samples that its epoch has had, and is exact if they come in the same order again".into()],
            ..SourceOutline::default()
        };
        Ok(Arc::new(IterableFeed { config: self.clone(), order, outline, iterating: Arc::default() }))
    }
}

#[derive(Clone)]
struct IterableFeed {
    config: IterableConfig,
    order: OrderConfig,
    outline: SourceOutline,
    /// Held by the thread that iterates. After a reset the next waits for it, since a source may have only one cursor.
    iterating: Arc<Mutex<()>>,
}

/// This shard's samples of one step, each with its place in the epoch.
struct Step {
    declared: Arc<Declared>,
    samples: Vec<(u64, Result<IndexedSample<'static>>)>,
    /// How many samples the step has on all shards together.
    len: u64,
}

impl IterableFeed {
    /// This shard's number, and the number of shards among which the iterator's samples are dealt.
    fn deal(&self) -> (u64, u64) {
        if self.config.is_sharded { (0, 1) } else { (self.order.shard, self.order.shards) }
    }

    /// The samples of a whole step.
    fn step_len(&self) -> u64 {
        self.order.batch_size as u64 * self.deal().1
    }

    /// Takes the step that starts at the place `start`. Only an epoch's last step is not whole.
    fn next_step(&self, samples: &mut dyn SampleIterator, start: u64) -> Result<Step> {
        let (shard, shards) = self.deal();
        let mut step = Step { declared: self.config.declared.clone(), samples: Vec::new(), len: 0 };
        while step.len < self.step_len() {
            if step.len % shards == shard {
                match samples.next_sample() {
                    Some(Err(outage)) if outage.kind() != ErrorKind::Sample => return Err(outage),
                    Some(sample) => step.samples.push((start + step.len, sample)),
                    None => break,
                }
            } else if !samples.pass_over()? {
                break;
            }
            step.len += 1;
        }
        Ok(step)
    }

    fn makes_batch(&self, step: &Step) -> bool {
        match self.order.last_batch {
            LastBatch::Keep => !step.samples.is_empty(),
            LastBatch::Drop => step.len == self.step_len(),
            LastBatch::Pad => step.len > 0,
        }
    }

    /// Sends the tickets of one epoch from `position` on. It reads a step ahead, to know which is the last.
    fn send_epoch(&self, mut position: Position, sender: &BoundedSender<Ticket>) -> Result<()> {
        sender.check_open()?;
        let mut samples = self.config.source.samples(position.epoch)?;
        let mut start = position.index.saturating_mul(self.step_len());
        let mut passed = 0;
        while passed < start && samples.pass_over()? {
            sender.check_open()?;
            passed += 1;
        }
        let mut step = if passed == start { Some(self.next_step(&mut *samples, start)?) } else { None };
        // Another shard's checkpoint may lie before a last step that has nothing for this one.
        if start > 0 && step.as_ref().is_some_and(|step| step.len > 0 && !self.makes_batch(step)) {
            return Ok(());
        }
        if !step.as_ref().is_some_and(|step| self.makes_batch(step)) {
            return Err(too_few(position, passed + step.map_or(0, |step| step.len)));
        }
        while let Some(current) = step.take() {
            start += current.len;
            let next = (current.len == self.step_len()).then(|| self.next_step(&mut *samples, start));
            let (next, outage) =
                next.transpose().map_or_else(|outage| (None, Some(outage)), |next| (next, None));
            step = next.filter(|next| self.makes_batch(next));
            let after = match step.is_some() || outage.is_some() {
                true => Cursor {
                    position: Position { index: position.index + 1, ..position },
                    source: Value::Null,
                },
                false => Cursor::start_of(position.epoch + 1),
            };
            let bytes =
                current.samples.iter().flat_map(|(_, sample)| sample).map(IndexedSample::len).sum::<usize>();
            sender.send(
                self.ticket(position, current, after),
                (bytes as u64).max(WAITING_BYTES / WAITING_BATCHES),
            )?;
            outage.map_or(Ok(()), Err)?;
            position.index += 1;
        }
        Ok(())
    }

    fn ticket(&self, position: Position, step: Step, after: Cursor) -> Ticket {
        let mut key = DrawKey::new(self.order.seed).with(position.epoch);
        if self.config.is_sharded {
            key = key.with_name("shard").with(self.order.shard);
        }
        let pick =
            |(index, (place, _)): (usize, &(u64, _))| Pick { index, draws: key.with(*place), region: 0 };
        let picks = step.samples.iter().enumerate().map(pick).collect();
        Ticket::new(&self.order, position, Arc::new(step), picks, after)
    }
}

/// The error for an epoch whose `samples` make no batch at `position`.
fn too_few(Position { epoch, index }: Position, samples: u64) -> Error {
    let help = match (index, samples) {
        (1.., _) => "the source has changed since the checkpoint: restore it, or start afresh",
        (0, 0) => "it must give its samples anew each time that it is asked, which a generator does not",
        (0, _) => "lower `batch_size`, or set `last_batch = \"pad\"`",
    };
    error!(Source, "the iterable source has {samples} sample(s) in epoch {epoch}, too few for batch {index} of this shard").with_help(help)
}

impl Feed for IterableFeed {
    fn outline(&self) -> &SourceOutline {
        &self.outline
    }

    fn identity(&self) -> Value {
        json!({
            "kind": "iterable",
            "ranks": self.order.shards,
            "sharded": self.config.is_sharded,
            "batch_size": self.order.batch_size,
        })
    }

    fn tickets(&self, cursor: &Cursor, _in_flight: usize) -> Result<Tickets> {
        let feed = self.clone();
        let first = cursor.position;
        let tickets = channel::spawn("feedmill-iterate", WAITING_BYTES, move |sender| {
            let _iterating = feed.iterating.lock();
            let end = feed.order.epochs.filter(|_| !feed.order.endless).unwrap_or(u64::MAX);
            let start_of = |epoch| if epoch == first.epoch { first } else { Position { epoch, index: 0 } };
            (first.epoch..end).try_for_each(|epoch| feed.send_epoch(start_of(epoch), sender))
        })?;
        let next = async |mut tickets: BoundedReceiver<Ticket>| Some((tickets.next().await?, tickets));
        Ok(futures::stream::unfold(tickets, next).boxed_local())
    }

    fn remaining(&self, _cursor: &Cursor) -> Option<u64> {
        None
    }
}

impl SampleStore for Step {
    fn key(&self, index: usize) -> Cow<'_, str> {
        self.samples[index].0.to_string().into()
    }

    fn read(&self, index: usize, purpose: ReadFor) -> SourceSample<'_> {
        match &self.samples[index].1 {
            Ok(sample) => sample.borrowed().into_source_sample(&self.declared, purpose),
            Err(failure) => SourceSample::new(Err(failure.clone()), FieldValues::default()),
        }
    }
}
