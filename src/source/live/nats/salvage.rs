//! Gets past messages whose headers the client cannot parse.
//!
//! The client drops its connection at such a message, each time that it is delivered, and tells nobody why. So after
//! a break, the messages that may have been under way are fetched by their numbers, as JSON, and those to blame are
//! read here.

use std::collections::HashSet;
use std::time::UNIX_EPOCH;

use async_nats::jetstream::response::Response;
use async_nats::jetstream::{self, ErrorCode};
use async_nats::{Client, HeaderName, StatusCode, Subject};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::Deserialize;
use serde_json::json;

use super::acks::Acknowledger;
use super::message::{Id, Parts};
use super::{NatsConfig, consumer};
use crate::base::error::{Result, error};
use crate::base::text;

/// One unacknowledged message can keep the range open for an hour. A range longer than this is searched as a whole
/// only if its newest part held nothing at the last break.
const SHORT_RANGE: u64 = 1024;
/// The run ends after this many breaks in a row that could not be looked into, with no message acknowledged.
const MOST_BLIND_BREAKS: u32 = 3;

pub struct Salvaged {
    pub id: Id,
    /// The subject for its acks.
    pub reply: Subject,
    pub parts: Parts,
    /// What the client objects to.
    cause: &'static str,
}

#[derive(Default)]
pub struct Salvage {
    /// The highest sequence number that was delivered here.
    newest: u64,
    was_in_vain: bool,
    /// The messages above the consumer's ack floor that were salvaged here.
    salvaged: HashSet<u64>,
    /// The ack floor at the last break that could not be looked into, and how often it has stood there.
    blind: (u64, u32),
}

impl Salvage {
    pub fn note_delivery(&mut self, sequence: u64) {
        self.newest = self.newest.max(sequence);
    }

    /// The unreadable messages that may have broken the connection, and that this process does not hold.
    pub async fn search(
        &mut self,
        client: &Client,
        config: &NatsConfig,
        acknowledger: &Acknowledger,
    ) -> Result<Vec<Salvaged>> {
        // Where the server does not answer, it is an outage, which the next request meets.
        let Ok(Some(info)) = consumer::find(client, config).await else { return Ok(Vec::new()) };
        let (floor, last) = (info.ack_floor.stream_seq, info.delivered.stream_seq);
        let is_whole = self.was_in_vain || last.saturating_sub(floor) <= SHORT_RANGE;
        let first = 1 + if is_whole { floor } else { floor.max(self.newest) };
        let mut found = match unreadable(client, config, &info.config.filters(), first, last).await {
            Ok(found) => found,
            Err(cause) => return self.note_blind_break(config, floor, last, &cause).map(|()| Vec::new()),
        };
        found.retain(|message| !acknowledger.holds(message.id));
        self.salvaged.retain(|&sequence| sequence > floor);
        // The server does not tell which are acknowledged. An old one is to blame only if no new one is.
        if found.iter().any(|message| !self.salvaged.contains(&message.id.0)) {
            found.retain(|message| !self.salvaged.contains(&message.id.0));
        }
        (self.was_in_vain, self.blind) = (found.is_empty() && !is_whole, (floor, 0));
        for Salvaged { id: (sequence, _), cause, .. } in &found {
            self.salvaged.insert(*sequence);
            tracing::warn!(
                "message {sequence} broke the connection to {}, because the NATS client cannot read it: {cause}; \
                 it is fetched by its number instead. Mend its publisher; `nats stream rmm {} {sequence}` removes it",
                config.place(),
                config.stream
            );
        }
        Ok(found)
    }

    fn note_blind_break(&mut self, config: &NatsConfig, floor: u64, last: u64, cause: &str) -> Result<()> {
        self.blind = (floor, if self.blind.0 == floor { self.blind.1 + 1 } else { 1 });
        if self.blind.1 < MOST_BLIND_BREAKS {
            return Ok(());
        }
        let (first, stream) = (floor + 1, &config.stream);
        Err(error!(
            Source,
            "the connection to {} breaks again and again at message {first}, or at one up to {last}, as it does \
             where a header is not UTF-8 or has a space in its name; the message cannot be fetched: {cause}",
            config.place()
        )
        .with_help(format_args!(
            "let the user publish to `$JS.API.STREAM.MSG.GET.{stream}`, or look with `nats stream get {stream} \
             {first}` and remove it with `nats stream rmm {stream} {first}`"
        )))
    }
}

#[derive(Deserialize)]
struct Answer {
    message: Stored,
}

/// A message as the stream holds it. The headers and the data are in Base64.
#[derive(Deserialize)]
struct Stored {
    subject: String,
    seq: u64,
    time: String,
    #[serde(default)]
    hdrs: String,
    #[serde(default)]
    data: String,
}

/// The messages from `next` to `last` that pass the consumer's filters, and that the client cannot parse.
async fn unreadable(
    client: &Client,
    config: &NatsConfig,
    filters: &[&str],
    mut next: u64,
    last: u64,
) -> Result<Vec<Salvaged>, String> {
    let (context, mut found) = (jetstream::new(client.clone()), Vec::new());
    let filter = if let [only] = filters { only } else { ">" };
    while next <= last {
        let request = json!({ "seq": next, "next_by_subj": filter });
        let answer = context.request(format!("STREAM.MSG.GET.{}", config.stream), &request).await;
        let stored = match answer.map_err(|cause| cause.to_string())? {
            Response::Ok(Answer { message }) if (next..=last).contains(&message.seq) => message,
            Response::Err { error } if error.error_code() != ErrorCode::NO_MESSAGE_FOUND => {
                return Err(error.to_string());
            }
            _ => break,
        };
        next = stored.seq + 1;
        if filters.len() < 2 || filters.iter().any(|filter| matches(filter, &stored.subject)) {
            found.extend(salvage(stored, config));
        }
    }
    Ok(found)
}

fn matches(filter: &str, subject: &str) -> bool {
    let mut tokens = subject.split('.');
    for wanted in filter.split('.') {
        match tokens.next() {
            Some(_) if wanted == ">" => return true,
            Some(token) if wanted == "*" || wanted == token => {}
            _ => return false,
        }
    }
    tokens.next().is_none()
}

/// None for a message that the client can read.
fn salvage(stored: Stored, config: &NatsConfig) -> Option<Salvaged> {
    let block = BASE64.decode(&stored.hdrs).ok()?;
    let cause = objection(&stored.subject, &block)?;
    let time =
        humantime::parse_rfc3339(&stored.time).ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let (sequence, time) = (stored.seq, time.unwrap_or_default().as_nanos() as u64);
    // The server finds a pending message by its number in the stream alone.
    let reply =
        format!("$JS.ACK.{}.{}.1.{sequence}.{sequence}.{time}.0", config.stream, config.consumer).into();
    let header = |line: &str| {
        let (name, value) = line.split_once(':').unwrap_or((line, ""));
        (name.trim().to_owned(), value.trim().to_owned())
    };
    let headers = text::key(&block).lines().skip(1).filter(|line| !line.is_empty()).map(header).collect();
    let parts = Parts { subject: stored.subject, headers, payload: BASE64.decode(&stored.data).ok()?.into() };
    Some(Salvaged { id: (sequence, time), reply, parts, cause })
}

/// Why the client refuses a message, by the rules of its parser.
fn objection(subject: &str, block: &[u8]) -> Option<&'static str> {
    // JSON has this in the place of bytes that are not UTF-8.
    if subject.contains(char::REPLACEMENT_CHARACTER) {
        return Some("its subject isn't valid utf-8");
    }
    let Ok(block) = str::from_utf8(block) else { return Some("header isn't valid utf-8") };
    let mut lines = block.lines();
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
