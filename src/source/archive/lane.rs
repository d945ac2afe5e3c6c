//! One piece, read ahead on a thread of its own.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Archive;
use super::channel::{self, Receiver, Sender, Stop};
use super::deal::Piece;
use super::samples::{Mark, Samples, Wanted};
use crate::error::Result;
use crate::random::Key;
use crate::source::Record;

const AHEAD_BYTES: u64 = 8 << 20;
/// Samples travel together up to these bounds, so that threads seldom wake each other.
const CHUNK_BYTES: u64 = 1 << 20;
const CHUNK_SAMPLES: usize = 64;
/// What a sample costs in memory beside its bytes.
const OVERHEAD: u64 = 256;

/// Where a lane stands.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Spot {
    /// Its place among the pass's pieces.
    pub piece: usize,
    /// The number in the file of the next sample.
    pub next: u64,
    /// At that sample or before it.
    #[serde(flatten)]
    pub mark: Mark,
}

pub struct Item {
    pub record: Record,
    pub draws: Key,
    /// As in the file, so that no limit or way of reading changes the order.
    pub bytes: u64,
    after: Mark,
}

pub struct Lane {
    pub pass: u64,
    pub spot: Spot,
    chunks: Receiver<Vec<Item>>,
    chunk: Result<std::vec::IntoIter<Item>>,
}

impl Lane {
    pub fn start(archive: &Arc<Archive>, piece: Piece, spot: Spot, stop: &Stop) -> Result<Self> {
        let (archive, stop) = (archive.clone(), stop.clone());
        let chunks = channel::spawn("feedmill-shard", AHEAD_BYTES, move |sender| {
            let mut chunk = Vec::new();
            let outcome = read(&archive, piece, spot, &stop, &mut chunk, sender);
            // The samples before an outage are as good as any.
            sender.send(chunk, 0).and(outcome)
        })?;
        Ok(Self { pass: piece.pass, spot, chunks, chunk: Ok(Vec::new().into_iter()) })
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
        Ok(item.inspect(|item| (self.spot.next, self.spot.mark) = (self.spot.next + 1, item.after)))
    }
}

fn read(
    archive: &Archive,
    piece: Piece,
    spot: Spot,
    stop: &Stop,
    chunk: &mut Vec<Item>,
    sender: &Sender<Vec<Item>>,
) -> Result<()> {
    let (shard, count) =
        (&archive.shards[piece.file], archive.counts.as_ref().map(|counts| counts[piece.file]));
    if piece.end == Some(spot.next) && spot.next > 0 {
        return Ok(());
    }
    let wanted = Wanted { layout: &archive.config.layout, max_bytes: archive.max_bytes };
    let mut samples = Samples::open(shard, archive.config.format, spot.mark, stop)?;
    samples.skip_to(spot.next)?;
    if samples.damage.is_some() {
        samples.number = spot.next;
    }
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
        let (record, bytes) = match (samples.next(Some(wanted))?, count) {
            (Some(sample), _) => sample,
            (None, None) => break,
            (None, Some(count)) => {
                (samples.lost().ok_or_else(|| archive.wrong_count(shard, count, samples.number))?, 0)
            }
        };
        let mut item =
            Item { record, draws: draws.with(number), bytes: bytes + OVERHEAD, after: samples.mark };
        // With counts, late damage has no row of its own, so the last sample reports it.
        if count == Some(number + 1)
            && let Some(damage) = check_end(&mut samples, number + 1)?
        {
            (item.record.content, item.record.failure) = (Err(damage), None);
        }
        held += item.bytes;
        chunk.push(item);
        if held >= CHUNK_BYTES || chunk.len() == CHUNK_SAMPLES {
            sender.send(std::mem::take(chunk), std::mem::take(&mut held))?;
        }
    }
    Ok(())
}
