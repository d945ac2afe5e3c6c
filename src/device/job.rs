//! A job: commands that reach the driver together and run in order, and the memory that they use.

use std::any::Any;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::time::{Duration, Instant};

use cl3::command_queue::*;
use cl3::memory::{CL_MAP_READ, CL_MAP_WRITE};
use cl3::types::CL_NON_BLOCKING;

use super::DeviceBuffer;
use super::cl::{self, Event, Explain, Memory, Queue, Raw};
use super::external::import::Turn;
use super::memory::Mapping;
use super::programs::Kernel;
use crate::base::error::Result;
use crate::runtime::budget::Lease;
use crate::runtime::host::Bytes;

/// Something that keeps a `T` alive and in place. A job holds it until the device is done, even
/// if its sender has gone.
pub trait Holds<T>: Any + Send + Sync {
    fn held(&self) -> &T;
}

impl Holds<DeviceBuffer> for DeviceBuffer {
    fn held(&self) -> &DeviceBuffer {
        self
    }
}

impl Holds<DeviceBuffer> for Lease<DeviceBuffer> {
    fn held(&self) -> &DeviceBuffer {
        self
    }
}

impl Holds<Bytes> for crate::runtime::host::HostBuffer {
    fn held(&self) -> &Bytes {
        self
    }
}

impl Holds<Bytes> for Lease<super::PinnedBuffer> {
    fn held(&self) -> &Bytes {
        self
    }
}

pub enum Arg {
    Buffer(Raw),
    Uint(u32),
}

pub fn uint(value: usize) -> Arg {
    Arg::Uint(value.try_into().expect("buffers are limited so that their indices fit 32 bits"))
}

pub(super) enum Command {
    Transfer {
        upload: bool,
        host: Raw,
        buffer: Raw,
        range: Range<usize>,
    },
    Copy {
        from: Raw,
        to: Raw,
        len: usize,
    },
    Launch {
        kernel: Kernel,
        args: Vec<Arg>,
        global: [usize; 3],
        local: Option<[usize; 3]>,
        turns: Option<[Turn; 2]>,
    },
    Map(Arc<Mapping>),
    Unmap(Arc<Memory>, Raw),
}

#[derive(Default)]
pub struct Job {
    pub(super) commands: Vec<Command>,
    held: Vec<Arc<dyn Any + Send + Sync>>,
}

/// What a finished job cost.
pub struct Report {
    /// From submission to completion, less the time of its own commands.
    pub waited: Duration,
    /// Which of the scheduler's queues ran it.
    pub lane: usize,
    pub timings: Vec<Timing>,
}

pub struct Timing {
    pub name: &'static str,
    pub is_kernel: bool,
    pub start: Instant,
    pub duration: Duration,
}

impl Job {
    pub(super) fn map(mapping: Arc<Mapping>) -> Self {
        Self { commands: vec![Command::Map(mapping)], held: Vec::new() }
    }

    pub(super) fn unmap(memory: Arc<Memory>, address: Raw) -> Self {
        Self { commands: vec![Command::Unmap(memory, address)], held: Vec::new() }
    }

    fn hold(&mut self, buffer: &Arc<impl Holds<DeviceBuffer>>) -> Raw {
        self.held.push(buffer.clone());
        Raw(buffer.held().raw())
    }

    pub fn buffer(&mut self, buffer: &Arc<impl Holds<DeviceBuffer>>) -> Arg {
        Arg::Buffer(self.hold(buffer))
    }

    /// Copies `range` of the host's memory to `offset` in the buffer.
    ///
    /// # Safety
    /// Nothing writes to that range until the job is dropped.
    pub unsafe fn upload(
        &mut self,
        host: &Arc<impl Holds<Bytes>>,
        range: Range<usize>,
        buffer: &Arc<impl Holds<DeviceBuffer>>,
        offset: usize,
    ) {
        self.transfer(true, host, range, buffer, offset);
    }

    /// Fills `range` of the host's memory from `offset` in the buffer.
    ///
    /// # Safety
    /// Nothing else reads or writes that range until the job is dropped.
    pub unsafe fn download(
        &mut self,
        host: &Arc<impl Holds<Bytes>>,
        range: Range<usize>,
        buffer: &Arc<impl Holds<DeviceBuffer>>,
        offset: usize,
    ) {
        self.transfer(false, host, range, buffer, offset);
    }

    fn transfer(
        &mut self,
        upload: bool,
        host: &Arc<impl Holds<Bytes>>,
        range: Range<usize>,
        buffer: &Arc<impl Holds<DeviceBuffer>>,
        offset: usize,
    ) {
        if !range.is_empty() {
            self.held.push(host.clone());
            let (host, buffer) = (Raw(host.held().pointer(&range).cast()), self.hold(buffer));
            self.commands.push(Command::Transfer {
                upload,
                host,
                buffer,
                range: offset..offset + range.len(),
            });
        }
    }

    pub fn copy(
        &mut self,
        from: &Arc<impl Holds<DeviceBuffer>>,
        to: &Arc<impl Holds<DeviceBuffer>>,
        len: usize,
    ) {
        let (from, to) = (self.hold(from), self.hold(to));
        self.commands.push(Command::Copy { from, to, len });
    }

    /// Runs at least `items` items for each of `rows`, in groups of up to `group` along the first axis.
    pub fn launch(&mut self, kernel: &Kernel, args: Vec<Arg>, [items, rows]: [usize; 2], group: usize) {
        let group = group.min(kernel.max_group);
        if items * rows > 0 {
            self.launch_exactly(kernel, args, [items.next_multiple_of(group), rows, 1], Some([group, 1, 1]));
        }
    }

    pub fn launch_exactly(
        &mut self,
        kernel: &Kernel,
        args: Vec<Arg>,
        global: [usize; 3],
        local: Option<[usize; 3]>,
    ) {
        self.commands.push(Command::Launch { kernel: kernel.clone(), args, global, local, turns: None });
    }

    /// Has the last launch take an imported buffer from its exporter, and give it back.
    pub fn take_turns(&mut self, loan: &super::Loan) {
        if let Some(Command::Launch { turns, .. }) = self.commands.last_mut() {
            *turns = Some(loan.memory.turns());
        }
    }
}

/// The scheduler's kernel objects, by program and name.
pub(super) type KernelObjects = HashMap<(Raw, Arc<str>), cl::Kernel>;

impl Command {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Transfer { upload: true, .. } => "upload",
            Self::Transfer { upload: false, .. } => "download",
            Self::Copy { .. } => "copy",
            Self::Launch { kernel, .. } => kernel.label,
            Self::Map(_) => "map",
            Self::Unmap(..) => "unmap",
        }
    }

    /// # Safety
    /// The command's job is not dropped before the event has completed.
    pub(super) unsafe fn enqueue(&self, queue: &Queue, kernels: &mut KernelObjects) -> Result<Event> {
        let (queue, later) = (queue.raw(), CL_NON_BLOCKING);
        // SAFETY: the job holds every buffer and all host memory that its commands name, the driver
        // checks ranges within buffers, and the new event's reference is ours.
        unsafe {
            match self {
                Self::Transfer { upload: true, host, buffer, range } => {
                    enqueue_write_buffer(queue, buffer.0, later, range.start, range.len(), host.0, 0, null())
                }
                Self::Transfer { upload: false, host, buffer, range } => {
                    enqueue_read_buffer(queue, buffer.0, later, range.start, range.len(), host.0, 0, null())
                }
                Self::Copy { from, to, len } => {
                    enqueue_copy_buffer(queue, from.0, to.0, 0, 0, *len, 0, null())
                }
                Self::Launch { kernel, args, global, local, turns } => {
                    let object = match kernels.entry((Raw(kernel.program.raw()), kernel.name.clone())) {
                        Entry::Occupied(entry) => entry.get().raw(),
                        Entry::Vacant(entry) => {
                            entry.insert(cl::Kernel::create(&kernel.program, &kernel.name)?).raw()
                        }
                    };
                    let set = (0..).zip(args).try_for_each(|(index, arg)| match arg {
                        Arg::Buffer(Raw(raw)) => cl3::kernel::set_kernel_arg(
                            object,
                            index,
                            size_of_val(raw),
                            (&raw const *raw).cast(),
                        ),
                        Arg::Uint(value) => {
                            cl3::kernel::set_kernel_arg(object, index, 4, (&raw const *value).cast())
                        }
                    });
                    let local = local.as_ref().map_or(null(), |local| local.as_ptr());
                    let turn = |at: usize| turns.map_or(Ok(()), |turns| turns[at].enqueue(queue));
                    set.and_then(|()| turn(0))
                        .and_then(|()| {
                            enqueue_nd_range_kernel(
                                queue,
                                object,
                                3,
                                null(),
                                global.as_ptr(),
                                local,
                                0,
                                null(),
                            )
                        })
                        // The event must be kept. A queue that refuses this refuses the job's next command too.
                        .inspect(|_| _ = turn(1))
                }
                Self::Map(mapping) => {
                    let (mut address, access) = (null_mut(), CL_MAP_READ | CL_MAP_WRITE);
                    enqueue_map_buffer(
                        queue,
                        mapping.memory.raw(),
                        later,
                        access,
                        0,
                        mapping.len,
                        &mut address,
                        0,
                        null(),
                    )
                    .inspect(|_| _ = mapping.address.set(Raw(address)))
                }
                Self::Unmap(memory, address) => {
                    enqueue_unmap_mem_object(queue, memory.raw(), address.0, 0, null())
                }
            }
            .map(|event| Event::new(event))
            .explain(self.verb())
        }
    }

    pub(super) fn verb(&self) -> &'static str {
        if matches!(self, Self::Launch { .. }) { "run a kernel" } else { self.name() }
    }
}
