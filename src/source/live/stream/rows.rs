//! Makes rows of the frames of one connection, and puts them in the inbox.

use std::time::{Instant, SystemTime};

use tokio_util::sync::CancellationToken;

use super::clipper::ClipAssembler;
use super::{Camera, CamerasShared};
use crate::base::error::{Error, Result};
use crate::codec::RawFrame;
use crate::data::schema::FieldValues;
use crate::data::stamp::FrameStamp;
use crate::source::clips::{CapturedClip, CapturedFrame};
use crate::source::video::ffmpeg::{VideoTrack, lacks_timestamps};
use crate::source::{Record, RecordContent};

/// Turns a stream's own times into Unix time, with their spacing and without their drift. A frame with no time
/// of its own gets that of its arrival.
#[derive(Default)]
struct CameraClock {
    /// The last frame's time in the stream, and its Unix time.
    last: Option<(f64, f64)>,
}

impl CameraClock {
    /// A step beyond this is a jump of the camera's clock.
    const LONGEST_STEP: f64 = 60.0;
    /// The share of the delay that each frame makes up.
    const SLEW: f64 = 0.001;

    fn unix_time(&mut self, stream_time: Option<f64>) -> f64 {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let time = match (stream_time, self.last) {
            (Some(current), Some((last, last_unix)))
                if (0.0..Self::LONGEST_STEP).contains(&(current - last)) =>
            {
                (last_unix + current - last).min(now)
            }
            _ => now,
        };
        let time = time + (now - time) * Self::SLEW;
        self.last = stream_time.map(|stream_time| (stream_time, time));
        time
    }
}

/// Takes a connection's frames in the order of display, each with its time in the stream's own ticks.
pub struct RowMaker<'a> {
    camera: &'a Camera,
    shared: &'a CamerasShared,
    removed: &'a CancellationToken,
    /// The camera's frames over all its connections.
    frame_count: &'a mut i64,
    on_frame: &'a mut dyn FnMut(),
    /// The seconds of a tick, if the stream has times.
    time_base: Option<f64>,
    clock: CameraClock,
    pub clipper: ClipAssembler,
    has_had_frames: bool,
    last_warning: Option<Instant>,
}

impl<'a> RowMaker<'a> {
    pub(super) fn new(
        camera: &'a Camera,
        shared: &'a CamerasShared,
        removed: &'a CancellationToken,
        track: &VideoTrack,
        frame_count: &'a mut i64,
        on_frame: &'a mut dyn FnMut(),
    ) -> Self {
        Self {
            camera,
            shared,
            removed,
            frame_count,
            on_frame,
            time_base: (!lacks_timestamps(&track.input)).then(|| f64::from(track.stream().time_base())),
            clock: CameraClock::default(),
            clipper: ClipAssembler::new(shared.config.sampling),
            has_had_frames: false,
            last_warning: None,
        }
    }

    fn seconds(&self, ticks: Option<i64>) -> Option<f64> {
        ticks.zip(self.time_base).map(|(ticks, base)| ticks as f64 * base)
    }

    /// Counts a frame whose pixels are wrong. No clip spans it.
    pub fn leave_out(&mut self, ticks: Option<i64>) {
        self.clock.unix_time(self.seconds(ticks));
        *self.frame_count += 1;
        self.clipper.restart();
        if self.has_had_frames && self.last_warning.is_none_or(|last| last.elapsed().as_secs() >= 60) {
            tracing::warn!("the camera {} sends damaged frames, which are left out", self.camera.name);
            self.last_warning = Some(Instant::now());
        }
    }

    /// Takes an intact frame. `copy` is called if a row has it. If that fails, the same frame may be given again.
    pub fn show<E: From<Error>>(
        &mut self,
        ticks: Option<i64>,
        raw: RawFrame,
        copy: impl FnOnce() -> Result<CapturedFrame, E>,
    ) -> Result<(), E> {
        (self.on_frame)();
        self.has_had_frames = true;
        let stream_time = self.seconds(ticks);
        let stamp = FrameStamp { number: *self.frame_count, time: self.clock.unix_time(stream_time) };
        let clips = self.clipper.push(stamp, stream_time.unwrap_or(stamp.time), raw, copy)?;
        *self.frame_count += 1;
        Ok(clips.into_iter().try_for_each(|clip| self.send(clip))?)
    }

    fn send(&self, clip: CapturedClip) -> Result<()> {
        let inbox = &self.shared.inbox;
        let bytes = clip.frames.len() * clip.raw.len();
        let record = || Record {
            fields: FieldValues::of_label(self.camera.label),
            ..Record::new(self.camera.name.clone(), Ok(RecordContent::Clip(clip)))
        };
        if self.shared.config.drops_oldest {
            inbox.displace(bytes, record)?;
        } else if let Some(room) = pollster::block_on(self.removed.run_until_cancelled(inbox.reserve(bytes)))
        {
            room?.fill(record)?;
        }
        Ok(())
    }
}
