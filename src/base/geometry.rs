//! Sizes and rectangles in whole pixels.

use std::fmt;

/// A height and a width.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub height: usize,
    pub width: usize,
}

impl Size {
    pub fn new(height: usize, width: usize) -> Self {
        Self { height, width }
    }

    pub fn area(self) -> usize {
        self.height * self.width
    }

    /// The smallest size that holds both.
    pub fn hull(self, other: Self) -> Self {
        Self::new(self.height.max(other.height), self.width.max(other.width))
    }

    /// The size with each side rounded up to a `multiple`.
    pub fn rounded_up(self, multiple: usize) -> Self {
        Self::new(self.height.next_multiple_of(multiple), self.width.next_multiple_of(multiple))
    }

    pub fn transposed_if(self, transpose: bool) -> Self {
        if transpose { Self::new(self.width, self.height) } else { self }
    }
}

/// Writes the height first, as in every pair of sizes.
impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.height, self.width)
    }
}

/// A run of pixels on one axis, from `start` up to but not including `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start, end }
    }

    pub fn len(self) -> usize {
        self.end - self.start
    }

    pub fn range(self) -> std::ops::Range<usize> {
        self.start..self.end
    }

    /// The intersection with `other`, which may be empty.
    pub fn within(self, other: Self) -> Self {
        let start = self.start.max(other.start);
        Self::new(start, self.end.min(other.end).max(start))
    }

    /// The smallest span that covers both.
    fn hull(self, other: Self) -> Self {
        Self::new(self.start.min(other.start), self.end.max(other.end))
    }
}

/// A rectangle of pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Region {
    pub x: Span,
    pub y: Span,
}

impl Region {
    pub fn new(top: usize, left: usize, size: Size) -> Self {
        Self { x: Span::new(left, left + size.width), y: Span::new(top, top + size.height) }
    }

    pub fn whole(size: Size) -> Self {
        Self::new(0, 0, size)
    }

    pub fn is_empty(self) -> bool {
        self.size().area() == 0
    }

    /// The intersection with `other`, which may be empty.
    pub fn within(self, other: Self) -> Self {
        Self { x: self.x.within(other.x), y: self.y.within(other.y) }
    }

    /// The region with `margin` added on every side, clipped to an image of `size`.
    pub fn grown(self, margin: Size, size: Size) -> Self {
        let grow = |span: Span, by: usize| Span::new(span.start.saturating_sub(by), span.end + by);
        Self { x: grow(self.x, margin.width), y: grow(self.y, margin.height) }.within(Self::whole(size))
    }

    pub fn size(self) -> Size {
        Size::new(self.y.len(), self.x.len())
    }

    /// The smallest region that covers both.
    pub fn hull(self, other: Self) -> Self {
        Self { x: self.x.hull(other.x), y: self.y.hull(other.y) }
    }
}

/// How stored pixels are turned upright: first the transposition, then the flips.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Orientation {
    pub transpose: bool,
    pub flip_x: bool,
    pub flip_y: bool,
}

impl Orientation {
    /// The orientation that a value of EXIF's tag stands for. Values outside 2 to 8 leave the picture as stored.
    pub fn from_exif(tag: u8) -> Self {
        Self {
            transpose: matches!(tag, 5..=8),
            flip_x: matches!(tag, 2 | 3 | 6 | 7),
            flip_y: matches!(tag, 3 | 4 | 7 | 8),
        }
    }
}

/// The pixel that `position` shows where a line of `len` is mirrored about its first and last.
#[inline(always)]
pub fn reflect(position: i64, len: i64) -> i64 {
    if (0..len).contains(&position) {
        return position;
    }
    let in_period = position.abs() % (2 * len - 2).max(1);
    in_period.min(2 * len - 2 - in_period)
}
