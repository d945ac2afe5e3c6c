//! Whose an output folder is. A finite run has it alone, and live runs share it.

mod finite;
mod live;
mod manifest;

pub use finite::{FiniteFolder, FiniteRun};
pub use live::LiveFolder;
#[cfg(feature = "cli")]
pub use live::WatchState;

use crate::base::error::{Result, error};
use crate::spec::{FileKind, FolderConfig};
use crate::store::{LockFile, OutputStore, cannot_write};

/// What the name of a batch file or a shard has before and after its number.
fn name_parts(kind: FileKind) -> (&'static str, &'static str) {
    match kind {
        FileKind::Batches => ("batch-", ".safetensors"),
        FileKind::Tar => ("shard-", ".tar"),
        _ => ("shard-", ".safetensors"),
    }
}

/// The name of a batch file or a shard. `id` is its number, or what else tells it from the others.
pub(super) fn file_name(kind: FileKind, id: impl std::fmt::Display) -> String {
    let (prefix, suffix) = name_parts(kind);
    format!("{prefix}{id:06}{suffix}")
}

/// The number in the name of a batch file or a shard, or `None` for any other file.
fn file_number(kind: FileKind, name: &str) -> Option<u64> {
    let (prefix, suffix) = name_parts(kind);
    name.strip_prefix(prefix)?.strip_suffix(suffix)?.parse().ok()
}

/// An open output folder, for a finite run and a live one alike.
struct OutputFolder {
    config: FolderConfig,
    store: OutputStore,
    /// A finite run holds this lock alone, and live runs share it. S3 has no locks.
    _lock: Option<LockFile>,
}

impl OutputFolder {
    /// Locks the folder with `try_lock`, and first creates it if it is missing.
    fn lock(config: &FolderConfig, try_lock: fn(&mut LockFile) -> bool) -> Result<Self> {
        let store = OutputStore::open(&config.place)?;
        store.wait_until_reachable(manifest::FILE_NAME)?;
        let mut folder = Self { config: config.clone(), store, _lock: None };
        if config.place.is_local() {
            let mut lock = folder.lock_file(".feedmill.lock")?;
            if !try_lock(&mut lock) {
                return Err(error!(Spec, "another run is writing to {}", config.place)
                    .with_help(format_args!("give each run and each shard its own {}", folder.path_key())));
            }
            folder._lock = Some(lock);
        }
        Ok(folder)
    }

    /// Opens a file in a local folder, and does not lock it yet.
    fn lock_file(&self, name: &str) -> Result<LockFile> {
        let path = &self.config.place.path;
        LockFile::open(&path.join(name)).map_err(|cause| cannot_write(path, cause))
    }

    /// What names the folder, for advice.
    fn path_key(&self) -> &'static str {
        if self.config.kind == FileKind::Batches { "--out" } else { "`sink.path` or --out" }
    }

    /// The advice for a folder that has the files of the finite run `owner`.
    fn way_to_clear(owner: &manifest::FiniteOwner) -> &'static str {
        if owner.kind() == FileKind::Images {
            "remove its pictures and add --overwrite"
        } else {
            "add --overwrite to clear it"
        }
    }

    /// The files that a finite run with a sink of this `kind` would have written.
    fn files_of(&self, kind: FileKind) -> Result<Vec<String>> {
        let mut names = self.store.files(if kind == FileKind::Images { usize::MAX } else { 0 })?;
        names.retain(|name| match kind {
            FileKind::Images => name.ends_with(".jpg") || name.ends_with(".png"),
            _ => file_number(kind, name).is_some(),
        });
        Ok(names)
    }

    /// One more than the highest number of a batch file, or 0 if there is none.
    fn batch_files_end(&self) -> Result<u64> {
        let names = self.files_of(FileKind::Batches)?;
        Ok(names
            .iter()
            .filter_map(|name| file_number(FileKind::Batches, name)?.checked_add(1))
            .max()
            .unwrap_or(0))
    }

    /// Removes the batch files or shards from the number `first` on.
    fn remove_from(&self, kind: FileKind, first: u64) -> Result<()> {
        let mut names = self.files_of(kind)?;
        names.retain(|name| file_number(kind, name).is_some_and(|number| number >= first));
        self.store.remove(&names)
    }

    /// Removes the files of the finite run that was `owner`.
    fn clear(&self, owner: &manifest::FiniteOwner) -> Result<()> {
        let files = self.files_of(owner.kind())?;
        if owner.kind() == FileKind::Images && !files.is_empty() {
            let place = &self.config.place;
            return Err(error!(
                Spec,
                "{place} is not cleared, since a run's pictures cannot be told from others"
            )
            .with_help(format_args!("remove them yourself, or choose another {}", self.path_key())));
        }
        self.store.remove(&files)
    }
}
