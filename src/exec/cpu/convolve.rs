use bytemuck::{cast_slice, cast_slice_mut};

use super::{Frame, Target};
use crate::base::geometry::{Pixel, Span};
use crate::base::simd::vectorised;
use crate::plan::tone::extrapolate;
use crate::plan::{Convolve, reflect};

/// The pixels whose sums are held at a time.
const STRIP: usize = 256;

vectorised! {
    pub(super) fn convolve(step: &Convolve, input: Frame<'_>, target: Target<'_>) {
        let left = target.window.x.start;
        for (y, row) in target.rows() {
            for (start, strip) in (left..).step_by(STRIP).zip(row.chunks_mut(STRIP)) {
                let columns = Span::new(start, start + strip.len());
                blur(step, input, y, columns, strip);
                if let Some(factor) = step.sharpen {
                    sharpen(factor, input, y, columns, strip);
                }
            }
        }
    }
}

#[inline(always)]
fn blur(step: &Convolve, input: Frame, y: usize, columns: Span, into: &mut [Pixel]) {
    let (mut sums, mut mirrored) = ([step.start(); 4 * STRIP], [0; STRIP]);
    let (width, height, len) = (input.size.width as i64, input.size.height as i64, columns.len() as i64);
    for neighbour in &step.neighbours {
        let row = input.row(reflect(y as i64 + i64::from(neighbour.y), height) as usize, input.window.x);
        let first = columns.start as i64 + i64::from(neighbour.x);
        let at = |x: i64| x as usize - input.window.x.start;
        let inside = (-first).clamp(0, len)..(width - first).clamp(0, len);
        let pixels = if inside == (0..len) {
            &row[at(first)..][..columns.len()]
        } else {
            if !inside.is_empty() {
                let (start, end) = (inside.start as usize, inside.end as usize);
                mirrored[start..end].copy_from_slice(&row[at(first + inside.start)..][..end - start]);
            }
            (0..inside.start)
                .chain(inside.end..len)
                .for_each(|x| mirrored[x as usize] = row[at(reflect(first + x, width))]);
            &mirrored[..columns.len()]
        };
        for (sum, &level) in sums.iter_mut().zip(cast_slice::<_, u8>(pixels)) {
            *sum += ((u32::from(u16::from(level) << 8) * u32::from(neighbour.weight as u16)) >> 16) as u16;
        }
    }
    cast_slice_mut::<_, u8>(into).iter_mut().zip(&sums).for_each(|(level, sum)| *level = (sum >> 8) as u8);
}

#[inline(always)]
fn sharpen(factor: f32, input: Frame, y: usize, columns: Span, blurred: &mut [Pixel]) {
    let own = input.row(y, columns);
    if y == 0 || y + 1 == input.size.height {
        return blurred.copy_from_slice(own);
    }
    for (level, &own) in cast_slice_mut::<_, u8>(blurred).iter_mut().zip(cast_slice::<_, u8>(own)) {
        *level = extrapolate((*level).into(), own.into(), factor) as u8;
    }
    for edge in [0, input.size.width - 1].into_iter().filter(|edge| columns.range().contains(edge)) {
        blurred[edge - columns.start] = own[edge - columns.start];
    }
}
