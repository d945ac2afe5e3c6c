//! The scans that hold DC coefficients, whose MCUs may have blocks of several components.

use super::script::{ScanHeader, ScanKind};
use super::store::ComponentStore;
use super::walk::{McuReader, ScanFault, ScanInput};
use crate::base::simd::vectorised;
use crate::codec::jpeg::huffman::{BitReader, HuffmanTable};
use crate::codec::jpeg::idct::Block;

vectorised! {
    /// Reads a scan that holds DC coefficients. `tables` has a DC and an AC table for each of its members.
    pub fn read(
        input: &mut ScanInput,
        scan: &ScanHeader,
        tables: &[HuffmanTable],
        stores: &mut [ComponentStore],
    ) -> Result<(), ScanFault> {
        input.walk(scan, DcReader { scan, tables, stores, last_dc: [0; 4] })
    }
}

struct DcReader<'a, 's> {
    scan: &'a ScanHeader,
    tables: &'a [HuffmanTable],
    stores: &'a mut [ComponentStore<'s>],
    /// Each member's last DC, from which the next is coded as a difference.
    last_dc: [i16; 4],
}

impl McuReader for DcReader<'_, '_> {
    #[inline(always)]
    fn read(&mut self, bits: &mut BitReader, mcu_x: usize, mcu_y: usize) -> Option<()> {
        let ScanHeader { kind, members, shift, .. } = self.scan;
        let pairs = self.tables.as_chunks::<2>().0;
        for ((member, [dc_table, ac_table]), last_dc) in members.iter().zip(pairs).zip(&mut self.last_dc) {
            let store = &mut self.stores[member.component];
            for y in mcu_y * member.blocks.height..(mcu_y + 1) * member.blocks.height {
                for x in mcu_x * member.blocks.width..(mcu_x + 1) * member.blocks.width {
                    let dc = &mut store.dc[y * store.stride + x];
                    match kind {
                        ScanKind::DcRefinement => *dc |= (bits.refill_and_take(1) as i16) << shift,
                        ScanKind::DcFirst => {
                            *last_dc = last_dc.wrapping_add(bits.read::<true>(dc_table)?.1);
                            *dc = *last_dc << shift;
                        }
                        _ => {
                            let mut block = Block::ZERO;
                            bits.block::<true>([dc_table, ac_table], last_dc, &mut block)?;
                            *dc = *last_dc;
                            if let Some(kept) = store.kept.get(x, y) {
                                kept.copy_from_slice(&block.0[..64]);
                            }
                        }
                    }
                }
            }
        }
        Some(())
    }

    #[inline(always)]
    fn end_interval(&mut self) -> Option<()> {
        self.last_dc = [0; 4];
        Some(())
    }
}
