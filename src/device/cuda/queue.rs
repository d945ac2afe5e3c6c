//! A CUDA stream, as one of the scheduler's queues.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::card::{Card, Stream};
use super::driver::{CudaError, CudaHandle, CudaResult, Driver};
use super::ptx::GridRegisters;
use crate::device::backend::{Completion, Queue, RawHandle};
use crate::device::job::{Arg, DeviceCommand, HostTransfer, Launch};

/// The most work-groups that one launch may have along each axis.
const MAX_GROUPS: [usize; 3] = [i32::MAX as usize, 65_535, 65_535];

/// The most work-items in a group whose size the kernel's author has left open, and along its third axis.
const CHOSEN_GROUP: usize = 256;
const MAX_GROUP_DEPTH: usize = 64;

/// A stream, and how far the job on it has come.
pub struct CudaQueue {
    stream: Stream,
    /// Reused from job to job. The first marks a job's start, and each other the end of one command.
    events: Vec<CudaHandle>,
    /// How many of the events the job has recorded.
    recorded: usize,
    /// Why the driver did not take the rest of the submitted commands.
    refusal: Option<CudaError>,
}

fn address(handle: RawHandle) -> u64 {
    handle.0.addr() as u64
}

impl CudaQueue {
    pub fn new(card: &Arc<Card>) -> CudaResult<Self> {
        Ok(Self { stream: Stream::new(card)?, events: Vec::new(), recorded: 0, refusal: None })
    }

    fn record_event(&mut self, driver: &Driver) -> CudaResult<()> {
        // SAFETY: the events and the stream are ours, and of the current context.
        unsafe {
            if self.recorded == self.events.len() {
                let mut event = 0;
                driver.create_event(&mut event, 0)?;
                self.events.push(event);
            }
            driver.record_event(self.events[self.recorded], self.stream.handle)?;
        }
        self.recorded += 1;
        Ok(())
    }

    /// Hands one command to the driver.
    ///
    /// # Safety
    /// As for [`Queue::submit`].
    unsafe fn enqueue(&self, driver: &Driver, command: &DeviceCommand) -> CudaResult<()> {
        let stream = self.stream.handle;
        // SAFETY: the caller keeps alive all that the command names, and a job's ranges lie within its buffers.
        unsafe {
            match command {
                DeviceCommand::Upload(HostTransfer { host, buffer, range }) => {
                    driver.upload(address(*buffer) + range.start as u64, host.0, range.len(), stream)
                }
                DeviceCommand::Download(HostTransfer { host, buffer, range }) => {
                    driver.download(host.0, address(*buffer) + range.start as u64, range.len(), stream)
                }
                DeviceCommand::Copy { from, to, len } => {
                    driver.copy(address(*to), address(*from), *len, stream)
                }
                DeviceCommand::Launch(launch) => self.launch(driver, launch),
                // CUDA's pinned memory is always mapped.
                DeviceCommand::Map(mapping) => {
                    _ = mapping.address.set(mapping.memory.handle());
                    Ok(())
                }
                DeviceCommand::Unmap { .. } => Ok(()),
            }
        }
    }

    /// Launches a kernel, in several parts if its grid is too large for one.
    ///
    /// # Safety
    /// As for [`Queue::submit`].
    unsafe fn launch(&self, driver: &Driver, launch: &Launch) -> CudaResult<()> {
        let Launch { kernel, args, global, local, .. } = launch;
        let local = local.unwrap_or_else(|| choose_group(*global, kernel.max_group.min(CHOSEN_GROUP)));
        let groups = [0, 1, 2].map(|axis| global[axis] / local[axis]);
        let [items_x, items_y, items_z] = local.map(|items| items as u32);
        for first in launch_origins(groups) {
            let registers = GridRegisters {
                first_group: first.map(|group| group as u32),
                first_item: [0, 1, 2].map(|axis| (first[axis] * local[axis]) as u32),
                groups: groups.map(|count| count as u32),
                axes: 3,
            };
            let mut arguments = SmallVec::<[*const c_void; 16]>::from_slice(&[(&raw const registers).cast()]);
            arguments.extend(args.iter().map(|arg| match arg {
                Arg::Buffer(buffer) => std::ptr::from_ref(&buffer.0).cast(),
                Arg::Uint(value) => std::ptr::from_ref(value).cast(),
            }));
            let [x, y, z] = [0, 1, 2].map(|axis| (groups[axis] - first[axis]).min(MAX_GROUPS[axis]) as u32);
            let function = kernel.function.handle().0.addr();
            let stream = self.stream.handle;
            // SAFETY: there is a value for each of the kernel's parameters, and the driver copies them.
            unsafe {
                driver.launch(
                    function,
                    x,
                    y,
                    z,
                    items_x,
                    items_y,
                    items_z,
                    0,
                    stream,
                    arguments.as_ptr(),
                    std::ptr::null(),
                )
            }?;
        }
        Ok(())
    }

    /// When each command of a completed job ran.
    fn intervals(&self, driver: &Driver) -> Vec<Range<Duration>> {
        let mut start = Duration::ZERO;
        let interval = |&event: &CudaHandle| {
            let mut milliseconds = 0.0;
            // SAFETY: both events are ours, and have been passed.
            _ = unsafe { driver.time_between(&mut milliseconds, self.events[0], event) };
            let end = Duration::try_from_secs_f32(milliseconds / 1000.0).unwrap_or_default().max(start);
            std::mem::replace(&mut start, end)..end
        };
        self.events[..self.recorded].iter().skip(1).map(interval).collect()
    }
}

/// The largest work-group of at most `most` items that divides the grid, with the first axis served first.
fn choose_group(global: [usize; 3], mut most: usize) -> [usize; 3] {
    [0, 1, 2].map(|axis| {
        let limit = if axis == 2 { most.min(MAX_GROUP_DEPTH) } else { most };
        let items = (1..=limit).rfind(|&items| global[axis].is_multiple_of(items)).unwrap_or(1);
        most /= items;
        items
    })
}

/// The first work-group of each launch that a grid of `groups` takes.
fn launch_origins(groups: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    let starts = move |axis: usize| (0..groups[axis]).step_by(MAX_GROUPS[axis]);
    starts(2).flat_map(move |z| starts(1).flat_map(move |y| starts(0).map(move |x| [x, y, z])))
}

impl Queue for CudaQueue {
    unsafe fn submit(&mut self, commands: &[DeviceCommand]) {
        self.recorded = 0;
        let card = self.stream.card.clone();
        let submitted = card.enter(|driver| {
            self.record_event(driver)?;
            for command in commands {
                // SAFETY: the caller keeps alive all that the commands name.
                unsafe { self.enqueue(driver, command) }?;
                self.record_event(driver)?;
            }
            Ok(())
        });
        self.refusal = submitted.err();
    }

    fn poll(&mut self, _: &[DeviceCommand]) -> Option<Completion> {
        let outcome = self.stream.card.enter(|driver| {
            // SAFETY: the stream is ours.
            unsafe { driver.query_stream(self.stream.handle) }.map(|()| self.intervals(driver))
        });
        Some(match outcome {
            Err(cause) if cause.is_not_ready() => return None,
            // A poisoned context runs nothing more.
            Err(cause) if cause.has_poisoned_context() => Completion::Failed(cause.into()),
            Err(cause) => Completion::Unknown(cause.into()),
            Ok(intervals) => self
                .refusal
                .take()
                .map_or(Completion::Done(intervals), |cause| Completion::Failed(cause.into())),
        })
    }
}

impl Drop for CudaQueue {
    fn drop(&mut self) {
        // SAFETY: the events are ours.
        _ = self
            .stream
            .card
            .enter(|driver| self.events.iter().try_for_each(|&event| unsafe { driver.destroy_event(event) }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chosen_group_divides_the_grid() {
        assert_eq!(choose_group([224, 224, 8], 256), [224, 1, 1]);
        assert_eq!(choose_group([1021, 30, 12], 256), [1, 30, 6]);
        assert_eq!(choose_group([1, 1, 1024], 256), [1, 1, 64]);
    }

    #[test]
    fn a_tall_grid_takes_several_launches() {
        assert_eq!(Vec::from_iter(launch_origins([70_000, 65_535, 1])), [[0, 0, 0]]);
        assert_eq!(Vec::from_iter(launch_origins([2, 65_536, 1])), [[0, 0, 0], [0, 65_535, 0]]);
    }
}
