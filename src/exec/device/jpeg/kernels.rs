//! The JPEG program, fitted to a device, and its launches.

use std::sync::Arc;

use super::tables::{END_OF_BLOCK, FAST_BITS};
use crate::base::error::Result;
use crate::device::job::uint;
use crate::device::programs::{Kernel, ProgramSource};
use crate::device::{Device, DeviceBuffer, DeviceInfo, Job};
use crate::runtime::budget::Lease;

const SOURCE: &str = concat!(
    include_str!("../../../../kernels/slice.cl"),
    include_str!("../../../../kernels/jpeg/stream.cl"),
    include_str!("../../../../kernels/jpeg/pieces.cl"),
    include_str!("../../../../kernels/jpeg/synchronise.cl"),
    include_str!("../../../../kernels/jpeg/locate.cl"),
    include_str!("../../../../kernels/jpeg/pixels.cl"),
);

/// The runs of four pixels that one work-item of `colour` makes.
pub const COLOUR_RUNS: usize = 8;

/// The bytes of a piece, which is the part of the stream that one work-item reads.
/// Half and twice as many both measure slower.
pub const PIECE: usize = 128;

/// The sizes of the JPEG kernels' work-groups on one device.
#[derive(Clone, Copy)]
pub struct GroupSizes {
    /// The work-items in a group of `reconstruct`.
    pub block_group: usize,
    /// The work-items in a group of any other kernel.
    pub group: usize,
}

impl GroupSizes {
    /// `None` where the tables do not fit the local memory.
    pub fn new(device: &DeviceInfo) -> Option<Self> {
        let table = 2 << FAST_BITS;
        // Halves `wanted` until a group's `shared` bytes, and `each` for every work-item, fit.
        let largest = |wanted: usize, shared: usize, each: usize| {
            let fitting = (device.local_memory as usize).checked_sub(shared + 1024)? / each;
            (0..=wanted.ilog2())
                .map(|halvings| wanted >> halvings)
                .find(|&size| size <= fitting.min(device.max_work_group_size))
        };
        Some(Self { block_group: largest(128, table, 128)?, group: largest(192, 6 * table, PIECE + 42)? })
    }

    /// The pieces that one work-group answers for. Its other work-items read those just before them.
    pub fn own_pieces(self) -> usize {
        self.group - self.group / 16
    }

    /// The JPEG program, with these sizes compiled in.
    pub fn source(self) -> ProgramSource {
        let Self { block_group, group } = self;
        let options = format!(
            "-DPIECE_BITS={} -DGROUP={group} -DBLOCK_GROUP={block_group} -DFAST_BITS={FAST_BITS} \
             -DEND_OF_BLOCK={END_OF_BLOCK} -DCOLOUR_RUNS={COLOUR_RUNS} -DOWN_PIECES={}",
            8 * PIECE,
            self.own_pieces()
        );
        ProgramSource::new("jpeg", SOURCE, &options)
    }
}

/// The kernels that decode JPEG, compiled for one device.
pub struct JpegKernels {
    pub group_sizes: GroupSizes,
    synchronise: Kernel,
    accumulate: Kernel,
    locate: Kernel,
    reconstruct: Kernel,
    colour: Kernel,
}

impl JpegKernels {
    /// `None` where the device is too small for these kernels.
    pub fn new(device: &Device) -> Result<Option<Self>> {
        let Some(mut group_sizes) = GroupSizes::new(device.info()) else { return Ok(None) };
        loop {
            let kernel = |name| Kernel::new(device, &group_sizes.source(), name);
            let decoder = Self {
                group_sizes,
                synchronise: kernel("synchronise")?,
                accumulate: kernel("accumulate")?,
                locate: kernel("locate")?,
                reconstruct: kernel("reconstruct")?,
                colour: kernel("colour")?,
            };
            // A kernel's own limit, which its registers decide, is known only once it is compiled.
            let others = [&decoder.synchronise, &decoder.accumulate, &decoder.locate, &decoder.colour];
            if others.iter().any(|kernel| kernel.max_group < group_sizes.group) {
                group_sizes.group /= 2;
            } else if decoder.reconstruct.max_group < group_sizes.block_group {
                group_sizes.block_group /= 2;
            } else {
                return Ok(Some(decoder));
            }
        }
    }

    /// Adds the launches that decode a slice's `images`. `groups` are the slice's totals, in the order of
    /// `DecodeEntry::first_group`.
    pub fn enqueue(&self, job: &mut Job, work: &Arc<Lease<DeviceBuffer>>, images: usize, groups: [usize; 3]) {
        let [pieces, blocks, colour] = groups;
        let GroupSizes { group, block_group } = self.group_sizes;
        let mut launch = |kernel: &Kernel, numbers: &[usize], groups: usize, group: usize| {
            let args = [job.buffer(work)].into_iter().chain(numbers.iter().copied().map(uint)).collect();
            job.launch(kernel, args, [groups * group, 1], group);
        };
        if pieces > 0 {
            launch(&self.synchronise, &[images, 0], pieces, group);
            launch(
                &Kernel { label: "synchronise groups", ..self.synchronise.clone() },
                &[images, 1],
                pieces,
                group,
            );
            launch(&self.accumulate, &[0], images, group);
            launch(&self.locate, &[images], pieces, group);
            launch(&self.accumulate, &[1], images, group);
        }
        launch(&self.reconstruct, &[images], blocks, block_group);
        launch(&self.colour, &[images], colour, group);
    }
}
