//! One connection to one camera.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use ffmpeg_next::{Dictionary, Error as Fault, format};
use parking_lot::Mutex;

use super::Rig;
use super::clipper::Clipper;
use crate::error::{Result, error};
use crate::ops::Stamp;
use crate::source::video::ffmpeg::{CONTAINERS, Track, Yield, is_damaged};
use crate::source::video::pixels;
use crate::source::{Content, Record};

/// What the schemes stand on. None reaches a file.
const PROTOCOLS: &str = "http,https,httpproxy,tcp,tls,udp,rtp,srtp,crypto,rtmp,rtmps,srt";

/// How much of a stream FFmpeg may read to learn its tracks.
const PROBE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Camera {
    /// What keys and logs call it. The URL itself is never shown: a password may be in any part of it.
    pub name: String,
    pub url: String,
}

/// Turns a stream's own times into Unix time, with their spacing and without their drift.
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

    /// Waits end at the `deadline`, and when the inbox closes.
    fn connect(
        &self,
        rig: &Arc<Rig>,
        deadline: &Arc<Mutex<Instant>>,
    ) -> Result<format::context::Input, Fault> {
        // A playlist names other URLs, so it is followed only where the user has named one.
        let is_playlist = self.url.split('?').next().is_some_and(|path| path.ends_with(".m3u8"));
        let mut options = Dictionary::new();
        options.set(
            "format_whitelist",
            &format!("{CONTAINERS},rtsp,rtp{}", if is_playlist { ",hls" } else { "" }),
        );
        options.set("protocol_whitelist", PROTOCOLS);
        options.set("rtsp_flags", "prefer_tcp");
        options.set("allowed_media_types", "video");
        options.set("analyzeduration", &PROBE.as_micros().to_string());
        options.set("fpsprobesize", "0");
        let (rig, deadline) = (rig.clone(), deadline.clone());
        format::input_with_interrupt_and_dictionary(
            &self.url,
            move || rig.inbox.is_closed() || Instant::now() > *deadline.lock(),
            options,
        )
    }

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
        let mut track = Track::new(self.connect(rig, &deadline).map_err(lost)?)?;
        let (mut decoder, time_base) = (track.decoder(0)?, f64::from(track.stream().time_base()));
        let (mut clipper, mut clock, mut orientation) =
            (Clipper::new(rig.settings.sampling), Clock::default(), None);
        // From damage up to the next keyframe, the pixels are wrong.
        let (mut is_sound, mut warned) = (true, None::<Instant>);
        while rig.has_given_up().is_none() {
            *deadline.lock() = Instant::now() + timeout;
            let packet = track.read().map_err(lost);
            let Yield { frames: decoded, fault } = decoder.decode(packet.as_ref().ok());
            for frame in decoded {
                let own = frame.timestamp().map(|ticks| ticks as f64 * time_base);
                let stamp = Stamp { number: std::mem::replace(frames, *frames + 1), time: clock.time(own) };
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
                        label: label as i64,
                        ..Record::new(self.name.clone(), Ok(Content::Clip(clip)))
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
