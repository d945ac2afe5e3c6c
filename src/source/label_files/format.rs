//! What a label file holds, and how its text is read.

use std::io::Read;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;

use crate::base::error::{Error, ErrorKind, Result, error};
use crate::base::geometry::Size;
use crate::source::file::{classify_io_error, first_existing, open_regular};

const MAX_FILE_BYTES: u64 = 64 << 20;

/// What one file says of its image.
#[derive(Default)]
pub struct LabelFile {
    /// The size of the image, if the file gives it.
    pub size: Option<Size>,
    pub objects: Vec<FileObject>,
}

/// An object in the units of its file.
pub struct FileObject {
    /// Before `label_offset`.
    pub class: i64,
    /// Left, top, right and bottom.
    pub bounds: [f64; 4],
    pub keypoints: Vec<[f64; 3]>,
    /// The x and y of each corner. Empty where the object has only a box.
    pub polygon: Vec<f64>,
}

/// How the label files of one set are found and read.
pub trait LabelFormat: Send + Sync + 'static {
    /// Whether coordinates are shares of the upright image. Otherwise they are pixels.
    const HAS_SHARES: bool;

    /// The paths that the label file of the image at `image` may have, the usual one first.
    fn paths(&self, image: &Path) -> Vec<PathBuf>;

    /// An error has the kind `Sample`, and says where in the file the fault is.
    fn parse(&self, text: &str) -> Result<LabelFile>;

    /// For each keypoint, the one whose place it takes in a mirror image.
    fn mirrored(&self) -> &[usize] {
        &[]
    }
}

/// What the start has found in one image's label file.
#[derive(Clone, Copy, Default)]
pub struct FileSummary {
    pub is_there: bool,
    pub objects: u32,
    pub has_polygons: bool,
    pub lowest_class: Option<i64>,
    pub checksum: u32,
}

impl LabelFile {
    pub fn summary(&self) -> FileSummary {
        let add = |sum: u32, FileObject { class, bounds, keypoints, polygon }: &FileObject| {
            let numbers = [&[*class as f64][..], bounds, keypoints.as_flattened(), polygon];
            numbers.iter().fold(sum, |sum, numbers| crc32c::crc32c_append(sum, bytemuck::cast_slice(numbers)))
        };
        FileSummary {
            is_there: true,
            objects: self.objects.len() as u32,
            has_polygons: self.objects.iter().any(|object| !object.polygon.is_empty()),
            lowest_class: self.objects.iter().map(|object| object.class).min(),
            checksum: self.objects.iter().fold(0, add),
        }
    }
}

/// Reads and parses the label file of the image at `image` under `root`. `None` if there is none.
pub fn read_labels(format: &impl LabelFormat, root: &Path, image: &Path) -> Result<Option<LabelFile>> {
    let Some(path) = first_existing(root, format.paths(&root.join(image)))? else { return Ok(None) };
    let labels = read_text(root, &path).and_then(|text| format.parse(&text));
    labels.map(Some).map_err(|cause| cause.context(format_args!("the label file {}", path.display())))
}

/// The text of a file under `root`, without a byte-order mark.
pub fn read_text(root: &Path, path: &Path) -> Result<String> {
    let (file, len) = open_regular(root, path)?;
    if len > MAX_FILE_BYTES {
        return Err(error!(Sample, "it has more than {}", ByteSize(MAX_FILE_BYTES))
            .with_help("check that it is the file that you mean"));
    }
    let mut bytes = Vec::with_capacity(len as usize);
    file.take(len).read_to_end(&mut bytes).map_err(|cause| classify_io_error(root, cause))?;
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| error!(Sample, "it is not text in UTF-8").with_help("save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// As [`read_text`], for a file that the whole set needs.
pub fn read_set_file(path: &Path) -> Result<String> {
    let text = read_text(path.parent().unwrap_or(path), path);
    text.map_err(|cause| ends_run(&cause.context(path.display())))
}

/// A sample's failure as the error of the whole source.
pub fn ends_run(failure: &Error) -> Error {
    Error::new(ErrorKind::Source, failure.message()).with_help(failure.help().unwrap_or("correct the file"))
}
