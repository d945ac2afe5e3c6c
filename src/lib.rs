//! Turns images and video into batched, augmented tensors, on the CPU or on any OpenCL GPU.
//!
//! Describe a pipeline with a [`Spec`], from a file or in code, and take batches from the
//! [`Pipeline`], as a stream on any executor or as a blocking iterator.
//!
//! | To | Start at |
//! | --- | --- |
//! | [Train](#training) on a dataset | [`Source::folder`], [`op`], [`Checkpoint`] |
//! | [Serve](#serving) a model in batches | [`Source::push`], [`Pipeline::serve`], [`Sender::request`] |
//! | [Ingest](#ingestion) files, messages or cameras | [`Source::watch`], [`Source::nats`], [`Source::kafka`], [`Source::stream`], [`Sink`] |
//! | Add your own source, sink or operator | [`IndexedSource`], [`LiveSource`], [`BatchSink`], [`CustomOperator`], [`op::kernel`] |
//!
//! # Training
//!
//! [`Spec::shard`] divides an epoch among processes. [`Pipeline::checkpoint`] and [`Spec::resume`] continue a run,
//! and a [`Handle`] changes parameters during one.
//!
//! ```no_run
//! use feedmill::{DType, Format, Pipeline, Source, Spec, f16, op};
//!
//! # async fn train() -> feedmill::Result<()> {
//! let spec = Spec::new(Source::folder("photos").shuffle(true), 256)
//!     .op(op::random_resized_crop([224, 224]).scale([0.2, 1.0]))
//!     .op(op::horizontal_flip(0.5))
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
//!
//! # Serving
//!
//! Each request handler holds a clone of a [`Service`]. The samples of concurrent callers are processed in one batch,
//! your model runs on that, and each caller gets the result of its own row.
//!
//! ```no_run
//! use feedmill::{Batch, DType, Format, Pipeline, Sample, Source, Spec, op};
//!
//! # fn detect(_: &feedmill::Tensor) -> feedmill::Result<Vec<[f32; 4]>> { Ok(Vec::new()) }
//! # async fn serve(jpeg: Vec<u8>) -> feedmill::Result<()> {
//! let spec = Spec::new(Source::push(), 32).op(op::letterbox(640)).output("image", Format::new(DType::F32));
//! let service = Pipeline::start(spec).await?.serve(|batch: &Batch| detect(batch.tensor("image")?))?;
//!
//! let reply = service.call(Sample::encoded(jpeg)).await?;
//! println!("{:?} in the upload", reply.geometry().to_source(*reply.value()));
//! # Ok(())
//! # }
//! ```
//!
//! # Ingestion
//!
//! A live source delivers samples as they arrive. [`Pipeline::run`] stores them in a [`Sink`]. To store them
//! yourself, call [`Batch::acknowledge`] afterwards: until then, a batch's files or messages stay in the source.
//!
//! ```no_run
//! use feedmill::{DType, Format, Pipeline, Source, Spec, op};
//!
//! # async fn ingest(store: impl Fn(&feedmill::Batch)) -> feedmill::Result<()> {
//! let source = Source::watch("inbox").move_to("done");
//! let spec = Spec::new(source, 64).op(op::resize([256, 256])).output("image", Format::new(DType::U8));
//! let mut pipeline = Pipeline::start(spec).await?;
//! while let Some(batch) = pipeline.try_next().await? {
//!     store(&batch);
//!     batch.acknowledge().await?;
//! }
//! # Ok(())
//! # }
//! ```

mod base;
#[cfg(feature = "cli")]
#[doc(hidden)]
#[allow(missing_debug_implementations, reason = "public only for the binary and the Python package")]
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
#[allow(missing_debug_implementations, reason = "public only for the benchmarks")]
mod runtime;
mod sink;
mod source;
mod spec;
mod stages;
mod steps;
mod store;
mod tensor;
mod tree;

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
pub use base::source_map::Geometry;
pub use base::text::printable;
pub use codec::YuvMatrix;
pub use control::When;
pub use data::boxes::BoxFormat;
pub use data::checkpoint::Checkpoint;
pub use data::field::Mixing;
pub use data::position::Position;
pub use device::cuda::add_cuda_capture_stream;
pub use device::{
    BackendKind, Device, DeviceChoice, DeviceInfo, DeviceKind, KernelInfo, Priority, Realtime, WarmProgress,
    devices, driver_advice,
};
#[cfg(unix)]
pub use device::{FrameMemory, MemoryKind};
pub use half::{bf16, f16};
pub use ndarray;
pub use ops::{OperatorInfo, ParameterInfo, operators};
pub use pipeline::{
    Batches, Benchmark, Call, CallBatch, Calls, Decoded, DeviceStatistics, Handle, MemoryStatistics,
    Pipeline, Reply, Service, SinkStatistics, StageStatistics, Statistics, Summary, TensorInfo, Times,
};
pub use plan::custom::{CustomOperator, Operand, OperandMut, Scalars};
pub use serde_json;
pub use sink::{BatchSink, SinkWriter};
pub use source::live::{Inbox, LiveSource, PixelFormat, Refused, Regions, Sample, Sender};
pub use source::{
    IndexedSample, IndexedSource, IterableSource, LabelsOn, LastBatch, Pair, SampleIterator, SampleObject,
};
pub use spec::{
    AfterAcknowledge, Alpha, ClipPlacement, Colour, Decode, EmptyImage, Hdr, Masks, Memory, OnError, Op,
    Output, Param, PixelAspect, ShortVideo, Sink, Source, Spec, WhenFull, op,
};
pub use steps::Interpolation;
pub use tensor::{AckOutcome, Batch, Destination, Failure, Receipt, Tensor};
