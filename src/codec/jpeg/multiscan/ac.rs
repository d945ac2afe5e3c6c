//! The scans of a progressive file that hold AC coefficients, each of one component.
//!
//! A mask has a bit for each coefficient of a block, by its zigzag index.

use super::masks::{MaskOps, Portable};
use super::script::{ScanHeader, ScanKind};
use super::store::{Coefficients, ComponentStore};
use super::walk::{McuReader, ScanFault, ScanInput};
use crate::codec::jpeg::huffman::{BitReader, CodeEntry, END_OF_BLOCK, HuffmanTable};
use crate::codec::jpeg::idct::SLOTS;

/// The most correction bits that fit between a symbol and the next refill.
const CORRECTIONS_WITHOUT_REFILL: u32 = 28;

/// Reads a scan of AC coefficients.
pub fn read(
    input: &mut ScanInput,
    scan: &ScanHeader,
    table: &HuffmanTable,
    store: &mut ComponentStore,
) -> Result<(), ScanFault> {
    #[cfg(target_arch = "x86_64")]
    if crate::base::simd::has_fast_bit_deposit() {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn with_avx2(
            input: &mut ScanInput,
            scan: &ScanHeader,
            table: &HuffmanTable,
            store: &mut ComponentStore,
        ) -> Result<(), ScanFault> {
            read_with(super::masks::Avx2::new(), input, scan, table, store)
        }
        // SAFETY: `has_fast_bit_deposit()` has found these features on this processor.
        return unsafe { with_avx2(input, scan, table, store) };
    }
    read_with(Portable, input, scan, table, store)
}

#[inline(always)]
fn read_with(
    masks: impl MaskOps,
    input: &mut ScanInput,
    scan: &ScanHeader,
    table: &HuffmanTable,
    store: &mut ComponentStore,
) -> Result<(), ScanFault> {
    let band =
        Band { table, first: *scan.band.start(), last: *scan.band.end(), shift: scan.shift, empty_run: 0 };
    if scan.kind == ScanKind::AcFirst {
        input.walk(scan, FirstReader { band, store })
    } else {
        input.walk(scan, RefinementReader { band, store, masks })
    }
}

/// The coefficients that a scan holds, and how they are coded.
struct Band<'a> {
    table: &'a HuffmanTable,
    first: u8,
    last: u8,
    shift: u8,
    /// How many of the coming blocks have no new coefficient, and so no symbol.
    empty_run: u32,
}

impl Band<'_> {
    /// Reads how many further blocks an end-of-band `symbol` ends.
    #[inline(always)]
    fn begin_empty_run(&mut self, bits: &mut BitReader, symbol: CodeEntry) {
        let extra_bits = u32::from(symbol.advance() & 15);
        self.empty_run = (1 << extra_bits) - 1 + bits.take(extra_bits) as u32;
    }

    fn end_interval(&self) -> Option<()> {
        (self.empty_run == 0).then_some(())
    }

    /// Reads the high bits of one block's band, and gives the mask of those that are not zero.
    #[inline(always)]
    fn read_first<const KEEP: bool>(
        &mut self,
        bits: &mut BitReader,
        block: &mut Coefficients,
    ) -> Option<u64> {
        let mut nonzero = 0;
        let mut index = self.first - 1;
        loop {
            let (symbol, value) = bits.read::<true>(self.table)?;
            index += symbol.advance();
            if index > self.last {
                if symbol.advance() < END_OF_BLOCK {
                    return None;
                }
                self.begin_empty_run(bits, symbol);
                return Some(nonzero);
            }
            nonzero |= u64::from(symbol.value_bits() != 0).wrapping_shl(index.into());
            if KEEP {
                block[usize::from(SLOTS[usize::from(index)] & 63)] = value.wrapping_shl(self.shift.into());
            }
            if index == self.last {
                return Some(nonzero);
            }
        }
    }

    /// Reads one more bit of one block's band, of which `nonzero` are not zero so far. Gives the mask of those that
    /// join them.
    ///
    /// A symbol passes over a run of zeros, and may make the next zero a 1 or a -1. Each other coefficient on its
    /// way takes one correction bit.
    #[inline(always)]
    fn refine<const KEEP: bool>(
        &mut self,
        masks: impl MaskOps,
        bits: &mut BitReader,
        nonzero: u64,
        block: &mut Coefficients,
    ) -> Option<u64> {
        let band = u64::MAX << self.first & u64::MAX >> (63 - self.last);
        let old = nonzero & band;
        let mut new = 0;
        // The correction bits so far, with the last one lowest.
        let mut corrections = 0;
        // The last coefficient that has been passed.
        let mut index = u32::from(self.first) - 1;
        if self.empty_run > 0 {
            self.empty_run -= 1;
        } else {
            // With the last coefficient passed, so that a symbol's advance counts its bits.
            let mut zeros_ahead = !nonzero & band | 1 << index;
            while index < u32::from(self.last) {
                let (symbol, value) = bits.read::<true>(self.table)?;
                if symbol.advance() >= END_OF_BLOCK {
                    self.begin_empty_run(bits, symbol);
                    break;
                }
                let target = masks.nth_set_bit(zeros_ahead, symbol.advance().into());
                if target == 0 || symbol.value_bits() > 1 {
                    return None;
                }
                let passed = target.trailing_zeros() - (index + u32::from(symbol.advance()));
                let taken = if passed <= CORRECTIONS_WITHOUT_REFILL {
                    bits.take(passed)
                } else {
                    bits.refill_and_take(passed)
                };
                index = target.trailing_zeros();
                zeros_ahead &= target.wrapping_neg();
                new |= u64::from(symbol.value_bits()) << index;
                if KEEP {
                    corrections = corrections << passed | taken;
                    block[usize::from(SLOTS[index as usize] & 63)] = value.wrapping_shl(self.shift.into());
                }
            }
        }
        let left = (old >> index >> 1).count_ones();
        let taken = bits.refill_and_take(left);
        if KEEP {
            let first_lowest =
                (corrections << left | taken).reverse_bits().wrapping_shr(64 - old.count_ones());
            masks.grow(block, masks.deposit(first_lowest, old), 1 << self.shift);
        }
        Some(new)
    }
}

/// Reads the first scan of a band.
struct FirstReader<'a, 's> {
    band: Band<'a>,
    store: &'a mut ComponentStore<'s>,
}

impl McuReader for FirstReader<'_, '_> {
    #[inline(always)]
    fn read(&mut self, bits: &mut BitReader, x: usize, y: usize) -> Option<()> {
        if self.band.empty_run > 0 {
            self.band.empty_run -= 1;
            return Some(());
        }
        let ComponentStore { stride, nonzero, kept, .. } = &mut *self.store;
        nonzero[y * *stride + x] |= match kept.get(x, y) {
            Some(block) => self.band.read_first::<true>(bits, block),
            None => self.band.read_first::<false>(bits, &mut [0; 64]),
        }?;
        Some(())
    }

    #[inline(always)]
    fn end_interval(&mut self) -> Option<()> {
        self.band.end_interval()
    }
}

/// Reads a later scan of a band.
struct RefinementReader<'a, 's, M> {
    band: Band<'a>,
    store: &'a mut ComponentStore<'s>,
    masks: M,
}

impl<M: MaskOps> McuReader for RefinementReader<'_, '_, M> {
    #[inline(always)]
    fn read(&mut self, bits: &mut BitReader, x: usize, y: usize) -> Option<()> {
        let ComponentStore { stride, nonzero, kept, .. } = &mut *self.store;
        let nonzero = &mut nonzero[y * *stride + x];
        *nonzero |= match kept.get(x, y) {
            Some(block) => self.band.refine::<true>(self.masks, bits, *nonzero, block),
            None => self.band.refine::<false>(self.masks, bits, *nonzero, &mut [0; 64]),
        }?;
        Some(())
    }

    #[inline(always)]
    fn end_interval(&mut self) -> Option<()> {
        self.band.end_interval()
    }
}
