//! Running means of what is measured.

/// Adds a value to an exponential moving average, in which it has this `weight`.
pub fn update_mean(mean: &mut f64, value: f64, weight: f64) {
    *mean += weight * (value - *mean);
}
