//! A description after its checks.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::call::CallReader;
use super::{Decode, Memory, OnDeviceFault, OnError, OutputConfig, SinkConfig, Spec, graph, sink, source};
use crate::base::error::{Result, error};
use crate::codec::{Alpha, DecodeOptions};
use crate::data::checkpoint::Checkpoint;
use crate::data::limits::{Limits, for_source};
use crate::device::UserKernel;
use crate::device::{Device, DeviceChoice, Realtime};
use crate::ops::{Domain, Graph};
use crate::source::parse::declared;
use crate::source::remote::{is_url, shown};
use crate::source::{LabelsOn, LastBatch, OrderConfig, SourceConfig};
use crate::store::Place;
use crate::tree::TreeNode;

const MAX_BATCH_SIZE: u64 = 1 << 20;
const MAX_THREADS: u64 = 1024;
const MAX_PREFETCH: u64 = 1024;

/// A pipeline's settings, source, graph and outputs: checked, and with their defaults filled in.
pub struct Config {
    pub order: OrderConfig,
    /// The name that tells the pipeline from others in metrics.
    pub name: String,
    pub on_error: OnError,
    pub dead_letter: Option<DeadLetterConfig>,
    pub sink: Option<SinkConfig>,
    /// The sizes to which batches are padded, in ascending order. Empty where they are not.
    pub batch_sizes: Vec<usize>,
    pub on_device_fault: OnDeviceFault,
    pub checkpoint: Option<Checkpoint>,
    pub device: DeviceChoice,
    /// A device that the program has opened itself. It overrides `device`.
    pub user_device: Option<Device>,
    pub decode: Decode,
    pub realtime: Realtime,
    pub threads: Option<usize>,
    pub read_threads: Option<usize>,
    pub prefetch: Option<usize>,
    pub source: SourceConfig,
    pub codec: DecodeOptions,
    pub labels_on: Option<LabelsOn>,
    pub graph: Arc<Graph>,
    pub outputs: Vec<OutputConfig>,
    /// The user's kernels that the graph runs.
    pub kernels: Vec<UserKernel>,
    pub limits: Limits,
    /// The description, to which live changes are made.
    pub spec: Spec,
}

/// Where bad samples are recorded.
#[derive(Clone)]
pub struct DeadLetterConfig {
    pub place: Place,
    /// How long a place that cannot be written is waited for. `None` for no limit.
    pub retry_for: Option<Duration>,
}

const KEYS: &[&str] = &[
    "version",
    "batch_size",
    "batch_sizes",
    "buckets",
    "seed",
    "epochs",
    "shard",
    "last_batch",
    "name",
    "on_error",
    "dead_letter",
    "on_device_fault",
    "device",
    "decode",
    "realtime",
    "max_wait",
    "threads",
    "read_threads",
    "prefetch",
    "source",
    "ops",
    "outputs",
    "sink",
    "limits",
];

impl Config {
    /// For a source of clips, the output that the tensors `frame` and `timestamp` describe. It is the first output of
    /// clips, or else the first of all, cut down to its first view.
    pub fn timestamp_output(&self) -> Option<OutputConfig> {
        let first = self.outputs.iter().find(|output| output.frames.is_some()).unwrap_or(&self.outputs[0]);
        self.source.clips().map(|_| OutputConfig {
            views: vec![first.views[0]],
            stacked: false,
            ..first.clone()
        })
    }

    /// Whether the device is only `auto`'s pick, and the CPU path would do as well.
    pub fn may_leave_device(&self) -> bool {
        self.device == DeviceChoice::Auto
            && self.user_device.is_none()
            && self.kernels.is_empty()
            && self.realtime != Realtime::Required
    }

    /// Whether each sample is encoded as soon as it is rendered, so that a batch's pictures may differ in size. The
    /// batch then has no tensors of pictures.
    pub fn encodes_each_sample(&self) -> bool {
        let graph = &self.graph;
        self.outputs.iter().all(|output| output.encoding.is_some() && output.labels.masks.is_none())
            && (0..graph.views.len()).any(|view| graph.view(view).value_type.shape().is_none())
            && graph.phases() == 1
            && self.kernels.is_empty()
            && self.source.clips().flatten().is_none()
    }

    /// Fails where a start needs what a description may leave to the command line or to the program.
    pub fn check_complete(&self) -> Result<()> {
        if self.sink.as_ref().and_then(SinkConfig::folder).is_some_and(|folder| folder.place.path == *"") {
            return Err(error!(Spec, "`sink` needs `path`").with_help("add it to the file, or give --out"));
        }
        let help =
            "name a folder for them, such as `dead_letter = \"rejected\"`, at the top of the pipeline file";
        match &self.source {
            _ if self.dead_letter.is_some() => Ok(()),
            SourceConfig::Live(_) if self.sink.is_some() => Err(error!(
                Spec,
                "a `nats` sink has no place for bad samples, so the pipeline needs `dead_letter`"
            )
            .with_help(help)),
            SourceConfig::Live(live) if live.needs_dead_letter => {
                let kind = live.kind;
                Err(error!(
                    Spec,
                    "a `{kind}` source can pass a bad message only once its dead letter is stored"
                )
                .with_help(format_args!("{help}; or give a `[sink]` or --out")))
            }
            _ => Ok(()),
        }
    }

    /// Checks a description. This does not open the source or the device.
    pub fn new(spec: &Spec) -> Result<Self> {
        let root = spec.root();
        // A newer file may have keys that are unknown here, so its version is looked at first.
        if let Some(version) = root.get("version").filter(|version| version.value.as_f64() != Some(1.0)) {
            let help = if version.value.is_number() {
                "a file from a later release needs that release"
            } else {
                "write it as a number, without quotes"
            };
            return Err(version.expected("1").with_help(help));
        }
        root.allow(KEYS)?;
        root.require("version", "put `version = 1` on the first line")?;
        // Only live sources wait for samples.
        root.read("max_wait", TreeNode::duration)?;

        let source_node = root.require("source", "add a `[source]` with `kind` and `path`")?;
        let source = source::read(&source_node, spec)?;
        let flag = |key: &str| source_node.read(key, TreeNode::flag);
        let mut calls = CallReader::new(spec);
        let sink = sink::read(spec, &source)?;
        let needs_pictures = sink.as_ref().is_some_and(SinkConfig::takes_pictures);
        let (graph, mut outputs) = graph::read(&root, &source, &mut calls, needs_pictures)?;
        check_buckets(&root, &graph)?;
        if let Some(sink) = &sink {
            sink.check_outputs(&outputs)?;
        }
        for output in outputs.iter_mut().filter(|output| spec.for_cuda && output.memory == Memory::Device) {
            output.memory = Memory::Host;
            output.is_for_cuda = true;
        }
        let taken = |name: &&str| outputs.iter().any(|output| output.name == *name);
        let schema = source.schema();
        let tensor_names = || schema.tensors().iter().map(|tensor| tensor.name.as_str());
        if let Some(name) = tensor_names().find(taken) {
            return Err(error!(Spec, "`{name}` names both an output and a tensor of the source")
                .with_help("rename one of them"));
        }
        let mut names = outputs.iter().map(|output| &*output.name).chain(tensor_names());
        if let Some(name) =
            names.find(|name| source.clips().is_some() && ["frame", "timestamp"].contains(name))
        {
            return Err(error!(Spec, "a tensor cannot be called `{name}`")
                .with_help("with this source, `frame` and `timestamp` are feedmill's own"));
        }
        drop(names);
        let (shard, shards) = root.read("shard", shard)?.unwrap_or((0, 1));
        let batch_size = root.require("batch_size", "add a line such as `batch_size = 256`")?;
        let decode = root.read("decode", TreeNode::keyword)?.unwrap_or(Decode::Auto);
        let limits = Limits { offers_video: source.has_video() && decode != Decode::Cpu, ..limits_of(spec)? };
        let order = OrderConfig {
            source_memory: limits.memory.map(for_source),
            batch_size: batch_size.count(MAX_BATCH_SIZE)?,
            seed: root.read("seed", |seed| seed.integer(0..=u64::MAX))?.unwrap_or(0),
            epochs: root.read("epochs", epochs)?.unwrap_or(Some(1)),
            endless: spec.endless,
            mixes: graph.phases() > 1,
            shuffle: flag("shuffle")?.unwrap_or(false),
            shard,
            shards,
            last_batch: root.read("last_batch", TreeNode::keyword)?.unwrap_or(LastBatch::Keep),
        };
        let on_device_fault =
            root.read("on_device_fault", TreeNode::keyword)?.unwrap_or(OnDeviceFault::Retry);
        if let (OnDeviceFault::Cpu, Some(kernel), Some(node)) =
            (on_device_fault, calls.kernels.first(), root.get("on_device_fault"))
        {
            return Err(node
                .error(format_args!("the kernel `{}` cannot run on the CPU path", kernel.name))
                .with_help("remove this line"));
        }
        let labels_on = source_node.read("labels_on", TreeNode::keyword)?;
        if let (Some(false), Some(LabelsOn::Upright), Some(node)) =
            (flag("exif")?, labels_on, source_node.get("labels_on"))
        {
            return Err(node
                .error("the labels lie on the upright image, but `exif = false` leaves the image as it is stored")
                .with_help("remove `exif = false`, so that the image is turned as its labels are"));
        }
        // One bad arrival must not end a service.
        let default_on_error = if source.is_live() { OnError::Skip } else { OnError::Fail };
        let device = |node: &TreeNode| node.text()?.parse().map_err(|cause| node.locate_error(cause));
        Ok(Self {
            order,
            name: root.read("name", TreeNode::text)?.unwrap_or("default").into(),
            dead_letter: dead_letter(spec, sink.as_ref().filter(|_| source.is_live()))?,
            sink,
            batch_sizes: root
                .read("batch_sizes", |sizes| batch_sizes(sizes, order.batch_size, &graph))?
                .unwrap_or_default(),
            on_device_fault,
            checkpoint: spec.checkpoint.clone(),
            on_error: root.read("on_error", TreeNode::keyword)?.unwrap_or(default_on_error),
            device: root.read("device", device)?.unwrap_or(DeviceChoice::Auto),
            user_device: spec.user_device.clone(),
            decode,
            realtime: root.read("realtime", TreeNode::keyword)?.unwrap_or(Realtime::Auto),
            threads: root.read("threads", |node| node.count(MAX_THREADS))?,
            read_threads: root.read("read_threads", |node| node.count(MAX_THREADS))?,
            prefetch: root.read("prefetch", |node| node.count(MAX_PREFETCH))?,
            source,
            codec: DecodeOptions {
                exif: flag("exif")?.unwrap_or(true),
                allow_truncated: flag("allow_truncated")?.unwrap_or(false),
                alpha: source_node.read("alpha", alpha)?.unwrap_or(WHITE),
                to_srgb: source_node.read("colour", |node| node.choice("value", &["stored", "srgb"]))?
                    == Some(1),
                ..DecodeOptions::default()
            },
            labels_on,
            graph: Arc::new(graph),
            outputs,
            kernels: calls.kernels,
            spec: spec.for_changes(),
            limits,
        })
    }
}

const WHITE: Alpha = Alpha::Blend([255; 3]);

fn alpha(node: &TreeNode) -> Result<Alpha> {
    if node.value.is_string() {
        let named = [WHITE, Alpha::Blend([0; 3]), Alpha::Drop];
        return Ok(named[node.choice("value", &["white", "black", "drop"])?]);
    }
    let levels =
        node.items().iter().map(|level| Ok(level.integer(0..=255)? as u8)).collect::<Result<Vec<_>>>();
    let levels = levels.ok().and_then(|levels| levels.try_into().ok());
    levels
        .map(Alpha::Blend)
        .ok_or_else(|| node.expected("\"white\", \"black\", \"drop\" or three levels from 0 to 255"))
}

/// The place for bad samples: `dead_letter`, or else the program's default, or else `rejected` in a live run's sink.
fn dead_letter(spec: &Spec, live_sink: Option<&SinkConfig>) -> Result<Option<DeadLetterConfig>> {
    let named = spec.root().read("dead_letter", |node| dead_letter_folder(node, spec))?;
    if let Some(folder) = named.or_else(|| spec.default_dead_letter.clone()) {
        return Ok(Some(DeadLetterConfig { place: Place::local(folder), retry_for: Some(Duration::ZERO) }));
    }
    let in_sink = |sink: &SinkConfig| {
        Some(DeadLetterConfig {
            place: sink.folder()?.place.subfolder("rejected"),
            retry_for: sink.retry_for,
        })
    };
    Ok(live_sink.and_then(in_sink))
}

/// Checks that `buckets` and `fit_bucket` come together.
fn check_buckets(root: &TreeNode, graph: &Graph) -> Result<()> {
    match root.get("buckets") {
        Some(buckets) if graph.bucket_fits().next().is_none() => Err(buckets
            .error("no operator brings the samples to the size of their bucket")
            .with_help("add the operator `fit_bucket`")),
        None if graph.bucket_fits().any(|has_size| !has_size) => Err(error!(Spec, "`fit_bucket` has no bucket to fit")
            .with_help("add a line such as `buckets = [[512, 512], [448, 576], [576, 448]]` at the top, or give it a `size`")),
        _ => Ok(()),
    }
}

/// Reads `batch_sizes`, and adds the batch size as the largest.
fn batch_sizes(node: &TreeNode, batch_size: usize, graph: &Graph) -> Result<Vec<usize>> {
    if (0..graph.views.len()).any(|view| graph.view(view).fixed_shape().is_none()) {
        return Err(node
            .error("`batch_sizes` pads batches to fixed shapes, and the size of the pictures is not fixed")
            .with_help("end the operators with a `resize` to [height, width], a crop or a `letterbox`"));
    }
    let mut sizes =
        node.items().iter().map(|size| size.count(batch_size as u64)).collect::<Result<Vec<_>>>()?;
    sizes.push(batch_size);
    sizes.sort_unstable();
    Ok(sizes)
}

fn dead_letter_folder(node: &TreeNode, spec: &Spec) -> Result<std::path::PathBuf> {
    let folder = std::path::Path::new(node.text()?);
    if is_url(folder) {
        return Err(error!(
            Spec,
            "`dead_letter` must be a folder on this machine, but is the URL {}",
            shown(folder)
        )
        .with_help("name a local folder, and copy from there"));
    }
    Ok(spec.base.join(folder))
}

/// The number of epochs, or `None` for forever.
fn epochs(node: &TreeNode) -> Result<Option<u64>> {
    if node.value.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case("forever")) {
        return Ok(None);
    }
    node.integer(1..=u64::MAX).map(Some).map_err(|_| node.expected("1 or more, or \"forever\""))
}

/// Reads `"I/N"` as the index of a shard and the number of shards.
fn shard(node: &TreeNode) -> Result<(u64, u64)> {
    let parse = |(index, count): (&str, &str)| Some((index.trim().parse().ok()?, count.trim().parse().ok()?));
    let pair: Option<(u32, u32)> = node.value.as_str().and_then(|text| text.split_once('/')).and_then(parse);
    pair.filter(|(index, count)| index < count).map(|(index, count)| (index.into(), count.into())).ok_or_else(
        || {
            node.expected("\"I/N\" with I below N")
                .with_help("I counts from 0: the first of four shards is 0/4")
        },
    )
}

/// Checks `[limits]`, and fills in its defaults.
pub(super) fn limits_of(spec: &Spec) -> Result<Limits> {
    let none = Value::Object(Default::default());
    let node = spec.root().get("limits").unwrap_or(TreeNode::root(&none, None));
    node.allow(&[
        "memory",
        "max_pixels",
        "max_bytes",
        "max_failures",
        "stall_timeout",
        "watchdog",
        "device_retries",
    ])?;
    let share = Domain { integer: false, min: 0.0, max: 1.0 };
    let memory = node.read("memory", TreeNode::bytes)?;
    let source = &spec.tree["source"];
    Ok(Limits {
        memory,
        source_reserves_memory: declared::reserves_memory(source),
        decoders: memory.map(|limit| for_source(limit) / declared::memory_shares(source).max(1)),
        offers_video: false,
        max_pixels: node.read("max_pixels", |pixels| pixels.integer(1..=1 << 36))?.unwrap_or(250_000_000),
        max_bytes: node.read("max_bytes", TreeNode::bytes)?.unwrap_or(512 << 20),
        max_failures: node.read("max_failures", |failures| failures.number(share))?,
        watchdog: node.read("watchdog", TreeNode::duration)?.unwrap_or(Duration::from_secs(60)),
        device_retries: node.read("device_retries", |retries| retries.integer(0..=100))?.unwrap_or(3) as u32,
        stall_timeout: node.read("stall_timeout", TreeNode::duration)?.unwrap_or(Duration::from_secs(10)),
    })
}
