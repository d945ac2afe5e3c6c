//! `feedmill warm`: compiles OpenCL programs into the cache.

use std::path::PathBuf;

use crate::{Device, Spec, WarmProgress};

use super::args::Overrides;
use super::{CommandResult, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// The pipeline file; without one, all programs are compiled
    pipeline: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
}

pub fn main(args: &Args) -> CommandResult {
    let bar = terminal::progress(Some(1), "programs");
    let mut lines = Vec::new();
    let progress = |step: &WarmProgress| {
        bar.set_length(step.total as u64);
        bar.set_position(step.done as u64);
        lines.push(format!("{}: {}", step.program, if step.cached { "cached" } else { "compiled" }));
    };
    let device = match &args.pipeline {
        Some(path) => args.overrides.apply(Spec::from_file(path)?).warm(progress)?,
        None => {
            let device = Device::open(args.overrides.device.unwrap_or_default())?;
            if let Some(device) = &device {
                device.warm(progress)?;
            }
            device
        }
    };
    drop(bar);
    lines.push(
        device.map_or("the CPU path has no programs to compile; --device names another".into(), |device| {
            format!("ready for {} ({})", device.info().id, device.info().name)
        }),
    );
    terminal::print(lines.join("\n"))
}
