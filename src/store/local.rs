//! An output folder on this machine.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use walkdir::WalkDir;

use super::{IfTaken, cannot_write};
use crate::base::contents::Contents;
use crate::base::error::{Result, error};
use crate::base::files;

/// The start and the end of a file's name until it is complete.
const STAGED_PREFIX: &str = ".feedmill-";
const STAGED_SUFFIX: &str = ".staged";

/// A folder that several processes may write to. It is made again if it disappears.
#[derive(Clone)]
pub struct LocalFolder(PathBuf);

impl LocalFolder {
    pub fn open(path: &Path) -> Result<Self> {
        let folder = Self(path.into());
        let opened = files::create_folder(path).and_then(|()| folder.remove_abandoned_files());
        opened.map_err(|cause| cannot_write(path, cause))?;
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Removes the staged files that no process has locked.
    fn remove_abandoned_files(&self) -> io::Result<()> {
        for entry in self.0.read_dir()? {
            let entry = entry?;
            let name = entry.file_name();
            let name = name.to_string_lossy();
            if name.starts_with(STAGED_PREFIX)
                && name.ends_with(STAGED_SUFFIX)
                && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
            {
                // Another process may be doing the same.
                _ = std::fs::remove_file(entry.path());
            }
        }
        Ok(())
    }

    pub fn temporary_file(&self) -> io::Result<File> {
        files::create_folder(&self.0)?;
        tempfile::tempfile_in(&self.0)
    }

    pub fn put(&self, name: &str, contents: &Contents, if_taken: IfTaken) -> Result<bool> {
        let path = self.0.join(name);
        let folder = path.parent().unwrap_or(&self.0);
        let put = || {
            files::create_folder(folder)?;
            let mut staged = self.stage()?;
            for chunk in contents.chunks() {
                staged.as_file_mut().write_all(&chunk?)?;
            }
            staged.as_file().sync_data()?;
            let renamed = if if_taken == IfTaken::Replace {
                staged.persist(&path)
            } else {
                staged.persist_noclobber(&path)
            };
            let is_stored = match renamed {
                Err(refused) if refused.error.kind() == ErrorKind::AlreadyExists => false,
                renamed => renamed.map(|_| true)?,
            };
            // A file that is there may be that of a process which was killed before this step.
            files::sync_names(folder).map(|()| is_stored)
        };
        put().map_err(|cause: io::Error| cannot_write(&path, &cause).with_source(cause))
    }

    /// An empty file with a hidden name, which is locked while it lives.
    fn stage(&self) -> io::Result<tempfile::NamedTempFile> {
        loop {
            // `File::create_new` gives it the permissions of an ordinary file.
            let mut builder = tempfile::Builder::new();
            let staged = builder
                .prefix(STAGED_PREFIX)
                .suffix(STAGED_SUFFIX)
                .make_in(&self.0, |path| File::create_new(path))?;
            // Without locks nobody removes it. With them, a process that is starting may have been quicker.
            _ = staged.as_file().lock();
            if staged.path().exists() {
                return Ok(staged);
            }
        }
    }

    pub fn get(&self, name: &str) -> Result<Option<Bytes>> {
        let path = self.0.join(name);
        match std::fs::read(&path) {
            Ok(bytes) => Ok(Some(bytes.into())),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(error!(Sink, "cannot read {}: {cause}", path.display()).with_source(cause)),
        }
    }

    pub fn files(&self, depth: usize) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in WalkDir::new(&self.0).max_depth(depth.saturating_add(1)) {
            let entry = entry.map_err(|cause| cannot_write(&self.0, cause))?;
            if entry.depth() > 0 && !entry.file_type().is_dir() {
                names
                    .extend(entry.path().strip_prefix(&self.0).ok().and_then(Path::to_str).map(String::from));
            }
        }
        Ok(names)
    }

    pub fn remove(&self, names: &[String]) -> Result<()> {
        let mut folders = BTreeSet::new();
        for path in names.iter().map(|name| self.0.join(name)) {
            std::fs::remove_file(&path).map_err(|cause| cannot_write(&path, cause))?;
            folders.extend(path.parent().map(Path::to_owned));
        }
        folders
            .iter()
            .try_for_each(|folder| files::sync_names(folder).map_err(|cause| cannot_write(folder, cause)))
    }
}
