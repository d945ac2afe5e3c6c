//! The `stream` source: live cameras, each on a thread of its own.

mod camera;
mod clipper;
mod connection;
mod decoder;
mod hardware;
mod parse;
mod recent;
mod roster;
mod rows;
mod tls;

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

pub use camera::Camera;
use parking_lot::Mutex;
pub use parse::parse;
use roster::Roster;
use tls::Tls;
use tokio_util::sync::CancellationToken;

use super::{Inbox, LiveSource, PanicGuard, SampleInbox};
use crate::base::error::{Error, Result, error};
use crate::device::video::VideoDecoders;
use crate::source::clips::ClipSampling;
use crate::source::video::ffmpeg;
use crate::source::video::memory::DecoderLimits;
use crate::source::video::pixels::PixelOptions;

/// The pause between tries to connect doubles from `MIN_PAUSE` to `MAX_PAUSE`.
const MIN_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(5);

/// How far apart cameras first connect where the device decodes. Its driver creates one decoder at a time, each in about
/// 65 ms, and the frames of a camera that has to wait for that would be late.
const CONNECT_INTERVAL: Duration = Duration::from_millis(100);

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
    /// Whether the key `queue` is set.
    pub states_queue: bool,
    /// How long a camera may be silent before its connection counts as lost.
    pub timeout: Duration,
    /// How long the source goes on while no camera gives frames. `None` is `FIRST_FRAME_TIMEOUT` before the first
    /// frame, and for ever after it.
    pub retry_for: Option<Duration>,
    pub tls: Tls,
    /// The limits for each camera's decoder and unfinished clips.
    pub decoder_limits: DecoderLimits,
    /// Those of the pipeline's current device.
    pub video_decoders: Arc<Mutex<Weak<VideoDecoders>>>,
}

/// The rows of each camera that the queue holds by default. All cameras may give one at the same moment.
const QUEUED_ROWS: usize = 2;

/// The cameras of a `stream` source.
pub struct CameraProducer {
    /// The cameras, and once the source has started, what their threads share.
    state: Mutex<(Roster, Option<Arc<CamerasShared>>)>,
    config: CamerasConfig,
    /// Whether it may start with no camera.
    may_be_empty: bool,
    /// Each camera's thread holds a clone, so the count tells how many still run.
    running: Arc<()>,
}

/// What the cameras' threads share.
struct CamerasShared {
    inbox: Arc<SampleInbox>,
    config: CamerasConfig,
    health: Mutex<CameraHealth>,
    /// The pipeline's subscriber to logs, which a thread that adds a camera need not have.
    dispatch: tracing::Dispatch,
}

/// Whether any camera gives frames, and since when none has.
struct CameraHealth {
    /// The cameras whose connection has given a frame.
    alive: usize,
    /// When the last of them was lost, or when the newest camera begins to connect if that is later.
    since: Instant,
    has_had_frames: bool,
}

/// Whether a camera's frames are still taken.
fn is_wanted(inbox: &SampleInbox, removed: &CancellationToken) -> bool {
    !inbox.is_closed() && !removed.is_cancelled()
}

impl CameraHealth {
    fn restart_at(&mut self, moment: Instant) {
        self.since = self.since.max(moment);
    }
}

impl CamerasShared {
    /// The time limit, if no camera has given a frame for that long.
    fn has_given_up(&self) -> Option<Duration> {
        let health = self.health.lock();
        let time_limit = self.config.retry_for.or((!health.has_had_frames).then_some(FIRST_FRAME_TIMEOUT))?;
        (health.alive == 0 && health.since.elapsed() >= time_limit).then_some(time_limit)
    }

    /// Connects to a camera at `start`, and then again and again, until the inbox is closed or the camera is `removed`.
    fn run_camera(self: &Arc<Self>, camera: &Camera, removed: &CancellationToken, start: Instant) {
        let _guard = PanicGuard(&self.inbox);
        let name = &camera.name;
        let mut pause = MIN_PAUSE;
        let mut frame_count = 0;
        let mut logged = None::<Error>;
        let is_wanted = || is_wanted(&self.inbox, removed);
        while is_wanted() && Instant::now() < start {
            std::thread::sleep(STOP_POLL);
        }
        while is_wanted() {
            let mut is_alive = false;
            let Err(cause) = camera.capture(self, removed, &mut frame_count, &mut || {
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
                health.restart_at(Instant::now());
                if health.alive == 0 {
                    *self.inbox.health.outage.lock() = Some("no camera gives frames".into());
                }
                pause = MIN_PAUSE;
                logged = None;
            }
            if let Some(time_limit) = self.has_given_up().filter(|_| !removed.is_cancelled()) {
                let time_limit = humantime::format_duration(time_limit);
                let outage = error!(
                    Source,
                    "no camera has given a frame for {time_limit}; {name}: {}",
                    cause.message()
                );
                return self.inbox.fail(outage.with_help("check `source.url`, or raise `source.retry_for`"));
            }
            if is_wanted() && logged.as_ref() != Some(&cause) {
                tracing::warn!("the camera {name}: {}; trying again", cause.message());
            }
            let until = Instant::now() + pause;
            while is_wanted() && Instant::now() < until && self.has_given_up().is_none() {
                std::thread::sleep(STOP_POLL);
            }
            pause = (2 * pause).min(MAX_PAUSE);
            logged = Some(cause);
        }
    }
}

impl CameraProducer {
    pub fn cameras(&self) -> Vec<Camera> {
        self.state.lock().0.cameras()
    }

    /// The name and the label of each camera.
    pub fn labels(&self) -> Vec<(String, i64)> {
        self.cameras().into_iter().map(|camera| (camera.name, camera.label)).collect()
    }

    /// Has each camera go over to these decoders at its next keyframe, and leave any others at once.
    pub fn use_decoders(&self, decoders: Weak<VideoDecoders>) {
        *self.config.video_decoders.lock() = decoders;
    }

    /// Adds a camera, and gives its label.
    pub fn add(&self, name: &str, url: &str) -> Result<i64> {
        let camera = parse::camera(&format!("what is given for the camera `{name}`"), Some(name), Some(url))?;
        let mut label = 0;
        self.change(|roster| {
            label = roster.next_label;
            Ok([roster.cameras(), vec![Camera { label, ..camera }]].concat())
        })?;
        Ok(label)
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        self.change(|roster| {
            let mut cameras = roster.cameras();
            // The name is left out, in case it is a URL.
            let unknown = || {
                error!(Usage, "there is no camera of that name").with_help("give one that `cameras` lists")
            };
            cameras.remove(cameras.iter().position(|camera| camera.name == name).ok_or_else(unknown)?);
            Ok(cameras)
        })
    }

    /// See [`Roster::continued`].
    #[cfg(feature = "cli")]
    pub fn continued(&self, described: Vec<Camera>) -> Result<Vec<Camera>> {
        self.state.lock().0.continued(described)
    }

    /// Keeps the labels that an `earlier` source has used from being given again.
    #[cfg(feature = "cli")]
    pub fn avoid_labels_of(&self, earlier: &Self) {
        let next_label = earlier.state.lock().0.next_label;
        let roster = &mut self.state.lock().0;
        roster.next_label = roster.next_label.max(next_label);
    }

    /// Goes on with the cameras that `choose` gives. Those that are here already are not disturbed.
    pub fn change(&self, choose: impl FnOnce(&Roster) -> Result<Vec<Camera>>) -> Result<()> {
        let (roster, shared) = &mut *self.state.lock();
        let cameras = choose(roster)?;
        self.config.tls.check(&cameras)?;
        let added = roster.replace(cameras)?;
        shared.as_ref().map_or(Ok(()), |shared| self.spawn(shared, roster, added))
    }

    /// Starts the threads of the roster's last `count` cameras.
    fn spawn(&self, shared: &Arc<CamerasShared>, roster: &Roster, count: usize) -> Result<()> {
        let entries = roster.entries();
        if !self.config.states_queue {
            shared.inbox.grow_to(QUEUED_ROWS * entries.len());
        }
        let has_decoders = self.config.video_decoders.lock().strong_count() > 0;
        let interval = if has_decoders { CONNECT_INTERVAL } else { Duration::ZERO };
        for (turn, (camera, removed)) in (0..).zip(entries[entries.len() - count..].iter().cloned()) {
            let start = Instant::now() + interval * turn;
            // A new camera has the whole of `retry_for`.
            shared.health.lock().restart_at(start);
            let name = format!("feedmill-cam-{}", camera.label);
            let (own_shared, running) = (shared.clone(), self.running.clone());
            let run = move || {
                tracing::dispatcher::with_default(&own_shared.dispatch, || {
                    own_shared.run_camera(&camera, &removed, start)
                });
                drop((own_shared, running));
            };
            if let Err(cause) = std::thread::Builder::new().name(name).spawn(run) {
                let failure = error!(Internal, "cannot start a camera's thread: {cause}");
                shared.inbox.fail(failure.clone());
                return Err(failure);
            }
        }
        Ok(())
    }
}

impl LiveSource for CameraProducer {
    fn location(&self) -> String {
        Vec::from_iter(self.cameras().into_iter().map(|camera| camera.name)).join(", ")
    }

    fn check(&self) -> Result<()> {
        let cameras = self.cameras();
        if cameras.is_empty() && !self.may_be_empty {
            return Err(error!(Spec, "`source` needs `url`").with_help(
                "add `url = \"rtsp://HOST/PATH\"`, or give --input; to add cameras while it runs, set `max_cameras`",
            ));
        }
        self.config.tls.check(&cameras)
    }

    fn start(&self, inbox: Inbox) -> Result<()> {
        inbox.set_outage(Some("no camera has given a frame yet".into()));
        ffmpeg::start();
        let shared = CamerasShared {
            inbox: inbox.queue,
            config: self.config.clone(),
            health: Mutex::new(CameraHealth { alive: 0, since: Instant::now(), has_had_frames: false }),
            dispatch: tracing::dispatcher::get_default(Clone::clone),
        };
        let (roster, started) = &mut *self.state.lock();
        self.spawn(started.insert(Arc::new(shared)), roster, roster.entries().len())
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
