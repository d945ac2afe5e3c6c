//! An in-order OpenCL command queue.

use std::ops::Range;
use std::ptr::{null, null_mut};
use std::time::Duration;

use opencl3::command_queue::{
    CL_QUEUE_PROFILING_ENABLE, CommandQueue, enqueue_copy_buffer, enqueue_map_buffer,
    enqueue_nd_range_kernel, enqueue_read_buffer, enqueue_unmap_mem_object, enqueue_write_buffer,
};
use opencl3::event::{CL_COMPLETE, Event};
use opencl3::kernel::set_kernel_arg;
use opencl3::memory::{CL_MAP_READ, CL_MAP_WRITE};
use opencl3::types::{CL_NON_BLOCKING, cl_event};

use super::OpenClBackend;
use super::import::ExternalMemory;
use super::objects::{OrFault, Owned};
use crate::device::backend::{Completion, DeviceFault, Queue, RawHandle};
use crate::device::job::{Arg, DeviceCommand, HostTransfer, Launch};

/// A command queue, and the events of the job that it runs.
pub struct OpenClQueue {
    queue: Owned<CommandQueue>,
    external: Option<ExternalMemory>,
    /// One for each submitted command that reached the driver.
    events: Vec<Owned<Event>>,
    /// Why the driver did not take the rest of the submitted commands.
    refusal: Option<DeviceFault>,
    is_flushed: bool,
}

impl OpenClQueue {
    pub fn new(backend: &OpenClBackend) -> Result<Self, DeviceFault> {
        // SAFETY: the device is the context's own.
        let queue =
            unsafe { CommandQueue::create(&backend.context, backend.device.id(), CL_QUEUE_PROFILING_ENABLE) };
        let queue = Owned::new(queue.or_fault("create a command queue")?);
        Ok(Self { queue, external: backend.external, events: Vec::new(), refusal: None, is_flushed: true })
    }

    /// Hands one command to the driver. Gives its event, or the driver's error code.
    ///
    /// # Safety
    /// As for [`Queue::submit`].
    unsafe fn enqueue(&self, command: &DeviceCommand) -> Result<cl_event, i32> {
        let queue = self.queue.get();
        // SAFETY: the caller keeps alive all that the command names, and the driver checks ranges within buffers.
        unsafe {
            match command {
                DeviceCommand::Upload(HostTransfer { host, buffer, range }) => enqueue_write_buffer(
                    queue,
                    buffer.0,
                    CL_NON_BLOCKING,
                    range.start,
                    range.len(),
                    host.0,
                    0,
                    null(),
                ),
                DeviceCommand::Download(HostTransfer { host, buffer, range }) => enqueue_read_buffer(
                    queue,
                    buffer.0,
                    CL_NON_BLOCKING,
                    range.start,
                    range.len(),
                    host.0,
                    0,
                    null(),
                ),
                DeviceCommand::Copy { from, to, len } => {
                    enqueue_copy_buffer(queue, from.0, to.0, 0, 0, *len, 0, null())
                }
                DeviceCommand::Launch(launch) => match self.external.zip(launch.imported) {
                    Some((external, buffer)) => {
                        external.with_acquired(&self.queue, buffer, || self.launch(launch))
                    }
                    None => self.launch(launch),
                },
                DeviceCommand::Map(mapping) => {
                    let buffer = mapping.memory.handle().0;
                    let access = CL_MAP_READ | CL_MAP_WRITE;
                    let mut address = null_mut();
                    let event = enqueue_map_buffer(
                        queue,
                        buffer,
                        CL_NON_BLOCKING,
                        access,
                        0,
                        mapping.len,
                        &mut address,
                        0,
                        null(),
                    )?;
                    _ = mapping.address.set(RawHandle(address));
                    Ok(event)
                }
                DeviceCommand::Unmap { memory, address } => {
                    enqueue_unmap_mem_object(queue, memory.handle().0, address.0, 0, null())
                }
            }
        }
    }

    /// Sets a kernel's arguments and enqueues it. Gives its event, or the driver's error code.
    ///
    /// # Safety
    /// As for [`Queue::submit`].
    unsafe fn launch(&self, Launch { kernel, args, global, local, .. }: &Launch) -> Result<cl_event, i32> {
        let kernel = kernel.function.handle().0;
        let local = local.as_ref().map_or(null(), |local| local.as_ptr());
        // SAFETY: only this thread sets the kernel's arguments, the driver copies each, and the grid has three axes.
        unsafe {
            for (index, arg) in (0..).zip(args) {
                match arg {
                    Arg::Buffer(RawHandle(buffer)) => {
                        set_kernel_arg(kernel, index, size_of_val(buffer), (&raw const *buffer).cast())?
                    }
                    Arg::Uint(value) => {
                        set_kernel_arg(kernel, index, size_of_val(value), (&raw const *value).cast())?
                    }
                }
            }
            enqueue_nd_range_kernel(self.queue.get(), kernel, 3, null(), global.as_ptr(), local, 0, null())
        }
    }

    /// Whether the driver says of every command that it has completed or was terminated.
    fn has_ended(&self) -> bool {
        self.events
            .iter()
            .all(|event| event.command_execution_status().is_ok_and(|status| status.0 <= CL_COMPLETE))
    }

    /// When each command ran, or the first fault.
    fn intervals(&mut self, commands: &[DeviceCommand]) -> Result<Vec<Range<Duration>>, DeviceFault> {
        if let Some(refusal) = self.refusal.take() {
            return Err(refusal);
        }
        // The device's clock is tied to the host's at the moment that the first command was queued.
        let origin = self.events.first().and_then(|first| first.profiling_command_queued().ok()).unwrap_or(0);
        let mut intervals = Vec::with_capacity(commands.len());
        for (command, event) in commands.iter().zip(&self.events) {
            is_complete(event).or_fault(verb(command))?;
            let end = event.profiling_command_end().unwrap_or(0);
            // NVIDIA's driver now and then reports a start that is impossible.
            let start = event.profiling_command_start().ok().filter(|start| (origin..end).contains(start));
            let since_origin = |time: u64| Duration::from_nanos(time.saturating_sub(origin));
            intervals.push(since_origin(start.unwrap_or(end))..since_origin(end));
        }
        Ok(intervals)
    }
}

impl Queue for OpenClQueue {
    unsafe fn submit(&mut self, commands: &[DeviceCommand]) {
        for command in commands {
            // SAFETY: the caller keeps alive all that the commands name.
            match unsafe { self.enqueue(command) }.or_fault(verb(command)) {
                Ok(event) => self.events.push(Owned::new(Event::new(event))),
                Err(fault) => {
                    self.refusal = Some(fault);
                    break;
                }
            }
        }
        let flushed = self.queue.flush().or_fault("flush a queue");
        self.is_flushed = flushed.is_ok();
        if let Err(fault) = flushed {
            self.refusal.get_or_insert(fault);
        }
    }

    fn poll(&mut self, commands: &[DeviceCommand]) -> Option<Completion> {
        let is_idle = match self.events.last().map(|last| (last, is_complete(last))) {
            // Without a flush, the commands may never begin.
            Some((_, Ok(false))) if self.is_flushed => return None,
            None => true,
            // Only a wait makes the commands' writes visible to the host. This one returns at once.
            Some((last, Ok(true))) if last.wait().is_ok() => true,
            // A command, a query or the flush has failed, and others may still be running.
            Some(_) => self.queue.finish().is_ok() || self.has_ended(),
        };
        let outcome = self.intervals(commands);
        self.events.clear();
        Some(match (outcome, is_idle) {
            (Ok(intervals), true) => Completion::Done(intervals),
            (Err(fault), true) => Completion::Failed(fault),
            (Ok(_), false) => {
                Completion::Unknown(DeviceFault::Lost("OpenCL cannot tell whether a job has ended".into()))
            }
            (Err(fault), false) => Completion::Unknown(fault),
        })
    }
}

/// Whether an event's command has completed. The error is the code of the failed command or query.
fn is_complete(event: &Event) -> Result<bool, i32> {
    match event.command_execution_status().map_err(|cause| cause.0)?.0 {
        code @ ..0 => Err(code),
        status => Ok(status == CL_COMPLETE),
    }
}

/// What a command does, for "OpenCL failed to ...".
fn verb(command: &DeviceCommand) -> &'static str {
    if let DeviceCommand::Launch(_) = command { "run a kernel" } else { command.name() }
}
