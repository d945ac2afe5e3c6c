//! JPEG, decoded to the same bytes as with libjpeg-turbo's defaults.
//!
//! Huffman files are decoded by region: by `region` if they are sequential and have one scan, as most are, and
//! otherwise by `multiscan`. `zune-jpeg` takes arithmetic coding as far as the planes. Upsampling and colour are
//! done here for all.

mod arithmetic;
mod colour;
mod definitions;
mod frame;
mod huffman;
mod idct;
mod markers;
pub mod multiscan;
mod planes;
mod profile;
mod region;
mod scan;
mod standard;
pub mod writer;

pub use frame::{Colour, Component, HuffmanPlace, JpegFrame, Process, ZIGZAG};
pub use huffman::codes;
pub use idct::{BASIS, SLOTS};
pub use markers::header;
pub(super) use profile::colour_space;
pub use scan::unstuff;
pub use standard::{QUANTISATION, quantisation_at};

use super::{RowBuffer, ScratchNeeds};
use crate::base::error::{Error, FailureCause, Result, error};
use crate::base::geometry::{Region, Size};
use crate::runtime::host::BumpAllocator;

impl JpegFrame {
    pub(super) fn needs(&self, file_len: usize, region: Region) -> ScratchNeeds {
        let needs = match self.process {
            Process::Sequential => {
                ScratchNeeds { scratch: region::scratch_bytes(self, file_len, region), library: 0 }
            }
            Process::Progressive | Process::MultiScan => {
                ScratchNeeds { scratch: multiscan::scratch_bytes(self, file_len, region), library: 0 }
            }
            Process::Arithmetic => arithmetic::needs(self, file_len),
        };
        ScratchNeeds { scratch: needs.scratch + planes::PlaneConverter::bytes(self, region), ..needs }
    }

    pub(super) fn decode(
        &self,
        file: &[u8],
        region: Region,
        scratch: &mut BumpAllocator,
        output: &mut RowBuffer,
    ) -> Result<()> {
        let mut converter = planes::PlaneConverter::new(self, region, scratch, output);
        match self.process {
            Process::Sequential => region::decode(self, file, region, scratch, &mut converter),
            Process::Progressive | Process::MultiScan => {
                multiscan::decode(self, file, region, scratch, &mut converter)
            }
            Process::Arithmetic => arithmetic::decode(self, file, scratch, &mut converter),
        }
    }
}

/// The most scratch that any sequential JPEG of up to this size and length needs.
pub(super) fn max_scratch(size: Size, file_len: usize) -> usize {
    // A restart interval is at least one block, and takes 9 bytes.
    let intervals = 9 * size.height.div_ceil(8) * size.width.div_ceil(8);
    // Four components have up to 64 rows each, beside those of the converter and the row buffer.
    let rows = 384 * (size.width + 32);
    file_len + intervals + rows + BumpAllocator::bytes::<huffman::HuffmanTable>(8) + (16 << 10)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    error!(Sample, "the JPEG is damaged: {cause}").caused_by(FailureCause::Damaged)
}

fn cut_short() -> Error {
    error!(Sample, "the JPEG is cut short (truncated)")
        .with_help("fetch the file again, or set `source.allow_truncated = true` to use what is there")
        .caused_by(FailureCause::Damaged)
}
