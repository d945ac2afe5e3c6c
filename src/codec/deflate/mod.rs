//! Inflates several zlib streams at once, such as the strips or tiles of a TIFF.
//!
//! Within one stream each lookup waits for the one before, and noisy pixels switch between literals and matches too often
//! for branch prediction. Streams that take turns need no such branch, and fill each other's waits.

mod code;
mod stream;
#[cfg(test)]
mod tests;
mod turns;

use smallvec::SmallVec;

use self::stream::Stream;
use crate::base::simd::vectorised;

/// More streams at once are no faster.
pub const MAX_STREAMS: usize = 4;

/// A stream that shrank more than this many times is mostly long matches, which zlib-rs copies faster.
const MAX_RATIO: usize = 4;

/// A zlib stream, and the room for its bytes.
pub struct Inflation<'a> {
    pub data: &'a [u8],
    pub output: &'a mut [u8],
    /// The fewest bytes that the stream must give.
    pub least_len: usize,
}

impl Inflation<'_> {
    fn gains_from_turns(&self) -> bool {
        self.data.len() >= self.output.len() / MAX_RATIO
    }

    /// Decompresses all of the stream by itself, so that its checksum is verified.
    pub fn inflate(self) -> Option<()> {
        let mut stream = zlib_rs::Inflate::new(true, 15);
        let status = stream.decompress(self.data, self.output, zlib_rs::InflateFlush::Finish).ok()?;
        (status == zlib_rs::Status::StreamEnd && stream.total_out() as usize >= self.least_len).then_some(())
    }
}

/// Decompresses up to [`MAX_STREAMS`] streams. Gives `None` if one is damaged, is too short or does not fit.
pub fn inflate_together<'a>(all: impl Iterator<Item = Inflation<'a>>) -> Option<()> {
    type Few<T> = SmallVec<[T; MAX_STREAMS]>;
    let (together, alone): (Few<_>, Few<_>) = all.partition(Inflation::gains_from_turns);
    alone.into_iter().try_for_each(Inflation::inflate)?;
    if together.len() < 2 {
        return together.into_iter().try_for_each(Inflation::inflate);
    }
    inflate_in_turns(&mut Few::from_iter(together.into_iter().map(Stream::new)))
}

vectorised! {
    fn inflate_in_turns(streams: &mut [Stream]) -> Option<()> {
        streams.iter_mut().try_for_each(Stream::start)?;
        let mut open = streams;
        loop {
            while let Some(index) = open.iter().position(|stream| stream.is_finished) {
                open.swap(0, index);
                open = &mut open[1..];
            }
            let index = match open.len() {
                0 => return Some(()),
                1 => turns::run::<1>(open),
                2 => turns::run::<2>(open),
                3 => turns::run::<3>(open),
                _ => turns::run::<MAX_STREAMS>(open),
            };
            open[index].step()?;
        }
    }
}
