//! A lane: one range of a shard's samples, read ahead on a thread of its own.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Archive;
use super::channel::{self, BoundedReceiver, BoundedSender, StopFlag};
use super::deal::SampleRange;
use super::samples::{OpenPurpose, ResumePoint, SampleReader, ShardSample};
use super::state::{Fingerprint, LanePosition};
use super::storage::PAGE;
use crate::base::error::{Error, Result, error};
use crate::base::random::DrawKey;
use crate::source::media::FileCounts;

/// The most bytes that a lane reads ahead.
const AHEAD_BYTES: u64 = 8 << 20;
/// Samples travel together up to these bounds, so that threads seldom wake each other.
const CHUNK_BYTES: u64 = 1 << 20;
const CHUNK_SAMPLES: usize = 64;
/// What a sample costs in memory beside its bytes.
const SAMPLE_OVERHEAD: u64 = 256;

/// A sample on its way from a lane to a batch.
pub struct LaneSample {
    pub sample: ShardSample,
    pub draws: DrawKey,
    /// Its size as in the file, so that no limit or way of reading changes the order.
    pub bytes: u64,
    /// The resume point after this sample.
    after: ResumePoint,
    fingerprint: Option<Fingerprint>,
}

impl LaneSample {
    pub fn field_lengths(&self) -> impl Iterator<Item = u64> {
        self.sample.record.fields.bytes.iter().map(|(_, bytes)| bytes.len() as u64)
    }

    /// The bytes that the sample holds in memory even if its image and its long fields wait on disk.
    pub fn side_bytes(&self) -> u64 {
        let record = &self.sample.record;
        let errors = record.content.as_ref().err().into_iter().chain(&record.failure);
        let messages = errors.map(|error| error.message().len() + error.help().map_or(0, str::len));
        let base_bytes = size_of::<Self>()
            + record.key.len()
            + size_of_val(&*record.fields.words)
            + messages.sum::<usize>();
        base_bytes as u64 + self.field_lengths().map(|len| len.min(PAGE) + SAMPLE_OVERHEAD).sum::<u64>()
    }
}

/// What one lane is to read.
pub struct LaneTask {
    pub range: SampleRange,
    pub position: LanePosition,
    /// What a checkpoint says of the file.
    pub expected: Option<Fingerprint>,
    /// Counts the members that are not used.
    pub unused_members: Option<Arc<Mutex<FileCounts>>>,
}

/// The mixer's end of a thread that reads one range.
pub struct ShardLane {
    pub pass: u64,
    pub position: LanePosition,
    /// The file's fingerprint, up to the last sample that was taken.
    pub fingerprint: Option<Fingerprint>,
    chunks: BoundedReceiver<Vec<LaneSample>>,
    /// What is left of the latest chunk, or the error that ended the lane.
    chunk: Result<std::vec::IntoIter<LaneSample>>,
}

impl ShardLane {
    pub fn start(archive: &Arc<Archive>, task: LaneTask, stop: &StopFlag) -> Result<Self> {
        let archive = archive.clone();
        let stop = stop.clone();
        let LaneTask { range: SampleRange { pass, .. }, position, expected: fingerprint, .. } = task;
        let chunks = channel::spawn("feedmill-shard", archive.ahead_bytes(), move |sender| {
            let mut chunk = Vec::new();
            let outcome = read(&archive, &task, &stop, &mut chunk, sender);
            // The samples before an outage are as good as any.
            sender.send(chunk, 0).and(outcome)
        })?;
        Ok(Self { pass, position, fingerprint, chunks, chunk: Ok(Vec::new().into_iter()) })
    }

    /// Whether a sample or an error comes next. Waits until that is known.
    pub fn has_more(&mut self) -> bool {
        while self.chunk.as_ref().is_ok_and(|chunk| chunk.len() == 0) {
            let Some(chunk) = pollster::block_on(self.chunks.next()) else { return false };
            self.chunk = chunk.map(Vec::into_iter);
        }
        true
    }

    /// Takes the sample or error that `has_more` has waited for.
    pub fn take(&mut self) -> Result<Option<LaneSample>> {
        let item = self.chunk.as_mut().map_err(|cause| cause.clone())?.next();
        if let Some(item) = &item {
            self.position =
                LanePosition { next: self.position.next + 1, resume_point: item.after, ..self.position };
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

/// Opens the file at the task's position. A file that may differ from the checkpoint's is read from its start.
fn open<'a>(archive: &'a Archive, task: &'a LaneTask, stop: &StopFlag) -> Result<SampleReader<'a>> {
    let LaneTask { range, position, expected, unused_members } = task;
    let purpose = OpenPurpose::Read(unused_members.as_deref());
    let mut samples = SampleReader::open(&archive.shards[range.file], &archive.context, purpose, stop)?;
    if expected.is_none_or(|expected| expected.version.is_some() && expected.version == samples.version()) {
        samples.jump_to(position.resume_point)?;
    }
    samples.skip_to(position.next)?;
    if samples.damage.is_some() {
        samples.number = position.next;
    }
    Ok(samples)
}

/// Reads the task's samples, and sends them in chunks. The last ones are left in `chunk`, also after an error.
fn read(
    archive: &Archive,
    task: &LaneTask,
    stop: &StopFlag,
    chunk: &mut Vec<LaneSample>,
    sender: &BoundedSender<Vec<LaneSample>>,
) -> Result<()> {
    let LaneTask { range, position, expected, .. } = *task;
    let shard = &archive.shards[range.file];
    let count = archive.counts.as_ref().map(|counts| counts[range.file]);
    if range.end == Some(position.next) && position.next > 0 {
        return Ok(());
    }
    let mut samples = open(archive, task, stop)?;
    let version = samples.version();
    // Compares the file with the checkpoint's, once as much has been read as then, or all that there is.
    let verify = |samples: &SampleReader, has_ended: bool| match expected {
        Some(expected)
            if samples.number == expected.samples
                && samples.digest.is_some_and(|digest| digest != expected.digest) =>
        {
            Err(changed_since_checkpoint(&shard.display_path()))
        }
        Some(expected) if has_ended && samples.number < expected.samples => {
            Err(changed_since_checkpoint(&shard.display_path()))
        }
        _ => Ok(()),
    };
    verify(&samples, samples.number < position.next)?;
    // Reads to the end and checks the count. Gives any damage that follows the file's last sample.
    let check_end = |samples: &mut SampleReader, count: u64| {
        let was_whole = samples.damage.is_none();
        samples.skip_to(u64::MAX)?;
        let damage = samples.damage.clone().filter(|_| was_whole);
        match samples.number - u64::from(damage.is_some()) {
            found if found == count => Ok(damage),
            found => Err(archive.wrong_count(shard, count, found)),
        }
    };
    if count == Some(0) {
        return match check_end(&mut samples, 0)? {
            Some(_) => Err(archive.wrong_count(shard, 0, 1)),
            None => Ok(()),
        };
    }
    let draws = archive.pass_key(range.pass).with_name("sample").with(range.file as u64);
    let mut chunk_bytes = 0;
    for number in position.next..range.end.unwrap_or(u64::MAX) {
        let (sample, bytes) = match (samples.next(true)?, count) {
            (Some(sample), _) => sample,
            (None, None) => return verify(&samples, true),
            (None, Some(count)) => {
                (samples.next_lost().ok_or_else(|| archive.wrong_count(shard, count, samples.number))?, 0)
            }
        };
        verify(&samples, false)?;
        let fingerprint = samples.digest.map(|digest| Fingerprint {
            range_index: position.range_index,
            samples: number + 1,
            digest,
            version,
        });
        let mut item = LaneSample {
            sample,
            draws: draws.with(number),
            bytes: bytes + SAMPLE_OVERHEAD,
            after: samples.resume_point,
            fingerprint,
        };
        // With counts, late damage has no row of its own, so the last sample reports it.
        if count == Some(number + 1)
            && let Some(damage) = check_end(&mut samples, number + 1)?
        {
            item.sample.record.content = Err(damage);
            item.sample.record.failure = None;
        }
        chunk_bytes += item.bytes.max(item.side_bytes());
        chunk.push(item);
        if chunk_bytes >= CHUNK_BYTES || chunk.len() == CHUNK_SAMPLES {
            sender.send(std::mem::take(chunk), std::mem::take(&mut chunk_bytes))?;
        }
    }
    Ok(())
}

fn changed_since_checkpoint(path: &str) -> Error {
    error!(Spec, "the shard {path} has changed since the checkpoint was saved")
        .with_help("put the old file back, or start afresh without the checkpoint")
}
