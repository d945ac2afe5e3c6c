//! The hidden file that says whose batches an output folder holds.

use std::io;

use crate::Checkpoint;
use serde::{Deserialize, Serialize};

use super::{CommandError, CommandResult, OutputFolder};
use crate::base::files;

const FILE_NAME: &str = ".feedmill.json";

/// The contents of an output folder's `.feedmill.json`.
#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    /// `None` in a folder that had no manifest.
    pub owner: Option<FolderOwner>,
    /// The folders that live runs have watched. A folder's index in this list names its checkpoint file.
    #[serde(default)]
    pub watched: Vec<String>,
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
    /// Whether the folder had batch files before it had a manifest. Nobody knows whose those are.
    pub is_adopted: bool,
    /// Whether any sample has been good so far, over all resumes.
    pub has_rows: bool,
}

impl Manifest {
    /// Reads the folder's manifest, or gives an empty one if there is none.
    pub fn load(folder: &OutputFolder) -> CommandResult<Self> {
        let path = folder.path.join(FILE_NAME);
        let manifest = match std::fs::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(io::Error::from),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(cause) => Err(cause),
        };
        manifest.map_err(|cause| {
            let help = "choose another --out, or remove that file if the folder's batches may be replaced";
            CommandError::usage(format_args!(
                "cannot read the manifest {}: {cause}\n  help: {help}",
                path.display()
            ))
        })
    }

    /// Replaces the file whole or not at all, and waits until it is on disk.
    pub fn save(&self, folder: &OutputFolder) -> CommandResult {
        let path = folder.path.join(FILE_NAME);
        let save = || files::replace(&path, &serde_json::to_vec(self)?);
        save().map_err(|cause| CommandError::cannot_write(&path, cause))
    }
}
