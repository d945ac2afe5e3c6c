//! How pixels become the elements of a tensor.

use std::fmt;

use half::{bf16, f16};

use crate::base::error::{Result, error};
use crate::base::geometry::Size;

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
    }
}

impl DType {
    pub(crate) const FOR_IMAGES: [Self; 4] = [Self::U8, Self::F16, Self::BF16, Self::F32];

    pub(crate) const FOR_TENSORS: [Self; 6] =
        [Self::F32, Self::U32, Self::I32, Self::U8, Self::I8, Self::Bool];

    /// The bytes of one element.
    pub fn size(self) -> usize {
        match self {
            Self::U8 | Self::I8 | Self::Bool => 1,
            Self::F16 | Self::BF16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::I64 | Self::F64 => 8,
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
    }
}

impl Channels {
    pub(crate) fn count(self) -> usize {
        if self == Self::Gray { 1 } else { 3 }
    }
}

/// The form of an image tensor. The default is `f32` RGB in NCHW order, from 0 to 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Format {
    pub(crate) dtype: DType,
    pub(crate) layout: Layout,
    pub(crate) channels: Channels,
    pub(crate) scaling: Option<Scaling>,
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
        Self { dtype, layout: Layout::Nchw, channels: Channels::Rgb, scaling: None }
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

    /// Checks that the options fit together. An error comes with the key that is at fault.
    pub(crate) fn check(&self) -> Result<(), (&'static str, crate::base::error::Error)> {
        if !DType::FOR_IMAGES.contains(&self.dtype) {
            let error =
                error!(Usage, "images cannot be {}", self.dtype).with_help("use u8, f16, bf16 or f32");
            return Err(("dtype", error));
        }
        let count = self.channels.count();
        for (position, (key, values)) in self.scaling.iter().flat_map(Scaling::lists).enumerate() {
            let error = if self.dtype == DType::U8 {
                let [(first, _), (second, _)] = self.scaling.as_ref().expect("in its loop").lists();
                error!(Usage, "`{first}` and `{second}` cannot apply to u8")
                    .with_help("choose a float `dtype`, or remove them")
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
            Some(Scaling::Normalize { mean, std }) => check_scale(mean, std),
            _ => Ok(()),
        }
    }

    /// The element for a level, before rounding to the dtype. The arithmetic is torchvision's.
    pub(crate) fn value(&self, channel: usize, level: u8) -> f32 {
        let level = f32::from(level);
        let of_channel = |values: &[f32]| values[channel % values.len()];
        match &self.scaling {
            None if self.dtype == DType::U8 => level,
            None => level / 255.0,
            Some(Scaling::Normalize { mean, std }) => (level / 255.0 - of_channel(mean)) / of_channel(std),
            Some(Scaling::Affine { multiplier, offset }) => {
                level * of_channel(multiplier) + of_channel(offset)
            }
        }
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
            _ => value as u32,
        };
        [0, 1, 2].map(|channel| std::array::from_fn(|level| bits(self.value(channel, level as u8))))
    }

    /// The axes of one image or clip. `T` is a length, or one that may be unknown.
    pub(crate) fn axes<T: From<usize>>(
        &self,
        frames: Option<usize>,
        height: T,
        width: T,
    ) -> impl Iterator<Item = T> {
        let frames = frames.map(T::from);
        let channels = Some(self.channels.count().into());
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
        let channels = self.channels.count();
        match self.layout {
            Layout::Nchw => [area * channels, 1, area],
            Layout::Nhwc => [area * channels, channels, 1],
            Layout::Ncthw => [area, 1, area * frames],
        }
    }

    pub(crate) fn image_bytes(&self, size: Size) -> usize {
        size.area() * self.channels.count() * self.dtype.size()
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
            "write `mean = {:?}` and `std = {:?}`; for any other scaling, use `multiplier` and `offset`",
            on_unit_scale(mean, mean_is_levels),
            on_unit_scale(std, std.iter().any(|&std| std >= 1.0)),
        ));
    Err((key, error))
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.dtype, self.layout, self.channels)?;
        for (key, values) in self.scaling.iter().flat_map(Scaling::lists) {
            write!(f, ", {key} {values:?}")?;
        }
        Ok(())
    }
}
