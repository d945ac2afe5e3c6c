//! The tables and the restart interval that are in force for a scan. Segments between scans may replace them.

use std::ops::Range;

use super::frame::HuffmanPlace;
use super::{damaged, standard};
use crate::base::error::Result;

pub const DHT: u8 = 0xc4;
pub const DQT: u8 = 0xdb;
pub const DRI: u8 = 0xdd;

/// What a file's `DHT`, `DQT` and `DRI` segments have defined so far.
pub struct Definitions {
    /// The file offset of each quantisation table, by id.
    quantisation: [Option<usize>; 4],
    /// The Huffman tables, by class (0 for DC) and id.
    huffman: [[Option<HuffmanPlace>; 4]; 2],
    /// MCUs between restart markers, or 0.
    pub restart_interval: usize,
}

impl Default for Definitions {
    fn default() -> Self {
        let mut huffman = [[None; 4]; 2];
        for (class, id, offset) in standard::TABLES {
            huffman[class][id] = Some(HuffmanPlace::Standard(offset));
        }
        Self { quantisation: [None; 4], huffman, restart_interval: 0 }
    }
}

fn by_id<T: Copy>(tables: &[Option<T>; 4], id: u8) -> Result<T> {
    let table = tables.get(usize::from(id)).copied().flatten();
    table.ok_or_else(|| damaged("a component uses a table that the file lacks"))
}

impl Definitions {
    /// Reads the `contents` of a segment with one of the three markers.
    pub fn read(&mut self, file: &[u8], marker: u8, contents: Range<usize>) -> Result<()> {
        match (marker, &file[contents.clone()]) {
            (DQT, _) => self.read_quantisation(file, contents)?,
            (DHT, _) => self.read_huffman(file, contents)?,
            (_, &[high, low]) => self.restart_interval = u16::from_be_bytes([high, low]).into(),
            _ => return Err(damaged("its restart interval has the wrong length")),
        }
        Ok(())
    }

    /// The file offset of the byte ahead of a quantisation table.
    pub fn quantisation(&self, id: u8) -> Result<usize> {
        by_id(&self.quantisation, id)
    }

    pub fn dc(&self, id: u8) -> Result<HuffmanPlace> {
        by_id(&self.huffman[0], id)
    }

    pub fn ac(&self, id: u8) -> Result<HuffmanPlace> {
        by_id(&self.huffman[1], id)
    }

    fn read_quantisation(&mut self, file: &[u8], mut rest: Range<usize>) -> Result<()> {
        while !rest.is_empty() {
            let (precision, id) = (file[rest.start] >> 4, usize::from(file[rest.start] & 15));
            let len = if precision == 0 { 65 } else { 129 };
            let slot = self.quantisation.get_mut(id).filter(|_| len <= rest.len());
            *slot.ok_or_else(|| damaged("a quantisation table is malformed"))? = Some(rest.start);
            rest.start += len;
        }
        Ok(())
    }

    fn read_huffman(&mut self, file: &[u8], mut rest: Range<usize>) -> Result<()> {
        while rest.len() > 16 {
            let (class, id) = (usize::from(file[rest.start] >> 4), usize::from(file[rest.start] & 15));
            let symbols: usize = file[rest.start + 1..][..16].iter().map(|&count| usize::from(count)).sum();
            if class > 1 || id > 3 || symbols > 256 || 17 + symbols > rest.len() {
                return Err(damaged("a Huffman table is malformed"));
            }
            self.huffman[class][id] = Some(HuffmanPlace::File(rest.start + 1));
            rest.start += 17 + symbols;
        }
        Ok(())
    }
}
