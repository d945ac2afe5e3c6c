//! `feedmill run`

use std::path::PathBuf;
use std::task::Poll;
use std::time::Duration;

use crate::{Batch, Checkpoint, Pipeline, Spec};

use super::args::PipelineArgs;
use super::folder::{FiniteFolder, FiniteRun, LiveFolder};
use super::report::Report;
use super::state_file::{self, IfBusy, StateFile};
use super::{Failure, Outcome, drive, serve, terminal};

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
    #[arg(long, value_name = "S", default_value = "10", value_parser = super::bench::seconds)]
    drain: Duration,
    /// Prints the statistics as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pipeline: PipelineArgs,
}

pub fn main(args: &Args) -> Outcome {
    let mut spec = args.pipeline.spec()?;
    let is_live = spec.is_live()?;
    // Before any wait for another run, so that `/health` answers meanwhile.
    if let Some(address) = &args.metrics {
        serve::start(address)?;
        spec = serve::with_label_escaped(spec);
    }
    if is_live { run_live(args, spec) } else { run_finite(args, spec) }
}

fn run_finite(args: &Args, spec: Spec) -> Outcome {
    let (mut state, mut resumed) = (None, None);
    if let Some(path) = &args.checkpoint {
        match &args.out {
            Some(out) => {
                let is_inside = std::path::absolute(path)
                    .is_ok_and(|path| std::path::absolute(out).is_ok_and(|out| path.starts_with(out)));
                if is_inside {
                    std::fs::create_dir_all(out).map_err(|cause| Failure::write(out, cause))?;
                }
                state = Some(StateFile::lock(path, IfBusy::Refuse)?);
            }
            None => tracing::warn!("without --out no batch is stored, so the checkpoint is not saved"),
        }
        resumed = state_file::load(path)?;
    }
    let (report, has_only_failures) = with_pipeline(spec.clone(), resumed.clone(), |pipeline| {
        if let Some(resumed) = resumed.as_ref().filter(|_| !args.reshard) {
            check_shard(resumed, &pipeline.checkpoint())?;
        }
        let batches = batches_to_come(args, pipeline, resumed.as_ref().map_or(0, Checkpoint::batches));
        let Some(out) = &args.out else {
            consume(args, pipeline, batches, None, |_| Ok(()))?;
            let statistics = pipeline.statistics();
            let has_only_failures = statistics.samples == 0 && statistics.failed > 0;
            return Ok((Report::new(statistics, None), has_only_failures));
        };
        let (overwrite, reshard) = (args.overwrite, args.reshard);
        let run = FiniteRun { spec: &spec, pipeline, resumed: resumed.as_ref(), batches, overwrite, reshard };
        let mut folder = FiniteFolder::open(out, &run)?;
        let has_ended = consume(args, pipeline, batches, state.as_mut(), |batch| folder.write(batch))?;
        if has_ended && !drive::interrupted() {
            folder.finish()?;
        }
        Ok((Report::new(pipeline.statistics(), None), folder.has_only_failures()))
    })?;
    report.print(args.json)?;
    if has_only_failures && !drive::interrupted() {
        return Err(Failure::run(
            "every sample has failed\n  help: the log and each batch's `failures` give the causes",
        ));
    }
    Ok(())
}

fn run_live(args: &Args, mut spec: Spec) -> Outcome {
    drive::drain_on_signal(args.drain);
    let Some(out) = &args.out else {
        tracing::warn!(
            "without --out nothing is acknowledged or checkpointed, and all samples will come again"
        );
        let resumed = args.checkpoint.as_deref().map_or(Ok(None), state_file::load)?;
        let report = with_pipeline(spec, resumed, |pipeline| {
            consume(args, pipeline, args.max_batches, None, |_| Ok(()))?;
            Ok(Report::new(pipeline.statistics(), None))
        })?;
        return report.print(args.json);
    };
    let mut folder = LiveFolder::open(out, args.overwrite)?;
    spec = spec.default_dead_letter(folder.dead_letter());
    let (mut state, mut resumed) = (None, None);
    match (&args.checkpoint, spec.watched_folder()?) {
        (Some(path), watched) => {
            state =
                Some(StateFile::lock(path, if watched.is_some() { IfBusy::Wait } else { IfBusy::Share })?);
            resumed = state_file::load(path)?;
        }
        (None, Some(watched)) => {
            let path = folder.watch_state(&watched)?;
            state = Some(StateFile::lock(&path, IfBusy::Wait)?);
            resumed = state_file::load(&path)?.map(Checkpoint::for_any_pipeline);
        }
        (None, None) => {}
    }
    let earlier = resumed.as_ref().map_or(0, Checkpoint::batches);
    let report = with_pipeline(spec, resumed, |pipeline| {
        folder.begin(earlier)?;
        consume(args, pipeline, args.max_batches, state.as_mut(), |batch| {
            // A batch of files that were all overwritten before they were read has nothing to store.
            if !batch.is_empty() || !batch.failures().is_empty() {
                folder.write(batch)?;
            }
            batch.acknowledge_blocking().map_err(Failure::run)
        })?;
        Ok(Report::new(pipeline.statistics(), None))
    })?;
    report.print(args.json)
}

/// Starts the pipeline from its checkpoint.
fn with_pipeline<T>(
    mut spec: Spec,
    resumed: Option<Checkpoint>,
    work: impl FnOnce(&mut Pipeline) -> Outcome<T>,
) -> Outcome<T> {
    if let Some(checkpoint) = resumed {
        spec = spec.resume(checkpoint);
    }
    drive::with_pipeline(spec, |pipeline| {
        serve::report_on(pipeline.handle());
        work(pipeline)
    })
}

/// A checkpoint counts the samples of all shards together, so one that has run ahead would make this shard leave some out.
fn check_shard(resumed: &Checkpoint, own: &Checkpoint) -> Outcome {
    match (resumed.shard(), own.shard()) {
        (Some(saved), Some(own)) if saved != own => Err(Failure::call(format_args!(
            "the checkpoint is that of shard {}/{}, and this is shard {}/{}\n  help: give each shard its own --checkpoint, or add --reshard to deal the rest of the epoch anew",
            saved.0, saved.1, own.0, own.1
        ))),
        _ => Ok(()),
    }
}

/// `earlier` batches were taken before the checkpoint. `None` if there is no end, or it is not known.
fn batches_to_come(args: &Args, pipeline: &Pipeline, earlier: u64) -> Option<u64> {
    let summary = pipeline.summary();
    let total = summary.batches_per_epoch.zip(summary.epochs);
    let left = total.map(|(batches, epochs)| batches.saturating_mul(epochs).saturating_sub(earlier));
    left.into_iter().chain(args.max_batches).min()
}

/// Stores each batch before the checkpoint counts it, so a crash at any point loses nothing. Gives whether the stream
/// has ended, as it has not after `--max-batches`.
fn consume(
    args: &Args,
    pipeline: &mut Pipeline,
    expected: Option<u64>,
    mut state: Option<&mut StateFile>,
    mut store: impl FnMut(&Batch) -> Outcome,
) -> Outcome<bool> {
    let bar = terminal::progress(expected, "batches");
    let save = |state: &mut Option<&mut StateFile>, pipeline: &Pipeline| match state {
        Some(state) => state.save(pipeline),
        None => Ok(()),
    };
    save(&mut state, pipeline)?;
    let mut taken = 0;
    let has_ended = loop {
        if Some(taken) == args.max_batches {
            break Ok(false);
        }
        match drive::next_before(pipeline, state.as_deref().and_then(StateFile::due)) {
            Poll::Ready(Ok(Some(batch))) => {
                store(&batch)?;
                if let Some(state) = &mut state {
                    state.note_batch(batch.len() + batch.failures().len(), pipeline)?;
                }
                taken += 1;
                bar.inc(1);
            }
            Poll::Ready(end) => break end.map(|_| true),
            Poll::Pending => save(&mut state, pipeline)?,
        }
    };
    save(&mut state, pipeline)?;
    has_ended
}
