//! An image's description, in the form that the kernels read.

use bytemuck::{Pod, Zeroable};

/// One component as the kernels read it. Mirrors `Component` in `kernels/jpeg/stream.cl`, which explains the fields.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ComponentRecord {
    pub across: u32,
    pub down: u32,
    pub first_block: u32,
    pub table_pair: u32,
    pub divisors: u32,
    pub blocks: u32,
    pub plane: u32,
    pub last_x: u32,
    pub last_y: u32,
    pub smooth: u32,
    pub first_group: u32,
}

/// One image as the kernels read it. Mirrors `Jpeg` in `kernels/jpeg/stream.cl`, which explains the fields.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct JpegRecord {
    pub stream: u32,
    pub piece_count: u32,
    pub intervals: u32,
    pub interval_count: u32,
    pub interval_mcus: u32,
    pub tables: u32,
    pub table_pairs: u32,
    pub pair_of_block: u32,
    pub component_of_block: u32,
    pub mcu_blocks: u32,
    pub mcus_across: u32,
    pub mcus: Rectangle,
    pub exits: u32,
    pub borders: u32,
    pub sums: u32,
    pub index: u32,
    pub pixels: u32,
    pub pixels_place: Rectangle,
    pub component_count: u32,
    pub is_ycbcr: u32,
    pub components: [ComponentRecord; 3],
}

/// Left, top, width and height.
pub type Rectangle = [u32; 4];
