//! A numeric parameter: a constant or a draw.

use std::fmt;

use crate::base::random::{DrawKeys, DrawScope};

/// The values that a parameter may have. Both ends are included.
#[derive(Clone, Copy, Debug)]
pub struct Domain {
    pub integer: bool,
    pub min: f64,
    pub max: f64,
}

impl Domain {
    pub const REAL: Self = Self { integer: false, min: f64::MIN, max: f64::MAX };

    pub fn contains(self, value: f64) -> bool {
        (self.min..=self.max).contains(&value) && (!self.integer || value.fract() == 0.0)
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.integer { "a whole number" } else { "a number" })?;
        match (self.min > f64::MIN, self.max < f64::MAX) {
            (true, true) => write!(f, " from {} to {}", self.min, self.max),
            (true, false) => write!(f, " of {} or more", self.min),
            (false, _) => Ok(()),
        }
    }
}

/// One number of a parameter: a constant, or the distribution that it is drawn from.
#[derive(Clone, Debug)]
pub enum NumberSetting {
    Constant(f64),
    Uniform(f64, f64),
    /// Mean and standard deviation. The draw is clamped to the parameter's domain.
    Normal(f64, f64),
    /// Each value with its weight. The weights' sum is positive.
    Choice(Vec<(f64, f64)>),
    /// A draw that is made more or less often than its operator's others.
    Per(DrawScope, Box<NumberSetting>),
}

impl NumberSetting {
    /// The highest value that the setting names. A normal draw may go beyond that.
    pub fn highest(&self) -> f64 {
        match self {
            Self::Constant(value) | Self::Uniform(_, value) | Self::Normal(value, _) => *value,
            Self::Choice(options) => options.iter().map(|option| option.0).fold(f64::MIN, f64::max),
            Self::Per(_, number) => number.highest(),
        }
    }

    /// Draws the number. `index` is its place in the parameter's list.
    pub(super) fn draw(&self, domain: Domain, keys: DrawKeys, index: u64) -> f64 {
        let mut generator = keys.sample.with(index).generator();
        match *self {
            Self::Constant(value) => value,
            Self::Uniform(low, high) if domain.integer => generator.integer(low as i64, high as i64) as f64,
            Self::Uniform(low, high) => generator.uniform(low, high),
            Self::Normal(mean, deviation) => {
                let value = generator.normal(mean, deviation).clamp(domain.min, domain.max);
                if domain.integer { value.round() } else { value }
            }
            Self::Choice(ref options) => options[generator.weighted(options.iter().map(|option| option.1))].0,
            Self::Per(per, ref number) => number.draw(domain, keys.per(per), index),
        }
    }
}
