//! `feedmill preview`: writes a contact sheet of a pipeline's first samples.

use std::path::{Path, PathBuf};

use crate::Pipeline;
use crate::spec::Config;

use super::args::PipelineArgs;
use super::sheet::ContactSheet;
use super::{CommandError, CommandResult, drive, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// The PNG file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// How many samples to show
    #[arg(long, value_name = "N", default_value_t = DEFAULT_SAMPLES, value_parser = clap::value_parser!(u16).range(1..=1024))]
    samples: u16,
    #[command(flatten)]
    pipeline: PipelineArgs,
}

pub const DEFAULT_SAMPLES: u16 = 32;

pub fn main(args: &Args) -> CommandResult {
    let spec = args.pipeline.spec()?;
    // Without their encoding, pictures of different sizes cannot share a batch.
    let spec = if Config::new(&spec)?.encodes_each_sample() { spec.batch_size(1) } else { spec };
    drive::with_pipeline(spec.for_preview(), |pipeline| write_sheet(pipeline, args.samples, &args.out))
}

/// Writes a contact sheet of the next `count` samples, from at most one epoch's worth of batches.
pub fn write_sheet(pipeline: &mut Pipeline, count: u16, path: &Path) -> CommandResult {
    let mut sheet = ContactSheet::default();
    for _ in 0..pipeline.summary().batches_per_epoch.unwrap_or(count.into()) {
        let wanted = usize::from(count) - sheet.sample_count();
        if wanted == 0 {
            break;
        }
        let Some(batch) = drive::next(pipeline)? else { break };
        sheet.add(&batch, wanted)?;
    }
    let samples = sheet.sample_count();
    sheet
        .draw()?
        .save_with_format(path, image::ImageFormat::Png)
        .map_err(|cause| CommandError::cannot_write(path, cause))?;
    terminal::print(format_args!("wrote {samples} samples to {}", path.display()))
}
