use super::{Frame, Target, join, split};
use crate::base::simd::vectorised;
use crate::plan::{Compose, Layer};

vectorised! {
    pub(super) fn compose(step: &Compose, inputs: &[Frame<'_>], target: Target<'_>) {
        let window = target.window;
        let is_covered = step.layers.iter().any(|layer| layer.covers == window && layer.weight == Layer::OPAQUE);
        for (y, row) in target.rows() {
            if !is_covered {
                row.fill(step.fill);
            }
            for (layer, input) in step.layers.iter().zip(inputs).filter(|(layer, _)| layer.covers.y.range().contains(&y)) {
                let from = input.row((y as i64 - layer.corner[1]) as usize, layer.beneath().x);
                let into = &mut row[layer.covers.x.start - window.x.start..][..from.len()];
                if layer.weight == Layer::OPAQUE {
                    into.copy_from_slice(from);
                    continue;
                }
                for (into, &from) in into.iter_mut().zip(from) {
                    let (under, over) = (split(*into), split(from));
                    *into = join(|c| under[c] + (((over[c] - under[c]) * layer.weight as i32 + (1 << 15)) >> 16));
                }
            }
        }
    }
}
