//! The operators with one set of parameters, checked against the source. Each batch carries its compiled graph.

use std::sync::Arc;

use serde_json::Value;

use super::batch_schema::{TensorSchema, batch_schema};
use crate::base::error::{ErrorKind, Result, error};
use crate::data::annotations::{AnnotationSummary, label_is_background};
use crate::data::boxes::BoxFormat;
use crate::device::UserKernel;
use crate::memory::footprint::BatchFootprint;
use crate::ops::user::UserCode;
use crate::ops::{Graph, OperatorCall, OperatorRole};
use crate::source::SourceOutline;
use crate::spec::{Config, Masks, OutputConfig, Spec};

/// The most classes that `label.soft` may have, unless `num_classes` gives their number.
const MAX_CLASSES: usize = 1_000_000;

/// A graph of operators, with the memory and the tensors of its batches.
#[derive(Clone)]
pub struct CompiledGraph {
    pub graph: Arc<Graph>,
    /// The description that the graph comes from.
    spec: Arc<Spec>,
    pub footprint: Arc<BatchFootprint>,
    /// The tensors of each batch.
    pub tensors: Arc<[TensorSchema]>,
    /// The name of each output, with the format of its boxes.
    pub box_formats: Arc<[(String, BoxFormat)]>,
    /// Where rows are mixed: the view whose mixture `label.soft` and blended fields follow.
    pub mixed_view: Option<usize>,
    /// Whether anything reads the pictures' transforms, labels or mixtures.
    pub keeps_metas: bool,
    /// See [`Config::encodes_each_sample`]. The footprint then has pictures of no size.
    pub encodes_each_sample: bool,
}

impl CompiledGraph {
    /// Checks the operators and outputs against what the source has.
    pub fn new(config: &Config, outline: &SourceOutline) -> Result<Self> {
        let Config { graph, outputs, .. } = config;
        graph.calls().try_for_each(|call| check_call(call, outline.annotated))?;
        outputs.iter().try_for_each(|output| check_output(output, outline.annotated))?;
        let planes = |output: &OutputConfig| match output.labels.masks? {
            Masks::Classes => Some(1),
            Masks::Instances => output.labels.max_boxes.or_else(|| {
                let max_source_images =
                    output.views.iter().map(|&view| graph.view(view).max_source_images).max()?;
                Some(max_source_images.saturating_mul(outline.annotated.most_objects).min(1 << 20))
            }),
        };
        let encodes_each_sample = config.encodes_each_sample();
        let with_boxes = outputs.iter().find(|output| output.labels.boxes && outline.annotated.boxes);
        if let Some(OutputConfig { name, .. }) = with_boxes.filter(|_| encodes_each_sample) {
            return Err(error!(Spec, "output `{name}` has boxes, so its pictures need one size")
                .with_help("end the operators with a `letterbox` or a `resize` to [height, width], or set `boxes = false`"));
        }
        let fixed: Option<Vec<_>> =
            (0..graph.views.len()).map(|view| graph.view(view).fixed_shape()).collect();
        let fixed = fixed.map(|shapes| if graph.makes_floats() { graph.deepened(&shapes) } else { shapes });
        let footprint = BatchFootprint {
            rows: outline.rows,
            frames: (0..graph.views.len()).map(|view| graph.view(view).len()).collect(),
            max_decoded_bytes: outline.max_decoded_bytes.unwrap_or(0),
            outputs: outputs.iter().map(|output| (output.clone(), planes(output))).collect(),
            fixed: if encodes_each_sample { Some(graph.empty_shapes()) } else { fixed },
        };
        let mixed = outputs.iter().flat_map(|output| &output.views).find(|&&view| graph.view(view).phase > 0);
        if let Some(tensor) =
            config.source.schema().tensors().iter().find(|tensor| mixed.is_some() && tensor.mix.is_none())
        {
            let name = &tensor.name;
            return Err(error!(
                Spec,
                "the operators mix rows, and the tensor `{name}` does not say how it follows"
            )
            .with_help(format_args!(
                "write `tensors.{name}` as a table with `from`, and add `mix = \"blend\"` to mix its numbers \
                     as the pictures are, or `mix = \"own\"` to keep each row's"
            )));
        }
        let classes = mixed.map(|_| class_count(graph, outline)).transpose()?;
        let has_labels = outline.annotated.boxes || outline.annotated.class_masks;
        Ok(Self {
            graph: graph.clone(),
            spec: Arc::new(config.spec.clone()),
            footprint: Arc::new(footprint),
            tensors: batch_schema(config, outline, classes).into(),
            box_formats: outputs
                .iter()
                .map(|output| (output.name.clone(), output.labels.box_format))
                .collect(),
            mixed_view: mixed.copied(),
            keeps_metas: mixed.is_some()
                || has_labels
                || graph.has_padding()
                || config.source.is_push()
                || outputs.iter().any(|output| output.transform),
            encodes_each_sample,
        })
    }

    /// The compiled graph for a changed description of the pipeline that `config` describes.
    pub fn revised(config: &Config, changed: &Spec, outline: &SourceOutline) -> Result<Self> {
        let changed = Config::new(changed)?;
        check_wiring(&changed, &config.graph, &config.kernels)?;
        Self::new(&changed, outline)
    }

    /// The graph for a sample that brings its own `parameters`. The pipeline runs these `kernels`.
    pub fn with_parameters(
        &self,
        parameters: &[(String, Value)],
        kernels: &[UserKernel],
    ) -> Result<Arc<Graph>> {
        let change = |spec: Spec, (key, value): &(String, Value)| spec.changed(key, value);
        let changed = Config::new(&parameters.iter().try_fold((*self.spec).clone(), change)?)?;
        check_wiring(&changed, &self.graph, kernels)?;
        changed.graph.calls().try_for_each(|call| check_call(call, AnnotationSummary::default()))?;
        Ok(changed.graph)
    }

    /// This graph, for a batch that takes memory for only this many rows.
    pub fn with_rows(&self, rows: usize) -> Arc<Self> {
        Arc::new(Self {
            footprint: Arc::new(BatchFootprint { rows, ..(*self.footprint).clone() }),
            ..self.clone()
        })
    }
}

/// Fails unless a `changed` description differs in parameters alone from the one with this graph and these kernels.
fn check_wiring(changed: &Config, graph: &Graph, kernels: &[UserKernel]) -> Result<()> {
    if changed.graph.is_wired_as(graph) && changed.kernels == kernels {
        return Ok(());
    }
    Err(error!(
        Spec,
        "the length of clips, the operators, their wiring and their programs cannot change while a pipeline runs"
    )
    .with_help("change only parameters, such as `p` to switch an operator on or off, or start a new pipeline"))
}

/// The width of `label.soft`.
fn class_count(graph: &Graph, outline: &SourceOutline) -> Result<usize> {
    let named = outline.classes.len();
    let needed = outline.labels.unwrap_or(0);
    match graph.calls().filter_map(OperatorCall::classes).max() {
        Some(given) if given < needed => {
            Err(error!(Spec, "`num_classes` is {given}, but the source has the label {}", needed - 1)
                .with_help("raise it, or leave it out"))
        }
        Some(_)
            if outline.labels == Some(0) && !outline.annotated.boxes && !outline.annotated.class_masks =>
        {
            Err(error!(
                Spec,
                "`num_classes` is set, but the source has no labels, so `label.soft` would be all zeros"
            )
            .with_help("name the source's `label`, or leave `num_classes` out"))
        }
        None if needed > MAX_CLASSES => {
            Err(error!(Spec, "the label {} is too high for `label.soft`", needed - 1)
                .with_help(format_args!("number the classes from 0, and below {MAX_CLASSES}")))
        }
        None if named == 0 && outline.labels.is_none() => {
            Err(error!(Spec, "`label.soft` needs the number of classes, which this source does not tell")
                .with_help("give `num_classes` to the operator that mixes, or list `source.classes`"))
        }
        given => Ok(given.unwrap_or(named.max(needed))),
    }
}

/// Checks before the run that an operator's code is there, and that the source has what it needs.
fn check_call(call: &OperatorCall, annotated: AnnotationSummary) -> Result<()> {
    match call.user.as_ref().map(|user| &user.code) {
        Some(UserCode::Rust(None)) => Err(error!(Spec, "there is no Rust operator called `{}`", call.name())
            .with_help("the program that starts the pipeline must give it with `Spec::operator`")),
        _ if call.operator.role == OperatorRole::NeedsBoxes && !annotated.boxes => {
            Err(error!(Spec, "`{}` needs boxes, and the source has none", call.name())
                .with_help("use a source with boxes, such as `coco`, or `random_resized_crop`"))
        }
        _ if call.operator.role == OperatorRole::NeedsMasks
            && !annotated.class_masks
            && !annotated.object_masks =>
        {
            Err(error!(Spec, "`{}` needs masks, and the source has none", call.name())
                .with_help("set `source.masks`, or use `random_crop`"))
        }
        _ => Ok(()),
    }
}

/// Checks before the run that the source has what an output asks for.
fn check_output(
    OutputConfig { name, labels, .. }: &OutputConfig,
    annotated: AnnotationSummary,
) -> Result<()> {
    let (missing, help) = match labels.masks {
        _ if labels.keypoints && annotated.keypoints == 0 => {
            ("keypoints", "use a `coco` source whose annotations have them")
        }
        Some(Masks::Instances) if !annotated.object_masks => {
            ("instance masks", "use a `coco` source whose annotations have a `segmentation`")
        }
        Some(Masks::Instances) if annotated.most_objects == 0 && labels.max_boxes.is_none() => {
            return Err(error!(
                Spec,
                "output `{name}` has instance masks, and the source does not tell how many"
            )
            .with_help("set its `max_boxes` to the most objects of an image"));
        }
        Some(Masks::Classes) if !annotated.object_masks && !annotated.class_masks => {
            ("masks", "set `source.masks` to a folder of PNGs")
        }
        Some(Masks::Classes) if annotated.paints_zero => {
            return Err(label_is_background(ErrorKind::Spec).context(format_args!("output `{name}`")));
        }
        _ => return Ok(()),
    };
    Err(error!(Spec, "output `{name}` asks for {missing}, and the source has none").with_help(help))
}
