//! The pipeline's own thread: it sets the pipeline up, runs the actors, and cleans up after them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::channel::oneshot;

use super::handle::DatasetGuard;
use super::monitor::Monitor;
use super::{Handle, Pipeline, SinkSetup, Summary};
use crate::base::error::{Result, error, panic_text};
use crate::control::{DeviceSupervisor, Setup, StageLinks, TicketIntake};
use crate::device::DeviceInfo;
use crate::exec::Executor;
use crate::source::live::{SenderFactory, stopped};
use crate::spec::Config;
use crate::stages::{self, ConsumerState, StageShared};

/// How long a shutdown waits for images that are being decoded and jobs that are with the driver.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// The log names this many abandoned samples.
const MAX_KEYS_LOGGED: usize = 20;

/// Gives the device that a pipeline is to run on, or `None` for the CPU path.
pub trait FindDevice: FnOnce(&Config) -> Result<Option<DeviceInfo>> + Send + 'static {}

impl<F: FnOnce(&Config) -> Result<Option<DeviceInfo>> + Send + 'static> FindDevice for F {}

/// A pipeline whose actors are yet to start.
struct PreparedPipeline {
    summary: Summary,
    is_resumed: bool,
    stages: Arc<StageShared>,
    supervisor: Arc<DeviceSupervisor>,
    intake: TicketIntake,
    system: actix::SystemRunner,
}

/// Starts the pipeline's thread, and waits until it has set the pipeline up. `find_device` runs on that thread, since
/// it may load drivers.
pub async fn launch(config: Config, find_device: impl FindDevice) -> Result<Pipeline> {
    let (started, pipeline) = oneshot::channel();
    // A caller who gives up waiting for the start ends the listing too.
    let request_guards = config.source.request_guards();
    // Spans and logs go where the caller's do.
    let dispatch = tracing::dispatcher::get_default(Clone::clone);
    let parent = tracing::Span::current();
    let run = move || {
        let _dispatch = (!dispatch.is::<tracing::subscriber::NoSubscriber>())
            .then(|| tracing::dispatcher::set_default(&dispatch));
        let _span = tracing::debug_span!(parent: &parent, "pipeline").entered();
        run(config, find_device, started);
    };
    let spawned = std::thread::Builder::new().name("feedmill".into()).spawn(run);
    spawned.map_err(|cause| error!(Internal, "cannot start the pipeline's thread: {cause}"))?;
    let pipeline =
        pipeline.await.map_err(|_| error!(Internal, "the pipeline's thread ended unexpectedly"))??;
    for guard in request_guards {
        guard.disarm();
    }
    Ok(pipeline)
}

/// Opens the source and the device, and starts the pools and the feed.
fn set_up(config: Config, find_device: impl FindDevice) -> Result<PreparedPipeline> {
    config.check_complete()?;
    let device = find_device(&config)?;
    let setup = Setup::new(config, device)?;
    let mut summary = Summary::new(&setup);
    for note in &summary.notes {
        tracing::info!("{note}");
    }
    let is_resumed = setup.is_resumed;
    let stages = Arc::new(StageShared::new(&setup)?);
    let supervisor = Arc::new(DeviceSupervisor::start(setup)?);
    if supervisor.current().is_none_or(|executor| executor.device().is_none()) {
        summary.leave_device();
    }
    // Timers but no I/O driver, so the runtime holds no descriptors.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    let runtime = runtime.map_err(|cause| error!(Internal, "cannot start the actors' runtime: {cause}"))?;
    // The feed starts last, since a live source takes samples from here on.
    let progress = &supervisor.progress;
    let intake = match TicketIntake::new(progress.clone(), supervisor.shared.prefetch) {
        Ok(intake) => intake,
        Err(error) => {
            progress.stop();
            return Err(error);
        }
    };
    Ok(PreparedPipeline {
        summary,
        is_resumed,
        stages,
        supervisor,
        intake,
        system: actix::System::with_tokio_rt(|| runtime),
    })
}

/// The body of the pipeline's thread. It sends the pipeline, or the error of its start, through `started`.
fn run(config: Config, find_device: impl FindDevice, started: oneshot::Sender<Result<Pipeline>>) {
    let outcome = catch_unwind(AssertUnwindSafe(|| set_up(config, find_device))).unwrap_or_else(|panic| {
        Err(error!(Internal, "starting the pipeline panicked: {}", panic_text(&*panic)))
    });
    let PreparedPipeline { summary, is_resumed, stages, supervisor, intake, system } = match outcome {
        Ok(prepared) => prepared,
        Err(error) => {
            drop(started.send(Err(error)));
            return;
        }
    };
    let (finished, ended) = oneshot::channel();
    let config = &supervisor.shared.config;
    let progress = &supervisor.progress;
    let dataset_guard = Arc::new(DatasetGuard(progress.feed.clone()));
    let request_guards = config.source.request_guards();
    system.block_on(async {
        let consumer = Arc::new(ConsumerState::new(supervisor.shared.prefetch));
        let handle = Handle::new(&supervisor, &dataset_guard, consumer.clone(), ended);
        let (to_model, calls) = tokio::sync::mpsc::unbounded_channel();
        let (actors, batches) = stages::spawn(&stages, &supervisor, intake, consumer, to_model);
        let (mailboxes, stopped): (Vec<_>, Vec<_>) =
            actors.into_iter().map(|actor| (actor.mailbox, actor.stopped)).unzip();
        let links =
            progress.links.get_or_init(|| StageLinks { mailboxes, discard: Box::new(batches.drainer()) });
        let senders = progress.feed.inbox().filter(|_| config.source.is_push());
        let senders = senders.map(|inbox| SenderFactory::new(inbox.clone(), &config.limits));
        let mut monitor = Monitor::new(handle.clone(), &supervisor.shared.counters, &config.name);
        // If the caller has gone, this drops the pipeline, which stops the actors.
        drop(started.send(Ok(Pipeline {
            batches,
            handle,
            dataset_guard: dataset_guard.clone(),
            summary,
            senders,
            calls: Some(calls),
            mixes_rows: config.order.mixes,
            batch_size: config.order.batch_size,
            sink: SinkSetup { config: config.sink.clone(), name: config.name.clone(), is_resumed },
            ended: false,
        })));
        tokio::select! {
            _ = futures::future::join_all(stopped) => {}
            () = monitor.watch() => {}
        }
        monitor.report();
        // The consumer takes no more, and these batches hold memory and the device.
        (links.discard)();
    });
    drop(system);
    drop(request_guards);
    let abandoned = progress.abandon_pending(&stopped());
    progress.clear();
    if !abandoned.is_empty() && (progress.is_drained().is_some() || config.source.is_push()) {
        let count = abandoned.len();
        let first = abandoned[..count.min(MAX_KEYS_LOGGED)].join(", ");
        let first = crate::base::text::printable(&first);
        tracing::warn!(
            "{count} sample(s) were abandoned: {first}{}",
            if count > MAX_KEYS_LOGGED { ", ..." } else { "" }
        );
    }
    if let Some(dead_letters) = &stages.dead_letters {
        dead_letters.close();
    }
    let outcome = supervisor.current().map_or(Ok(()), |executor| wait_until_idle(&executor));
    progress.feed.finish();
    if let Some(executor) = supervisor.current() {
        executor.close_video_decoders();
    }
    drop((stages, supervisor, dataset_guard));
    let _ = finished.send(outcome.map(|()| Arc::new(abandoned)));
}

/// Waits until no thread and no job is at work for the executor, for up to [`IDLE_TIMEOUT`].
fn wait_until_idle(executor: &Executor) -> Result<()> {
    let start = Instant::now();
    while !executor.is_idle() && start.elapsed() < IDLE_TIMEOUT {
        std::thread::sleep(Duration::from_micros(200).max(start.elapsed() / 8));
    }
    match (executor.is_idle(), executor.shared.workers.is_idle()) {
        (true, _) => Ok(()),
        (false, true) => {
            Err(error!(Device, "the device did not finish the pipeline's jobs within {IDLE_TIMEOUT:?}"))
        }
        (false, false) => Err(error!(Internal, "an image was still being decoded after {IDLE_TIMEOUT:?}")),
    }
}
