//! Contact sheets: what the model will see of each sample, with its labels drawn.

use crate::{Batch, Tensor};
use image::{Rgb, RgbImage, imageops};

use super::overlay::Overlay;
use super::shown::ShownPictures;
use super::{CommandError, CommandResult};

/// The pixels between two tiles.
const GAP: u32 = 4;

/// Larger pictures are shrunk to this side.
const MAX_SIDE: u32 = 512;

/// The frames of a clip are shrunk until they fit this width side by side.
const MAX_STRIP: u32 = 4096;

/// A grid of samples. Each sample has all its outputs side by side, and each clip has a line to itself.
#[derive(Default)]
pub struct ContactSheet {
    /// The tiles of each sample.
    samples: Vec<Vec<RgbImage>>,
    has_clips: bool,
}

impl ContactSheet {
    pub fn sample_count(&self) -> usize {
        self.samples.len()
    }

    /// Adds the first `rows` of a batch.
    pub fn add(&mut self, batch: &Batch, rows: usize) -> CommandResult {
        self.has_clips |= batch.tensors().any(|(_, tensor)| tensor.frames().is_some());
        self.samples.extend(pictures(batch, rows)?);
        Ok(())
    }

    pub fn draw(self) -> CommandResult<RgbImage> {
        let Self { samples, has_clips } = self;
        let views = samples
            .first()
            .map(Vec::len)
            .ok_or_else(|| CommandError::runtime("the pipeline gave no sample to show"))?;
        let tiles: Vec<_> = samples.iter().flatten().collect();
        let max_columns = if has_clips { 1 } else { tiles.len() };
        let columns = (((2 * tiles.len()).isqrt() / views).max(1) * views).min(max_columns) as u32;
        let cell = |side: fn(&RgbImage) -> u32| tiles.iter().map(|tile| side(tile)).max().unwrap_or(0) + GAP;
        let (width, height) = (cell(RgbImage::width), cell(RgbImage::height));
        let mut sheet = RgbImage::from_pixel(
            columns * width + GAP,
            (tiles.len() as u32).div_ceil(columns) * height + GAP,
            Rgb([32; 3]),
        );
        for (index, tile) in (0..).zip(tiles) {
            let left = index % columns * width + GAP;
            let top = index / columns * height + GAP;
            imageops::replace(&mut sheet, tile, left.into(), top.into());
        }
        Ok(sheet)
    }
}

/// The pictures of each of the first rows, with the outputs' normalisation undone and their labels drawn.
pub fn pictures(batch: &Batch, rows: usize) -> CommandResult<Vec<Vec<RgbImage>>> {
    let mut samples = vec![Vec::new(); rows.min(batch.len())];
    for (output, tensor) in batch.tensors() {
        let Some([height, width]) = tensor.image_size().filter(|size| size[0] > 0) else { continue };
        let frames = tensor.frames();
        // The axes between the batch's and those of one picture or clip.
        let view_axes = &tensor.shape()[1..tensor.shape().len() - 3 - usize::from(frames.is_some())];
        let per_row = view_axes.iter().product::<usize>() * frames.unwrap_or(1);
        let picture_count = batch.len() * per_row;
        let mask = batch.tensor(&format!("{output}.mask")).ok().map(Tensor::to_host).transpose()?;
        let shown = ShownPictures::of(tensor)?;
        let (width, height) = (width as u32, height as u32);
        let shrunk = |side: u32| {
            (u64::from(side) * u64::from(MAX_SIDE) / u64::from(width.max(height).max(MAX_SIDE))).max(1) as u32
        };
        for index in 0..picture_count.min(rows * per_row) {
            let mut picture = shown.picture(index);
            if width.max(height) > MAX_SIDE {
                picture = imageops::thumbnail(&picture, shrunk(width), shrunk(height));
            }
            let size = [height as usize, width as usize];
            Overlay { batch, output, mask: mask.as_ref(), index, picture_count, size }.draw(&mut picture)?;
            let bands = shown.band_grid(index, picture.dimensions()).filter(|_| frames.is_none());
            samples[index / per_row].push(picture);
            samples[index / per_row].extend(bands);
        }
        if let Some(frames) = frames {
            for pictures in &mut samples {
                let clip_frames = pictures.split_off(pictures.len() - per_row);
                pictures.extend(clip_frames.chunks(frames).map(film_strip));
            }
        }
    }
    samples.retain(|pictures| !pictures.is_empty());
    Ok(samples)
}

/// A clip's frames side by side, between two lines of sprocket holes.
fn film_strip(frames: &[RgbImage]) -> RgbImage {
    let count = frames.len() as u32;
    let (width, height) = frames[0].dimensions();
    let shrunk_width = (MAX_STRIP / count).saturating_sub(GAP / 2).clamp(1, width);
    let (width, height) = (shrunk_width, (height * shrunk_width / width).max(1));
    let step = width + GAP / 2;
    let edge = 2 * GAP;
    let is_hole =
        |x: u32, y: u32| (2..edge - 2).contains(&y.min(height + 2 * edge - 1 - y)) && x % (3 * GAP) < GAP;
    let mut strip = RgbImage::from_fn(count * step - GAP / 2, height + 2 * edge, |x, y| {
        Rgb([if is_hole(x, y) { 200 } else { 0 }; 3])
    });
    for (index, frame) in (0..).zip(frames) {
        let thumbnail = imageops::thumbnail(frame, width, height);
        imageops::replace(&mut strip, &thumbnail, (index * step).into(), edge.into());
    }
    strip
}
