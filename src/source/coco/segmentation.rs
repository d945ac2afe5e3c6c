//! An object's `segmentation`, kept small until its mask is asked for.

use std::borrow::Cow;
use std::ops::Range;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::digest::AnnotationDigest;
use super::json::{Number, parse};
use super::packed::{pack, unpack};
use super::polygon::{self, GRID_SCALE};
use crate::base::error::{Result, error};
use crate::base::geometry::Size;
use crate::data::annotations::Mask;
use crate::source::masks::runs;

/// An object's polygons or RLE. All numbers are packed, as [`pack`] writes them.
pub enum Segmentation {
    /// The corners of each polygon, on the fine grid. The mask is their union.
    Polygons(Box<[Box<[u8]>]>),
    /// How many pixels are off, on, off and so forth, down the columns. They add up to the area.
    Counts { size: [u32; 2], counts: Box<[u8]> },
}

/// An RLE as the file has it, with its counts as a list or as packed text.
#[derive(Deserialize)]
struct Rle<'a> {
    size: [Number; 2],
    #[serde(borrow)]
    counts: &'a RawValue,
}

impl Segmentation {
    /// Parses a `segmentation`. `None` where the value is empty.
    pub fn read(json: &RawValue) -> Result<Option<Self>> {
        if json.get().bytes().all(|byte| b"[]{},\"".contains(&byte) || byte.is_ascii_whitespace()) {
            return Ok(None);
        }
        if json.get().starts_with('{') {
            Self::from_rle(parse(json)?).map(Some)
        } else {
            Self::from_polygons(json).map(Some)
        }
    }

    /// The union of polygons, each of which is the x and y of one corner after another, in pixels.
    pub fn of_polygons(polygons: &[Vec<f64>]) -> Self {
        let packed =
            |corners: &Vec<f64>| pack(&Vec::from_iter(corners.iter().copied().map(polygon::to_grid)));
        Self::Polygons(polygons.iter().map(packed).collect())
    }

    fn from_polygons(json: &RawValue) -> Result<Self> {
        // Some tools leave out the outer list, and some write each corner as a pair.
        let lone = || parse(json).map(|polygon| vec![polygon]);
        let paired = || {
            let polygons: Vec<Vec<[Number; 2]>> = parse(json)?;
            Ok(polygons.into_iter().map(Vec::into_flattened).collect())
        };
        let mut polygons: Vec<Vec<Number>> =
            parse(json).or_else(|cause| lone().or_else(|_| -> Result<_> { paired() }).map_err(|_| cause))?;
        if polygons.iter().all(|polygon| polygon.len() == 2) {
            polygons = vec![polygons.concat()];
        }
        let packed = polygons.iter().map(|polygon| match polygon.len() {
            len if len % 2 == 1 => {
                Err(error!(Source, "a polygon has {len} numbers").with_help("give x and y for each corner"))
            }
            _ => Ok(pack(&Vec::from_iter(polygon.iter().map(|number| polygon::to_grid(number.0))))),
        });
        packed.collect::<Result<_>>().map(Self::Polygons)
    }

    fn from_rle(Rle { size, counts }: Rle) -> Result<Self> {
        let side = |side: Number| side.whole().filter(|side| (0..1 << 28).contains(side));
        let [Some(height), Some(width)] = size.map(side) else {
            return Err(error!(Source, "the RLE's size is [{}, {}]", size[0].0, size[1].0)
                .with_help("give the image's height and width"));
        };
        let counts: Option<Vec<i64>> = if counts.get().starts_with('"') {
            unpack(parse::<Cow<str>>(counts)?.as_bytes())
        } else {
            parse::<Vec<Number>>(counts)?.into_iter().map(Number::whole).collect()
        };
        let help = "encode the mask again, as `pycocotools.mask.encode` does";
        let counts = counts.filter(|counts| counts.iter().all(|&count| count >= 0));
        let counts =
            counts.ok_or_else(|| error!(Source, "the RLE's counts are not run lengths").with_help(help))?;
        let sum = counts.iter().fold(0, |sum: i64, &count| sum.saturating_add(count));
        let area = height * width;
        if sum != area {
            return Err(error!(Source, "the RLE's counts add up to {sum}, but {height}x{width} is {area}")
                .with_help(help));
        }
        Ok(Self::Counts { size: [height as u32, width as u32], counts: pack(&counts) })
    }

    /// The size that an RLE gives its image.
    pub fn size(&self) -> Option<Size> {
        match *self {
            Self::Polygons(_) => None,
            Self::Counts { size: [height, width], .. } => Some(Size::new(height as usize, width as usize)),
        }
    }

    /// Draws the mask on an image of `size`. Polygons use up some of `crossings_left`.
    pub fn mask(&self, size: Size, crossings_left: &mut usize) -> Result<Mask> {
        if let Some(rle_size) = self.size().filter(|rle_size| *rle_size != size) {
            return Err(error!(
                Sample,
                "an object's RLE is {rle_size}, but the image was annotated at {size}"
            )
            .with_help("encode the mask at the image's size, and give that as [height, width]"));
        }
        let mut mask_runs = Vec::new();
        match self {
            Self::Polygons(polygons) => {
                for corners in polygons.iter().map(|packed| numbers(packed)) {
                    let left = crossings_left.checked_sub(polygon::crossings(&corners, size));
                    *crossings_left = left.ok_or_else(|| {
                        error!(
                            Sample,
                            "its polygons cross more than {} columns of pixels",
                            polygon::MAX_CROSSINGS
                        )
                        .with_help("simplify them, or store the masks as RLE")
                    })?;
                    let switches = polygon::switches(&corners, size);
                    mask_runs.extend(switches.as_chunks().0.iter().flat_map(|&[on, off]| runs(on..off, 1)));
                }
            }
            Self::Counts { counts, .. } => mask_runs.extend(spans(counts).flat_map(|span| runs(span, 1))),
        }
        Ok(Mask { size, by_columns: true, runs: mask_runs })
    }

    /// Whether the segmentation encloses anything, however little.
    pub fn has_area(&self) -> bool {
        match self {
            Self::Polygons(polygons) => polygons.iter().any(|packed| polygon::has_area(&numbers(packed))),
            Self::Counts { counts, .. } => spans(counts).next().is_some(),
        }
    }

    pub fn add_to(&self, digest: &mut AnnotationDigest) {
        match self {
            Self::Polygons(polygons) => {
                digest.count(polygons.len());
                for packed in polygons {
                    digest.bytes(packed);
                }
            }
            Self::Counts { size: [height, _], counts } => {
                digest.integer(-1 - i64::from(*height));
                digest.bytes(counts);
            }
        }
    }

    /// Points that have the same bounding box as the segmentation.
    pub fn extremes(&self) -> Vec<[f64; 2]> {
        match self {
            Self::Polygons(polygons) => {
                let all: Vec<_> = polygons.iter().flat_map(|corners| numbers(corners)).collect();
                all.as_chunks()
                    .0
                    .iter()
                    .map(|corner| corner.map(|point| point as f64 / GRID_SCALE as f64))
                    .collect()
            }
            Self::Counts { size: [height, _], counts } => {
                let height = *height as usize;
                let corners = |span: Range<usize>| {
                    let (left, right) = (span.start / height, span.end.div_ceil(height));
                    let top = span.start % height;
                    let lines = if right - left > 1 { 0..height } else { top..top + span.len() };
                    [[left as f64, lines.start as f64], [right as f64, lines.end as f64]]
                };
                spans(counts).flat_map(corners).collect()
            }
        }
    }
}

/// Unpacks numbers that a [`Segmentation`] holds.
fn numbers(packed: &[u8]) -> Vec<i64> {
    unpack(packed).expect("a shape holds what `pack` wrote")
}

/// The ranges of pixels that an RLE's packed counts switch on.
fn spans(counts: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let all = numbers(counts).into_iter().scan(0, |end, count| {
        let start = std::mem::replace(end, *end + count as usize);
        Some(start..*end)
    });
    all.skip(1).step_by(2).filter(|span| !span.is_empty())
}
