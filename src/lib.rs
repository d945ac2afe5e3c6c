//! Turns images and video into batched, augmented tensors, on the CPU or on any OpenCL GPU.
//!
//! Describe a pipeline with a [`Spec`], from a file or in code, and take batches from the
//! [`Pipeline`], as a stream on any executor or as a blocking iterator.
//!
//! ```no_run
//! use feedmill::{DType, Format, Op, Pipeline, Source, Spec, f16};
//!
//! # async fn train() -> feedmill::Result<()> {
//! let spec = Spec::new(Source::folder("photos").shuffle(true), 256)
//!     .op(Op::random_resized_crop([224, 224]))
//!     .op(Op::horizontal_flip(0.5))
//!     .output("image", Format::new(DType::F16).normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]));
//!
//! let mut pipeline = Pipeline::start(spec).await?;
//! while let Some(batch) = pipeline.try_next().await? {
//!     let images = batch.tensor("image")?.view::<f16>()?;
//!     println!("{:?} from {:?}", images.shape(), batch.keys());
//! }
//! pipeline.shutdown().await
//! # }
//! ```

mod base;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod codec;
mod control;
mod data;
mod device;
mod exec;
mod memory;
mod ops;
mod pipeline;
mod plan;
mod runtime;
mod source;
mod spec;
mod stages;
mod tensor;

/// What `benches/runtime.rs` measures.
#[doc(hidden)]
pub mod benchmarking {
    pub use crate::runtime::{queue, stage};
}

/// What the fuzzers in `fuzz/` call.
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::source::archive::{fuzz_tar as tar, fuzz_tfrecord as tfrecord};
    pub use crate::source::coco::fuzz as coco;
}

pub use base::element::Element;
pub use base::error::{Error, ErrorKind, Result};
pub use base::format::{Channels, DType, Format, Layout};
pub use base::text::printable;
pub use codec::YuvMatrix;
pub use control::When;
pub use data::checkpoint::Checkpoint;
pub use data::position::Position;
pub use device::{
    Device, DeviceChoice, DeviceInfo, DeviceKind, KernelInfo, Priority, Realtime, WarmProgress, devices,
    driver_advice,
};
#[cfg(unix)]
pub use device::{FrameMemory, MemoryKind};
pub use half::{bf16, f16};
pub use ndarray;
pub use ops::{OperatorInfo, ParameterInfo, operators};
pub use pipeline::{
    Batches, Decoded, DeviceStatistics, Handle, MemoryStatistics, Pipeline, StageStatistics, Statistics,
    Summary, TensorInfo, Times,
};
pub use plan::Interpolation;
pub use plan::custom::{CustomOperator, Operand, OperandMut, Scalars};
pub use source::live::{PixelFormat, Refused, Sample, Sender};
pub use source::{IndexedSource, LastBatch};
pub use spec::{Decode, Memory, OnError, Op, Output, Param, Source, Spec};
pub use tensor::{Batch, Destination, Failure, Tensor};
