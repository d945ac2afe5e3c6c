//! Reads numbers of any width and byte order as floats.

use half::f16;

use crate::base::pixel::Depth;
use crate::base::simd::vectorised;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberKind {
    Unsigned,
    Signed,
    Float,
}

/// How a file stores a sample. Numbers of other than 8, 16, 32 or 64 bits follow each other bit by bit, the highest
/// first, whatever the byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NumberType {
    pub kind: NumberKind,
    /// From 1 to 64. A float has 16, 32 or 64.
    pub bits: usize,
    pub is_big_endian: bool,
}

impl NumberType {
    /// The depth of the decoded picture. Unsigned numbers of fewer than 8 bits are scaled to 8.
    pub fn depth(self) -> Depth {
        match self.kind {
            NumberKind::Unsigned => Depth::of_bits(self.bits.max(8) as u32, false),
            NumberKind::Signed => Depth::of_bits(self.bits as u32, true),
            NumberKind::Float => Depth::Float,
        }
    }

    /// Fills `into` with the numbers of `bytes`, from the one with the index `first` on.
    pub fn read_floats(self, bytes: &[u8], first: usize, into: &mut [f32]) {
        if matches!(self.bits, 8 | 16 | 32 | 64) {
            let len = self.bits / 8;
            return read_machine_numbers(self, &bytes[first * len..][..into.len() * len], into);
        }
        let unused_bits = 64 - self.bits;
        for (index, into) in (first..).zip(into) {
            let number = self.unsigned_at(bytes, index);
            *into = match self.kind {
                NumberKind::Signed => ((number << unused_bits) as i64 >> unused_bits) as f32,
                _ => number as f32,
            };
        }
    }

    /// The bits of the number with this `index`.
    fn unsigned_at(self, bytes: &[u8], index: usize) -> u64 {
        let start = index * self.bits;
        let end = start + self.bits;
        let covering = bytes[start / 8..end.div_ceil(8)].iter();
        let push = |number: u128, byte: &u8| number << 8 | u128::from(*byte);
        (covering.fold(0, push) >> (end.next_multiple_of(8) - end)) as u64 & u64::MAX >> (64 - self.bits)
    }
}

vectorised! {
    /// Converts numbers of 8, 16, 32 or 64 bits.
    fn read_machine_numbers(number: NumberType, bytes: &[u8], into: &mut [f32]) {
        macro_rules! read {
            ($stored:ty, $to_float:expr) => {{
                let pairs = into.iter_mut().zip(bytes.as_chunks().0);
                if number.is_big_endian {
                    for (into, &from) in pairs {
                        *into = $to_float(<$stored>::from_be_bytes(from));
                    }
                } else {
                    for (into, &from) in pairs {
                        *into = $to_float(<$stored>::from_le_bytes(from));
                    }
                }
            }};
            ($stored:ty) => {
                read!($stored, |value| value as f32)
            };
        }
        match (number.kind, number.bits) {
            (NumberKind::Unsigned, 8) => read!(u8),
            (NumberKind::Unsigned, 16) => read!(u16),
            (NumberKind::Unsigned, 32) => read!(u32),
            (NumberKind::Unsigned, _) => read!(u64),
            (NumberKind::Signed, 8) => read!(i8),
            (NumberKind::Signed, 16) => read!(i16),
            (NumberKind::Signed, 32) => read!(i32),
            (NumberKind::Signed, _) => read!(i64),
            (NumberKind::Float, 16) => read!(f16, f16::to_f32_const),
            (NumberKind::Float, 32) => read!(u32, f32::from_bits),
            (NumberKind::Float, _) => read!(f64),
        }
    }
}
