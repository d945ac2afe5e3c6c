//! Decompression, of files that may be several streams one after another.

use std::io::{self, BufRead, Read};
use std::sync::Arc;

use bytesize::ByteSize;
use flate2::bufread::{GzDecoder, ZlibDecoder};
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::memory::LARGEST_WINDOW;
use super::storage::BlobStorage;
use super::{ShardFormat, tfrecord};
use crate::base::error::error;

/// The most that one zstd block decompresses to.
const ZSTD_BLOCK_BYTES: u64 = 128 << 10;

/// A compression that shards may have.
#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Zlib,
    Zstd,
}

impl Compression {
    /// The compression that a file's first bytes show, if any.
    pub fn of(start: &[u8], format: ShardFormat) -> Option<Self> {
        match *start {
            // A record's length can look like any magic number.
            _ if format == ShardFormat::TfRecord && tfrecord::length(start).is_some() => None,
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [a, b, ..] if format == ShardFormat::TfRecord && a & 0x8f == 8 => {
                u16::from_be_bytes([a, b]).is_multiple_of(31).then_some(Self::Zlib)
            }
            _ => None,
        }
    }

    /// The name of a compression that has no decoder here, if `start` shows one.
    pub fn unsupported(start: &[u8], format: ShardFormat) -> Option<&'static str> {
        // A member's name or a record's length can look like any magic number.
        let is_plain = match format {
            ShardFormat::Tar => super::tar::begins_with_header(start),
            ShardFormat::TfRecord => tfrecord::length(start).is_some(),
        };
        let magic_numbers: [(&str, &[u8]); 5] = [
            ("xz", b"\xfd7zXZ"),
            ("bzip2", b"BZh"),
            ("lz4", b"\x04\x22\x4d\x18"),
            ("zip", b"PK\x03\x04"),
            ("7-Zip", b"7z\xbc\xaf"),
        ];
        magic_numbers
            .into_iter()
            .find(|(_, magic)| !is_plain && start.starts_with(magic))
            .map(|(name, _)| name)
    }

    /// A reader that decompresses `compressed`.
    pub fn reader<R: BufRead + 'static>(self, compressed: R, storage: Arc<BlobStorage>) -> Box<dyn Read> {
        match self {
            Self::Gzip => Box::new(GzipReader(Some(GzDecoder::new(compressed)))),
            Self::Zlib => Box::new(ZlibDecoder::new(compressed)),
            Self::Zstd => {
                Box::new(ZstdReader { compressed, frame: FrameDecoder::new(), window: None, storage })
            }
        }
    }
}

/// Reads gzip members in a row. Unlike `MultiGzDecoder`, it accepts the zeros with which some tars fill their last
/// block.
struct GzipReader<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for GzipReader<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            if let count @ 1.. = member.read(into)? {
                return Ok(count);
            }
            let rest = member.get_mut();
            while let zeros @ 1.. = rest.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
                rest.consume(zeros);
            }
            let has_more = !rest.fill_buf()?.is_empty();
            self.0 = self.0.take().filter(|_| has_more).map(|member| GzDecoder::new(member.into_inner()));
        }
        Ok(0)
    }
}

/// Reads zstd frames in a row. `StreamingDecoder` would end after one frame, and verifies no checksum.
struct ZstdReader<R> {
    compressed: R,
    frame: FrameDecoder,
    /// The bytes that the frame may refer back to. `None` between frames.
    window: Option<u64>,
    storage: Arc<BlobStorage>,
}

impl<R: BufRead> ZstdReader<R> {
    /// Reads a frame's header. `start` is the frame's magic number, its descriptor and one byte more.
    fn begin_frame(&mut self, start: [u8; 6]) -> Result<(), FrameDecoderError> {
        // A new decoder's window grows with the data, where a used one would reserve all that the header claims.
        self.frame = FrameDecoder::new();
        self.frame.set_max_window_size(LARGEST_WINDOW);
        self.frame.reset(start.chain(&mut self.compressed))?;
        let [.., descriptor, size] = start;
        let is_single_segment = descriptor & 0x20 != 0;
        let stated = (8 + u64::from(size & 7)) << (7 + (size >> 3));
        let window = if is_single_segment { self.frame.content_size() } else { stated };
        self.storage.reserve_window(window.next_power_of_two().min(self.storage.plan.window));
        self.window = Some(window);
        Ok(())
    }

    /// Refuses a window that the memory limit has no room for. It goes by what has been decompressed, and not by
    /// the header: `zstd` states its full window when it compresses from a pipe, however short the data is.
    fn check_room(&self, window: u64) -> io::Result<()> {
        let room = self.storage.plan.window;
        if window.min(self.frame.blocks_decoded() as u64 * ZSTD_BLOCK_BYTES) <= room {
            return Ok(());
        }
        let refusal = error!(
            Source,
            "it was packed with a zstd window of {}, as by `zstd --long={}`, but `limits.memory` leaves {} for each \
             open shard",
            ByteSize(window),
            window.next_power_of_two().ilog2(),
            ByteSize(room)
        );
        Err(io::Error::other(refusal.with_help(
            "pack it again without `--long` or `--ultra`, raise that limit, or lower `source.interleave`",
        )))
    }

    /// Reads a frame's header or one block, or verifies a frame's checksum. Returns false at the end of the file.
    fn advance(&mut self) -> io::Result<bool> {
        let outcome = match self.window {
            None if self.compressed.fill_buf()?.is_empty() => return Ok(false),
            None => {
                let mut start = [0; 6];
                self.compressed.read_exact(&mut start)?;
                self.begin_frame(start)
            }
            Some(window) if !self.frame.is_finished() => {
                self.check_room(window)?;
                self.frame.decode_blocks(&mut self.compressed, BlockDecodingStrategy::UptoBlocks(1)).map(drop)
            }
            Some(_) => {
                let stated = self.frame.get_checksum_from_data();
                if stated.is_some() && stated != self.frame.get_calculated_checksum() {
                    return Err(io::Error::other("its zstd checksum is wrong"));
                }
                self.window = None;
                Ok(())
            }
        };
        let compressed = &mut self.compressed;
        match outcome {
            Ok(()) => Ok(true),
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length, ..
            })) => {
                let skipped = io::copy(&mut compressed.take(length.into()), &mut io::sink())?;
                if skipped == u64::from(length) { Ok(true) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
            }
            Err(FrameDecoderError::DictNotProvided { .. }) => {
                let refusal = error!(Sample, "it was packed with a zstd dictionary");
                Err(io::Error::other(refusal.with_help("pack it again without `-D`")))
            }
            Err(_) if compressed.fill_buf()?.is_empty() => Err(io::ErrorKind::UnexpectedEof.into()),
            Err(cause) => Err(io::Error::other(cause.to_string())),
        }
    }
}

impl<R: BufRead> Read for ZstdReader<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            if !self.advance()? {
                return Ok(0);
            }
        }
        self.frame.read(into)
    }
}
