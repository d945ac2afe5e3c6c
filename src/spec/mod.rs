//! The description of a pipeline, and its checks.
//!
//! Files, the builder and overrides all write one tree of values, and one pass checks it.

mod call;
mod change;
mod config;
mod graph;
pub mod op;
mod output;
mod parameter;
mod parts;
mod setters;
mod sink;
mod sink_builder;
mod source;
mod source_builder;
mod user;
mod variables;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use config::{Config, DeadLetterConfig};
pub use output::{LabelConfig, Masks, OutputConfig, OutputContent};
pub use parts::{Op, Output, Param};
use serde_json::{Value, json};
pub use setters::{
    AfterAcknowledge, Alpha, ClipPlacement, Colour, EmptyImage, Hdr, PixelAspect, ShortVideo, WhenFull,
};
pub use sink::{FileKind, FolderConfig, SinkConfig, SinkTarget};
pub use sink_builder::Sink;
pub use source_builder::Source;

use crate::base::error::{Result, error};
use crate::base::format::{Keyword, keywords};
use crate::data::checkpoint::Checkpoint;
use crate::device::{Device, DeviceChoice, Realtime};
use crate::plan::custom::CustomOperator;
use crate::source::LastBatch;
use crate::source::parse::AttachedObjects;
use crate::source::parse::declared::secret_keys;
use crate::tree::{Origin, Syntax, TreeNode, child, secrets};

keywords! {
    /// What becomes of a sample that cannot be used.
    OnError {
        /// Every earlier batch is delivered, then an error that names the sample.
        Fail = "fail",
        /// Its row is left out.
        Skip = "skip",
        /// Its row copies the nearest earlier good one, and is not `valid`.
        Replace = "replace",
    }
}

keywords! {
    /// Where JPEGs are decoded in a pipeline on a device. The bytes are the same either way.
    Decode {
        /// On the CPU while that keeps the consumer fed with ease, and otherwise on the device.
        Auto = "auto",
        /// On the CPU.
        Cpu = "cpu",
        /// On the device, but for files that it cannot take.
        Device = "device",
    }
}

keywords! {
    /// What a pipeline does when its device fails.
    OnDeviceFault {
        /// It makes its batches again on a fresh context, up to `limits.device_retries` times in a row.
        Retry = "retry",
        /// It retries as with `Retry`, and then goes on with the CPU.
        Cpu = "cpu",
        /// It ends with the error.
        Fail = "fail",
    }
}

keywords! {
    /// Where a tensor is.
    Memory {
        /// In the host's memory.
        Host = "host",
        /// In an OpenCL buffer. A pipeline on the CPU path gives host memory instead.
        Device = "device",
    }
}

/// The description of a pipeline, from a file or built in code.
///
/// Setters never fail: [`Spec::check`] and starting the pipeline report what is wrong.
#[derive(Clone)]
#[must_use]
pub struct Spec {
    tree: Value,
    /// The text that the tree was parsed from, so that errors can show its lines.
    origin: Option<Arc<Origin>>,
    /// What paths in the tree are relative to.
    base: PathBuf,
    /// Replaces the source's `path`. It is kept outside the tree, because it need not be UTF-8.
    input: Option<PathBuf>,
    /// Replaces the sink's `path`. Without a `[sink]` it stands for one file for each batch.
    out: Option<PathBuf>,
    default_dead_letter: Option<PathBuf>,
    /// The parts of the source that a tree of values cannot hold.
    attached: AttachedObjects,
    /// The user's Rust operators, by name.
    operators: HashMap<String, Arc<dyn CustomOperator>>,
    /// A device that the program has opened itself.
    user_device: Option<Device>,
    endless: bool,
    for_cuda: bool,
    checkpoint: Option<Checkpoint>,
}

impl std::fmt::Debug for Spec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let tree =
            self.origin.as_ref().map_or(self.tree.clone(), |origin| origin.with_variables(&[], &self.tree));
        write!(f, "Spec({})", secrets::shown(&[], &tree, secret_keys))
    }
}

impl Spec {
    /// A pipeline with no operators and no outputs yet.
    pub fn new(source: Source, batch_size: usize) -> Self {
        Self::with_tree(json!({ "version": 1 })).source(source).batch_size(batch_size)
    }

    fn with_tree(tree: Value) -> Self {
        Self {
            tree,
            origin: None,
            base: PathBuf::new(),
            input: None,
            out: None,
            default_dead_letter: None,
            attached: AttachedObjects::default(),
            operators: HashMap::new(),
            user_device: None,
            endless: false,
            for_cuda: false,
            checkpoint: None,
        }
    }

    fn root(&self) -> TreeNode<'_> {
        TreeNode::root(&self.tree, self.origin.as_deref()).hiding(secret_keys)
    }

    /// Reads a pipeline file: JSON if its name ends in `.json`, and TOML otherwise. `${NAME}`, `${NAME:-default}`
    /// and `${file:PATH}` are substituted in its text values.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = std::fs::read_to_string(path).map_err(|cause| {
            error!(Spec, "cannot read the pipeline file {}: {cause}", path.display())
                .with_help("give the path of a TOML or JSON file, saved as UTF-8")
                .with_source(cause)
        })?;
        let json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        let syntax = if json { Syntax::Json } else { Syntax::Toml };
        let mut origin = Origin::parse(path.display().to_string(), &text, syntax)?;
        let base = path.parent().unwrap_or(path).to_owned();
        origin.tree = variables::substituted(&TreeNode::root(&origin.tree, Some(&origin)), &base)?;
        Ok(Self { base, ..Self::of_origin(origin)? })
    }

    /// Reads the text of a pipeline file. Its paths are relative to the working directory.
    pub fn from_toml(text: &str) -> Result<Self> {
        Self::of_origin(Origin::parse("<toml>".into(), text, Syntax::Toml)?)
    }

    /// Reads the text of a pipeline file in JSON. Its paths are relative to the working directory.
    pub fn from_json(text: &str) -> Result<Self> {
        Self::of_origin(Origin::parse("<json>".into(), text, Syntax::Json)?)
    }

    /// The description in a parsed file, once it has passed the checks.
    fn of_origin(origin: Origin) -> Result<Self> {
        let origin = Arc::new(origin);
        let spec = Self { origin: Some(origin.clone()), ..Self::with_tree(origin.tree.clone()) };
        Config::new(&spec)?;
        Ok(spec)
    }

    /// Sets any key of the pipeline file by its dotted path, such as `"outputs.image.dtype"` or
    /// `"ops.0.size"`.
    pub fn set(mut self, key: &str, value: impl Into<Param>) -> Self {
        *key.split('.').fold(&mut self.tree, slot) = value.into().0;
        match key {
            "device" => self.user_device = None,
            "source.path" => self.input = None,
            "sink" | "sink.path" => self.out = None,
            _ => {}
        }
        self
    }

    /// The value at a dotted path, as for [`Spec::set`]. Defaults are not filled in.
    pub fn get(&self, key: &str) -> Option<Param> {
        key.split('.').try_fold(&self.tree, child).cloned().map(Param)
    }

    /// The description without these keys of its source.
    #[cfg(all(feature = "cli", feature = "video"))]
    pub(crate) fn tree_without(&self, source_keys: &[&str]) -> Value {
        let mut tree = self.tree.clone();
        if let Some(source) = tree["source"].as_object_mut() {
            source.retain(|key, _| !source_keys.contains(&key.as_str()));
        }
        tree
    }

    #[cfg(all(feature = "cli", feature = "video"))]
    pub(crate) fn has_input(&self) -> bool {
        self.input.is_some()
    }

    /// Replaces the source.
    pub fn source(self, source: Source) -> Self {
        Self { input: None, attached: source.attached, ..self.set("source", Param(source.tree)) }
    }

    /// Replaces the source's `path`.
    pub fn input(self, path: impl Into<PathBuf>) -> Self {
        Self { input: Some(path.into()), ..self }
    }

    /// Replaces the sink.
    pub fn sink(self, sink: Sink) -> Self {
        Self { out: sink.path, ..self.set("sink", Param(sink.tree)) }
    }

    /// Does what `--out` does.
    #[cfg(feature = "cli")]
    pub(crate) fn out(self, path: PathBuf) -> Self {
        Self { out: Some(path), ..self }
    }

    /// The description without its sink, and with plain tensors in place of encoded files.
    #[cfg(feature = "cli")]
    pub(crate) fn for_preview(mut self) -> Self {
        let outputs = self.tree.get_mut("outputs").and_then(Value::as_object_mut).into_iter().flatten();
        for output in outputs.filter_map(|(_, output)| output.as_object_mut()) {
            output.retain(|key, _| key != "encode" && key != "quality");
        }
        if let Some(tree) = self.tree.as_object_mut() {
            tree.remove("sink");
        }
        self
    }

    /// Appends an operator: an [`Op`], or what a function of [`op`] gives.
    pub fn op(mut self, op: impl Into<Op>) -> Self {
        let op: Op = op.into();
        match slot(&mut self.tree, "ops") {
            Value::Array(ops) => ops.push(op.0),
            ops @ Value::Null => *ops = Value::Array(vec![op.0]),
            single => *single = Value::Array(vec![single.take(), op.0]),
        }
        self
    }

    /// Gives your own operator the `name` by which [`Op::custom`], or `op = "custom"` in a file, calls it.
    pub fn operator(mut self, name: &str, operator: impl CustomOperator) -> Self {
        self.operators.insert(name.into(), Arc::new(operator));
        self
    }

    /// Adds the output `name`, or replaces it.
    pub fn output(mut self, name: &str, output: impl Into<Output>) -> Self {
        *slot(slot(&mut self.tree, "outputs"), name) = output.into().0;
        self
    }

    /// Sets the samples in a batch.
    pub fn batch_size(self, samples: usize) -> Self {
        self.set("batch_size", samples)
    }

    /// Pads each batch to the smallest of these sizes that holds it, or else to the batch size.
    pub fn batch_sizes(self, sizes: impl IntoIterator<Item = usize>) -> Self {
        self.set("batch_sizes", Vec::from_iter(sizes))
    }

    /// Fills each batch with samples of about one aspect ratio, for `fit_bucket`. A size is `[height, width]`.
    pub fn buckets(self, sizes: impl IntoIterator<Item = [usize; 2]>) -> Self {
        self.set("buckets", Vec::from_iter(sizes))
    }

    /// Sets the seed of the shuffle and of all draws.
    pub fn seed(self, seed: u64) -> Self {
        self.set("seed", seed)
    }

    /// Sets the passes over the source.
    pub fn epochs(self, epochs: u64) -> Self {
        self.set("epochs", epochs)
    }

    /// Goes on from epoch to epoch without end.
    pub fn forever(self) -> Self {
        self.set("epochs", "forever")
    }

    /// Repeats the source as one endless epoch, in which every batch is full.
    pub fn endless(self) -> Self {
        Self { endless: true, ..self }
    }

    /// Begins where a checkpoint was taken. Starting refuses one from another seed, graph or dataset.
    pub fn resume(self, checkpoint: Checkpoint) -> Self {
        Self { checkpoint: Some(checkpoint), ..self }
    }

    /// Sets how long after its first sample a short batch of a live source leaves.
    pub fn max_wait(self, wait: Duration) -> Self {
        self.set("max_wait", wait)
    }

    /// Takes shard `index`, counted from 0, of `count`.
    pub fn shard(self, index: usize, count: usize) -> Self {
        self.set("shard", format!("{index}/{count}"))
    }

    /// Sets what becomes of samples that do not fill an epoch's last batch.
    pub fn last_batch(self, policy: LastBatch) -> Self {
        self.set("last_batch", policy.word())
    }

    /// Sets what becomes of a sample that cannot be used.
    pub fn on_error(self, policy: OnError) -> Self {
        self.set("on_error", policy.word())
    }

    /// Keeps bad samples in `folder`, unless the description sets `dead_letter`.
    pub fn default_dead_letter(self, folder: impl Into<PathBuf>) -> Self {
        Self { default_dead_letter: Some(folder.into()), ..self }
    }

    /// Whether the source's samples arrive over time. This checks the description, and does not open the source.
    pub fn is_live(&self) -> Result<bool> {
        Ok(Config::new(self)?.source.is_live())
    }

    /// Whether `source.kind` names a live source. Unlike [`is_live`](Self::is_live), this checks nothing else,
    /// so it can be asked before the keys that depend on the answer are set.
    pub fn names_live_source(&self) -> bool {
        crate::source::parse::declared::is_live(&self.tree["source"])
    }

    /// The folder of a `watch` source, and `None` for any other kind.
    pub fn watched_folder(&self) -> Result<Option<PathBuf>> {
        Ok(Config::new(self)?.source.watched_folder())
    }

    /// Chooses where the work runs.
    pub fn device(self, choice: DeviceChoice) -> Self {
        self.set("device", choice.to_string())
    }

    /// Runs on a device that is already open, such as one that wraps your own context.
    pub fn on_device(self, device: &Device) -> Self {
        Self { user_device: Some(device.clone()), ..self }
    }

    /// Has the outputs whose `memory` is `device` left where CUDA reads them without a copy: see
    /// [`Tensor::cuda_pointer`](crate::Tensor::cuda_pointer). On a device that cannot share memory with CUDA, they come
    /// in pinned host memory, and the log says so.
    pub fn for_cuda(self) -> Self {
        Self { for_cuda: true, ..self }
    }

    /// Sets where JPEGs are decoded.
    pub fn decode(self, decode: Decode) -> Self {
        self.set("decode", decode.word())
    }

    /// Sets whether the device's scheduler thread gets real-time priority.
    pub fn realtime(self, realtime: Realtime) -> Self {
        self.set("realtime", realtime.word())
    }

    /// Gives the pipeline its own pool of this many threads for pixel work.
    pub fn threads(self, threads: usize) -> Self {
        self.set("threads", threads)
    }

    /// Sets how many batches may be admitted and not yet taken.
    pub fn prefetch(self, batches: usize) -> Self {
        self.set("prefetch", batches)
    }

    /// Limits the memory on the host and on the device, each, in bytes.
    pub fn memory_limit(self, bytes: u64) -> Self {
        self.set("limits.memory", bytes)
    }

    /// Sets how long the consumer may wait on batches that it holds itself, before it gets an error.
    pub fn stall_timeout(self, timeout: Duration) -> Self {
        self.set("limits.stall_timeout", timeout)
    }
}

/// The value at `key` within `value`, which is added if it is missing. Unless `key` is an index into it, a `value` that
/// is no table is replaced by one, which the checks then refuse.
fn slot<'a>(value: &'a mut Value, key: &str) -> &'a mut Value {
    if let Some(index) = key.parse::<usize>().ok().filter(|&index| value.get(index).is_some()) {
        return &mut value[index];
    }
    if !value.is_object() {
        *value = json!({});
    }
    &mut value[key]
}
