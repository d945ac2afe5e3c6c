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

use super::acks::MessageAcknowledger;
use super::message::{MessageContent, MessageId};
use super::salvage::Salvage;
use super::{NatsConfig, SHUTDOWN_TIMEOUT, consumer, message};
use crate::base::error::{Result, error};
use crate::source::Record;
use crate::source::live::{Inbox, SampleInbox};

/// The server answers even an idle request after this time, which shows that it is there.
const EXPIRES: Duration = Duration::from_secs(1);
/// How long a request may take to be sent, and how long after `EXPIRES` it counts as lost.
const GRACE: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// The most messages that one request asks for.
const MAX_BATCH: usize = 4096;
/// Room for subjects, which the server counts with a message's bytes.
const ENVELOPE_BYTES: usize = 8192;

/// Where the puller is in its cycle of requests.
enum PullState {
    /// A request goes out as soon as the inbox has room.
    Ready,
    /// A request is out, with the number of messages still to come and the time after which it counts as lost.
    Requested(usize, Instant),
    /// A request has failed, and the next waits until this time.
    BackingOff(Instant),
}

/// Pulls a consumer's messages into the inbox.
pub struct Puller<'a> {
    client: Client,
    config: &'a NatsConfig,
    inbox: &'a Inbox,
    consumer: Config,
    acknowledger: MessageAcknowledger,
    /// Each request has its own reply subject under this prefix, so that a late status ends no other request.
    prefix: String,
    requests: u64,
    replies: Subscriber,
    state: PullState,
    /// Messages that were larger than expected, and wait for room, with their sizes.
    received: VecDeque<(Record, usize)>,
    /// A running mean of the messages' sizes.
    mean_bytes: usize,
    /// When the current outage began.
    outage: Option<Instant>,
    connected: Arc<Notify>,
    /// How many connections the client had made at the last check.
    connections: u64,
    salvage: Salvage,
}

impl<'a> Puller<'a> {
    pub async fn new(
        client: Client,
        config: &'a NatsConfig,
        inbox: &'a Inbox,
        consumer: Config,
        acknowledger: MessageAcknowledger,
        connected: Arc<Notify>,
    ) -> Result<Self> {
        let prefix = client.new_inbox();
        let mean_bytes = client.max_payload();
        let replies = client.subscribe(format!("{prefix}.*")).await;
        let replies =
            replies.map_err(|cause| error!(Source, "cannot listen to {}: {cause}", config.location()))?;
        Ok(Self {
            client,
            config,
            inbox,
            consumer,
            acknowledger,
            prefix,
            requests: 0,
            replies,
            state: PullState::Ready,
            received: VecDeque::new(),
            mean_bytes,
            outage: None,
            connected,
            connections: 1,
            salvage: Salvage::default(),
        })
    }

    /// Pulls until the inbox closes, and then withdraws the last request.
    pub async fn run(mut self) {
        let inbox = &*self.inbox.queue;
        while !inbox.is_closed() {
            self.step(inbox).await.unwrap_or_else(|outage| inbox.fail(outage));
        }
        // Deliveries must stop first, or the messages that are handed back would come here again.
        let withdraw = async {
            _ = self.replies.drain().await;
            while let Some(message) = self.replies.next().await {
                _ = self.receive(message);
            }
            // This has the server drop our last request, on which version 2.9 would waste a redelivery.
            _ = consumer::find(&self.client, self.config).await;
        };
        _ = timeout(SHUTDOWN_TIMEOUT / 2, withdraw).await;
    }

    /// Waits for one event and handles it: room in the inbox, a reply, a new connection or a timeout.
    async fn step(&mut self, inbox: &SampleInbox) -> Result<()> {
        let waiting_bytes = self.received.front().map(|&(_, bytes)| bytes);
        let bytes = waiting_bytes.unwrap_or(self.mean_bytes);
        let wake = match self.state {
            PullState::Ready => None,
            PullState::Requested(_, wake) | PullState::BackingOff(wake) => Some(wake),
        };
        tokio::select! {
            biased;
            () = inbox.closed() => {}
            Ok(permit) = inbox.reserve(bytes), if waiting_bytes.is_some() || wake.is_none() => {
                match self.received.pop_front() {
                    Some((record, _)) => _ = permit.fill(|| record),
                    None => {
                        let more = (1..MAX_BATCH).map_while(|_| inbox.try_reserve(self.mean_bytes).ok());
                        let room = 1 + more.collect::<Vec<_>>().len();
                        self.request_messages(room).await?;
                    }
                }
            }
            Some(message) = self.replies.next() => self.receive(message)?,
            () = self.connected.notified() => self.after_connecting(inbox).await?,
            () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => match self.state {
                PullState::Requested(..) => self.retry("it does not answer")?,
                _ => self.state = PullState::Ready,
            }
        }
        Ok(())
    }

    /// After a reconnection, salvages any message that the client cannot read, since that may be what broke the last
    /// connection.
    async fn after_connecting(&mut self, inbox: &SampleInbox) -> Result<()> {
        let connections = self.client.statistics().connects.load(Relaxed);
        if std::mem::replace(&mut self.connections, connections) == connections {
            return Ok(());
        }
        let salvaged = tokio::select! {
            salvaged = self.salvage.search(&self.client, self.config, &self.acknowledger) => salvaged?,
            () = inbox.closed() => return Ok(()),
        };
        if !salvaged.is_empty() {
            self.end_outage();
        }
        for message in salvaged {
            self.accept(message.id, message.reply, message.content);
        }
        // A request does not outlast its connection.
        self.state = PullState::Ready;
        Ok(())
    }

    /// Sends a pull request for up to `room` messages.
    async fn request_messages(&mut self, room: usize) -> Result<()> {
        if self.client.connection_state() != State::Connected {
            return self.retry("the connection is lost");
        }
        let capped = |wanted: usize, max: i64| if max > 0 { wanted.min(max as usize) } else { wanted };
        let batch = capped(room, self.consumer.max_batch);
        let bytes = capped(
            batch * self.mean_bytes + self.client.max_payload() + ENVELOPE_BYTES,
            self.consumer.max_bytes,
        );
        let expires = capped(EXPIRES.as_nanos() as usize, self.consumer.max_expires.as_nanos() as i64);
        let request =
            json!({ "batch": batch, "max_bytes": bytes.min(i32::MAX as usize), "expires": expires });
        self.requests += 1;
        let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{}.{}", self.config.stream, self.config.consumer);
        let reply = format!("{}.{}", self.prefix, self.requests);
        // A request that is not sent goes unanswered, like one that is lost.
        _ = timeout(GRACE, self.client.publish_with_reply(subject, reply, request.to_string().into())).await;
        self.state = PullState::Requested(batch, Instant::now() + EXPIRES + GRACE);
        Ok(())
    }

    /// Handles a reply to a pull request, which is a message of the stream or a status.
    fn receive(&mut self, message: Message) -> Result<()> {
        let Some((id, reply)) = message.reply.clone().and_then(|reply| Some((message::id(&reply)?, reply)))
        else {
            let is_current = message.subject.ends_with(&format!(".{}", self.requests));
            return if is_current { self.handle_status(&message) } else { Ok(()) };
        };
        self.end_outage();
        match &mut self.state {
            PullState::Requested(left @ 2.., deadline) => {
                *left -= 1;
                *deadline = Instant::now() + EXPIRES + GRACE;
            }
            state => *state = PullState::Ready,
        }
        self.salvage.record_delivery(id.sequence);
        if let Some(pending) = message::pending(&reply) {
            self.inbox.set_backlog(pending);
        }
        self.accept(id, reply, message.into());
        Ok(())
    }

    /// Queues a message for the inbox, unless this process holds it already.
    fn accept(&mut self, id: MessageId, reply: Subject, message: MessageContent) {
        let bytes = message.payload.len();
        self.mean_bytes = (3 * self.mean_bytes + bytes) / 4;
        if let Some(receipt) = self.acknowledger.hold(id, reply) {
            self.received.push_back((self.config.format.record(message.into_message(id), receipt), bytes));
        }
    }

    fn handle_status(&mut self, message: &Message) -> Result<()> {
        match (message.status, message.description.as_deref().unwrap_or("it gave no reason")) {
            (Some(StatusCode::TIMEOUT), _) | (_, "Batch Completed") => {}
            (_, "Message Size Exceeds MaxBytes") => {
                // The next message may be from a time when the server allowed more.
                self.mean_bytes = (2 * self.mean_bytes + ENVELOPE_BYTES).min(1 << 26);
                if self.consumer.max_bytes > 0 {
                    return self.retry("a message is larger than its `max_bytes` allows");
                }
            }
            (_, "Consumer Deleted") => {
                return Err(error!(Source, "{} was deleted", self.config.location())
                    .with_help("start again to create it anew; it then delivers all that the stream holds"));
            }
            (Some(StatusCode::NO_RESPONDERS), _) => return self.retry("the server does not have it"),
            (_, reason) => return self.retry(reason),
        }
        self.end_outage();
        self.state = PullState::Ready;
        Ok(())
    }

    fn end_outage(&mut self) {
        if self.outage.take().is_some() {
            self.inbox.set_outage(None);
            tracing::info!("{} is back", self.config.location());
        }
    }

    /// Pauses before the next request, or fails once the outage has lasted for `retry_for`.
    fn retry(&mut self, cause: &str) -> Result<()> {
        self.inbox.set_outage(Some(format!("{}: {cause}", self.config.location())));
        let since = self.outage.get_or_insert_with(|| {
            tracing::warn!("waiting for {}: {cause}", self.config.location());
            Instant::now()
        });
        if since.elapsed() >= self.config.retry_for {
            let waited = humantime::format_duration(self.config.retry_for);
            return Err(error!(Source, "gave up on {} after {waited}: {cause}", self.config.location())
                .with_help("check the server and the credentials, or raise `source.retry_for`"));
        }
        self.state = PullState::BackingOff(Instant::now() + RETRY_PAUSE);
        Ok(())
    }
}
