//! Turns an output's pictures, of any depth and bands, into ones that a person can judge.

use image::{Rgb, RgbImage, imageops};

use super::CommandResult;
use crate::{Channels, DType, Format, Layout, Tensor};

/// The colour of a pixel that is not a finite number.
const MISSING: Rgb<u8> = Rgb([255, 0, 255]);

/// The share of the numbers that a stretch leaves beyond black, and that beyond white.
const TAIL: f64 = 0.01;

/// About this many pixels of a batch decide its stretch.
const SAMPLED_PIXELS: usize = 1 << 16;

/// The side of a square of the chequerboard that shows through transparency.
const SQUARE: u32 = 8;

/// The pictures of one tensor, with its normalisation undone.
pub struct ShownPictures {
    /// By picture, row, column and band.
    numbers: Vec<f32>,
    width: u32,
    height: u32,
    has_alpha: bool,
    /// For each band, the numbers that show as black and as white. All pictures share them, so they can be compared.
    ranges: Vec<[f32; 2]>,
}

impl ShownPictures {
    /// `tensor` is an output of pictures that have pixels.
    pub fn of(tensor: &Tensor) -> CommandResult<Self> {
        let (own, [height, width]) = tensor.format().zip(tensor.image_size()).expect("it has pictures");
        let bands = own.channel_count();
        let mut numbers = vec![0.0; tensor.shape().iter().product()];
        let format = Format::new(DType::F32).layout(Layout::Nhwc).channels(Channels::All);
        let is_unscaled = own.keeps_numbers && !tensor.is_rgb8();
        tensor.copy_into(&mut numbers, &if is_unscaled { format.unscaled() } else { format })?;
        let has_alpha = own.channels == Channels::Rgba;
        let stretch = |of_bands| percentiles(&numbers, bands, of_bands);
        let mut ranges = match bands - usize::from(has_alpha) {
            _ if tensor.is_rgb8() => vec![[0.0, 1.0]; bands],
            colours @ (1 | 3) => {
                let [low, high] = stretch(0..colours);
                // An ordinary picture stays as it is. One that would be nearly black, or is no share of white, does not.
                let is_ordinary = low > -0.05 && (0.5..1.05).contains(&high);
                vec![if is_ordinary { [0.0, 1.0] } else { [low, high] }; colours]
            }
            colours => (0..colours).map(|band| stretch(band..band + 1)).collect(),
        };
        if has_alpha {
            let opaque = numbers.iter().skip(3).step_by(4).copied().fold(1.0, f32::max);
            ranges.push([0.0, opaque]);
        }
        Ok(Self { numbers, width: width as u32, height: height as u32, has_alpha, ranges })
    }

    /// A pixel's band from 0 to 1, or NaN.
    fn share(&self, picture: usize, [x, y]: [u32; 2], band: usize) -> f32 {
        let pixel = (picture * self.height as usize + y as usize) * self.width as usize + x as usize;
        let number = self.numbers[pixel * self.ranges.len() + band];
        let [black, white] = self.ranges[band];
        if number.is_finite() { ((number - black) / (white - black)).clamp(0.0, 1.0) } else { f32::NAN }
    }

    /// A picture with these bands as red, green and blue.
    fn composite(&self, picture: usize, bands: [usize; 3]) -> RgbImage {
        RgbImage::from_fn(self.width, self.height, |x, y| {
            let opacity = if self.has_alpha { self.share(picture, [x, y], 3) } else { 1.0 };
            let board = if (x / SQUARE + y / SQUARE).is_multiple_of(2) { 0.4 } else { 0.6 };
            let shares =
                bands.map(|band| self.share(picture, [x, y], band) * opacity + board * (1.0 - opacity));
            if shares.iter().any(|share| share.is_nan()) {
                MISSING
            } else {
                Rgb(shares.map(|share| (255.0 * share).round() as u8))
            }
        })
    }

    /// The bands other than alpha.
    fn colours(&self) -> usize {
        self.ranges.len() - usize::from(self.has_alpha)
    }

    /// A picture in grey or RGB. Other bands give false colours: the last as red, the middle one, and the first.
    pub fn picture(&self, picture: usize) -> RgbImage {
        let last = self.colours() - 1;
        self.composite(picture, if last == 2 { [0, 1, 2] } else { [last, last / 2, 0] })
    }

    /// For a picture that is neither grey nor RGB, all its bands in reading order, within `width` and `height`.
    pub fn band_grid(&self, picture: usize, (width, height): (u32, u32)) -> Option<RgbImage> {
        let bands = Some(self.colours()).filter(|bands| ![1, 3].contains(bands))?;
        let side = (bands - 1).isqrt() as u32 + 1;
        let (cell_width, cell_height) = ((width / side).max(2), (height / side).max(2));
        let mut grid = RgbImage::from_pixel(side * cell_width, side * cell_height, Rgb([32; 3]));
        for (cell, band) in (0..).zip(0..bands) {
            let small =
                imageops::thumbnail(&self.composite(picture, [band; 3]), cell_width - 1, cell_height - 1);
            imageops::replace(
                &mut grid,
                &small,
                (cell % side * cell_width).into(),
                (cell / side * cell_height).into(),
            );
        }
        Some(grid)
    }
}

/// The ends of all but the [`TAIL`]s of the finite numbers in some of the `bands`. The second is above the first.
fn percentiles(numbers: &[f32], bands: usize, chosen: std::ops::Range<usize>) -> [f32; 2] {
    // An odd step does not keep to a few columns.
    let pixels = numbers.chunks_exact(bands).step_by((numbers.len() / bands / SAMPLED_PIXELS) | 1);
    let mut finite = Vec::from_iter(
        pixels.flat_map(|pixel| &pixel[chosen.clone()]).copied().filter(|number| number.is_finite()),
    );
    finite.sort_unstable_by(f32::total_cmp);
    let tail = (finite.len() as f64 * TAIL) as usize;
    match finite[tail..finite.len() - tail] {
        [low, .., high] if high > low => [low, high],
        [flat, ..] => [flat.min(0.0), flat.max(1.0)],
        [] => [0.0, 1.0],
    }
}
