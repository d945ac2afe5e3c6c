//! Makes the library's description of a colour space, from an ICC profile or from code points.

use moxcms::{CicpProfile, ColorProfile, MatrixCoefficients, ParsingOptions, Xyzd};

use super::{MAX_PROFILE_BYTES, cannot_convert, damaged, high_dynamic_range};
use crate::base::error::Result;
use crate::codec::boxes::Fields;

/// The place of the major version.
pub const VERSION: usize = 8;
const HEADER_LEN: usize = 128;
const TAG_LEN: usize = 12;

const SRGB_PRIMARIES: u8 = 1;
const SRGB_TRANSFER: u8 = 13;

/// The tags that lead from a picture's values to colours. A fault in another, such as a description, does no harm.
const NEEDED_TAGS: [&[u8; 4]; 8] = [b"rXYZ", b"gXYZ", b"bXYZ", b"rTRC", b"gTRC", b"bTRC", b"kTRC", b"A2B0"];

pub fn parse(profile: &[u8]) -> Result<ColorProfile> {
    if profile.len() > MAX_PROFILE_BYTES {
        return Err(cannot_convert(format_args!("the ICC profile has more than {MAX_PROFILE_BYTES} bytes")));
    }
    if profile.get(36..40) != Some(b"acsp") {
        return Err(damaged("it lacks the signature of one"));
    }
    let needed = with_needed_tags(profile).ok_or_else(|| damaged("it is cut short"))?;
    // No table is longer than the profile that holds it.
    let options = ParsingOptions {
        max_profile_size: MAX_PROFILE_BYTES + 1,
        max_allowed_clut_size: profile.len(),
        max_allowed_trc_size: profile.len(),
    };
    ColorProfile::new_from_slice_with_options(&needed, options).map_err(damaged)
}

/// A copy of the profile whose table has only the needed tags, each once. `None` if one lies beyond its end.
fn with_needed_tags(profile: &[u8]) -> Option<Vec<u8>> {
    let mut fields = Fields(profile.get(HEADER_LEN..)?);
    let count = fields.number(4)?;
    let table = fields.bytes(count.checked_mul(TAG_LEN)?)?.as_chunks::<TAG_LEN>().0;
    let kept =
        Vec::from_iter(NEEDED_TAGS.iter().filter_map(|name| table.iter().find(|tag| tag.starts_with(*name))));
    let mut copy = profile.to_vec();
    copy[HEADER_LEN..][..4].copy_from_slice(&(kept.len() as u32).to_be_bytes());
    for (index, tag) in kept.into_iter().enumerate() {
        let mut place = Fields(&tag[4..]);
        let contents = profile.get(place.number(4)?..)?.get(..place.number(4)?)?;
        if tag.starts_with(b"A2B0") {
            // The table's type tells how Lab is scaled in it, and the library goes by the version.
            copy[VERSION..][..2].copy_from_slice(&[if contents.starts_with(b"mft2") { 2 } else { 4 }, 0]);
        }
        copy[HEADER_LEN + 4 + index * TAG_LEN..][..TAG_LEN].copy_from_slice(tag);
    }
    Some(copy)
}

/// sRGB with the primaries that profiles give it. The library's own are adapted to a slightly different white.
pub fn standard_srgb() -> ColorProfile {
    let mut profile = ColorProfile::new_srgb();
    profile.red_colorant = Xyzd { x: 0.436_041, y: 0.222_485, z: 0.013_920 };
    profile.green_colorant = Xyzd { x: 0.385_113, y: 0.716_905, z: 0.097_067 };
    profile.blue_colorant = Xyzd { x: 0.143_046, y: 0.060_610, z: 0.713_913 };
    profile
}

/// The colour space of these code points of ITU-T H.273. What they leave unspecified is as in sRGB.
pub fn of_codes(primaries: u8, transfer: u8) -> Result<ColorProfile> {
    let transfer = match transfer {
        // The curve of BT.601, BT.709 and BT.2020 is a camera's. Such pictures are made to be shown on an sRGB screen.
        1 | 2 | 6 | 14 | 15 => SRGB_TRANSFER,
        16 | 18 => return Err(high_dynamic_range()),
        other => other,
    };
    let profile = || {
        Some(ColorProfile::new_from_cicp(CicpProfile {
            color_primaries: if primaries == 2 { SRGB_PRIMARIES } else { primaries }.try_into().ok()?,
            transfer_characteristics: transfer.try_into().ok()?,
            matrix_coefficients: MatrixCoefficients::Identity,
            full_range: true,
        }))
    };
    // For a code that it does not know, the library leaves the profile empty.
    profile().filter(ColorProfile::is_matrix_shaper).ok_or_else(|| {
        cannot_convert(format_args!(
            "the primaries {primaries} or the transfer function {transfer} are not known"
        ))
    })
}
