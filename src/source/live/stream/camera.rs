//! One connection to one camera.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use ffmpeg_next::{Error as Fault, ffi};
use parking_lot::Mutex;

use super::Rig;
use super::clipper::Clipper;
use super::connection::{PROBE, connect};
use crate::base::error::{Result, error};
use crate::data::schema::FieldValues;
use crate::data::stamp::FrameStamp;
use crate::source::video::decoder::{DecodedPacket, VideoDecoder};
use crate::source::video::ffmpeg::{Track, is_damaged, lacks_times};
use crate::source::video::pixels;
use crate::source::{Record, RecordContent};

#[derive(Clone)]
pub struct Camera {
    /// What keys and logs call it. The URL itself is never shown: a password may be in any part of it.
    pub name: String,
    pub url: String,
}

/// Turns a stream's own times into Unix time, with their spacing and without their drift. A frame with no time
/// of its own gets that of its arrival.
#[derive(Default)]
struct Clock(Option<(f64, f64)>);

impl Clock {
    /// A step beyond this is a jump of the camera's clock.
    const LONGEST_STEP: f64 = 60.0;
    /// The share of the delay that each frame makes up.
    const SLEW: f64 = 0.001;

    fn time(&mut self, own: Option<f64>) -> f64 {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let due = own.zip(self.0).filter(|(own, last)| (0.0..Self::LONGEST_STEP).contains(&(own - last.0)));
        let time = due.map_or(now, |(own, last)| (last.1 + own - last.0).min(now));
        let time = time + (now - time) * Self::SLEW;
        self.0 = own.map(|own| (own, time));
        time
    }
}

impl Camera {
    pub const SCHEMES: [&str; 10] =
        ["rtsp", "rtsps", "http", "https", "rtmp", "rtmps", "srt", "tcp", "udp", "rtp"];

    /// Sends its clips to the inbox until the connection ends. `frames` counts its frames, and `alive` is called for each.
    pub(super) fn record(
        &self,
        rig: &Arc<Rig>,
        label: usize,
        frames: &mut i64,
        alive: &mut dyn FnMut(),
    ) -> Result<Infallible> {
        let timeout = rig.settings.timeout;
        let deadline = Arc::new(Mutex::new(Instant::now() + timeout + PROBE));
        let lost = |fault| match fault {
            _ if Instant::now() > *deadline.lock() => {
                error!(Source, "it was silent for {}", humantime::format_duration(timeout))
            }
            Fault::Eof => error!(Source, "its stream has ended"),
            _ => error!(Source, "{fault}"),
        };
        let not_connected = |fault| match fault {
            // FFmpeg has no other word for a certificate that fails.
            Fault::Other { errno: ffi::EIO }
                if rig.settings.tls.applies_to(&self.url) && Instant::now() <= *deadline.lock() =>
            {
                error!(
                    Source,
                    "no TLS connection was made, perhaps as its certificate is not trusted or is for another name \
                 (name its authority in `source.tls_ca`, or set `source.tls_verify = false`)"
                )
            }
            _ => lost(fault),
        };
        let (inbox, until) = (rig.inbox.clone(), deadline.clone());
        let is_interrupted = move || inbox.is_closed() || Instant::now() > *until.lock();
        let mut track =
            Track::new(connect(&self.url, &rig.settings.tls, is_interrupted).map_err(not_connected)?)?;
        let time_base = (!lacks_times(&track.input)).then(|| f64::from(track.stream().time_base()));
        let (mut clipper, mut clock, mut orientation) =
            (Clipper::new(rig.settings.sampling), Clock::default(), None);
        let mut decoder =
            VideoDecoder::new(&track, 0, &rig.settings.allowance)?.beside(clipper.most_frames());
        // From damage up to the next keyframe, the pixels are wrong.
        let (mut is_sound, mut warned) = (true, None::<Instant>);
        while rig.has_given_up().is_none() {
            *deadline.lock() = Instant::now() + timeout;
            let packet = track.read().map_err(lost);
            let DecodedPacket { frames: decoded, fault } = decoder.decode(packet.as_ref().ok())?;
            for frame in decoded {
                let own = frame.timestamp().zip(time_base).map(|(ticks, base)| ticks as f64 * base);
                let stamp =
                    FrameStamp { number: std::mem::replace(frames, *frames + 1), time: clock.time(own) };
                is_sound = (is_sound || frame.is_key()) && !is_damaged(&frame);
                if !is_sound {
                    clipper.restart();
                    if orientation.is_some() && warned.is_none_or(|last| last.elapsed().as_secs() >= 60) {
                        tracing::warn!("the camera {} sends damaged frames, which are left out", self.name);
                        warned = Some(Instant::now());
                    }
                    continue;
                }
                alive();
                let raw =
                    pixels::describe(&frame, *orientation.get_or_insert_with(|| track.orientation(&frame)));
                let copy = || {
                    let mut bytes = vec![0; raw.len()];
                    pixels::copy(&frame, &raw, &mut bytes).map(|()| bytes.into())
                };
                for clip in clipper.push(stamp, own.unwrap_or(stamp.time), raw, copy)? {
                    let bytes = clip.frames.len() * raw.len();
                    let record = || Record {
                        fields: FieldValues::of_label(label as i64),
                        ..Record::new(self.name.clone(), Ok(RecordContent::Clip(clip)))
                    };
                    match rig.settings.drops {
                        true => rig.inbox.displace(bytes, record)?,
                        false => pollster::block_on(rig.inbox.reserve(bytes))?.fill(record)?,
                    }
                }
            }
            is_sound &= fault.is_none();
            packet?;
        }
        Err(error!(Source, "none of its frames can be decoded"))
    }
}
