//! `feedmill run`

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use feedmill::{Checkpoint, Pipeline};

use super::args::PipelineArgs;
use super::folder::Folder;
use super::report::Report;
use super::{Failure, Outcome, drive, serve, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Writes each batch to DIR/batch-000000.safetensors and so on
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Resumes from FILE where it exists, and keeps it current
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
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
    let checkpoint =
        args.checkpoint.as_ref().filter(|path| path.exists()).map(Checkpoint::load).transpose()?;
    let earlier = checkpoint.as_ref().map_or(0, Checkpoint::batches);
    let spec = checkpoint.into_iter().fold(args.pipeline.spec()?, |spec, checkpoint| spec.resume(checkpoint));
    let served = args.metrics.as_deref().map(serve::start).transpose()?;
    let report = drive::with_pipeline(spec, |pipeline| {
        served.inspect(|served| _ = served.set(pipeline.handle()));
        consume(args, pipeline, earlier)?;
        Ok(Report::new(pipeline.statistics(), None))
    })?;
    report.print(args.json)
}

/// `earlier` batches were taken before the checkpoint.
fn consume(args: &Args, pipeline: &mut Pipeline, earlier: u64) -> Outcome {
    let summary = pipeline.summary();
    let is_live = summary.is_live;
    if is_live {
        drive::drain_on_signal(args.drain);
        if args.out.is_none() {
            tracing::warn!(
                "without --out nothing is acknowledged or checkpointed, and all samples will come again"
            );
        }
    }
    let mut folder = args.out.as_deref().map(|path| Folder::open(path, earlier, is_live)).transpose()?;
    let total = summary
        .batches_per_epoch
        .zip(summary.epochs)
        .map(|(batches, epochs)| batches.saturating_mul(epochs).saturating_sub(earlier));
    let bar = terminal::progress(total.into_iter().chain(args.max_batches).min(), "batches");
    let save = |path: Option<&Path>, pipeline: &Pipeline| {
        path.map_or(Ok(()), |path| pipeline.checkpoint().save(path).map_err(Failure::run))
    };
    let (checkpoint, mut due) =
        (args.checkpoint.as_deref().filter(|_| folder.is_some() || !is_live), Instant::now());
    save(checkpoint, pipeline)?;
    for _ in 0..args.max_batches.unwrap_or(u64::MAX) {
        let batch = drive::next(pipeline).or_else(|failure| save(checkpoint, pipeline).and(Err(failure)))?;
        let Some(batch) = batch else { break };
        // In this order, a crash at any point loses nothing.
        if let Some(folder) = &mut folder {
            folder.write(&batch)?;
            batch.acknowledge_blocking().map_err(Failure::run)?;
        }
        // A watched folder's checkpoint grows with its files, and may take only a tenth of the time.
        if let Some(start) = Some(Instant::now()).filter(|&now| now >= due) {
            save(checkpoint, pipeline)?;
            due = if is_live && start.elapsed() > CHEAP { start + 10 * start.elapsed() } else { start };
        }
        bar.inc(1);
    }
    save(checkpoint, pipeline)
}

/// A checkpoint that takes no longer than this is saved after every batch.
const CHEAP: Duration = Duration::from_millis(50);
