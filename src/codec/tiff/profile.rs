//! Finds a TIFF's ICC profile.

use tiff::tags::Tag;

use super::directory::Directory;
use crate::base::error::Result;
use crate::codec::icc::ColourSpace;

pub fn colour_space(file: &[u8]) -> Result<ColourSpace<'_>> {
    let field = Directory::first(file)?.numbers(Tag::IccProfile)?;
    Ok(ColourSpace::of_profile(field.map(|values| values.bytes)))
}
