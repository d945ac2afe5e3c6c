//! Draws one of the pixels at which a picture's masks show an object.

use super::inverse::GeometryChange;
use super::{Chain, InverseMap, TrackedAnnotations};
use crate::base::error::Result;
use crate::base::geometry::{Region, Size};
use crate::base::random::Generator;
use crate::data::annotations::{Annotations, Mask};

/// About this many pixels of the picture are traced back to their source at a time.
const STRIP_PIXELS: usize = 1 << 16;

/// A bit for each pixel of a source image, which is set where its mask has an object.
struct Foreground {
    words: Vec<u64>,
    /// What a step in x and a step in y add to a pixel's index.
    strides: [usize; 2],
}

impl Foreground {
    /// `None` for an image without masks. `counts` tells whether a class is an object's. May block.
    fn new(annotations: &Annotations, counts: impl Fn(i64) -> bool) -> Result<Option<Self>> {
        let objects =
            || annotations.objects.iter().filter_map(|object| Some((object.mask.as_ref()?, object.label)));
        let classes = annotations.classes.as_ref();
        let Some(template @ &Mask { size, .. }) =
            classes.map(|classes| &classes.mask).or(objects().next().map(|(mask, _)| mask))
        else {
            return Ok(None);
        };
        let mut foreground = Self { words: vec![0; size.area().div_ceil(64)], strides: template.strides() };
        match classes {
            Some(classes) => classes.for_each_part(&mut |part| {
                for run in &part.runs {
                    foreground.set(run.start, run.len as usize, counts(run.value.into()));
                }
            })?,
            None => {
                for (mask, label) in objects() {
                    for run in &mask.runs {
                        foreground.set(run.start, run.len as usize, counts(label));
                    }
                }
            }
        }
        Ok(Some(foreground))
    }

    /// Sets or clears `len` bits from `start` on.
    fn set(&mut self, mut start: usize, len: usize, is_set: bool) {
        let end = start + len;
        while start < end {
            let count = (64 - start % 64).min(end - start);
            let bits = u64::MAX >> (64 - count) << (start % 64);
            let word = &mut self.words[start / 64];
            *word = if is_set { *word | bits } else { *word & !bits };
            start += count;
        }
    }

    fn has(&self, index: u32) -> bool {
        index != InverseMap::NONE
            && self.words.get(index as usize / 64).is_some_and(|word| word >> (index % 64) & 1 == 1)
    }
}

impl TrackedAnnotations {
    /// [`InverseMap::source_indices`] for a `strip` of whole lines.
    fn source_indices_of(&self, strip: Region, strides: [usize; 2], into: &mut [u32]) {
        let mut inverse = self.inverse.clone();
        let offset = [0.0, -(strip.y.start as f64)];
        inverse.0.push(GeometryChange::Axes {
            ratio: [1.0; 2],
            offset,
            visible: Region::whole(strip.size()),
        });
        inverse.source_indices(strip.size(), strides, into);
    }
}

impl Chain<'_> {
    /// An even draw, as x and y, from the pixels whose class `counts`. `None` if the picture has none. May block.
    pub fn draw_foreground_pixel(
        &self,
        counts: impl Fn(i64) -> bool,
        generator: &mut Generator,
    ) -> Result<Option<[usize; 2]>> {
        let Size { height, width } = self.size();
        let lines = STRIP_PIXELS.div_ceil(width).min(height);
        let mut indices = vec![0; lines * width];
        let mut seen = 0;
        let mut drawn = None;
        for labels in self.picture.meta.labels.iter().filter(|labels| labels.gives_classes) {
            let Some(foreground) = Foreground::new(&labels.annotations, &counts)? else { continue };
            for top in (0..height).step_by(lines) {
                let strip = Region::new(top, 0, Size::new(lines.min(height - top), width));
                let indices = &mut indices[..strip.size().area()];
                labels.source_indices_of(strip, foreground.strides, indices);
                let places = || (0..indices.len()).filter(|&place| foreground.has(indices[place]));
                // A draw from all pixels so far replaces the last one if it falls within this strip.
                let count = places().count();
                seen += count;
                if count > 0
                    && let Some(place) = places().nth(generator.index(seen))
                {
                    drawn = Some([place % width, top + place / width]);
                }
            }
        }
        Ok(drawn)
    }
}
