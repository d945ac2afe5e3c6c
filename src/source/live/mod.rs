//! Sources whose samples arrive: they wait in an inbox, and leave as batches.

mod health;
mod inbox;
#[cfg(feature = "kafka")]
pub mod kafka;
mod layout;
#[cfg(any(feature = "nats", feature = "kafka"))]
pub mod message;
#[cfg(feature = "nats")]
pub mod nats;
mod occupancy;
mod producer;
mod push;
mod queues;
mod request;
mod sample;
#[cfg(feature = "video")]
pub mod stream;
#[cfg(not(feature = "video"))]
#[path = "stream/absent.rs"]
pub mod stream;
mod tensors;
pub mod watch;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
pub use inbox::{HeldBytes, SampleInbox, stopped};
pub use layout::{FrameLayout, PixelFormat};
pub use occupancy::{Counted, OccupancyGuard};
pub use producer::{Inbox, LiveSource};
pub use push::{Push, Refused, Sender, SenderFactory};
use queues::{BatchingRules, InboxBatch};
pub use request::IfFull;
pub use sample::{Regions, Sample};
use serde_json::{Value, json};

use super::declare::KindConfig;
use super::remote::{AllowedUrls, RemoteConfig};
use super::side_fields::SideFields;
use super::{Feed, LastBatch, OrderConfig, SourceOutline, Ticket, Tickets};
use crate::base::error::{Result, error};
use crate::base::random::DrawKey;
use crate::data::position::{Cursor, Position};
use crate::data::schema::Schema;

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
    pub producer: Arc<dyn LiveSource>,
    /// The producer of a `stream` source.
    pub cameras: Option<Arc<stream::CameraProducer>>,
    pub classes: Vec<String>,
    /// The value of [`KindConfig::clips`].
    pub clips: Option<Option<usize>>,
    /// The most samples in the inbox. By default it holds two batches.
    pub queue: Option<usize>,
    /// The most bytes of the samples that are in the inbox or in undelivered batches.
    pub queue_bytes: u64,
    /// How long a sample waits for its batch to fill, if the description says so.
    pub max_wait: Option<Duration>,
    /// The fields of text or bytes that the samples may have, and the tensors that are parsed from such fields.
    pub side: SideFields,
    /// The URLs that messages may hold in place of their images.
    pub allowed_urls: Option<Arc<AllowedUrls>>,
    /// Whether the source cannot go past a bad sample until it has a dead letter.
    pub needs_dead_letter: bool,
}

impl KindConfig for LiveConfig {
    fn clips(&self) -> Option<Option<usize>> {
        self.clips
    }

    fn has_video(&self) -> bool {
        self.cameras.is_some()
    }

    fn schema(&self) -> Schema {
        self.side.schema()
    }

    fn remotes(&self) -> Vec<&RemoteConfig> {
        self.allowed_urls.iter().map(|allowed| &allowed.remote).collect()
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
        if let Some(allowed) = &config.allowed_urls {
            allowed.open(&inbox)?;
        }
        let outline = SourceOutline {
            read_threads: config.allowed_urls.as_ref().and_then(|allowed| allowed.threads()),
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
            part.after.source = json!({ "arrived": arrived.saturating_sub(rest.len() as u64) });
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
        let rules = BatchingRules { batch_size: order.batch_size, max_wait: self.config.max_wait };
        let in_flight = in_flight * order.batch_size + inbox.capacity();
        self.config.producer.start(Inbox::new(
            inbox.clone(),
            cursor.source["producer"].clone(),
            in_flight,
        ))?;
        let side = Arc::new(self.config.side.clone());
        let next = move |(index, arrived): (u64, u64)| {
            let inbox = inbox.clone();
            let side = side.clone();
            async move {
                let InboxBatch { records, recipient, occupancy } = match inbox.next_batch(rules).await? {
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
                if !side.tensors.is_empty() {
                    ticket.samples = Arc::new(tensors::WithTensors { samples: ticket.samples, side });
                }
                ticket.recipient = recipient;
                ticket.occupancy = occupancy.map(Arc::new);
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
