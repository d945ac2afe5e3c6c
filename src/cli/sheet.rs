//! Contact sheets: what the model will see of each sample, with its labels drawn.

use crate::{Batch, DType, Format, Layout};
use image::{Rgb, RgbImage, imageops};

use super::overlay::Overlay;
use super::{Failure, Outcome};

const GAP: u32 = 4;

/// Larger pictures are shrunk to this side.
const MAX_SIDE: u32 = 512;

/// And the frames of a clip so far that they fit this width.
const MAX_STRIP: u32 = 4096;

/// Each sample has all its outputs side by side, and each clip a line to itself.
#[derive(Default)]
pub struct Sheet {
    samples: Vec<Vec<RgbImage>>,
    has_clips: bool,
}

impl Sheet {
    pub fn samples(&self) -> usize {
        self.samples.len()
    }

    /// Adds the first `rows` of a batch.
    pub fn add(&mut self, batch: &Batch, rows: usize) -> Outcome {
        self.has_clips |= batch.tensors().any(|(_, tensor)| tensor.frames().is_some());
        self.samples.extend(pictures(batch, rows)?);
        Ok(())
    }

    pub fn draw(self) -> Outcome<RgbImage> {
        let Self { samples, has_clips } = self;
        let views = samples
            .first()
            .map(Vec::len)
            .ok_or_else(|| Failure::run("the pipeline gave no sample to show"))?;
        let tiles: Vec<_> = samples.iter().flatten().collect();
        let columns =
            (((2 * tiles.len()).isqrt() / views).max(1) * views).min(if has_clips { 1 } else { tiles.len() })
                as u32;
        let cell = |side: fn(&RgbImage) -> u32| tiles.iter().map(|tile| side(tile)).max().unwrap_or(0) + GAP;
        let (width, height) = (cell(RgbImage::width), cell(RgbImage::height));
        let mut sheet = RgbImage::from_pixel(
            columns * width + GAP,
            (tiles.len() as u32).div_ceil(columns) * height + GAP,
            Rgb([32; 3]),
        );
        for (at, tile) in (0..).zip(tiles) {
            imageops::replace(
                &mut sheet,
                tile,
                (at % columns * width + GAP).into(),
                (at / columns * height + GAP).into(),
            );
        }
        Ok(sheet)
    }
}

/// The pictures of each of the first rows, with the outputs' normalisation undone and their labels drawn.
pub fn pictures(batch: &Batch, rows: usize) -> Outcome<Vec<Vec<RgbImage>>> {
    let mut samples = vec![Vec::new(); rows.min(batch.len())];
    for (output, tensor) in batch.tensors() {
        let Some([height, width]) = tensor.image_size().filter(|size| size[0] > 0) else { continue };
        let frames = tensor.frames();
        let views =
            tensor.shape()[1..tensor.shape().len() - 3 - frames.iter().len()].iter().product::<usize>()
                * frames.unwrap_or(1);
        let mut bytes = vec![0u8; batch.len() * views * height * width * 3];
        tensor.copy_into(&mut bytes, &Format::new(DType::U8).layout(Layout::Nhwc))?;
        let (width, height) = (width as u32, height as u32);
        let shrunk = |side: u32| {
            (u64::from(side) * u64::from(MAX_SIDE) / u64::from(width.max(height).max(MAX_SIDE))).max(1) as u32
        };
        for (index, pixels) in bytes
            .chunks_exact(bytes.len().max(1) / (batch.len() * views).max(1))
            .enumerate()
            .take(rows * views)
        {
            let picture =
                RgbImage::from_raw(width, height, pixels.to_vec()).expect("the chunk is one picture");
            let mut picture = if width.max(height) > MAX_SIDE {
                imageops::thumbnail(&picture, shrunk(width), shrunk(height))
            } else {
                picture
            };
            let size = [height as usize, width as usize];
            Overlay { batch, output, picture: (index, batch.len() * views), size }.draw(&mut picture)?;
            samples[index / views].push(picture);
        }
        for (frames, pictures) in samples.iter_mut().filter_map(|pictures| Some((frames?, pictures))) {
            let own = pictures.split_off(pictures.len() - views);
            pictures.extend(own.chunks(frames).map(film_strip));
        }
    }
    samples.retain(|pictures| !pictures.is_empty());
    Ok(samples)
}

/// A clip's frames side by side, between two rows of holes.
fn film_strip(frames: &[RgbImage]) -> RgbImage {
    let (count, (width, height)) = (frames.len() as u32, frames[0].dimensions());
    let room = (MAX_STRIP / count).saturating_sub(GAP / 2).clamp(1, width);
    let (width, height) = (room, (height * room / width).max(1));
    let (step, edge) = (width + GAP / 2, 2 * GAP);
    let is_hole =
        |x: u32, y: u32| (2..edge - 2).contains(&y.min(height + 2 * edge - 1 - y)) && x % (3 * GAP) < GAP;
    let mut strip = RgbImage::from_fn(count * step - GAP / 2, height + 2 * edge, |x, y| {
        Rgb([if is_hole(x, y) { 200 } else { 0 }; 3])
    });
    for (at, frame) in (0..).zip(frames) {
        imageops::replace(
            &mut strip,
            &imageops::thumbnail(frame, width, height),
            (at * step).into(),
            edge.into(),
        );
    }
    strip
}
