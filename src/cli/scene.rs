//! Pictures that the command makes by itself: a landscape with a house, and a sun on its left.

use std::path::Path;

use image::{Rgb, RgbImage};
use jpeg_encoder::{ColorType, Encoder};

use super::{CommandError, CommandResult};

/// Each class's name, and the colours of its sky and its land.
pub const CLASSES: [(&str, [f32; 3], [f32; 3]); 4] = [
    ("day", [90., 160., 240.], [60., 150., 70.]),
    ("desert", [130., 190., 225.], [215., 165., 90.]),
    ("dusk", [225., 110., 80.], [80., 50., 105.]),
    ("night", [20., 30., 85.], [45., 75., 95.]),
];

/// The left, top, width and height of the house, as shares of the picture's longer side.
pub const HOUSE: [f32; 4] = [0.46, 0.3, 0.28, 0.28];

/// A pseudo-random number from 0 to 1, which depends only on the arguments.
fn noise(a: u32, b: u32) -> f32 {
    let mixed = (a.wrapping_mul(0x9e37_79b1) ^ b.wrapping_mul(0x85eb_ca6b)).wrapping_add(0x27d4_eb2f);
    let mixed = (mixed ^ mixed >> 15).wrapping_mul(0x2c1b_3c6d);
    ((mixed ^ mixed >> 12).wrapping_mul(0x297a_2d39) >> 8) as f32 / (1 << 24) as f32
}

/// The house's colour at a position, given as shares of its box, or `None` outside the house.
fn house(x: f32, y: f32) -> Option<[f32; 3]> {
    let is_window =
        (0.5..0.8).contains(&y) && [0.22, 0.58].iter().any(|left| (0.0..0.2).contains(&(x - left)));
    match (y < 0.4, (x - 0.5).abs()) {
        (true, off_centre) => (off_centre < 1.25 * y).then_some([185., 55., 45.]),
        (false, off_centre) => (off_centre < 0.4 && y < 1.0).then_some(if is_window {
            [40., 45., 70.]
        } else {
            [225., 215., 195.]
        }),
    }
}

/// Paints the scene with this number. With a `grain` of 28 levels of noise, its JPEG is as large as a photo's.
pub fn paint(number: u32, [height, width]: [u32; 2], grain: f32) -> RgbImage {
    let (_, sky, land) = CLASSES[number as usize % CLASSES.len()];
    let draw = |key: u32| noise(number, key);
    let side = width.max(height) as f32;
    let pixel = |index: u32| {
        let (x, y) = ((index % width) as f32 / side, (index / width) as f32 / side);
        let ridge_top = |ridge: u32| {
            0.34 + 0.11 * ridge as f32 + 0.05 * (x * (5.0 + 11.0 * draw(ridge)) + 6.0 * draw(ridge + 4)).sin()
        };
        let in_sun = (x - 0.14 - 0.2 * draw(8)).hypot(y - 0.1 - 0.12 * draw(9)) < 0.065;
        let colour = match (0..4).rfind(|&ridge| y > ridge_top(ridge)) {
            Some(nearest) => land.map(|level| level * (1.15 - 0.17 * nearest as f32)),
            None if in_sun => [255.0, 240.0, 190.0],
            None => sky.map(|level| level + 137.0 * y),
        };
        let colour = house((x - HOUSE[0]) / HOUSE[2], (y - HOUSE[1]) / HOUSE[3]).unwrap_or(colour);
        colour.map(|level| (level + grain * (noise(index, number) - 0.5)) as u8)
    };
    RgbImage::from_fn(width, height, |x, y| Rgb(pixel(y * width + x)))
}

/// Writes a JPEG file, and creates its folder if it is missing.
pub fn write_jpeg(picture: &RgbImage, quality: u8, path: &Path) -> CommandResult {
    let write = || -> Result<(), Box<dyn std::error::Error>> {
        let mut file = Vec::new();
        Encoder::new(&mut file, quality).encode(
            picture,
            picture.width() as u16,
            picture.height() as u16,
            ColorType::Rgb,
        )?;
        std::fs::create_dir_all(path.with_file_name(""))?;
        Ok(std::fs::write(path, file)?)
    };
    write().map_err(|cause| CommandError::cannot_write(path, cause))
}
