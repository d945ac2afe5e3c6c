//! Finds the pages that make up one picture. tifffile, ImageJ and OME write bands as pages, and say so in the
//! first page's description. Without that, a further page is another picture.

use tiff::tags::Tag;

use super::page::Page;
use super::unsupported;
use crate::base::error::Result;
use crate::base::geometry::Size;
use crate::codec::axes::{Axes, parse_shape};
use crate::codec::layout::ColourModel;

const FIX: &str = "save it with tifffile's `photometric=\"minisblack\"`, and `planarconfig` set to \"separate\" \
                   (bands first) or \"contig\" (bands last)";

/// What the first pages of a file are to its picture.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stack {
    /// The first page is the picture.
    Single,
    /// This many pages are a band each.
    Bands(usize),
    /// This many pages are a row each. A page has a row for each pixel, and a column for each band.
    Rows(usize),
}

impl Stack {
    pub fn of(first: &Page) -> Result<Self> {
        let layout = first.coding.samples.layout;
        let description = first.directory.text(Tag::ImageDescription);
        if layout.channels() > 1 || matches!(layout.model, ColourModel::Indexed { .. }) {
            Ok(Self::Single)
        } else if description.starts_with("ImageJ=") {
            Ok(Self::of_bands(number_after(description, "\nchannels=")))
        } else if description.contains("<OME") {
            Self::of_ome(description)
        } else if description.starts_with('{') || description.starts_with("shape=") {
            Self::of_tifffile(description, first.size)
        } else {
            Ok(Self::Single)
        }
    }

    pub fn pages(self) -> usize {
        match self {
            Self::Single => 1,
            Self::Bands(pages) | Self::Rows(pages) => pages,
        }
    }

    fn of_bands(count: usize) -> Self {
        if count > 1 { Self::Bands(count) } else { Self::Single }
    }

    fn of_ome(description: &str) -> Result<Self> {
        let [bands, slices, times] =
            [" SizeC=\"", " SizeZ=\"", " SizeT=\""].map(|key| number_after(description, key));
        let order = after(description, " DimensionOrder=\"XY").unwrap_or("C");
        // The axes ahead of `C` change from page to page before the band does.
        let has_bands_apart = order
            .chars()
            .take(3)
            .take_while(|&axis| axis != 'C')
            .any(|axis| if axis == 'Z' { slices > 1 } else { times > 1 });
        if bands > 1 && has_bands_apart {
            return Err(stack_of_pictures());
        }
        Ok(Self::of_bands(bands))
    }

    fn of_tifffile(description: &str, page: Size) -> Result<Self> {
        let stated = description.strip_prefix("shape=").or_else(|| after(description, "\"shape\":"));
        let mut shape = stated.and_then(parse_shape).unwrap_or_default();
        while shape.len() > 2 && shape.last() == Some(&1) && page.width > 1 {
            shape.pop();
        }
        // A description that does not fit was copied from another file.
        let Some(outer) = shape.strip_suffix(&[page.height, page.width]) else { return Ok(Self::Single) };
        let mut lengths = outer.iter().filter(|&&length| length > 1);
        let pages = match (lengths.next(), lengths.next()) {
            (None, _) => return Ok(Self::Single),
            (Some(&pages), None) => pages,
            _ => return Err(stack_of_pictures()),
        };
        let names = after(description, "\"axes\":").and_then(|rest| rest.split('"').nth(1));
        let axes = match names {
            Some(names) if names.ends_with("YX") => Axes::BandsFirst,
            Some(names) if names.starts_with("YX") => Axes::BandsLast,
            _ => Axes::of_shape([pages, page.height, page.width], FIX)?,
        };
        Ok(if axes == Axes::BandsFirst { Self::Bands(pages) } else { Self::Rows(pages) })
    }
}

fn stack_of_pictures() -> crate::base::error::Error {
    unsupported("a stack of pictures whose bands are pages")
        .with_help("save each picture as a file of its own")
}

fn after<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    Some(text.split_once(key)?.1)
}

/// The number that follows `key`, or else 1.
fn number_after(text: &str, key: &str) -> usize {
    let digits = after(text, key).and_then(|rest| rest.split(|next: char| !next.is_ascii_digit()).next());
    digits.and_then(|digits| digits.parse().ok()).unwrap_or(1)
}
