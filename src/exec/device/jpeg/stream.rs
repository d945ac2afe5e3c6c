//! The scan of a sequential JPEG, which the device reads by itself.

use super::kernels::PIECE;
use super::record::JpegRecord;
use super::tables::TablePairs;
use super::write_divisors;
use crate::base::error::Result;
use crate::base::geometry::Region;
use crate::codec::jpeg::{self, JpegFrame};
use crate::exec::device::slice::SampleWriter;
use crate::runtime::host::BumpAllocator;

/// Positions in the stream count bits in 32-bit numbers.
const MAX_STREAM: usize = 1 << 28;

/// The zeros after the stream. A work-item looks a few words past its piece.
const STREAM_SLACK: usize = 16;

/// A file's one scan and its tables, on their way to the device.
pub struct CodedStream<'a> {
    frame: &'a JpegFrame,
    file: &'a [u8],
    pairs: TablePairs,
    /// The blocks of the region.
    blocks: usize,
    /// The pieces that one work-group answers for.
    group: usize,
    /// An upper bound. The number of pieces is known only once the stream is copied.
    max_pieces: usize,
}

impl<'a> CodedStream<'a> {
    /// `None` where the stream is too long.
    pub fn new(frame: &'a JpegFrame, file: &'a [u8], mcus: Region, group: usize) -> Option<Self> {
        let max_pieces = (file.len() - frame.scan_start) / PIECE + frame.intervals();
        let blocks = frame.block_count(mcus);
        (max_pieces * PIECE <= MAX_STREAM).then(|| Self {
            frame,
            file,
            pairs: TablePairs::new(frame),
            blocks,
            group,
            max_pieces,
        })
    }

    /// The work-groups that read the pieces.
    pub fn groups(&self) -> usize {
        self.max_pieces.div_ceil(self.group)
    }

    fn stream_len(&self) -> usize {
        self.max_pieces * PIECE + STREAM_SLACK
    }

    pub fn upload_bytes(&self) -> usize {
        BumpAllocator::bytes::<u16>(self.pairs.entries(self.file))
            + BumpAllocator::bytes::<[u32; 2]>(self.frame.intervals())
            + BumpAllocator::bytes::<u8>(self.stream_len())
    }

    /// The bytes of `exits`, `borders`, `sums` and `index`.
    fn device_only_sizes(&self) -> [usize; 4] {
        [
            BumpAllocator::bytes::<u32>(self.max_pieces),
            BumpAllocator::bytes::<u32>(self.groups()),
            BumpAllocator::bytes::<[u32; 4]>(2 * self.max_pieces),
            BumpAllocator::bytes::<[u32; 2]>(self.blocks),
        ]
    }

    pub fn device_only_bytes(&self) -> usize {
        self.device_only_sizes().iter().sum()
    }

    /// Writes the tables and the stream, and describes them in `record`.
    pub fn write(&self, record: &mut JpegRecord, writer: &mut SampleWriter) -> Result<()> {
        let Self { frame, file, .. } = *self;
        let (tables, entries) = writer.upload(self.pairs.entries(file));
        self.pairs.write(file, entries)?;
        let (intervals, bounds) = writer.upload(frame.intervals());
        let (stream, data) = writer.upload(self.stream_len());
        let len = jpeg::unstuff(&file[frame.scan_start..], data, bounds, PIECE);
        data[len..][..STREAM_SLACK].fill(0);

        let [exits, borders, sums, index] = self.device_only_sizes().map(|bytes| writer.device_only(bytes));
        *record = JpegRecord {
            stream,
            piece_count: (len / PIECE) as u32,
            intervals,
            interval_count: frame.intervals() as u32,
            interval_mcus: frame.interval_len() as u32,
            tables,
            table_pairs: self.pairs.len() as u32,
            exits,
            borders,
            sums,
            index,
            ..*record
        };
        for (number, (component, component_record)) in
            (0..).zip(frame.components.iter().zip(&mut record.components))
        {
            let table_pair = self.pairs.index(component.tables) as u32;
            component_record.table_pair = table_pair;
            component_record.first_block = record.mcu_blocks;
            component_record.divisors = write_divisors(&component.divisors(file), |index| index, writer);
            for _ in 0..component.across() * component.down() {
                record.pair_of_block |= table_pair << (2 * record.mcu_blocks);
                record.component_of_block |= number << (2 * record.mcu_blocks);
                record.mcu_blocks += 1;
            }
        }
        Ok(())
    }
}
