//! `feedmill devices`: lists the OpenCL devices.

use crate::DeviceInfo;
use bytesize::ByteSize;

use super::{CommandResult, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Prints a list of objects
    #[arg(long)]
    json: bool,
}

pub fn main(args: &Args) -> CommandResult {
    let devices = crate::devices();
    let advice = crate::driver_advice();
    let advice = advice.iter().map(|advice| format!("help: {advice}"));
    if args.json {
        for line in advice {
            terminal::print_notice(line);
        }
        return terminal::print_json(&devices);
    }
    let mut lines: Vec<_> = devices.iter().map(describe).collect();
    if devices.is_empty() {
        lines.push("There is no OpenCL device. Pipelines run on the CPU path.".into());
    }
    lines.extend(advice);
    terminal::print(lines.join("\n"))
}

fn describe(device: &DeviceInfo) -> String {
    let DeviceInfo { id, name, platform, driver, compute_units, max_work_group_size, .. } = device;
    let aliases: String = device.gpu.iter().chain(&device.pci).map(|alias| format!(", {alias}")).collect();
    let [memory, largest, local] =
        [device.global_memory, device.max_allocation, device.local_memory].map(ByteSize);
    format!(
        "{id}{aliases}: {name}\n  {platform}, driver {driver}\n  {compute_units} compute units, groups of up to \
         {max_work_group_size}\n  memory {memory}, largest buffer {largest}, local {local}"
    )
}
