//! The text form of COCO's run lengths. It is compact, so outlines are kept in it too.
//!
//! A character holds five bits of a signed number, the lowest first, and a flag that more follow.
//! From the fourth on, a number is the difference from the one two before it.

const ZERO: u8 = b'0';
const MORE: u8 = 32;

fn base(earlier: &[i64]) -> i64 {
    if earlier.len() > 2 { earlier[earlier.len() - 2] } else { 0 }
}

/// The values must lie within ±2^58.
pub fn pack(values: &[i64]) -> Box<[u8]> {
    let mut text = Vec::with_capacity(2 * values.len());
    for (at, value) in values.iter().enumerate() {
        let mut rest = value - base(&values[..at]);
        while !(-16..16).contains(&rest) {
            text.push(ZERO + MORE + (rest & 31) as u8);
            rest >>= 5;
        }
        text.push(ZERO + (rest & 31) as u8);
    }
    text.into()
}

/// `None` if the text is not of this form.
pub fn unpack(text: &[u8]) -> Option<Vec<i64>> {
    let mut values = Vec::with_capacity(text.len());
    let (mut bits, mut filled) = (0, 0);
    for character in text {
        let digit = character.checked_sub(ZERO).filter(|&digit| digit < 2 * MORE && filled < 60)?;
        bits |= i64::from(digit & 31) << filled;
        filled += 5;
        if digit < MORE {
            let signed = bits << (64 - filled) >> (64 - filled);
            values.push(signed.checked_add(base(&values))?);
            (bits, filled) = (0, 0);
        }
    }
    (filled == 0).then_some(values)
}
