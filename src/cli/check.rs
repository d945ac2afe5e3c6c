//! `feedmill check`: prints a pipeline's summary without running it.

use bytesize::ByteSize;

use super::args::PipelineArgs;
use super::{CommandResult, terminal};

pub fn main(args: &PipelineArgs) -> CommandResult {
    let summary = args.spec()?.check()?;
    let count =
        |count: Option<u64>, otherwise: &str| count.map_or(otherwise.into(), |count| count.to_string());
    let device =
        summary.device.as_ref().map_or("cpu".into(), |device| format!("{} ({})", device.id, device.name));
    let mut lines = vec![
        format!(
            "source:  {}: {} samples, {} classes",
            summary.source,
            count(summary.samples, "uncounted"),
            summary.classes.len()
        ),
        format!(
            "epochs:  {}, of {} batches",
            count(summary.epochs, "forever"),
            count(summary.batches_per_epoch, "uncounted")
        ),
        format!("device:  {device}, {} threads, prefetch {}", summary.threads, summary.prefetch),
        format!(
            "memory:  needs {}MiB; may use {} on the host and {} on the device",
            summary.minimum_memory >> 20,
            ByteSize(summary.host_memory_limit),
            ByteSize(summary.device_memory_limit)
        ),
    ];
    if let Some(total) = summary.total_memory {
        let total = total.div_ceil(1 << 20);
        lines.push(format!(
            "total:   at most {total}MiB on the host, beside the list of samples and the driver"
        ));
    }
    lines.extend(summary.notes.iter().map(|note| format!("note:    {note}")));
    lines.push("tensors:".into());
    for tensor in &summary.tensors {
        let shape: Vec<_> =
            tensor.shape.iter().map(|side| count(side.map(|side| side as u64), "?")).collect();
        lines.push(format!(
            "  {}: {} [{}] on the {}",
            tensor.name,
            tensor.dtype,
            shape.join(", "),
            tensor.memory
        ));
        lines.extend(tensor.steps.iter().map(|step| format!("    {step}")));
    }
    lines.extend(summary.encoded.iter().map(|(name, extension)| format!("files:   {name}, as .{extension}")));
    lines.extend(summary.sink.iter().map(|sink| format!("sink:    {sink}")));
    lines.extend(summary.transfers.iter().map(|transfer| format!("transfer: {transfer}")));
    terminal::print(Vec::from_iter(lines.iter().map(|line| crate::printable(line))).join("\n"))
}
