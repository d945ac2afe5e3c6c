//! The hidden file that says whose batches an output folder holds.

use std::io;

use crate::Checkpoint;
use serde::{Deserialize, Serialize};

use super::{Failure, Folder, Outcome};
use crate::base::files;

const NAME: &str = ".feedmill.json";

#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    /// `None` in a folder that had no manifest.
    pub owner: Option<Owner>,
    /// The folders that live runs have watched. A folder's place in this list names the file with its state.
    #[serde(default)]
    pub watched: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    /// Any number of live runs, whose batches cannot be made again.
    Live,
    Finite(Box<FiniteOwner>),
}

#[derive(Serialize, Deserialize)]
pub struct FiniteOwner {
    /// The kind of source and its path.
    pub source: String,
    /// Where the run began. It names the pipeline, the data set and the shard.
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
    pub fn load(folder: &Folder) -> Outcome<Self> {
        let path = folder.path.join(NAME);
        let manifest = match std::fs::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(io::Error::from),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(cause) => Err(cause),
        };
        manifest.map_err(|cause| {
            let help = "choose another --out, or remove that file if the folder's batches may be replaced";
            Failure::call(format_args!(
                "cannot read the manifest {}: {cause}\n  help: {help}",
                path.display()
            ))
        })
    }

    /// Replaces the file whole or not at all, and waits until it is on disk.
    pub fn save(&self, folder: &Folder) -> Outcome {
        let path = folder.path.join(NAME);
        let save = || files::replace(&path, &serde_json::to_vec(self)?);
        save().map_err(|cause| Failure::write(&path, cause))
    }
}
