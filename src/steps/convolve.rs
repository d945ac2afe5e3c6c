//! The step that takes a weighted mean of each pixel's neighbours.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::encode::{Encoder, StepArguments, StepWindows};
use super::pixels::extrapolate;
use super::{BuiltInStep, StepInput, StepTarget};
use crate::base::geometry::{Region, Size, Span, reflect};
use crate::base::pixel::Rgb8;
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;

/// One tap of a convolution: an offset and its weight. Mirrors `Neighbour` in `kernels/steps/common.cl`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Neighbour {
    pub x: i16,
    pub y: i16,
    /// The weight, in parts of 65,536.
    pub weight: u32,
}

/// A convolution. A level is `(bias + sum of (weight * level >> 8)) >> 8`, which stays within 16 bits. Beyond the
/// image's edge lies its mirror image.
#[derive(Clone, Debug)]
pub struct Convolve {
    /// From 2 to 255 taps, whose weights add up to 65,536.
    pub neighbours: Vec<Neighbour>,
    /// Moves each level from the weighted mean towards the input's level by this factor. The outermost pixels stay.
    pub sharpen: Option<f32>,
}

impl Convolve {
    /// A convolution from offsets in x and y with their weights. `None` where it would leave each pixel as it is.
    pub fn new(weights: &[([i64; 2], f64)]) -> Option<Self> {
        let total: f64 = weights.iter().map(|(_, weight)| weight).sum();
        // Rounding the running sum, and not each weight, keeps flat areas flat.
        let mut sum = 0.0;
        let mut rounded_sum = 0;
        let neighbour = |&([x, y], weight): &([i64; 2], f64)| {
            sum += weight;
            let before = std::mem::replace(&mut rounded_sum, (sum / total * 65_536.0).round() as u32);
            (rounded_sum > before).then(|| Neighbour {
                x: x as i16,
                y: y as i16,
                weight: rounded_sum - before,
            })
        };
        let neighbours: Vec<_> = weights.iter().filter_map(neighbour).collect();
        (neighbours.len() > 1).then_some(Self { neighbours, sharpen: None })
    }

    /// What each sum starts from. It rounds the result, and makes up for what each product loses.
    fn bias(&self) -> u16 {
        128 + self.neighbours.len() as u16 / 2
    }

    /// How far the farthest neighbour is on each axis.
    fn reach(&self) -> Size {
        let farthest = |side: fn(&Neighbour) -> i16| {
            self.neighbours.iter().map(|tap| side(tap).unsigned_abs().into()).max()
        };
        Size::new(farthest(|tap| tap.y).unwrap_or(0), farthest(|tap| tap.x).unwrap_or(0))
    }
}

impl BuiltInStep for Convolve {
    fn needs(&self, window: Region, _: usize, size: Size) -> Region {
        window.grown(self.reach(), size)
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, _: &mut BumpAllocator) {
        convolve(self, inputs[0], target);
    }

    fn encode(&self, _: &StepWindows, encoder: &mut Encoder) -> StepArguments {
        StepArguments {
            detail: encoder.put(&self.neighbours),
            count: self.neighbours.len() as u32,
            first: self.sharpen.is_some().into(),
            second: self.sharpen.map_or(0, f32::to_bits),
        }
    }
}

/// The pixels whose sums are held at a time.
const STRIP: usize = 256;

vectorised! {
    fn convolve(step: &Convolve, input: StepInput<'_>, target: StepTarget<'_>) {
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

/// Writes the weighted means for `columns` of line `y`.
#[inline(always)]
fn blur(step: &Convolve, input: StepInput, y: usize, columns: Span, into: &mut [Rgb8]) {
    let mut sums = [step.bias(); 4 * STRIP];
    let mut mirrored = [0; STRIP];
    let (width, height) = (input.size.width as i64, input.size.height as i64);
    let len = columns.len() as i64;
    for neighbour in &step.neighbours {
        let row = input.row(reflect(y as i64 + i64::from(neighbour.y), height) as usize, input.window.x);
        let first = columns.start as i64 + i64::from(neighbour.x);
        let column = |x: i64| x as usize - input.window.x.start;
        let inside = (-first).clamp(0, len)..(width - first).clamp(0, len);
        let pixels = if inside == (0..len) {
            &row[column(first)..][..columns.len()]
        } else {
            if !inside.is_empty() {
                let (start, end) = (inside.start as usize, inside.end as usize);
                mirrored[start..end].copy_from_slice(&row[column(first + inside.start)..][..end - start]);
            }
            for x in (0..inside.start).chain(inside.end..len) {
                mirrored[x as usize] = row[column(reflect(first + x, width))];
            }
            &mirrored[..columns.len()]
        };
        for (sum, &level) in sums.iter_mut().zip(cast_slice::<_, u8>(pixels)) {
            *sum += ((u32::from(u16::from(level) << 8) * u32::from(neighbour.weight as u16)) >> 16) as u16;
        }
    }
    cast_slice_mut::<_, u8>(into).iter_mut().zip(&sums).for_each(|(level, sum)| *level = (sum >> 8) as u8);
}

/// Turns the `blurred` pixels for `columns` of line `y` into sharpened ones.
#[inline(always)]
fn sharpen(factor: f32, input: StepInput, y: usize, columns: Span, blurred: &mut [Rgb8]) {
    let original = input.row(y, columns);
    if y == 0 || y + 1 == input.size.height {
        return blurred.copy_from_slice(original);
    }
    for (level, &original) in cast_slice_mut::<_, u8>(blurred).iter_mut().zip(cast_slice::<_, u8>(original)) {
        *level = extrapolate((*level).into(), original.into(), factor) as u8;
    }
    for edge in [0, input.size.width - 1].into_iter().filter(|edge| columns.range().contains(edge)) {
        blurred[edge - columns.start] = original[edge - columns.start];
    }
}
