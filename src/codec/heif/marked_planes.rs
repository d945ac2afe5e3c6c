//! Planes for libde265 to decode into, which show whether it left a block out.
//!
//! Damage can end a slice early, and the library takes that for a regular end.

use super::planes::CodedPicture;
use crate::base::geometry::Size;

/// The side of HEVC's smallest coding tree block. A slice is made of whole ones.
const BLOCK_SIDE: usize = 16;

/// The bytes at the start of each block of luma until it is decoded. A block at the edge has at least 8 columns.
const MARK: [u8; 8] = [0x3b, 0xe1, 0x07, 0x9c, 0xd2, 0x58, 0xa6, 0x1f];

/// Rows start at this alignment, for vector instructions.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([u8; 64]);

struct Plane {
    lines: Vec<Line>,
    /// The bytes from one row to the next.
    stride: usize,
}

pub struct MarkedPlanes {
    planes: Vec<Plane>,
    size: Size,
    sample_bytes: usize,
}

impl MarkedPlanes {
    /// Planes of the `picture`'s kind. `size` includes its padding.
    pub fn new(picture: CodedPicture, size: Size) -> Self {
        let sample_bytes = picture.bits.div_ceil(8) as usize;
        let planes = picture.plane_shifts().map(|(across, down)| {
            let row_lines = (size.width.div_ceil(1 << across) * sample_bytes).div_ceil(size_of::<Line>());
            // The library's vectors reach past the last sample.
            let lines = vec![Line([0; 64]); row_lines * size.height.div_ceil(1 << down) + 1];
            Plane { lines, stride: row_lines * size_of::<Line>() }
        });
        let mut marked = Self { planes: planes.collect(), size, sample_bytes };
        for start in marked.block_starts() {
            bytemuck::cast_slice_mut(&mut marked.planes[0].lines)[start..][..MARK.len()]
                .copy_from_slice(&MARK);
        }
        marked
    }

    /// Where each block starts in the bytes of luma.
    fn block_starts(&self) -> impl Iterator<Item = usize> + use<> {
        let (size, stride, sample_bytes) = (self.size, self.planes[0].stride, self.sample_bytes);
        (0..size.height).step_by(BLOCK_SIDE).flat_map(move |y| {
            (0..size.width).step_by(BLOCK_SIDE).map(move |x| y * stride + x * sample_bytes)
        })
    }

    /// Each plane's first byte and stride.
    pub fn starts(&mut self) -> impl Iterator<Item = (*mut u8, usize)> {
        self.planes.iter_mut().map(|plane| (plane.lines.as_mut_ptr().cast(), plane.stride))
    }

    /// Whether every block has been written.
    pub fn is_filled(&self) -> bool {
        let luma: &[u8] = bytemuck::cast_slice(&self.planes[0].lines);
        self.block_starts().all(|start| !luma[start..].starts_with(&MARK))
    }
}
