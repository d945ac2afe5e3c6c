//! Runs a pipeline with a live source until a signal ends it, and replaces the pipeline when SIGHUP asks for that.

use std::path::Path;
use std::time::Instant;

use futures::FutureExt;
use metrics::counter;

#[cfg(feature = "video")]
use super::cameras::CameraReload;
use super::checkpoint_file::{self, CheckpointFile, IfBusy};
use super::consumer::{BatchCount, Consumer, Pause};
use super::{Args, metrics_server};
use crate::cli::report::RunReport;
use crate::cli::{CommandError, CommandResult, drive, signals, terminal};
use crate::runtime::blocking::in_background;
use crate::sink::{LiveSink, RunInfo, WatchState};
use crate::spec::Config;
use crate::store::OutputStore;
use crate::{Checkpoint, Spec, Statistics};

/// A description whose sink is open, and whose pipeline has not started.
struct PreparedRun {
    spec: Spec,
    config: Config,
    sink: Option<LiveSink>,
    /// Whether it follows another pipeline of this run, which may have had other operators.
    is_reload: bool,
}

impl PreparedRun {
    fn new(args: &Args, spec: Spec, is_reload: bool) -> CommandResult<Self> {
        let config = Config::new(&spec)?;
        let overwrite = args.overwrite && !is_reload;
        let open = |sink| drive::interruptibly(move || LiveSink::open(&sink, overwrite));
        let sink = config.sink.clone().map(open).transpose()?;
        Ok(Self { spec, config, sink, is_reload })
    }

    /// Reads the pipeline file again. The checks that do not need the running pipeline to stop go on in the background.
    fn reread(args: &Args) -> CommandResult<impl Future<Output = crate::Result<Self>> + use<>> {
        let (spec, config) = args.description()?;
        if !config.source.is_live() {
            return Err(CommandError::usage("its source is not live\n  help: start another run for it"));
        }
        let prepare = move || {
            spec.check()?;
            // Otherwise the next bad sample would end the run.
            if let Some(letters) = config.dead_letter.as_ref().filter(|letters| letters.place.is_local()) {
                OutputStore::open(&letters.place)?.spool()?;
            }
            let sink = config.sink.as_ref().map(|sink| LiveSink::open(sink, false)).transpose()?;
            Ok(Self { spec, config, sink, is_reload: true })
        };
        Ok(in_background("feedmill-start", prepare).map(Result::flatten))
    }

    /// The run's checkpoint file, and the checkpoint in it.
    fn open_checkpoint(&self, args: &Args) -> CommandResult<(Option<CheckpointFile>, Option<Checkpoint>)> {
        let watched = self.config.source.watched_folder();
        match (&args.checkpoint, &self.sink, watched) {
            (Some(path), None, _) => Ok((None, checkpoint_file::load(path)?)),
            (Some(path), Some(_), watched) => {
                let if_busy = if watched.is_some() { IfBusy::Wait } else { IfBusy::Share };
                Ok((Some(CheckpointFile::lock(path, if_busy)?), checkpoint_file::load(path)?))
            }
            (None, Some(sink), Some(watched)) => {
                let (file, checkpoint) =
                    CheckpointFile::of_watched_folder(self.watch_state(sink, &watched)?)?;
                Ok((Some(file), checkpoint.map(Checkpoint::for_any_pipeline)))
            }
            (None, ..) => Ok((None, None)),
        }
    }

    /// Where the state of a watched folder is kept: in the sink's folder, or else beside the dead letters.
    fn watch_state(&self, sink: &LiveSink, watched: &Path) -> CommandResult<WatchState> {
        match sink {
            LiveSink::Folder(folder) => Ok(folder.watch_state(watched)?),
            #[cfg(feature = "nats")]
            LiveSink::Nats(_) => {
                let folder = &self.config.dead_letter.as_ref().expect("a `nats` sink needs one").place.path;
                crate::base::files::create_folder(folder)
                    .map_err(|cause| CommandError::cannot_write(folder, cause))?;
                Ok(WatchState::File(folder.join(WatchState::file_name(watched))))
            }
        }
    }

    fn start(self, args: &Args) -> CommandResult<Consumer> {
        let (checkpoint_file, checkpoint) = self.open_checkpoint(args)?;
        let spec = match checkpoint {
            Some(checkpoint) if self.is_reload => self.spec.resume(checkpoint.for_any_pipeline()),
            Some(checkpoint) => self.spec.resume(checkpoint),
            None => self.spec,
        };
        let mut consumer = Consumer::new(drive::start(spec)?, checkpoint_file);
        let begin = || {
            consumer.writer =
                self.sink.map(|sink| sink.into_writer(&RunInfo::of(&consumer.pipeline))).transpose()?;
            consumer.save_checkpoint()
        };
        if let Err(failure) = begin() {
            return consumer.shut_down(Err(failure));
        }
        metrics_server::set_pipeline(consumer.pipeline.handle());
        Ok(consumer)
    }
}

/// What outlasts the pipelines of a run.
struct LiveRun<'a> {
    args: &'a Args,
    /// The description of the pipeline that is running.
    spec: Spec,
    /// Whether that pipeline's source is a `stream`.
    has_cameras: bool,
    count: BatchCount,
    /// The statistics of the last pipeline that has ended, with the counts of those before it.
    ended: Option<Statistics>,
}

pub fn run(args: &Args, spec: Spec) -> CommandResult {
    drive::drain_on_signal(args.drain);
    let prepared = PreparedRun::new(args, spec.clone(), false)?;
    if prepared.sink.is_none() {
        tracing::warn!(
            "without a sink or --out nothing is acknowledged or checkpointed, and all samples will come again"
        );
    }
    let has_cameras = prepared.config.source.cameras().is_some();
    let mut consumer = Some(prepared.start(args)?);
    let count = BatchCount { bar: terminal::progress(args.max_batches, "batches"), left: args.max_batches };
    let mut run = LiveRun { args, spec, has_cameras, count, ended: None };
    while let Some(mut current) = consumer.take() {
        match run.take_batches_until_reload(&mut current) {
            Ok(Some(prepared)) => consumer = run.reload(current, prepared)?,
            outcome => {
                let result = outcome.and_then(|_| current.commit());
                run.end(current, result)?
            }
        }
    }
    drop(run.count);
    RunReport::new(run.ended.expect("a pipeline has ended"), None).print(args.json)
}

fn log_refusal(failure: &CommandError) {
    counter!("feedmill_reloads_total", "outcome" => "refused").increment(1);
    tracing::error!("the pipeline file is not reloaded, and the run goes on as before: {}", failure.message);
}

impl LiveRun<'_> {
    /// Takes batches until the run is over, or until SIGHUP has brought a file that passes its checks.
    fn take_batches_until_reload(&mut self, consumer: &mut Consumer) -> CommandResult<Option<PreparedRun>> {
        let mut checks = None;
        let mut prepared = None;
        let is_prepared = || {
            // A later file takes the place of one whose checks are still waiting for a server.
            if signals::take_reload() {
                checks = PreparedRun::reread(self.args).inspect_err(log_refusal).ok().map(Box::pin);
            }
            if let Some(outcome) = checks.as_mut().and_then(FutureExt::now_or_never) {
                checks = None;
                prepared = outcome.map_err(CommandError::from).inspect_err(log_refusal).ok();
            }
            prepared.is_some() && !drive::interrupted()
        };
        let pause = consumer.take_batches(&mut self.count, is_prepared)?;
        Ok(prepared.filter(|_| pause == Pause::Asked))
    }

    /// Shuts a pipeline down, and gives the `result` of the work with it unless that fails.
    fn end(&mut self, consumer: Consumer, result: CommandResult) -> CommandResult {
        let mut statistics = consumer.pipeline.statistics();
        if let Some(earlier) = &self.ended {
            statistics.add_counts_of(earlier);
        }
        self.ended = Some(statistics);
        consumer.shut_down(result)
    }

    /// Stores what a pipeline has taken from its source, and shuts it down. A sink that is down gets as long as a drain.
    fn drain(&mut self, mut consumer: Consumer) -> CommandResult {
        let handle = consumer.pipeline.handle();
        drop(handle.drain(self.args.drain));
        let start = Instant::now();
        let gives_up = || start.elapsed() >= self.args.drain && handle.statistics().sink.is_down;
        let result =
            consumer.take_batches(&mut self.count, gives_up).and_then(|_| consumer.commit_unless(gives_up));
        self.end(consumer, result)
    }

    /// Starts a pipeline beside an `old` one that has cameras. Gives `None` if changing the old one's cameras was enough.
    #[cfg_attr(not(feature = "video"), expect(unused_variables))]
    fn start_beside(&self, old: &Consumer, prepared: PreparedRun) -> CommandResult<Option<Consumer>> {
        #[cfg(feature = "video")]
        if let Some(described) = prepared.config.source.cameras() {
            let cameras = CameraReload::new(old.pipeline.handle().camera_producer()?, described)?;
            if cameras.apply_in_place(&self.spec, &prepared.spec) {
                return Ok(None);
            }
            let new = PreparedRun { spec: cameras.described(prepared.spec), ..prepared }.start(self.args)?;
            if let Ok(producer) = new.pipeline.handle().camera_producer() {
                cameras.hand_over(&producer);
            }
            return Ok(Some(new));
        }
        prepared.start(self.args).map(Some)
    }

    /// Replaces the `old` pipeline, or goes on as before if the new one cannot start. Gives `None` if the run has ended
    /// meanwhile.
    fn reload(&mut self, old: Consumer, prepared: PreparedRun) -> CommandResult<Option<Consumer>> {
        let spec = prepared.spec.clone();
        let has_cameras = prepared.config.source.cameras().is_some();
        // A camera does not wait, so the new pipeline has it before the old one lets go.
        let new = if self.has_cameras {
            match self.start_beside(&old, prepared) {
                Ok(Some(new)) => self.drain(old).map(|()| new)?,
                Ok(None) => old,
                Err(failure) => {
                    log_refusal(&failure);
                    return Ok(Some(old));
                }
            }
        } else {
            self.drain(old)?;
            if drive::interrupted() || self.count.left == Some(0) {
                return Ok(None);
            }
            match prepared.start(self.args) {
                Ok(new) => new,
                Err(_) if drive::interrupted() => return Ok(None),
                Err(failure) => {
                    log_refusal(&failure);
                    return PreparedRun::new(self.args, self.spec.clone(), true)?.start(self.args).map(Some);
                }
            }
        };
        self.spec = spec;
        self.has_cameras = has_cameras;
        counter!("feedmill_reloads_total", "outcome" => "done").increment(1);
        tracing::info!("the pipeline file is reloaded");
        Ok(Some(new))
    }
}
