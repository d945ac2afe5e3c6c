//! Reads the boxes, keypoints and masks of an image, and checks them against the outputs.

use crate::base::error::{ErrorKind, Result, error};
use crate::base::format::DType;
use crate::base::geometry::{Orientation, Size};
use crate::data::annotations::{AnnotationSummary, label_is_background};
use crate::data::limits;
use crate::exec::host;
use crate::ops::{Graph, OperatorRole};
use crate::plan::{Plan, TrackedAnnotations};
use crate::source::{Annotator, LabelledImage, LabelsOn};
use crate::spec::{Config, LabelConfig, Masks, OutputConfig};

/// Reads the annotations that the outputs and operators need, and no others.
pub struct AnnotationReader {
    /// For each image of a sample, the label settings of the outputs that deliver its labels.
    label_configs: Vec<Vec<LabelConfig>>,
    /// Whether an operator reads the boxes, so that they are needed even if no output has them.
    operator_needs_boxes: bool,
    operator_needs_masks: bool,
    /// Whether any output has masks, or any operator needs them.
    pub reads_masks: bool,
    labels_on: Option<LabelsOn>,
    /// The most bytes that one image's masks may take.
    max_mask_bytes: usize,
    /// The outputs that have a mask of classes and no `mask_fill`.
    with_default_fill: Vec<OutputConfig>,
}

impl AnnotationReader {
    /// `in_flight` is the most samples that are between reading and delivery.
    pub fn new(config: &Config, annotated: AnnotationSummary, in_flight: usize) -> Self {
        let images = config.source.images().len();
        let Config { graph, outputs, .. } = config;
        let label_configs_of = |image: usize| {
            let shows_image = wires_showing(graph, image);
            let delivers_labels = |OutputConfig { views, labels, .. }: &&OutputConfig| {
                let has_labels = (labels.boxes && annotated.boxes) || labels.masks.is_some();
                has_labels && views.iter().any(|&view| shows_image[graph.views[view]])
            };
            outputs.iter().filter(delivers_labels).map(|output| output.labels).collect()
        };
        let has_default_fill = |OutputConfig { labels, .. }: &&OutputConfig| {
            labels.masks == Some(Masks::Classes) && labels.mask_fill.is_none()
        };
        let operator_needs_masks = graph.calls().any(|call| call.operator.role == OperatorRole::NeedsMasks);
        Self {
            label_configs: (0..images).map(label_configs_of).collect(),
            operator_needs_boxes: graph.calls().any(|call| call.operator.role == OperatorRole::NeedsBoxes),
            operator_needs_masks,
            reads_masks: operator_needs_masks || outputs.iter().any(|output| output.labels.masks.is_some()),
            labels_on: config.labels_on,
            max_mask_bytes: config
                .limits
                .memory
                .map_or(usize::MAX, |_| limits::MASKS / (in_flight * images).max(1)),
            with_default_fill: outputs.iter().filter(has_default_fill).cloned().collect(),
        }
    }

    /// The labels of the sample's image with this number. May block.
    pub fn read(
        &self,
        annotate: &Annotator,
        image: usize,
        stored: Size,
        orientation: Orientation,
    ) -> Result<Option<TrackedAnnotations>> {
        let label_configs = &self.label_configs[image];
        if label_configs.is_empty() && !self.operator_needs_boxes && !self.operator_needs_masks {
            return Ok(None);
        }
        let labelled = LabelledImage {
            stored,
            orientation,
            labels_on: self.labels_on,
            max_mask_bytes: self.max_mask_bytes,
        };
        let masks = self.operator_needs_masks || label_configs.iter().any(|config| config.masks.is_some());
        let Some(annotations) = annotate(labelled, masks)? else { return Ok(None) };
        let labels = TrackedAnnotations::new(annotations, labelled.upright());
        for config in label_configs {
            match config.masks {
                Some(Masks::Instances) => check_object_masks(&labels)?,
                Some(Masks::Classes) => check_classes(&labels, config.mask_dtype)?,
                None => {}
            }
        }
        Ok(Some(labels))
    }

    /// Fails a sample whose padding, for want of a `mask_fill`, would get the value of one of its classes.
    pub fn check_padding(&self, plan: &Plan) -> Result<()> {
        for output in &self.with_default_fill {
            let fill = i64::from(output.labels.fill());
            let holds_fill = |labels: &TrackedAnnotations| {
                labels.gives_classes && labels.annotations.painted_classes().any(|class| class == fill)
            };
            for view in plan.views.iter().filter(|view| output.views.contains(&view.place.index)) {
                let images = &view.meta.labels;
                if images.iter().any(holds_fill) && host::masks::is_padded(images, view.shape.size()) {
                    return Err(error!(
                        Sample,
                        "its mask holds {fill}, which output `{}` would also give to the padding, as it has no `mask_fill`",
                        output.name
                    )
                    .with_help(format_args!(
                        "set `mask_fill = {fill}` if that value marks pixels to ignore, or else the value that \
                         padding should have, such as 0 for the background"
                    )));
                }
            }
        }
        Ok(())
    }
}

/// For each wire, whether the source's image with this number leads to it.
fn wires_showing(graph: &Graph, image: usize) -> Vec<bool> {
    let mut shows = vec![false; graph.wires.len()];
    shows[image] = true;
    for node in &graph.nodes {
        if node.inputs.iter().any(|&input| shows[input]) {
            shows[node.results.clone()].fill(true);
        }
    }
    shows
}

/// Checks that each object has a mask.
fn check_object_masks(labels: &TrackedAnnotations) -> Result<()> {
    let mut objects = labels.objects.iter().map(|tracked| &labels.annotations.objects[tracked.index]);
    let Some(object) = objects.find(|object| object.mask.is_none()) else { return Ok(()) };
    Err(error!(
        Sample,
        "the object `annotations[{}]` (label {}) has no mask: its `segmentation` is missing, has fewer than \
         three corners, or covers no pixel",
        object.record,
        object.label
    )
    .with_help("give it a polygon in pixels or an RLE, or remove it from the annotation file"))
}

/// Checks that a mask of classes can be drawn, and that each class fits `dtype` and is not the background's.
fn check_classes(labels: &TrackedAnnotations, dtype: DType) -> Result<()> {
    if labels.annotations.classes.is_none() {
        check_object_masks(labels)?;
    }
    let allowed = if dtype == DType::U8 { 0..=255 } else { i32::MIN.into()..=i32::MAX.into() };
    match labels.annotations.painted_classes().find(|class| *class == 0 || !allowed.contains(class)) {
        None => Ok(()),
        Some(0) => Err(label_is_background(ErrorKind::Sample)),
        Some(class) => {
            Err(error!(Sample, "its mask has the class {class}, which does not fit `mask_dtype` ({dtype})")
                .with_help(
                    "set the output's `mask_dtype` to \"i32\" or \"i64\", which take classes of 32 bits",
                ))
        }
    }
}
