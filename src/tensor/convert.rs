//! Converts between the pixels of 8-bit RGB and their elements in a tensor.

use bytemuck::{Pod, cast_slice_mut};

use super::bands::read_element;
use crate::base::format::{Channels, ElementTable, Format, Layout};
use crate::base::geometry::Size;
use crate::base::pixel::{Rgb8, grey, pixel};

/// The index of a frame in its clip, and the number of frames. An image is a clip of one.
pub type FrameOfClip = (usize, usize);

/// Writes one frame's elements among those of its `clip`. `table` is the format's.
pub fn pack(pixels: &[Rgb8], format: &Format, table: &ElementTable, clip: &mut [u8], frame: FrameOfClip) {
    match format.dtype.size() {
        1 => pack_as(pixels, format, table, clip, frame, |bits| bits as u8),
        2 => pack_as(pixels, format, table, cast_slice_mut(clip), frame, |bits| bits as u16),
        _ => pack_as(pixels, format, table, cast_slice_mut(clip), frame, |bits| bits),
    }
}

/// Sets a frame of `size` to zeros beyond the `unpadded` size at its top left.
pub fn clear_padding(
    format: &Format,
    size: Size,
    unpadded: Size,
    clip: &mut [u8],
    (frame, frames): FrameOfClip,
) {
    let [frame_stride, pixel_stride, channel_stride] =
        format.strides(size, frames).map(|stride| stride * format.dtype.size());
    let planes = if format.layout == Layout::Nhwc { 1 } else { format.channel_count() };
    for plane in 0..planes {
        let pixels = &mut clip[frame * frame_stride + plane * channel_stride..][..size.area() * pixel_stride];
        for (y, line) in pixels.chunks_exact_mut(size.width * pixel_stride).enumerate() {
            line[if y < unpadded.height { unpadded.width * pixel_stride } else { 0 }..].fill(0);
        }
    }
}

/// [`pack`] for elements of one size. `narrow` cuts a table's entry to that size.
fn pack_as<T: Pod>(
    pixels: &[Rgb8],
    format: &Format,
    table: &ElementTable,
    clip: &mut [T],
    (frame, frames): FrameOfClip,
    narrow: impl Fn(u32) -> T,
) {
    let [frame_stride, _, channel_stride] = format.strides(Size::new(1, pixels.len()), frames);
    let into = &mut clip[frame * frame_stride..];
    let element = |channel: usize, level: u32| narrow(table[channel][level as usize & 255]);
    // The first and last channel's bytes within a pixel.
    let (first, last) = if format.channels == Channels::Bgr { (16, 0) } else { (0, 16) };
    match (format.channels, format.layout) {
        (Channels::Gray, _) => {
            for (into, pixel) in into.iter_mut().zip(pixels) {
                *into = element(0, grey(*pixel));
            }
        }
        (_, Layout::Nchw | Layout::Ncthw) => {
            for (channel, (plane, shift)) in
                into.chunks_mut(channel_stride.max(1)).zip([first, 8, last]).enumerate()
            {
                let (fours, rest) = plane[..pixels.len()].as_chunks_mut::<4>();
                let (table, pixels) = (&table[channel], pixels.as_chunks::<4>());
                let element = |pixel: Rgb8| narrow(table[(pixel >> shift) as usize & 255]);
                for (into, &[a, b, c, d]) in fours.iter_mut().zip(pixels.0) {
                    *into = [element(a), element(b), element(c), element(d)];
                }
                rest.iter_mut().zip(pixels.1).for_each(|(into, &pixel)| *into = element(pixel));
            }
        }
        (_, Layout::Nhwc) => {
            for (pixel, into) in pixels.iter().zip(into.as_chunks_mut().0) {
                *into = [element(0, pixel >> first), element(1, pixel >> 8), element(2, pixel >> last)];
            }
        }
    }
}

/// Recovers one frame's pixels from the elements of its `clip`.
pub fn unpack(clip: &[u8], (frame, frames): FrameOfClip, format: &Format, into: &mut [Rgb8]) {
    let [frame_stride, pixel_stride, channel_stride] = format.strides(Size::new(1, into.len()), frames);
    let width = format.dtype.size();
    let inverse = format.inverse();
    let elements = &clip[frame * frame_stride * width..];
    for (index, into) in into.iter_mut().enumerate() {
        let level = |channel: usize| {
            let bytes = &elements[(index * pixel_stride + channel * channel_stride) * width..][..width];
            ((read_element(bytes, format.dtype) - inverse[channel][0]) * inverse[channel][1])
                .round_ties_even() as u8
        };
        *into = match format.channels {
            Channels::Bgr => pixel(level(2), level(1), level(0)),
            Channels::Gray => pixel(level(0), level(0), level(0)),
            _ => pixel(level(0), level(1), level(2)),
        };
    }
}
