//! The `stream` source: live cameras, each on a thread of its own.

mod camera;
mod clipper;
mod connection;
mod parse;
mod tls;

use std::sync::Arc;
use std::time::{Duration, Instant};

use camera::Camera;
use parking_lot::Mutex;
pub use parse::parse;
use serde_json::Value;
use tls::Tls;

use super::{PanicGuard, Producer, SampleInbox};
use crate::base::error::{Error, Result, error};
use crate::source::clips::ClipSampling;
use crate::source::video::ffmpeg;
use crate::source::video::memory::DecoderLimits;

/// Between tries to connect. It doubles from the first to the second.
const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(5)];

/// How soon a pause sees a stop. FFmpeg's own waits look every tenth of a second.
const POLL: Duration = Duration::from_millis(20);

/// By default, how long the first frame of any camera is waited for.
const FIRST_FRAME: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Settings {
    pub sampling: ClipSampling,
    /// Whether a full inbox loses its oldest sample. Otherwise the camera waits.
    pub drops: bool,
    pub timeout: Duration,
    pub retry_for: Option<Duration>,
    pub tls: Tls,
    /// For each camera's decoder and unfinished clips.
    pub allowance: DecoderLimits,
}

pub struct Stream {
    pub cameras: Vec<Camera>,
    settings: Settings,
    /// Each camera's thread holds a clone.
    running: Arc<()>,
}

/// What the cameras' threads share.
struct Rig {
    inbox: Arc<SampleInbox>,
    settings: Settings,
    health: Mutex<Health>,
}

struct Health {
    /// The cameras whose connection has given a frame.
    alive: usize,
    /// When the last of them was lost, or else the start.
    since: Instant,
    has_had_frames: bool,
}

impl Rig {
    /// How long it has waited in vain, if that is too long.
    fn has_given_up(&self) -> Option<Duration> {
        let health = self.health.lock();
        let patience = self.settings.retry_for.or((!health.has_had_frames).then_some(FIRST_FRAME))?;
        (health.alive == 0 && health.since.elapsed() >= patience).then_some(patience)
    }

    /// Connects again and again, until the inbox is closed.
    fn watch(self: &Arc<Self>, camera: &Camera, label: usize) {
        let (_guard, name) = (PanicGuard(&self.inbox), &camera.name);
        let (mut pause, mut frames, mut logged) = (PAUSES[0], 0, None::<Error>);
        while !self.inbox.is_closed() {
            let mut is_alive = false;
            let Err(cause) = camera.record(self, label, &mut frames, &mut || {
                if !std::mem::replace(&mut is_alive, true) {
                    let mut health = self.health.lock();
                    (health.alive, health.has_had_frames) = (health.alive + 1, true);
                    tracing::info!("the camera {name} gives frames");
                }
            });
            if is_alive {
                let mut health = self.health.lock();
                (health.alive, health.since) = (health.alive - 1, Instant::now());
                (pause, logged) = (PAUSES[0], None);
            }
            if let Some(patience) = self.has_given_up() {
                let patience = humantime::format_duration(patience);
                let outage =
                    error!(Source, "no camera has given a frame for {patience}; {name}: {}", cause.message());
                return self.inbox.fail(outage.with_help("check `source.url`, or raise `source.retry_for`"));
            }
            if !self.inbox.is_closed() && logged.as_ref() != Some(&cause) {
                tracing::warn!("the camera {name}: {}; trying again", cause.message());
            }
            let until = Instant::now() + pause;
            while !self.inbox.is_closed() && Instant::now() < until && self.has_given_up().is_none() {
                std::thread::sleep(POLL);
            }
            (pause, logged) = ((2 * pause).min(PAUSES[1]), Some(cause));
        }
    }
}

impl Stream {
    pub fn new(cameras: Vec<Camera>, settings: Settings) -> Self {
        Self { cameras, settings, running: Arc::default() }
    }
}

impl Producer for Stream {
    fn place(&self) -> String {
        Vec::from_iter(self.cameras.iter().map(|camera| &*camera.name)).join(", ")
    }

    fn check(&self) -> Result<()> {
        if self.cameras.is_empty() {
            return Err(error!(Spec, "`source` needs `url`")
                .with_help("add `url = \"rtsp://HOST/PATH\"`, or give --input"));
        }
        self.settings.tls.check(&self.cameras)
    }

    fn start(&self, inbox: Arc<SampleInbox>, _: &Value, _: usize) -> Result<()> {
        ffmpeg::start();
        let health = Mutex::new(Health { alive: 0, since: Instant::now(), has_had_frames: false });
        let rig = Arc::new(Rig { inbox, settings: self.settings.clone(), health });
        for (label, camera) in self.cameras.iter().cloned().enumerate() {
            let (rig, running, dispatch) =
                (rig.clone(), self.running.clone(), tracing::dispatcher::get_default(Clone::clone));
            let watch = move || {
                tracing::dispatcher::with_default(&dispatch, || rig.watch(&camera, label));
                drop((rig, running));
            };
            let thread = std::thread::Builder::new().name(format!("feedmill-cam-{label}")).spawn(watch);
            thread.map_err(|cause| error!(Internal, "cannot start a camera's thread: {cause}"))?;
        }
        Ok(())
    }

    /// Lets the cameras hang up. One that is looking up a host's name cannot be interrupted, and is left behind.
    fn finish(&self) {
        let until = Instant::now() + Duration::from_millis(400);
        while Arc::strong_count(&self.running) > 1 && Instant::now() < until {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}
