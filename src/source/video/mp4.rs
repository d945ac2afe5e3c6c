//! Looks at the boxes of an MP4 or MOV before FFmpeg does. On opening one, FFmpeg fills a table with some 48 bytes for
//! each sample, and a single number can claim millions of equal size.

use std::io::{self, BufReader, Read, Seek};

use super::file::VideoReader;
use crate::base::error::{Result, error};

/// A file may claim this many samples without listing their sizes, and one more for each `BYTES_PER_SAMPLE` that it has.
const FREE_SAMPLES: u64 = 1 << 18;
const BYTES_PER_SAMPLE: u64 = 64;
/// The tables lie within moov, trak, mdia, minf and stbl.
const MAX_DEPTH: usize = 5;
/// The flags of a fragment's run that give each sample an entry of its own.
const HAS_ENTRIES: u32 = 0xf00;

/// Whether the file's header lists all its samples, as that of an MP4 without fragments does. Refuses a file that claims
/// far more samples than it could hold.
pub fn lists_all_samples(file: VideoReader) -> Result<bool> {
    let (len, reads) = (file.len, file.control.clone());
    let mut claims = SampleClaims::default();
    // What was read before any damage still counts, and FFmpeg reports the damage itself.
    _ = claims.read_boxes(&mut BufReader::new(file), len, 0);
    reads.check()?;
    claims.end_track();
    if claims.total > FREE_SAMPLES + len / BYTES_PER_SAMPLE {
        return Err(error!(Sample, "it is damaged: it claims {} samples in {len} bytes", claims.total));
    }
    Ok(claims.has_header && !claims.has_fragments)
}

/// Counts the samples that a file's boxes claim.
#[derive(Default)]
struct SampleClaims {
    /// The samples without an entry of their own, apart from those of `track`.
    total: u64,
    track: TrackClaims,
    has_header: bool,
    has_fragments: bool,
}

/// What the boxes of the current track claim.
#[derive(Default)]
struct TrackClaims {
    samples: u64,
    is_audio: bool,
    /// Whether each sample lasts one tick, as in uncompressed audio.
    has_single_ticks: bool,
}

impl SampleClaims {
    fn end_track(&mut self) {
        let track = std::mem::take(&mut self.track);
        // FFmpeg lists uncompressed audio by the chunk.
        if !(track.is_audio && track.has_single_ticks) {
            self.total += track.samples;
        }
    }

    /// Reads from the file's position up to the offset `end`.
    fn read_boxes(&mut self, file: &mut BufReader<VideoReader>, end: u64, depth: usize) -> io::Result<()> {
        let mut start = file.stream_position()?;
        while start + 8 <= end {
            let [size, name] = read_words(file)?;
            let size = match size {
                0 => end - start,
                1 => read_words(file).map(|[high, low]| u64::from(high) << 32 | u64::from(low))?,
                size => size.into(),
            };
            let next = start + size.max(8).min(end - start);
            self.has_header |= &name.to_be_bytes() == b"moov";
            self.has_fragments |= &name.to_be_bytes() == b"moof";
            match &name.to_be_bytes() {
                b"moov" | b"trak" | b"mdia" | b"minf" | b"stbl" | b"moof" | b"traf" if depth < MAX_DEPTH => {
                    self.read_boxes(file, next, depth + 1)?;
                }
                name => self.read_table(file, name)?,
            }
            if &name.to_be_bytes() == b"trak" {
                self.end_track();
            }
            let position = file.stream_position()?;
            file.seek_relative(next.wrapping_sub(position) as i64)?;
            start = next;
        }
        Ok(())
    }

    /// Reads the start of a box that claims samples or describes its track, and ignores any other.
    fn read_table(&mut self, file: &mut impl Read, name: &[u8; 4]) -> io::Result<()> {
        match name {
            b"hdlr" => {
                let [_flags, _kind, handler] = read_words(file)?;
                self.track.is_audio |= &handler.to_be_bytes() == b"soun";
            }
            b"stts" => {
                let [_flags, entries, _count, ticks] = read_words(file)?;
                self.track.has_single_ticks = entries == 1 && ticks == 1;
            }
            b"stsz" => {
                let [_flags, size, count] = read_words(file)?;
                self.track.samples += if size > 0 { count.into() } else { 0 };
            }
            b"trun" => {
                let [flags, count] = read_words(file)?;
                self.total += if flags & HAS_ENTRIES == 0 { count.into() } else { 0 };
            }
            _ => {}
        }
        Ok(())
    }
}

/// Reads `N` big-endian words of 32 bits.
fn read_words<const N: usize>(file: &mut impl Read) -> io::Result<[u32; N]> {
    let mut words = [[0; 4]; N];
    file.read_exact(words.as_flattened_mut())?;
    Ok(words.map(u32::from_be_bytes))
}
