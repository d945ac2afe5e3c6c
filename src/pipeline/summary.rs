//! What can be said of a pipeline before it runs.

use crate::error::Result;
use crate::format::DType;
use crate::gpu::{Device, DeviceInfo, WarmProgress};
use crate::runtime::budget::Budget;
use crate::spec::{Config, Memory, Spec};
use crate::stages::Setup;

/// What a pipeline reads, yields and needs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The kind of source and its path.
    pub source: String,
    /// The samples in the source.
    pub samples: u64,
    /// The names of the labels from 0 on, where the source has names.
    pub classes: Vec<String>,
    /// This shard's batches in an epoch. `None` if that is endless.
    pub batches_per_epoch: Option<u64>,
    /// `None` is forever.
    pub epochs: Option<u64>,
    /// The tensors of each batch, in their order.
    pub tensors: Vec<TensorInfo>,
    /// `None` is the CPU path.
    pub device: Option<DeviceInfo>,
    /// The threads for pixel work.
    pub threads: usize,
    /// The batches that may be admitted and not yet taken.
    pub prefetch: usize,
    /// The smallest `limits.memory` that is accepted, in bytes.
    pub minimum_memory: u64,
    /// The most that the pipeline will hold on the host, in bytes.
    pub host_memory_limit: u64,
    /// The most that it will hold on the device, in bytes.
    pub device_memory_limit: u64,
}

/// One tensor of every batch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TensorInfo {
    /// Its name.
    pub name: String,
    /// The type of its elements.
    pub dtype: DType,
    /// Its shape in a full batch. A side that depends on the samples is `None`.
    pub shape: Vec<Option<usize>>,
    /// Where it is left.
    pub memory: Memory,
    /// For an output, the operators that lead to each of its pictures, and then its format, in words.
    pub steps: Vec<String>,
}

impl Summary {
    pub(super) fn new(setup: &Setup) -> Self {
        let Setup { config, dataset, schedule, shares, .. } = setup;
        let rows = schedule.rows();
        let small = |name: &str, dtype: DType, shape: Vec<usize>| TensorInfo {
            name: name.into(),
            dtype,
            shape: shape.into_iter().map(Some).collect(),
            memory: Memory::Host,
            steps: Vec::new(),
        };
        let mut tensors = Vec::new();
        for output in &config.outputs {
            let size = config.graph.view_size(output.views[0]);
            let image = output.format.axes(size.map(|size| size.height), size.map(|size| size.width));
            let path = |&view: &usize| {
                let nodes = config.graph.views[view].iter().map(|&node| &config.graph.nodes[node]);
                nodes.fold("input".to_owned(), |path, node| format!("{path} -> {}", node.description))
            };
            tensors.push(TensorInfo {
                name: output.name.clone(),
                dtype: output.format.dtype,
                shape: output.leading_axes(rows).into_iter().chain(image).collect(),
                memory: if setup.device.is_some() { output.memory } else { Memory::Host },
                steps: output.views.iter().map(path).chain([output.format.to_string()]).collect(),
            });
            let matrices = [output.leading_axes(rows), vec![3, 3]].concat();
            tensors.extend(
                output.transform.then(|| small(&format!("{}.transform", output.name), DType::F32, matrices)),
            );
        }
        tensors.extend([small("label", DType::I64, vec![rows]), small("valid", DType::Bool, vec![rows])]);
        tensors.extend(
            dataset.columns().iter().map(|columns| small(&columns.name, DType::F32, columns.shape(rows))),
        );
        Self {
            source: config.source.to_string(),
            samples: dataset.len() as u64,
            classes: dataset.classes(),
            batches_per_epoch: schedule.batches(),
            epochs: config.order.epochs,
            tensors,
            device: setup.device.clone(),
            threads: setup.threads,
            prefetch: setup.prefetch,
            minimum_memory: shares.minimum,
            host_memory_limit: shares.on_host().map(Budget::limit).iter().sum(),
            device_memory_limit: shares.on_device().map(Budget::limit).iter().sum(),
        }
    }
}

impl Spec {
    /// Makes every check that starting would, and reads no image. Blocks while the source is listed.
    pub fn check(&self) -> Result<Summary> {
        Ok(Summary::new(&Setup::new(Config::new(self)?)?))
    }

    /// Compiles this pipeline's programs now, and into the cache on disk. Gives the device, or
    /// `None` for the CPU path, which has no programs. Blocks until it is done.
    pub fn warm(&self, mut progress: impl FnMut(&WarmProgress)) -> Result<Option<Device>> {
        Setup::warm(&Config::new(self)?, &mut progress)
    }
}
