//! Turns planes of samples into rows of pixels: libjpeg's upsampling, then the colour conversion.

use smallvec::SmallVec;

use super::colour;
use super::frame::{Component, JpegFrame, Sampling};
use crate::base::geometry::{Region, Size, Span};
use crate::base::simd::vectorised;
use crate::codec::RowBuffer;
use crate::runtime::host::BumpAllocator;

/// Samples of one component. Row `y` is kept at `y` modulo the height.
pub struct ComponentPlane<'a> {
    pub samples: &'a mut [u8],
    pub size: Size,
    /// The first column that the plane holds.
    pub left: usize,
}

impl<'a> ComponentPlane<'a> {
    /// The size of a plane for two rows of `mcus`: the upsampling filter looks one sample into the row above.
    fn size_for(component: &Component, mcus: Region) -> Size {
        Size::new(2 * 8 * component.down(), mcus.x.len() * 8 * component.across())
    }

    /// The scratch that [`ComponentPlane::for_mcus`] takes for all of a frame's components.
    pub fn bytes(frame: &JpegFrame, mcus: Region) -> usize {
        let sizes = frame.components.iter().map(|component| Self::size_for(component, mcus));
        sizes.map(|size| BumpAllocator::bytes::<u8>(size.area())).sum()
    }

    /// A plane that holds two rows of `mcus` at a time.
    pub fn for_mcus(component: &Component, mcus: Region, scratch: &mut BumpAllocator<'a>) -> Self {
        let size = Self::size_for(component, mcus);
        Self { samples: scratch.take(size.area()), size, left: mcus.x.start * 8 * component.across() }
    }

    fn row(&self, y: usize, columns: Span) -> &[u8] {
        &self.samples[y % self.size.height * self.size.width + columns.start - self.left..][..columns.len()]
    }
}

/// Upsamples the planes and converts their colours, for the rows of a region from the top down.
pub struct PlaneConverter<'a, 's> {
    frame: &'a JpegFrame,
    /// The rows that are still to come.
    region: Region,
    upsamplers: SmallVec<[Upsampler<'a>; 4]>,
    output: &'a mut RowBuffer<'s>,
}

/// Brings the rows of one component to full size.
struct Upsampler<'a> {
    sampling: Sampling,
    sums: &'a mut [u16],
    row: &'a mut [u8],
}

impl<'a, 's> PlaneConverter<'a, 's> {
    fn buffer_len(region: Region) -> usize {
        region.x.len() + 4
    }

    /// The scratch that [`PlaneConverter::new`] takes.
    pub fn bytes(frame: &JpegFrame, region: Region) -> usize {
        let len = Self::buffer_len(region);
        frame.components.len() * (BumpAllocator::bytes::<u16>(len) + BumpAllocator::bytes::<u8>(len))
    }

    pub fn new<'m: 'a>(
        frame: &'a JpegFrame,
        region: Region,
        scratch: &mut BumpAllocator<'m>,
        output: &'a mut RowBuffer<'s>,
    ) -> Self {
        let len = Self::buffer_len(region);
        let upsampler = |sampling| Upsampler { sampling, sums: scratch.take(len), row: scratch.take(len) };
        let upsamplers =
            frame.components.iter().map(|component| frame.sampling(component)).map(upsampler).collect();
        Self { frame, region, upsamplers, output }
    }

    /// Converts what it can once the planes have this `row` of `mcus`.
    pub fn convert_mcu_row(&mut self, planes: &[ComponentPlane], mcus: Region, row: usize) {
        // The last row of pixels waits for the samples below it.
        let end = if row + 1 == mcus.y.end { usize::MAX } else { (row + 1) * self.frame.mcu.height - 1 };
        self.convert_rows(planes, end);
    }

    /// Converts the rows above `end` that are not converted yet.
    pub fn convert_rows(&mut self, planes: &[ComponentPlane], end: usize) {
        let Region { x, y } = &mut self.region;
        while y.start < end.min(y.end) {
            let mut rows: [&[u8]; 4] = Default::default();
            for ((row, upsampler), plane) in rows.iter_mut().zip(&mut self.upsamplers).zip(planes) {
                *row = upsampler.row(plane, y.start, *x);
            }
            colour::convert(self.frame.colour, rows, self.output.next_row());
            y.start += 1;
        }
    }
}

impl Upsampler<'_> {
    /// The component at each pixel in columns `x` of row `y`.
    fn row<'r>(&'r mut self, plane: &'r ComponentPlane, y: usize, x: Span) -> &'r [u8] {
        let Sampling { ratio, size, smooth } = self.sampling;
        if ratio.area() == 1 {
            return plane.row(y, x);
        }
        let near = y / ratio.height;
        if !smooth {
            let samples = plane.row(near, Span::new(x.start / ratio.width, x.end.div_ceil(ratio.width)));
            let repeated = samples.iter().flat_map(|&sample| std::iter::repeat_n(sample, ratio.width));
            self.row
                .iter_mut()
                .zip(repeated.skip(x.start % ratio.width))
                .for_each(|(into, sample)| *into = sample);
            return &self.row[..x.len()];
        }
        let far = match (ratio.height, y % 2) {
            (1, _) => near,
            (_, 0) => near.saturating_sub(1),
            _ => (near + 1).min(size.height - 1),
        };
        if ratio.width == 1 {
            blend_rows(plane.row(near, x), plane.row(far, x), 1 + (y % 2) as u16, self.row);
            return &self.row[..x.len()];
        }

        // `sums` holds the samples under the pixels, and one more on each side. Where that one is
        // beyond the picture, or no pixel of the region reads it, the edge stands in.
        let under = Span::new(x.start / 2, x.end.div_ceil(2));
        let read = Span::new(x.start.saturating_sub(1) / 2, (x.end / 2 + 1).min(size.width));
        let sums = &mut self.sums[..under.len() + 2];
        let first = read.start + 1 - under.start;
        sum_rows(plane.row(near, read), plane.row(far, read), &mut sums[first..]);
        sums[0] = sums[first];
        sums[under.len() + 1] = sums[first + read.len() - 1];
        double(sums, if ratio.height == 2 { [8, 7] } else { [4, 8] }, self.row);
        &self.row[x.start % 2..][..x.len()]
    }
}

vectorised! {
    /// Upsamples vertically, with weights of 3/4 for the nearer row and 1/4 for the farther.
    fn blend_rows(near: &[u8], far: &[u8], bias: u16, into: &mut [u8]) {
        for ((into, &near), &far) in into.iter_mut().zip(near).zip(far) {
            *into = ((3 * u16::from(near) + u16::from(far) + bias) >> 2) as u8;
        }
    }
}

vectorised! {
    /// The vertical half of the triangle filter: 3 times the nearer row, plus the farther.
    fn sum_rows(near: &[u8], far: &[u8], into: &mut [u16]) {
        for ((into, &near), &far) in into.iter_mut().zip(near).zip(far) {
            *into = 3 * u16::from(near) + u16::from(far);
        }
    }
}

vectorised! {
    /// Makes two pixels of each sum but the first and the last. The biases alternate, as libjpeg's do.
    fn double(sums: &[u16], bias: [u16; 2], into: &mut [u8]) {
        let pairs = bytemuck::cast_slice_mut::<u8, u16>(&mut into[..2 * (sums.len() - 2)]);
        for (((pair, &left), &centre), &right) in pairs.iter_mut().zip(sums).zip(&sums[1..]).zip(&sums[2..]) {
            *pair = ((3 * centre + left + bias[0]) >> 4 | (3 * centre + right + bias[1]) >> 4 << 8).to_le();
        }
    }
}
