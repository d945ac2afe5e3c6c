//! Pictures whose every pixel follows from a formula.

use image::{ExtendedColorType, ImageFormat};

/// The height and width of a [`tile`]. They differ and are odd, so swapped axes and strides show.
pub const TILE: [usize; 2] = [5, 7];

/// Repeatable noise: the finaliser of MurmurHash3.
pub fn noise(seed: usize) -> usize {
    let mix = |x: u64, factor: u64| (x ^ (x >> 33)).wrapping_mul(factor);
    (mix(mix(seed as u64 + 1, 0xff51_afd7_ed55_8ccd), 0xc4ce_b9fe_1a85_ec53) >> 33) as usize
}

pub fn pixel(seed: usize, y: usize, x: usize) -> [u8; 3] {
    let [red, green, blue, ..] = noise((seed << 32) + (y << 16) + x).to_le_bytes();
    [red, green, blue]
}

/// Rows of RGB.
pub fn pixels(seed: usize, [height, width]: [usize; 2]) -> Vec<u8> {
    (0..height).flat_map(|y| (0..width).flat_map(move |x| pixel(seed, y, x))).collect()
}

pub fn encode(format: ImageFormat, seed: usize, size: [usize; 2]) -> Vec<u8> {
    let (mut file, rgb, [height, width]) = (Vec::new(), pixels(seed, size), size.map(|side| side as u32));
    if format == ImageFormat::Jpeg {
        let encoder = jpeg_encoder::Encoder::new(&mut file, 85);
        encoder.encode(&rgb, width as u16, height as u16, jpeg_encoder::ColorType::Rgb).unwrap();
    } else {
        let into = &mut std::io::Cursor::new(&mut file);
        image::write_buffer_with_format(into, &rgb, width, height, ExtendedColorType::Rgb8, format).unwrap();
    }
    file
}

pub fn png(seed: usize, size: [usize; 2]) -> Vec<u8> {
    encode(ImageFormat::Png, seed, size)
}

pub fn jpeg(seed: usize, size: [usize; 2]) -> Vec<u8> {
    encode(ImageFormat::Jpeg, seed, size)
}

pub fn bmp(seed: usize, size: [usize; 2]) -> Vec<u8> {
    encode(ImageFormat::Bmp, seed, size)
}

pub fn tile(seed: usize) -> Vec<u8> {
    png(seed, TILE)
}

/// The raw batch of these tiles.
pub fn tile_pixels(seeds: impl IntoIterator<Item = usize>) -> Vec<u8> {
    seeds.into_iter().flat_map(|seed| pixels(seed, TILE)).collect()
}

/// Small images of several formats and sizes.
pub fn assorted(count: usize) -> Vec<Vec<u8>> {
    let size = |seed: usize| [2 * seed, 2 * seed + 1].map(|side| 17 + noise(side) % 90);
    (0..count).map(|seed| [jpeg, png, jpeg, bmp][seed % 4](seed, size(seed))).collect()
}
