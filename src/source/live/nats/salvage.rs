//! Gets past messages whose headers the client cannot parse.
//!
//! The client drops its connection at such a message, each time that it is delivered, and tells nobody why. So after
//! a break, the messages that may have been under way are fetched by their numbers, as JSON, and those that the
//! client cannot parse are read here.

use std::collections::HashSet;
use std::time::UNIX_EPOCH;

use async_nats::jetstream::response::Response;
use async_nats::jetstream::{self, ErrorCode};
use async_nats::{Client, HeaderName, StatusCode, Subject};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::Deserialize;
use serde_json::json;

use super::acks::MessageAcknowledger;
use super::message::{MessageContent, MessageId};
use super::{NatsConfig, consumer, subject_matches};
use crate::base::error::{Result, error};
use crate::base::text;

/// One unacknowledged message can keep the range open for an hour. A range longer than this is searched as a whole
/// only if its newest part held nothing at the last break.
const SHORT_RANGE: u64 = 1024;
/// The run ends after this many breaks in a row whose search failed, with no message acknowledged.
const MAX_FAILED_SEARCHES: u32 = 3;

/// A message that the client cannot parse, fetched by its number.
pub struct Salvaged {
    pub id: MessageId,
    /// The subject for its acks.
    pub reply: Subject,
    pub content: MessageContent,
    /// Why the client cannot parse the message.
    cause: &'static str,
}

/// What the searches for unreadable messages remember from one break of the connection to the next.
#[derive(Default)]
pub struct Salvage {
    /// The highest sequence number that was delivered here.
    newest: u64,
    /// Whether the last search covered only the newest part of its range, and found nothing.
    needs_whole_search: bool,
    /// The messages above the consumer's ack floor that were salvaged here.
    salvaged: HashSet<u64>,
    /// The ack floor at the last search.
    last_floor: u64,
    /// How many searches in a row have failed with the ack floor at `last_floor`.
    failed_searches: u32,
}

impl Salvage {
    pub fn record_delivery(&mut self, sequence: u64) {
        self.newest = self.newest.max(sequence);
    }

    /// The unreadable messages that may have broken the connection, and that this process does not hold.
    pub async fn search(
        &mut self,
        client: &Client,
        config: &NatsConfig,
        acknowledger: &MessageAcknowledger,
    ) -> Result<Vec<Salvaged>> {
        // A server that does not answer is an outage, which the next pull request meets.
        let Ok(Some(info)) = consumer::find(client, config).await else { return Ok(Vec::new()) };
        let floor = info.ack_floor.stream_seq;
        let last = info.delivered.stream_seq;
        let is_whole = self.needs_whole_search || last.saturating_sub(floor) <= SHORT_RANGE;
        let first = 1 + if is_whole { floor } else { floor.max(self.newest) };
        let mut found = match fetch_unreadable(client, config, &info.config.filters(), first, last).await {
            Ok(found) => found,
            Err(cause) => return self.record_failed_search(config, floor, last, &cause).map(|()| Vec::new()),
        };
        found.retain(|message| !acknowledger.holds(message.id));
        self.salvaged.retain(|&sequence| sequence > floor);
        // The server does not tell which messages are acknowledged. So one that was salvaged before counts as the
        // cause only if there is no new one.
        if found.iter().any(|message| !self.salvaged.contains(&message.id.sequence)) {
            found.retain(|message| !self.salvaged.contains(&message.id.sequence));
        }
        self.needs_whole_search = found.is_empty() && !is_whole;
        self.last_floor = floor;
        self.failed_searches = 0;
        for Salvaged { id: MessageId { sequence, .. }, cause, .. } in &found {
            self.salvaged.insert(*sequence);
            tracing::warn!(
                "message {sequence} broke the connection to {}, because the NATS client cannot read it: {cause}; \
                 it is fetched by its number instead. Mend its publisher; `nats stream rmm {} {sequence}` removes it",
                config.location(),
                config.stream
            );
        }
        Ok(found)
    }

    /// Counts a search that failed, and ends the run if too many have at the same ack floor.
    fn record_failed_search(
        &mut self,
        config: &NatsConfig,
        floor: u64,
        last: u64,
        cause: &str,
    ) -> Result<()> {
        self.failed_searches = if self.last_floor == floor { self.failed_searches + 1 } else { 1 };
        self.last_floor = floor;
        if self.failed_searches < MAX_FAILED_SEARCHES {
            return Ok(());
        }
        let first = floor + 1;
        let stream = &config.stream;
        Err(error!(
            Source,
            "the connection to {} breaks again and again at message {first}, or at one up to {last}, as it does \
             where a header is not UTF-8 or has a space in its name; the message cannot be fetched: {cause}",
            config.location()
        )
        .with_help(format_args!(
            "let the user publish to `$JS.API.STREAM.MSG.GET.{stream}`, or look with `nats stream get {stream} \
             {first}` and remove it with `nats stream rmm {stream} {first}`"
        )))
    }
}

/// The server's response to `STREAM.MSG.GET`.
#[derive(Deserialize)]
struct GetMessageResponse {
    message: StoredMessage,
}

/// A message as the stream holds it. The headers and the data are in Base64.
#[derive(Deserialize)]
struct StoredMessage {
    subject: String,
    seq: u64,
    time: String,
    #[serde(default)]
    hdrs: String,
    #[serde(default)]
    data: String,
}

/// The messages from `next` to `last` that pass the consumer's filters, and that the client cannot parse.
async fn fetch_unreadable(
    client: &Client,
    config: &NatsConfig,
    filters: &[&str],
    mut next: u64,
    last: u64,
) -> Result<Vec<Salvaged>, String> {
    let context = jetstream::new(client.clone());
    let mut found = Vec::new();
    let filter = if let [only] = filters { only } else { ">" };
    while next <= last {
        let request = json!({ "seq": next, "next_by_subj": filter });
        let answer = context.request(format!("STREAM.MSG.GET.{}", config.stream), &request).await;
        let stored = match answer.map_err(|cause| cause.to_string())? {
            Response::Ok(GetMessageResponse { message }) if (next..=last).contains(&message.seq) => message,
            Response::Err { error } if error.error_code() != ErrorCode::NO_MESSAGE_FOUND => {
                return Err(error.to_string());
            }
            _ => break,
        };
        next = stored.seq + 1;
        if filters.len() < 2 || filters.iter().any(|filter| subject_matches(filter, &stored.subject)) {
            found.extend(salvage(stored, config));
        }
    }
    Ok(found)
}

/// Parses a stored message leniently. `None` for a message that the client can read.
fn salvage(stored: StoredMessage, config: &NatsConfig) -> Option<Salvaged> {
    let header_block = BASE64.decode(&stored.hdrs).ok()?;
    let cause = parse_failure(&stored.subject, &header_block)?;
    let time =
        humantime::parse_rfc3339(&stored.time).ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let sequence = stored.seq;
    let time = time.unwrap_or_default().as_nanos() as u64;
    // The server finds a pending message by its number in the stream alone.
    let reply =
        format!("$JS.ACK.{}.{}.1.{sequence}.{sequence}.{time}.0", config.stream, config.consumer).into();
    let header = |line: &str| {
        let (name, value) = line.split_once(':').unwrap_or((line, ""));
        (name.trim().to_owned(), value.trim().to_owned())
    };
    let headers =
        text::key(&header_block).lines().skip(1).filter(|line| !line.is_empty()).map(header).collect();
    let content = MessageContent {
        subject: stored.subject,
        headers,
        payload: BASE64.decode(&stored.data).ok()?.into(),
    };
    Some(Salvaged { id: MessageId { sequence, time }, reply, content, cause })
}

/// Why the client refuses a message, by the rules of its parser.
fn parse_failure(subject: &str, header_block: &[u8]) -> Option<&'static str> {
    // The server's JSON has this character in the place of bytes that are not UTF-8.
    if subject.contains(char::REPLACEMENT_CHARACTER) {
        return Some("its subject isn't valid utf-8");
    }
    let Ok(header_block) = str::from_utf8(header_block) else { return Some("header isn't valid utf-8") };
    let mut lines = header_block.lines();
    let Some(status) = lines.next()?.strip_prefix("NATS/1.0") else {
        return Some("header version line does not begin with `NATS/1.0`");
    };
    if status.split_whitespace().next().is_some_and(|code| code.parse::<StatusCode>().is_err()) {
        return Some("could not parse status parameter");
    }
    let mut follows_header = false;
    for line in lines {
        let is_folded = follows_header && line.starts_with(char::is_whitespace);
        follows_header = !line.is_empty();
        match line.split_once(':') {
            _ if is_folded || line.is_empty() => {}
            Some((name, _)) if name.parse::<HeaderName>().is_ok() => {}
            Some(_) => return Some("invalid header name, such as one with a space"),
            None => return Some("a header has no colon"),
        }
    }
    None
}
