//! The folder of live runs. They only add to it, and never use a number twice, even once the files are moved away.

use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use crate::Batch;

use super::manifest::{FolderOwner, Manifest};
use super::{BatchFile, CommandError, CommandResult, LockFile, OutputFolder};

/// The output folder of a live run, which other live runs may share.
pub struct LiveFolder {
    folder: OutputFolder,
    /// Holds the number of the next batch file. Runs that share the folder change it only under this lock.
    count: LockFile,
}

fn read_count(count: &mut LockFile) -> io::Result<u64> {
    let mut text = String::new();
    count.file.rewind()?;
    count.file.read_to_string(&mut text)?;
    if text.is_empty() {
        Ok(0)
    } else {
        text.trim().parse().map_err(|_| io::Error::other("it holds no number"))
    }
}

/// Stores `number` in one small write of a fixed length, so that a crash leaves the old number or the new one.
fn write_count(count: &mut LockFile, number: u64) -> io::Result<()> {
    count.file.rewind()?;
    count.file.write_all(format!("{number:020}\n").as_bytes())?;
    count.file.sync_data()
}

/// The number of the next batch file. A number that a killed run had counted, but not yet given to its file, is free
/// again.
fn next_number(folder: &OutputFolder, count: &mut LockFile) -> io::Result<u64> {
    let number = read_count(count)?;
    match number.checked_sub(1) {
        Some(last) if folder.staged_file(last).exists() => write_count(count, last).map(|()| last),
        _ => Ok(number),
    }
}

impl LiveFolder {
    /// Opens the folder for a live run. A finite run's files are refused, or cleared with `overwrite`.
    pub fn open(path: &Path, overwrite: bool) -> CommandResult<Self> {
        let folder = OutputFolder::lock(path, LockFile::try_lock_shared)?;
        let count = LockFile::open(&path.join(".feedmill.count"));
        let mut count = count.map_err(|cause| CommandError::cannot_write(path, cause))?;
        count.while_locked(|count| {
            let mut manifest = Manifest::load(&folder)?;
            if let Some(FolderOwner::Finite(owner)) = &manifest.owner
                && folder.end()? > 0
            {
                if !overwrite {
                    return Err(CommandError::usage(format_args!(
                        "{} holds the batches of another run, on {}\n  help: choose another --out, or add --overwrite to clear it",
                        path.display(),
                        owner.source
                    )));
                }
                folder.remove_batches_from(0)?;
            }
            if !matches!(manifest.owner, Some(FolderOwner::Live)) {
                manifest.owner = Some(FolderOwner::Live);
                manifest.save(&folder)?;
            }
            next_number(&folder, count).map_err(|cause| CommandError::cannot_write(&count.path, cause))?;
            folder.remove_staged_files()
        })?;
        Ok(Self { folder, count })
    }

    /// Makes the numbering continue after the files that are there. A folder that has kept no count yet also skips the
    /// numbers of the `earlier_batches` that a checkpoint has counted.
    pub fn continue_numbering(&mut self, earlier_batches: u64) -> CommandResult {
        self.count.while_locked(|count| {
            let end = self.folder.end()?;
            let raised = next_number(&self.folder, count)
                .and_then(|next| write_count(count, end.max(if next == 0 { earlier_batches } else { next })));
            raised.map_err(|cause| CommandError::cannot_write(&count.path, cause))
        })
    }

    /// Where bad samples go, unless the pipeline names another place.
    pub fn dead_letter(&self) -> PathBuf {
        self.folder.path.join("rejected")
    }

    /// The path of the checkpoint of a run that watches the folder `watched`.
    pub fn watch_checkpoint(&mut self, watched: &Path) -> CommandResult<PathBuf> {
        let watched = watched.canonicalize().unwrap_or_else(|_| watched.into()).display().to_string();
        let index = self.count.while_locked(|_| {
            let mut manifest = Manifest::load(&self.folder)?;
            if let Some(index) = manifest.watched.iter().position(|known| *known == watched) {
                return Ok(index);
            }
            manifest.watched.push(watched);
            manifest.save(&self.folder)?;
            Ok(manifest.watched.len() - 1)
        })?;
        Ok(self.folder.path.join(format!(".feedmill.watch-{index}")))
    }

    /// Writes a batch file under the next free number, and waits until it is on disk.
    pub fn write(&mut self, batch: &Batch) -> CommandResult {
        let contents = BatchFile::new(batch)?;
        let folder = &self.folder;
        self.count.while_locked(|count| {
            let mut number =
                next_number(folder, count).map_err(|cause| CommandError::cannot_write(&count.path, cause))?;
            while folder.file(number).exists() {
                number += 1;
            }
            let mut write = || {
                let staged = folder.stage(number, &contents)?;
                // Counted before it appears, since it may be moved away at once.
                write_count(count, number + 1)?;
                staged.persist_noclobber(folder.file(number))?;
                folder.sync()
            };
            write().map_err(|cause| CommandError::cannot_write(&folder.file(number), cause))
        })
    }
}
