//! What can be said of a pipeline before it runs.

use bytesize::ByteSize;

use super::TensorInfo;
use crate::base::error::Result;
use crate::control::{Setup, find_device};
use crate::data::field::{FieldForm, NumberField};
use crate::device::{Device, DeviceInfo, WarmProgress};
use crate::ops::{Node, OperatorCall, OperatorRole};
use crate::runtime::budget::Budget;
use crate::spec::{Config, Memory, OutputConfig, Spec};

/// What a pipeline reads, yields and needs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The kind of source and its path.
    pub source: String,
    /// Whether the source's samples arrive over time, as in `push`, `watch`, `nats`, `kafka` and `stream`.
    pub is_live: bool,
    /// What the source chose or left out, in words.
    pub notes: Vec<String>,
    /// The samples in the source, where that is known.
    pub samples: Option<u64>,
    /// The names of the labels from 0 on, where the source has names.
    pub classes: Vec<String>,
    /// The name of each multi-hot tensor, with the names of its classes.
    pub tensor_classes: Vec<(String, Vec<String>)>,
    /// This shard's batches in an epoch. `None` if that is endless or not known.
    pub batches_per_epoch: Option<u64>,
    /// The number of epochs, or `None` for forever.
    pub epochs: Option<u64>,
    /// The tensors of each batch, in their order.
    pub tensors: Vec<TensorInfo>,
    /// The names of the fields of text or bytes that [`Batch::fields`](crate::Batch::fields) may give for a row.
    pub fields: Vec<String>,
    /// The outputs that become JPEG or PNG files, each with the files' extension.
    pub encoded: Vec<(String, &'static str)>,
    /// The kind of sink and its place, if the description has one.
    pub sink: Option<String>,
    /// What users' Rust operators cost on a device, in words.
    pub transfers: Vec<String>,
    /// The device, or `None` for the CPU path.
    pub device: Option<DeviceInfo>,
    /// The threads for pixel work.
    pub threads: usize,
    /// The batches that may be admitted and not yet taken.
    pub prefetch: usize,
    /// The smallest `limits.memory` that is accepted, in bytes.
    pub minimum_memory: u64,
    /// The most that the pipeline will hold on the host, in bytes.
    pub host_memory_limit: u64,
    /// The most that the pipeline will hold on the device, in bytes.
    pub device_memory_limit: u64,
    /// With `limits.memory` set, the most that the command takes on the host in bytes, apart from the list of
    /// samples and a device's driver.
    pub total_memory: Option<u64>,
}

impl Summary {
    pub(super) fn new(setup: &Setup) -> Self {
        let Setup { config, progress, budgets, .. } = setup;
        let outline = progress.feed.outline();
        let encoded = |output: &OutputConfig| Some((output.name.clone(), output.encoding?.extension()));
        let schema = config.source.schema();
        let classes_of = |tensor| match outline.completed(tensor) {
            NumberField { name, form: FieldForm::MultiHot(hot), .. } => {
                Some((name.clone(), hot.classes.clone()))
            }
            _ => None,
        };
        Self {
            tensor_classes: schema.tensors().iter().filter_map(classes_of).collect(),
            source: config.source.to_string(),
            notes: outline.notes.clone(),
            samples: outline.samples,
            total_memory: config.limits.memory.map(|limit| limit + crate::data::limits::ALLOWANCE),
            classes: outline.classes.clone(),
            batches_per_epoch: outline.batches,
            is_live: progress.feed.inbox().is_some(),
            epochs: config.order.epochs,
            tensors: setup.compiled.tensors.iter().map(|tensor| TensorInfo::new(setup, tensor)).collect(),
            fields: schema.bytes.iter().map(ToString::to_string).collect(),
            encoded: config.outputs.iter().filter_map(encoded).collect(),
            sink: config.sink.as_ref().map(ToString::to_string),
            transfers: transfers(setup),
            device: setup.device.clone(),
            threads: setup.threads,
            prefetch: setup.prefetch,
            minimum_memory: budgets.minimum,
            host_memory_limit: budgets.on_host().map(Budget::limit).iter().sum(),
            device_memory_limit: budgets.on_device().map(Budget::limit).iter().sum(),
        }
    }

    /// This shard's batches over all epochs, less the `earlier` ones. `None` if there is no end, or it is not known.
    pub(crate) fn batches_after(&self, earlier: u64) -> Option<u64> {
        Some(self.batches_per_epoch?.saturating_mul(self.epochs?).saturating_sub(earlier))
    }

    /// Corrects the summary of a pipeline that runs on the CPU path, whichever device it was set up for.
    pub(super) fn leave_device(&mut self) {
        self.device = None;
        self.device_memory_limit = 0;
        self.transfers.clear();
        for tensor in &mut self.tensors {
            tensor.memory = Memory::Host;
        }
    }
}

/// Describes what each of the user's Rust operators downloads and uploads. Empty on the CPU path.
fn transfers(Setup { config, device, compiled, .. }: &Setup) -> Vec<String> {
    let graph = &config.graph;
    let bytes = |wires: &mut dyn Iterator<Item = usize>| {
        let row_bytes: Option<usize> = wires
            .map(|wire| Some(graph.wires[wire].value_type.shape()?.bytes() * graph.wires[wire].len()))
            .sum();
        row_bytes.map_or("a size that depends on the samples".into(), |row_bytes| {
            ByteSize((row_bytes * compiled.footprint.rows) as u64).to_string()
        })
    };
    let nodes = graph.nodes.iter().filter(|_| device.is_some());
    let calls = nodes.flat_map(|node| node.call.all().into_iter().map(move |call| (node, call)));
    let describe = |(node, call): (&Node, &OperatorCall)| {
        let down = bytes(&mut node.inputs.iter().copied());
        let up = bytes(&mut node.results.clone());
        format!(
            "`{}` runs on the host: each batch downloads {down} and uploads {up} for it, in a further job",
            call.name()
        )
    };
    calls.filter(|(_, call)| call.operator.role == OperatorRole::Rust).map(describe).collect()
}

impl Spec {
    /// Makes every check that starting would, and reads no image. Blocks while the source is listed, and
    /// while any kernels of your own are compiled.
    pub fn check(&self) -> Result<Summary> {
        let config = Config::new(self)?;
        let device = find_device(&config)?;
        let setup = Setup::new(config, device)?;
        if let Some(device) = setup.device.clone().filter(|_| !setup.config.kernels.is_empty()) {
            crate::exec::compile(&setup.config, device, &mut |_| {})?;
        }
        Ok(Summary::new(&setup))
    }

    /// Compiles this pipeline's programs now, and into the cache on disk. Gives the device, or
    /// `None` for the CPU path, which has no programs. Blocks until it is done.
    pub fn warm(&self, mut progress: impl FnMut(&WarmProgress)) -> Result<Option<Device>> {
        let config = Config::new(self)?;
        find_device(&config)?.map(|device| crate::exec::compile(&config, device, &mut progress)).transpose()
    }
}
