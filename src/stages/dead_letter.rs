//! Records failed samples in `dead_letter` or the sink's `rejected`, each with all that it takes to run it again.

use std::io::{self, Read, Write};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use parking_lot::RwLock;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::batch::BatchState;
use crate::base::contents::Spool;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::text;
use crate::data::schema::FieldValues;
use crate::exec::counters::Counters;
use crate::source::{Media, OpenedBytes, ReadFor, SourceSample, Ticket};
use crate::spec::{Config, DeadLetterConfig};
use crate::store::{IfTaken, OutputStore, Place, Retries};

/// Bytes are copied in chunks of this size.
const CHUNK: usize = 256 << 10;
/// The largest video that is copied, since each of its clips would have a copy of its own. Under `limits.memory` it is
/// also the largest object on a server, which can only be read whole. Larger ones stay in their source.
const MAX_WHOLE: u64 = 16 << 20;

/// A pipeline's folder of dead letters.
pub struct DeadLetters {
    place: Place,
    /// Opened for the first record, so that the folder exists only if a sample has failed.
    store: OnceLock<OutputStore>,
    retries: Retries,
    /// Whether the pipeline has ended. A thread that writes a record holds the lock for reading.
    is_closed: RwLock<bool>,
    /// The names of a sample's images.
    images: Vec<String>,
    is_video: bool,
    /// The most bytes of an image that cannot be read in chunks.
    max_whole: u64,
}

/// Records the batch's failed samples. They are durable before the batch goes on, since acknowledging it may remove the
/// samples.
pub async fn record(state: &BatchState) -> Result<()> {
    let Some(letters) = state.shared.dead_letters.clone().filter(|_| !state.failures.is_empty()) else {
        return Ok(());
    };
    let ticket = state.ticket.clone();
    let failures = (*state.failures).clone();
    // One after another, which bounds the memory for the copies.
    let write_all = move |_| {
        for (&row, failure) in &failures {
            let is_closed = letters.is_closed.read();
            if *is_closed {
                break;
            }
            letters.retries.run(|| letters.write(&ticket, row, failure)).map_err(|cause| {
                let key = ticket.key(row);
                let error = cause.context(format_args!(
                    "cannot record {} in {}",
                    text::printable(&key),
                    letters.place
                ));
                error
                    .into_kind(ErrorKind::Source)
                    .with_help("check that `dead_letter` is writable and has room")
            })?;
        }
        Ok(())
    };
    state.shared.read_pool.map(state.sequence, 1, 1, write_all).await.remove(0)
}

/// The bytes of one image, in a temporary file.
struct ImageCopy {
    file: Spool,
    hash: Sha256,
}

impl DeadLetters {
    /// `None` for a pipeline that keeps no dead letters.
    pub fn new(config: &Config, counters: &Counters) -> Option<Self> {
        let DeadLetterConfig { place, retry_for } = config.dead_letter.clone()?;
        Some(Self {
            place,
            store: OnceLock::new(),
            retries: Retries { retry_for, stop: Default::default(), health: counters.sink.clone() },
            is_closed: RwLock::default(),
            images: config.source.images().into_iter().map(str::to_owned).collect(),
            is_video: config.source.clips().is_some(),
            max_whole: if config.limits.memory.is_some() { MAX_WHOLE } else { config.limits.max_bytes },
        })
    }

    /// Waits for the records that are begun, and allows no more, so that the process leaves none half written.
    pub fn close(&self) {
        self.retries.stop.cancel();
        if let Some(mut is_closed) = self.is_closed.try_write_for(Duration::from_secs(5)) {
            *is_closed = true;
        }
    }

    fn store(&self) -> Result<&OutputStore> {
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        let store = OutputStore::open(&self.place)?;
        Ok(self.store.get_or_init(|| store))
    }

    /// Writes a copy of each of a row's images, and a JSON file that describes the sample and its failure.
    fn write(&self, ticket: &Ticket, row: usize, failure: &Error) -> Result<()> {
        let sender_link = ticket.sender_link(row);
        let is_withdrawn = || sender_link.is_some_and(|sender_link| sender_link.is_withdrawn());
        if is_withdrawn() {
            return Ok(());
        }
        let store = self.store()?;
        let SourceSample { images, fields } = ticket.read(row, ReadFor::DeadLetter);
        let copies =
            images.into_iter().map(|image| self.copy(image.media, store)).collect::<Result<Vec<_>>>()?;
        // Copying may have revealed that the sample was withdrawn.
        if is_withdrawn() {
            return Ok(());
        }
        let is_whole = copies.iter().all(Option::is_some);
        let mut description = Self::describe(ticket, row, &fields);

        // The name is a hash, so that a key cannot choose the path, and a sample that fails in every epoch is
        // recorded once.
        let mut hash = Sha256::new_with_prefix(json!(description).to_string());
        for copy in &copies {
            hash.update(copy.as_ref().map(|copy| copy.hash.clone().finalize()).unwrap_or_default());
        }
        let name = hex::encode(&hash.finalize()[..12]);

        let mut files = Map::new();
        for (number, (copy, image)) in copies.into_iter().zip(&self.images).enumerate() {
            let file = if number == 0 { format!("{name}.bin") } else { format!("{name}.{number}.bin") };
            files.insert(image.clone(), json!(copy.is_some().then_some(&file)));
            if let Some(copy) = copy {
                store.put(&file, &copy.file.into(), IfTaken::Keep)?;
            }
        }
        description.insert("error".into(), failure.message().into());
        description
            .insert("time".into(), humantime::format_rfc3339_seconds(SystemTime::now()).to_string().into());
        description.insert("file".into(), json!(files.values().next()));
        if files.len() > 1 {
            description.insert("files".into(), files.into());
        }
        // The JSON file comes last, so that it never exists without its images.
        let text = Bytes::from(format!("{}\n", Value::Object(description)));
        store.put(&format!("{name}.json"), &text.into(), IfTaken::Keep)?;
        if let Some(sender_link) = sender_link {
            sender_link.has_dead_letter.store(is_whole, SeqCst);
        }
        Ok(())
    }

    /// A sample's key, label, origin and fields of bytes, as JSON.
    fn describe(ticket: &Ticket, row: usize, fields: &FieldValues) -> Map<String, Value> {
        let mut description =
            Map::from_iter([("key".into(), ticket.key(row).into()), ("label".into(), fields.label().into())]);
        if let Some(sender_link) = ticket.sender_link(row) {
            description.extend(sender_link.origin.clone());
        }
        if !fields.bytes.is_empty() {
            let texts = fields.bytes.iter().map(|(name, bytes)| (&**name, text::key(bytes)));
            description.insert("fields".into(), texts.collect());
        }
        description
    }

    /// Copies an image to a temporary file. Gives `None` if the image cannot be read, and an error if it cannot be
    /// written.
    fn copy(&self, media: Result<Media>, store: &OutputStore) -> Result<Option<ImageCopy>> {
        let mut copy = ImageCopy { file: store.spool()?, hash: Sha256::new() };
        let is_whole = match media {
            Ok(Media::Encoded(opened)) if !self.is_video || opened.len() <= MAX_WHOLE => {
                copy.add_opened(opened, self.max_whole).map_err(|cause| store.spool_error(cause))?
            }
            _ => false,
        };
        Ok(is_whole.then_some(copy))
    }
}

impl ImageCopy {
    fn add(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hash.update(bytes);
        self.file.write_all(bytes)
    }

    /// Appends what `reader` gives. Returns whether it could be read to its end.
    fn add_all(&mut self, mut reader: impl Read) -> io::Result<bool> {
        let mut chunk = vec![0; CHUNK];
        loop {
            match reader.read(&mut chunk) {
                Ok(0) => return Ok(true),
                Ok(count) => self.add(&chunk[..count])?,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(_) => return Ok(false),
            }
        }
    }

    /// Appends the bytes of `opened`. Returns whether all of them could be read.
    fn add_opened(&mut self, opened: OpenedBytes<'_>, max_whole: u64) -> io::Result<bool> {
        match opened {
            OpenedBytes::Bytes(bytes) => self.add(&bytes)?,
            OpenedBytes::Stream { reader, .. } => return self.add_all(reader),
            OpenedBytes::File { file, len, .. } => return self.add_all(file.take(len)),
            OpenedBytes::Range { file, start, len } if len > CHUNK as u64 => {
                for offset in (0..len).step_by(CHUNK) {
                    let chunk = OpenedBytes::Range {
                        file,
                        start: start + offset,
                        len: (len - offset).min(CHUNK as u64),
                    };
                    if !self.add_opened(chunk, u64::MAX)? {
                        return Ok(false);
                    }
                }
            }
            _ if opened.len() > max_whole.max(CHUNK as u64) => return Ok(false),
            _ => {
                let mut bytes = vec![0; opened.len() as usize];
                if opened.read(&mut bytes).is_err() {
                    return Ok(false);
                }
                self.add(&bytes)?;
            }
        }
        Ok(true)
    }
}
