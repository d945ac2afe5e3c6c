//! The back end that runs in CUDA's primary context, and the outputs that either back end leaves for CUDA.
//!
//! OpenCL and CUDA take turns on a card, so a model stands still while OpenCL's kernels run. Within the model's own
//! context, the two share the card. The kernels are the same: NVIDIA's OpenCL compiler turns them into PTX.

mod caller;
mod capture;
mod card;
mod check;
mod driver;
mod memory;
pub mod nvdec;
mod outputs;
mod program;
mod ptx;
mod queue;
mod returns;

use std::fs::File;
use std::sync::{Arc, OnceLock};

pub use caller::CallersMemory;
pub use capture::add_cuda_capture_stream;
use card::Card;
pub use card::uuids;
pub use check::check;
use memory::{ImportedMemory, MemoryPool, PinnedMemory};
pub use outputs::{CudaAllocator, CudaMapping, CudaSharing};
use program::CudaProgram;
use queue::CudaQueue;
pub use returns::CudaTensorBuffer;

use super::backend::{Allocation, Backend, BackendKind, DeviceFault, Program, Queue, RawHandle};
use super::programs::ProgramSource;
use super::{DeviceInfo, MemoryKind};
use crate::base::error::Result;

/// Streams, memory and modules of our own, in a card's primary context.
pub struct CudaBackend {
    card: Arc<Card>,
    pool: Arc<MemoryPool>,
    info: DeviceInfo,
    /// An OpenCL context, which takes much of the card's memory, and so is created only once there is something
    /// to compile.
    compiler: OnceLock<Result<Box<dyn Backend>, DeviceFault>>,
}

impl CudaBackend {
    pub fn open(info: &DeviceInfo) -> Result<Self> {
        let card = Card::of(info)?;
        Ok(Self { pool: MemoryPool::new(&card)?, card, info: info.clone(), compiler: OnceLock::new() })
    }
}

impl Backend for CudaBackend {
    fn kind(&self) -> BackendKind {
        BackendKind::Cuda
    }

    fn context(&self) -> RawHandle {
        RawHandle(std::ptr::without_provenance_mut(self.card.context))
    }

    fn is_beyond_recovery(&self) -> bool {
        self.pool.is_context_poisoned()
    }

    fn allocate(&self, len: usize) -> Result<Box<dyn Allocation>, DeviceFault> {
        Ok(Box::new(self.pool.allocate(len, &[])?))
    }

    fn allocate_constant(&self, bytes: &[u8]) -> Result<Box<dyn Allocation>, DeviceFault> {
        Ok(Box::new(self.pool.allocate(bytes.len(), bytes)?))
    }

    fn pin(&self, len: usize) -> Result<Box<dyn Allocation>, DeviceFault> {
        Ok(Box::new(PinnedMemory::new(&self.card, len)?))
    }

    fn import(&self, file: &File, kind: MemoryKind, len: usize) -> Result<Box<dyn Allocation>, DeviceFault> {
        match kind {
            MemoryKind::Opaque => Ok(Box::new(ImportedMemory::new(&self.card, file, len)?)),
            _ => Err(DeviceFault::Unsupported("CUDA imports only opaque descriptors".into())),
        }
    }

    fn takes_spirv(&self) -> bool {
        false
    }

    fn compile(&self, source: &ProgramSource) -> Result<Box<dyn Program>, DeviceFault> {
        let compiler = self.compiler.get_or_init(|| self.info.adapter.open(&self.info));
        let program = compiler.as_ref().map_err(Clone::clone)?.compile(source)?;
        let ptx = program.binary().ok_or_else(|| DeviceFault::Unsupported("OpenCL gives no PTX".into()))?;
        Ok(Box::new(CudaProgram::load(&self.card, &ptx, program.describe()?)?))
    }

    fn load(&self, _: &ProgramSource, binary: &[u8]) -> Result<Box<dyn Program>, DeviceFault> {
        Ok(Box::new(CudaProgram::load(&self.card, binary, Vec::new())?))
    }

    fn queues(&self, most: usize) -> Result<Vec<Box<dyn Queue>>, DeviceFault> {
        (0..most).map(|_| Ok(Box::new(CudaQueue::new(&self.card)?) as Box<dyn Queue>)).collect()
    }
}
