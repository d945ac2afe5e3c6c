//! The folder of live runs, which only add to it.

use super::OutputFolder;
use super::manifest::{FolderOwner, Manifest};
use crate::base::error::{Result, error};
use crate::spec::{FileKind, FolderConfig};
use crate::store::{IfTaken, LockFile, OutputStore};

/// Live runs change the manifest and the number of the next batch file only under this file's lock.
const COUNT_FILE: &str = ".feedmill.count";

/// The output folder of a live run, which other live runs may share.
pub struct LiveFolder(OutputFolder);

/// Where a run that watches a folder keeps its checkpoint.
#[cfg(feature = "cli")]
pub enum WatchState {
    File(std::path::PathBuf),
    /// A file of this name on S3.
    Object(OutputStore, String),
}

impl LiveFolder {
    /// Opens the folder for a live run. A finite run's files are refused, or cleared with `overwrite`.
    pub fn open(config: &FolderConfig, overwrite: bool) -> Result<Self> {
        let live = Self(OutputFolder::lock(config, LockFile::try_lock_shared)?);
        let folder = &live.0;
        live.with_manifest(|manifest| {
            if let Some(FolderOwner::Finite(owner)) = &manifest.owner
                && !folder.files_of(owner.kind())?.is_empty()
            {
                if !overwrite && !config.overwrite {
                    return Err(error!(
                        Spec,
                        "{} holds the batches of another run, on {}", config.place, owner.source
                    )
                    .with_help(format_args!(
                        "choose another {}, or {}",
                        folder.path_key(),
                        OutputFolder::way_to_clear(owner)
                    )));
                }
                folder.clear(owner)?;
            }
            let has_live_sink = manifest.has_live_sink || config.kind != FileKind::Batches;
            if !matches!(manifest.owner, Some(FolderOwner::Live)) || manifest.has_live_sink != has_live_sink {
                manifest.owner = Some(FolderOwner::Live);
                manifest.has_live_sink = has_live_sink;
                manifest.save(folder, IfTaken::Replace)?;
            }
            Ok(())
        })?;
        Ok(live)
    }

    /// Calls `work` with the manifest. In a local folder, no other run changes that meanwhile.
    fn with_manifest<T>(&self, work: impl FnOnce(&mut Manifest) -> Result<T>) -> Result<T> {
        let work = || work(&mut Manifest::load(&self.0)?);
        if self.0.config.place.is_local() { self.count_file()?.while_locked(|_| work()) } else { work() }
    }

    /// The file that holds the number of the next batch file.
    pub fn count_file(&self) -> Result<LockFile> {
        self.0.lock_file(COUNT_FILE)
    }

    pub fn config(&self) -> &FolderConfig {
        &self.0.config
    }

    pub fn store(&self) -> &OutputStore {
        &self.0.store
    }

    /// One more than the highest number of a batch file, or 0 if there is none.
    pub fn batch_files_end(&self) -> Result<u64> {
        self.0.batch_files_end()
    }

    /// The place for the checkpoint of a run that watches the folder `watched`.
    #[cfg(feature = "cli")]
    pub fn watch_state(&self, watched: &std::path::Path) -> Result<WatchState> {
        let place = &self.0.config.place;
        if !place.is_local() {
            return Ok(WatchState::Object(self.0.store.clone(), WatchState::file_name(watched)));
        }
        let watched = WatchState::canonical(watched);
        let index = self.with_manifest(|manifest| {
            if let Some(index) = manifest.watched.iter().position(|known| *known == watched) {
                return Ok(index);
            }
            manifest.watched.push(watched);
            manifest.save(&self.0, IfTaken::Replace)?;
            Ok(manifest.watched.len() - 1)
        })?;
        Ok(WatchState::File(place.path.join(format!(".feedmill.watch-{index}"))))
    }
}

#[cfg(feature = "cli")]
impl WatchState {
    fn canonical(watched: &std::path::Path) -> String {
        watched.canonicalize().unwrap_or_else(|_| watched.into()).display().to_string()
    }

    /// The checkpoint's name in a place that has no manifest to number the watched folders.
    pub fn file_name(watched: &std::path::Path) -> String {
        format!(".feedmill.watch-{}", crate::sink::names::short_hash(Self::canonical(watched).as_bytes()))
    }
}
