//! The two steps of contrast-limited adaptive histogram equalization, in OpenCV's arithmetic. They take one band, so
//! that the tables of a deep picture's bands can share their memory. Numbers that are not finite do not count, and stay.

use bytemuck::{Pod, Zeroable};

use crate::base::geometry::{Region, Size, reflect};
use crate::base::pixel::PixelType;
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;
use crate::steps::encode::{Encoder, StepArguments, StepWindows};
use crate::steps::{BuiltInStep, StepInput, StepTarget};

/// What both steps know. Mirrors its namesake in `kernels/steps/filters/clahe.cl`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Clahe {
    /// The picture's bands, or 0 for 8-bit RGB.
    bands: u32,
    band: u32,
    /// This and the next two are for x and y.
    tiles: [u32; 2],
    tile_size: [u32; 2],
    tiles_per_pixel: [f32; 2],
    bins: u32,
    /// The most that a bin may count.
    limit: u32,
    /// The number of the first bin.
    origin: f32,
    bins_per_number: f32,
    numbers_per_bin: f32,
    /// The last bin over a tile's pixels. It is given, since a device's quotient may differ.
    bins_per_pixel: f32,
}

impl Clahe {
    /// Equalizes `band` of a picture of `size` within `range`. `bins` are spread evenly over that, and each may hold
    /// `clip_limit` times its even share. A limit of 0 is none.
    pub fn new(
        (pixel, band): (PixelType, usize),
        size: Size,
        tiles: Size,
        (bins, range): (usize, [f32; 2]),
        clip_limit: f64,
    ) -> Self {
        // Where either side needs padding, OpenCV pads both.
        let is_padded = !size.width.is_multiple_of(tiles.width) || !size.height.is_multiple_of(tiles.height);
        let sides = [size.width / tiles.width, size.height / tiles.height];
        let tile_size = sides.map(|side| side as u32 + u32::from(is_padded));
        let area = f64::from(tile_size[0]) * f64::from(tile_size[1]);
        let last_bin = (bins - 1) as f32;
        Self {
            bands: StepArguments::for_pixels(0, pixel).second,
            band: band as u32,
            tiles: [tiles.width as u32, tiles.height as u32],
            tile_size,
            tiles_per_pixel: tile_size.map(|side| 1.0 / side as f32),
            bins: bins as u32,
            limit: if clip_limit > 0.0 {
                ((clip_limit * area / bins as f64) as u32).max(1)
            } else {
                u32::MAX
            },
            origin: range[0],
            bins_per_number: last_bin / (range[1] - range[0]),
            numbers_per_bin: (range[1] - range[0]) / last_bin,
            bins_per_pixel: last_bin / area as f32,
        }
    }

    /// The words of all tables.
    pub fn table_words(&self) -> usize {
        self.tile_count() * self.bins as usize
    }

    fn tile_count(&self) -> usize {
        (self.tiles[0] * self.tiles[1]) as usize
    }

    fn words(&self) -> usize {
        self.bands.max(1) as usize
    }

    /// The bin of the pixel with this index among `pixels`, if its number is finite.
    #[inline(always)]
    fn bin(&self, pixels: &[u32], index: usize) -> Option<usize> {
        if self.bands == 0 {
            return Some((pixels[index] >> (8 * self.band) & 255) as usize);
        }
        let number = f32::from_bits(pixels[index * self.words() + self.band as usize]);
        let bin = ((number - self.origin) * self.bins_per_number + 0.5) as u32;
        number.is_finite().then_some(bin.min(self.bins - 1) as usize)
    }

    /// Turns a tile's histogram into its table. What the limit cuts off is shared among all bins.
    fn accumulate(&self, bins: &mut [u32]) {
        let total: u32 = bins.iter().sum();
        let cut = total - bins.iter().map(|&count| count.min(self.limit)).sum::<u32>();
        let (for_each, rest) = (cut / self.bins, cut % self.bins);
        let gap = self.bins / rest.max(1);
        let is_whole = total == self.tile_size[0].wrapping_mul(self.tile_size[1]);
        let scale = if is_whole { self.bins_per_pixel } else { (self.bins - 1) as f32 / total as f32 };
        let mut kept = 0;
        for (bin, entry) in (0..).zip(bins) {
            kept += (*entry).min(self.limit);
            let reached = kept + for_each * (bin + 1) + rest.min(bin / gap + 1);
            *entry = if total == 0 { bin } else { (reached as f32 * scale).round_ties_even() as u32 };
        }
    }

    /// On one axis, the two tiles whose centres lie around a pixel, and the share of the second.
    #[inline(always)]
    fn tiles_around(&self, axis: usize, pixel: usize) -> ([usize; 2], f32) {
        let place = pixel as f32 * self.tiles_per_pixel[axis] - 0.5;
        let before = place.floor();
        let tile = |step: i32| (before as i32 + step).clamp(0, self.tiles[axis] as i32 - 1) as usize;
        ([tile(0), tile(1)], place - before)
    }
}

/// Makes each tile's table, which has a word for each bin.
pub struct ClaheTables(pub Clahe);

impl BuiltInStep for ClaheTables {
    fn needs(&self, _: Region, _: usize, size: Size) -> Region {
        Region::whole(size)
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, _: &mut BumpAllocator) {
        make_tables(&self.0, inputs[0], &mut target.pixels[..self.0.table_words()]);
    }

    fn encode(&self, _: &StepWindows, encoder: &mut Encoder) -> StepArguments {
        StepArguments { detail: encoder.put(&[self.0]), ..StepArguments::default() }
    }

    fn is_reduction(&self) -> bool {
        true
    }

    fn reduction_groups(&self) -> usize {
        self.0.tile_count()
    }
}

fn make_tables(clahe: &Clahe, input: StepInput, tables: &mut [u32]) {
    let [width, height] = clahe.tile_size.map(i64::from);
    for (tile, bins) in (0..).zip(tables.chunks_exact_mut(clahe.bins as usize)) {
        let left = i64::from(tile % clahe.tiles[0]) * width;
        let top = i64::from(tile / clahe.tiles[0]) * height;
        bins.fill(0);
        for y in top..top + height {
            let start = reflect(y, input.size.height as i64) as usize * input.size.width;
            for x in left..left + width {
                if let Some(bin) =
                    clahe.bin(input.pixels, start + reflect(x, input.size.width as i64) as usize)
                {
                    bins[bin] += 1;
                }
            }
        }
        clahe.accumulate(bins);
    }
}

/// Looks each number up in the tables of the four nearest tiles, which are its second input, and interpolates.
pub struct ClaheBlend(pub Clahe);

impl BuiltInStep for ClaheBlend {
    fn needs(&self, window: Region, number: usize, size: Size) -> Region {
        if number == 0 { window } else { Region::whole(size) }
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, _: &mut BumpAllocator) {
        blend(&self.0, inputs[0], inputs[1].pixels, target);
    }

    fn encode(&self, windows: &StepWindows, encoder: &mut Encoder) -> StepArguments {
        let detail = encoder.put(&[self.0]);
        StepArguments {
            first: windows.inputs[1].offset,
            ..StepArguments::for_bands(detail, self.0.bands as usize)
        }
    }

    fn work_items(&self, window: Size) -> usize {
        window.area() * self.0.words()
    }
}

vectorised! {
    fn blend(clahe: &Clahe, input: StepInput<'_>, tables: &[u32], target: StepTarget<'_>) {
        let columns = target.window.x;
        for (y, row) in target.band_rows(clahe.words()) {
            row.copy_from_slice(input.band_row(y, columns, clahe.words()));
            let row: &mut [u32] = bytemuck::cast_slice_mut(row);
            let ([upper, lower], down) = clahe.tiles_around(1, y);
            for (index, x) in columns.range().enumerate() {
                let Some(bin) = clahe.bin(row, index) else { continue };
                let ([left, right], across) = clahe.tiles_around(0, x);
                let along = |tile_row: usize| {
                    let entry = |column: usize| tables[(tile_row * clahe.tiles[0] as usize + column) * clahe.bins as usize + bin] as f32;
                    entry(left) * (1.0 - across) + entry(right) * across
                };
                let blended = along(upper) * (1.0 - down) + along(lower) * down;
                if clahe.bands == 0 {
                    let level = u32::from(blended.round_ties_even() as u8);
                    row[index] = row[index] & !(255 << (8 * clahe.band)) | level << (8 * clahe.band);
                } else {
                    let number = blended.min((clahe.bins - 1) as f32) * clahe.numbers_per_bin + clahe.origin;
                    row[index * clahe.words() + clahe.band as usize] = number.to_bits();
                }
            }
        }
    }
}
