//! Randomness as a pure function of a key, so that it does not depend on threads or order.
//!
//! The generator is SplitMix64. Stored pipelines rely on these exact numbers; tests pin them. So only the bits and
//! the unit interval come from `rand`: its ranges, shuffles and distributions would give other numbers.

use rand::{Rng, RngExt, SeedableRng};
use rand_xoshiro::SplitMix64;

use super::geometry::Size;

/// What SplitMix64 adds to its state before each output.
const GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

/// SplitMix64's output function, which is a bijection that mixes all bits.
fn scramble(bits: u64) -> u64 {
    SplitMix64::seed_from_u64(bits.wrapping_sub(GAMMA)).next_u64()
}

/// Noise that is keyed by position. `kernels/steps/common.cl` has the same function.
#[inline(always)]
pub fn hash(seed: u32, x: u32, y: u32) -> u32 {
    stir(stir(seed ^ y.wrapping_mul(0x9e37_79b9)).wrapping_add(x.wrapping_mul(0x85eb_ca6b)))
}

/// Mixes the bits of a [`hash`] again, which gives further noise.
#[inline(always)]
pub fn stir(mut bits: u32) -> u32 {
    bits = (bits ^ (bits >> 16)).wrapping_mul(0x7feb_352d);
    bits = (bits ^ (bits >> 15)).wrapping_mul(0x846c_a68b);
    bits ^ (bits >> 16)
}

/// A hash of everything that a draw depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DrawKey(u64);

impl DrawKey {
    pub fn new(seed: u64) -> Self {
        Self(0).with(seed)
    }

    /// A key that also depends on `part`.
    pub fn with(self, part: u64) -> Self {
        Self(scramble(self.0.wrapping_add(GAMMA) ^ scramble(part.wrapping_add(GAMMA))).wrapping_add(self.0))
    }

    /// A key that also depends on `name`.
    pub fn with_name(self, name: &str) -> Self {
        // FNV-1a, which `with` then scrambles.
        self.with(name.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
        }))
    }

    pub fn generator(self) -> Generator {
        Generator(SplitMix64::seed_from_u64(self.0))
    }

    /// Where a shuffle of `len` items by this key takes item `position` from.
    ///
    /// A Feistel network permutes the next power of four, and is applied again until the result is
    /// below `len`. That needs no table, so an epoch of any length starts at once.
    pub fn permute(self, position: u64, len: u64) -> u64 {
        // Narrower halves would make some orders of a short list much likelier than others.
        let half = (u64::BITS - (len - 1).leading_zeros()).div_ceil(2).max(4);
        let mask = (1 << half) - 1;
        let mut value = position;
        loop {
            let (mut left, mut right) = (value >> half, value & mask);
            for round in 1..=8 {
                let noise = scramble(self.0.wrapping_add(GAMMA.wrapping_mul(round)) ^ right);
                (left, right) = (right, left ^ (noise & mask));
            }
            value = (left << half) | right;
            if value < len {
                return value;
            }
        }
    }
}

/// The keys of one sample's draws, and of those that it shares with its batch.
#[derive(Clone, Copy)]
pub struct DrawKeys {
    pub sample: DrawKey,
    pub batch: DrawKey,
    /// The place in its clip of the frame that is drawn for.
    pub frame: usize,
    /// The size of the bucket that was drawn for the batch, if the pipeline has buckets.
    pub bucket: Option<Size>,
    /// The key of the whole clip, while `sample` is the key of one frame.
    clip: Option<DrawKey>,
}

/// Whether a draw is made once for each sample, each batch or each frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DrawScope {
    Sample,
    Batch,
    Frame,
}

impl DrawKeys {
    pub fn new(sample: DrawKey, batch: DrawKey) -> Self {
        Self { sample, batch, frame: 0, bucket: None, clip: None }
    }

    pub fn in_bucket(self, bucket: Option<Size>) -> Self {
        Self { bucket, ..self }
    }

    pub fn with_name(self, name: &str) -> Self {
        let named = |key: DrawKey| key.with_name(name);
        Self { sample: named(self.sample), batch: named(self.batch), clip: self.clip.map(named), ..self }
    }

    /// The keys with `sample` replaced by the key for draws in `scope`.
    pub fn per(self, scope: DrawScope) -> Self {
        let clip = self.clip.unwrap_or(self.sample);
        match scope {
            DrawScope::Sample => Self { sample: clip, clip: None, ..self },
            DrawScope::Batch => Self { sample: self.batch, clip: None, ..self },
            DrawScope::Frame => {
                Self { sample: clip.with_name("frame").with(self.frame as u64), clip: Some(clip), ..self }
            }
        }
    }
}

/// The sequence of random draws that one key gives.
pub struct Generator(SplitMix64);

impl Generator {
    pub fn next(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// A uniform draw from 0 up to but not including 1.
    pub fn unit(&mut self) -> f64 {
        self.0.random()
    }

    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.unit()
    }

    /// A uniform draw from `low` to `high`, both included.
    pub fn integer(&mut self, low: i64, high: i64) -> i64 {
        low + ((u128::from(self.next()) * (high - low + 1) as u128) >> 64) as i64
    }

    /// A uniform draw of an index below `len`.
    pub fn index(&mut self, len: usize) -> usize {
        self.integer(0, len as i64 - 1) as usize
    }

    /// Draws an index with a chance in proportion to its weight. The sum of the weights must be positive.
    pub fn weighted(&mut self, weights: impl Iterator<Item = f64> + Clone) -> usize {
        let mut remaining = self.unit() * weights.clone().sum::<f64>();
        let mut chosen = 0;
        for (index, weight) in weights.enumerate().filter(|(_, weight)| *weight > 0.0) {
            chosen = index;
            remaining -= weight;
            if remaining < 0.0 {
                break;
            }
        }
        chosen
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in 1..items.len() {
            items.swap(last, self.index(last + 1));
        }
    }

    /// A draw from the beta distribution with both parameters `alpha`.
    pub fn beta(&mut self, alpha: f64) -> f64 {
        1.0 / (1.0 + (self.log_gamma(alpha) - self.log_gamma(alpha)).exp())
    }

    /// A draw of `count` shares from the Dirichlet distribution with all parameters `alpha`.
    pub fn dirichlet(&mut self, alpha: f64, count: usize) -> Vec<f64> {
        let logs: Vec<_> = (0..count).map(|_| self.log_gamma(alpha)).collect();
        logs.iter().map(|own| 1.0 / logs.iter().map(|other| (other - own).exp()).sum::<f64>()).collect()
    }

    /// The logarithm of a gamma draw, by Marsaglia and Tsang. The draw itself underflows for a small `shape`.
    fn log_gamma(&mut self, shape: f64) -> f64 {
        let mode = shape + 2.0 / 3.0;
        loop {
            let normal = self.normal(0.0, 1.0);
            let cube = (1.0 + normal / (9.0 * mode).sqrt()).powi(3);
            if cube > 0.0 && self.unit().ln() < normal * normal / 2.0 + mode * (1.0 - cube + cube.ln()) {
                return (mode * cube).ln() + (1.0 - self.unit()).ln() / shape;
            }
        }
    }

    /// A draw from the normal distribution, by the Box-Muller transform.
    pub fn normal(&mut self, mean: f64, deviation: f64) -> f64 {
        let radius = (-2.0 * (1.0 - self.unit()).ln()).sqrt();
        mean + deviation * radius * (std::f64::consts::TAU * self.unit()).cos()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_generator_is_splitmix64() {
        // The first outputs of Vigna's reference code for the state 1234567.
        let mut generator = DrawKey(1_234_567).generator();
        assert_eq!([generator.next(), generator.next()], [6457827717110365317, 3203168211198807973]);
    }

    #[test]
    fn keys_are_mixed_by_the_output_function_of_splitmix64() {
        assert_eq!(scramble(GAMMA + 1_234_567), 6457827717110365317);
    }

    #[test]
    fn a_unit_draw_is_the_top_53_bits_of_one_output() {
        let mut units = DrawKey::new(7).generator();
        let mut bits = DrawKey::new(7).generator();
        for _ in 0..1000 {
            assert_eq!(units.unit(), (bits.next() >> 11) as f64 / (1u64 << 53) as f64);
        }
    }

    #[test]
    fn neighbouring_seeds_share_no_epoch() {
        let keys: std::collections::HashSet<_> =
            (0..64).flat_map(|seed| (0..64).map(move |epoch| DrawKey::new(seed).with(epoch).0)).collect();
        assert_eq!(keys.len(), 64 * 64);
    }

    #[test]
    fn a_shuffle_is_a_permutation() {
        for len in [1, 2, 3, 255, 256, 257, 1000, 4097] {
            let mut order: Vec<_> = (0..len).map(|index| DrawKey::new(len).permute(index, len)).collect();
            order.sort_unstable();
            assert!(order.into_iter().eq(0..len), "length {len}");
        }
    }

    #[test]
    fn every_order_of_a_short_list_is_equally_likely() {
        let mut counts = std::collections::HashMap::<Vec<u64>, f64>::new();
        for seed in 0..12_000 {
            *counts.entry((0..4).map(|index| DrawKey::new(seed).permute(index, 4)).collect()).or_default() +=
                1.0;
        }
        let chi_square: f64 = counts.values().map(|count| (count - 500.0).powi(2) / 500.0).sum();
        // 49.7 is the 99.9th percentile for 23 degrees of freedom.
        assert!(counts.len() == 24 && chi_square < 49.7, "{chi_square}");
    }
}
