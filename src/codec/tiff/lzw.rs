//! TIFF's LZW. Each string of the table has already been written, so it is copied from there.

/// The bytes at the end of an output buffer that the decoder keeps for itself.
pub const SPARE: usize = COPY_LEN + 256 + COPY_LEN;

/// How many bytes are copied at once, however short a string is.
const COPY_LEN: usize = 16;
const CLEAR: usize = 256;
const END: usize = 257;
const MAX_BITS: usize = 12;

/// Where a string lies in the output: its start above the low 16 bits, which hold its length.
#[derive(Clone, Copy)]
struct Place(u64);

impl Place {
    fn new(start: usize, len: usize) -> Self {
        Self((start as u64) << 16 | len as u64)
    }

    fn start(self) -> usize {
        (self.0 >> 16) as usize
    }

    fn len(self) -> usize {
        usize::from(self.0 as u16)
    }
}

/// Writes the first `len` bytes that `data` stands for, or gives `None` if it is damaged or ends early. `into` has at
/// least [`SPARE`] bytes more.
pub fn decode(data: &[u8], into: &mut [u8], len: usize) -> Option<()> {
    match data {
        // Before TIFF 6 the lowest bit came first, so the opening clear code looks like this.
        [0, second, ..] if second & 1 == 1 => decode_codes::<true>(data, into, len),
        _ => decode_codes::<false>(data, into, len),
    }
}

fn decode_codes<const IS_OLD: bool>(data: &[u8], into: &mut [u8], wanted: usize) -> Option<()> {
    // The single bytes lie behind the output, so that they are copied as any string is.
    let mut table = [Place(0); 1 << MAX_BITS];
    let alphabet = wanted + COPY_LEN;
    for byte in 0..256 {
        into[alphabet + byte] = byte as u8;
        table[byte] = Place::new(alphabet + byte, 1);
    }
    let mut position = 0;
    let mut bits = 9;
    // The entry that the next code completes. It is in the table already, but for its last byte.
    let mut pending = END;
    let mut written = 0;
    while written < wanted {
        let code = code_at::<IS_OLD>(data, position, bits)?;
        position += bits;
        if code == CLEAR {
            bits = 9;
            pending = END;
            continue;
        }
        if code == END || code > pending {
            return None;
        }
        let string = table[code];
        let len = string.len().min(wanted - written);
        if len <= COPY_LEN {
            into.copy_within(string.start()..string.start() + COPY_LEN, written);
        } else {
            into.copy_within(string.start()..string.start() + len, written);
        }
        if code == pending && len == string.len() {
            into[written + len - 1] = into[written];
        }
        pending += 1;
        if let Some(entry) = table.get_mut(pending) {
            *entry = Place::new(written, len + 1);
        }
        written += len;
        // Today's codes grow one entry earlier than they have to.
        if pending + usize::from(!IS_OLD) == 1 << bits && bits < MAX_BITS {
            bits += 1;
        }
    }
    Some(())
}

/// The code of `bits` that begins at the bit `position`.
#[inline(always)]
fn code_at<const IS_OLD: bool>(data: &[u8], position: usize, bits: usize) -> Option<usize> {
    let rest = &data[position / 8..];
    let bytes = match rest.first_chunk() {
        Some(&bytes) => bytes,
        None if position + bits > 8 * data.len() => return None,
        None => std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0)),
    };
    let code = if IS_OLD {
        u32::from_le_bytes(bytes) >> (position % 8) & ((1 << bits) - 1)
    } else {
        u32::from_be_bytes(bytes) << (position % 8) >> (32 - bits)
    };
    Some(code as usize)
}
