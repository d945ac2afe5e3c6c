//! Tells a file's format by its first bytes.

use std::fmt::Display;

use crate::base::error::{Error, FailureCause, error};

/// The format of an image file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Jpeg,
    Png,
    WebP,
    Bmp,
    Gif,
    Avif,
    /// HEIC, or a HEIF file that does not say what it holds.
    Heic,
    JpegXl,
    Jpeg2000,
    Tiff,
    /// PBM, PGM, PPM, PAM or PFM.
    Pnm,
    Npy,
    /// A format of images that has no decoder here, by its name.
    Other(&'static str),
}

/// How files of the formats without a decoder begin.
const SIGNATURES: &[(&[u8], &str)] = &[
    (b"II\xbc\x01", "JPEG XR"),
    (b"\x76\x2f\x31\x01", "OpenEXR"),
    (b"#?RADIANCE", "Radiance HDR"),
    (b"#?RGBE", "Radiance HDR"),
    (b"8BPS\0", "Photoshop"),
    (b"gimp xcf", "GIMP"),
    (b"qoif", "QOI"),
    (b"DDS |", "DDS"),
    (b"farbfeld", "farbfeld"),
    (b"SIMPLE  =", "FITS"),
    (b"<svg", "SVG"),
    (b"FUJIFILMCCD-RAW", "camera raw"),
    (b"IIRO", "camera raw"),
    (b"IIU\0", "camera raw"),
    (b"II*\0\x10\0\0\0CR\x02", "camera raw"),
];

/// The brands of ISO media files that hold still images, the more specific first.
const BRANDS: &[(&[&[u8; 4]], Format)] = &[
    (&[b"avif", b"avis"], Format::Avif),
    (&[b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"], Format::Heic),
    (&[b"crx "], Format::Other("camera raw")),
];

impl Format {
    /// Tells the format of `file`. The first 32 bytes are enough for all but DICOM, which needs 132.
    pub fn of(file: &[u8]) -> Option<Self> {
        if let Some((_, name)) = SIGNATURES.iter().find(|(start, _)| file.starts_with(start)) {
            return Some(Self::Other(name));
        }
        Some(match file {
            [0xff, 0xd8, ..] => Self::Jpeg,
            [0xff, 0x0a, ..] | [0, 0, 0, 12, b'J', b'X', b'L', b' ', b'\r', b'\n', ..] => Self::JpegXl,
            [0xff, 0x4f, 0xff, 0x51, ..] | [0, 0, 0, 12, b'j', b'P', b' ', b' ', b'\r', b'\n', ..] => {
                Self::Jpeg2000
            }
            [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Self::Png,
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Self::WebP,
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Self::Gif,
            // DICOM's preamble may hold anything, such as a TIFF header, which then leads to the picture.
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => Self::Tiff,
            _ if file.get(128..132) == Some(b"DICM") => Self::Other("DICOM"),
            // The length of the second header tells a bitmap from text that begins alike.
            [b'B', b'M', ..] if file.get(16..18).is_none_or(|high| high == [0, 0]) => Self::Bmp,
            [b'P', b'1'..=b'7' | b'F' | b'f', space, ..] if space.is_ascii_whitespace() => Self::Pnm,
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Self::Npy,
            [0, 0, 1, 0, 1..=255, 0, ..] => Self::Other("ICO"),
            [0, 0, 0, len, b'f', b't', b'y', b'p', rest @ ..] => {
                let listed = &rest[..usize::from(*len).saturating_sub(8).min(rest.len())];
                let is_listed = |brand: &&[u8; 4]| listed.as_chunks().0.contains(brand);
                BRANDS.iter().find(|(brands, _)| brands.iter().any(is_listed))?.1
            }
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Jpeg => "JPEG",
            Self::Png => "PNG",
            Self::WebP => "WEBP",
            Self::Avif => "AVIF",
            Self::Heic => "HEIC",
            Self::JpegXl => "JPEG XL",
            Self::Jpeg2000 => "JPEG 2000",
            Self::Bmp => "BMP",
            Self::Gif => "GIF",
            Self::Tiff => "TIFF",
            Self::Pnm => "PNM",
            Self::Npy => "NPY",
            Self::Other(name) => name,
        }
    }

    pub fn is_supported(self) -> bool {
        !matches!(self, Self::Other(_))
    }

    /// The error for a damaged file of this format.
    pub(super) fn damaged(self, cause: impl Display) -> Error {
        error!(Sample, "the {} file is damaged or cut short: {cause}", self.name())
            .with_help("fetch it again, or save it anew")
            .caused_by(FailureCause::Damaged)
    }

    /// The error for a valid file with a feature, `what`, that no decoder here reads.
    pub(super) fn unsupported(self, what: impl Display) -> Error {
        error!(Sample, "{} files with {what} are not supported", self.name())
            .with_help("convert it to a grey or RGB PNG")
    }
}
