//! The text form of COCO's run lengths. It is compact, so polygons are kept in it too.
//!
//! A character holds five bits of a signed number, the lowest first, and a flag that more follow.
//! From the fourth on, a number is the difference from the one two before it.

/// The character of the digit 0.
const ZERO: u8 = b'0';
/// The flag on a digit that is not the last of its number.
const MORE: u8 = 32;

/// What the number after these `earlier` ones is stored as a difference from.
fn base(earlier: &[i64]) -> i64 {
    if earlier.len() > 2 { earlier[earlier.len() - 2] } else { 0 }
}

/// Encodes values, which must lie within ±2^58.
pub fn pack(values: &[i64]) -> Box<[u8]> {
    let mut text = Vec::with_capacity(2 * values.len());
    for (index, value) in values.iter().enumerate() {
        let mut rest = value - base(&values[..index]);
        while !(-16..16).contains(&rest) {
            text.push(ZERO + MORE + (rest & 31) as u8);
            rest >>= 5;
        }
        text.push(ZERO + (rest & 31) as u8);
    }
    text.into()
}

/// Decodes values. `None` if the text is not of this form.
pub fn unpack(text: &[u8]) -> Option<Vec<i64>> {
    let mut values = Vec::with_capacity(text.len());
    let mut bits = 0;
    let mut bit_count = 0;
    for character in text {
        let digit = character.checked_sub(ZERO).filter(|&digit| digit < 2 * MORE && bit_count < 60)?;
        bits |= i64::from(digit & 31) << bit_count;
        bit_count += 5;
        if digit < MORE {
            let signed = bits << (64 - bit_count) >> (64 - bit_count);
            values.push(signed.checked_add(base(&values))?);
            bits = 0;
            bit_count = 0;
        }
    }
    (bit_count == 0).then_some(values)
}
