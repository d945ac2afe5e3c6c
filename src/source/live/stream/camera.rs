//! One connection to one camera.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use ffmpeg_next::{Error as FfmpegError, ffi};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::CamerasShared;
use super::clipper::ClipAssembler;
use super::connection::{PROBE_TIME, connect};
use crate::base::error::{Result, error};
use crate::data::schema::FieldValues;
use crate::data::stamp::FrameStamp;
use crate::source::video::decoder::{DecodedPacket, VideoDecoder};
use crate::source::video::ffmpeg::{VideoTrack, is_damaged, lacks_timestamps};
use crate::source::video::pixels::VideoLayout;
use crate::source::video::scaler::Scaler;
use crate::source::{Record, RecordContent};

/// One camera of a `stream` source.
#[derive(Clone)]
pub struct Camera {
    /// What keys and logs call the camera. The URL itself is never shown: a password may be in any part of it.
    pub name: String,
    pub url: String,
    pub label: i64,
    /// Whether the user chose the name, which is otherwise made of the URL.
    pub has_own_name: bool,
    pub has_own_label: bool,
}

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

impl Camera {
    pub const SCHEMES: [&str; 10] =
        ["rtsp", "rtsps", "http", "https", "rtmp", "rtmps", "srt", "tcp", "udp", "rtp"];

    /// Whether the two give the same rows.
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.name, &self.url, self.label) == (&other.name, &other.url, other.label)
    }

    /// Connects, and sends the camera's clips to the inbox until the connection ends or the camera is `removed`.
    /// `frame_count` counts the camera's frames over all its connections, and `on_frame` is called for each intact one.
    pub(super) fn capture(
        &self,
        shared: &Arc<CamerasShared>,
        removed: &CancellationToken,
        frame_count: &mut i64,
        on_frame: &mut dyn FnMut(),
    ) -> Result<Infallible> {
        let timeout = shared.config.timeout;
        let deadline = Arc::new(Mutex::new(Instant::now() + timeout + PROBE_TIME));
        let connection_lost = |fault| match fault {
            _ if Instant::now() > *deadline.lock() => {
                error!(Source, "it was silent for {}", humantime::format_duration(timeout))
            }
            FfmpegError::Eof => error!(Source, "its stream has ended"),
            _ => error!(Source, "{fault}"),
        };
        let not_connected = |fault| match fault {
            // FFmpeg has no other word for a certificate that fails.
            FfmpegError::Other { errno: ffi::EIO }
                if shared.config.tls.applies_to(&self.url) && Instant::now() <= *deadline.lock() =>
            {
                error!(
                    Source,
                    "no TLS connection was made, perhaps as its certificate is not trusted or is for another name \
                 (name its authority in `source.tls_ca`, or set `source.tls_verify = false`)"
                )
            }
            _ => connection_lost(fault),
        };
        let inbox = shared.inbox.clone();
        let until = deadline.clone();
        let removal = removed.clone();
        let is_interrupted =
            move || inbox.is_closed() || removal.is_cancelled() || Instant::now() > *until.lock();
        let mut track =
            VideoTrack::new(connect(&self.url, &shared.config.tls, is_interrupted).map_err(not_connected)?)?;
        let time_base = (!lacks_timestamps(&track.input)).then(|| f64::from(track.stream().time_base()));
        let mut clipper = ClipAssembler::new(shared.config.sampling);
        let mut clock = CameraClock::default();
        let mut orientation = None;
        let mut scaler = Scaler::default();
        let mut decoder =
            VideoDecoder::new(&track, 0, &shared.config.decoder_limits)?.with_copies(clipper.max_frames());
        // From damage up to the next keyframe, the pixels are wrong.
        let mut is_intact = true;
        let mut last_warning = None::<Instant>;
        while !removed.is_cancelled() && shared.has_given_up().is_none() {
            *deadline.lock() = Instant::now() + timeout;
            let packet = track.read().map_err(connection_lost);
            let DecodedPacket { frames: decoded, fault } = decoder.decode(packet.as_ref().ok())?;
            for frame in decoded {
                let stream_time = frame.timestamp().zip(time_base).map(|(ticks, base)| ticks as f64 * base);
                let stamp = FrameStamp { number: *frame_count, time: clock.unix_time(stream_time) };
                *frame_count += 1;
                is_intact = (is_intact || frame.is_key()) && !is_damaged(&frame);
                if !is_intact {
                    clipper.restart();
                    if orientation.is_some() && last_warning.is_none_or(|last| last.elapsed().as_secs() >= 60)
                    {
                        tracing::warn!("the camera {} sends damaged frames, which are left out", self.name);
                        last_warning = Some(Instant::now());
                    }
                    continue;
                }
                on_frame();
                let orientation = *orientation.get_or_insert_with(|| track.orientation(&frame));
                let layout = VideoLayout::new(&track, &frame, orientation, shared.config.pixels);
                decoder.reserve(layout.further_bytes(clipper.max_frames()));
                let raw = layout.raw;
                let copy = || {
                    let mut bytes = vec![0; raw.len()];
                    layout.copy(&frame, &mut scaler, &mut bytes).map(|()| bytes.into())
                };
                for clip in clipper.push(stamp, stream_time.unwrap_or(stamp.time), raw, copy)? {
                    let bytes = clip.frames.len() * raw.len();
                    let record = || Record {
                        fields: FieldValues::of_label(self.label),
                        ..Record::new(self.name.clone(), Ok(RecordContent::Clip(clip)))
                    };
                    if shared.config.drops_oldest {
                        shared.inbox.displace(bytes, record)?;
                    } else if let Some(room) =
                        pollster::block_on(removed.run_until_cancelled(shared.inbox.reserve(bytes)))
                    {
                        room?.fill(record)?;
                    }
                }
            }
            is_intact &= fault.is_none();
            packet?;
        }
        Err(error!(Source, "none of its frames can be decoded"))
    }
}
