//! Which frame of a video a picture shows.

/// A frame's place in its video.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FrameStamp {
    pub number: i64,
    /// In seconds.
    pub time: f64,
}

impl FrameStamp {
    /// Of a row of zeros.
    pub const NONE: Self = Self { number: -1, time: 0.0 };
}
