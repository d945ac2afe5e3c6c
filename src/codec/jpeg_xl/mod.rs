//! JPEG XL, through the `jxl-oxide` crate. The crate sees only the codestream, as far as the first picture.

mod gamut;

use jxl_bitstream::Bitstream;
use jxl_oxide::image::BitDepth;
use jxl_oxide::{AllocTracker, ExtraChannelType, ImageHeader, InitializeResult, JxlImage, JxlThreadPool};
use jxl_oxide_common::Bundle;

use super::boxes::boxes;
use super::converter::RowConverter;
use super::icc::{self, ColourSpace, MAX_PROFILE_BYTES};
use super::layout::{AlphaSample, ColourModel, SampleLayout};
use super::still::{StillHeader, capped_product};
use super::{Format, ScratchNeeds};
use crate::base::error::{Error, Result, error};
use crate::base::geometry::{Orientation, Size};
use crate::base::pixel::Depth;

/// The library computes in floats, which hold no more bits exactly.
const MAX_BITS: u32 = 24;
/// The first picture may be made of this many frames, which are layers, patches and coarser versions.
const MAX_FRAMES: usize = 256;
/// The header, without its ICC profile, lies within this many bytes.
const HEAD_BYTES: usize = 64 << 10;
/// How much the library is fed at a time, which bounds the frames that it reads before they are checked.
const FEED_BYTES: usize = 2 << 10;

/// The buffers of floats that the library may have for each channel at once. It is held to that.
const BUFFERS: usize = 4;
/// The same bound for what does not depend on the size: trees of contexts, and tables of the transforms.
const TRACKED_BASE: usize = 8 << 20;
/// What the library allocates without counting it, mostly for entropy codes.
const UNTRACKED_BASE: usize = 16 << 20;

fn damaged(cause: impl std::fmt::Display) -> Error {
    Format::JpegXl.damaged(cause)
}

/// At its lowest efforts libjxl picks a context by a sum of neighbours in 64 bits, and the library by one in 32. For
/// floats of both signs the two differ, which the library cannot tell from damage.
fn undecodable_floats(cause: impl std::fmt::Display) -> Error {
    error!(
        Sample,
        "the JPEG XL file is damaged, or has floats of both signs that were saved with an effort of 1 or 2, which \
         cannot be read: {cause}"
    )
    .with_help("save it with an effort of 3 or more")
}

/// The pieces of the codestream.
fn pieces(file: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_bare = file.starts_with(&[0xff]);
    let boxed = boxes(if is_bare { &[] } else { file }).filter_map(|(name, contents)| match name {
        b"jxlc" => Some(contents),
        b"jxlp" => contents.get(4..),
        _ => None,
    });
    is_bare.then_some(file).into_iter().chain(boxed)
}

/// The first `len` bytes of the codestream, or all of a shorter one.
fn head(file: &[u8], len: usize) -> Vec<u8> {
    let mut head = Vec::with_capacity(len.min(file.len()));
    for piece in pieces(file) {
        head.extend_from_slice(&piece[..piece.len().min(len - head.len())]);
    }
    head
}

/// What the codestream's header says.
struct Picture {
    header: ImageHeader,
    size: Size,
    layout: SampleLayout,
    /// The library's channel for each sample of a pixel, with the type in which it is stored.
    channels: Vec<(usize, BitDepth)>,
    /// The bytes of the ICC profile without its entropy coding, or 0.
    profile_len: usize,
}

impl Picture {
    fn read(file: &[u8]) -> Result<Self> {
        let head = head(file, HEAD_BYTES);
        let mut bits = Bitstream::new(&head);
        let header = ImageHeader::parse(&mut bits, ()).map_err(damaged)?;
        let metadata = &header.metadata;
        let profile_len =
            if metadata.colour_encoding.want_icc() { bits.read_u64().map_err(damaged)? } else { 0 };
        if profile_len > MAX_PROFILE_BYTES as u64 {
            return Err(Format::JpegXl.unsupported(format_args!("an ICC profile of {profile_len} bytes")));
        }
        let model = if metadata.grayscale() { ColourModel::Grey } else { ColourModel::Rgb };
        let mut channels = Vec::from_iter((0..model.samples()).map(|index| (index, metadata.bit_depth)));
        let mut alpha = AlphaSample::None;
        let mut alpha_channel = None;
        for (index, extra) in (model.samples()..).zip(&metadata.ec_info) {
            match extra.ty {
                ExtraChannelType::Black => return Err(Format::JpegXl.unsupported("CMYK")),
                ExtraChannelType::Alpha { alpha_associated } if alpha_channel.is_none() => {
                    alpha = if alpha_associated { AlphaSample::Premultiplied } else { AlphaSample::Straight };
                    alpha_channel = Some((index, extra.bit_depth));
                }
                _ => channels.push((index, extra.bit_depth)),
            }
        }
        let further = channels.len() - model.samples();
        let is_float = |(_, depth): &(usize, BitDepth)| matches!(depth, BitDepth::FloatSample { .. });
        let depth = match channels.iter().map(|(_, depth)| depth.bits_per_sample()).fold(8, u32::max) {
            _ if channels.iter().any(is_float) => Depth::Float,
            bits @ ..=MAX_BITS => Depth::of_bits(bits, false),
            bits => return Err(Format::JpegXl.unsupported(format_args!("whole numbers of {bits} bits"))),
        };
        channels.extend(alpha_channel);
        let size = Size::new(header.size.height as usize, header.size.width as usize);
        let layout = SampleLayout { model, further, alpha, depth };
        Ok(Self { header, size, layout, channels, profile_len: profile_len as usize })
    }

    fn orientation(&self) -> Orientation {
        Orientation::from_exif(self.header.metadata.orientation as u8)
    }

    /// The area with room for whole groups of blocks, and for a frame that is a little larger than the picture.
    fn padded_area(&self) -> usize {
        capped_product([self.size.height + 64, self.size.width + 64])
    }

    /// The limit on what the library counts.
    fn tracked_bytes(&self, file: &[u8]) -> usize {
        // Lossy grey is coded in three channels.
        let channels = 3 + self.header.metadata.ec_info.len();
        capped_product([4 * BUFFERS, channels, self.padded_area()]) + file.len() + TRACKED_BASE
    }

    /// The library allocates the length that a profile states, which is within the entropy coding.
    fn check_profile(&self, file: &[u8]) -> Result<()> {
        if self.profile_len == 0 {
            return Ok(());
        }
        let head = head(file, HEAD_BYTES + 2 * self.profile_len);
        let mut bits = Bitstream::new(&head);
        ImageHeader::parse(&mut bits, ()).map_err(damaged)?;
        let profile = jxl_color::icc::read_icc(&mut bits).map_err(damaged)?;
        let digits = profile.iter().take_while(|&&digit| digit >= 0x80).count() + 1;
        let digits = profile.iter().take(digits.min(9));
        let stated = digits.rfold(0u64, |high, &digit| high << 7 | u64::from(digit & 0x7f));
        if stated > (2 * self.profile_len + HEAD_BYTES) as u64 {
            return Err(damaged(format_args!("its ICC profile claims {stated} bytes")));
        }
        Ok(())
    }

    /// Feeds the library until it has the header, and then until `is_enough`.
    fn open(&self, file: &[u8], is_enough: impl Fn(&JxlImage) -> bool) -> Result<JxlImage> {
        self.check_profile(file)?;
        let tracker = AllocTracker::with_limit(self.tracked_bytes(file));
        let mut pending =
            JxlImage::builder().pool(JxlThreadPool::none()).alloc_tracker(tracker).build_uninit();
        let mut feeds = pieces(file).flat_map(|piece| piece.chunks(FEED_BYTES));
        let mut next_feed = || feeds.next().ok_or_else(|| damaged("it ends early"));
        // Each attempt reads the header from its start, so a long one gets more at a time.
        let mut attempts = 0;
        let mut image = loop {
            for count in 0..=attempts {
                match next_feed() {
                    Ok(feed) => _ = pending.feed_bytes(feed).map_err(damaged)?,
                    Err(_) if count > 0 => break,
                    Err(end) => return Err(end),
                }
            }
            match pending.try_init().map_err(damaged)? {
                InitializeResult::NeedMoreData(more) => pending = more,
                InitializeResult::Initialized(image) => break image,
            }
            attempts += 1;
        };
        while !is_enough(&image) {
            if image.num_loaded_frames() > MAX_FRAMES {
                return Err(Format::JpegXl.unsupported(format_args!("more than {MAX_FRAMES} layers")));
            }
            image.feed_bytes(next_feed()?).map_err(damaged)?;
        }
        Ok(image)
    }
}

pub fn read_header(file: &[u8]) -> Result<StillHeader> {
    let picture = Picture::read(file)?;
    // Splines, patches and the lists of a frame's sections are not counted, and the area bounds them.
    let untracked = UNTRACKED_BASE + 8 * picture.padded_area() + 24 * picture.profile_len;
    let needs = ScratchNeeds { scratch: 0, library: picture.tracked_bytes(file) + untracked };
    Ok(StillHeader { size: picture.size, orientation: picture.orientation(), layout: picture.layout, needs })
}

pub fn colour_space(file: &[u8]) -> Result<ColourSpace<'_>> {
    let picture = Picture::read(file)?;
    let image = picture.open(file, |_| true)?;
    if image.hdr_type().is_some() {
        return Err(icc::high_dynamic_range());
    }
    // The library's code points ignore the white point, so its profile is taken.
    // A lossy picture is rendered in sRGB where the library cannot follow its profile.
    let stored = image.original_icc().filter(|_| !picture.header.metadata.xyb_encoded);
    Ok(ColourSpace::Profile(stored.map_or_else(|| image.rendered_icc(), <[u8]>::to_vec).into()))
}

pub fn decode(file: &[u8], converter: &mut RowConverter) -> Result<()> {
    let picture = Picture::read(file)?;
    let mut image = picture.open(file, |image| image.num_loaded_keyframes() > 0)?;
    for frame in (0..image.num_loaded_frames()).filter_map(|index| image.frame(index)) {
        let size = Size::new(frame.header().height as usize, frame.header().width as usize);
        if size.area() > 2 * picture.padded_area() {
            return Err(damaged(format_args!(
                "its header says {}, and it has a frame of {size}",
                picture.size
            )));
        }
    }
    let is_lossy = picture.header.metadata.xyb_encoded;
    let turn = picture.orientation();
    let last_transform = gamut::take_over(&mut image, picture.header)?;
    let may_be_misread = !is_lossy && picture.layout.depth == Depth::Float;
    let render = image
        .render_frame(0)
        .map_err(|cause| if may_be_misread { undecodable_floats(cause) } else { damaged(cause) })?;
    drop(image);
    let mut upright = render.image_all_channels();
    if let Some(transform) = last_transform {
        gamut::convert(&transform, &mut upright)?;
    }
    let depth = picture.layout.depth;
    let region = converter.region();
    converter.expect_window(region);
    for y in region.y.range() {
        converter.push_floats(|row| {
            for (pixel, x) in row.chunks_exact_mut(picture.channels.len()).zip(region.x.range()) {
                // The library has turned the picture, which the plan expects to do.
                let (across, down) = if turn.transpose { (y, x) } else { (x, y) };
                let across = if turn.flip_x { upright.width() - 1 - across } else { across };
                let down = if turn.flip_y { upright.height() - 1 - down } else { down };
                let samples = &upright.buf()[(down * upright.width() + across) * upright.channels()..];
                for (into, &(channel, stored)) in pixel.iter_mut().zip(&picture.channels) {
                    *into = match (depth, stored) {
                        (Depth::Float, BitDepth::FloatSample { exp_bits: exp_bits @ ..8, .. })
                            if !is_lossy || channel >= picture.layout.model.samples() =>
                        {
                            short_float(samples[channel], exp_bits)
                        }
                        (Depth::Float, _) => samples[channel],
                        _ => (samples[channel].clamp(0.0, 1.0) * depth.white()).round(),
                    };
                }
            }
        });
    }
    Ok(())
}

/// Corrects a float with a short exponent. The library takes its lowest and highest exponents for ordinary ones, and
/// so misreads zero, subnormal numbers, infinity and NaN.
fn short_float(misread: f32, exp_bits: u32) -> f32 {
    let bias = (1 << (exp_bits - 1)) - 1;
    let lowest = 2f32.powi(-bias);
    let highest = 2f32.powi(bias + 1);
    let magnitude = match misread.abs() {
        size if (lowest..2.0 * lowest).contains(&size) => 2.0 * (size - lowest),
        size if size == highest => f32::INFINITY,
        size if size > highest => f32::NAN,
        size => size,
    };
    magnitude.copysign(misread)
}
