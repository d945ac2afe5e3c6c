//! The boxes of an output, and their keypoints.

use crate::control::batch_schema::TensorSchema;
use crate::plan::{PictureMeta, TrackedAnnotations, TrackedObject};
use crate::spec::{LabelConfig, OutputConfig};
use crate::stages::batch::Arrangement;
use crate::tensor::Tensor;

/// The objects that an output keeps.
#[derive(Default)]
pub struct Objects {
    /// For each of its pictures, each object as an index into the picture's labels and one into their objects.
    pub kept: Vec<Vec<(usize, usize)>>,
    /// The places for objects that each picture has in the tensors.
    pub places: usize,
}

/// The metadata of each picture of an output. A row that is not valid has none, so that it gets no targets even
/// though it repeats the pixels of another row.
pub fn valid_metas<'a>(arranged: &'a Arrangement, output: &OutputConfig) -> Vec<Option<&'a PictureMeta>> {
    let (rows, mut metas) = (&arranged.rows, arranged.metas_of(output));
    let pictures_per_row = metas.len() / rows.len().max(1);
    for (row, metas) in rows.iter().zip(metas.chunks_mut(pictures_per_row.max(1))) {
        if !row.valid {
            metas.fill(None);
        }
    }
    metas
}

fn kept(meta: &PictureMeta, config: &LabelConfig) -> Vec<(usize, usize)> {
    let is_kept = |object: &TrackedObject| object.reaches(config.min_visibility, config.min_size);
    let images = meta.labels.iter().enumerate();
    images
        .flat_map(|(image, labels)| {
            (0..labels.objects.len()).filter(|&at| is_kept(&labels.objects[at])).map(move |at| (image, at))
        })
        .collect()
}

impl Objects {
    /// There are none if the output has no boxes.
    pub fn new(arranged: &Arrangement, output: &OutputConfig) -> Self {
        let config = &output.labels;
        if !config.boxes || !arranged.state.shared.progress.feed.outline().annotated.boxes {
            return Self::default();
        }
        let mut kept: Vec<_> = valid_metas(arranged, output)
            .iter()
            .map(|meta| meta.map_or(Vec::new(), |meta| kept(meta, config)))
            .collect();
        let most = kept.iter().map(Vec::len).max().unwrap_or(0);
        let places = config.max_boxes.unwrap_or(most);
        for (objects, picture) in kept.iter_mut().zip(arranged.pictures_of(output)) {
            if let Some((row, ..)) = picture.filter(|_| objects.len() > places) {
                tracing::warn!(
                    "{} has {} boxes in output `{}`, and loses all after `max_boxes` ({places})",
                    arranged.state.ticket.key(row),
                    objects.len(),
                    output.name
                );
                objects.truncate(places);
            }
        }
        Self { kept, places }
    }

    /// One value for each place of each picture: what `value` gives for its object, or `fill` where it has none.
    fn per_place<T: Clone>(
        &self,
        arranged: &Arrangement,
        output: &OutputConfig,
        fill: T,
        value: impl Fn(&TrackedAnnotations, &TrackedObject) -> T,
    ) -> Vec<T> {
        let mut values = Vec::with_capacity(self.kept.len() * self.places);
        for (meta, kept) in arranged.metas_of(output).into_iter().zip(&self.kept) {
            let end = values.len() + self.places;
            if let Some(PictureMeta { labels, .. }) = meta {
                values.extend(
                    kept.iter().map(|&(image, at)| value(&labels[image], &labels[image].objects[at])),
                );
            }
            values.resize(end, fill.clone());
        }
        values
    }

    pub fn boxes(&self, arranged: &Arrangement, schema: &TensorSchema, output: &OutputConfig) -> Tensor {
        let boxes =
            self.per_place(arranged, output, [0.0; 4], |_, object| object.bounds.map(|side| side as f32));
        Tensor::small(schema.shape(arranged.rows.len(), &[self.places, 4]), boxes.as_flattened())
    }

    pub fn labels(&self, arranged: &Arrangement, schema: &TensorSchema, output: &OutputConfig) -> Tensor {
        let labels = self
            .per_place(arranged, output, -1, |labels, object| labels.annotations.objects[object.index].label);
        Tensor::small::<i64>(schema.shape(arranged.rows.len(), &[self.places]), &labels)
    }

    pub fn counts(&self) -> Vec<i64> {
        self.kept.iter().map(|objects| objects.len() as i64).collect()
    }

    pub fn keypoints(&self, arranged: &Arrangement, schema: &TensorSchema, output: &OutputConfig) -> Tensor {
        let count = arranged.state.shared.progress.feed.outline().annotated.keypoints;
        let objects = self.per_place(arranged, output, Vec::new(), |_, object| object.keypoints.clone());
        let mut points = vec![[0f32; 3]; objects.len() * count];
        for (into, object) in points.chunks_exact_mut(count).zip(objects) {
            for (into, point) in into.iter_mut().zip(object) {
                *into = point.map(|number| number as f32);
            }
        }
        Tensor::small(schema.shape(arranged.rows.len(), &[self.places, count, 3]), points.as_flattened())
    }
}
