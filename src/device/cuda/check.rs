//! Tries a back end out before a pipeline relies on it.

use std::sync::Arc;

use crate::base::error::{Result, error};
use crate::device::programs::{Kernel, ProgramSource};
use crate::device::{Device, DeviceBuffer, Job, SchedulerClient};
use crate::runtime::host::HostBuffer;

/// The second axis has more work-groups than CUDA takes in one launch.
const GRID: [usize; 3] = [4, 2 * 65_540, 2];
const GROUP: [usize; 3] = [2, 2, 1];
const SEED: u32 = 0x5eed;

/// What the work-item at `place` writes. Mirrors `kernels/check.cl`.
fn expected(place: [usize; 3]) -> u32 {
    let neighbour = [place[0] ^ 1, place[1], place[2]];
    let mut word = SEED + 3;
    for axis in 0..3 {
        for answer in [neighbour[axis], neighbour[axis] / GROUP[axis], GRID[axis] / GROUP[axis], GRID[axis]] {
            word = word.wrapping_mul(31).wrapping_add(answer as u32);
        }
    }
    word.wrapping_mul([3, 5, 7, 11][place[1] % 2 * 2 + place[0] % 2])
}

/// Runs a kernel whose results are known, and fails if they differ. Blocks meanwhile.
pub fn check(device: &Device) -> Result<()> {
    let source = ProgramSource::new("check", include_str!("../../../kernels/check.cl"), "");
    let kernel = Kernel::new(device, &source, "check")?;
    let len = GRID.iter().product::<usize>() * size_of::<u32>();
    let words = Arc::new(DeviceBuffer::new(device, len)?);
    let host = Arc::new(HostBuffer::new(len)?);
    let mut job = Job::default();
    let args = vec![job.buffer(&words), job.buffer(&DeviceBuffer::constant(device, &[SEED])?)];
    job.launch_exactly(&kernel, args, GRID, Some(GROUP));
    // SAFETY: `host` is read only once the job is dropped.
    unsafe { job.download(&host, 0..len, &words, 0) };
    pollster::block_on(SchedulerClient::for_copies(device).run(job))?;
    // SAFETY: the job is dropped, and nothing else has the buffer.
    let results = unsafe { host.get::<u32>(0..len) };
    let place = |index: usize| [index % GRID[0], index / GRID[0] % GRID[1], index / (GRID[0] * GRID[1])];
    if results.iter().enumerate().any(|(index, &word)| word != expected(place(index))) {
        return Err(error!(Device, "a test kernel gave wrong results"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::device::{Device, DeviceChoice};

    #[test]
    fn opencl_itself_passes() {
        super::check(&Device::open(DeviceChoice::OpenCl(0)).unwrap().unwrap()).unwrap();
    }
}
