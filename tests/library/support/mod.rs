//! What the tests share: inputs, a watchdog, and plain copies of batches.

mod cuda;
mod formula;
mod images;
mod jpegs;
mod opencl;
mod own;
mod source;

use std::path::Path;
use std::time::{Duration, Instant};

#[cfg(target_os = "linux")]
pub use cuda::*;
use feedmill::{
    Batch, DType, DeviceChoice, Error, ErrorKind, Format, Layout, Op, Pipeline, Source, Spec, Statistics,
};
pub use formula::*;
pub use images::*;
pub use jpegs::*;
pub use opencl::*;
pub use own::*;
pub use source::*;

pub const OPENCL: DeviceChoice = DeviceChoice::OpenCl(0);
pub const DEVICES: [DeviceChoice; 2] = [DeviceChoice::Cpu, OPENCL];

/// Only a hang takes this long.
const WATCHDOG: Duration = Duration::from_secs(90);

/// Runs a future to its end. The deadline is looked at first, so a lost wake-up fails too.
#[track_caller]
pub fn wait<T>(future: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let outcome = runtime.block_on(async {
        tokio::select! {
            biased;
            () = tokio::time::sleep(WATCHDOG) => None,
            value = future => Some(value),
        }
    });
    outcome.expect("the call hangs")
}

/// Waits for something that other threads bring about.
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < WATCHDOG, "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Pixels as they are in a picture.
pub fn raw() -> Format {
    Format::new(DType::U8).layout(Layout::Nhwc)
}

/// No operators, raw pixels, on the CPU.
pub fn plain(source: Source, batch_size: usize) -> Spec {
    Spec::new(source, batch_size).device(DeviceChoice::Cpu).output("image", raw())
}

/// The usual augmentation, at a small size.
pub fn training(source: Source, batch_size: usize) -> Spec {
    plain(source, batch_size).op(Op::random_resized_crop([24, 20])).op(Op::horizontal_flip(0.5))
}

#[track_caller]
pub fn start(spec: Spec) -> Pipeline {
    wait(Pipeline::start(spec)).unwrap()
}

#[track_caller]
pub fn next(pipeline: &mut Pipeline) -> Batch {
    wait(pipeline.try_next()).unwrap().expect("another batch")
}

#[track_caller]
pub fn first(spec: Spec) -> Batch {
    next(&mut start(spec))
}

/// Waits until the last stage has finished this many batches.
#[track_caller]
pub fn until_finished(pipeline: &Pipeline, batches: u64) {
    until("the batches were finished", || pipeline.statistics().stages[3].batches >= batches);
}

pub fn values<T: feedmill::Element>(batch: &Batch, name: &str) -> Vec<T> {
    batch.tensor(name).unwrap().to_host().unwrap().as_slice().unwrap().to_vec()
}

/// A batch that holds none of its pipeline's memory.
#[derive(Clone, PartialEq)]
pub struct Seen {
    pub place: (u64, u64),
    pub keys: Vec<String>,
    pub labels: Vec<i64>,
    pub valid: Vec<bool>,
    pub failures: Vec<feedmill::Failure>,
    /// The shape and bytes of every tensor, the outputs first.
    pub tensors: Vec<(Vec<usize>, Vec<u8>)>,
}

impl Seen {
    pub fn new(batch: &Batch) -> Self {
        let copy = |tensor: &feedmill::Tensor| {
            (tensor.shape().to_vec(), tensor.to_host().unwrap().as_bytes().unwrap().to_vec())
        };
        Self {
            place: (batch.epoch(), batch.index()),
            keys: batch.keys().into_iter().map(String::from).collect(),
            labels: values(batch, "label"),
            valid: values(batch, "valid"),
            failures: batch.failures().to_vec(),
            tensors: batch.tensors().map(|(_, tensor)| copy(tensor)).collect(),
        }
    }

    pub fn image(&self) -> &[u8] {
        &self.tensors[0].1
    }
}

/// The batches up to the end of the stream, and the error that ended it.
#[track_caller]
pub fn drain(pipeline: &mut Pipeline) -> (Vec<Seen>, Option<Error>) {
    let mut seen = Vec::new();
    loop {
        match wait(pipeline.try_next()) {
            Ok(Some(batch)) => seen.push(Seen::new(&batch)),
            end => return (seen, end.err()),
        }
    }
}

#[track_caller]
pub fn take(pipeline: &mut Pipeline, count: usize) -> Vec<Seen> {
    (0..count).map(|_| Seen::new(&next(pipeline))).collect()
}

#[track_caller]
pub fn rest(pipeline: &mut Pipeline) -> Vec<Seen> {
    let (seen, error) = drain(pipeline);
    assert_eq!(error, None);
    seen
}

#[track_caller]
pub fn run(spec: Spec) -> Vec<Seen> {
    run_with_statistics(spec).0
}

#[track_caller]
pub fn run_with_statistics(spec: Spec) -> (Vec<Seen>, Statistics) {
    let mut pipeline = start(spec);
    let (seen, error) = drain(&mut pipeline);
    assert_eq!(error, None);
    let statistics = pipeline.statistics();
    wait(pipeline.shutdown()).unwrap();
    (seen, statistics)
}

/// The error that starting or running ends in.
#[track_caller]
pub fn failure(spec: Spec) -> Error {
    wait(Pipeline::start(spec)).map_or_else(Some, |mut pipeline| drain(&mut pipeline).1).expect("an error")
}

/// The labels of the valid rows, in order.
pub fn labels(batches: &[Seen]) -> Vec<i64> {
    let rows = batches.iter().flat_map(|batch| batch.labels.iter().zip(&batch.valid));
    rows.filter(|row| *row.1).map(|row| *row.0).collect()
}

pub fn keys(batches: &[Seen]) -> Vec<&str> {
    batches.iter().flat_map(|batch| &batch.keys).map(String::as_str).collect()
}

#[track_caller]
pub fn assert_error(error: &Error, kind: ErrorKind, parts: &[&str]) {
    let text = error.to_string();
    assert!(
        error.kind() == kind && parts.iter().all(|part| text.contains(part)),
        "expected {kind:?} with {parts:?}, got {error:?}"
    );
}

/// Reports the first difference, where `assert_eq` would print everything.
#[track_caller]
pub fn assert_same<T: PartialEq>(found: &[T], expected: &[T], case: impl std::fmt::Debug) {
    assert_eq!(found.len(), expected.len(), "length of {case:?}");
    assert_eq!(found.iter().zip(expected).position(|(a, b)| a != b), None, "first difference in {case:?}");
}

pub fn write(path: &Path, bytes: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, bytes).unwrap();
}

/// A folder in which the n-th name holds `tile(n)`.
pub fn folder(names: &[&str]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    names.iter().enumerate().for_each(|(seed, name)| write(&folder.path().join(name), tile(seed)));
    folder
}
