//! The tensors of a pipeline's batches, as its summary shows them.

use crate::base::format::DType;
use crate::control::Setup;
use crate::control::batch_schema::{OutputPart, TensorRole, TensorSchema};
use crate::spec::{Memory, OutputContent};

/// One tensor of every batch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TensorInfo {
    /// The tensor's name in a batch.
    pub name: String,
    /// The type of its elements.
    pub dtype: DType,
    /// Its shape in a full batch. A side that depends on the batch is `None`.
    pub shape: Vec<Option<usize>>,
    /// Whether the tensor is on the host or the device.
    pub memory: Memory,
    /// For an output, the operators that lead to each of its pictures, and then its format, in words.
    pub steps: Vec<String>,
}

impl TensorInfo {
    pub(super) fn new(Setup { config, compiled, device, .. }: &Setup, tensor: &TensorSchema) -> Self {
        let mut info = Self {
            name: tensor.name.clone(),
            dtype: tensor.dtype,
            shape: [&[Some(compiled.footprint.rows)], &tensor.axes[..]].concat(),
            memory: Memory::Host,
            steps: Vec::new(),
        };
        if let TensorRole::Output(number, OutputPart::Main) = tensor.role {
            let output = &config.outputs[number];
            info.memory = match device {
                Some(device) if output.is_for_cuda && device.is_nvidias() => Memory::Device,
                Some(_) => output.memory,
                None => Memory::Host,
            };
            info.steps.extend(output.views.iter().map(|&view| compiled.graph.view(view).description.clone()));
            info.steps.push(match &output.content {
                OutputContent::Images(format) => format.to_string(),
                OutputContent::Raw(dtype) => format!("{dtype} raw"),
            });
        }
        info
    }
}
