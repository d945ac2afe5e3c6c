//! `feedmill run`: runs a pipeline, and can store its batches and keep a checkpoint.

#[cfg(feature = "video")]
mod cameras;
mod checkpoint_file;
mod consumer;
mod finite;
mod live;
mod metrics_server;

use std::path::PathBuf;
use std::time::Duration;

use super::args::PipelineArgs;
use super::{CommandError, CommandResult, drive};
use crate::Spec;
use crate::spec::Config;

#[derive(clap::Args)]
pub struct Args {
    /// Replaces the sink's path; without a sink, writes each batch to DIR/batch-000000.safetensors and so on
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Clears the files of another run from the sink's folder or DIR, but never those of a live run
    #[arg(long)]
    overwrite: bool,
    /// Resumes from FILE where it exists, and with a sink or --out keeps it current
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Takes a checkpoint that another shard wrote
    #[arg(long, requires = "checkpoint")]
    reshard: bool,
    /// Stops after this many batches
    #[arg(long, value_name = "N")]
    max_batches: Option<u64>,
    /// Serves /metrics for Prometheus, /health and /ready at HOST:PORT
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

impl Args {
    /// Reads the pipeline file, applies the options and checks the result.
    fn description(&self) -> CommandResult<(Spec, Config)> {
        let mut spec = self.pipeline.spec()?;
        if let Some(out) = &self.out {
            spec = spec.out(out.clone());
        }
        if self.metrics.is_some() {
            spec = metrics_server::with_label_escaped(spec);
        }
        let config = Config::new(&spec)?;
        config.check_complete()?;
        if config.source.is_push() {
            return Err(drive::push_source_error());
        }
        Ok((spec, config))
    }
}

pub fn main(args: &Args) -> CommandResult {
    let (spec, config) = args.description()?;
    if args.overwrite && config.sink.is_none() {
        return Err(CommandError::usage(
            "--overwrite has nothing to clear\n  help: add --out, or a `[sink]`",
        ));
    }
    // Before any wait for another run, so that `/health` answers meanwhile.
    if let Some(address) = &args.metrics {
        metrics_server::start(address)?;
    }
    if config.source.is_live() { live::run(args, spec) } else { finite::run(args, spec, config.sink) }
}
