//! `feedmill bench`: measures a pipeline's speed.

use std::time::{Duration, Instant};

use crate::Pipeline;

use super::args::PipelineArgs;
use super::report::RunReport;
use super::{CommandResult, drive, terminal, trace};

#[derive(clap::Args)]
pub struct Args {
    /// How long to measure, after the warm-up
    #[arg(long, value_name = "S", default_value = "10", value_parser = parse_seconds)]
    seconds: Duration,
    /// Takes only this many samples a second, as a model would
    #[arg(long, value_name = "N")]
    rate: Option<std::num::NonZeroU32>,
    /// Writes a timeline of stages, transfers and kernels that Perfetto opens
    #[arg(long, value_name = "FILE")]
    pub trace: Option<std::path::PathBuf>,
    /// Prints the statistics as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pipeline: PipelineArgs,
}

pub fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a positive number of seconds")
}

pub fn main(args: &Args) -> CommandResult {
    let rate = args.rate.map(|rate| rate.get());
    let report = drive::with_pipeline(args.pipeline.spec()?.endless(), |pipeline| {
        measure(pipeline, args.seconds, rate)
    })?;
    report.print(args.json)?;
    if let Some(path) = &args.trace {
        trace::write(path)?;
    }
    Ok(())
}

/// Measures from one batch's arrival to another's, once the pools and the prefetch are steady.
pub fn measure(pipeline: &mut Pipeline, duration: Duration, rate: Option<u32>) -> CommandResult<RunReport> {
    let prefetch = pipeline.summary().prefetch as u64;
    let warm_up = (duration / 2).min(Duration::from_secs(2));
    consume(pipeline, warm_up, prefetch + 1, rate, "warming up")?;
    if drive::interrupted() {
        return Ok(RunReport::new(pipeline.statistics(), None));
    }
    pipeline.handle().clear_statistics();
    trace::begin();
    let start = cpu_time::ProcessTime::now();
    consume(pipeline, duration, 1, rate, "measuring")?;
    Ok(RunReport::new(pipeline.statistics(), Some(start.elapsed())))
}

/// Takes batches for `duration`, and at least `min_batches` of them. `rate` limits the samples a second.
fn consume(
    pipeline: &mut Pipeline,
    duration: Duration,
    min_batches: u64,
    rate: Option<u32>,
    message: &'static str,
) -> CommandResult {
    let bar = terminal::progress(Some(duration.as_millis() as u64), "ms").with_message(message);
    let start = Instant::now();
    let mut taken = 0;
    while taken < min_batches || start.elapsed() < duration {
        let Some(batch) = drive::next(pipeline)? else { break };
        taken += 1;
        if let Some(rate) = rate {
            std::thread::sleep(Duration::from_secs(batch.len() as u64) / rate);
        }
        bar.set_position(start.elapsed().as_millis() as u64);
    }
    Ok(())
}
