//! Takes the markers and stuffed bytes out of a scan, so that decoders read a plain run of bits.

/// Copies the coded data at the start of `scan` to `data`, which is at least as long.
///
/// `bounds` gets the offset at which each restart interval begins, and then the end of the last.
/// Intervals that are missing, or out of turn, are empty.
pub fn unstuff(scan: &[u8], data: &mut [u8], bounds: &mut [u32]) {
    let (mut read, mut written, mut interval) = (0, 0, 0);
    bounds[0] = 0;
    loop {
        let run = memchr::memchr(0xff, &scan[read..]).unwrap_or(scan.len() - read);
        data[written..written + run].copy_from_slice(&scan[read..read + run]);
        (read, written) = (read + run, written + run);
        match scan.get(read + 1) {
            Some(0) => {
                data[written] = 0xff;
                (read, written) = (read + 2, written + 1);
            }
            // Any number of fill bytes may stand before a marker.
            Some(0xff) => read += 1,
            Some(&marker) if marker == 0xd0 + (interval % 8) as u8 && interval + 2 < bounds.len() => {
                (read, interval) = (read + 2, interval + 1);
                bounds[interval] = written as u32;
            }
            _ => break,
        }
    }
    bounds[interval + 1..].fill(written as u32);
}
