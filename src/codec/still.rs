//! PNG, WebP, BMP, GIF and TIFF. Of an animation or a document, the first picture counts.
//!
//! Each format has two functions. `inspect` finds all that decoding will allocate, and itself allocates at most a few
//! MiB, whatever the file claims. `decode` gives every row to a painter.

use super::levels::Painter;
use super::{Alpha, Coding, Format, Header, ScratchNeeds, Strip, bmp, gif, guarded, png, tiff, webp};
use crate::base::error::Result;
use crate::base::geometry::{Orientation, Region, Size};
use crate::runtime::host::BumpAllocator;

/// What any of the libraries allocates for tables and buffers of a fixed size.
const LIBRARY_BASE: usize = 1 << 20;

pub struct Still {
    format: Format,
    alpha: Alpha,
    pub(super) needs: ScratchNeeds,
}

/// What a format's `inspect` finds.
pub struct Outline {
    pub size: Size,
    pub orientation: Orientation,
    pub needs: ScratchNeeds,
}

/// The product of sizes that a file claims. It stops at a number that no limit allows, and that sums can still take.
pub fn product<const N: usize>(factors: [usize; N]) -> usize {
    factors.into_iter().fold(1, usize::saturating_mul).min(usize::MAX >> 8)
}

pub fn header(file: &[u8], format: Format, alpha: Alpha) -> Result<Header> {
    let Outline { size, orientation, mut needs } = guarded(|| match format {
        Format::Png => png::inspect(file),
        Format::WebP => webp::inspect(file),
        Format::Bmp => bmp::inspect(file),
        Format::Gif => gif::inspect(file),
        Format::Tiff => tiff::inspect(file, alpha),
        Format::Jpeg | Format::Other(_) => unreachable!("the caller takes these"),
    })?;
    needs.library += LIBRARY_BASE;
    Ok(Header { size, orientation, coding: Coding::Still(Still { format, alpha, needs }) })
}

impl Still {
    pub fn decode(
        &self,
        file: &[u8],
        region: Region,
        scratch: &mut BumpAllocator,
        strip: &mut Strip,
    ) -> Result<()> {
        let painter = &mut Painter::new(region, self.alpha, strip);
        guarded(|| match self.format {
            Format::Png => png::decode(file, scratch, painter),
            Format::WebP => webp::decode(file, scratch, painter),
            Format::Bmp => bmp::decode(file, scratch, painter),
            Format::Gif => gif::decode(file, scratch, painter),
            Format::Tiff => tiff::decode(file, self.alpha, scratch, painter),
            Format::Jpeg | Format::Other(_) => unreachable!("these are no stills"),
        })
    }
}
