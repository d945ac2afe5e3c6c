//! Sources whose samples arrive: they wait in an inbox, and leave as batches.

mod inbox;
mod layout;
#[cfg(feature = "nats")]
pub mod nats;
mod push;
mod sample;
#[cfg(feature = "video")]
pub mod stream;
pub mod watch;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
pub use inbox::{SampleInbox, stopped};
pub use layout::{FrameLayout, PixelFormat};
pub use push::{Push, Refused, Sender, SenderFactory};
pub use sample::Sample;
use serde_json::{Value, json};

use super::declare::KindConfig;
use super::{Feed, LastBatch, OrderConfig, SourceOutline, Ticket, Tickets};
use crate::base::error::{Result, error};
use crate::base::random::DrawKey;
use crate::data::position::{Cursor, Position};

/// What fills an inbox. Making one touches neither files nor the network.
pub trait Producer: Send + Sync {
    /// Where the producer reads from, in words and without credentials.
    fn location(&self) -> String {
        String::new()
    }

    /// Checks what can be checked without taking a sample, for `feedmill check` and before a start. May block.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// See [`SourceOutline::notes`]. Called after [`Producer::check`].
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// Begins to fill `inbox` in the background, until the inbox is closed. Called once, and may block. `saved` is
    /// what [`Producer::save`] gave, or null. Up to `in_flight` samples are received and not yet with the consumer.
    /// An outage that retrying does not mend goes to [`SampleInbox::fail`].
    fn start(&self, inbox: Arc<SampleInbox>, saved: &Value, in_flight: usize) -> Result<()>;

    /// What a checkpoint must hold for the samples that the consumer has taken.
    fn save(&self) -> Value {
        Value::Null
    }

    /// Called once the pipeline has dropped its receipts, since the process may end next. May block for a moment.
    fn finish(&self) {}
}

/// Ends the stream if the thread that fills it panics. The pipeline would otherwise wait for ever.
struct PanicGuard<'a>(&'a SampleInbox);

impl Drop for PanicGuard<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.fail(error!(Internal, "the thread that receives samples has panicked"));
        }
    }
}

/// The description of a live source of any kind.
#[derive(Clone)]
pub struct LiveConfig {
    /// The name of the source's kind.
    pub kind: &'static str,
    /// From `--input` or the key `path`.
    pub path: Option<PathBuf>,
    pub producer: Arc<dyn Producer>,
    pub classes: Vec<String>,
    /// The value of [`KindConfig::clips`].
    pub clips: Option<Option<usize>>,
    /// The most samples in the inbox. By default it holds two batches.
    pub queue: Option<usize>,
    /// The most bytes of the samples that are in the inbox or in undelivered batches.
    pub queue_bytes: u64,
    /// How long a sample waits for its batch to fill.
    pub max_wait: Duration,
}

impl KindConfig for LiveConfig {
    fn clips(&self) -> Option<Option<usize>> {
        self.clips
    }
}

impl fmt::Display for LiveConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{} {}", self.kind, self.producer.location()).trim_end())
    }
}

/// The feed of a live source. It makes a ticket of each batch that leaves the inbox.
pub struct LiveFeed {
    config: LiveConfig,
    order: OrderConfig,
    outline: SourceOutline,
    inbox: Arc<SampleInbox>,
}

impl LiveFeed {
    pub fn new(config: &LiveConfig, order: OrderConfig) -> Result<Self> {
        config.producer.check()?;
        // Cameras leave half of the source's memory to their decoders.
        let room = order.source_memory.map(|bytes| if config.clips.is_some() { bytes / 2 } else { bytes });
        let bytes = config.queue_bytes.min(room.unwrap_or(u64::MAX));
        let inbox = Arc::new(SampleInbox::new(config.queue.unwrap_or(2 * order.batch_size), bytes));
        let outline = SourceOutline {
            rows: order.batch_size,
            classes: config.classes.clone(),
            notes: config.producer.notes(),
            ..SourceOutline::default()
        };
        Ok(Self { config: config.clone(), order, outline, inbox })
    }
}

impl Ticket {
    /// Splits a live source's ticket into consecutive ones with these numbers of samples. The samples keep their
    /// draws.
    pub fn split(&self, lengths: &[usize], last_batch: LastBatch) -> Vec<Self> {
        let mut rest = &self.picks[..];
        let arrived = self.after.source["arrived"].as_u64().unwrap_or(0);
        let part = |(number, &len): (u64, &usize)| {
            let mut part = self.clone();
            part.picks = rest.split_off(..len).expect("the lengths add up").to_vec();
            part.rows = if last_batch == LastBatch::Pad { self.rows } else { len };
            part.after.source = json!({ "arrived": arrived - rest.len() as u64 });
            part.postpone(number);
            part
        };
        (0..).zip(lengths).map(part).collect()
    }
}

impl Feed for LiveFeed {
    fn outline(&self) -> &SourceOutline {
        &self.outline
    }

    fn identity(&self) -> Value {
        json!({ "kind": self.config.kind })
    }

    fn tickets(&self, cursor: &Cursor, in_flight: usize) -> Result<Tickets> {
        let inbox = self.inbox.clone();
        let order = self.order;
        let max_wait = self.config.max_wait;
        self.config.producer.start(
            inbox.clone(),
            &cursor.source["producer"],
            in_flight * order.batch_size + inbox.capacity(),
        )?;
        let next = move |(index, arrived): (u64, u64)| {
            let inbox = inbox.clone();
            async move {
                let (records, is_requests) = match inbox.next_batch(order.batch_size, max_wait).await? {
                    Ok(batch) => batch,
                    Err(outage) => return Some((Err(outage), (index, arrived))),
                };
                let position = Position { epoch: 0, index };
                let total = arrived + records.len() as u64;
                let records = records
                    .into_iter()
                    .zip(arrived..)
                    .map(|(record, number)| (record, DrawKey::new(order.seed).with(0).with(number)));
                let after = Cursor {
                    position: Position { epoch: 0, index: index + 1 },
                    source: json!({ "arrived": total }),
                };
                let mut ticket = Ticket::of_records(&order, position, records.collect(), after);
                ticket.is_requests = is_requests;
                Some((Ok(ticket), (index + 1, total)))
            }
        };
        Ok(futures::stream::unfold(
            (cursor.position.index, cursor.source["arrived"].as_u64().unwrap_or(0).min(1 << 62)),
            next,
        )
        .boxed_local())
    }

    fn remaining(&self, _: &Cursor) -> Option<u64> {
        None
    }

    fn saved(&self, cursor: Cursor) -> Cursor {
        Cursor {
            source: json!({ "arrived": cursor.source["arrived"], "producer": self.config.producer.save() }),
            ..cursor
        }
    }

    fn finish(&self) {
        self.config.producer.finish();
    }

    fn inbox(&self) -> Option<&Arc<SampleInbox>> {
        Some(&self.inbox)
    }
}
