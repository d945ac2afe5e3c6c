//! The compressions of a TIFF's strips and tiles.

use std::io::Read;

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
use tiff::tags::Tag;

use super::directory::Directory;
use super::fax::FaxCoding;
use super::{damaged, unsupported};
use crate::base::error::{Error, Result};

const T4_OPTIONS: Tag = Tag::Unknown(292);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    None,
    Fax(FaxCoding),
    Lzw,
    Jpeg,
    Deflate,
    PackBits,
    Zstandard,
}

impl Compression {
    /// Reads the field, and refuses by name what has no decoder here.
    pub fn read(directory: Directory) -> Result<Self> {
        let refused = match directory.number(Tag::Compression)?.unwrap_or(1) {
            1 => return Ok(Self::None),
            2 => return Ok(Self::Fax(FaxCoding::RunLength)),
            3 => {
                let is_two_dimensional = directory.number(T4_OPTIONS)?.unwrap_or(0) & 1 == 1;
                return Ok(Self::Fax(FaxCoding::Group3 { is_two_dimensional }));
            }
            4 => return Ok(Self::Fax(FaxCoding::Group4)),
            5 => return Ok(Self::Lzw),
            7 => return Ok(Self::Jpeg),
            8 | 32946 => return Ok(Self::Deflate),
            32773 => return Ok(Self::PackBits),
            34926 | 50000 => return Ok(Self::Zstandard),
            6 => "old-style JPEG",
            32771 => "word-aligned CCITT run-length",
            32809 => "ThunderScan",
            32909 => "PixarLog",
            33003..=33005 | 34712 => "JPEG 2000",
            34661 => "JBIG",
            34676 | 34677 => "SGI LogLuv",
            34887 => "LERC",
            34925 => "LZMA",
            34933 => "PNG",
            34927 | 50001 => "WebP",
            50002 | 52546 => "JPEG XL",
            number => return Err(unsupported(format_args!("an unknown compression (number {number})"))),
        };
        Err(unsupported(format_args!("{refused} compression"))
            .with_help("save it with LZW, Deflate or Zstandard compression"))
    }
}

/// The error for a block whose data does not give its rows.
pub fn corrupt(coding: &str) -> Error {
    damaged(format_args!("the {coding} data of a strip or tile is corrupt or ends early"))
}

/// What the library allocates to decompress `len` bytes of Zstandard: a buffer that doubles to grow, and the
/// literals and sequences of one of the stream's blocks.
pub fn zstandard_bytes(len: usize) -> usize {
    4 * len + (5 << 20)
}

/// Decompresses the frame in `data`, and gives the length. A frame that does not fit is damaged.
pub fn decompress_zstandard(mut data: &[u8], into: &mut [u8]) -> Option<usize> {
    // A new decoder allocates for what it has decoded, and not for the window that the frame states.
    let mut decoder = FrameDecoder::new();
    decoder.set_max_window_size(u64::MAX);
    decoder.init(&mut data).ok()?;
    let is_finished = decoder.decode_blocks(&mut data, BlockDecodingStrategy::UptoBytes(into.len())).ok()?;
    let len = decoder.read(into).ok()?;
    let is_intact =
        decoder.get_checksum_from_data().is_none_or(|sum| Some(sum) == decoder.get_calculated_checksum());
    (is_finished && decoder.can_collect() == 0 && is_intact).then_some(len)
}

/// Fills `into` from PackBits' runs.
pub fn unpack_bits(mut data: &[u8], mut into: &mut [u8]) -> Option<()> {
    while !into.is_empty() {
        let count = *data.split_off_first()? as i8;
        if count == i8::MIN {
            continue;
        }
        let run = into.split_off_mut(..into.len().min(usize::from(count.unsigned_abs()) + 1))?;
        if count < 0 {
            run.fill(*data.split_off_first()?);
        } else {
            run.copy_from_slice(data.split_off(..run.len())?);
        }
    }
    Some(())
}
