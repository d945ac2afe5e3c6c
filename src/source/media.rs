//! Which files count as samples, for folders, lists, watched folders and archives alike.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use super::file::open_regular;
use crate::base::error::{Error, error};
use crate::codec::Format;

/// The bytes at the start of a file that tell its format.
pub const HEAD_BYTES: usize = 132;

const IMAGE_EXTENSIONS: &[&str] = &[
    "jpg", "jpeg", "jpe", "jfif", "mpo", "png", "webp", "bmp", "gif", "tif", "tiff", "avif", "heic", "heif",
    "hif", "jxl", "jp2", "j2k", "j2c", "jpf", "jpx", "ppm", "pgm", "pbm", "pnm", "pam", "pfm",
];

/// The extensions of JPEG, PNG, WebP, BMP, GIF and TIFF, which are all that the first release read.
const COMMON_IMAGE_EXTENSIONS: &[&str] = IMAGE_EXTENSIONS.split_at(11).0;

const ARRAY_EXTENSION: &str = "npy";

const VIDEO_EXTENSIONS: &[&str] = &[
    "mp4", "m4v", "mov", "3gp", "mkv", "webm", "avi", "ts", "mts", "m2ts", "mpg", "mpeg", "flv", "wmv",
    "asf", "ogv", "mxf", "nut", "ivf", "obu", "h264", "264", "h265", "265", "hevc", "mjpeg", "mjpg", "y4m",
];

/// The image formats that have no decoder, with their extensions.
const UNSUPPORTED: [(&str, &[&str]); 6] = [
    ("OpenEXR", &["exr"]),
    ("DICOM", &["dcm", "dicom"]),
    ("Photoshop", &["psd"]),
    ("QOI", &["qoi"]),
    ("Targa", &["tga"]),
    ("camera raw", &["dng", "cr2", "cr3", "nef", "arw", "orf", "raf", "rw2"]),
];

/// What a file is to a source.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileVerdict {
    Sample,
    /// An image in the named format, which has no decoder. It is a sample too, and will fail.
    Unsupported(&'static str),
    /// No sample. [`FileCounts`] counts it.
    Other,
}

/// Tells samples from other files, by the key `extensions` or else by the usual extensions and by content.
#[derive(Clone, Default)]
pub struct FileFilter {
    is_for_videos: bool,
    /// The key `extensions`, in lower case and without leading dots. An empty one stands for names that have none.
    chosen: Option<Vec<String>>,
    counts_arrays: bool,
}

impl FileFilter {
    /// A filter for images. `chosen` is the key `extensions`.
    pub fn images(chosen: Option<Vec<String>>) -> Self {
        Self { is_for_videos: false, chosen, counts_arrays: false }
    }

    /// A filter for videos. `chosen` is the key `extensions`.
    pub fn videos(chosen: Option<Vec<String>>) -> Self {
        Self { is_for_videos: true, chosen, counts_arrays: false }
    }

    pub fn is_for_videos(&self) -> bool {
        self.is_for_videos
    }

    /// What messages call the samples.
    pub fn noun(&self) -> &'static str {
        if self.is_for_videos { "videos" } else { "images" }
    }

    /// The extensions of the formats that can be read.
    pub fn usual_extensions(&self) -> &'static [&'static str] {
        if self.is_for_videos { VIDEO_EXTENSIONS } else { IMAGE_EXTENSIONS }
    }

    pub fn has_usual_extension(&self, path: &Path) -> bool {
        self.usual_extensions().iter().any(|known| has_extension(path, known))
    }

    /// The usual extensions, without those of the formats that came after the first release.
    pub fn common_extensions(&self) -> &'static [&'static str] {
        if self.is_for_videos { VIDEO_EXTENSIONS } else { COMMON_IMAGE_EXTENSIONS }
    }

    pub fn has_common_extension(&self, path: &Path) -> bool {
        self.common_extensions().iter().any(|known| has_extension(path, known))
    }

    /// Whether a name is that of a NumPy file, and `extensions` is not set. Beside images such files hold other data,
    /// so their verdict is [`FileVerdict::Other`]. A source that finds no images takes them instead.
    pub fn is_array(&self, path: &Path) -> bool {
        !self.is_for_videos && self.chosen.is_none() && has_extension(path, ARRAY_EXTENSION)
    }

    /// The filter for a source whose images are NumPy files. Images of the usual formats still count.
    pub fn with_arrays(&self) -> Self {
        Self { counts_arrays: true, ..self.clone() }
    }

    /// Whether a name looks like that of an image or a video, whether or not it counts.
    pub fn is_media_name(&self, path: &Path) -> bool {
        self.has_usual_extension(path)
            || self.unsupported_extension(path).is_some()
            || self.chosen.iter().flatten().any(|chosen| !chosen.is_empty() && has_extension(path, chosen))
    }

    /// Whether `extensions` is set, and leaves this name out.
    pub fn excludes(&self, path: &Path) -> bool {
        self.chosen.as_ref().is_some_and(|chosen| !chosen.iter().any(|chosen| has_extension(path, chosen)))
    }

    /// The verdict on a name alone. `None` for a name without an extension, where the content decides.
    pub fn by_name(&self, path: &Path) -> Option<FileVerdict> {
        if self.excludes(path) {
            Some(FileVerdict::Other)
        } else if self.has_usual_extension(path) || self.counts_arrays && self.is_array(path) {
            Some(FileVerdict::Sample)
        } else if let Some(format) = self.unsupported_extension(path) {
            Some(FileVerdict::Unsupported(format))
        } else if self.chosen.is_some() {
            Some(FileVerdict::Sample)
        } else {
            path.extension().map(|_| FileVerdict::Other)
        }
    }

    /// The verdict on the first [`HEAD_BYTES`] of a file.
    pub fn by_content(&self, head: &[u8]) -> FileVerdict {
        match Format::of(head) {
            None if self.is_for_videos && is_video(head) => FileVerdict::Sample,
            Some(Format::Npy) => FileVerdict::Other,
            Some(format) if !self.is_for_videos && format.is_supported() => FileVerdict::Sample,
            Some(format) if !self.is_for_videos => FileVerdict::Unsupported(format.name()),
            _ => FileVerdict::Other,
        }
    }

    /// The verdict on a file. `head` gives its first bytes, and is called only where the name leaves a doubt.
    /// A file whose content is needed and cannot be had is a sample, so that it is never passed over.
    pub fn classify(&self, path: &Path, head: impl FnOnce() -> Option<Vec<u8>>) -> FileVerdict {
        match self.by_name(path) {
            None => head().map_or(FileVerdict::Sample, |head| self.by_content(&head)),
            // Downloads often have the extension of a format that the server did not send.
            Some(named @ FileVerdict::Unsupported(_)) => match head().map(|head| self.by_content(&head)) {
                Some(FileVerdict::Sample) if !is_camera_raw(named) => FileVerdict::Sample,
                _ => named,
            },
            Some(verdict) => verdict,
        }
    }

    /// The verdict on a local file. May block.
    pub fn classify_file(&self, path: &Path) -> FileVerdict {
        self.classify(path, || read_head(open_regular(path.parent()?, path).ok()?.0))
    }

    /// Which files count, for the help of an error.
    pub fn describe(&self) -> String {
        match &self.chosen {
            Some(chosen) => format!("`source.extensions` is {chosen:?}"),
            None => format!(
                "files count if their names end in .{}; `source.extensions` chooses others",
                self.usual_extensions().join(", .")
            ),
        }
    }

    /// The image format without a decoder that the extension names, if any.
    fn unsupported_extension(&self, path: &Path) -> Option<&'static str> {
        let is_named = |extensions: &[&str]| extensions.iter().any(|known| has_extension(path, known));
        UNSUPPORTED.iter().find(|format| !self.is_for_videos && is_named(format.1)).map(|format| format.0)
    }
}

/// The first [`HEAD_BYTES`] of a file, or all of a shorter one.
pub fn read_head(file: impl Read) -> Option<Vec<u8>> {
    let mut head = Vec::with_capacity(HEAD_BYTES);
    file.take(HEAD_BYTES as u64).read_to_end(&mut head).ok()?;
    Some(head)
}

/// Whether the file is a camera's raw file. Most begin as a TIFF does, whose first picture is only a preview.
fn is_camera_raw(verdict: FileVerdict) -> bool {
    verdict == FileVerdict::Unsupported("camera raw")
}

/// Whether a name has the extension, in any letter case. The extension may have dots of its own, as `depth.png` has.
fn has_extension(path: &Path, extension: &str) -> bool {
    if extension.is_empty() {
        return path.extension().is_none();
    }
    let name = path.as_os_str().as_encoded_bytes();
    match name.split_at(name.len().saturating_sub(extension.len())) {
        ([.., before, b'.'], end) => *before != b'/' && end.eq_ignore_ascii_case(extension.as_bytes()),
        _ => false,
    }
}

/// Whether the extension of a tar's member, in lower case and perhaps with dots, is that of a video.
pub fn is_video_extension(extension: &str) -> bool {
    extension.rsplit('.').next().is_some_and(|last| VIDEO_EXTENSIONS.contains(&last))
}

/// Whether a file begins as MP4, QuickTime, AVI, Matroska, WebM or Flash video does.
fn is_video(head: &[u8]) -> bool {
    let has = |offset: usize, magic: &[u8]| head.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    has(4, b"ftyp")
        || (has(0, b"RIFF") && has(8, b"AVI "))
        || has(0, b"\x1a\x45\xdf\xa3")
        || has(0, b"FLV\x01")
}

/// Counts the files that are no samples, and the images that cannot be read.
#[derive(Default)]
pub struct FileCounts {
    /// By extension, with its dot.
    others: BTreeMap<String, u64>,
    /// By format, each with the key of the first file.
    unsupported: BTreeMap<&'static str, (u64, String)>,
}

/// The most extensions that are counted apart. The rest are counted together, which bounds the memory and the length of
/// the note.
const MAX_EXTENSIONS: usize = 16;
const MAX_EXTENSION_LEN: usize = 12;

impl FileCounts {
    /// Counts a file, and gives whether it is a sample.
    pub fn add(&mut self, path: &Path, verdict: FileVerdict) -> bool {
        match verdict {
            FileVerdict::Sample => {}
            FileVerdict::Unsupported(format) => {
                let key = crate::base::text::key(path.as_os_str().as_encoded_bytes()).to_string();
                let (count, first) = self.unsupported.entry(format).or_insert_with(|| (0, key.clone()));
                *count += 1;
                if key < *first {
                    *first = key;
                }
            }
            FileVerdict::Other => {
                let is_plain =
                    |text: &&str| text.len() <= MAX_EXTENSION_LEN && !text.contains(char::is_control);
                let named = match path.extension() {
                    Some(extension) => {
                        extension.to_str().filter(is_plain).map(|text| format!(".{}", text.to_lowercase()))
                    }
                    None => Some("without an extension".into()),
                };
                let has_room = self.others.len() < MAX_EXTENSIONS;
                let group = named.filter(|named| has_room || self.others.contains_key(named));
                *self.others.entry(group.unwrap_or_else(|| "with other extensions".into())).or_default() += 1;
            }
        }
        verdict != FileVerdict::Other
    }

    /// The other files, as in `12 .json, 1 .txt`.
    pub fn others(&self) -> Option<String> {
        let counts = Vec::from_iter(self.others.iter().map(|(group, count)| format!("{count} {group}")));
        (!counts.is_empty()).then(|| counts.join(", "))
    }

    /// The images that cannot be read, as in ``3 DICOM (such as `a.dcm`)``.
    fn unsupported(&self) -> Option<String> {
        let counts = self
            .unsupported
            .iter()
            .map(|(format, (count, first))| format!("{count} {format} (such as `{first}`)"));
        (!self.unsupported.is_empty()).then(|| Vec::from_iter(counts).join(", "))
    }

    /// The error for images that have no decoder, if there are any. It ends a run under `on_error = "fail"` at its
    /// start, and not hours later.
    pub fn refusal(&self, place: &str) -> Option<Error> {
        let error =
            error!(Source, "{place} has images in a format that cannot be read: {}", self.unsupported()?);
        Some(error.with_help(format_args!(
            "convert them to JPEG or PNG, set `on_error = \"skip\"` to have them listed as failures, or leave them \
             out with `extensions = {IMAGE_EXTENSIONS:?}` in the source"
        )))
    }

    /// Lines for `check` and the log.
    pub fn notes(&self) -> Vec<String> {
        let unsupported =
            self.unsupported().map(|all| format!("images that cannot be read, and will fail: {all}"));
        let others = self.others().map(|all| format!("other files, which are no samples: {all}"));
        unsupported.into_iter().chain(others).collect()
    }
}

/// Whether a file or folder belongs to the system: one whose name begins with a dot, or what macOS adds to a zip file.
pub fn is_hidden(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX"
}
