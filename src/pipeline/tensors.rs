//! The tensors that every batch of a pipeline will have.

use crate::base::format::DType;
use crate::control::Setup;
use crate::spec::{Content, Masks, Memory, OutputConfig};

/// One tensor of every batch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TensorInfo {
    /// Its name.
    pub name: String,
    /// The type of its elements.
    pub dtype: DType,
    /// Its shape in a full batch. A side that depends on the batch is `None`.
    pub shape: Vec<Option<usize>>,
    /// Where it is left.
    pub memory: Memory,
    /// For an output, the operators that lead to each of its pictures, and then its format, in words.
    pub steps: Vec<String>,
}

fn small(name: &str, dtype: DType, shape: impl IntoIterator<Item = impl Into<Option<usize>>>) -> TensorInfo {
    let shape = shape.into_iter().map(Into::into).collect();
    TensorInfo { name: name.into(), dtype, shape, memory: Memory::Host, steps: Vec::new() }
}

pub fn describe(setup: &Setup) -> Vec<TensorInfo> {
    let rows = setup.compiled.footprint.rows;
    let mut tensors: Vec<_> =
        setup.config.outputs.iter().flat_map(|output| of_output(setup, output)).collect();
    tensors.extend([small("label", DType::I64, [rows]), small("valid", DType::Bool, [rows])]);
    for output in setup.config.stamped().iter() {
        let shape = || output.picture_axes::<usize>(rows);
        tensors.extend([small("frame", DType::I64, shape()), small("timestamp", DType::F64, shape())]);
    }
    tensors.extend(
        setup.compiled.soft_labels.map(|(_, classes)| small("label.soft", DType::F32, [rows, classes])),
    );
    let own = setup.config.source.tensors();
    tensors.extend(own.map(|tensor| small(&tensor.name, tensor.dtype(), tensor.shape(rows))));
    tensors
}

fn of_output(setup: &Setup, output: &OutputConfig) -> Vec<TensorInfo> {
    let (graph, labels, annotated) =
        (&setup.compiled.graph, output.labels, setup.progress.feed.outline().annotated);
    let shape = |last: &[Option<usize>]| [&output.leading_axes(setup.compiled.footprint.rows), last].concat();
    let sides = &graph.view(output.views[0]).form.axes;
    let framed = |last: &[Option<usize>]| {
        Vec::from_iter(output.frames.map(Some).into_iter().chain(last.iter().copied()))
    };
    let (axes, ending) = match &output.content {
        Content::Images(format) => {
            (format.axes(output.frames, sides[0], sides[1]).collect(), format.to_string())
        }
        Content::Raw(dtype) => (framed(sides), format!("{dtype} raw")),
    };
    let main = TensorInfo {
        memory: match &setup.device {
            Some(device) if output.is_for_cuda && device.is_nvidias() => Memory::Device,
            Some(_) => output.memory,
            None => Memory::Host,
        },
        steps: output
            .views
            .iter()
            .map(|&view| graph.view(view).description.clone())
            .chain([ending])
            .collect(),
        ..small(&output.name, output.content.dtype(), shape(&axes))
    };
    let (has_boxes, most) = (labels.boxes && annotated.boxes, labels.max_boxes);
    let further = [
        (output.transform, "transform", DType::F32, framed(&[Some(3); 2])),
        (has_boxes, "boxes", DType::F32, vec![most, Some(4)]),
        (has_boxes, "box_labels", DType::I64, vec![most]),
        (has_boxes, "box_count", DType::I64, vec![]),
        (labels.keypoints, "keypoints", DType::F32, vec![most, Some(annotated.keypoints), Some(3)]),
        (labels.masks == Some(Masks::Classes), "mask", labels.mask_dtype, sides.clone()),
        (labels.masks == Some(Masks::Instances), "mask", labels.mask_dtype, [&[most], &sides[..]].concat()),
        (setup.compiled.stamps_outputs, "frame", DType::I64, framed(&[])),
        (setup.compiled.stamps_outputs, "timestamp", DType::F64, framed(&[])),
    ];
    let further = further.into_iter().filter(|(is_there, ..)| *is_there);
    let further = further
        .map(|(_, suffix, dtype, last)| small(&format!("{}.{suffix}", output.name), dtype, shape(&last)));
    [main].into_iter().chain(further).collect()
}
