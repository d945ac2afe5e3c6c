//! Decompression, of files that may be several streams one after another.

use std::io::{self, BufRead, Read};

use flate2::bufread::{GzDecoder, ZlibDecoder};
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::{Format, tfrecord};

#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Zlib,
    Zstd,
}

impl Compression {
    pub fn of(start: &[u8], format: Format) -> Option<Self> {
        match *start {
            // A record's length can look like any of them.
            _ if format == Format::TfRecord && tfrecord::length(start).is_some() => None,
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [a, b, ..] if format == Format::TfRecord && a & 0x8f == 8 => {
                u16::from_be_bytes([a, b]).is_multiple_of(31).then_some(Self::Zlib)
            }
            _ => None,
        }
    }

    pub fn reader<R: BufRead + 'static>(self, packed: R) -> Box<dyn Read> {
        match self {
            Self::Gzip => Box::new(Gzip(Some(GzDecoder::new(packed)))),
            Self::Zlib => Box::new(ZlibDecoder::new(packed)),
            Self::Zstd => Box::new(Zstd { packed, frame: FrameDecoder::new(), is_in_frame: false }),
        }
    }
}

/// Unlike `MultiGzDecoder`, it takes the zeros with which some tars fill their last block.
struct Gzip<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Gzip<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            if let count @ 1.. = member.read(into)? {
                return Ok(count);
            }
            let rest = member.get_mut();
            while let zeros @ 1.. = rest.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
                rest.consume(zeros);
            }
            let goes_on = !rest.fill_buf()?.is_empty();
            self.0 = self.0.take().filter(|_| goes_on).map(|member| GzDecoder::new(member.into_inner()));
        }
        Ok(0)
    }
}

/// `StreamingDecoder` would end after one frame, and checks no sum.
struct Zstd<R> {
    packed: R,
    frame: FrameDecoder,
    is_in_frame: bool,
}

impl<R: BufRead> Zstd<R> {
    /// Makes some progress, unless the file has ended.
    fn advance(&mut self) -> io::Result<bool> {
        let Self { packed, frame, is_in_frame } = self;
        let outcome = if !*is_in_frame {
            if packed.fill_buf()?.is_empty() {
                return Ok(false);
            }
            frame.reset(&mut *packed).map(|()| *is_in_frame = true)
        } else if !frame.is_finished() {
            frame.decode_blocks(&mut *packed, BlockDecodingStrategy::UptoBlocks(1)).map(drop)
        } else if frame
            .get_checksum_from_data()
            .is_some_and(|sum| Some(sum) != frame.get_calculated_checksum())
        {
            return Err(io::Error::other("its zstd checksum is wrong"));
        } else {
            *is_in_frame = false;
            Ok(())
        };
        match outcome {
            Ok(()) => Ok(true),
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length, ..
            })) => {
                let skipped = io::copy(&mut packed.take(length.into()), &mut io::sink())?;
                if skipped == u64::from(length) { Ok(true) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
            }
            Err(_) if packed.fill_buf()?.is_empty() => Err(io::ErrorKind::UnexpectedEof.into()),
            Err(cause) => Err(io::Error::other(cause.to_string())),
        }
    }
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            if !self.advance()? {
                return Ok(0);
            }
        }
        self.frame.read(into)
    }
}
