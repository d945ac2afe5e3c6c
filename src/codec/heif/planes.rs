//! The planes of luma and chroma that AV1 and HEVC decode to, and the windows of them that a region needs.

use super::display::ColourCodes;
use crate::base::geometry::{Region, Size, Span};
use crate::codec::still::capped_product;
use crate::runtime::host::BumpAllocator;

/// What a bitstream's own header says of its picture.
#[derive(Clone, Copy, PartialEq)]
pub struct CodedPicture {
    pub size: Size,
    pub bits: u32,
    /// Whether chroma has half the columns and half the rows, each as 0 or 1. `None` for grey.
    pub chroma_shifts: Option<(usize, usize)>,
    pub colour: ColourCodes,
}

impl CodedPicture {
    /// By how many bits each plane's columns and rows are fewer than the picture's.
    pub fn plane_shifts(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        [Some((0, 0)), self.chroma_shifts, self.chroma_shifts].into_iter().flatten()
    }

    /// The bytes of all planes for a picture of `area` pixels.
    pub fn bytes(&self, area: usize) -> usize {
        let samples = self.plane_shifts().map(|(across, down)| area >> (across + down)).sum();
        capped_product([samples, self.bits.div_ceil(8) as usize])
    }
}

/// One plane of a tile, in a library's memory.
pub struct DecodedPlane<'a> {
    pub bytes: &'a [u8],
    /// The bytes from one row to the next.
    pub stride: usize,
    pub is_deep: bool,
}

/// The samples of one plane that a region needs, put together from the tiles.
pub struct PlaneWindow<'a> {
    /// In the plane's own columns and rows.
    pub window: Region,
    pub shifts: (usize, usize),
    samples: &'a mut [u16],
}

impl<'a> PlaneWindow<'a> {
    /// The part of a plane from which `region` of a picture of `size` is interpolated.
    fn window(region: Region, size: Size, shifts: (usize, usize)) -> Region {
        let part = |span: Span, len: usize, shift: usize| {
            let end = (span.end.div_ceil(1 << shift) + shift).min(len.div_ceil(1 << shift));
            Span::new((span.start >> shift).saturating_sub(shift), end)
        };
        Region { x: part(region.x, size.width, shifts.0), y: part(region.y, size.height, shifts.1) }
    }

    /// The most scratch that [`PlaneWindow::new`] takes for a picture of `size`.
    pub fn bytes(size: Size, shifts: (usize, usize)) -> usize {
        let window = Self::window(Region::whole(size), size, shifts);
        BumpAllocator::bytes::<u16>(capped_product([window.x.len(), window.y.len()]))
    }

    pub fn new(region: Region, size: Size, shifts: (usize, usize), scratch: &mut BumpAllocator<'a>) -> Self {
        let window = Self::window(region, size, shifts);
        Self { window, shifts, samples: scratch.take(window.size().area()) }
    }

    /// A tile's place in this plane, and the part of that within the window, which may be empty.
    fn place(&self, tile: Region) -> (Region, Region) {
        let shifted =
            |span: Span, shift: usize| Span::new(span.start >> shift, span.end.div_ceil(1 << shift));
        let within = |span: Span, window: Span| {
            let start = span.start.max(window.start);
            Span::new(start, span.end.min(window.end).max(start))
        };
        let place = Region { x: shifted(tile.x, self.shifts.0), y: shifted(tile.y, self.shifts.1) };
        (place, Region { x: within(place.x, self.window.x), y: within(place.y, self.window.y) })
    }

    /// Whether the window includes any of the tile that covers this part of the picture.
    pub fn needs_tile(&self, tile: Region) -> bool {
        self.place(tile).1.size().area() > 0
    }

    /// Copies what the window includes of a tile.
    pub fn paste(&mut self, tile: Region, plane: &DecodedPlane) {
        let (place, part) = self.place(tile);
        if part.size().area() == 0 {
            return;
        }
        let step = 1 << usize::from(plane.is_deep);
        let skipped = (part.x.start - place.x.start) * step;
        for y in part.y.range() {
            let from = &plane.bytes[(y - place.y.start) * plane.stride + skipped..];
            let start = (y - self.window.y.start) * self.window.x.len() + part.x.start - self.window.x.start;
            let into = &mut self.samples[start..][..part.x.len()];
            if step == 1 {
                into.iter_mut().zip(&from[..part.x.len()]).for_each(|(into, &from)| *into = from.into());
                continue;
            }
            for (into, from) in into.iter_mut().zip(from.chunks(step)) {
                *into = if plane.is_deep { u16::from_ne_bytes([from[0], from[1]]) } else { from[0].into() };
            }
        }
    }

    /// The window's samples in row `y` of the plane, or in the window's nearest row.
    pub fn row(&self, y: usize) -> &[u16] {
        let y = y.clamp(self.window.y.start, self.window.y.end - 1);
        &self.samples[(y - self.window.y.start) * self.window.x.len()..][..self.window.x.len()]
    }
}
