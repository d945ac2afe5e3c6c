//! The step that lays pictures over one another: copies, padding, blends and mosaics.

use crate::base::geometry::{Pixel, Region, Size, Span};

#[derive(Clone, Debug)]
pub struct Compose {
    /// What lies beneath the first layer.
    pub fill: Pixel,
    pub layers: Vec<Layer>,
}

#[derive(Clone, Copy, Debug)]
pub struct Layer {
    /// The part of the result that it covers.
    pub covers: Region,
    /// Where its input's top left corner lies in the result, as x and y.
    pub corner: [i64; 2],
    /// A level becomes `beneath + ((own - beneath) * weight + half) / OPAQUE`, rounded down. An opaque
    /// layer is copied bit for bit, so that tensors pass too.
    pub weight: u32,
}

impl Layer {
    pub const OPAQUE: u32 = 1 << 16;

    /// An opaque picture of `size` with its top left at `corner`, as far as it lies `within`.
    pub fn at(corner: [i64; 2], size: Size, within: Region) -> Self {
        let span =
            |start: i64, len: usize| Span::new(start.max(0) as usize, (start + len as i64).max(0) as usize);
        let covers =
            Region { x: span(corner[0], size.width), y: span(corner[1], size.height) }.within(within);
        Self { covers, corner, weight: Self::OPAQUE }
    }

    pub fn whole(size: Size) -> Self {
        Self::at([0, 0], size, Region::whole(size))
    }

    /// The same, with this share of the result.
    pub fn faded(self, share: f64) -> Self {
        Self { weight: (share * f64::from(Self::OPAQUE)).round() as u32, ..self }
    }

    pub fn share(&self) -> f64 {
        f64::from(self.weight) / f64::from(Self::OPAQUE)
    }

    /// The part of its input that it shows.
    pub fn beneath(&self) -> Region {
        let span = |span: Span, by: i64| {
            Span::new((span.start as i64 - by) as usize, (span.end as i64 - by) as usize)
        };
        Region { x: span(self.covers.x, self.corner[0]), y: span(self.covers.y, self.corner[1]) }
    }
}
