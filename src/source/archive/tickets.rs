//! Cuts a rank's samples into batches, on a thread that works a window ahead.

use std::sync::Arc;

use bytesize::ByteSize;
use futures::StreamExt;

use super::Archive;
use super::channel::{self, BoundedSender, StopFlag, StopOnDrop};
use super::lane::LaneSample;
use super::mixer::Mixer;
use super::optional::PresenceChecker;
use super::state::MixerState;
use crate::base::error::{Error, Result, error};
use crate::data::position::{Cursor, Position};
use crate::source::{LastBatch, Ticket, Tickets};

/// Starts the thread that makes the tickets from `cursor` on. Dropping the stream stops it and its lanes.
pub fn start(archive: Arc<Archive>, cursor: &Cursor) -> Result<Tickets> {
    let state = MixerState::of(cursor, &archive)?;
    let position = cursor.position;
    let stop = StopFlag::default();
    let guard = StopOnDrop(stop.clone());
    let tickets = channel::spawn("feedmill-shards", archive.config.buffer_bytes, move |sender| {
        let _stop_lanes = StopOnDrop(stop.clone());
        let checker = PresenceChecker::new(&archive, stop.clone());
        run(&archive, Mixer::new(archive.clone(), state, stop)?, checker, position, sender)
    })?;
    let next = async |(mut tickets, guard): (channel::BoundedReceiver<Ticket>, _)| {
        Some((tickets.next().await?, (tickets, guard)))
    };
    Ok(futures::stream::unfold((tickets, guard), next).boxed_local())
}

/// Sends a ticket for each batch from `position` on, until the last epoch ends.
fn run(
    archive: &Archive,
    mut mixer: Mixer,
    mut checker: PresenceChecker,
    mut position: Position,
    sender: &BoundedSender<Ticket>,
) -> Result<()> {
    let Archive { order, config, .. } = archive;
    let batches = archive.outline.batches;
    // One window's batches wait while the next fills, and no more, however small they are.
    let waiting = if order.shuffle { config.shuffle_buffer.div_ceil(order.batch_size) } else { 0 };
    let min_ticket_bytes = config.buffer_bytes / (waiting as u64 + 2);
    while batches != Some(0) && (order.endless || order.epochs.is_none_or(|epochs| position.epoch < epochs)) {
        let mut records = Vec::new();
        let mut bytes = 0;
        let mut field_bytes = 0;
        while records.len() < order.batch_size {
            match mixer.next()? {
                Some(mut item) => {
                    checker.check(&mut item.sample)?;
                    count_field_bytes(archive, &mut item, &mut field_bytes)?;
                    bytes += item.bytes;
                    records.push((item.sample.record, item.draws));
                }
                None if !order.endless => break,
                None if mixer.next_pass()? == 0 => return Err(too_few(archive, 0)),
                None => {}
            }
        }
        let is_full = records.len() == order.batch_size;
        if batches.is_some() || is_full || !records.is_empty() && order.last_batch != LastBatch::Drop {
            let next = Position { index: position.index + 1, ..position };
            let is_last = match batches {
                Some(batches) => next.index == batches,
                None => !order.endless && mixer.has_ended()?,
            };
            let after = match is_last {
                true => Cursor::start_of(position.epoch + 1),
                false => Cursor { position: next, source: serde_json::json!(mixer.state()) },
            };
            // The run may end with this batch.
            if is_last {
                report(archive, &mixer, &checker);
            }
            sender.send(Ticket::of_records(order, position, records, after), bytes.max(min_ticket_bytes))?;
            if !is_last {
                position = next;
                continue;
            }
        } else {
            report(archive, &mixer, &checker);
            if position.index == 0 {
                return Err(too_few(archive, records.len()));
            }
        }
        mixer.next_pass()?;
        position = Position { epoch: position.epoch + 1, index: 0 };
    }
    Ok(())
}

/// Counts a sample's fields towards those of its batch, which the consumer has in memory all at once.
fn count_field_bytes(archive: &Archive, item: &mut LaneSample, batch_bytes: &mut u64) -> Result<()> {
    let bytes = item.field_lengths().sum::<u64>();
    let room = archive.context.storage.plan.for_side_data();
    if bytes > room {
        let failure =
            error!(Sample, "its fields need {}, more than `limits.memory` leaves for them", ByteSize(bytes));
        item.sample.record.failure = Some(failure.with_help("raise that limit"));
        item.sample.record.fields.bytes.clear();
        return Ok(());
    }
    *batch_bytes += bytes;
    if *batch_bytes > room {
        // No one sample is to blame, and other batches would fail too.
        return Err(error!(
            Overload,
            "the fields of one batch need more than the {} that `limits.memory` leaves for them",
            ByteSize(room)
        )
        .with_help("raise that limit, or lower `batch_size`"));
    }
    Ok(())
}

/// Logs the absent fields and the unused tar members, the first time that an epoch ends.
fn report(archive: &Archive, mixer: &Mixer, checker: &PresenceChecker) {
    checker.report_absent_fields();
    archive.unused_report.call_once(|| {
        if let Some(unused) = mixer.unused_members.lock().others() {
            tracing::info!("members of the shards that were not used: {unused}");
        }
    });
}

/// The error for an epoch whose `samples` make no batch.
fn too_few(archive: &Archive, samples: usize) -> Error {
    match samples {
        0 if archive.order.shards > 1 && archive.counts.is_none() => {
            error!(Source, "the files that were dealt to shard {} have no samples", archive.order.shard)
                .with_help("set `counts = \"scan\"`, so that samples are dealt and not files")
        }
        0 => super::no_samples(&archive.shards),
        _ => error!(Spec, "{samples} samples do not fill a batch of {}", archive.order.batch_size)
            .with_help("lower `batch_size`, or set `last_batch` to \"keep\" or \"pad\""),
    }
}
