//! `feedmill devices`

use crate::DeviceInfo;
use bytesize::ByteSize;

use super::{Outcome, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Prints a list of objects
    #[arg(long)]
    json: bool,
}

pub fn main(args: &Args) -> Outcome {
    let (devices, advice) = (crate::devices(), crate::driver_advice());
    let advice = advice.iter().map(|advice| format!("help: {advice}"));
    if args.json {
        advice.for_each(terminal::note);
        return terminal::print_json(&devices);
    }
    let none = devices.is_empty().then(|| "There is no OpenCL device. Pipelines run on the CPU path.".into());
    terminal::print(devices.iter().map(describe).chain(none).chain(advice).collect::<Vec<_>>().join("\n"))
}

fn describe(device: &DeviceInfo) -> String {
    let DeviceInfo { id, name, platform, driver, compute_units, max_work_group_size, .. } = device;
    let alias =
        device.gpu.iter().chain(&device.pci).fold(String::new(), |text, part| format!("{text}, {part}"));
    let [memory, largest, local] =
        [device.global_memory, device.max_allocation, device.local_memory].map(ByteSize);
    format!(
        "{id}{alias}: {name}\n  {platform}, driver {driver}\n  {compute_units} compute units, groups of up to \
         {max_work_group_size}\n  memory {memory}, largest buffer {largest}, local {local}"
    )
}
