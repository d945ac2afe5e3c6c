//! Launches a user's kernel.
//!
//! The kernel takes one sample's buffers. A launch and sub-buffers for each sample cost NVIDIA's driver
//! 150 µs, so where OpenCL allows it, a generated kernel calls the user's for a whole run of samples.

use std::ops::Range;
use std::sync::Arc;

use super::steps::StepRecord;
use crate::base::error::{Result, error};
use crate::device::job::Arg;
use crate::device::programs::{Kernel, ProgramSource};
use crate::device::{Device, DeviceBuffer, Job, KernelArgument, UserKernel};
use crate::plan::KernelCall;
use crate::runtime::budget::Lease;

/// A user's kernel, and the generated kernel that calls it for many samples.
pub struct UserKernelLauncher {
    name: String,
    /// The kernel as the user wrote it.
    per_sample: Kernel,
    /// The generated kernel, where OpenCL allows one. It takes the work buffer and the steps' offsets, and the third
    /// axis of its launch picks the step.
    batched: Option<Kernel>,
}

const WRAPPER: &str = "feedmill_for_each_sample";

/// The source of the generated kernel. A step's detail is each buffer's offset, and then each scalar's bits.
fn wrapper(user: &UserKernel) -> String {
    let argument = |(index, argument): (usize, &KernelArgument)| match argument.is_scalar {
        true => format!("as_{}(fm_words[{index}])", argument.types()[0]),
        false => format!("(global void *)(fm_work + fm_words[{index}])"),
    };
    let arguments: Vec<_> = user.arguments.iter().enumerate().map(argument).collect();
    format!(
        "\n\nkernel void {WRAPPER}(global uchar *fm_work, uint fm_list) {{
            const uint fm_step = ((global const uint *)(fm_work + fm_list))[get_global_id(2)];
            global const uint *fm_words = (global const uint *)(fm_work + *(global const uint *)(fm_work + fm_step + {}));
            {}({});
        }}",
        StepRecord::DETAIL,
        user.name,
        arguments.join(", ")
    )
}

impl UserKernelLauncher {
    pub fn new(device: &Device, user: &UserKernel, source: &ProgramSource) -> Result<Self> {
        let (per_sample, info) = user.compile(device, source)?;
        // OpenCL does not let another kernel call one that has local variables.
        let may_be_called = !per_sample.function.has_local_variables()?
            && !source.is_spirv
            && info
                .parameters
                .iter()
                .zip(&user.arguments)
                .all(|(parameter, argument)| argument.is_scalar || parameter.starts_with("global "));
        let source =
            ProgramSource { code: [&source.code, wrapper(user).as_bytes()].concat(), ..source.clone() };
        let batched = may_be_called
            .then(|| Kernel::labelled(device, &source, WRAPPER, per_sample.label))
            .transpose()?;
        let launcher = Self { name: user.name.clone(), per_sample, batched };
        if let Some(items) = user.group {
            launcher.check_group(items)?;
        }
        Ok(launcher)
    }

    /// Fails if the device cannot run the kernel with this many work-items in a group.
    fn check_group(&self, items: usize) -> Result<()> {
        let name = &self.name;
        let most = self.per_sample.max_group;
        if items > most {
            return Err(error!(Spec, "`local` of the kernel `{name}` makes groups of {items} items, but the device allows it {most}")
                .with_help("lower `local`, or leave it to the driver"));
        }
        Ok(())
    }

    /// Launches `count` calls with the sizes of `call`, whose steps are listed from offset `step_offsets` on.
    /// Gives false, and does nothing, where each needs a launch of its own.
    pub fn launch_batched(
        &self,
        job: &mut Job,
        work: &Arc<Lease<DeviceBuffer>>,
        step_offsets: Arg,
        count: usize,
        call: &KernelCall,
    ) -> bool {
        let fits = |kernel: &&Kernel| call.axes < 3 && call.group() <= kernel.max_group;
        let Some(kernel) = self.batched.as_ref().filter(fits) else { return false };
        let args = vec![job.buffer(work), step_offsets];
        job.launch_exactly(kernel, args, [call.global[0], call.global[1], count], call.local);
        true
    }

    /// Launches one call on these `values` within the `work` buffer.
    pub fn launch(
        &self,
        job: &mut Job,
        work: &Arc<Lease<DeviceBuffer>>,
        values: impl Iterator<Item = Range<usize>>,
        call: &KernelCall,
    ) -> Result<()> {
        self.check_group(call.group())?;
        let mut args = values
            .map(|bytes| Ok(job.buffer(&Arc::new(work.sub_buffer(bytes)?))))
            .collect::<Result<Vec<_>>>()?;
        args.extend(call.scalars.iter().copied().map(Arg::Uint));
        job.launch_exactly(&self.per_sample, args, call.global, call.local);
        Ok(())
    }
}
