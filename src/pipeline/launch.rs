//! The pipeline's own thread: it sets the pipeline up, runs the actors, and cleans up after them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::channel::oneshot;

use super::handle::DatasetGuard;
use super::monitor::Monitor;
use super::{Handle, Pipeline, Summary};
use crate::base::error::{Result, error, panic_text};
use crate::control::{DeviceSupervisor, Setup, StageLinks, TicketIntake};
use crate::device::DeviceInfo;
use crate::exec::Executor;
use crate::source::live::{Senders, stopped};
use crate::spec::Config;
use crate::stages::{self, ConsumerState, StageShared};

/// How long a shutdown waits for images that are being decoded and jobs that are with the driver.
const WIND_DOWN: Duration = Duration::from_secs(30);

/// The log names this many abandoned samples.
const NAMED: usize = 20;

/// Gives the device that a pipeline is to run on, or `None` for the CPU path.
pub trait FindDevice: FnOnce(&Config) -> Result<Option<DeviceInfo>> + Send + 'static {}

impl<F: FnOnce(&Config) -> Result<Option<DeviceInfo>> + Send + 'static> FindDevice for F {}

/// A pipeline whose actors are yet to start.
struct Prepared {
    summary: Summary,
    stages: Arc<StageShared>,
    supervisor: Arc<DeviceSupervisor>,
    intake: TicketIntake,
    system: actix::SystemRunner,
}

/// `find_device` runs on the new thread, since it may load drivers.
pub async fn launch(config: Config, find_device: impl FindDevice) -> Result<Pipeline> {
    let (started, pipeline) = oneshot::channel();
    // A caller who gives up waiting for the start ends the listing too.
    let requests = config.source.request_guards();
    // Spans and logs go where the caller's do.
    let (dispatch, parent) = (tracing::dispatcher::get_default(Clone::clone), tracing::Span::current());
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
    for guard in requests {
        guard.disarm();
    }
    Ok(pipeline)
}

fn set_up(config: Config, find_device: impl FindDevice) -> Result<Prepared> {
    let device = find_device(&config)?;
    let setup = Setup::new(config, device)?;
    let mut summary = Summary::new(&setup);
    for note in &summary.notes {
        tracing::info!("{note}");
    }
    let stages = Arc::new(StageShared::new(&setup)?);
    let supervisor = Arc::new(DeviceSupervisor::start(setup)?);
    if supervisor.current().is_none_or(|executor| executor.device().is_none()) {
        summary.leave_device();
    }
    // Timers but no I/O driver, so the runtime holds no descriptors.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    let runtime = runtime.map_err(|cause| error!(Internal, "cannot start the actors' runtime: {cause}"))?;
    // Last, since a live source takes samples from here on.
    let progress = &supervisor.progress;
    let intake =
        TicketIntake::new(progress.clone(), supervisor.shared.prefetch).inspect_err(|_| progress.stop())?;
    Ok(Prepared { summary, stages, supervisor, intake, system: actix::System::with_tokio_rt(|| runtime) })
}

fn run(config: Config, find_device: impl FindDevice, started: oneshot::Sender<Result<Pipeline>>) {
    let outcome = catch_unwind(AssertUnwindSafe(|| set_up(config, find_device))).unwrap_or_else(|panic| {
        Err(error!(Internal, "starting the pipeline panicked: {}", panic_text(&*panic)))
    });
    let Prepared { summary, stages, supervisor, intake, system } = match outcome {
        Ok(parts) => parts,
        Err(error) => return drop(started.send(Err(error))),
    };
    let (finished, ended) = oneshot::channel();
    let (config, progress) = (&supervisor.shared.config, &supervisor.progress);
    let dataset_guard = Arc::new(DatasetGuard(progress.feed.clone()));
    let requests = config.source.request_guards();
    system.block_on(async {
        let consumer = Arc::new(ConsumerState::new(supervisor.shared.prefetch));
        let handle = Handle::new(&supervisor, &dataset_guard, consumer.clone(), ended);
        let (actors, batches) = stages::spawn(&stages, &supervisor, intake, consumer);
        let (mailboxes, stopped): (Vec<_>, Vec<_>) =
            actors.into_iter().map(|actor| (actor.mailbox, actor.stopped)).unzip();
        let links =
            progress.links.get_or_init(|| StageLinks { mailboxes, discard: Box::new(batches.drainer()) });
        let senders = progress.feed.inbox().filter(|_| config.source.is_push());
        let senders = senders.map(|inbox| Senders::new(inbox.clone(), &config.limits));
        let mut monitor = Monitor::new(handle.clone(), &supervisor.shared.counters, &config.name);
        // If the caller has gone, this drops the pipeline, which stops the actors.
        drop(started.send(Ok(Pipeline {
            batches,
            handle,
            dataset_guard: dataset_guard.clone(),
            summary,
            senders,
            ended: false,
        })));
        tokio::select! {
            _ = futures::future::join_all(stopped) => {}
            () = monitor.watch() => {}
        }
        monitor.look();
        // The consumer takes no more, and these batches hold memory and the device.
        (links.discard)();
    });
    drop(system);
    drop(requests);
    let abandoned = progress.refuse(&stopped());
    progress.clear();
    if !abandoned.is_empty() && (progress.is_drained().is_some() || config.source.is_push()) {
        let (count, first) = (abandoned.len(), abandoned[..abandoned.len().min(NAMED)].join(", "));
        let first = crate::base::text::printable(&first);
        tracing::warn!(
            "{count} sample(s) were abandoned: {first}{}",
            if count > NAMED { ", ..." } else { "" }
        );
    }
    stages.dead_letters.close();
    let outcome = supervisor.current().map_or(Ok(()), |executor| wind_down(&executor));
    progress.feed.finish();
    drop((stages, supervisor, dataset_guard));
    let _ = finished.send(outcome.map(|()| Arc::new(abandoned)));
}

fn wind_down(executor: &Executor) -> Result<()> {
    let start = Instant::now();
    while !executor.is_idle() && start.elapsed() < WIND_DOWN {
        std::thread::sleep(Duration::from_micros(200).max(start.elapsed() / 8));
    }
    match (executor.is_idle(), executor.shared.workers.is_idle()) {
        (true, _) => Ok(()),
        (false, true) => {
            Err(error!(Device, "the device did not finish the pipeline's jobs within {WIND_DOWN:?}"))
        }
        (false, false) => Err(error!(Internal, "an image was still being decoded after {WIND_DOWN:?}")),
    }
}
