//! One piece, read ahead on a thread of its own.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Archive;
use super::channel::{self, Receiver, Sender, Stop};
use super::deal::Piece;
use super::samples::{Mark, Purpose, Sample, Samples};
use super::state::{Fingerprint, Spot};
use super::storage::PAGE;
use crate::base::error::{Error, Result, error};
use crate::base::random::DrawKey;
use crate::source::media::FileCounts;

const AHEAD_BYTES: u64 = 8 << 20;
/// Samples travel together up to these bounds, so that threads seldom wake each other.
const CHUNK_BYTES: u64 = 1 << 20;
const CHUNK_SAMPLES: usize = 64;
/// What a sample costs in memory beside its bytes.
const OVERHEAD: u64 = 256;

pub struct Item {
    pub sample: Sample,
    pub draws: DrawKey,
    /// As in the file, so that no limit or way of reading changes the order.
    pub bytes: u64,
    after: Mark,
    fingerprint: Option<Fingerprint>,
}

impl Item {
    pub fn field_lengths(&self) -> impl Iterator<Item = u64> {
        self.sample.record.fields.bytes.iter().map(|field| field.1.len() as u64)
    }

    /// The bytes that it holds in memory even if its image and its long fields wait on disk.
    pub fn side_bytes(&self) -> u64 {
        let record = &self.sample.record;
        let errors = record.content.as_ref().err().into_iter().chain(&record.failure);
        let messages = errors.map(|error| error.message().len() + error.help().map_or(0, str::len));
        let own = size_of::<Self>()
            + record.key.len()
            + size_of_val(&*record.fields.words)
            + messages.sum::<usize>();
        own as u64 + self.field_lengths().map(|len| len.min(PAGE) + OVERHEAD).sum::<u64>()
    }
}

/// What one lane is to read.
pub struct Task {
    pub piece: Piece,
    pub spot: Spot,
    /// What a checkpoint says of the file.
    pub expected: Option<Fingerprint>,
    /// Counts the members that are not used.
    pub census: Option<Arc<Mutex<FileCounts>>>,
}

pub struct Lane {
    pub pass: u64,
    pub spot: Spot,
    /// Of the samples that have been taken.
    pub fingerprint: Option<Fingerprint>,
    chunks: Receiver<Vec<Item>>,
    chunk: Result<std::vec::IntoIter<Item>>,
}

impl Lane {
    pub fn start(archive: &Arc<Archive>, task: Task, stop: &Stop) -> Result<Self> {
        let (archive, stop) = (archive.clone(), stop.clone());
        let Task { piece: Piece { pass, .. }, spot, expected: fingerprint, .. } = task;
        let chunks = channel::spawn("feedmill-shard", archive.ahead_bytes(), move |sender| {
            let mut chunk = Vec::new();
            let outcome = read(&archive, &task, &stop, &mut chunk, sender);
            // The samples before an outage are as good as any.
            sender.send(chunk, 0).and(outcome)
        })?;
        Ok(Self { pass, spot, fingerprint, chunks, chunk: Ok(Vec::new().into_iter()) })
    }

    /// Waits until it is known whether a sample or an error comes next.
    pub fn has_more(&mut self) -> bool {
        while self.chunk.as_ref().is_ok_and(|chunk| chunk.len() == 0) {
            let Some(chunk) = pollster::block_on(self.chunks.next()) else { return false };
            self.chunk = chunk.map(Vec::into_iter);
        }
        true
    }

    /// What `has_more` has found.
    pub fn take(&mut self) -> Result<Option<Item>> {
        let item = self.chunk.as_mut().map_err(|cause| cause.clone())?.next();
        if let Some(item) = &item {
            self.spot = Spot { next: self.spot.next + 1, mark: item.after, ..self.spot };
            self.fingerprint = item.fingerprint;
        }
        Ok(item)
    }
}

impl Archive {
    /// The bytes of a file that its lane reads ahead. Under a limit, all lanes together leave room for the window.
    fn ahead_bytes(&self) -> u64 {
        self.order
            .source_memory
            .map_or(AHEAD_BYTES, |total| (total / 4 / self.open_files as u64).min(AHEAD_BYTES))
    }
}

/// Opens the file at the task's spot. A file that may differ from the checkpoint's is read from its start.
fn open<'a>(archive: &'a Archive, task: &'a Task, stop: &Stop) -> Result<Samples<'a>> {
    let Task { piece, spot, expected, census } = task;
    let purpose = Purpose::Read(census.as_deref());
    let mut samples = Samples::open(&archive.shards[piece.file], &archive.reading, purpose, stop)?;
    if expected.is_none_or(|expected| expected.version.is_some() && expected.version == samples.version()) {
        samples.jump_to(spot.mark)?;
    }
    samples.skip_to(spot.next)?;
    if samples.damage.is_some() {
        samples.number = spot.next;
    }
    Ok(samples)
}

fn read(
    archive: &Archive,
    task: &Task,
    stop: &Stop,
    chunk: &mut Vec<Item>,
    sender: &Sender<Vec<Item>>,
) -> Result<()> {
    let Task { piece, spot, expected, .. } = *task;
    let (shard, count) =
        (&archive.shards[piece.file], archive.counts.as_ref().map(|counts| counts[piece.file]));
    if piece.end == Some(spot.next) && spot.next > 0 {
        return Ok(());
    }
    let mut samples = open(archive, task, stop)?;
    let version = samples.version();
    // Compares the file with the checkpoint's, once as much has been read as then, or all that there is.
    let verify = |samples: &Samples, has_ended: bool| match expected {
        Some(expected)
            if samples.number == expected.samples
                && samples.digest.is_some_and(|at| at != expected.digest) =>
        {
            Err(rewritten(&shard.shown()))
        }
        Some(expected) if has_ended && samples.number < expected.samples => Err(rewritten(&shard.shown())),
        _ => Ok(()),
    };
    verify(&samples, samples.number < spot.next)?;
    // Gives any damage that follows the file's last sample.
    let check_end = |samples: &mut Samples, count: u64| {
        let was_whole = samples.damage.is_none();
        samples.skip_to(u64::MAX)?;
        let damage = samples.damage.clone().filter(|_| was_whole);
        match samples.number - u64::from(damage.is_some()) {
            found if found == count => Ok(damage),
            found => Err(archive.wrong_count(shard, count, found)),
        }
    };
    if count == Some(0) {
        return check_end(&mut samples, 0)?.map_or(Ok(()), |_| Err(archive.wrong_count(shard, 0, 1)));
    }
    let (draws, mut held) = (archive.key(piece.pass).with_name("sample").with(piece.file as u64), 0);
    for number in spot.next..piece.end.unwrap_or(u64::MAX) {
        let (sample, bytes) = match (samples.next(true)?, count) {
            (Some(sample), _) => sample,
            (None, None) => return verify(&samples, true),
            (None, Some(count)) => {
                (samples.lost().ok_or_else(|| archive.wrong_count(shard, count, samples.number))?, 0)
            }
        };
        verify(&samples, false)?;
        let fingerprint = samples.digest.map(|digest| Fingerprint {
            piece: spot.piece,
            samples: number + 1,
            digest,
            version,
        });
        let mut item = Item {
            sample,
            draws: draws.with(number),
            bytes: bytes + OVERHEAD,
            after: samples.mark,
            fingerprint,
        };
        // With counts, late damage has no row of its own, so the last sample reports it.
        if count == Some(number + 1)
            && let Some(damage) = check_end(&mut samples, number + 1)?
        {
            (item.sample.record.content, item.sample.record.failure) = (Err(damage), None);
        }
        held += item.bytes.max(item.side_bytes());
        chunk.push(item);
        if held >= CHUNK_BYTES || chunk.len() == CHUNK_SAMPLES {
            sender.send(std::mem::take(chunk), std::mem::take(&mut held))?;
        }
    }
    Ok(())
}

fn rewritten(path: &str) -> Error {
    error!(Spec, "the shard {path} has changed since the checkpoint was saved")
        .with_help("put the old file back, or start afresh without the checkpoint")
}
