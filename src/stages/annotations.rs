//! Reads the boxes, keypoints and masks of an image, and checks them against the outputs.

use super::reader::Request;
use crate::error::{Result, error};
use crate::format::DType;
use crate::geometry::{Orientation, Size};
use crate::plan::Labels;
use crate::plan::annotations::{Annotated, Annotations};
use crate::source::{LabelledImage, LabelsOn};
use crate::spec::{Config, Masks};

pub struct AnnotationReader {
    reads_any: bool,
    pub reads_masks: bool,
    labels_on: Option<LabelsOn>,
    /// The least dtype of the outputs' masks of classes.
    class_dtype: Option<DType>,
}

impl AnnotationReader {
    pub fn new(config: &Config, annotated: Annotated) -> Self {
        let labels = || config.outputs.iter().map(|output| output.labels);
        let reads_masks = labels().any(|labels| labels.masks.is_some());
        Self {
            reads_any: annotated.boxes || reads_masks,
            reads_masks,
            labels_on: config.labels_on,
            class_dtype: labels()
                .filter(|at| at.masks == Some(Masks::Classes))
                .map(|at| at.mask_dtype)
                .min_by_key(|dtype| dtype.size()),
        }
    }

    /// The labels of the sample's image with this number. May block.
    pub fn read(
        &self,
        request: &Request,
        image: usize,
        stored: Size,
        orientation: Orientation,
    ) -> Result<Option<Labels>> {
        if !self.reads_any {
            return Ok(None);
        }
        let labelled = LabelledImage { stored, orientation, labels_on: self.labels_on };
        let annotations =
            request.ticket.samples.annotations(request.index(), image, labelled, self.reads_masks)?;
        let Some(annotations) = annotations else { return Ok(None) };
        self.check_classes(&annotations)?;
        Ok(Some(Labels::new(annotations, labelled.upright())))
    }

    fn check_classes(&self, Annotations { objects, classes }: &Annotations) -> Result<()> {
        let Some(dtype) = self.class_dtype else { return Ok(()) };
        let allowed = if dtype == DType::U8 { 0..=255 } else { i32::MIN.into()..=i32::MAX.into() };
        let painted = classes.iter().flat_map(|mask| &mask.runs).map(|run| i64::from(run.value));
        let mut all = painted.chain(objects.iter().filter(|_| classes.is_none()).map(|object| object.label));
        all.find(|class| !allowed.contains(class)).map_or(Ok(()), |class| {
            Err(error!(Sample, "its mask has the class {class}, which does not fit `mask_dtype` ({dtype})")
                .with_help(
                    "set the output's `mask_dtype` to \"i32\" or \"i64\", which take classes of 32 bits",
                ))
        })
    }
}
