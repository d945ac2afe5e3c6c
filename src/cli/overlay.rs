//! Draws an output's masks, boxes and keypoints on its pictures.

use crate::base::geometry::Size;
use crate::{Batch, BoxFormat, DType, Element, Tensor};
use image::{Rgb, RgbImage};

use super::CommandResult;

/// The labels of one picture of an output.
pub struct Overlay<'a> {
    pub batch: &'a Batch,
    pub output: &'a str,
    /// The output's masks, on the host.
    pub mask: Option<&'a Tensor>,
    /// The picture's index among all pictures of the output.
    pub index: usize,
    /// The number of pictures in the output.
    pub picture_count: usize,
    /// The output's height and width, of which the drawn picture may be a shrunk copy.
    pub size: [usize; 2],
}

/// The colour of a class. Neighbouring numbers get colours that are far apart.
fn colour(number: i64) -> Rgb<u8> {
    let hue = (number as f64 * 0.618_034).rem_euclid(1.0);
    Rgb([0.0, 1.0, 2.0]
        .map(|third| (255.0 * (0.5 + (std::f64::consts::TAU * (hue - third / 3.0)).cos())) as u8))
}

impl Overlay<'_> {
    /// This picture's part of the tensor `OUTPUT.suffix`, which is empty if there is none.
    fn labels<T: Element>(&self, suffix: &str) -> CommandResult<&[T]> {
        let Ok(tensor) = self.batch.tensor(&format!("{}.{suffix}", self.output)) else { return Ok(&[]) };
        self.own_part(tensor)
    }

    /// This picture's part of one of its output's tensors.
    fn own_part<'t, T: Element>(&self, tensor: &'t Tensor) -> CommandResult<&'t [T]> {
        let all = tensor.as_slice::<T>()?;
        Ok(&all[self.index * all.len() / self.picture_count..][..all.len() / self.picture_count])
    }

    pub fn draw(&self, picture: &mut RgbImage) -> CommandResult {
        self.draw_mask(picture)?;
        let scale = picture.width() as f32 / self.size[1] as f32;
        let mut fill = |[left, top, right, bottom]: [f32; 4], colour: Rgb<u8>| {
            let right = (right.ceil() as u32).min(picture.width());
            let bottom = (bottom.ceil() as u32).min(picture.height());
            for y in top as u32..bottom {
                for x in left as u32..right {
                    picture.put_pixel(x, y, colour);
                }
            }
        };
        let count = self.labels::<i64>("box_count")?.first().map_or(0, |&count| count as usize);
        let boxes = self.labels::<f32>("boxes")?.as_chunks::<4>().0;
        let format = self.batch.box_formats.iter().find(|(name, _)| name == self.output);
        let format = format.map_or(BoxFormat::Xyxy, |&(_, format)| format);
        let size = match *self.labels::<i64>("size")? {
            [height, width] => Size::new(height as usize, width as usize),
            _ => Size::new(self.size[0], self.size[1]),
        };
        for (bounds, &label) in boxes.iter().zip(self.labels("box_labels")?).take(count) {
            let [left, top, right, bottom] =
                format.to_corners(bounds.map(f64::from), size).map(|side| side as f32 * scale);
            let sides = [
                [left, top, left + 1.0, bottom],
                [left, top, right, top + 1.0],
                [right - 1.0, top, right, bottom],
                [left, bottom - 1.0, right, bottom],
            ];
            for side in sides {
                fill(side, colour(label));
            }
        }
        let keypoints = self.labels::<f32>("keypoints")?.as_chunks::<3>().0;
        let points_per_box = keypoints.len() / self.labels::<i64>("box_labels")?.len().max(1);
        for (index, [x, y, _]) in keypoints.iter().enumerate().filter(|(_, point)| point[2] > 0.0) {
            // In COCO's order, left points are odd and right ones even.
            let is_left = index % points_per_box % 2 == 1;
            let colour = if is_left { Rgb([0, 255, 0]) } else { Rgb([255, 0, 255]) };
            fill([x * scale - 1.5, y * scale - 1.5, x * scale + 1.5, y * scale + 1.5], colour);
        }
        Ok(())
    }

    /// Tints each pixel whose mask value is not 0.
    fn draw_mask(&self, picture: &mut RgbImage) -> CommandResult {
        let Some(mask) = self.mask else { return Ok(()) };
        let values: Vec<i64> = match mask.dtype() {
            DType::U8 => self.own_part::<u8>(mask)?.iter().map(|&value| value.into()).collect(),
            DType::I32 => self.own_part::<i32>(mask)?.iter().map(|&value| value.into()).collect(),
            _ => self.own_part(mask)?.to_vec(),
        };
        let [height, width] = self.size;
        let (drawn_width, drawn_height) = picture.dimensions();
        for (plane, values) in (0..).zip(values.chunks_exact(height * width)) {
            for (x, y, pixel) in picture.enumerate_pixels_mut() {
                let mask_y = y as usize * height / drawn_height as usize;
                let mask_x = x as usize * width / drawn_width as usize;
                let value = values[mask_y * width + mask_x];
                if value != 0 {
                    for (level, tint) in pixel.0.iter_mut().zip(colour(value + plane).0) {
                        *level = level.midpoint(tint);
                    }
                }
            }
        }
        Ok(())
    }
}
