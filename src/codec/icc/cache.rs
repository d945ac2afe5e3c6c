//! Keeps the conversions of the colour spaces that were last used, for all pipelines of the process.

use std::collections::VecDeque;

use parking_lot::Mutex;

use super::transform::Conversion;
use super::{ColourSpace, MAX_PROFILE_BYTES};
use crate::base::error::Result;
use crate::codec::catch_decoder_panic;

/// A transform's tables take up to 2 MiB.
const MAX_ENTRIES: usize = 16;

/// The one that was last used comes first.
static RECENT: Mutex<VecDeque<(ColourSpace<'static>, Conversion)>> = Mutex::new(VecDeque::new());

/// How colours of this space become sRGB.
pub fn conversion(space: &ColourSpace) -> Result<Conversion> {
    if *space == ColourSpace::Unstated {
        return Ok(Conversion::None);
    }
    if let Some(conversion) = find(&mut RECENT.lock(), space) {
        return Ok(conversion);
    }
    // Other threads do not wait for this, and may make the same one meanwhile.
    let conversion = catch_decoder_panic(|| Conversion::of(space))?;
    let owned = match *space {
        ColourSpace::Unstated => ColourSpace::Unstated,
        ColourSpace::Profile(ref profile) => ColourSpace::Profile(profile.to_vec().into()),
        ColourSpace::Codes { primaries, transfer } => ColourSpace::Codes { primaries, transfer },
    };
    let mut recent = RECENT.lock();
    if find(&mut recent, space).is_none() {
        recent.push_front((owned, conversion.clone()));
        let mut bytes = 0;
        let fitting = recent.iter().take(MAX_ENTRIES).take_while(|(space, _)| {
            bytes += space.profile_len();
            bytes <= 2 * MAX_PROFILE_BYTES
        });
        let count = fitting.count();
        recent.truncate(count);
    }
    Ok(conversion)
}

fn find(
    recent: &mut VecDeque<(ColourSpace<'static>, Conversion)>,
    space: &ColourSpace,
) -> Option<Conversion> {
    let index = recent.iter().position(|(known, _)| known == space)?;
    let entry = recent.remove(index)?;
    let conversion = entry.1.clone();
    recent.push_front(entry);
    Some(conversion)
}
