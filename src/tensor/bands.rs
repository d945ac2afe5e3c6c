//! Converts between the floats of a general picture and its elements in a tensor.

use bytemuck::{Pod, cast_slice_mut, pod_read_unaligned};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::convert::FrameOfClip;
use crate::base::format::{Channels, DType, Format};
use crate::base::geometry::Size;
use crate::base::pixel::{Bands, grey_of_floats};
use crate::base::simd::vectorised;

/// The pixels that are converted at a time, so that they stay in cache while each channel is picked out of them.
const RUN: usize = 256;

vectorised! {
    /// Writes one frame's elements among those of its `clip`. A grey picture fills each of the format's colours.
    pub fn pack_bands(numbers: &[f32], bands: Bands, format: &Format, clip: &mut [u8], place: FrameOfClip) {
        let picture = Picture { numbers, bands, format, place };
        match format.dtype {
            DType::U8 => picture.pack(clip, #[inline(always)] |from, into| round_into(from, into, 255.0, |whole| whole as u8)),
            DType::U16 => picture.pack(cast_slice_mut(clip), #[inline(always)] |from, into| round_into(from, into, 65_535.0, |whole| whole as u16)),
            DType::F16 => picture.pack(cast_slice_mut(clip), |from, into: &mut [f16]| into.convert_from_f32_slice(from)),
            DType::BF16 => picture.pack(cast_slice_mut(clip), |from, into: &mut [bf16]| into.convert_from_f32_slice(from)),
            _ => picture.pack(cast_slice_mut(clip), #[inline(always)] |from, into| into.copy_from_slice(from)),
        }
    }
}

/// Rounds each number to a whole one from 0 to `largest`. NaN gives 0.
#[inline(always)]
fn round_into<T>(from: &[f32], into: &mut [T], largest: f32, narrow: impl Fn(u32) -> T) {
    // Adding this leaves the rounded number in the low bits. A cast does not vectorise.
    const WHOLE: f32 = (1 << 23) as f32;
    for (into, number) in into.iter_mut().zip(from) {
        *into = narrow((number.max(0.0).min(largest) + WHOLE).to_bits());
    }
}

/// A picture on its way into a tensor.
struct Picture<'a> {
    numbers: &'a [f32],
    bands: Bands,
    format: &'a Format,
    place: FrameOfClip,
}

impl Picture<'_> {
    /// [`pack_bands`] for elements of one type, to which `narrow` converts.
    #[inline(always)]
    fn pack<T: Pod>(&self, clip: &mut [T], narrow: impl Fn(&[f32], &mut [T])) {
        let Self { numbers, bands, format, place: (frame, frames) } = *self;
        let [frame_stride, pixel_stride, channel_stride] =
            format.strides(Size::new(1, numbers.len() / bands.count), frames);
        let unit = format.unit(bands.depth.white());
        let channels = format.channel_count();
        let mut values = [0.0; RUN];
        let mut elements = [T::zeroed(); RUN];
        for (first, run) in (0..).step_by(RUN).zip(numbers.chunks(RUN * bands.count)) {
            let values = &mut values[..run.len() / bands.count];
            for channel in 0..channels {
                self.pick(run, channel, values);
                let rule = format.rule(channel);
                for value in &mut *values {
                    *value = rule.apply(*value / unit);
                }
                let into =
                    &mut clip[frame * frame_stride + first * pixel_stride + channel * channel_stride..];
                if pixel_stride == 1 {
                    narrow(values, &mut into[..values.len()]);
                } else {
                    let elements = &mut elements[..values.len()];
                    narrow(values, elements);
                    for (into, element) in into.iter_mut().step_by(pixel_stride).zip(elements) {
                        *into = *element;
                    }
                }
            }
        }
    }

    /// Takes the numbers of one of the format's channels out of a `run` of pixels.
    #[inline(always)]
    fn pick(&self, run: &[f32], channel: usize, into: &mut [f32]) {
        let pixels = into.iter_mut().zip(run.chunks_exact(self.bands.count));
        let band = match self.format.channels {
            _ if self.bands.count == 1 => return into.copy_from_slice(run),
            Channels::Gray => {
                return pixels
                    .for_each(|(into, pixel)| *into = grey_of_floats([pixel[0], pixel[1], pixel[2]]));
            }
            Channels::Bgr => 2 - channel,
            _ => channel,
        };
        pixels.for_each(|(into, pixel)| *into = pixel[band]);
    }
}

/// One element of an image as a float.
pub(super) fn read_element(bytes: &[u8], dtype: DType) -> f32 {
    match dtype {
        DType::U16 => pod_read_unaligned::<u16>(bytes).into(),
        DType::F16 => pod_read_unaligned::<f16>(bytes).into(),
        DType::BF16 => pod_read_unaligned::<bf16>(bytes).into(),
        DType::F32 => pod_read_unaligned(bytes),
        _ => bytes[0].into(),
    }
}

/// Recovers one frame's floats from the elements of its `clip`, with a band for each channel and red first. They are
/// shares of white, unless the format keeps the file's numbers.
pub fn unpack_bands(clip: &[u8], (frame, frames): FrameOfClip, format: &Format, into: &mut [f32]) {
    let channels = format.channel_count();
    let [frame_stride, pixel_stride, channel_stride] =
        format.strides(Size::new(1, into.len() / channels), frames);
    let width = format.dtype.size();
    let units = f64::from(format.unit(1.0)).recip().round() as f32;
    for channel in 0..channels {
        let rule = format.rule(channel);
        let band = if format.channels == Channels::Bgr { 2 - channel } else { channel };
        for (index, into) in into[band..].iter_mut().step_by(channels).enumerate() {
            let place = frame * frame_stride + index * pixel_stride + channel * channel_stride;
            *into = rule.undo(read_element(&clip[place * width..][..width], format.dtype)) / units;
        }
    }
}
