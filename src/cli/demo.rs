//! `feedmill demo`

use std::path::{Path, PathBuf};
use std::time::Duration;

use feedmill::{DeviceChoice, Spec};
use jpeg_encoder::{ColorType, Encoder};

use crate::{Failure, Outcome, bench, drive, preview, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// The contact sheet to write
    #[arg(long, value_name = "FILE", default_value = "feedmill-demo.png")]
    out: PathBuf,
    /// auto, cpu, gpu, gpu:N or opencl:N
    #[arg(long, default_value_t)]
    device: DeviceChoice,
    /// How long to measure
    #[arg(long, value_name = "S", default_value = "3", value_parser = bench::seconds)]
    seconds: Duration,
}

const IMAGES: u32 = 64;

/// Each class's name, and the colours of its sky and its land.
const CLASSES: [(&str, [f32; 3], [f32; 3]); 4] = [
    ("day", [90., 160., 240.], [60., 150., 70.]),
    ("desert", [130., 190., 225.], [215., 165., 90.]),
    ("dusk", [225., 110., 80.], [80., 50., 105.]),
    ("night", [20., 30., 85.], [45., 75., 95.]),
];

pub fn main(args: &Args) -> Outcome {
    let folder = tempfile::tempdir().map_err(|cause| Failure::write(&std::env::temp_dir(), cause))?;
    let bar = terminal::progress(Some(IMAGES.into()), "images made");
    for number in bar.wrap_iter(0..IMAGES) {
        let path =
            folder.path().join(CLASSES[number as usize % CLASSES.len()].0).join(format!("{number}.jpg"));
        paint(number, &path).map_err(|cause| Failure::write(&path, cause))?;
    }
    drop(bar);
    let spec = Spec::from_toml(include_str!("../../pipelines/train.toml"))?;
    drive::with_pipeline(spec.input(folder.path()).device(args.device).endless(), |pipeline| {
        terminal::note(format_args!(
            "decoding, cropping, flipping and normalising {IMAGES} JPEGs, over and over"
        ));
        preview::write_sheet(pipeline, preview::SAMPLES, &args.out)?;
        bench::measure(pipeline, args.seconds, None)?.print(false)
    })
}

/// From 0 to 1, fixed by its arguments.
fn noise(a: u32, b: u32) -> f32 {
    let mixed = (a.wrapping_mul(0x9e37_79b1) ^ b.wrapping_mul(0x85eb_ca6b)).wrapping_add(0x27d4_eb2f);
    let mixed = (mixed ^ mixed >> 15).wrapping_mul(0x2c1b_3c6d);
    ((mixed ^ mixed >> 12).wrapping_mul(0x297a_2d39) >> 8) as f32 / (1 << 24) as f32
}

/// A landscape with a sun on its left, and enough grain to weigh as much as a photo.
fn paint(number: u32, path: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let (_, sky, land) = CLASSES[number as usize % CLASSES.len()];
    let (width, height) = if number % 5 == 4 { (375, 500) } else { (500, 375) };
    let draw = |what: u32| noise(number, what);
    let pixel = |at: u32| {
        let (x, y) = ((at % width) as f32 / 400.0, (at / width) as f32 / 400.0);
        let ridge = |ridge: u32| {
            0.42 + 0.14 * ridge as f32 + 0.06 * (x * (4.0 + 9.0 * draw(ridge)) + 6.0 * draw(ridge + 4)).sin()
        };
        let in_sun = (x - 0.2 - 0.3 * draw(8)).hypot(y - 0.15 - 0.2 * draw(9)) < 0.08;
        let colour = match (0..4).rfind(|&at| y > ridge(at)) {
            Some(nearest) => land.map(|level| level * (1.15 - 0.17 * nearest as f32)),
            None if in_sun => [255.0, 240.0, 190.0],
            None => sky.map(|level| level + 110.0 * y),
        };
        colour.map(|level| (level + 28.0 * (noise(at, number) - 0.5)) as u8)
    };
    std::fs::create_dir_all(path.with_file_name(""))?;
    let (pixels, mut file) = ((0..width * height).flat_map(pixel).collect::<Vec<_>>(), Vec::new());
    Encoder::new(&mut file, 94).encode(&pixels, width as u16, height as u16, ColorType::Rgb)?;
    Ok(std::fs::write(path, file)?)
}
