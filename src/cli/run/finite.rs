//! Runs a pipeline whose source is not live, so that its batches can be made again.

use super::checkpoint_file::{self, CheckpointFile, IfBusy};
use super::consumer::{BatchCount, Consumer, Pause};
use super::{Args, metrics_server};
use crate::cli::report::RunReport;
use crate::cli::{CommandError, CommandResult, drive, terminal};
use crate::sink::{self, FiniteOptions, RunInfo};
use crate::spec::SinkConfig;
use crate::{Checkpoint, Spec};

pub fn run(args: &Args, mut spec: Spec, sink: Option<SinkConfig>) -> CommandResult {
    let mut checkpoint_file = None;
    let mut resumed = None;
    if let Some(path) = &args.checkpoint {
        match &sink {
            Some(sink) => checkpoint_file = Some(CheckpointFile::lock_beside(path, sink, IfBusy::Refuse)?),
            None => tracing::warn!("without --out no batch is stored, so the checkpoint is not saved"),
        }
        resumed = checkpoint_file::load(path)?;
    }
    if let Some(checkpoint) = &resumed {
        spec = spec.resume(checkpoint.clone());
    }
    let mut consumer = Consumer::new(drive::start(spec)?, checkpoint_file);
    metrics_server::set_pipeline(consumer.pipeline.handle());
    let result = consume(args, &mut consumer, resumed.as_ref());
    let report = RunReport::new(consumer.pipeline.statistics(), None);
    let has_only_failures = consumer.shut_down(result)?;
    report.print(args.json)?;
    if has_only_failures && !drive::interrupted() {
        return Err(CommandError::runtime(
            "every sample has failed\n  help: the log and each batch's `failures` give the causes",
        ));
    }
    Ok(())
}

/// Opens the sink, and stores the batches. Gives whether there are batches, those before a resume included, and no
/// sample in them was good.
fn consume(args: &Args, consumer: &mut Consumer, resumed: Option<&Checkpoint>) -> CommandResult<bool> {
    if let Some(resumed) = resumed.filter(|_| !args.reshard) {
        check_shard(resumed, &consumer.pipeline.checkpoint())?;
    }
    let earlier_batches = resumed.map_or(0, Checkpoint::batches);
    let mut had_only_failures = false;
    let mut had_rows = false;
    if consumer.pipeline.summary().sink.is_some() {
        let run = RunInfo::of(&consumer.pipeline);
        let options =
            FiniteOptions { max_batches: args.max_batches, overwrite: args.overwrite, reshard: args.reshard };
        let writer;
        (writer, had_rows) = drive::interruptibly(move || sink::open_finite(&run, options))?;
        had_only_failures = earlier_batches > 0 && !had_rows;
        consumer.writer = Some(writer);
    }
    let expected =
        consumer.pipeline.summary().batches_after(earlier_batches).into_iter().chain(args.max_batches).min();
    let mut count = BatchCount { bar: terminal::progress(expected, "batches"), left: args.max_batches };
    consumer.save_checkpoint()?;
    let pause = consumer.take_batches(&mut count, || false)?;
    consumer.commit()?;
    if let Some(writer) =
        consumer.writer.as_ref().filter(|_| pause == Pause::EndOfStream && !drive::interrupted())
    {
        drive::wait_for_sink(&consumer.pipeline.handle(), writer.finish(), || false).map(drop)?;
    }
    let statistics = consumer.pipeline.statistics();
    Ok(statistics.samples == 0 && !had_rows && (statistics.failed > 0 || had_only_failures))
}

/// Refuses another shard's checkpoint. A checkpoint counts the samples of all shards together, so that of a shard which
/// has run ahead would make this shard leave some out.
fn check_shard(resumed: &Checkpoint, current: &Checkpoint) -> CommandResult {
    match (resumed.shard(), current.shard()) {
        (Some(saved), Some(current)) if saved != current => Err(CommandError::usage(format_args!(
            "the checkpoint is that of shard {}/{}, and this is shard {}/{}\n  help: give each shard its own --checkpoint, or add --reshard to deal the rest of the epoch anew",
            saved.0, saved.1, current.0, current.1
        ))),
        _ => Ok(()),
    }
}
