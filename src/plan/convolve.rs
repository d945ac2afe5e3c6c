//! The step that takes a weighted mean of each pixel's neighbours.

use bytemuck::{Pod, Zeroable};

use crate::base::geometry::Size;

/// Mirrors its namesake in `kernels/steps/convolve.cl`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Neighbour {
    pub x: i16,
    pub y: i16,
    /// In parts of 65,536.
    pub weight: u32,
}

/// A level is `(start + sum of (weight * level >> 8)) >> 8`, which stays within 16 bits. Beyond the
/// image's edge lies its mirror image.
#[derive(Clone, Debug)]
pub struct Convolve {
    /// From 2 to 255, whose weights add up to 65,536.
    pub neighbours: Vec<Neighbour>,
    /// Moves each level from that mean towards its own by this factor, and leaves the outermost pixels.
    pub sharpen: Option<f32>,
}

impl Convolve {
    /// From offsets in x and y with their weights. `None` where that leaves each pixel as it is.
    pub fn new(weights: &[([i64; 2], f64)]) -> Option<Self> {
        let total: f64 = weights.iter().map(|(_, weight)| weight).sum();
        // Rounding the running sum, and not each weight, keeps flat areas flat.
        let (mut sum, mut given) = (0.0, 0);
        let neighbour = |&([x, y], weight): &([i64; 2], f64)| {
            sum += weight;
            let before = std::mem::replace(&mut given, (sum / total * 65_536.0).round() as u32);
            (given > before).then(|| Neighbour { x: x as i16, y: y as i16, weight: given - before })
        };
        let neighbours: Vec<_> = weights.iter().filter_map(neighbour).collect();
        (neighbours.len() > 1).then_some(Self { neighbours, sharpen: None })
    }

    /// Rounds, and makes up for what each product loses.
    pub fn start(&self) -> u16 {
        128 + self.neighbours.len() as u16 / 2
    }

    pub fn reach(&self) -> Size {
        let most = |side: fn(&Neighbour) -> i16| {
            self.neighbours.iter().map(|at| side(at).unsigned_abs().into()).max()
        };
        Size::new(most(|at| at.y).unwrap_or(0), most(|at| at.x).unwrap_or(0))
    }
}

/// The pixel that `position` shows where a line of `len` is mirrored about its first and last.
#[inline(always)]
pub fn reflect(position: i64, len: i64) -> i64 {
    if (0..len).contains(&position) {
        return position;
    }
    let turn = position.abs() % (2 * len - 2).max(1);
    turn.min(2 * len - 2 - turn)
}
