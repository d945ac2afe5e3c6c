//! Which frame of a video a picture shows.

/// A frame's place in its video.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FrameStamp {
    pub number: i64,
    /// The frame's time in seconds.
    pub time: f64,
}

impl FrameStamp {
    /// The stamp of a row of zeros, which shows no frame.
    pub const NONE: Self = Self { number: -1, time: 0.0 };
}
