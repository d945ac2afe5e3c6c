//! One safetensors file for each batch, in a local folder: the sink of `--out` alone.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::BatchSink;
use super::folder::{FiniteFolder, LiveFolder, file_name};
use super::tensor_file::{RowNotes, TensorEntry, TensorFile, file_order};
use crate::base::error::Result;
use crate::base::files::sync_folder;
use crate::spec::FileKind;
use crate::store::{LockFile, OutputStore, cannot_write};
use crate::tensor::Batch;

/// The start of a batch file's name until it is complete.
const STAGED_PREFIX: &str = ".batch-";

/// The folder of the batch files.
struct BatchFolder(PathBuf);

impl BatchFolder {
    fn of(store: &OutputStore) -> Self {
        let OutputStore::Local(folder) = store else { unreachable!("`--out` alone is never a URL") };
        Self(folder.path().into())
    }

    fn file(&self, number: u64) -> PathBuf {
        self.0.join(file_name(FileKind::Batches, number))
    }

    fn staged_file(&self, number: u64) -> PathBuf {
        self.0.join(format!("{STAGED_PREFIX}{number:06}"))
    }

    /// Writes a batch under its hidden name, and waits until it is on disk. Dropping the result removes the file.
    fn stage(&self, number: u64, batch: &Batch) -> Result<TempPath> {
        let tensors = file_order(batch)?;
        let entries = tensors.iter().map(|(name, tensor)| TensorEntry::of(name, tensor)).collect();
        let notes = RowNotes::of(batch);
        let layout = TensorFile::new(&notes, entries);
        let write = || {
            let staged = TempPath::try_from_path(self.staged_file(number))?;
            let mut file = BufWriter::new(File::create(&staged)?);
            layout.write_head(&mut file)?;
            for (_, tensor) in &tensors {
                file.write_all(tensor.as_bytes().map_err(io::Error::other)?)?;
            }
            layout.write_tail(&mut file)?;
            file.flush()?;
            file.get_ref().sync_data()?;
            Ok(staged)
        };
        write().map_err(|cause: io::Error| cannot_write(&self.file(number), cause))
    }
}

/// Removes what killed runs had begun to write.
fn remove_staged_files(store: &OutputStore) -> Result<()> {
    let mut names = store.files(0)?;
    names.retain(|name| name.starts_with(STAGED_PREFIX));
    store.remove(&names)
}

/// The batch files of a finite run, which have the numbers of their batches.
pub struct FiniteBatchFiles {
    claim: FiniteFolder,
    folder: BatchFolder,
    next_number: u64,
}

impl FiniteBatchFiles {
    pub fn new(claim: FiniteFolder) -> Result<Self> {
        remove_staged_files(claim.store())?;
        Ok(Self { folder: BatchFolder::of(claim.store()), next_number: claim.first_batch(), claim })
    }
}

impl BatchSink for FiniteBatchFiles {
    fn write(&mut self, batch: &Batch) -> Result<()> {
        if batch.valid_rows() > 0 {
            self.claim.record_rows()?;
        }
        let file = self.folder.file(self.next_number);
        let staged = self.folder.stage(self.next_number, batch)?;
        let renamed =
            staged.persist(&file).map_err(io::Error::from).and_then(|()| sync_folder(&self.folder.0));
        renamed.map_err(|cause| cannot_write(&file, cause))?;
        self.next_number += 1;
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.claim.remove_batch_files_from(self.next_number)
    }
}

/// The batch files of live runs. They never use a number twice, even once the files are moved away.
pub struct LiveBatchFiles {
    _claim: LiveFolder,
    folder: BatchFolder,
    /// Holds the number of the next batch file. Runs that share the folder change it only under its lock.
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
fn write_count(count: &mut LockFile, number: u64) -> Result<()> {
    let mut write = || {
        count.file.rewind()?;
        count.file.write_all(format!("{number:020}\n").as_bytes())?;
        count.file.sync_data()
    };
    write().map_err(|cause| cannot_write(&count.path, cause))
}

/// The number of the next batch file. A number that a killed run had counted, but not yet given to its file, is free
/// again.
fn next_number(folder: &BatchFolder, count: &mut LockFile) -> Result<u64> {
    let number = read_count(count).map_err(|cause| cannot_write(&count.path, cause))?;
    match number.checked_sub(1) {
        Some(last) if folder.staged_file(last).exists() => write_count(count, last).map(|()| last),
        _ => Ok(number),
    }
}

impl LiveBatchFiles {
    /// The numbering continues after the files that are there. A folder that has kept no count yet also skips the
    /// numbers of the `earlier_batches` that a checkpoint has counted.
    pub fn new(claim: LiveFolder, earlier_batches: u64) -> Result<Self> {
        let folder = BatchFolder::of(claim.store());
        let mut count = claim.count_file()?;
        count.while_locked(|count| {
            let next = next_number(&folder, count)?;
            remove_staged_files(claim.store())?;
            write_count(count, claim.batch_files_end()?.max(if next == 0 { earlier_batches } else { next }))
        })?;
        Ok(Self { _claim: claim, folder, count })
    }
}

impl BatchSink for LiveBatchFiles {
    fn write(&mut self, batch: &Batch) -> Result<()> {
        // A batch of files that were all overwritten before they were read has nothing to store.
        if batch.is_empty() && batch.failures().is_empty() {
            return Ok(());
        }
        let folder = &self.folder;
        self.count.while_locked(|count| {
            let mut number = next_number(folder, count)?;
            while folder.file(number).exists() {
                number += 1;
            }
            let staged = folder.stage(number, batch)?;
            // Counted before it appears, since it may be moved away at once.
            write_count(count, number + 1)?;
            let file: &Path = &folder.file(number);
            let renamed =
                staged.persist_noclobber(file).map_err(io::Error::from).and_then(|()| sync_folder(&folder.0));
            renamed.map_err(|cause| cannot_write(file, cause))
        })
    }
}
