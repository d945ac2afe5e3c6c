//! Converts between an image's pixels and its elements in a tensor.

use bytemuck::{Pod, cast_slice_mut, pod_read_unaligned};
use half::{bf16, f16};

use crate::format::{Channels, DType, Format, Layout, Table};
use crate::geometry::{Pixel, Size, pixel};

/// The level of a pixel in one channel of the output.
#[inline(always)]
fn level(pixel: Pixel, channels: Channels, channel: usize) -> usize {
    let [red, green, blue, _] = pixel.to_le_bytes().map(usize::from);
    match channels {
        Channels::Rgb => [red, green, blue][channel],
        Channels::Bgr => [blue, green, red][channel],
        Channels::Gray => ((19_595 * red + 38_470 * green + 7471 * blue + (1 << 15)) >> 16) & 255,
    }
}

/// Writes one image's elements. `table` is the format's.
pub fn pack(pixels: &[Pixel], format: &Format, table: &Table, into: &mut [u8]) {
    match format.dtype.size() {
        1 => pack_as(pixels, format, table, into, |bits| bits as u8),
        2 => pack_as(pixels, format, table, cast_slice_mut(into), |bits| bits as u16),
        _ => pack_as(pixels, format, table, cast_slice_mut(into), |bits| bits),
    }
}

fn pack_as<T: Pod>(
    pixels: &[Pixel],
    format: &Format,
    table: &Table,
    into: &mut [T],
    narrow: impl Fn(u32) -> T,
) {
    let element = |pixel: Pixel, channels: Channels, channel: usize| {
        narrow(table[channel][level(pixel, channels, channel)])
    };
    let planar = |channels: Channels, into: &mut [T]| {
        let (first, rest) = into.split_at_mut(pixels.len());
        let (second, third) = rest.split_at_mut(pixels.len());
        for (((&pixel, first), second), third) in pixels.iter().zip(first).zip(second).zip(third) {
            [*first, *second, *third] = [0, 1, 2].map(|channel| element(pixel, channels, channel));
        }
    };
    let interleaved = |channels: Channels, into: &mut [T]| {
        for (&pixel, into) in pixels.iter().zip(into.as_chunks_mut().0) {
            *into = [0, 1, 2].map(|channel| element(pixel, channels, channel));
        }
    };
    match (format.channels, format.layout) {
        (Channels::Gray, _) => {
            into.iter_mut().zip(pixels).for_each(|(into, &at)| *into = element(at, Channels::Gray, 0))
        }
        (channels, Layout::Nchw) => planar(channels, into),
        (channels, Layout::Nhwc) => interleaved(channels, into),
    }
}

/// Recovers one image's pixels from its elements.
pub fn unpack(elements: &[u8], format: &Format, size: Size, into: &mut [Pixel]) {
    let ((pixel_stride, channel_stride), inverse) = (format.strides(size), format.inverse());
    let width = format.dtype.size();
    for (index, into) in into.iter_mut().enumerate() {
        let level = |channel: usize| {
            let bytes = &elements[(index * pixel_stride + channel * channel_stride) * width..][..width];
            let value = match format.dtype {
                DType::F16 => pod_read_unaligned::<f16>(bytes).into(),
                DType::BF16 => pod_read_unaligned::<bf16>(bytes).into(),
                DType::F32 => pod_read_unaligned(bytes),
                _ => f32::from(bytes[0]),
            };
            ((value - inverse[channel][0]) * inverse[channel][1]).round_ties_even() as u8
        };
        *into = match format.channels {
            Channels::Rgb => pixel(level(0), level(1), level(2)),
            Channels::Bgr => pixel(level(2), level(1), level(0)),
            Channels::Gray => pixel(level(0), level(0), level(0)),
        };
    }
}
