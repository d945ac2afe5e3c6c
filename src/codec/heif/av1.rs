//! The AV1 picture of an AVIF's tile. Its header is read here, and `rusty_av1d` decodes it.
//!
//! That crate is rav1d with a Rust interface. rav1d itself has only a C one, within which a panic aborts the process.

use std::sync::Once;

use rusty_av1d::{Decoder, PixelLayout, PlanarImageComponent, Rav1dError, Settings};

use super::bits::BitReader;
use super::display::ColourCodes;
use super::planes::{CodedPicture, DecodedPlane};
use crate::base::error::{Error, Result};
use crate::base::geometry::Size;
use crate::codec::Format;
use crate::codec::still::capped_product;

// The crate also defines libdav1d's C functions. Were they exported, FFmpeg and libheif would call them in place of
// those of the system's libdav1d, whose structures differ.
#[cfg(target_os = "linux")]
std::arch::global_asm!(
    ".hidden dav1d_apply_grain, dav1d_close, dav1d_data_create, dav1d_data_props_unref, dav1d_data_unref",
    ".hidden dav1d_data_wrap, dav1d_data_wrap_user_data, dav1d_default_settings, dav1d_flush",
    ".hidden dav1d_get_decode_error_data_props, dav1d_get_event_flags, dav1d_get_frame_delay, dav1d_get_picture",
    ".hidden dav1d_open, dav1d_parse_sequence_header, dav1d_picture_unref, dav1d_send_data",
    ".hidden dav1d_set_cpu_flags_mask, dav1d_version, dav1d_version_api",
);

const SEQUENCE_HEADER: u8 = 1;
const FRAME_HEADER: u8 = 3;
const TILE_GROUP: u8 = 4;
const FRAME: u8 = 6;

/// A layered picture has at most 4 frames.
const MAX_FRAMES: usize = 4;
/// The state that the library keeps for each of AV1's own tiles, of which there are at most 4,096.
const TILE_STATE_BYTES: usize = 20 << 10;

fn damaged(cause: impl std::fmt::Display) -> Error {
    Format::Avif.damaged(cause)
}

/// One unit of a bitstream.
struct Obu<'a> {
    kind: u8,
    whole: &'a [u8],
    payload: &'a [u8],
}

/// The units that a picture is decoded from. An item is `None` where one is cut short.
fn units(mut rest: &[u8]) -> impl Iterator<Item = Option<Obu<'_>>> {
    let all = std::iter::from_fn(move || {
        let data = std::mem::take(&mut rest);
        let unit = first_unit(*data.first()?, data);
        rest = unit.as_ref().map_or(&[], |unit| &data[unit.whole.len()..]);
        Some(unit)
    });
    all.filter(|unit| {
        unit.as_ref()
            .is_none_or(|unit| matches!(unit.kind, SEQUENCE_HEADER | FRAME_HEADER | TILE_GROUP | FRAME))
    })
}

fn first_unit(header: u8, data: &[u8]) -> Option<Obu<'_>> {
    let mut start = 1 + usize::from(header >> 2 & 1);
    let mut end = data.len();
    if header & 2 != 0 {
        let digits = data.get(start..)?;
        let digits = &digits[..=digits.iter().take(8).position(|&digit| digit < 0x80)?];
        let len = digits.iter().rfold(0u64, |high, &digit| high << 7 | u64::from(digit & 0x7f));
        start += digits.len();
        end = start.checked_add(len.try_into().ok()?)?;
    }
    Some(Obu { kind: header >> 3 & 15, whole: data.get(..end)?, payload: data.get(start..end)? })
}

/// What a sequence header says.
struct Sequence {
    picture: CodedPicture,
    /// The longest sides that a frame's header can state.
    longest: Size,
}

/// The picture in `data`, and the most that decoding it allocates.
pub fn inspect(data: &[u8]) -> Result<(CodedPicture, usize)> {
    let mut header = None;
    let mut frames = 0;
    for unit in units(data) {
        let unit = unit.ok_or_else(|| damaged("its AV1 data ends early"))?;
        frames += usize::from(matches!(unit.kind, FRAME_HEADER | FRAME));
        if unit.kind == SEQUENCE_HEADER && *header.get_or_insert(unit.payload) != unit.payload {
            return Err(damaged("its AV1 data has headers that differ"));
        }
    }
    let Sequence { picture, longest } =
        header.and_then(sequence).ok_or_else(|| damaged("its AV1 data has no valid header"))?;
    if !(1..=MAX_FRAMES).contains(&frames) {
        return Err(damaged(format_args!("its picture has {frames} frames")));
    }
    // A frame has at most the picture's area, in any shape, and the library pads its sides to 128 and a margin.
    let area = capped_product([picture.size.width, picture.size.height]);
    let padded = area + 192 * (longest.width.min(area) + longest.height.min(area) + 192);
    // Film grain and super-resolution each take a further copy. Motion vectors and filters' masks go by the area.
    let pictures = (frames + 2) * picture.bytes(padded) + (frames + 1) * padded;
    let tiles = (padded / (64 * 64)).min(4096) * TILE_STATE_BYTES;
    Ok((picture, pictures + tiles + 2 * data.len() + (1 << 20)))
}

/// Reads a sequence header, by section 5.5 of AV1's specification.
fn sequence(payload: &[u8]) -> Option<Sequence> {
    let bits = &mut BitReader::new(payload);
    let profile = bits.number(3)?;
    bits.skip(1);
    let is_reduced = bits.flag()?;
    if is_reduced {
        bits.skip(5);
    } else {
        skip_operating_points(bits)?;
    }
    let (width_bits, height_bits) = (bits.number(4)? + 1, bits.number(4)? + 1);
    let width = bits.number(width_bits)? + 1;
    let size = Size::new(bits.number(height_bits)? + 1, width);
    if is_reduced {
        bits.skip(6);
    } else {
        skip_coding_tools(bits)?;
    }
    let depth = match bits.flag()? {
        true if profile == 2 && bits.flag()? => 12,
        true => 10,
        false => 8,
    };
    let is_grey = profile != 1 && bits.flag()?;
    let mut colour = ColourCodes::UNSPECIFIED;
    if bits.flag()? {
        colour.primaries = bits.number(8)? as u8;
        colour.transfer = bits.number(8)? as u8;
        colour.matrix = bits.number(8)? as u8;
    }
    let is_srgb = !is_grey && (colour.primaries, colour.transfer, colour.matrix) == (1, 13, 0);
    colour.is_full_range = is_srgb || bits.flag()?;
    let chroma_shifts = match profile {
        _ if is_grey => None,
        _ if is_srgb => Some((0, 0)),
        0 => Some((1, 1)),
        1 => Some((0, 0)),
        _ if depth < 12 => Some((1, 0)),
        _ if bits.flag()? => Some((1, bits.number(1)?)),
        _ => Some((0, 0)),
    };
    let longest = if is_reduced { size } else { Size::new(1 << height_bits, 1 << width_bits) };
    Some(Sequence { picture: CodedPicture { size, bits: depth, chroma_shifts, colour }, longest })
}

fn skip_operating_points(bits: &mut BitReader) -> Option<()> {
    let mut delay_bits = None;
    if bits.flag()? {
        // The timing, and any model of the decoder.
        bits.skip(64);
        if bits.flag()? {
            bits.golomb()?;
        }
        if bits.flag()? {
            delay_bits = Some(bits.number(5)? + 1);
            bits.skip(42);
        }
    }
    let has_display_delays = bits.flag()?;
    for _ in 0..=bits.number(5)? {
        bits.skip(12);
        let has_tier = bits.number(5)? > 7;
        bits.skip(has_tier.into());
        if let Some(delay_bits) = delay_bits {
            bits.skip_optional(2 * delay_bits + 1)?;
        }
        if has_display_delays {
            bits.skip_optional(4)?;
        }
    }
    Some(())
}

fn skip_coding_tools(bits: &mut BitReader) -> Option<()> {
    bits.skip_optional(7)?;
    bits.skip(7);
    let has_order_hints = bits.flag()?;
    bits.skip(if has_order_hints { 2 } else { 0 });
    let may_have_screen_content = bits.flag()? || bits.flag()?;
    if may_have_screen_content && !bits.flag()? {
        bits.skip(1);
    }
    bits.skip(if has_order_hints { 6 } else { 3 });
    Some(())
}

/// After most errors in a frame, the library panics while it cleans up. That is reported as the file's damage, so the
/// panic's message is kept from the program's hook. All other panics reach that hook.
fn silence_known_panic() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let earlier = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            let file = panic.location().map_or("", |location| location.file());
            if !(file.contains("rusty_av1d") && file.ends_with("decode.rs")) {
                earlier(panic);
            }
        }));
    });
}

/// Decodes the `expected` picture, and gives `take` each of its planes.
pub fn decode(data: &[u8], expected: CodedPicture, take: &mut dyn FnMut(usize, DecodedPlane)) -> Result<()> {
    let mut settings = Settings::new();
    settings.set_n_threads(1);
    settings.set_max_frame_delay(1);
    settings.set_all_layers(false);
    settings.set_frame_size_limit(expected.size.area().try_into().unwrap_or(u32::MAX));
    let mut stream = Vec::with_capacity(data.len());
    units(data).flatten().for_each(|unit| stream.extend_from_slice(unit.whole));
    let run = move || {
        let mut decoder = Decoder::with_settings(&settings)?;
        match decoder.send_data(stream.into(), None, None, None) {
            Ok(()) | Err(Rav1dError::TryAgain) => {}
            Err(cause) => return Err(cause),
        }
        // The library gives out the last of several layers only when it is asked a second time.
        decoder.get_picture().or_else(|cause| match cause {
            Rav1dError::TryAgain => decoder.get_picture(),
            _ => Err(cause),
        })
    };
    silence_known_panic();
    let Ok(Ok(picture)) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(run)) else {
        return Err(damaged("its AV1 data cannot be decoded"));
    };
    let found = CodedPicture {
        size: Size::new(picture.height() as usize, picture.width() as usize),
        bits: picture.bit_depth() as u32,
        chroma_shifts: match picture.pixel_layout() {
            PixelLayout::I400 => None,
            PixelLayout::I420 => Some((1, 1)),
            PixelLayout::I422 => Some((1, 0)),
            PixelLayout::I444 => Some((0, 0)),
        },
        ..expected
    };
    if found != expected {
        return Err(damaged(format_args!(
            "its frame of {} is not the one that its header states",
            found.size
        )));
    }
    let components = [PlanarImageComponent::Y, PlanarImageComponent::U, PlanarImageComponent::V];
    for (index, component) in components.into_iter().enumerate().take(found.plane_shifts().count()) {
        let stride = picture.stride(component) as usize;
        take(index, DecodedPlane { bytes: picture.plane(component), stride, is_deep: found.bits > 8 });
    }
    Ok(())
}
