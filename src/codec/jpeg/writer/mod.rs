//! Writes baseline JPEG, in the same bytes as libjpeg-turbo with its defaults.
//!
//! A picture is cut into tiles that are eight minimum coded units (MCUs) wide. Eight blocks are transformed side by side,
//! one in each lane of a vector, so no block is ever transposed.

mod entropy;
mod tiles;
mod transform;

use entropy::{CHROMA, EntropyWriter, LUMA};
use tiles::{ColourTile, grey_tile};
use transform::{LANES, QuantisedBlocks, Quantiser};

use super::standard;
use crate::base::geometry::Size;
use crate::base::simd::vectorised;

/// The longest side of a JPEG.
pub const MAX_SIDE: usize = u16::MAX as usize;

/// Encodes `levels`, which are grey, or red, green and blue. Chroma is 4:2:0. `quality` is from 1 to 100.
pub fn write(levels: &[u8], size: Size, quality: u8, file: &mut Vec<u8>) {
    let is_grey = levels.len() == size.area();
    let quantisers = standard::QUANTISATION.map(|table| Quantiser::new(&table, quality));
    write_header(size, &quantisers[..if is_grey { 1 } else { 2 }], file);
    if is_grey {
        write_grey(levels, size, &quantisers[0], file);
    } else {
        write_colour(levels, size, &quantisers, file);
    }
    file.extend([0xff, 0xd9]);
}

/// Writes all segments before the coded data. There is one quantiser for grey, and two for colour.
fn write_header(size: Size, quantisers: &[Quantiser], file: &mut Vec<u8>) {
    file.extend([0xff, 0xd8]);
    let mut segment = |marker: u8, parts: &[&[u8]]| {
        let contents = parts.concat();
        file.extend([0xff, marker]);
        file.extend((contents.len() as u16 + 2).to_be_bytes());
        file.extend(contents);
    };
    // JFIF 1.1, with square pixels and no thumbnail.
    segment(0xe0, &[b"JFIF\0", &[1, 1, 0, 0, 1, 0, 1, 0, 0]]);
    for (id, quantiser) in (0..).zip(quantisers) {
        segment(0xdb, &[&[id], &quantiser.steps]);
    }
    // The count of components, and then each one's id with its sampling and quantiser, or with its Huffman tables.
    let (frame, scan): (&[u8], &[u8]) = match quantisers.len() {
        1 => (&[1, 1, 0x11, 0], &[1, 1, 0]),
        _ => (&[3, 1, 0x22, 0, 2, 0x11, 1, 3, 0x11, 1], &[3, 1, 0, 2, 0x11, 3, 0x11]),
    };
    segment(0xc0, &[&[8], &(size.height as u16).to_be_bytes(), &(size.width as u16).to_be_bytes(), frame]);
    for &(class, id, offset) in &standard::TABLES[..2 * quantisers.len()] {
        let (counts, symbols) = standard::table(offset);
        segment(0xc4, &[&[(class << 4 | id) as u8], counts, symbols]);
    }
    segment(0xda, &[scan, &[0, 63, 0]]);
}

vectorised! {
    fn write_grey(levels: &[u8], size: Size, quantiser: &Quantiser, file: &mut Vec<u8>) {
        let mut writer = EntropyWriter::new();
        let mut blocks = QuantisedBlocks::EMPTY;
        for top in (0..size.height).step_by(8) {
            for left in (0..size.width).step_by(8 * LANES) {
                blocks.fill(&grey_tile(levels, size, top, left), quantiser);
                for lane in 0..(size.width - left).div_ceil(8).min(LANES) {
                    writer.write_block(&blocks, lane, 0, &LUMA);
                }
                writer.flush(file);
            }
        }
        writer.finish(file);
    }
}

vectorised! {
    fn write_colour(levels: &[u8], size: Size, quantisers: &[Quantiser; 2], file: &mut Vec<u8>) {
        let mut writer = EntropyWriter::new();
        let mut tile = ColourTile::EMPTY;
        let mut luma = [[QuantisedBlocks::EMPTY; 2]; 2];
        let mut chroma = [QuantisedBlocks::EMPTY; 2];
        for top in (0..size.height).step_by(16) {
            for left in (0..size.width).step_by(16 * LANES) {
                tile.fill(levels, size, top, left);
                let rows = (size.height - top).div_ceil(8).min(2);
                let columns = (size.width - left).div_ceil(8).min(2 * LANES);
                for (blocks, strips) in luma.iter_mut().zip(&tile.luma).take(rows) {
                    for (blocks, strip) in blocks.iter_mut().zip(strips).take(columns.div_ceil(LANES)) {
                        blocks.fill(strip, &quantisers[0]);
                    }
                }
                for (blocks, strip) in chroma.iter_mut().zip(&tile.chroma) {
                    blocks.fill(strip, &quantisers[1]);
                }
                for mcu in 0..columns.div_ceil(2) {
                    for (row, column) in [(0, 2 * mcu), (0, 2 * mcu + 1), (1, 2 * mcu), (1, 2 * mcu + 1)] {
                        if row < rows && column < columns {
                            writer.write_block(&luma[row][column / LANES], column % LANES, 0, &LUMA);
                        } else {
                            writer.write_filler(&LUMA);
                        }
                    }
                    for (component, blocks) in (1..).zip(&chroma) {
                        writer.write_block(blocks, mcu, component, &CHROMA);
                    }
                }
                writer.flush(file);
            }
        }
        writer.finish(file);
    }
}
