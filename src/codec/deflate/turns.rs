//! Decodes the common symbols of several streams in turns, with no branch on whether one is a literal or a match.

use std::hint::select_unpredictable;

use super::code::{DISTANCE_INDEX_BITS, DistanceEntry, SHORT_MATCH, SYMBOL_INDEX_BITS};
use super::stream::Stream;

/// A turn takes up to this many literals, and then one symbol of any kind.
const LEADING_LITERALS: usize = 2;

/// The most that a turn reads and writes. A distance has up to 13 bits after its word.
const TURN_BITS: usize = (LEADING_LITERALS + 1) * SYMBOL_INDEX_BITS + DISTANCE_INDEX_BITS + 13;
const TURN_BYTES: usize = LEADING_LITERALS + SHORT_MATCH;
const _: () = assert!(TURN_BITS <= 57, "a turn's bits come from one read of 8 bytes");

/// Each byte at its own index, so that a literal is copied as a match is.
static LITERALS: [u8; 256 + SHORT_MATCH] = {
    let mut bytes = [0; _];
    let mut index = 0;
    while index < 256 {
        bytes[index] = index as u8;
        index += 1;
    }
    bytes
};

/// How many turns stay within a stream's data and output.
fn safe_turns(stream: &Stream) -> usize {
    let readable = (8 * stream.data.len()).saturating_sub(stream.position + 64);
    (readable / TURN_BITS).min((stream.output.len() - stream.written) / TURN_BYTES)
}

/// Gives each of `N` streams turns until one needs a [`Stream::step`], and returns its index.
#[inline(always)]
pub fn run<const N: usize>(streams: &mut [Stream]) -> usize {
    let streams: &mut [_; N] = streams.try_into().expect("the caller has counted them");
    loop {
        let turns = streams.each_ref().map(safe_turns);
        let nearest_end = (0..N).min_by_key(|&index| turns[index]).expect("there are streams");
        if turns[nearest_end] == 0 {
            return nearest_end;
        }
        let inputs = streams.each_ref().map(|stream| 8 * stream.data.as_ptr().expose_provenance() as u64);
        let outputs = streams.each_mut().map(|stream| stream.output.as_mut_ptr());
        let mut cursors = Cursors {
            reading: std::array::from_fn(|index| inputs[index] + streams[index].position as u64),
            writing: std::array::from_fn(|index| outputs[index].wrapping_add(streams[index].written)),
            outputs,
        };
        // SAFETY: the cursors are at their streams' places, and no stream gets more than its safe turns.
        let stopped = (0..turns[nearest_end]).find_map(|_| unsafe { cursors.take_turns(streams) });
        for (index, stream) in streams.iter_mut().enumerate() {
            stream.position = (cursors.reading[index] - inputs[index]) as usize;
            stream.written = cursors.writing[index].addr() - outputs[index].addr();
        }
        if let Some(index) = stopped {
            return index;
        }
    }
}

/// The places of `N` streams, in as few registers as possible.
struct Cursors<const N: usize> {
    /// The address of the next bit, which is 8 times its byte's and its place in that.
    reading: [u64; N],
    writing: [*mut u8; N],
    /// The first byte of each output.
    outputs: [*mut u8; N],
}

impl<const N: usize> Cursors<N> {
    /// Gives each stream one turn. Stops ahead of a symbol that the tables lack, or a match that overlaps itself or starts
    /// before the output, and returns that stream's index.
    ///
    /// Each part is done for all streams before the next, so that the processor finds other work while a lookup lasts.
    ///
    /// # Safety
    ///
    /// Each stream has 8 bytes to read and room for [`TURN_BYTES`] at its cursors.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "the index is for several arrays")]
    unsafe fn take_turns(&mut self, streams: &[Stream; N]) -> Option<usize> {
        let mut bits = self.reading.map(|address| {
            // SAFETY: the stream has these 8 bytes.
            let bytes =
                unsafe { std::ptr::with_exposed_provenance::<[u8; 8]>((address / 8) as usize).read() };
            u64::from_le_bytes(bytes) >> (address % 8)
        });
        for _ in 0..LEADING_LITERALS {
            for index in 0..N {
                let entry = streams[index].tables.symbol(bits[index]);
                let (literal, used) = (entry.literal, entry.literal_bits);
                // SAFETY: the output has room for the turn. What is no literal is written over later.
                unsafe { self.writing[index].write(literal) };
                self.writing[index] = self.writing[index].wrapping_add(usize::from(used != 0));
                self.reading[index] += u64::from(used);
                bits[index] = bits[index].wrapping_shr(used.into());
            }
        }
        let entries: [_; N] = std::array::from_fn(|index| *streams[index].tables.symbol(bits[index]));
        for index in 0..N {
            bits[index] = bits[index].wrapping_shr(entries[index].bits.into());
        }
        for index in 0..N {
            let (entry, into) = (entries[index], self.writing[index]);
            let last = entry.last as usize;
            let is_literal = last == 0;
            let far = streams[index].tables.distance(bits[index]);
            let far = select_unpredictable(is_literal, DistanceEntry::NEAREST, far);
            let distance = far.distance(bits[index]);
            if (last >= distance) | (distance > into.addr() - self.outputs[index].addr()) {
                return Some(index);
            }
            let literal = LITERALS[usize::from(entry.literal)..].as_ptr();
            let from = select_unpredictable(is_literal, literal, into.wrapping_sub(distance).cast_const());
            // SAFETY: a match starts within the output, which has room for the turn. The bytes past its end are written
            // over later.
            unsafe { into.cast::<[u8; SHORT_MATCH]>().write(from.cast::<[u8; SHORT_MATCH]>().read()) };
            self.writing[index] = into.wrapping_add(last + 1);
            self.reading[index] += u64::from(entry.bits + far.bits());
        }
        None
    }
}
