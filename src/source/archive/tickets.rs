//! Cuts a rank's samples into batches, on a thread that works a window ahead.

use std::sync::Arc;

use bytesize::ByteSize;
use futures::StreamExt;

use super::Archive;
use super::channel::{self, Sender, Stop, StopOnDrop};
use super::lane::Item;
use super::mixer::Mixer;
use super::optional::Inspector;
use super::state::State;
use crate::base::error::{Error, Result, error};
use crate::data::position::{Cursor, Position};
use crate::source::{LastBatch, Ticket, Tickets};

pub fn start(archive: Arc<Archive>, cursor: &Cursor) -> Result<Tickets> {
    let (state, position, stop) = (State::of(cursor, &archive)?, cursor.position, Stop::default());
    let guard = StopOnDrop(stop.clone());
    let tickets = channel::spawn("feedmill-shards", archive.config.buffer_bytes, move |sender| {
        let _lanes_end_too = StopOnDrop(stop.clone());
        let inspector = Inspector::new(&archive, stop.clone());
        run(&archive, Mixer::new(archive.clone(), state, stop)?, inspector, position, sender)
    })?;
    let next = async |(mut tickets, guard): (channel::Receiver<Ticket>, _)| {
        Some((tickets.next().await?, (tickets, guard)))
    };
    Ok(futures::stream::unfold((tickets, guard), next).boxed_local())
}

fn run(
    archive: &Archive,
    mut mixer: Mixer,
    mut inspector: Inspector,
    mut position: Position,
    sender: &Sender<Ticket>,
) -> Result<()> {
    let (order, config, batches) = (&archive.order, &archive.config, archive.outline.batches);
    // One window's batches wait while the next fills, and no more, however small they are.
    let waiting = if order.shuffle { config.shuffle_buffer.div_ceil(order.batch_size) } else { 0 };
    let least_bytes = config.buffer_bytes / (waiting as u64 + 2);
    while batches != Some(0) && (order.endless || order.epochs.is_none_or(|epochs| position.epoch < epochs)) {
        let (mut records, mut bytes, mut field_bytes) = (Vec::new(), 0, 0);
        while records.len() < order.batch_size {
            match mixer.next()? {
                Some(mut item) => {
                    inspector.inspect(&mut item.sample)?;
                    add_fields(archive, &mut item, &mut field_bytes)?;
                    bytes += item.bytes;
                    records.push((item.sample.record, item.draws));
                }
                None if !order.endless => break,
                None if mixer.turn_over()? == 0 => return Err(too_few(archive, 0)),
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
                report(archive, &mixer, &inspector);
            }
            sender.send(Ticket::of_records(order, position, records, after), bytes.max(least_bytes))?;
            if !is_last {
                position = next;
                continue;
            }
        } else {
            report(archive, &mixer, &inspector);
            if position.index == 0 {
                return Err(too_few(archive, records.len()));
            }
        }
        mixer.turn_over()?;
        position = Position { epoch: position.epoch + 1, index: 0 };
    }
    Ok(())
}

/// Counts a sample's fields towards those of its batch, which the consumer has in memory all at once.
fn add_fields(archive: &Archive, item: &mut Item, batch_bytes: &mut u64) -> Result<()> {
    let (own, room) = (item.field_lengths().sum::<u64>(), archive.reading.storage.plan.for_side_data());
    if own > room {
        let failure =
            error!(Sample, "its fields need {}, more than `limits.memory` leaves for them", ByteSize(own));
        item.sample.record.failure = Some(failure.with_help("raise that limit"));
        item.sample.record.fields.bytes.clear();
        return Ok(());
    }
    *batch_bytes += own;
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

/// Says what an epoch has shown, the first time that one ends.
fn report(archive: &Archive, mixer: &Mixer, inspector: &Inspector) {
    inspector.report_absent_fields();
    archive.census_report.call_once(|| {
        if let Some(unused) = mixer.census.lock().others() {
            tracing::info!("members of the shards that were not used: {unused}");
        }
    });
}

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
