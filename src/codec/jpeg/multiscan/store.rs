//! What is kept of a component's blocks from scan to scan.

use smallvec::SmallVec;

use crate::base::geometry::Region;
use crate::codec::jpeg::frame::{Component, JpegFrame};
use crate::runtime::host::BumpAllocator;

/// One block's coefficients, by [`SLOTS`](crate::codec::jpeg::SLOTS).
pub type Coefficients = [i16; 64];

/// One component's blocks: a little of each in the picture, and all of those in the region.
pub struct ComponentStore<'a> {
    /// The blocks in a line of `dc` and of `nonzero`.
    pub stride: usize,
    pub dc: &'a mut [i16],
    /// For each block, a bit for each AC coefficient that is not zero so far, by its zigzag index.
    pub nonzero: &'a mut [u64],
    pub kept: KeptBlocks<'a>,
}

/// The coefficients of the blocks in the region.
pub struct KeptBlocks<'a> {
    pub region: Region,
    blocks: &'a mut [Coefficients],
}

impl KeptBlocks<'_> {
    /// The block in column `x` and line `y` of the component, unless it is outside the region.
    #[inline(always)]
    pub fn get(&mut self, x: usize, y: usize) -> Option<&mut Coefficients> {
        let column = x.wrapping_sub(self.region.x.start);
        let line = y.wrapping_sub(self.region.y.start);
        if line < self.region.y.len() && column < self.region.x.len() {
            self.blocks.get_mut(line * self.region.x.len() + column)
        } else {
            None
        }
    }
}

fn all_blocks(frame: &JpegFrame, component: &Component) -> Region {
    component.blocks_of(Region::whole(frame.mcus()))
}

impl<'a> ComponentStore<'a> {
    /// The scratch that [`ComponentStore::for_frame`] takes.
    pub fn bytes(frame: &JpegFrame) -> usize {
        let counts = frame.components.iter().map(|component| all_blocks(frame, component).size().area());
        counts.map(|count| BumpAllocator::bytes::<i16>(count) + BumpAllocator::bytes::<u64>(count)).sum()
    }

    /// A store of zeros for each component. They share out `blocks`, which are those under `mcus`.
    pub fn for_frame<'m: 'a>(
        frame: &JpegFrame,
        mcus: Region,
        mut blocks: &'a mut [Coefficients],
        scratch: &mut BumpAllocator<'m>,
    ) -> SmallVec<[Self; 4]> {
        blocks.as_flattened_mut().fill(0);
        let mut stores = SmallVec::new();
        for component in &frame.components {
            let size = all_blocks(frame, component).size();
            let dc = scratch.take(size.area());
            let nonzero = scratch.take(size.area());
            dc.fill(0);
            nonzero.fill(0);
            let region = component.blocks_of(mcus);
            let blocks =
                blocks.split_off_mut(..region.size().area()).expect("there is room for every component");
            stores.push(Self { stride: size.width, dc, nonzero, kept: KeptBlocks { region, blocks } });
        }
        stores
    }

    /// Completes the region's blocks, once all scans are read.
    pub fn copy_dc_to_blocks(&mut self) {
        let KeptBlocks { region, blocks } = &mut self.kept;
        for (line, y) in blocks.chunks_exact_mut(region.x.len()).zip(region.y.range()) {
            for (block, &dc) in line.iter_mut().zip(&self.dc[y * self.stride + region.x.start..]) {
                block[0] = dc;
            }
        }
    }
}
