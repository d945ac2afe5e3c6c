//! How pixels become the elements of a tensor.

use std::fmt;

use half::{bf16, f16};

use crate::base::error::{Result, error};
use crate::base::geometry::Size;
use crate::base::pixel::{Depth, KeptBands, MAX_BANDS};

/// Declares a public enum together with the words for it in a pipeline file.
macro_rules! keywords {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name { $($(#[$doc])* $variant,)+ }

        impl $crate::base::format::Keyword for $name {
            const ALL: &'static [Self] = &[$(Self::$variant),+];

            fn word(self) -> &'static str {
                match self { $(Self::$variant => $word,)+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad($crate::base::format::Keyword::word(*self))
            }
        }
    };
}
pub(crate) use keywords;

/// An enum whose variants are written as words in a pipeline file.
pub trait Keyword: Copy + 'static {
    const ALL: &'static [Self];

    fn word(self) -> &'static str;
}

keywords! {
    /// The type of a tensor's elements.
    DType {
        /// A byte.
        U8 = "u8",
        /// IEEE half precision.
        F16 = "f16",
        /// The upper half of an `f32`, rounded.
        BF16 = "bf16",
        /// Single precision.
        F32 = "f32",
        /// For labels; not for images.
        I64 = "i64",
        /// For flags; not for images.
        Bool = "bool",
        /// For users' tensors.
        I8 = "i8",
        /// For masks and users' tensors.
        I32 = "i32",
        /// For users' tensors.
        U32 = "u32",
        /// For timestamps.
        F64 = "f64",
        /// Two bytes, for images.
        U16 = "u16",
    }
}

impl DType {
    pub(crate) const FOR_IMAGES: [Self; 5] = [Self::U8, Self::U16, Self::F16, Self::BF16, Self::F32];

    pub(crate) const FOR_TENSORS: [Self; 6] =
        [Self::F32, Self::U32, Self::I32, Self::U8, Self::I8, Self::Bool];

    /// The bytes of one element.
    pub fn size(self) -> usize {
        match self {
            Self::U8 | Self::I8 | Self::Bool => 1,
            Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }

    /// The largest element of an image of whole numbers. `None` for floats.
    pub(crate) fn largest(self) -> Option<f32> {
        match self {
            Self::U8 => Some(255.0),
            Self::U16 => Some(65_535.0),
            _ => None,
        }
    }
}

keywords! {
    /// The order of an image tensor's axes.
    Layout {
        /// Batch, channel, height, width. The frames of clips come after the batch.
        Nchw = "nchw",
        /// Batch, height, width, channel. The frames of clips come after the batch.
        Nhwc = "nhwc",
        /// Batch, channel, frame, height, width, for clips.
        Ncthw = "ncthw",
    }
}

keywords! {
    /// The channels of an image tensor.
    Channels {
        /// Red, green, blue.
        Rgb = "rgb",
        /// Blue, green, red.
        Bgr = "bgr",
        /// One channel, by the weights of ITU-R BT.601, as in Pillow.
        Gray = "gray",
        /// Red, green, blue and alpha, which is not blended.
        Rgba = "rgba",
        /// Every band of the file.
        All = "all",
    }
}

impl Channels {
    /// Their number, unless the files decide it.
    pub(crate) fn count(self) -> Option<usize> {
        match self {
            Self::Gray => Some(1),
            Self::Rgb | Self::Bgr => Some(3),
            Self::Rgba => Some(4),
            Self::All => None,
        }
    }

    /// The bands that a decoder must keep for them.
    pub(crate) fn kept_bands(self) -> KeptBands {
        match self {
            Self::Gray | Self::Rgb | Self::Bgr => KeptBands::Colours,
            Self::Rgba => KeptBands::Rgba,
            Self::All => KeptBands::All,
        }
    }
}

/// What a picture's numbers must fit, because they become whole numbers of `dtype`, or `f16`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NumberLimit {
    pub dtype: DType,
    /// Whether the numbers stay as they are. Otherwise white becomes the type's largest.
    pub keeps_numbers: bool,
}

impl NumberLimit {
    /// The highest number that a picture of this `depth` may have. The lowest is 0, or for `f16` its negative.
    pub fn highest(self, depth: Depth) -> f32 {
        match self.dtype.largest() {
            Some(largest) if self.keeps_numbers => largest,
            Some(_) => depth.white(),
            None => f32::from(f16::MAX) * if self.keeps_numbers { 1.0 } else { depth.white() },
        }
    }
}

/// The form of an image tensor. The default is `f32` RGB in NCHW order, from 0 to 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Format {
    pub(crate) dtype: DType,
    pub(crate) layout: Layout,
    pub(crate) channels: Channels,
    pub(crate) scaling: Option<Scaling>,
    /// Whether a pixel is the file's own number, and no share of white.
    pub(crate) keeps_numbers: bool,
    /// With [`Channels::All`], the number of bands, once that is known.
    pub(crate) bands: Option<usize>,
}

/// How a pixel's level becomes a float. Each list has one value for all channels, or one for each.
#[derive(Clone, Debug, PartialEq)]
pub enum Scaling {
    Normalize { mean: Vec<f32>, std: Vec<f32> },
    Affine { multiplier: Vec<f32>, offset: Vec<f32> },
}

impl Scaling {
    /// The two lists with their keys in a pipeline file. The first list shifts, and the second scales.
    pub fn lists(&self) -> [(&'static str, &[f32]); 2] {
        match self {
            Self::Normalize { mean, std } => [("mean", mean), ("std", std)],
            Self::Affine { multiplier, offset } => [("offset", offset), ("multiplier", multiplier)],
        }
    }
}

/// One channel's part of a [`Scaling`]. Mirrors its namesake in `kernels/convert_bands.cl`.
#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct ChannelRule {
    mean: f32,
    std: f32,
    multiplier: f32,
    offset: f32,
}

impl ChannelRule {
    // Adding a negative zero changes no number, not even a zero's sign.
    const IDENTITY: Self = Self { mean: 0.0, std: 1.0, multiplier: 1.0, offset: -0.0 };

    /// The arithmetic is torchvision's.
    #[inline(always)]
    pub fn apply(self, number: f32) -> f32 {
        (number - self.mean) / self.std * self.multiplier + self.offset
    }

    /// The number that gave an `element`.
    pub fn undo(self, element: f32) -> f32 {
        (element - self.offset) / self.multiplier * self.std + self.mean
    }
}

/// For each of up to three channels, the bits of the element for each level of a pixel. Looking
/// elements up gives the same bytes on every device, whatever its floating point does.
pub type ElementTable = [[u32; 256]; 3];

impl Default for Format {
    fn default() -> Self {
        Self::new(DType::F32)
    }
}

impl Format {
    /// RGB in NCHW order. Floats run from 0 to 1.
    pub fn new(dtype: DType) -> Self {
        Self {
            dtype,
            layout: Layout::Nchw,
            channels: Channels::Rgb,
            scaling: None,
            keeps_numbers: false,
            bands: None,
        }
    }

    /// Sets the order of the axes.
    #[must_use]
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    /// Sets the channels.
    #[must_use]
    pub fn channels(self, channels: Channels) -> Self {
        Self { channels, ..self }
    }

    /// Makes each element `(pixel / 255 - mean) / std`. The lists are in the order of the channels.
    /// Values on a scale of 255 are an error.
    #[must_use]
    pub fn normalize(self, mean: impl Into<Vec<f32>>, std: impl Into<Vec<f32>>) -> Self {
        Self { scaling: Some(Scaling::Normalize { mean: mean.into(), std: std.into() }), ..self }
    }

    /// Makes each element `pixel * multiplier + offset`, in place of [`Format::normalize`].
    #[must_use]
    pub fn affine(self, multiplier: impl Into<Vec<f32>>, offset: impl Into<Vec<f32>>) -> Self {
        Self {
            scaling: Some(Scaling::Affine { multiplier: multiplier.into(), offset: offset.into() }),
            ..self
        }
    }

    /// Gives the file's own numbers, as `scaling = "none"` does. They are then what [`Format::normalize`] and
    /// [`Format::affine`] apply to.
    #[must_use]
    pub fn unscaled(self) -> Self {
        Self { keeps_numbers: true, ..self }
    }

    /// The number of channels, unless only the files can tell. A list with a value for each band tells it too.
    pub(crate) fn known_channels(&self) -> Option<usize> {
        let lengths = self.scaling.iter().flat_map(Scaling::lists).map(|(_, values)| values.len());
        self.channels.count().or(self.bands).or(lengths.max().filter(|&len| len > 1))
    }

    /// The number of channels of a format that [has its bands](Format::with_bands).
    pub(crate) fn channel_count(&self) -> usize {
        self.known_channels().expect("a tensor's format has its bands")
    }

    /// This format for pictures that have so many `bands`.
    pub(crate) fn with_bands(&self, bands: usize) -> Self {
        Self { bands: (self.channels == Channels::All).then_some(bands), ..self.clone() }
    }

    /// What pictures must fit to take this format, if its elements may not hold their numbers.
    pub(crate) fn limit(&self) -> Option<NumberLimit> {
        let is_narrow =
            self.dtype.largest().is_some() || (self.dtype == DType::F16 && self.scaling.is_none());
        is_narrow.then_some(NumberLimit { dtype: self.dtype, keeps_numbers: self.keeps_numbers })
    }

    /// Checks that the options fit together. An error comes with the key that is at fault.
    pub(crate) fn check(&self) -> Result<(), (&'static str, crate::base::error::Error)> {
        if !DType::FOR_IMAGES.contains(&self.dtype) {
            let error =
                error!(Usage, "images cannot be {}", self.dtype).with_help("use u8, u16, f16, bf16 or f32");
            return Err(("dtype", error));
        }
        let count = self.known_channels().unwrap_or(1);
        for (position, (key, values)) in self.scaling.iter().flat_map(Scaling::lists).enumerate() {
            let error = if self.dtype.largest().is_some() {
                let [(first, _), (second, _)] = self.scaling.as_ref().expect("in its loop").lists();
                error!(Usage, "`{first}` and `{second}` cannot apply to {}", self.dtype)
                    .with_help("choose a float `dtype`, or remove them")
            } else if values.len() > MAX_BANDS {
                error!(
                    Usage,
                    "`{key}` has {} values, but a picture has at most {MAX_BANDS} bands",
                    values.len()
                )
            } else if values.len() != 1 && values.len() != count {
                error!(Usage, "`{key}` has {} values, but {} has {count}", values.len(), self.channels)
                    .with_help("give one value for each channel, or one for all")
            } else if values.iter().any(|value| !value.is_finite() || (position == 1 && *value == 0.0)) {
                error!(Usage, "`{key}` must be finite{}", if position == 1 { " and not 0" } else { "" })
            } else {
                continue;
            };
            return Err((key, error));
        }
        match &self.scaling {
            Some(Scaling::Normalize { mean, std }) if !self.keeps_numbers => check_scale(mean, std),
            _ => Ok(()),
        }
    }

    /// What a picture's numbers are divided by first, given its `white`.
    pub(crate) fn unit(&self, white: f32) -> f32 {
        match &self.scaling {
            _ if self.keeps_numbers => 1.0,
            Some(Scaling::Affine { .. }) => white / 255.0,
            _ => white / self.dtype.largest().unwrap_or(1.0),
        }
    }

    /// How a channel's numbers become elements, once they are divided by the [`unit`](Format::unit).
    pub(crate) fn rule(&self, channel: usize) -> ChannelRule {
        let of_channel = |values: &[f32]| values[channel % values.len()];
        match &self.scaling {
            None => ChannelRule::IDENTITY,
            Some(Scaling::Normalize { mean, std }) => {
                ChannelRule { mean: of_channel(mean), std: of_channel(std), ..ChannelRule::IDENTITY }
            }
            Some(Scaling::Affine { multiplier, offset }) => ChannelRule {
                multiplier: of_channel(multiplier),
                offset: of_channel(offset),
                ..ChannelRule::IDENTITY
            },
        }
    }

    /// The element for an 8-bit level, before rounding to the dtype.
    pub(crate) fn value(&self, channel: usize, level: u8) -> f32 {
        self.rule(channel).apply(f32::from(level) / self.unit(255.0))
    }

    /// For each channel, `[zero, gain]` such that an element's level is `(element - zero) * gain`.
    pub(crate) fn inverse(&self) -> [[f32; 2]; 3] {
        [0, 1, 2].map(|c| [self.value(c, 0), 255.0 / (self.value(c, 255) - self.value(c, 0))])
    }

    pub(crate) fn table(&self) -> ElementTable {
        let bits = |value: f32| match self.dtype {
            DType::F16 => f16::from_f32(value).to_bits().into(),
            DType::BF16 => bf16::from_f32(value).to_bits().into(),
            DType::F32 => value.to_bits(),
            _ => value.round() as u32,
        };
        [0, 1, 2].map(|channel| std::array::from_fn(|level| bits(self.value(channel, level as u8))))
    }

    /// The axes of one image or clip. `T` is a length, or one that may be unknown.
    pub(crate) fn axes<T: From<usize>>(
        &self,
        frames: Option<usize>,
        channels: T,
        height: T,
        width: T,
    ) -> impl Iterator<Item = T> {
        let frames = frames.map(T::from);
        let channels = Some(channels);
        let axes = match self.layout {
            Layout::Nchw => [frames, channels, Some(height), Some(width)],
            Layout::Nhwc => [frames, Some(height), Some(width), channels],
            Layout::Ncthw => [channels, frames, Some(height), Some(width)],
        };
        axes.into_iter().flatten()
    }

    /// The distances in elements between the frames, the pixels and the channels of a clip.
    pub(crate) fn strides(&self, size: Size, frames: usize) -> [usize; 3] {
        let area = size.area();
        let channels = self.channel_count();
        match self.layout {
            Layout::Nchw => [area * channels, 1, area],
            Layout::Nhwc => [area * channels, channels, 1],
            Layout::Ncthw => [area, 1, area * frames],
        }
    }

    pub(crate) fn image_bytes(&self, size: Size) -> usize {
        size.area() * self.channel_count() * self.dtype.size()
    }
}

/// Refuses a `mean` or a `std` that is meant for pixels from 0 to 255, as DALI takes them.
fn check_scale(mean: &[f32], std: &[f32]) -> Result<(), (&'static str, crate::base::error::Error)> {
    // A small `std` above 1 narrows the range on purpose. The `std` of a photograph's levels is far higher.
    const MAX_STD: f32 = 4.0;
    let mean_is_levels = mean.iter().any(|&mean| mean > 1.0);
    if !mean_is_levels && std.iter().all(|&std| std <= MAX_STD) {
        return Ok(());
    }
    let on_unit_scale = |values: &[f32], is_levels: bool| {
        let three_digits = |value: &f32| {
            let scaled = value / 255.0;
            format!("{scaled:.2e}").parse().unwrap_or(scaled)
        };
        if is_levels { values.iter().map(three_digits).collect() } else { values.to_vec() }
    };
    let (key, given) = if mean_is_levels { ("mean", mean) } else { ("std", std) };
    let error = error!(Usage, "`{key}` is {given:?}, on a scale of 255, but applies to pixels from 0 to 1")
        .with_help(format_args!(
            "write `mean = {:?}` and `std = {:?}`; for any other scaling, use `multiplier` and `offset`, or `scaling = \"none\"`",
            on_unit_scale(mean, mean_is_levels),
            on_unit_scale(std, std.iter().any(|&std| std >= 1.0)),
        ));
    Err((key, error))
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.dtype, self.layout, self.channels)?;
        if self.keeps_numbers {
            f.write_str(", unscaled")?;
        }
        for (key, values) in self.scaling.iter().flat_map(Scaling::lists) {
            write!(f, ", {key} {values:?}")?;
        }
        Ok(())
    }
}
