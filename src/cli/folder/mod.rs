//! The folder of `run --out`. Each batch file appears whole or not at all, and is on disk once it appears.

mod finite;
mod live;
mod manifest;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

pub use finite::{FiniteFolder, FiniteRun};
pub use live::LiveFolder;
use tempfile::TempPath;

use super::batch_file::BatchFile;
use super::lock::LockFile;
use super::{CommandError, CommandResult};

/// The number in a batch file's name, or `None` for any other file.
fn batch_number(name: &std::ffi::OsStr) -> Option<u64> {
    name.to_str()?.strip_prefix("batch-")?.strip_suffix(".safetensors")?.parse().ok()
}

/// The files of an output folder, for a finite run and a live one alike.
struct OutputFolder {
    path: PathBuf,
    /// A finite run holds this lock alone, and live runs share it.
    _lock: LockFile,
}

impl OutputFolder {
    /// Locks the folder with `try_lock`, and first creates it if it is missing.
    fn lock(path: &Path, try_lock: fn(&mut LockFile) -> bool) -> CommandResult<Self> {
        let lock = std::fs::create_dir_all(path).and_then(|()| LockFile::open(&path.join(".feedmill.lock")));
        let mut lock = lock.map_err(|cause| CommandError::cannot_write(path, cause))?;
        if !try_lock(&mut lock) {
            return Err(CommandError::usage(format_args!(
                "another run is writing to {}\n  help: give each run and each shard its own --out",
                path.display()
            )));
        }
        Ok(Self { path: path.into(), _lock: lock })
    }

    /// The path of a batch file.
    fn file(&self, number: u64) -> PathBuf {
        self.path.join(format!("batch-{number:06}.safetensors"))
    }

    /// The hidden path that a batch file has until it is complete.
    fn staged_file(&self, number: u64) -> PathBuf {
        self.path.join(format!(".batch-{number:06}"))
    }

    fn files(&self) -> CommandResult<Vec<std::fs::DirEntry>> {
        let entries = self.path.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut entries = entries.map_err(|cause| CommandError::cannot_write(&self.path, cause))?;
        entries.retain(|entry| entry.file_type().is_ok_and(|kind| !kind.is_dir()));
        Ok(entries)
    }

    /// One more than the highest number of a batch file, or 0 if there is none.
    fn end(&self) -> CommandResult<u64> {
        let ends =
            self.files()?.into_iter().filter_map(|file| batch_number(&file.file_name())?.checked_add(1));
        Ok(ends.max().unwrap_or(0))
    }

    fn remove_where(&self, is_unwanted: impl Fn(&std::ffi::OsStr) -> bool) -> CommandResult {
        for file in self.files()?.iter().filter(|file| is_unwanted(&file.file_name())) {
            std::fs::remove_file(file.path())
                .map_err(|cause| CommandError::cannot_write(&file.path(), cause))?;
        }
        self.sync().map_err(|cause| CommandError::cannot_write(&self.path, cause))
    }

    fn remove_batches_from(&self, first: u64) -> CommandResult {
        self.remove_where(|name| batch_number(name).is_some_and(|number| number >= first))
    }

    /// Removes what killed runs had begun to write.
    fn remove_staged_files(&self) -> CommandResult {
        self.remove_where(|name| name.as_encoded_bytes().starts_with(b".batch-"))
    }

    /// Writes a batch under its hidden name, and waits until it is on disk. Dropping the result removes the file.
    fn stage(&self, number: u64, contents: &BatchFile) -> io::Result<TempPath> {
        let staged = TempPath::try_from_path(self.staged_file(number))?;
        let mut file = BufWriter::new(File::create(&staged)?);
        contents.write(&mut file)?;
        file.flush()?;
        file.get_ref().sync_data()?;
        Ok(staged)
    }

    /// Waits until the names in the folder are on disk.
    fn sync(&self) -> io::Result<()> {
        crate::base::files::sync_folder(&self.path)
    }
}
