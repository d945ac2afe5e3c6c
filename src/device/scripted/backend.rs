//! The scripted device's side of the back-end traits.

use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::{BufferRecord, CommandKind, DeviceLedger, InjectedFault, Script};
use crate::device::backend::{
    Adapter, Allocation, Backend, BackendKind, Completion, DeviceFault, Function, Program, Queue, RawHandle,
};
use crate::device::job::{Arg, DeviceCommand};
use crate::device::programs::ProgramSource;
use crate::device::{DeviceInfo, KernelInfo, MemoryKind};

impl Adapter for Script {
    fn handle(&self) -> RawHandle {
        RawHandle(Arc::as_ptr(&self.0).cast_mut().cast())
    }

    fn open(&self, _: &DeviceInfo) -> Result<Box<dyn Backend>, DeviceFault> {
        self.update(|ledger| ledger.contexts += 1);
        Ok(Box::new(ScriptedBackend(self.clone())))
    }
}

/// A context on a scripted device.
struct ScriptedBackend(Script);

impl Script {
    fn buffer(&self, host_bytes: usize, is_constant: bool) -> Result<Box<dyn Allocation>, DeviceFault> {
        let handle = self.update(|ledger| {
            if !is_constant {
                ledger.allocating_threads.push(std::thread::current().name().unwrap_or_default().into());
            }
            ledger.last_handle += 1;
            let record = BufferRecord { host: vec![0; host_bytes.div_ceil(8)], is_constant, jobs: 0 };
            ledger.buffers.insert(ledger.last_handle, record);
            ledger.last_handle
        });
        Ok(Box::new(ScriptedBuffer { script: self.clone(), handle }))
    }
}

impl Backend for ScriptedBackend {
    fn kind(&self) -> BackendKind {
        BackendKind::OpenCl
    }

    fn context(&self) -> RawHandle {
        RawHandle(std::ptr::from_ref(self).cast_mut().cast())
    }

    fn allocate(&self, _: usize) -> Result<Box<dyn Allocation>, DeviceFault> {
        self.0.buffer(0, false)
    }

    fn allocate_constant(&self, _: &[u8]) -> Result<Box<dyn Allocation>, DeviceFault> {
        self.0.buffer(0, true)
    }

    fn pin(&self, len: usize) -> Result<Box<dyn Allocation>, DeviceFault> {
        self.0.buffer(len, false)
    }

    fn import(&self, _: &File, _: MemoryKind, _: usize) -> Result<Box<dyn Allocation>, DeviceFault> {
        self.0.buffer(0, true)
    }

    fn takes_spirv(&self) -> bool {
        false
    }

    fn compile(&self, _: &ProgramSource) -> Result<Box<dyn Program>, DeviceFault> {
        Ok(Box::new(EmptyProgram))
    }

    fn load(&self, source: &ProgramSource, _: &[u8]) -> Result<Box<dyn Program>, DeviceFault> {
        self.compile(source)
    }

    fn queues(&self, most: usize) -> Result<Vec<Box<dyn Queue>>, DeviceFault> {
        let queue = |_| {
            Box::new(ScriptedQueue { script: self.0.clone(), buffers: BTreeSet::new(), injected: None }) as _
        };
        Ok((0..most).map(queue).collect())
    }
}

/// A buffer that is listed in the ledger for as long as it lives.
struct ScriptedBuffer {
    script: Script,
    handle: usize,
}

impl Allocation for ScriptedBuffer {
    fn handle(&self) -> RawHandle {
        RawHandle(std::ptr::without_provenance_mut(self.handle))
    }

    fn sub_buffer(&self, _: Range<usize>) -> Result<Box<dyn Allocation>, DeviceFault> {
        Err(DeviceFault::Unsupported("the scripted device has no sub-buffers".into()))
    }
}

impl Drop for ScriptedBuffer {
    fn drop(&mut self) {
        self.script.update(|ledger| {
            if ledger.buffers.remove(&self.handle).is_some_and(|buffer| buffer.jobs > 0) {
                ledger.violations.push(format!("buffer {} was freed while a job had it", self.handle));
            }
        });
    }
}

/// Has every kernel that is asked for, and none of them does anything.
struct EmptyProgram;

impl Program for EmptyProgram {
    fn binary(&self) -> Option<Vec<u8>> {
        None
    }

    fn describe(&self) -> Result<Vec<KernelInfo>, DeviceFault> {
        Ok(Vec::new())
    }

    fn function(&self, _: &str) -> Result<Box<dyn Function>, DeviceFault> {
        Ok(Box::new(Self))
    }

    fn takes_32_bit_values(&self, _: &str, _: &[usize]) -> Result<bool, DeviceFault> {
        Ok(true)
    }
}

impl Function for EmptyProgram {
    fn handle(&self) -> RawHandle {
        RawHandle::NULL
    }

    fn max_group(&self) -> Result<usize, DeviceFault> {
        Ok(256)
    }

    fn has_local_variables(&self) -> Result<bool, DeviceFault> {
        Ok(false)
    }
}

/// A queue that checks each job's buffers, and ends the job as the script says.
struct ScriptedQueue {
    script: Script,
    /// The handles of the buffers that the current job names.
    buffers: BTreeSet<usize>,
    /// What goes wrong with the current job.
    injected: Option<InjectedFault>,
}

impl DeviceLedger {
    /// The handles of the buffers that a command names, with the pinned one that a transfer's address lies in.
    fn buffers_of(&self, command: &DeviceCommand) -> Vec<usize> {
        match command {
            DeviceCommand::Upload(transfer) | DeviceCommand::Download(transfer) => {
                let address = transfer.host.0.cast_const().cast();
                let pinned =
                    self.buffers.iter().find(|(_, buffer)| buffer.host.as_ptr_range().contains(&address));
                [transfer.buffer.0.addr()].into_iter().chain(pinned.map(|(&handle, _)| handle)).collect()
            }
            DeviceCommand::Copy { from, to, .. } => vec![from.0.addr(), to.0.addr()],
            DeviceCommand::Launch(launch) => {
                let buffer =
                    |arg: &Arg| if let Arg::Buffer(buffer) = arg { Some(buffer.0.addr()) } else { None };
                launch.args.iter().filter_map(buffer).filter(|&handle| handle != 0).collect()
            }
            DeviceCommand::Map(mapping) => vec![mapping.memory.handle().0.addr()],
            DeviceCommand::Unmap { memory, .. } => vec![memory.handle().0.addr()],
        }
    }

    /// The planned fault, if this job is the one that it befalls.
    fn injected_fault_for(&mut self, commands: &[DeviceCommand]) -> Option<InjectedFault> {
        let (injected, kind, spared) = self.planned?;
        commands.iter().find(|command| CommandKind::of(command) == kind)?;
        self.planned = spared.checked_sub(1).map(|spared| (injected, kind, spared));
        self.has_happened = self.planned.is_none();
        self.has_happened.then_some(injected)
    }
}

impl Queue for ScriptedQueue {
    unsafe fn submit(&mut self, commands: &[DeviceCommand]) {
        self.script.update(|ledger| {
            self.buffers = commands.iter().flat_map(|command| ledger.buffers_of(command)).collect();
            for handle in &self.buffers {
                let Some(buffer) = ledger.buffers.get_mut(handle) else {
                    ledger.violations.push(format!("buffer {handle} was used after it was freed"));
                    continue;
                };
                if buffer.jobs > 0 && !buffer.is_constant {
                    ledger.violations.push(format!("buffer {handle} was reused while a job had it"));
                }
                buffer.jobs += 1;
            }
            for command in commands {
                if let DeviceCommand::Map(mapping) = command
                    && let Some(buffer) = ledger.buffers.get_mut(&mapping.memory.handle().0.addr())
                {
                    _ = mapping.address.set(RawHandle(buffer.host.as_mut_ptr().cast()));
                }
            }
            self.injected = ledger.injected_fault_for(commands);
        });
    }

    fn poll(&mut self, commands: &[DeviceCommand]) -> Option<Completion> {
        let completion = match self.injected {
            Some(InjectedFault::Stall) if !self.script.ledger().is_resumed => return None,
            Some(InjectedFault::Lose) => {
                return Some(Completion::Unknown(DeviceFault::Lost("a job was lost".into())));
            }
            Some(InjectedFault::Fail) => Completion::Failed(DeviceFault::Lost("a job has failed".into())),
            Some(InjectedFault::RunOutOfMemory) => {
                Completion::Failed(DeviceFault::OutOfMemory("the device is full".into()))
            }
            Some(InjectedFault::Stall) | None => {
                Completion::Done(vec![Duration::ZERO..Duration::ZERO; commands.len()])
            }
        };
        self.script.update(|ledger| {
            for handle in &self.buffers {
                if let Some(buffer) = ledger.buffers.get_mut(handle) {
                    buffer.jobs -= 1;
                }
            }
        });
        Some(completion)
    }
}
