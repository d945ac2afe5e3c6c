//! One JetStream message for each row, as a `nats` source reads them.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use async_nats::connection::State;
use async_nats::jetstream::{self, Context};
use async_nats::{Client, HeaderMap, HeaderName};
use bytes::Bytes;
use bytesize::ByteSize;
use futures::{StreamExt, TryStreamExt};
use serde_json::json;
use tokio::runtime::Runtime;

use super::{BatchSink, valid_rows};
use crate::base::error::{ErrorKind, Result, error};
use crate::base::text;
use crate::data::limits::MAX_HEADER_BYTES;
use crate::data::schema::NO_LABEL;
use crate::source::live::message::{KEY_HEADER, LABEL_HEADER};
use crate::source::live::nats::connect::Connection;
use crate::source::live::nats::subject_matches;
use crate::spec::Spec;
use crate::tensor::Batch;

/// The most messages that wait for the stream's confirmation.
const MAX_UNCONFIRMED: usize = 256;

const RAISE_LIMITS: &str = "raise the server's `max_payload` and the stream's `max_msg_size`";

pub struct NatsSink {
    client: Client,
    context: Context,
    connection: Connection,
    subject: String,
    /// The stream that stores the subject.
    stream: String,
    /// The most bytes of a message that both the server and the stream take.
    limit: u64,
    /// With the count of rows so far, this makes each message's id, by which the stream drops what a retry repeats.
    writer_id: u64,
    rows: u64,
    /// It is never dropped within another runtime, since only the sink's threads have the sink.
    runtime: Runtime,
}

impl NatsSink {
    /// Connects, and fails unless a stream stores the subject, and takes messages of `max_bytes`. Blocks.
    pub fn connect(connection: &Connection, subject: &str, max_bytes: Option<u64>) -> Result<Self> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("feedmill-nats").enable_all().build();
        let runtime = runtime.map_err(|cause| error!(Internal, "cannot start a thread for NATS: {cause}"))?;
        let servers = &connection.servers;
        let (client, context, stream, streams_limit) = runtime.block_on(async {
            let client =
                connection.connect(Arc::default()).await.map_err(|cause| cause.into_kind(ErrorKind::Sink))?;
            let context = jetstream::new(client.clone());
            let stream = context.stream_by_subject(subject).await.map_err(|cause| {
                error!(Sink, "found no stream for the subject `{subject}` at {servers}: {cause}").with_help(
                    format_args!(
                        "check `sink.subject`, or create one: `nats stream add NAME --subjects {subject}`"
                    ),
                )
            })?;
            // A user may be allowed to publish, and not to look at the stream.
            let found = context.get_stream(&stream).await.ok();
            let size =
                found.and_then(|found| u64::try_from(found.cached_info().config.max_message_size).ok());
            Result::<_>::Ok((client, context, stream, size.filter(|&size| size > 0)))
        })?;
        let limit = streams_limit.unwrap_or(u64::MAX).min(client.max_payload() as u64);
        if max_bytes > Some(limit) {
            return Err(error!(
                Spec,
                "the stream `{stream}` takes messages of {limit} bytes, which is less than `sink.max_bytes`"
            )
            .with_help(format_args!("set `sink.max_bytes = {limit}`, or {RAISE_LIMITS}")));
        }
        Ok(Self {
            client,
            context,
            connection: connection.clone(),
            subject: subject.into(),
            stream,
            limit,
            writer_id: RandomState::new().hash_one(std::process::id()),
            rows: 0,
            runtime,
        })
    }

    /// Fails if the pipeline's own source would read what the sink writes.
    pub fn refuse_loop(&self, spec: &Spec) -> Result<()> {
        let setting = |key| json!(spec.get(key));
        let is_own_stream =
            setting("source.stream") == self.stream && setting("source.url") == setting("sink.url");
        if is_own_stream && subject_matches(setting("source.subject").as_str().unwrap_or(">"), &self.subject)
        {
            return Err(error!(
                Spec,
                "the source would read the sink's messages, which go to its stream `{}`", self.stream
            )
            .with_help(
                "write to a subject of another stream, or set a `source.subject` that leaves them out",
            ));
        }
        Ok(())
    }

    /// A row's headers and its picture.
    fn message(&self, batch: &Batch, row: usize) -> Result<(HeaderMap, Bytes)> {
        let key = batch.keys.get(row);
        let mut headers = HeaderMap::new();
        for (name, value) in batch.fields(row) {
            // The server would act on these.
            let name =
                if name.to_ascii_lowercase().starts_with("nats-") { &format!("Field-{name}") } else { name };
            let name: HeaderName = name.parse().map_err(|_| {
                error!(Spec, "the field `{}` cannot be a header's name", text::printable(name))
                    .with_help("use ASCII without spaces and colons")
            })?;
            headers.insert(name, text::header_line(value));
        }
        headers.insert(KEY_HEADER, text::header_line(key.as_bytes()));
        let label = batch.tensor("label")?.as_slice::<i64>()?[row];
        if label != NO_LABEL {
            headers.insert(LABEL_HEADER, label.to_string());
        }
        headers.insert("Nats-Msg-Id", format!("{:016x}-{}", self.writer_id, self.rows + row as u64));
        let picture = batch.encoded[0].files[row].clone();
        let lines = headers
            .iter()
            .flat_map(|(name, values)| values.iter().map(move |value| format!("{name}: {value}\r\n")));
        let header_bytes = "NATS/1.0\r\n\r\n".len() + lines.map(|line| line.len()).sum::<usize>();
        // The pipeline has failed the rows that are too large, but a program may have added fields since.
        let key = text::printable(key);
        if header_bytes > MAX_HEADER_BYTES {
            return Err(error!(
                Overload,
                "the key and fields of {key} have {header_bytes} bytes, and headers hold {MAX_HEADER_BYTES}"
            )
            .with_help("shorten them, or use a `tar` sink"));
        }
        let len = ByteSize((header_bytes + picture.len()) as u64);
        let limit = ByteSize(self.limit);
        if len > limit {
            return Err(error!(Overload, "the message for {key} has {len}, and the stream takes {limit}")
                .with_help(format_args!("shorten its fields, or {RAISE_LIMITS}")));
        }
        Ok((headers, picture))
    }
}

impl BatchSink for NatsSink {
    fn write(&mut self, batch: &Batch) -> Result<()> {
        let cannot_publish = |cause: &dyn std::fmt::Display| {
            error!(Sink, "cannot publish to `{}` at {}: {cause}", self.subject, self.connection.servers)
                .with_help("check that the server runs, and that the stream has room")
        };
        // The client would pile up the messages of every try.
        if self.client.connection_state() != State::Connected {
            return Err(cannot_publish(&"the connection is lost"));
        }
        let publish = async |row: usize| {
            let (headers, picture) = self.message(batch, row)?;
            let sent = self.context.publish_with_headers(self.subject.clone(), headers, picture).await;
            sent.map_err(|cause| cannot_publish(&cause))?.await.map_err(|cause| cannot_publish(&cause))
        };
        let confirmations = futures::stream::iter(valid_rows(batch)?).map(publish).buffered(MAX_UNCONFIRMED);
        self.runtime.block_on(confirmations.try_for_each(async |_| Ok(())))?;
        self.rows += batch.len() as u64;
        Ok(())
    }
}
