//! `feedmill run`: runs a pipeline, and can store its batches and keep a checkpoint.

use std::path::PathBuf;
use std::task::Poll;
use std::time::Duration;

use crate::{Batch, Checkpoint, Pipeline, Spec};

use super::args::PipelineArgs;
use super::checkpoint_file::{self, CheckpointFile, IfBusy};
use super::folder::{FiniteFolder, FiniteRun, LiveFolder};
use super::report::RunReport;
use super::{CommandError, CommandResult, drive, metrics_server, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Writes each batch to DIR/batch-000000.safetensors and so on
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Clears the batch files of another run from DIR, but never those of a live run
    #[arg(long, requires = "out")]
    overwrite: bool,
    /// Resumes from FILE where it exists, and with --out keeps it current
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Takes a checkpoint that another shard wrote
    #[arg(long, requires = "checkpoint")]
    reshard: bool,
    /// Stops after this many batches
    #[arg(long, value_name = "N")]
    max_batches: Option<u64>,
    /// Serves /metrics for Prometheus, and /health, at HOST:PORT
    #[arg(long, value_name = "ADDR")]
    metrics: Option<String>,
    /// How long a live source's samples may take to be written after a signal
    #[arg(long, value_name = "S", default_value = "10", value_parser = super::bench::parse_seconds)]
    drain: Duration,
    /// Prints the statistics as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pipeline: PipelineArgs,
}

pub fn main(args: &Args) -> CommandResult {
    let mut spec = args.pipeline.spec()?;
    let is_live = spec.is_live()?;
    // Before any wait for another run, so that `/health` answers meanwhile.
    if let Some(address) = &args.metrics {
        metrics_server::start(address)?;
        spec = metrics_server::with_label_escaped(spec);
    }
    if is_live { run_live(args, spec) } else { run_finite(args, spec) }
}

/// Runs a pipeline whose source is not live, so that its batches can be made again.
fn run_finite(args: &Args, spec: Spec) -> CommandResult {
    let mut checkpoint_file = None;
    let mut resumed = None;
    if let Some(path) = &args.checkpoint {
        match &args.out {
            Some(out) => {
                let is_inside = std::path::absolute(path)
                    .is_ok_and(|path| std::path::absolute(out).is_ok_and(|out| path.starts_with(out)));
                if is_inside {
                    std::fs::create_dir_all(out).map_err(|cause| CommandError::cannot_write(out, cause))?;
                }
                checkpoint_file = Some(CheckpointFile::lock(path, IfBusy::Refuse)?);
            }
            None => tracing::warn!("without --out no batch is stored, so the checkpoint is not saved"),
        }
        resumed = checkpoint_file::load(path)?;
    }
    let (report, has_only_failures) = with_pipeline(spec.clone(), resumed.clone(), |pipeline| {
        if let Some(resumed) = &resumed
            && !args.reshard
        {
            check_shard(resumed, &pipeline.checkpoint())?;
        }
        let batches = batches_to_come(args, pipeline, resumed.as_ref().map_or(0, Checkpoint::batches));
        let Some(out) = &args.out else {
            consume(args, pipeline, batches, None, |_| Ok(()))?;
            let statistics = pipeline.statistics();
            let has_only_failures = statistics.samples == 0 && statistics.failed > 0;
            return Ok((RunReport::new(statistics, None), has_only_failures));
        };
        let run = FiniteRun {
            spec: &spec,
            pipeline,
            resumed: resumed.as_ref(),
            batches,
            overwrite: args.overwrite,
            reshard: args.reshard,
        };
        let mut folder = FiniteFolder::open(out, &run)?;
        let has_ended =
            consume(args, pipeline, batches, checkpoint_file.as_mut(), |batch| folder.write(batch))?;
        if has_ended && !drive::interrupted() {
            folder.finish()?;
        }
        Ok((RunReport::new(pipeline.statistics(), None), folder.has_only_failures()))
    })?;
    report.print(args.json)?;
    if has_only_failures && !drive::interrupted() {
        return Err(CommandError::runtime(
            "every sample has failed\n  help: the log and each batch's `failures` give the causes",
        ));
    }
    Ok(())
}

/// Runs a pipeline with a live source, and acknowledges each batch once it is stored.
fn run_live(args: &Args, mut spec: Spec) -> CommandResult {
    drive::drain_on_signal(args.drain);
    let Some(out) = &args.out else {
        tracing::warn!(
            "without --out nothing is acknowledged or checkpointed, and all samples will come again"
        );
        let resumed = args.checkpoint.as_deref().map_or(Ok(None), checkpoint_file::load)?;
        let report = with_pipeline(spec, resumed, |pipeline| {
            consume(args, pipeline, args.max_batches, None, |_| Ok(()))?;
            Ok(RunReport::new(pipeline.statistics(), None))
        })?;
        return report.print(args.json);
    };
    let mut folder = LiveFolder::open(out, args.overwrite)?;
    spec = spec.default_dead_letter(folder.dead_letter());
    let mut checkpoint_file = None;
    let mut resumed = None;
    match (&args.checkpoint, spec.watched_folder()?) {
        (Some(path), watched) => {
            let if_busy = if watched.is_some() { IfBusy::Wait } else { IfBusy::Share };
            checkpoint_file = Some(CheckpointFile::lock(path, if_busy)?);
            resumed = checkpoint_file::load(path)?;
        }
        (None, Some(watched)) => {
            let path = folder.watch_checkpoint(&watched)?;
            checkpoint_file = Some(CheckpointFile::lock(&path, IfBusy::Wait)?);
            resumed = checkpoint_file::load(&path)?.map(Checkpoint::for_any_pipeline);
        }
        (None, None) => {}
    }
    let earlier_batches = resumed.as_ref().map_or(0, Checkpoint::batches);
    let report = with_pipeline(spec, resumed, |pipeline| {
        folder.continue_numbering(earlier_batches)?;
        consume(args, pipeline, args.max_batches, checkpoint_file.as_mut(), |batch| {
            // A batch of files that were all overwritten before they were read has nothing to store.
            if !batch.is_empty() || !batch.failures().is_empty() {
                folder.write(batch)?;
            }
            batch.acknowledge_blocking().map_err(CommandError::runtime)
        })?;
        Ok(RunReport::new(pipeline.statistics(), None))
    })?;
    report.print(args.json)
}

/// Starts the pipeline from its checkpoint, if it has one, and calls `work` with it.
fn with_pipeline<T>(
    mut spec: Spec,
    resumed: Option<Checkpoint>,
    work: impl FnOnce(&mut Pipeline) -> CommandResult<T>,
) -> CommandResult<T> {
    if let Some(checkpoint) = resumed {
        spec = spec.resume(checkpoint);
    }
    drive::with_pipeline(spec, |pipeline| {
        metrics_server::set_pipeline(pipeline.handle());
        work(pipeline)
    })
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

/// The number of batches that this run will take, after the `earlier_batches` that its checkpoint has counted. `None`
/// if there is no end, or it is not known.
fn batches_to_come(args: &Args, pipeline: &Pipeline, earlier_batches: u64) -> Option<u64> {
    let summary = pipeline.summary();
    let total = summary.batches_per_epoch.zip(summary.epochs);
    let left = total.map(|(batches, epochs)| batches.saturating_mul(epochs).saturating_sub(earlier_batches));
    left.into_iter().chain(args.max_batches).min()
}

/// Takes the batches, and stores each before the checkpoint counts it, so a crash at any point loses nothing. Returns
/// true at the end of the stream, and false after `--max-batches`.
fn consume(
    args: &Args,
    pipeline: &mut Pipeline,
    expected: Option<u64>,
    mut checkpoint_file: Option<&mut CheckpointFile>,
    mut store: impl FnMut(&Batch) -> CommandResult,
) -> CommandResult<bool> {
    let bar = terminal::progress(expected, "batches");
    let save = |checkpoint_file: &mut Option<&mut CheckpointFile>, pipeline: &Pipeline| match checkpoint_file
    {
        Some(checkpoint_file) => checkpoint_file.save(pipeline),
        None => Ok(()),
    };
    save(&mut checkpoint_file, pipeline)?;
    let mut taken = 0;
    let has_ended = loop {
        if Some(taken) == args.max_batches {
            break Ok(false);
        }
        match drive::next_before(pipeline, checkpoint_file.as_deref().and_then(CheckpointFile::save_deadline))
        {
            Poll::Ready(Ok(Some(batch))) => {
                store(&batch)?;
                if let Some(checkpoint_file) = &mut checkpoint_file {
                    checkpoint_file.record_batch(batch.len() + batch.failures().len(), pipeline)?;
                }
                taken += 1;
                bar.inc(1);
            }
            Poll::Ready(end) => break end.map(|_| true),
            Poll::Pending => save(&mut checkpoint_file, pipeline)?,
        }
    };
    save(&mut checkpoint_file, pipeline)?;
    has_ended
}
