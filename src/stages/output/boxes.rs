//! The boxes of an output, and their keypoints.

use crate::plan::{PictureMeta, Tracked};
use crate::spec::{LabelConfig, OutputConfig};
use crate::stages::batch::Arrangement;
use crate::tensor::Tensor;

/// The objects that an output keeps.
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
    let is_kept = |object: &Tracked| object.reaches(config.min_visibility, config.min_size);
    let images = meta.labels.iter().enumerate();
    images
        .flat_map(|(image, labels)| {
            (0..labels.objects.len()).filter(|&at| is_kept(&labels.objects[at])).map(move |at| (image, at))
        })
        .collect()
}

impl Objects {
    /// `None` if the output has no boxes.
    pub fn new(arranged: &Arrangement, output: &OutputConfig) -> Option<Self> {
        let config = Some(&output.labels)
            .filter(|config| config.boxes && arranged.state.shared.progress.feed.outline().annotated.boxes)?;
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
        Some(Self { kept, places })
    }

    /// Each is named by what follows the output's name.
    pub fn tensors(&self, arranged: &Arrangement, output: &OutputConfig) -> Vec<(&'static str, Tensor)> {
        let (places, all) = (self.places, self.kept.len() * self.places);
        let points = if output.labels.keypoints {
            arranged.state.shared.progress.feed.outline().annotated.keypoints
        } else {
            0
        };
        let (mut boxes, mut labels, mut keypoints) =
            (vec![[0f32; 4]; all], vec![-1; all], vec![[0f32; 3]; all * points]);
        let pictures = arranged.metas_of(output).into_iter().zip(&self.kept).enumerate();
        for (picture, meta, kept) in
            pictures.filter_map(|(picture, (meta, kept))| Some((picture, meta?, kept)))
        {
            for (place, &(image, at)) in (picture * places..).zip(kept) {
                let object = &meta.labels[image].objects[at];
                boxes[place] = object.bounds.map(|side| side as f32);
                labels[place] = meta.labels[image].annotations.objects[object.index].label;
                for (into, point) in keypoints[place * points..][..points].iter_mut().zip(&object.keypoints) {
                    *into = point.map(|number| number as f32);
                }
            }
        }
        let counts: Vec<_> = self.kept.iter().map(|objects| objects.len() as i64).collect();
        let shape =
            |last: &[usize]| [&output.leading_axes(self.kept.len() / output.views.len()), last].concat();
        let mut tensors = vec![
            ("boxes", Tensor::small(shape(&[places, 4]), boxes.as_flattened())),
            ("box_labels", Tensor::small::<i64>(shape(&[places]), &labels)),
            ("box_count", Tensor::small(shape(&[]), &counts)),
        ];
        tensors
            .extend((points > 0).then(|| {
                ("keypoints", Tensor::small(shape(&[places, points, 3]), keypoints.as_flattened()))
            }));
        tensors
    }
}
