//! Asks for as many messages as the inbox has room for. The client's own stream would keep a fixed number
//! buffered, out of the other processes' reach and with nothing to keep them alive.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_nats::connection::State;
use async_nats::jetstream::consumer::Config;
use async_nats::{Client, Message, StatusCode, Subject, Subscriber};
use futures::StreamExt;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};

use super::acks::Acknowledger;
use super::message::{Id, Parts};
use super::salvage::Salvage;
use super::{NatsConfig, PARTING, consumer, message};
use crate::base::error::{Result, error};
use crate::source::Record;
use crate::source::live::SampleInbox;

/// The server answers even an idle request after this time, which shows that it is there.
const EXPIRES: Duration = Duration::from_secs(1);
const GRACE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(200);
const MOST: usize = 4096;
/// Room for subjects, which the server counts with a message's bytes.
const ENVELOPE: usize = 8192;

enum Phase {
    Ready,
    /// With the messages still to come, and the time after which the request counts as lost.
    Asked(usize, Instant),
    Resting(Instant),
}

pub struct Puller<'a> {
    client: Client,
    config: &'a NatsConfig,
    consumer: Config,
    acknowledger: Acknowledger,
    /// Each request has its own subject under this, so that a late status ends no other.
    prefix: String,
    requests: u64,
    replies: Subscriber,
    phase: Phase,
    /// Messages that were larger than expected, and wait for room, with their sizes.
    received: VecDeque<(Record, usize)>,
    /// A running mean of the sizes.
    usual_bytes: usize,
    outage: Option<Instant>,
    connected: Arc<Notify>,
    /// The connections that had been made at the last look.
    connections: u64,
    salvage: Salvage,
}

impl<'a> Puller<'a> {
    pub async fn new(
        client: Client,
        config: &'a NatsConfig,
        consumer: Config,
        acknowledger: Acknowledger,
        connected: Arc<Notify>,
    ) -> Result<Self> {
        let (prefix, usual_bytes) = (client.new_inbox(), client.max_payload());
        let replies = client.subscribe(format!("{prefix}.*")).await;
        let replies =
            replies.map_err(|cause| error!(Source, "cannot listen to {}: {cause}", config.place()))?;
        let (phase, received) = (Phase::Ready, VecDeque::new());
        Ok(Self {
            client,
            config,
            consumer,
            acknowledger,
            prefix,
            requests: 0,
            replies,
            phase,
            received,
            usual_bytes,
            outage: None,
            connected,
            connections: 1,
            salvage: Salvage::default(),
        })
    }

    pub async fn run(mut self, inbox: &SampleInbox) {
        while !inbox.is_closed() {
            self.step(inbox).await.unwrap_or_else(|outage| inbox.fail(outage));
        }
        // First no more are to come, or those that are handed back would come here again.
        let last = async {
            _ = self.replies.drain().await;
            while let Some(message) = self.replies.next().await {
                _ = self.receive(message);
            }
            // This has the server drop our last request, on which version 2.9 would waste a redelivery.
            _ = consumer::find(&self.client, self.config).await;
        };
        _ = timeout(PARTING / 2, last).await;
    }

    async fn step(&mut self, inbox: &SampleInbox) -> Result<()> {
        let waiting = self.received.front().map(|&(_, bytes)| bytes);
        let wake = match self.phase {
            Phase::Ready => None,
            Phase::Asked(_, wake) | Phase::Resting(wake) => Some(wake),
        };
        tokio::select! {
            biased;
            () = inbox.closed() => {}
            Ok(slot) = inbox.reserve(waiting.unwrap_or(self.usual_bytes)), if waiting.is_some() || wake.is_none() => {
                match self.received.pop_front() {
                    Some((record, _)) => _ = slot.fill(|| record),
                    None => {
                        let more = (1..MOST).map_while(|_| inbox.try_reserve(self.usual_bytes).ok());
                        let room = 1 + more.collect::<Vec<_>>().len();
                        self.ask(room).await?;
                    }
                }
            }
            Some(message) = self.replies.next() => self.receive(message)?,
            () = self.connected.notified() => self.after_connecting(inbox).await?,
            () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => match self.phase {
                Phase::Asked(..) => self.retry("it does not answer")?,
                _ => self.phase = Phase::Ready,
            }
        }
        Ok(())
    }

    /// A message that the client cannot read may be what broke the last connection.
    async fn after_connecting(&mut self, inbox: &SampleInbox) -> Result<()> {
        let connections = self.client.statistics().connects.load(Relaxed);
        if std::mem::replace(&mut self.connections, connections) == connections {
            return Ok(());
        }
        let found = tokio::select! {
            found = self.salvage.search(&self.client, self.config, &self.acknowledger) => found?,
            () = inbox.closed() => return Ok(()),
        };
        if !found.is_empty() {
            self.answered();
        }
        for message in found {
            self.accept(message.id, message.reply, message.parts);
        }
        // A request does not outlast its connection.
        self.phase = Phase::Ready;
        Ok(())
    }

    async fn ask(&mut self, room: usize) -> Result<()> {
        if self.client.connection_state() != State::Connected {
            return self.retry("the connection is lost");
        }
        let within = |wanted: usize, most: i64| if most > 0 { wanted.min(most as usize) } else { wanted };
        let batch = within(room, self.consumer.max_batch);
        let bytes =
            within(batch * self.usual_bytes + self.client.max_payload() + ENVELOPE, self.consumer.max_bytes);
        let expires = within(EXPIRES.as_nanos() as usize, self.consumer.max_expires.as_nanos() as i64);
        let request =
            json!({ "batch": batch, "max_bytes": bytes.min(i32::MAX as usize), "expires": expires });
        self.requests += 1;
        let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{}.{}", self.config.stream, self.config.consumer);
        let reply = format!("{}.{}", self.prefix, self.requests);
        // One that is not sent goes unanswered, like one that is lost.
        _ = timeout(GRACE, self.client.publish_with_reply(subject, reply, request.to_string().into())).await;
        self.phase = Phase::Asked(batch, Instant::now() + EXPIRES + GRACE);
        Ok(())
    }

    fn receive(&mut self, message: Message) -> Result<()> {
        let Some((id, reply)) = message.reply.clone().and_then(|reply| Some((message::id(&reply)?, reply)))
        else {
            let is_current = message.subject.ends_with(&format!(".{}", self.requests));
            return if is_current { self.status(&message) } else { Ok(()) };
        };
        self.answered();
        match &mut self.phase {
            Phase::Asked(left @ 2.., lost) => (*left, *lost) = (*left - 1, Instant::now() + EXPIRES + GRACE),
            phase => *phase = Phase::Ready,
        }
        self.salvage.note_delivery(id.0);
        self.accept(id, reply, message.into());
        Ok(())
    }

    fn accept(&mut self, id: Id, reply: Subject, message: Parts) {
        let bytes = message.payload.len();
        self.usual_bytes = (3 * self.usual_bytes + bytes) / 4;
        if let Some(receipt) = self.acknowledger.hold(id, reply) {
            self.received.push_back((message::record(message, id, &self.config.classes, receipt), bytes));
        }
    }

    fn status(&mut self, message: &Message) -> Result<()> {
        match (message.status, message.description.as_deref().unwrap_or("it gave no reason")) {
            (Some(StatusCode::TIMEOUT), _) | (_, "Batch Completed") => {}
            (_, "Message Size Exceeds MaxBytes") => {
                // The next one may be from a time when the server allowed more.
                self.usual_bytes = (2 * self.usual_bytes + ENVELOPE).min(1 << 26);
                if self.consumer.max_bytes > 0 {
                    return self.retry("a message is larger than its `max_bytes` allows");
                }
            }
            (_, "Consumer Deleted") => {
                return Err(error!(Source, "{} was deleted", self.config.place())
                    .with_help("start again to create it anew; it then delivers all that the stream holds"));
            }
            (Some(StatusCode::NO_RESPONDERS), _) => return self.retry("the server does not have it"),
            (_, reason) => return self.retry(reason),
        }
        self.answered();
        self.phase = Phase::Ready;
        Ok(())
    }

    fn answered(&mut self) {
        if self.outage.take().is_some() {
            tracing::info!("{} is back", self.config.place());
        }
    }

    fn retry(&mut self, cause: &str) -> Result<()> {
        let since = self.outage.get_or_insert_with(|| {
            tracing::warn!("waiting for {}: {cause}", self.config.place());
            Instant::now()
        });
        if since.elapsed() >= self.config.retry_for {
            let waited = humantime::format_duration(self.config.retry_for);
            return Err(error!(Source, "gave up on {} after {waited}: {cause}", self.config.place())
                .with_help("check the server and the credentials, or raise `source.retry_for`"));
        }
        self.phase = Phase::Resting(Instant::now() + RETRY);
        Ok(())
    }
}
