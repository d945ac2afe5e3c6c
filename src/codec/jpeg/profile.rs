//! Finds a JPEG's ICC profile, which is spread over numbered segments.

use super::markers::{SOS, next_segment};
use crate::base::error::Result;
use crate::codec::icc::{self, ColourSpace};

const APP2: u8 = 0xe2;
const PREFIX: &[u8] = b"ICC_PROFILE\0";

pub fn colour_space(file: &[u8]) -> Result<ColourSpace<'_>> {
    let mut pieces = [None; 256];
    let mut count = None;
    let mut offset = 2;
    loop {
        let (marker, range) = next_segment(file, offset)?;
        offset = range.end;
        match (marker, file[range].strip_prefix(PREFIX)) {
            (SOS, _) => break,
            (APP2, Some([number, stated_count, piece @ ..])) => {
                pieces[usize::from(*number)].get_or_insert(piece);
                count.get_or_insert(usize::from(*stated_count));
            }
            _ => {}
        }
    }
    let Some(count) = count else { return Ok(ColourSpace::Unstated) };
    let found = Vec::from_iter(pieces.into_iter().flatten());
    match found[..] {
        _ if found.len() < count => {
            Err(icc::damaged(format_args!("it has {} of its {count} parts", found.len())))
        }
        [whole] => Ok(ColourSpace::Profile(whole.into())),
        _ => Ok(ColourSpace::Profile(found.concat().into())),
    }
}
