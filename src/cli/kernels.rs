//! `feedmill kernels`: lists the kernels of a user's OpenCL program.

use std::path::PathBuf;

use crate::{Device, DeviceChoice};

use super::{CommandError, CommandResult, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// A .cl or .spv file
    file: PathBuf,
    /// Build options, such as "-DOUT1_T=float"; element types are uchar4 otherwise
    #[arg(long, default_value = "", allow_hyphen_values = true)]
    options: String,
    /// auto, gpu, gpu:N, opencl:N or cuda:N
    #[arg(long, default_value_t)]
    device: DeviceChoice,
    /// Prints a list of objects
    #[arg(long)]
    json: bool,
}

pub fn main(args: &Args) -> CommandResult {
    let device = match Device::open(args.device)? {
        None if args.device == DeviceChoice::Auto => Device::open(DeviceChoice::OpenCl(0))?,
        device => device,
    };
    let device = device.ok_or_else(|| {
        CommandError::usage("the CPU path has no kernels\n  help: name an OpenCL device with --device")
    })?;
    let kernels = device.kernels(&args.file, &args.options)?;
    if args.json {
        return terminal::print_json(&kernels);
    }
    terminal::print(kernels.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
}
