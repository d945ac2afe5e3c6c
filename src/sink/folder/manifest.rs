//! The hidden file that says whose batches an output folder holds.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::OutputFolder;
use crate::base::error::{Result, error};
use crate::base::format::Keyword;
use crate::data::checkpoint::Checkpoint;
use crate::spec::FileKind;
use crate::store::IfTaken;

pub const FILE_NAME: &str = ".feedmill.json";

/// The contents of an output folder's `.feedmill.json`.
#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    /// `None` in a folder that had no manifest.
    pub owner: Option<FolderOwner>,
    /// The folders that live runs have watched. A folder's index in this list names its checkpoint file.
    #[serde(default)]
    pub watched: Vec<String>,
    /// Whether a live run has had a `[sink]` here, whose files have no numbers.
    #[serde(default)]
    pub has_live_sink: bool,
}

/// The run or runs whose batches an output folder holds.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FolderOwner {
    /// Any number of live runs, whose batches cannot be made again.
    Live,
    Finite(Box<FiniteOwner>),
}

/// What tells one finite run from another.
#[derive(Serialize, Deserialize)]
pub struct FiniteOwner {
    /// The kind of source and its path.
    pub source: String,
    /// The checkpoint at which the run began, which names the pipeline, the data set and the shard.
    pub start: Checkpoint,
    pub batch_size: u64,
    pub last_batch: String,
    /// `None` for a run without end.
    pub epochs: Option<u64>,
    /// Whether the folder had files of this kind before it had a manifest. Nobody knows whose those are.
    pub is_adopted: bool,
    /// Whether any sample has been good so far, over all resumes.
    pub has_rows: bool,
    /// The kind of sink. Empty for batch files.
    #[serde(default)]
    pub sink: String,
    /// The number of each shard's first batch.
    #[serde(default)]
    pub shard_starts: Vec<u64>,
}

impl FiniteOwner {
    pub fn kind(&self) -> FileKind {
        FileKind::ALL.iter().copied().find(|kind| kind.word() == self.sink).unwrap_or(FileKind::Batches)
    }
}

impl Manifest {
    /// Reads the folder's manifest, or gives an empty one if there is none.
    pub fn load(folder: &OutputFolder) -> Result<Self> {
        let Some(bytes) = folder.store.get(FILE_NAME)? else { return Ok(Self::default()) };
        serde_json::from_slice(&bytes).map_err(|cause| {
            let key = folder.path_key();
            error!(Spec, "cannot read the manifest {}: {cause}", folder.config.place.subfolder(FILE_NAME))
                .with_help(format_args!(
                    "choose another {key}, or remove that file if the folder's batches may be replaced"
                ))
        })
    }

    /// Stores the file whole or not at all, and waits until it is durable. Gives false if another was kept.
    pub fn save(&self, folder: &OutputFolder, if_taken: IfTaken) -> Result<bool> {
        let text =
            serde_json::to_vec(self).map_err(|cause| error!(Internal, "cannot write a manifest: {cause}"))?;
        folder.store.put(FILE_NAME, &Bytes::from(text).into(), if_taken)
    }
}
