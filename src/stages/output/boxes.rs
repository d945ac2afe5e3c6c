//! The boxes of an output, and their keypoints.

use crate::control::batch_schema::TensorSchema;
use crate::plan::{PictureMeta, TrackedAnnotations, TrackedObject};
use crate::spec::{LabelConfig, OutputConfig};
use crate::stages::batch::Arrangement;
use crate::tensor::Tensor;

/// The objects that an output keeps.
#[derive(Default)]
pub struct KeptObjects {
    /// For each picture of the output, its objects. Each is an index into the picture's `labels`, and one into the
    /// `objects` of that entry.
    pub kept: Vec<Vec<(usize, usize)>>,
    /// The length of the tensors' axis of objects: the slots that each picture has.
    pub slots: usize,
}

/// The metadata of each picture of an output. A row that is not valid has none, so that it gets no targets even
/// though it repeats the pixels of another row.
pub fn valid_metas<'a>(arrangement: &'a Arrangement, output: &OutputConfig) -> Vec<Option<&'a PictureMeta>> {
    let rows = &arrangement.rows;
    let mut metas = arrangement.metas_of(output);
    let pictures_per_row = metas.len() / rows.len().max(1);
    for (row, metas) in rows.iter().zip(metas.chunks_mut(pictures_per_row.max(1))) {
        if !row.valid {
            metas.fill(None);
        }
    }
    metas
}

/// The objects of a picture that reach the output's `min_visibility` and `min_size`.
fn kept_objects(meta: &PictureMeta, config: &LabelConfig) -> Vec<(usize, usize)> {
    let is_kept = |object: &TrackedObject| object.meets_minimums(config.min_visibility, config.min_size);
    let images = meta.labels.iter().enumerate();
    images
        .flat_map(|(image, labels)| {
            (0..labels.objects.len())
                .filter(|&index| is_kept(&labels.objects[index]))
                .map(move |index| (image, index))
        })
        .collect()
}

impl KeptObjects {
    /// Chooses an output's objects, up to `max_boxes` in each picture. It keeps none if the output has no boxes.
    pub fn new(arrangement: &Arrangement, output: &OutputConfig) -> Self {
        let config = &output.labels;
        if !config.boxes || !arrangement.state.shared.progress.feed.outline().annotated.boxes {
            return Self::default();
        }
        let mut kept: Vec<_> = valid_metas(arrangement, output)
            .iter()
            .map(|meta| meta.map_or(Vec::new(), |meta| kept_objects(meta, config)))
            .collect();
        let most = kept.iter().map(Vec::len).max().unwrap_or(0);
        let slots = config.max_boxes.unwrap_or(most);
        for (objects, picture) in kept.iter_mut().zip(arrangement.pictures_of(output)) {
            if let Some((row, ..)) = picture.filter(|_| objects.len() > slots) {
                tracing::warn!(
                    "{} has {} boxes in output `{}`, and loses all after `max_boxes` ({slots})",
                    arrangement.state.ticket.key(row),
                    objects.len(),
                    output.name
                );
                objects.truncate(slots);
            }
        }
        Self { kept, slots }
    }

    /// One value for each slot of each picture: what `value` gives for its object, or `fill` for an empty slot.
    fn per_slot<T: Clone>(
        &self,
        arrangement: &Arrangement,
        output: &OutputConfig,
        fill: T,
        value: impl Fn(&PictureMeta, &TrackedAnnotations, &TrackedObject) -> T,
    ) -> Vec<T> {
        let mut values = Vec::with_capacity(self.kept.len() * self.slots);
        for (meta, kept) in arrangement.metas_of(output).into_iter().zip(&self.kept) {
            let end = values.len() + self.slots;
            if let Some(meta @ PictureMeta { labels, .. }) = meta {
                values.extend(
                    kept.iter()
                        .map(|&(image, index)| value(meta, &labels[image], &labels[image].objects[index])),
                );
            }
            values.resize(end, fill.clone());
        }
        values
    }

    pub fn boxes(&self, arrangement: &Arrangement, schema: &TensorSchema, output: &OutputConfig) -> Tensor {
        let size = arrangement.state.layout().shapes[output.views[0]].size();
        let boxes = self.per_slot(arrangement, output, [0.0; 4], |meta, _, object| {
            let numbers = output.labels.box_format.of_corners(object.bounds, meta.unpadded.unwrap_or(size));
            numbers.map(|number| number as f32)
        });
        Tensor::small(schema.shape(arrangement.rows.len(), &[self.slots, 4]), boxes.as_flattened())
    }

    pub fn labels(&self, arrangement: &Arrangement, schema: &TensorSchema, output: &OutputConfig) -> Tensor {
        let labels = self.per_slot(arrangement, output, -1, |_, labels, object| {
            labels.annotations.objects[object.index].label
        });
        Tensor::small::<i64>(schema.shape(arrangement.rows.len(), &[self.slots]), &labels)
    }

    /// The number of objects in each picture.
    pub fn counts(&self) -> Vec<i64> {
        self.kept.iter().map(|objects| objects.len() as i64).collect()
    }

    pub fn keypoints(
        &self,
        arrangement: &Arrangement,
        schema: &TensorSchema,
        output: &OutputConfig,
    ) -> Tensor {
        let count = arrangement.state.shared.progress.feed.outline().annotated.keypoints;
        let objects = self.per_slot(arrangement, output, Vec::new(), |_, _, object| object.keypoints.clone());
        let mut points = vec![[0f32; 3]; objects.len() * count];
        for (into, object) in points.chunks_exact_mut(count).zip(objects) {
            for (into, point) in into.iter_mut().zip(object) {
                *into = point.map(|number| number as f32);
            }
        }
        Tensor::small(schema.shape(arrangement.rows.len(), &[self.slots, count, 3]), points.as_flattened())
    }
}
