//! YOLO's label files, which have one object on each line.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result, error};
use crate::base::geometry::Size;
use crate::data::boxes::{BoxFormat, box_round};
use crate::source::label_files::format::{FileObject, LabelFile, LabelFormat};

/// A coordinate is a share of the image. Tools leave some outside it, but one beyond this is in other units.
const MAX_SHARE: f64 = 1.5;

/// What a set's description says of its lines.
#[derive(Default)]
pub struct YoloFormat {
    /// The number of classes, if it is known.
    pub classes: Option<usize>,
    /// For each keypoint, the one whose place it takes in a mirror image.
    pub mirrored: Vec<usize>,
    /// The numbers of a keypoint: 2, or 3 with its visibility.
    pub keypoint_len: usize,
}

impl LabelFormat for YoloFormat {
    const HAS_SHARES: bool = true;

    /// The last folder called `images` has a twin called `labels`. Darknet keeps the file beside its image.
    fn paths(&self, image: &Path) -> Vec<PathBuf> {
        let images = image
            .ancestors()
            .skip(1)
            .find(|folder| folder.file_name().is_some_and(|name| name.eq_ignore_ascii_case("images")));
        let twins = images.into_iter().flat_map(|images| {
            ["labels", "Labels"]
                .map(|twin| images.with_file_name(twin).join(image.strip_prefix(images).unwrap_or(image)))
        });
        twins
            .chain([image.into()])
            .flat_map(|path| ["txt", "TXT"].map(|extension| path.with_extension(extension)))
            .collect()
    }

    fn parse(&self, text: &str) -> Result<LabelFile> {
        let mut objects = Vec::new();
        let mut seen = HashSet::new();
        let lines = (1..).zip(text.lines().map(str::trim));
        // As in Ultralytics, a line that is there twice counts once.
        for (number, line) in
            lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#') && seen.insert(*line))
        {
            let object = numbers(line).and_then(|numbers| self.object(&numbers));
            objects.push(object.map_err(|cause| cause.context(format_args!("line {number}")))?);
        }
        Ok(LabelFile { size: None, objects })
    }

    fn mirrored(&self) -> &[usize] {
        &self.mirrored
    }
}

/// The numbers of a line. A comma within a word is a decimal mark where spaces or semicolons part the words.
fn numbers(line: &str) -> Result<Vec<f64>> {
    let words = |separators: &'static str| {
        line.split(move |letter: char| letter.is_whitespace() || separators.contains(letter))
            .filter(|word| !word.is_empty())
    };
    let has_decimal_commas =
        line.contains(',') && !line.contains('.') && words(";").count() >= 5 && !line.contains(", ");
    let number = |word: &str| {
        let number = if has_decimal_commas { word.replace(',', ".").parse() } else { word.parse::<f64>() };
        number.ok().filter(|number| number.is_finite()).ok_or_else(|| {
            error!(Sample, "{:?} is not a number", word.chars().take(40).collect::<String>())
                .with_help("a line has the class's number, and then the box's centre, width and height")
        })
    };
    words(if has_decimal_commas { ";" } else { ",;" }).map(number).collect()
}

impl YoloFormat {
    fn object(&self, numbers: &[f64]) -> Result<FileObject> {
        let (class, rest) = numbers.split_first().map_or((0.0, numbers), |(class, rest)| (*class, rest));
        if class.fract() != 0.0 || class < 0.0 || class >= self.classes.unwrap_or(1 << 31) as f64 {
            let range = self.classes.map_or("0 or more".into(), |count| format!("from 0 to {}", count - 1));
            return Err(error!(Sample, "the class is {class}, and not a whole number {range}")
                .with_help("classes count from 0, in the order of the set's `names`"));
        }
        let keypoint_numbers = self.mirrored.len() * self.keypoint_len;
        let (shape, keypoints) = match rest.len() {
            len if len == 4 + keypoint_numbers => rest.split_at(4),
            len if keypoint_numbers == 0 && len >= 6 && len % 2 == 0 => (rest, &[][..]),
            len => return Err(self.wrong_count(len + 1)),
        };
        if let Some(share) = shape.iter().find(|share| share.abs() > MAX_SHARE) {
            return Err(error!(Sample, "{share} is no share of the image's width or height").with_help(
                "divide pixels by the image's size; for keypoints, give `kpt_shape` in the set's YAML file",
            ));
        }
        let (bounds, polygon) = match *shape {
            [_, _, width, height] if width < 0.0 || height < 0.0 => {
                return Err(error!(Sample, "the box is {width} wide and {height} high")
                    .with_help("give its centre, its width and its height"));
            }
            [x, y, width, height] => {
                (BoxFormat::CxcywhNormalized.to_corners([x, y, width, height], Size::new(1, 1)), Vec::new())
            }
            _ => (box_round(shape.as_chunks().0.iter().copied()).unwrap_or_default(), shape.to_vec()),
        };
        let keypoints = keypoints.chunks(self.keypoint_len.max(1)).map(keypoint).collect::<Result<_>>()?;
        Ok(FileObject { class: class as i64, bounds, keypoints, polygon })
    }

    fn wrong_count(&self, count: usize) -> Error {
        let help = match self.mirrored.len() {
            0 => "a box has 5, and a polygon its class and three corners or more; keypoints need `kpt_shape` in the set's YAML file".into(),
            keypoints => format!("the set's `kpt_shape` asks for {}", 5 + keypoints * self.keypoint_len),
        };
        error!(Sample, "it has {count} number(s)").with_help(help)
    }
}

/// A keypoint with its visibility. Without one, it is marked unless a coordinate is negative.
fn keypoint(numbers: &[f64]) -> Result<[f64; 3]> {
    let (x, y) = (numbers[0], numbers[1]);
    match numbers.get(2).copied().unwrap_or(if x < 0.0 || y < 0.0 { 0.0 } else { 1.0 }) {
        ..=0.0 => Ok([0.0; 3]),
        _ if x.max(y) > MAX_SHARE => {
            Err(error!(Sample, "the keypoint {x} {y} is not in shares of the image")
                .with_help("divide pixels by the image's size"))
        }
        visibility => Ok([x, y, visibility]),
    }
}
