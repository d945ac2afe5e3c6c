//! The pipeline's own thread: it sets the pipeline up, runs the actors, and cleans up after them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::channel::oneshot;

use super::{Handle, Pipeline, Summary};
use crate::error::{Result, error, panic_text};
use crate::spec::Config;
use crate::stages::{self, Consumer, Engine, Setup};

/// How long a shutdown waits for images that are being decoded and jobs that are with the driver.
const WIND_DOWN: Duration = Duration::from_secs(30);

pub async fn launch(config: Config) -> Result<Pipeline> {
    let (started, pipeline) = oneshot::channel();
    // Spans and logs go where the caller's do.
    let (dispatch, parent) = (tracing::dispatcher::get_default(Clone::clone), tracing::Span::current());
    let run = move || {
        let _dispatch = (!dispatch.is::<tracing::subscriber::NoSubscriber>())
            .then(|| tracing::dispatcher::set_default(&dispatch));
        let _span = tracing::debug_span!(parent: &parent, "pipeline").entered();
        run(config, started);
    };
    let spawned = std::thread::Builder::new().name("feedmill".into()).spawn(run);
    spawned.map_err(|cause| error!(Internal, "cannot start the pipeline's thread: {cause}"))?;
    pipeline.await.unwrap_or_else(|_| Err(error!(Internal, "the pipeline's thread ended unexpectedly")))
}

fn set_up(config: Config) -> Result<(Summary, Arc<Engine>, actix::SystemRunner)> {
    let setup = Setup::new(config)?;
    let (summary, engine) = (Summary::new(&setup), Arc::new(Engine::new(setup)?));
    // Timers but no I/O driver, so the runtime holds no descriptors.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    let runtime = runtime.map_err(|cause| error!(Internal, "cannot start the actors' runtime: {cause}"))?;
    Ok((summary, engine, actix::System::with_tokio_rt(|| runtime)))
}

fn run(config: Config, started: oneshot::Sender<Result<Pipeline>>) {
    let outcome = catch_unwind(AssertUnwindSafe(|| set_up(config))).unwrap_or_else(|panic| {
        Err(error!(Internal, "starting the pipeline panicked: {}", panic_text(&*panic)))
    });
    let (summary, engine, system) = match outcome {
        Ok(parts) => parts,
        Err(error) => return drop(started.send(Err(error))),
    };
    let (finished, ended) = oneshot::channel();
    system.block_on(async {
        let consumer = Arc::new(Consumer::new(engine.prefetch));
        let (actors, batches) = stages::spawn(&engine, consumer.clone());
        let (mailboxes, stopped): (Vec<_>, Vec<_>) =
            actors.into_iter().map(|actor| (actor.mailbox, actor.stopped)).unzip();
        let handle = Handle::new(&engine, consumer, mailboxes, ended);
        let device = engine.gpu.as_ref().map(|gpu| Arc::new(gpu.client.device().downgrade()) as _);
        let (schedule, drain) = (engine.schedule.clone(), batches.drainer());
        // If the caller has gone, this drops the pipeline, which stops the actors.
        drop(started.send(Ok(Pipeline {
            batches,
            handle,
            summary,
            schedule,
            timeline: engine.timeline.clone(),
            device,
            generation: 0,
            first_epoch: 0,
            taken: 0,
            ended: false,
        })));
        futures::future::join_all(stopped).await;
        // The consumer takes no more, and these batches hold memory and the device.
        drain();
    });
    drop(system);

    let start = Instant::now();
    while !engine.is_idle() && start.elapsed() < WIND_DOWN {
        std::thread::sleep(Duration::from_micros(200).max(start.elapsed() / 8));
    }
    let outcome = match (engine.is_idle(), engine.workers.is_idle()) {
        (true, _) => Ok(()),
        (false, true) => {
            Err(error!(Device, "the device did not finish the pipeline's jobs within {WIND_DOWN:?}"))
        }
        (false, false) => Err(error!(Internal, "an image was still being decoded after {WIND_DOWN:?}")),
    };
    drop(engine);
    let _ = finished.send(outcome);
}
