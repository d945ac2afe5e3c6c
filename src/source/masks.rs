//! Masks of classes, from a folder of PNGs that mirrors the folder of images.

use std::io::{BufRead, BufReader, Seek};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use png::{Decoder, DecodingError};

use super::file::open_regular;
use crate::error::{Result, error};
use crate::geometry::Size;
use crate::plan::annotations::{Mask, Run};

#[derive(Clone)]
pub struct Masks {
    pub folder: PathBuf,
    /// Stands between an image's stem and `.png`.
    pub suffix: String,
}

impl Masks {
    /// Checks that the folder is there, and gives it the one name that it has through any link.
    pub fn located(&self) -> Result<Self> {
        let folder = self.folder.read_dir().and_then(|_| self.folder.canonicalize()).map_err(|cause| {
            error!(Source, "cannot read the folder of masks {}: {cause}", self.folder.display())
                .with_help("set `source.masks` to a folder of PNG files")
        })?;
        Ok(Self { folder, suffix: self.suffix.clone() })
    }

    pub fn is_folder(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| path == self.folder)
    }

    pub fn has_name_of_mask(&self, path: &Path) -> bool {
        let name = path.as_os_str().as_encoded_bytes();
        name.strip_suffix(b".png").is_some_and(|stem| stem.ends_with(self.suffix.as_bytes()))
    }

    /// Reads the mask of the image at `image`, a path within the folder of images.
    pub fn read(&self, image: &Path, upright: Size) -> Result<Mask> {
        // Such a path would lead out of the folder of masks too, and maybe to the image itself.
        if !image.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(error!(Sample, "it lies outside the folder of images, so its mask has no place")
                .with_help("give paths that start from a list's `root`, or from a COCO source's `path`"));
        }
        let mut name = image.file_stem().unwrap_or_default().to_owned();
        name.extend([&self.suffix, ".png"].map(std::ffi::OsStr::new));
        let path = self.folder.join(image.with_file_name(name));
        let mask =
            open_regular(&self.folder, &path).and_then(|(file, _)| decode(BufReader::new(file), upright));
        mask.map_err(|cause| match cause.help() {
            Some(_) => cause,
            None => {
                cause.with_help("each image needs a PNG of its name there, with any `source.mask_suffix`")
            }
        })
        .map_err(|cause| cause.context(format_args!("the mask {}", path.display())))
    }
}

pub fn check_size(what: &str, size: Size, upright: Size) -> Result<()> {
    if size == upright {
        return Ok(());
    }
    let help = if size.transposed_if(true) == upright {
        "height and width are exchanged: if the image was annotated without its EXIF orientation, set `source.exif = false`"
    } else {
        "annotations must be made for the image at the size that it has"
    };
    Err(error!(Sample, "{what} is {size}, but the image is {upright}").with_help(help))
}

/// The runs that cover `pixels`: one, unless its length is too great.
pub fn runs(pixels: Range<usize>, value: u32) -> impl Iterator<Item = Run> {
    let (end, longest) = (pixels.end, u32::MAX as usize);
    pixels.step_by(longest).map(move |start| Run { start, len: (end - start).min(longest) as u32, value })
}

/// Takes the samples as they are stored: a palette only colours the classes.
fn decode(file: impl BufRead + Seek, upright: Size) -> Result<Mask> {
    let damaged = |cause: DecodingError| {
        error!(Sample, "it cannot be read as a PNG: {cause}").with_help("save it as a grey or palette PNG")
    };
    let mut decoder = Decoder::new(file);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let (width, height) = decoder.read_header_info().map_err(damaged)?.size();
    check_size("it", Size::new(height as usize, width as usize), upright)?;
    let mut reader = decoder.read_info().map_err(damaged)?;
    let (colour, depth) = reader.output_color_type();
    let mut painter =
        Painter { width: upright.width, channels: colour.samples(), bits: depth as usize, runs: Vec::new() };

    if reader.info().interlaced {
        let mut frame =
            vec![0; reader.output_buffer_size().ok_or(DecodingError::LimitsExceeded).map_err(damaged)?];
        let stride = reader.next_frame(&mut frame).map_err(damaged)?.line_size;
        frame.chunks(stride).enumerate().try_for_each(|(y, row)| painter.add(y, row))?;
    } else {
        // Reading past the last row checks the sums.
        let mut y = 0;
        while let Some(row) = reader.next_row().map_err(damaged)? {
            painter.add(y, row.data())?;
            y += 1;
        }
    }
    Ok(Mask { size: upright, by_columns: false, runs: painter.runs })
}

struct Painter {
    width: usize,
    channels: usize,
    bits: usize,
    runs: Vec<Run>,
}

impl Painter {
    fn add(&mut self, y: usize, row: &[u8]) -> Result<()> {
        let Self { width, channels, bits, .. } = *self;
        let sample = |at: usize| match bits {
            8 => u32::from(row[at]),
            16 => u32::from(u16::from_be_bytes([row[2 * at], row[2 * at + 1]])),
            _ => u32::from(row[at * bits / 8] >> (8 - bits - at * bits % 8)) & ((1 << bits) - 1),
        };
        let colour = |x: usize| [0, 1, 2].map(|channel| sample(x * channels + channel));
        if channels >= 3
            && let Some(x) = (0..width).find(|&x| colour(x) != [sample(x * channels); 3])
        {
            return Err(error!(Sample, "it is in colour, with {:?} in row {y}, column {x}", colour(x))
                .with_help("map its colours to classes, and save it as a grey or palette PNG"));
        }
        let mut start = 0;
        while start < width {
            let value = sample(start * channels);
            let end = (start + 1..width).find(|&x| sample(x * channels) != value).unwrap_or(width);
            if value != 0 {
                self.runs.extend(runs(y * width + start..y * width + end, value));
            }
            start = end;
        }
        Ok(())
    }
}
