//! Cuts the tiles out of a picture, as luma and chroma. Beyond its edges, the last column and the last line repeat.

use super::transform::{LANES, Strip};
use crate::base::geometry::Size;

const WIDTH: usize = 16 * LANES;

/// `N` pixels of line `y` from `left` on.
#[inline(always)]
fn line<const N: usize, const CHANNELS: usize>(
    levels: &[u8],
    size: Size,
    y: usize,
    left: usize,
) -> [[u8; CHANNELS]; N] {
    let pixels = &levels.as_chunks().0[y.min(size.height - 1) * size.width..][left..size.width];
    pixels.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [pixels[pixels.len() - 1]; N];
        padded[..pixels.len()].copy_from_slice(pixels);
        padded
    })
}

#[inline(always)]
pub fn grey_tile(levels: &[u8], size: Size, top: usize, left: usize) -> Strip {
    std::array::from_fn(|y| bytemuck::cast(line::<{ 8 * LANES }, 1>(levels, size, top + y, left)))
}

/// Eight MCUs side by side.
pub struct ColourTile {
    /// The upper and the lower half, each with its left and its right strip.
    pub luma: [[Strip; 2]; 2],
    pub chroma: [Strip; 2],
}

/// Converts a line by JFIF's formulas, with weights in parts of 65,536. Gives the luma, and adds the chroma to `sums`.
#[inline(always)]
fn convert(pixels: &[[u8; 3]; WIDTH], sums: &mut [[u16; WIDTH]; 2]) -> [u8; WIDTH] {
    const CHROMA_OFFSET: i32 = (128 << 16) + 32_767;
    let mut luma = [0; WIDTH];
    for (x, &[red, green, blue]) in pixels.iter().enumerate() {
        let (red, green, blue) = (i32::from(red), i32::from(green), i32::from(blue));
        luma[x] = ((19_595 * red + 38_470 * green + 7471 * blue + 32_768) >> 16) as u8;
        sums[0][x] += ((32_768 * blue - 11_059 * red - 21_709 * green + CHROMA_OFFSET) >> 16) as u16;
        sums[1][x] += ((32_768 * red - 27_439 * green - 5329 * blue + CHROMA_OFFSET) >> 16) as u16;
    }
    luma
}

impl ColourTile {
    pub const EMPTY: Self = Self { luma: [[[[0; 8 * LANES]; 8]; 2]; 2], chroma: [[[0; 8 * LANES]; 8]; 2] };

    #[inline(always)]
    pub fn fill(&mut self, levels: &[u8], size: Size, top: usize, left: usize) {
        for pair in 0..8 {
            let mut sums = [[0; WIDTH]; 2];
            for y in [2 * pair, 2 * pair + 1] {
                let halves: [[u8; 8 * LANES]; 2] =
                    bytemuck::cast(convert(&line(levels, size, top + y, left), &mut sums));
                for (strip, half) in self.luma[y / 8].iter_mut().zip(halves) {
                    strip[y % 8] = half;
                }
            }
            for (strip, sums) in self.chroma.iter_mut().zip(&sums) {
                // Below the picture, it is the last line of the chroma that repeats.
                if top + 2 * pair >= size.height {
                    strip[pair] = strip[pair - 1];
                    continue;
                }
                // Halves round down and up by turns.
                for (x, (level, [first, second])) in
                    strip[pair].iter_mut().zip(sums.as_chunks().0).enumerate()
                {
                    *level = ((first + second + 1 + x as u16 % 2) >> 2) as u8;
                }
            }
        }
    }
}
