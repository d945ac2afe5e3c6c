//! Draws an output's masks, boxes and keypoints on its pictures.

use crate::{Batch, DType, Element};
use image::{Rgb, RgbImage};

use super::Outcome;

/// The labels of one picture of an output.
pub struct Overlay<'a> {
    pub batch: &'a Batch,
    pub output: &'a str,
    /// The picture's place among the output's, and their number.
    pub picture: (usize, usize),
    /// The output's height and width, of which the drawn picture may be a shrunk copy.
    pub size: [usize; 2],
}

/// Neighbouring numbers get colours that are far apart.
fn colour(number: i64) -> Rgb<u8> {
    let hue = (number as f64 * 0.618_034).rem_euclid(1.0);
    Rgb([0.0, 1.0, 2.0]
        .map(|third| (255.0 * (0.5 + (std::f64::consts::TAU * (hue - third / 3.0)).cos())) as u8))
}

impl Overlay<'_> {
    /// This picture's part of the tensor `OUTPUT.suffix`, which is empty if there is none.
    fn part<T: Element>(&self, suffix: &str) -> Outcome<&[T]> {
        let Ok(tensor) = self.batch.tensor(&format!("{}.{suffix}", self.output)) else { return Ok(&[]) };
        let (all, (at, count)) = (tensor.as_slice::<T>()?, self.picture);
        Ok(&all[at * all.len() / count..][..all.len() / count])
    }

    pub fn draw(&self, picture: &mut RgbImage) -> Outcome {
        self.tint(picture)?;
        let factor = picture.width() as f32 / self.size[1] as f32;
        let mut fill = |[left, top, right, bottom]: [f32; 4], colour: Rgb<u8>| {
            let (columns, rows) = (
                left as u32..(right.ceil() as u32).min(picture.width()),
                top as u32..(bottom.ceil() as u32).min(picture.height()),
            );
            rows.for_each(|y| columns.clone().for_each(|x| picture.put_pixel(x, y, colour)));
        };
        let count = self.part::<i64>("box_count")?.first().map_or(0, |&count| count as usize);
        for (bounds, &label) in
            self.part::<f32>("boxes")?.as_chunks::<4>().0.iter().zip(self.part("box_labels")?).take(count)
        {
            let [left, top, right, bottom] = bounds.map(|side| side * factor);
            let sides = [
                [left, top, left + 1.0, bottom],
                [left, top, right, top + 1.0],
                [right - 1.0, top, right, bottom],
                [left, bottom - 1.0, right, bottom],
            ];
            sides.into_iter().for_each(|side| fill(side, colour(label)));
        }
        let keypoints = self.part::<f32>("keypoints")?.as_chunks::<3>().0;
        let each = keypoints.len() / self.part::<i64>("box_labels")?.len().max(1);
        for (at, [x, y, _]) in keypoints.iter().enumerate().filter(|(_, point)| point[2] > 0.0) {
            // In COCO's order, left points are odd and right ones even.
            let side = if at % each % 2 == 1 { Rgb([0, 255, 0]) } else { Rgb([255, 0, 255]) };
            fill([x * factor - 1.5, y * factor - 1.5, x * factor + 1.5, y * factor + 1.5], side);
        }
        Ok(())
    }

    fn tint(&self, picture: &mut RgbImage) -> Outcome {
        let Ok(mask) = self.batch.tensor(&format!("{}.mask", self.output)) else { return Ok(()) };
        let values: Vec<i64> = match mask.dtype() {
            DType::U8 => self.part::<u8>("mask")?.iter().map(|&value| value.into()).collect(),
            DType::I32 => self.part::<i32>("mask")?.iter().map(|&value| value.into()).collect(),
            _ => self.part("mask")?.to_vec(),
        };
        let ([height, width], (across, down)) = (self.size, picture.dimensions());
        for (plane, values) in (0..).zip(values.chunks_exact(height * width)) {
            for (x, y, pixel) in picture.enumerate_pixels_mut() {
                let value = values
                    [y as usize * height / down as usize * width + x as usize * width / across as usize];
                if value != 0 {
                    pixel
                        .0
                        .iter_mut()
                        .zip(colour(value + plane).0)
                        .for_each(|(level, tint)| *level = level.midpoint(tint));
                }
            }
        }
        Ok(())
    }
}
