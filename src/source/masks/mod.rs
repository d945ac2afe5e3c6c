//! Masks of classes, from a folder of PNGs that mirrors the folder of images.

mod scanlines;

use std::collections::HashMap;
use std::io::BufReader;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use super::file::open_regular;
use super::{LabelledImage, LabelsOn};
use crate::base::error::{Result, error};
use crate::base::geometry::{Orientation, Size};
use crate::data::annotations::{ClassMask, ClassSet, Mask, MaskRun};

/// The keys `masks` and `mask_suffix`: where each image's mask is.
#[derive(Clone)]
pub struct Masks {
    pub folder: PathBuf,
    /// Stands between an image's stem and `.png`.
    pub suffix: String,
}

impl Masks {
    /// Checks that the folder is there, and gives a copy with the folder's canonical path.
    pub fn located(&self) -> Result<Self> {
        let folder = self.folder.read_dir().and_then(|_| self.folder.canonicalize()).map_err(|cause| {
            error!(Source, "cannot read the folder of masks {}: {cause}", self.folder.display())
                .with_help("set `source.masks` to a folder of PNG files")
                .with_source(cause)
        })?;
        Ok(Self { folder, suffix: self.suffix.clone() })
    }

    /// Whether `path` leads to the folder of masks.
    pub fn is_folder(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| path == self.folder)
    }

    /// Whether a name ends in the suffix and `.png`.
    pub fn has_name_of_mask(&self, path: &Path) -> bool {
        let name = path.as_os_str().as_encoded_bytes();
        name.strip_suffix(b".png").is_some_and(|stem| stem.ends_with(self.suffix.as_bytes()))
    }

    /// The path of an image's mask within the folder of masks.
    fn name_for(&self, image: &Path) -> PathBuf {
        let mut name = image.file_stem().unwrap_or_default().to_owned();
        name.extend([&self.suffix, ".png"].map(std::ffi::OsStr::new));
        image.with_file_name(name)
    }

    /// Checks that no two images under `root` have the same mask, and that none is its own.
    pub fn check_distinct(&self, root: &Path, samples: &[(Box<Path>, i64)]) -> Result<()> {
        let is_beside_images = self.is_folder(root);
        let mut owners = HashMap::with_capacity(samples.len());
        for (image, _) in samples {
            let image = image.strip_prefix(root).unwrap_or(image);
            let mask = self.name_for(image);
            if is_beside_images && mask == image {
                return Err(error!(Source, "the image `{}` would be its own mask", image.display())
                    .with_help(
                        "set `source.masks` to the folder of the masks, or give their `mask_suffix`",
                    ));
            }
            if let Some(other) = owners.insert(mask, image).filter(|other| *other != image) {
                return Err(error!(
                    Source,
                    "the images `{}` and `{}` would both have the mask {}",
                    other.display(),
                    image.display(),
                    self.folder.join(self.name_for(image)).display()
                )
                .with_help(
                    "a mask has its image's name without the extension: rename or remove one of the two",
                ));
            }
        }
        Ok(())
    }

    /// Reads the mask of the image at `image`, a path within the folder of images.
    pub fn read(&self, image: &Path, labelled: LabelledImage) -> Result<ClassMask> {
        // Such a path would lead out of the folder of masks too, and maybe to the image itself.
        if !image.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(error!(Sample, "it lies outside the folder of images, so its mask has no place")
                .with_help("give paths that start from a list's `root`, or from a COCO source's `path`"));
        }
        MaskFile { folder: self.folder.clone(), path: self.folder.join(self.name_for(image)), labelled }
            .load()
    }
}

/// The PNG that holds one image's mask.
struct MaskFile {
    folder: PathBuf,
    path: PathBuf,
    labelled: LabelledImage,
}

impl MaskFile {
    /// Keeps the mask's runs if they take little room. Otherwise the file is read again when the mask is drawn.
    fn load(self) -> Result<ClassMask> {
        let one_byte_a_pixel = self.labelled.stored.area().max(4096);
        let max_runs = self.labelled.max_mask_bytes.min(one_byte_a_pixel) / size_of::<MaskRun>();
        let mut runs = Some(Vec::new());
        let mut classes = ClassSet::default();
        let annotated = self.decode(&mut |_, line| {
            for run in line {
                classes.insert(run.value);
            }
            runs.take_if(|runs| runs.len() + line.len() > max_runs);
            if let Some(runs) = &mut runs {
                runs.extend_from_slice(line);
            }
        })?;
        let is_kept = runs.is_some();
        let mut mask = annotated.upright_mask(runs.unwrap_or_default());
        mask.runs.shrink_to_fit();
        let expected = classes.clone();
        let reread = move |visit: &mut dyn FnMut(&Mask)| self.reread(&expected, visit);
        Ok(ClassMask { mask, classes, reread: if is_kept { None } else { Some(Box::new(reread)) } })
    }

    /// Reads the file again, and gives `visit` each line. `expected` are the classes that the first read found, and that
    /// have been checked.
    fn reread(&self, expected: &ClassSet, visit: &mut dyn FnMut(&Mask)) -> Result<()> {
        let mut classes = ClassSet::default();
        self.decode(&mut |annotated, line| {
            for run in line {
                classes.insert(run.value);
            }
            visit(&annotated.upright_mask(line.to_vec()));
        })?;
        if classes != *expected {
            return Err(error!(Source, "the mask {} has changed while it was in use", self.path.display())
                .with_help("start again"));
        }
        Ok(())
    }

    /// Gives `on_line` the runs of each scanline. An error names the file.
    fn decode(&self, on_line: &mut dyn FnMut(AnnotatedPixels, &[MaskRun])) -> Result<AnnotatedPixels> {
        let decoded = open_regular(&self.folder, &self.path)
            .and_then(|(file, _)| scanlines::decode(BufReader::new(file), self.labelled, on_line));
        decoded.map_err(|mut cause| {
            if cause.help().is_none() {
                cause = cause
                    .with_help("each image needs a PNG of its name there, with any `source.mask_suffix`");
            }
            cause.context(format_args!("the mask {}", self.path.display()))
        })
    }
}

/// The pixels on which an image's labels were drawn: as they are stored, or upright.
#[derive(Clone, Copy)]
pub struct AnnotatedPixels {
    pub size: Size,
    /// What takes these pixels to the upright image.
    pub to_upright: Orientation,
}

impl AnnotatedPixels {
    /// Works out on which pixels the labels were drawn. `size` is the one that the labels give, if they do, and `what`
    /// is what messages call it.
    pub fn find(what: &str, size: Option<Size>, image: LabelledImage) -> Result<Self> {
        let upright = Self { size: image.upright(), to_upright: Orientation::default() };
        let stored = Self { size: image.stored, to_upright: image.orientation };
        let fits = |annotated: Self| size.is_none_or(|size| size == annotated.size);
        let label_size = size.unwrap_or_default();
        match (fits(upright), fits(stored), image.labels_on) {
            (false, false, _) => {
                let help = if label_size.transposed_if(true) == upright.size {
                    "if the labels were drawn on the image as EXIF turns it, remove `source.exif = false`; \
                     otherwise their height and width are exchanged"
                } else {
                    "annotations must be made for the image at the size that it has"
                };
                Err(error!(Sample, "{what} is {label_size}, but the image is {}", upright.size).with_help(help))
            }
            _ if image.orientation == Orientation::default() => Ok(upright),
            (true, false, None) | (true, _, Some(LabelsOn::Upright)) => Ok(upright),
            (false, true, None) | (_, true, Some(LabelsOn::Stored)) => Ok(stored),
            (true, true, None) => Err(error!(
                Sample,
                "EXIF turns or mirrors the image, and neither the sizes nor `source.labels_on` tell which way \
                 its labels lie"
            )
            .with_help(
                "set `source.labels_on` to \"upright\" if they were drawn on the image as a viewer shows it, or to \
                 \"stored\" if EXIF was ignored; `feedmill preview` shows the result",
            )),
            (_, _, Some(labels_on)) => Err(error!(
                Sample,
                "{what} is {label_size}, but `source.labels_on` is \"{labels_on}\", and the {labels_on} image is {}",
                label_size.transposed_if(true)
            )
            .with_help("correct `source.labels_on`")),
        }
    }

    /// The upright mask of `runs`, which count along the lines of these pixels.
    fn upright_mask(self, runs: Vec<MaskRun>) -> Mask {
        let mut mask = Mask { size: self.size, by_columns: false, runs };
        mask.turn(self.to_upright);
        mask
    }
}

/// The runs that cover `pixels`: one, unless its length is too great.
pub fn runs(pixels: Range<usize>, value: u32) -> impl Iterator<Item = MaskRun> {
    let (end, longest) = (pixels.end, u32::MAX as usize);
    pixels.step_by(longest).map(move |start| MaskRun { start, len: (end - start).min(longest) as u32, value })
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use png::{BitDepth, ColorType};

    use super::*;
    use crate::base::error::ErrorKind;

    const SIZE: Size = Size { height: 2, width: 3 };

    fn upright_image(stored: Size) -> LabelledImage {
        LabelledImage {
            stored,
            orientation: Orientation::default(),
            labels_on: None,
            max_mask_bytes: usize::MAX,
        }
    }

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
        scanlines::decode(Cursor::new(file), upright_image(SIZE), &mut |annotated, line| {
            annotated.upright_mask(line.to_vec()).paint(&mut classes, None);
        })?;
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
            (
                scanlines::decode(Cursor::new(&grey[..33]), upright_image(Size::new(3, 2)), &mut |_, _| {})
                    .err(),
                "is 2x3, but the image is 3x2",
            ),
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
        let labelled = upright_image(SIZE);
        assert!(masks.read(Path::new("a/b.1.jpg"), labelled).is_ok());
        let missing = masks.read(Path::new("a/c.jpg"), labelled).err().unwrap();
        assert!(missing.kind() == ErrorKind::Sample && missing.message().contains("c_m.png"), "{missing:?}");
        assert!(masks.read(&folder.path().join("a/b.1.jpg"), labelled).is_err());
    }
}
