//! Masks of classes, from a folder of PNGs that mirrors the folder of images.

use std::io::{BufRead, BufReader, Seek};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use png::{Decoder, DecodingError};

use super::LabelledImage;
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
    pub fn read(&self, image: &Path, labelled: LabelledImage) -> Result<Mask> {
        let upright = labelled.upright();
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
        "if the image was annotated without its EXIF orientation, set `source.exif = false`"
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

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use png::{BitDepth, ColorType};

    use super::*;
    use crate::error::ErrorKind;

    const SIZE: Size = Size { height: 2, width: 3 };

    fn encode(colour: ColorType, bits: u8, data: &[u8]) -> Vec<u8> {
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, 3, 2);
        encoder.set_color(colour);
        encoder.set_depth(BitDepth::from_u8(bits).unwrap());
        if colour == ColorType::Indexed {
            encoder.set_palette(vec![200; 3 << bits]);
        }
        encoder.write_header().unwrap().write_image_data(data).unwrap();
        file
    }

    fn classes(file: &[u8]) -> Result<[u32; 6]> {
        let mut classes = [0; 6];
        for Run { start, len, value } in decode(Cursor::new(file), SIZE)?.runs {
            classes[start..][..len as usize].fill(value);
        }
        Ok(classes)
    }

    #[test]
    fn classes_are_the_samples_as_they_are_stored() {
        use ColorType::{Grayscale, GrayscaleAlpha, Indexed, Rgb};
        let cases: [(_, _, &[u8], _); 7] = [
            (Grayscale, 1, &[0b1010_0000, 0b0110_0000], [1, 0, 1, 0, 1, 1]),
            (Indexed, 2, &[0b0110_1100, 0b0000_0100], [1, 2, 3, 0, 0, 1]),
            (Grayscale, 4, &[0x1f, 0x20, 0x00, 0x70], [1, 15, 2, 0, 0, 7]),
            (Indexed, 8, &[0, 5, 5, 5, 255, 0], [0, 5, 5, 5, 255, 0]),
            (Grayscale, 16, &[1, 2, 0, 0, 0, 3, 255, 255, 0, 0, 0, 0], [258, 0, 3, 65535, 0, 0]),
            (GrayscaleAlpha, 8, &[1, 9, 2, 9, 3, 9, 4, 9, 5, 9, 6, 0], [1, 2, 3, 4, 5, 6]),
            (Rgb, 8, &[1, 1, 1, 0, 0, 0, 2, 2, 2, 7, 7, 7, 7, 7, 7, 0, 0, 0], [1, 0, 2, 7, 7, 0]),
        ];
        for (colour, bits, data, expected) in cases {
            assert_eq!(classes(&encode(colour, bits, data)), Ok(expected), "{colour:?} of {bits} bits");
        }
    }

    #[test]
    fn an_interlaced_mask_is_put_in_order() {
        let (mut file, mut info) = (Vec::new(), png::Info::with_size(3, 2));
        info.interlaced = true;
        let mut writer = png::Encoder::with_info(&mut file, info).unwrap().write_header().unwrap();
        // The encoder cannot interlace. These are passes 1, 4, 6 and 7, in a stored block of zlib.
        let stored = [0x78, 1, 1, 10, 0, !10, !0, 0, 1, 0, 3, 0, 2, 0, 4, 5, 6, 0, 79, 0, 22];
        writer.write_chunk(png::chunk::IDAT, &stored).unwrap();
        drop(writer);
        assert_eq!(classes(&file), Ok([1, 2, 3, 4, 5, 6]));
    }

    #[test]
    fn colour_damage_and_another_size_fail_the_sample() {
        let grey = encode(ColorType::Grayscale, 8, &[1; 6]);
        let colour = encode(ColorType::Rgb, 8, &[128, 0, 0].repeat(6));
        for (outcome, expected) in [
            (classes(&colour).err(), "[128, 0, 0]"),
            (classes(&grey[..grey.len() - 24]).err(), "as a PNG"),
            // The header alone is enough to tell.
            (decode(Cursor::new(&grey[..33]), Size::new(3, 2)).err(), "exif = false"),
        ] {
            let error = outcome.expect(expected);
            assert!(error.kind() == ErrorKind::Sample && error.to_string().contains(expected), "{error:?}");
        }
    }

    #[test]
    fn a_mask_has_its_images_path_and_stem() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("a")).unwrap();
        std::fs::write(folder.path().join("a/b.1_m.png"), encode(ColorType::Grayscale, 8, &[1; 6])).unwrap();
        let masks = Masks { folder: folder.path().into(), suffix: "_m".into() };
        let labelled = LabelledImage { stored: SIZE, orientation: Default::default(), labels_on: None };
        assert!(masks.read(Path::new("a/b.1.jpg"), labelled).is_ok());
        let missing = masks.read(Path::new("a/c.jpg"), labelled).unwrap_err();
        assert!(missing.kind() == ErrorKind::Sample && missing.message().contains("c_m.png"), "{missing:?}");
        assert!(masks.read(&folder.path().join("a/b.1.jpg"), labelled).is_err());
    }
}
