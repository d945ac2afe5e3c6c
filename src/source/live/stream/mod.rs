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
use tls::Tls;

use super::{Inbox, LiveSource, PanicGuard, SampleInbox};
use crate::base::error::{Error, Result, error};
use crate::source::clips::ClipSampling;
use crate::source::video::ffmpeg;
use crate::source::video::memory::DecoderLimits;
use crate::source::video::pixels::PixelOptions;

/// The pause between tries to connect doubles from `MIN_PAUSE` to `MAX_PAUSE`.
const MIN_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(5);

/// How often a pause checks for a stop. FFmpeg's own waits check every tenth of a second.
const STOP_POLL: Duration = Duration::from_millis(20);

/// By default, how long the first frame of any camera is waited for.
const FIRST_FRAME_TIMEOUT: Duration = Duration::from_secs(60);

/// The settings that all cameras of a `stream` source share.
#[derive(Clone)]
pub struct CamerasConfig {
    pub sampling: ClipSampling,
    pub pixels: PixelOptions,
    /// Whether a full inbox loses its oldest sample. Otherwise the camera waits.
    pub drops_oldest: bool,
    /// How long a camera may be silent before its connection counts as lost.
    pub timeout: Duration,
    /// How long the source goes on while no camera gives frames. `None` is `FIRST_FRAME_TIMEOUT` before the first
    /// frame, and for ever after it.
    pub retry_for: Option<Duration>,
    pub tls: Tls,
    /// The limits for each camera's decoder and unfinished clips.
    pub decoder_limits: DecoderLimits,
}

/// The cameras of a `stream` source.
pub struct CameraProducer {
    pub cameras: Vec<Camera>,
    config: CamerasConfig,
    /// Each camera's thread holds a clone, so the count tells how many still run.
    running: Arc<()>,
}

/// What the cameras' threads share.
struct CamerasShared {
    inbox: Arc<SampleInbox>,
    config: CamerasConfig,
    health: Mutex<CameraHealth>,
}

/// Whether any camera gives frames, and since when none has.
struct CameraHealth {
    /// The cameras whose connection has given a frame.
    alive: usize,
    /// When the last of them was lost, or else the start.
    since: Instant,
    has_had_frames: bool,
}

impl CamerasShared {
    /// The time limit, if no camera has given a frame for that long.
    fn has_given_up(&self) -> Option<Duration> {
        let health = self.health.lock();
        let time_limit = self.config.retry_for.or((!health.has_had_frames).then_some(FIRST_FRAME_TIMEOUT))?;
        (health.alive == 0 && health.since.elapsed() >= time_limit).then_some(time_limit)
    }

    /// Connects to a camera again and again, until the inbox is closed.
    fn run_camera(self: &Arc<Self>, camera: &Camera, label: usize) {
        let _guard = PanicGuard(&self.inbox);
        let name = &camera.name;
        let mut pause = MIN_PAUSE;
        let mut frame_count = 0;
        let mut logged = None::<Error>;
        while !self.inbox.is_closed() {
            let mut is_alive = false;
            let Err(cause) = camera.capture(self, label, &mut frame_count, &mut || {
                if !std::mem::replace(&mut is_alive, true) {
                    let mut health = self.health.lock();
                    health.alive += 1;
                    health.has_had_frames = true;
                    *self.inbox.health.outage.lock() = None;
                    tracing::info!("the camera {name} gives frames");
                }
            });
            if is_alive {
                let mut health = self.health.lock();
                health.alive -= 1;
                health.since = Instant::now();
                if health.alive == 0 {
                    *self.inbox.health.outage.lock() = Some("no camera gives frames".into());
                }
                pause = MIN_PAUSE;
                logged = None;
            }
            if let Some(time_limit) = self.has_given_up() {
                let time_limit = humantime::format_duration(time_limit);
                let outage = error!(
                    Source,
                    "no camera has given a frame for {time_limit}; {name}: {}",
                    cause.message()
                );
                return self.inbox.fail(outage.with_help("check `source.url`, or raise `source.retry_for`"));
            }
            if !self.inbox.is_closed() && logged.as_ref() != Some(&cause) {
                tracing::warn!("the camera {name}: {}; trying again", cause.message());
            }
            let until = Instant::now() + pause;
            while !self.inbox.is_closed() && Instant::now() < until && self.has_given_up().is_none() {
                std::thread::sleep(STOP_POLL);
            }
            pause = (2 * pause).min(MAX_PAUSE);
            logged = Some(cause);
        }
    }
}

impl CameraProducer {
    pub fn new(cameras: Vec<Camera>, config: CamerasConfig) -> Self {
        Self { cameras, config, running: Arc::default() }
    }
}

impl LiveSource for CameraProducer {
    fn location(&self) -> String {
        Vec::from_iter(self.cameras.iter().map(|camera| &*camera.name)).join(", ")
    }

    fn check(&self) -> Result<()> {
        if self.cameras.is_empty() {
            return Err(error!(Spec, "`source` needs `url`")
                .with_help("add `url = \"rtsp://HOST/PATH\"`, or give --input"));
        }
        self.config.tls.check(&self.cameras)
    }

    fn start(&self, inbox: Inbox) -> Result<()> {
        inbox.set_outage(Some("no camera has given a frame yet".into()));
        let inbox = inbox.queue;
        ffmpeg::start();
        let health = Mutex::new(CameraHealth { alive: 0, since: Instant::now(), has_had_frames: false });
        let shared = Arc::new(CamerasShared { inbox, config: self.config.clone(), health });
        for (label, camera) in self.cameras.iter().cloned().enumerate() {
            let shared = shared.clone();
            let running = self.running.clone();
            let dispatch = tracing::dispatcher::get_default(Clone::clone);
            let run = move || {
                tracing::dispatcher::with_default(&dispatch, || shared.run_camera(&camera, label));
                drop((shared, running));
            };
            let thread = std::thread::Builder::new().name(format!("feedmill-cam-{label}")).spawn(run);
            thread.map_err(|cause| error!(Internal, "cannot start a camera's thread: {cause}"))?;
        }
        Ok(())
    }

    /// Waits briefly for the cameras' threads to disconnect. A thread that is looking up a host's name cannot be
    /// interrupted, and is left behind.
    fn finish(&self) {
        let until = Instant::now() + Duration::from_millis(400);
        while Arc::strong_count(&self.running) > 1 && Instant::now() < until {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}
