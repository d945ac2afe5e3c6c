//! `feedmill preview`

use std::path::{Path, PathBuf};

use crate::Pipeline;

use super::args::PipelineArgs;
use super::sheet::Sheet;
use super::{Failure, Outcome, drive, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// The PNG file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// How many samples to show
    #[arg(long, value_name = "N", default_value_t = SAMPLES, value_parser = clap::value_parser!(u16).range(1..=1024))]
    samples: u16,
    #[command(flatten)]
    pipeline: PipelineArgs,
}

pub const SAMPLES: u16 = 32;

pub fn main(args: &Args) -> Outcome {
    drive::with_pipeline(args.pipeline.spec()?, |pipeline| write_sheet(pipeline, args.samples, &args.out))
}

/// Draws the next samples of one epoch.
pub fn write_sheet(pipeline: &mut Pipeline, count: u16, path: &Path) -> Outcome {
    let mut sheet = Sheet::default();
    for _ in 0..pipeline.summary().batches_per_epoch.unwrap_or(count.into()) {
        let wanted = usize::from(count) - sheet.samples();
        let Some(batch) = (wanted > 0).then(|| drive::next(pipeline)).transpose()?.flatten() else { break };
        sheet.add(&batch, wanted)?;
    }
    let samples = sheet.samples();
    sheet
        .draw()?
        .save_with_format(path, image::ImageFormat::Png)
        .map_err(|cause| Failure::write(path, cause))?;
    terminal::print(format_args!("wrote {samples} samples to {}", path.display()))
}
