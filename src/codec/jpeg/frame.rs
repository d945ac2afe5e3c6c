//! What a JPEG's headers say, and the geometry that follows from it.

use super::standard;
use crate::base::geometry::{Region, Size, Span};

/// The natural index of each coefficient, in the order of the stream.
pub const ZIGZAG: [u8; 64] = {
    let mut order = [0; 64];
    let (mut diagonal, mut next) = (0, 0);
    while diagonal < 15 {
        let mut step = 0;
        while step <= diagonal {
            let row = if diagonal % 2 == 1 { step } else { diagonal - step };
            if row < 8 && diagonal - row < 8 {
                order[next] = row * 8 + diagonal - row;
                next += 1;
            }
            step += 1;
        }
        diagonal += 1;
    }
    order
};

/// The most blocks in a minimum coded unit (MCU), by the standard.
pub const MAX_MCU_BLOCKS: usize = 10;

/// The colour space of a JPEG's components.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colour {
    Grey,
    YCbCr,
    Rgb,
    Cmyk,
    Ycck,
    /// As `Cmyk` and `Ycck`, but not converted to RGB. Each ink becomes one byte of a pixel.
    CmykInks,
    YcckInks,
    /// Four components within a TIFF, which gives them their meaning. Each becomes one byte of a pixel.
    FourBands,
}

/// How the coefficients are coded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Process {
    /// Huffman codes in a single scan.
    Sequential,
    Progressive,
    Arithmetic,
    /// Sequential, but with the components in several scans or out of order, or to be read as far as it goes.
    MultiScan,
}

/// Where a Huffman table's 16 counts, and then its symbols, are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HuffmanPlace {
    /// An offset in the file.
    File(usize),
    /// An offset in `standard::SEGMENT`. Motion JPEG leaves out its tables, and means the standard's.
    Standard(usize),
}

impl HuffmanPlace {
    /// The counts of codes of 1 to 16 bits, and their symbols.
    pub fn read(self, file: &[u8]) -> (&[u8], &[u8]) {
        let table = match self {
            Self::File(offset) => &file[offset..],
            Self::Standard(offset) => &standard::SEGMENT[offset..],
        };
        let (counts, symbols) = table.split_at(16);
        (counts, &symbols[..counts.iter().map(|&count| usize::from(count)).sum()])
    }
}

/// One colour component, as the frame and scan headers describe it.
#[derive(Clone, Copy, Debug)]
pub struct Component {
    pub id: u8,
    /// The sampling factors: the component's blocks across and down an MCU.
    pub blocks: (u8, u8),
    /// The id of its quantisation table.
    pub quantisation_id: u8,
    /// The file offset of the byte ahead of the quantisation table. Valid only for `Process::Sequential`.
    pub quantisation: usize,
    /// The Huffman tables for DC and AC. Valid only for `Process::Sequential`.
    pub tables: [HuffmanPlace; 2],
}

impl Component {
    pub fn across(&self) -> usize {
        self.blocks.0.into()
    }

    pub fn down(&self) -> usize {
        self.blocks.1.into()
    }

    /// The component's blocks under a region of MCUs.
    pub fn blocks_of(&self, mcus: Region) -> Region {
        let scaled = |span: Span, factor: usize| Span::new(span.start * factor, span.end * factor);
        Region { x: scaled(mcus.x, self.across()), y: scaled(mcus.y, self.down()) }
    }

    /// The quantisation table, in zigzag order.
    pub fn divisors(&self, file: &[u8]) -> [u16; 64] {
        divisors_at(file, self.quantisation)
    }
}

/// The quantisation table that follows the byte at `offset`, in zigzag order.
pub fn divisors_at(file: &[u8], offset: usize) -> [u16; 64] {
    let table = &file[offset + 1..];
    match file[offset] >> 4 {
        0 => std::array::from_fn(|index| table[index].into()),
        _ => std::array::from_fn(|index| u16::from_be_bytes([table[2 * index], table[2 * index + 1]])),
    }
}

/// What a JPEG's segments say, up to its first scan.
#[derive(Clone, Debug)]
pub struct JpegFrame {
    pub size: Size,
    pub components: smallvec::SmallVec<[Component; 4]>,
    /// An MCU's size in pixels.
    pub mcu: Size,
    pub colour: Colour,
    pub process: Process,
    /// MCUs between restart markers, or 0.
    pub restart_interval: usize,
    /// Where the first scan's coded data begins.
    pub scan_start: usize,
    /// Whether an end-of-image marker follows.
    pub has_end: bool,
    /// Whether a file that is cut short gives what is there.
    pub allow_truncated: bool,
}

/// How one component is brought to full size.
#[derive(Clone, Copy)]
pub struct Sampling {
    /// Pixels for each sample, down and across.
    pub ratio: Size,
    /// The samples that belong to the picture.
    pub size: Size,
    /// Whether a triangle filter is used, or samples are only repeated.
    pub smooth: bool,
}

impl JpegFrame {
    /// MCUs down and across the image.
    pub fn mcus(&self) -> Size {
        Size::new(self.size.height.div_ceil(self.mcu.height), self.size.width.div_ceil(self.mcu.width))
    }

    /// The number of restart intervals, which are the runs of MCUs that are coded independently.
    pub fn intervals(&self) -> usize {
        self.mcus().area().div_ceil(self.interval_len())
    }

    /// The MCUs in one restart interval.
    pub fn interval_len(&self) -> usize {
        if self.restart_interval == 0 { self.mcus().area() } else { self.restart_interval }
    }

    /// The blocks of all components under a region of MCUs.
    pub fn block_count(&self, mcus: Region) -> usize {
        self.components.iter().map(|component| component.blocks_of(mcus).size().area()).sum()
    }

    /// A component's blocks that hold samples of the picture. Others may fill up the last MCUs.
    pub fn picture_blocks(&self, component: &Component) -> Size {
        let Size { height, width } = self.sampling(component).size;
        Size::new(height.div_ceil(8), width.div_ceil(8))
    }

    pub fn sampling(&self, component: &Component) -> Sampling {
        let ratio =
            Size::new(self.mcu.height / 8 / component.down(), self.mcu.width / 8 / component.across());
        let size = Size::new(self.size.height.div_ceil(ratio.height), self.size.width.div_ceil(ratio.width));
        // libjpeg filters only when doubling, and not across planes of one or two samples.
        let smooth = match (ratio.width, ratio.height) {
            (1, 2) => true,
            (2, 1 | 2) => size.width > 2,
            _ => false,
        };
        Sampling { ratio, size, smooth }
    }

    /// The MCUs that `region` depends on. The triangle filter reads one pixel further.
    pub fn mcus_of(&self, region: Region) -> Region {
        let cover = |pixels: Span, len: usize, mcu: usize| {
            let margin = usize::from(mcu > 8);
            Span::new(pixels.start.saturating_sub(margin) / mcu, (pixels.end + margin).min(len).div_ceil(mcu))
        };
        Region {
            x: cover(region.x, self.size.width, self.mcu.width),
            y: cover(region.y, self.size.height, self.mcu.height),
        }
    }
}
