//! The tensors that every batch of a pipeline has. The summary lists them from here, and the output stage makes them.

use crate::base::format::DType;
use crate::data::annotations::AnnotationSummary;
use crate::data::field::{FieldForm, NumberField};
use crate::data::schema::FieldPlace;
use crate::ops::Graph;
use crate::source::SourceOutline;
use crate::spec::{Config, Masks, OutputConfig, OutputContent};

/// One tensor of every batch.
pub struct TensorSchema {
    pub name: String,
    pub dtype: DType,
    /// The axes after the rows. A length that depends on the batch is `None`.
    pub axes: Vec<Option<usize>>,
    pub role: TensorRole,
}

impl TensorSchema {
    /// The tensor's shape in a batch of `rows`. `last` has the lengths of its last axes, among which are all that vary.
    pub fn shape(&self, rows: usize, last: &[usize]) -> Vec<usize> {
        let fixed = self.axes[..self.axes.len() - last.len()].iter().flatten();
        [&rows].into_iter().chain(fixed).chain(last).copied().collect()
    }
}

/// What a tensor holds.
pub enum TensorRole {
    /// This part of the output with this number.
    Output(usize, OutputPart),
    /// A field of the source's schema, with its place among a sample's values.
    Field(NumberField, FieldPlace),
    /// The length of each row of such a field that is ragged.
    FieldLength(NumberField, FieldPlace),
    /// Whether each row shows its own sample, and is neither padding nor a replacement for a failed sample.
    Valid,
    /// For each row, the share of each class among the samples that are mixed in it.
    SoftLabel,
    /// For each picture of this output, its frame's number in its video.
    FrameNumbers(OutputConfig),
    /// For each picture of this output, its frame's time in its video.
    Timestamps(OutputConfig),
}

/// One of the tensors that an output gives.
#[derive(Clone, Copy, PartialEq)]
pub enum OutputPart {
    /// The pictures themselves, or a user's tensor.
    Main,
    /// The height and width of each picture without its padding.
    Size,
    Transform,
    Boxes,
    BoxLabels,
    BoxCount,
    Keypoints,
    Mask,
}

/// The tensors in their order. `classes` is the width of `label.soft`, where rows are mixed.
pub fn batch_schema(config: &Config, outline: &SourceOutline, classes: Option<usize>) -> Vec<TensorSchema> {
    let Config { graph, outputs, .. } = config;
    let tensor = |name: &str, dtype: DType, axis: Option<usize>, role: TensorRole| TensorSchema {
        name: name.into(),
        dtype,
        axes: axis.into_iter().map(Some).collect(),
        role,
    };
    let mut tensors = Vec::new();
    for (number, output) in outputs.iter().enumerate() {
        // The main tensor comes first.
        let skipped = usize::from(config.encodes_each_sample());
        tensors.extend(of_output(graph, number, output, outline.annotated).into_iter().skip(skipped));
        // Outputs may have their frames in different orders.
        if graph.views.len() > 1 && graph.rearranges_frames() {
            tensors.extend(stamps(&format!("{}.", output.name), output));
        }
    }
    let schema = config.source.schema();
    let mut fields = schema.numbers().flat_map(|(field, place)| of_field(outline.completed(field), place));
    // The label.
    tensors.extend(fields.next());
    tensors.push(tensor("valid", DType::Bool, None, TensorRole::Valid));
    tensors.extend(config.timestamp_output().iter().flat_map(|output| stamps("", output)));
    tensors.extend(
        classes.map(|classes| tensor("label.soft", DType::F32, Some(classes), TensorRole::SoftLabel)),
    );
    tensors.extend(fields);
    tensors
}

/// The tensor of a field of numbers, and that of its lengths if it is ragged.
fn of_field(field: &NumberField, place: FieldPlace) -> Vec<TensorSchema> {
    let is_ragged = field.form == FieldForm::Ragged;
    let mut tensors = vec![TensorSchema {
        name: field.name.clone(),
        dtype: field.dtype(),
        axes: is_ragged.then_some(None).into_iter().chain(field.axes.iter().copied().map(Some)).collect(),
        role: TensorRole::Field(field.clone(), place.clone()),
    }];
    if is_ragged {
        tensors.push(TensorSchema {
            name: format!("{}.length", field.name),
            dtype: DType::I64,
            axes: Vec::new(),
            role: TensorRole::FieldLength(field.clone(), place),
        });
    }
    tensors
}

/// The numbers and the times of an output's frames. Their names begin with `prefix`.
fn stamps(prefix: &str, output: &OutputConfig) -> [TensorSchema; 2] {
    let axes = output.picture_axes::<Option<usize>>(0).split_off(1);
    [
        ("frame", DType::I64, TensorRole::FrameNumbers(output.clone())),
        ("timestamp", DType::F64, TensorRole::Timestamps(output.clone())),
    ]
    .map(|(name, dtype, role)| TensorSchema {
        name: format!("{prefix}{name}"),
        dtype,
        axes: axes.clone(),
        role,
    })
}

/// The tensors of the output with this `number`, apart from its frames' numbers and times.
fn of_output(
    graph: &Graph,
    number: usize,
    output: &OutputConfig,
    annotated: AnnotationSummary,
) -> Vec<TensorSchema> {
    let labels = output.labels;
    let view = graph.view(output.views[0]);
    let sides = &if view.padding.is_some() { vec![None; 2] } else { view.value_type.axes.clone() };
    let frames = Vec::from_iter(output.frames.map(Some));
    let main_axes = match &output.content {
        OutputContent::Images(format) => {
            let channels = format.known_channels().or(view.usage.count);
            format.axes(output.frames, channels, sides[0], sides[1]).collect()
        }
        OutputContent::Raw(_) => [&frames[..], sides].concat(),
    };
    let has_boxes = labels.boxes && annotated.boxes;
    let max_boxes = labels.max_boxes;
    let objects = Vec::from_iter((labels.masks == Some(Masks::Instances)).then_some(max_boxes));
    let parts = [
        (true, OutputPart::Main, "", output.content.dtype(), main_axes),
        (output.padding.is_some(), OutputPart::Size, ".size", DType::I64, vec![Some(2)]),
        (
            output.transform,
            OutputPart::Transform,
            ".transform",
            DType::F32,
            [&frames[..], &[Some(3); 2]].concat(),
        ),
        (has_boxes, OutputPart::Boxes, ".boxes", DType::F32, vec![max_boxes, Some(4)]),
        (has_boxes, OutputPart::BoxLabels, ".box_labels", DType::I64, vec![max_boxes]),
        (has_boxes, OutputPart::BoxCount, ".box_count", DType::I64, vec![]),
        (
            has_boxes && labels.keypoints,
            OutputPart::Keypoints,
            ".keypoints",
            DType::F32,
            vec![max_boxes, Some(annotated.keypoints), Some(3)],
        ),
        (
            labels.masks.is_some(),
            OutputPart::Mask,
            ".mask",
            labels.mask_dtype,
            [&objects[..], sides].concat(),
        ),
    ];
    let stacked = Vec::from_iter(output.stacked.then_some(Some(output.views.len())));
    let tensor = |(_, part, suffix, dtype, axes): (bool, _, &str, _, Vec<_>)| TensorSchema {
        name: format!("{}{suffix}", output.name),
        dtype,
        axes: [&stacked[..], &axes].concat(),
        role: TensorRole::Output(number, part),
    };
    parts.into_iter().filter(|(is_there, ..)| *is_there).map(tensor).collect()
}
