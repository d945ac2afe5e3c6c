//! The folder of `run --out`. Each batch file appears whole or not at all, and is on disk when it has.

use std::fs::{DirEntry, File};
use std::io::ErrorKind::AlreadyExists;
use std::path::{Path, PathBuf};

use feedmill::Batch;

use super::{Failure, Outcome, batch_file};

pub struct Folder<'a> {
    path: &'a Path,
    next: u64,
    /// A live source's batches cannot be made again, so none is ever replaced.
    only_adds: bool,
}

fn number_of(name: &std::ffi::OsStr) -> Option<u64> {
    name.to_str()?.strip_prefix("batch-")?.strip_suffix(".safetensors")?.parse().ok()
}

/// Whether it is what a killed run began to write, and so old that no other process is still at it.
fn is_left_over(entry: &DirEntry) -> bool {
    let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
    entry.file_name().as_encoded_bytes().starts_with(b".batch-")
        && age().is_some_and(|age| age.as_secs() > 3600)
}

impl<'a> Folder<'a> {
    /// The numbers begin at `first`, or after those that are there if it `only_adds`.
    pub fn open(path: &'a Path, first: u64, only_adds: bool) -> Outcome<Self> {
        let entries = std::fs::create_dir_all(path)
            .and_then(|()| path.read_dir())
            .map_err(|cause| Failure::write(path, cause))?;
        let entries: Vec<_> = entries.flatten().collect();
        entries
            .iter()
            .filter(|entry| is_left_over(entry))
            .for_each(|entry| _ = std::fs::remove_file(entry.path()));
        let after = entries
            .iter()
            .filter_map(|entry| number_of(&entry.file_name())?.checked_add(1))
            .max()
            .unwrap_or(0);
        if after > 0 && first == 0 && !only_adds {
            tracing::warn!(
                "{} already has batch files; those with the same numbers are replaced",
                path.display()
            );
        }
        Ok(Self { path, next: if only_adds { after.max(first) } else { first }, only_adds })
    }

    fn file(&self) -> PathBuf {
        self.path.join(format!("batch-{:06}.safetensors", self.next))
    }

    pub fn write(&mut self, batch: &Batch) -> Outcome {
        let contents = batch_file::Contents::new(batch)?;
        let mut save = || {
            // A resume writes the same batch first, and so takes up what a killed run has left under this name.
            let (prefix, random) = (format!(".batch-{:06}", self.next), if self.only_adds { 8 } else { 0 });
            // Opened by hand, so that it gets the permissions of an ordinary file.
            let mut file = tempfile::Builder::new()
                .prefix(&prefix)
                .rand_bytes(random)
                .make_in(self.path, |path| File::create(path))?;
            contents.write(file.as_file_mut())?;
            file.as_file().sync_data()?;
            loop {
                match if self.only_adds {
                    file.persist_noclobber(self.file())
                } else {
                    file.persist(self.file())
                } {
                    Ok(_) => break,
                    // Another process shares the folder.
                    Err(failure) if failure.error.kind() == AlreadyExists => {
                        (file, self.next) = (failure.file, self.next + 1)
                    }
                    Err(failure) => return Err(failure.error),
                }
            }
            if cfg!(unix) { File::open(self.path)?.sync_all() } else { Ok(()) }
        };
        save().map_err(|cause| Failure::write(&self.file(), cause))?;
        self.next += 1;
        Ok(())
    }
}
