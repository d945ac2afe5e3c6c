//! Opens the sink that a description names.

use super::batch_files::{FiniteBatchFiles, LiveBatchFiles};
use super::folder::{FiniteFolder, FiniteRun, LiveFolder};
use super::images::ImageFiles;
use super::safetensors::TensorShard;
use super::shards::{ShardNames, Shards};
use super::tar::TarShard;
use super::{BatchSink, SinkWriter};
use crate::base::error::Result;
use crate::pipeline::{Handle, Pipeline, SinkSetup, Summary};
use crate::spec::{FileKind, FolderConfig, SinkConfig, SinkTarget};
use crate::store::OutputStore;

/// What a sink needs to know of its pipeline, on any thread.
pub struct RunInfo {
    pub handle: Handle,
    pub summary: Summary,
    pub setup: SinkSetup,
}

impl RunInfo {
    pub fn of(pipeline: &Pipeline) -> Self {
        Self { handle: pipeline.handle(), summary: pipeline.summary().clone(), setup: pipeline.sink.clone() }
    }

    fn config(&self) -> &SinkConfig {
        self.setup.config.as_ref().expect("the caller has checked that there is a sink")
    }
}

/// What the command line says of a finite run.
#[derive(Clone, Copy, Default)]
pub struct FiniteOptions {
    pub max_batches: Option<u64>,
    pub overwrite: bool,
    /// Whether the run may take over from another shard.
    pub reshard: bool,
}

/// Opens a running pipeline's sink. May block.
pub fn open(run: &RunInfo) -> Result<SinkWriter> {
    if run.summary.is_live {
        LiveSink::open(run.config(), false)?.into_writer(run)
    } else {
        Ok(open_finite(run, FiniteOptions::default())?.0)
    }
}

/// Opens the sink of a pipeline that is not live. Also gives whether the batches before its checkpoint had a good
/// sample. May block.
pub fn open_finite(run: &RunInfo, options: FiniteOptions) -> Result<(SinkWriter, bool)> {
    let start = run.handle.checkpoint()?;
    let (sink, had_rows): (Box<dyn BatchSink>, _) = match &run.config().target {
        SinkTarget::Folder(config) => {
            check_tensors(config, &run.summary)?;
            let folder = FiniteFolder::open(config, &FiniteRun::new(run, start, options))?;
            let had_rows = folder.has_rows();
            let store = folder.store().clone();
            let sink: Box<dyn BatchSink> = match config.kind {
                FileKind::Batches => Box::new(FiniteBatchFiles::new(folder)?),
                FileKind::Images => Box::new(ImageFiles::new(store, config, folder)?),
                _ => shards(store, config, ShardNames::Numbered(folder)),
            };
            (sink, had_rows)
        }
        #[cfg(feature = "nats")]
        SinkTarget::Nats(connection, subject) => {
            let sink = super::nats::NatsSink::connect(connection, subject, run.config().max_message_bytes)?;
            (Box::new(sink), start.batches() > 0)
        }
    };
    Ok((SinkWriter::start(sink, run, run.config().retry_for)?, had_rows))
}

fn shards(store: OutputStore, config: &FolderConfig, names: ShardNames) -> Box<dyn BatchSink> {
    match config.kind {
        FileKind::Tar => Box::new(Shards::<TarShard>::new(store, config, names)),
        _ => Box::new(Shards::<TensorShard>::new(store, config, names)),
    }
}

/// Refuses tensors that the sink's files cannot hold.
fn check_tensors(config: &FolderConfig, summary: &Summary) -> Result<()> {
    if config.kind == FileKind::Tar { TarShard::check(summary) } else { Ok(()) }
}

/// The sink of a live run. It is opened before the pipeline, so that a refusal comes before any sample is taken.
pub enum LiveSink {
    Folder(Box<LiveFolder>),
    #[cfg(feature = "nats")]
    Nats(Box<super::nats::NatsSink>),
}

impl LiveSink {
    /// With `overwrite`, a finite run's files are cleared. May block.
    pub fn open(config: &SinkConfig, overwrite: bool) -> Result<Self> {
        match &config.target {
            SinkTarget::Folder(folder) => LiveFolder::open(folder, overwrite).map(Box::new).map(Self::Folder),
            #[cfg(feature = "nats")]
            SinkTarget::Nats(connection, subject) => {
                super::nats::NatsSink::connect(connection, subject, config.max_message_bytes)
                    .map(Box::new)
                    .map(Self::Nats)
            }
        }
    }

    pub fn into_writer(self, run: &RunInfo) -> Result<SinkWriter> {
        let sink: Box<dyn BatchSink> = match self {
            Self::Folder(folder) => {
                let folder = *folder;
                let config = folder.config().clone();
                let store = folder.store().clone();
                check_tensors(&config, &run.summary)?;
                match config.kind {
                    FileKind::Batches => {
                        Box::new(LiveBatchFiles::new(folder, run.handle.checkpoint()?.batches())?)
                    }
                    FileKind::Images => Box::new(ImageFiles::new(store, &config, folder)?),
                    _ => shards(store, &config, ShardNames::Unique { _claim: folder }),
                }
            }
            #[cfg(feature = "nats")]
            Self::Nats(sink) => {
                sink.refuse_loop(run.handle.spec())?;
                sink
            }
        };
        SinkWriter::start(sink, run, run.config().retry_for)
    }
}
