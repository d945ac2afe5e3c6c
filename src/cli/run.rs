//! `feedmill run`

use std::path::PathBuf;

use crate::args::PipelineArgs;
use crate::report::Report;
use crate::{Failure, Outcome, batch_file, drive, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Writes each batch to DIR/batch-000000.safetensors and so on
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Stops after this many batches
    #[arg(long, value_name = "N")]
    max_batches: Option<u64>,
    /// Prints the statistics as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pipeline: PipelineArgs,
}

pub fn main(args: &Args) -> Outcome {
    let report = drive::with_pipeline(args.pipeline.spec()?, |pipeline| {
        let path = |number: u64| {
            args.out.as_ref().map(|folder| folder.join(format!("batch-{number:06}.safetensors")))
        };
        if let Some(folder) = &args.out {
            std::fs::create_dir_all(folder).map_err(|cause| Failure::write(folder, cause))?;
            if path(0).is_some_and(|first| first.exists()) {
                tracing::warn!(
                    "{} already has batch files; those with the same numbers are replaced",
                    folder.display()
                );
            }
        }
        let summary = pipeline.summary();
        let total = summary
            .batches_per_epoch
            .zip(summary.epochs)
            .map(|(batches, epochs)| batches.saturating_mul(epochs));
        let bar = terminal::progress(total.into_iter().chain(args.max_batches).min(), "batches");
        for number in 0..args.max_batches.unwrap_or(u64::MAX) {
            let Some(batch) = drive::next(pipeline)? else { break };
            path(number).map_or(Ok(()), |path| batch_file::write(&batch, &path))?;
            bar.inc(1);
        }
        Ok(Report::new(pipeline.statistics(), None))
    })?;
    report.print(args.json)
}
