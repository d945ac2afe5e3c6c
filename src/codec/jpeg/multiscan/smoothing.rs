//! Estimates the lowest frequencies that a progressive file's scans leave out, from the DC of 5 x 5 blocks.
//!
//! This is libjpeg-turbo's block smoothing, with its weights and its choice of neighbours at the edges.

use super::Divisors;
use super::script::{MissingBits, ScanCoverage};
use super::store::{Coefficients, ComponentStore};
use crate::base::geometry::Size;
use crate::codec::jpeg::frame::{JpegFrame, Process, ZIGZAG};
use crate::codec::jpeg::idct::SLOTS;

/// The coefficients that can be estimated, from the start of the zigzag order.
const ESTIMATED: usize = 10;

/// The weights of the neighbours above and to the left of a block, with its own last, in parts of 256. The others
/// mirror these, with the opposite sign along an axis on which the frequency is odd.
type Quadrant = [[i64; 3]; 3];

/// The weights for a frequency that is no higher `down` than `across`, if it is estimated.
fn weights(down: u8, across: u8, has_only_dc: bool) -> Option<Quadrant> {
    Some(match (has_only_dc, down, across) {
        (true, 0, 0) => [[-2, -6, -8], [-6, 6, 42], [-8, 42, 152]],
        (true, 0, 1) => [[-1, -1, 0], [-3, 13, 0], [-3, 38, 0]],
        (true, 0, 2) => [[0, 0, 0], [0, 2, -5], [1, 7, -14]],
        (true, 0, 3) => [[0, 0, 0], [0, 1, 0], [0, 2, 0]],
        (true, 1, 1) => [[-1, 0, 0], [0, 9, 0], [0, 0, 0]],
        (true, 1, 2) => [[0, 0, 0], [0, 1, -3], [0, 0, 0]],
        (false, 0, 1) => [[0, 0, 0], [0, 0, 0], [-7, 50, 0]],
        (false, 0, 2) => [[0, 0, 0], [0, 0, 0], [-1, 13, -24]],
        (false, 1, 1) => [[0, -1, 0], [-1, 10, 0], [0, 0, 0]],
        _ => return None,
    })
}

/// Completes the region's blocks. The last scan has reached `rows_read` rows of the frame's MCUs.
pub fn estimate_missing(
    frame: &JpegFrame,
    coverage: &ScanCoverage,
    rows_read: usize,
    divisors: &Divisors,
    stores: &mut [ComponentStore],
) {
    let missing = &coverage.missing[..stores.len()];
    let is_possible = missing.iter().all(|bits| bits[0].is_some())
        && divisors[..stores.len()].iter().all(|table| !table[..ESTIMATED].contains(&0));
    let is_needed = missing.iter().any(|bits| bits[1..ESTIMATED].iter().any(|&bits| bits != Some(0)));
    if frame.process != Process::Progressive || !is_possible || !is_needed {
        return;
    }
    for (index, (component, store)) in frame.components.iter().zip(stores).enumerate() {
        let size = frame.picture_blocks(component);
        let region = store.kept.region;
        for y in region.y.start..region.y.end.min(size.height) {
            let missing = match y / component.down() < rows_read {
                true => &missing[index],
                false if coverage.scans == 1 => &[None; 64],
                false => &coverage.missing_before[index],
            };
            let lines = neighbouring_lines(y, size, component.down());
            for x in region.x.start..region.x.end.min(size.width) {
                let columns = [0, 1, 2, 3, 4].map(|step| (x + step).saturating_sub(2).min(size.width - 1));
                let dc = lines.map(|line| columns.map(|column| store.dc[line * store.stride + column]));
                let block = store.kept.get(x, y).expect("the block is in the region");
                estimate_block(block, &dc, missing, &divisors[index]);
            }
        }
    }
}

/// The five lines of blocks around line `y`, in a component of `size` blocks that has `down` lines in an MCU.
///
/// libjpeg-turbo finds the edges as if every row of MCUs had as many lines as the one that `y` is in.
fn neighbouring_lines(y: usize, size: Size, down: usize) -> [usize; 5] {
    let row = y / down;
    let lines_in_row = down.min(size.height - row * down);
    let above = row * lines_in_row + y % down;
    let below = size.height.div_ceil(down) * lines_in_row - 1 - above;
    [y - above.min(2), y - above.min(1), y, y + below.min(1), y + below.min(2)]
}

fn estimate_block(block: &mut Coefficients, dc: &[[i16; 5]; 5], missing: &MissingBits, divisors: &[u16; 64]) {
    let has_only_dc = missing[1..ESTIMATED].iter().all(Option::is_none);
    for index in 0..ESTIMATED {
        let coefficient = &mut block[usize::from(SLOTS[index])];
        let (down, across) = (ZIGZAG[index] / 8, ZIGZAG[index] % 8);
        let is_known = index > 0 && (*coefficient != 0 || missing[index] == Some(0));
        let Some(quadrant) = weights(down.min(across), down.max(across), has_only_dc).filter(|_| !is_known)
        else {
            continue;
        };
        let mirrored = |place: usize, frequency: u8| match place {
            ..=2 => (place, 1),
            _ => (4 - place, if frequency % 2 == 1 { -1 } else { 1 }),
        };
        let mut sum = 0;
        for (place, &value) in dc.as_flattened().iter().enumerate() {
            let (line, line_sign) = mirrored(place / 5, down);
            let (column, column_sign) = mirrored(place % 5, across);
            let weight = if down <= across { quadrant[line][column] } else { quadrant[column][line] };
            sum += line_sign * column_sign * weight * i64::from(value);
        }
        let divisor = 256 * i64::from(divisors[index]);
        let mut magnitude = (sum.abs() * i64::from(divisors[0]) + divisor / 2) / divisor;
        // The scans have shown that the high bits are zero.
        if let (1.., Some(bits)) = (index, missing[index]) {
            magnitude = magnitude.min((1 << bits) - 1);
        }
        *coefficient = (sum.signum() * magnitude) as i16;
    }
}
