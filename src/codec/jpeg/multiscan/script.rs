//! What each scan holds, and whether the scans of a file fit together.

use std::ops::RangeInclusive;

use smallvec::SmallVec;

use crate::base::error::Result;
use crate::base::geometry::Size;
use crate::codec::jpeg::damaged;
use crate::codec::jpeg::frame::{JpegFrame, MAX_MCU_BLOCKS, Process};
use crate::codec::jpeg::markers::split_scan_header;

/// The most low bits that a scan may leave for later ones, by the standard.
const MAX_SHIFT: u8 = 13;

/// What a scan holds of each block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScanKind {
    /// Every bit of every coefficient.
    Sequential,
    /// The high bits of the DC.
    DcFirst,
    /// One more bit of the DC.
    DcRefinement,
    /// The high bits of a band of AC coefficients.
    AcFirst,
    /// One more bit of a band of AC coefficients.
    AcRefinement,
}

/// One component of a scan.
pub struct ScanMember {
    /// Its index in the frame.
    pub component: usize,
    /// Its blocks in one of the scan's MCUs.
    pub blocks: Size,
    pub dc_table: u8,
    pub ac_table: u8,
}

/// A scan's header, checked against the frame.
pub struct ScanHeader {
    pub kind: ScanKind,
    pub members: SmallVec<[ScanMember; 4]>,
    /// The zigzag indices of its coefficients.
    pub band: RangeInclusive<u8>,
    /// The low bits of each coefficient that are left for later scans.
    pub shift: u8,
    /// The scan's MCUs down and across. With one component, each block is an MCU.
    pub mcus: Size,
    /// The MCUs in one restart interval.
    pub interval_len: usize,
}

impl ScanHeader {
    pub fn read(frame: &JpegFrame, header: &[u8], restart_interval: usize) -> Result<Self> {
        let malformed = || damaged("a scan header is malformed");
        let (selectors, [first, last, bits]) = split_scan_header(header)?;
        let is_interleaved = selectors.len() > 1;
        let mut members = SmallVec::<[ScanMember; 4]>::new();
        for &[id, tables] in selectors {
            // Some encoders give all components one id.
            let is_free = |index: usize| members.iter().all(|member| member.component != index);
            let mut components = frame.components.iter().enumerate();
            let (index, component) = components
                .find(|(index, component)| component.id == id && is_free(*index))
                .ok_or_else(malformed)?;
            let blocks = if is_interleaved {
                Size::new(component.down(), component.across())
            } else {
                Size::new(1, 1)
            };
            members.push(ScanMember {
                component: index,
                blocks,
                dc_table: tables >> 4,
                ac_table: tables & 15,
            });
        }
        if !(1..=MAX_MCU_BLOCKS).contains(&members.iter().map(|member| member.blocks.area()).sum::<usize>()) {
            return Err(malformed());
        }

        let (earlier_shift, shift) = (bits >> 4, bits & 15);
        let is_refinement = earlier_shift != 0;
        let (kind, band, shift) = match (first, last) {
            _ if frame.process != Process::Progressive => (ScanKind::Sequential, 0..=63, 0),
            _ if shift > MAX_SHIFT || (is_refinement && earlier_shift != shift + 1) => {
                return Err(malformed());
            }
            (0, 0) if is_refinement => (ScanKind::DcRefinement, 0..=0, shift),
            (0, 0) => (ScanKind::DcFirst, 0..=0, shift),
            _ if first == 0 || first > last || last > 63 || is_interleaved => return Err(malformed()),
            _ if is_refinement => (ScanKind::AcRefinement, first..=last, shift),
            _ => (ScanKind::AcFirst, first..=last, shift),
        };
        let mcus = if is_interleaved {
            frame.mcus()
        } else {
            frame.picture_blocks(&frame.components[members[0].component])
        };
        let interval_len = if restart_interval == 0 { mcus.area() } else { restart_interval };
        Ok(Self { kind, members, band, shift, mcus, interval_len })
    }
}

/// For each coefficient of a component, by its zigzag index, the low bits that no scan has given yet.
/// `None` where no scan has given any.
pub type MissingBits = [Option<u8>; 64];

/// What the scans so far have given of each component.
pub struct ScanCoverage {
    pub scans: usize,
    pub missing: [MissingBits; 4],
    /// What `missing` was ahead of each component's last scan, as libjpeg records it.
    pub missing_before: [MissingBits; 4],
}

impl Default for ScanCoverage {
    fn default() -> Self {
        Self { scans: 0, missing: [[None; 64]; 4], missing_before: [[None; 64]; 4] }
    }
}

impl ScanCoverage {
    /// Counts a scan in. Fails if it does not go on from where the earlier ones left its coefficients.
    pub fn add(&mut self, scan: &ScanHeader) -> Result<()> {
        let is_refinement = matches!(scan.kind, ScanKind::DcRefinement | ScanKind::AcRefinement);
        let expected = is_refinement.then_some(scan.shift + 1);
        for member in &scan.members {
            let missing = &mut self.missing[member.component];
            self.missing_before[member.component] = if self.scans == 0 { [Some(0); 64] } else { *missing };
            for index in scan.band.clone() {
                if missing[usize::from(index)].replace(scan.shift) != expected {
                    return Err(damaged("its scans do not fit together"));
                }
            }
        }
        self.scans += 1;
        Ok(())
    }

    pub fn has_scan_of(&self, component: usize) -> bool {
        self.missing[component].iter().any(Option::is_some)
    }

    /// Whether each component has had a scan.
    pub fn has_begun(&self, frame: &JpegFrame) -> bool {
        (0..frame.components.len()).all(|component| self.has_scan_of(component))
    }
}
