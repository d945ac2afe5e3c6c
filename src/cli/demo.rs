//! `feedmill demo`: previews and measures the training pipeline on generated images.

use std::path::PathBuf;
use std::time::Duration;

use crate::{DeviceChoice, Spec};

use super::scene::{self, CLASSES};
use super::{CommandError, CommandResult, bench, drive, preview, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// The contact sheet to write
    #[arg(long, value_name = "FILE", default_value = "feedmill-demo.png")]
    out: PathBuf,
    /// auto, cpu, gpu, gpu:N, opencl:N or cuda:N
    #[arg(long, default_value_t)]
    device: DeviceChoice,
    /// How long to measure
    #[arg(long, value_name = "S", default_value = "3", value_parser = bench::parse_seconds)]
    seconds: Duration,
}

const IMAGES: u32 = 64;

pub fn main(args: &Args) -> CommandResult {
    let folder =
        tempfile::tempdir().map_err(|cause| CommandError::cannot_write(&std::env::temp_dir(), cause))?;
    let bar = terminal::progress(Some(IMAGES.into()), "images made");
    for number in bar.wrap_iter(0..IMAGES) {
        let (class, ..) = CLASSES[number as usize % CLASSES.len()];
        let path = folder.path().join(class).join(format!("{number}.jpg"));
        let size = if number % 5 == 4 { [500, 375] } else { [375, 500] };
        scene::write_jpeg(&scene::paint(number, size, 28.0), 94, &path)?;
    }
    drop(bar);
    let spec = Spec::from_toml(include_str!("../../pipelines/train.toml"))?;
    drive::with_pipeline(spec.input(folder.path()).device(args.device).endless(), |pipeline| {
        terminal::print_notice(format_args!(
            "decoding, cropping, flipping and normalising {IMAGES} JPEGs, over and over"
        ));
        preview::write_sheet(pipeline, preview::DEFAULT_SAMPLES, &args.out)?;
        bench::measure(pipeline, args.seconds, None)?.print(false)
    })
}
