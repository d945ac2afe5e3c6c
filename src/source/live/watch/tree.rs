//! The watched folder: which of its files count, and whether it is still there.

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::{DirEntry, WalkDir};

use super::{AfterAck, WatchConfig, dispose, probe};
use crate::base::error::{Error, Result, error};
use crate::base::files;
use crate::source::links::LinkCounts;
use crate::source::media::{FileCounts, FileFilter, FileVerdict, is_hidden};

/// The watched folder, with the rules for walking it.
pub struct WatchedFolder {
    pub root: Arc<PathBuf>,
    /// What becomes of acknowledged files. The path of a folder to move them to is canonical.
    pub after: AfterAck,
    pub filter: FileFilter,
    dead_letter: Option<PathBuf>,
    /// The device and inode that the folder had at the last check.
    identity: (u64, u64),
}

/// One result of a walk. A file's path is its key, unless the variant says otherwise.
pub enum WalkEntry {
    /// A file whose name makes it a sample, or whose content will tell once it is complete.
    Image(PathBuf, Metadata),
    /// A file whose name shows that it is no sample.
    Other(PathBuf),
    /// A file that was set aside to be moved or deleted, with its whole path.
    Aside(PathBuf),
    /// A file or folder that cannot be read, with its whole path and the cause.
    Unreadable(PathBuf, String),
    /// Links lead to the same files in too many ways. This ends the walk.
    TooManyLinks(Error),
}

/// The metadata of a file, or of a broken link itself: that counts too, as a sample that will fail.
pub fn metadata(path: &Path) -> io::Result<Metadata> {
    path.metadata().or_else(|_| path.symlink_metadata())
}

impl WatchedFolder {
    /// Checks the folder, and counts the files in it that are no samples or cannot be read.
    pub fn check(config: &WatchConfig) -> Result<FileCounts> {
        if config.path.as_os_str().is_empty() {
            return Err(
                error!(Spec, "`source` needs `path`").with_help("add it to the file, or give --input")
            );
        }
        let folder = config.path.display();
        let root = config.path.read_dir().and_then(|_| config.path.canonicalize()).map_err(|cause| {
            error!(Source, "cannot read the folder {folder}: {cause}")
                .with_help("create it, or set `source.path`, or --input, to the folder to watch")
                .with_source(cause)
        })?;
        let mut after = config.after.clone();
        if let AfterAck::Move(to) = &mut after
            && let Ok(canonical) = to.canonicalize()
        {
            if root.starts_with(&canonical) {
                return Err(error!(Spec, "`source.move_to` is the watched folder {folder}, or holds it")
                    .with_help("name a folder beside it or within it"));
            }
            *to = canonical;
        }
        Self::new(config, after)?.count_files()
    }

    /// Opens the folder for watching, and creates the folder that files are moved to.
    pub fn open(config: &WatchConfig) -> Result<Self> {
        let mut after = config.after.clone();
        if let AfterAck::Move(to) = &mut after {
            *to = files::create_folder(to).and_then(|()| to.canonicalize()).map_err(|cause| {
                error!(Source, "cannot create the folder {}: {cause}", to.display())
                    .with_help("set `source.move_to` to a folder that can be written")
            })?;
        }
        Self::new(config, after)
    }

    fn new(config: &WatchConfig, after: AfterAck) -> Result<Self> {
        let unreadable = |cause| error!(Source, "cannot read the folder {}: {cause}", config.path.display());
        // The run must not depend on where the working directory goes later.
        let root = std::path::absolute(&config.path).map_err(unreadable)?;
        let identity = probe::identity(&root.metadata().map_err(unreadable)?);
        let dead_letter = config.dead_letter.as_ref().and_then(|folder| std::path::absolute(folder).ok());
        let mut folder =
            Self { root: Arc::new(root), after, filter: config.filter.clone(), dead_letter, identity };
        // Where images are moved or deleted, the NumPy files that came with them stay behind, and are no samples.
        if matches!(folder.after, AfterAck::Keep) && folder.has_only_arrays() {
            folder.filter = folder.filter.with_arrays();
        }
        Ok(folder)
    }

    /// Whether the folder has NumPy files, and no other images.
    fn has_only_arrays(&self) -> bool {
        let mut has_arrays = false;
        for entry in self.walk(Path::new("")) {
            match entry {
                WalkEntry::Other(key) => has_arrays |= self.filter.is_array(&key),
                WalkEntry::Image(key, _)
                    if self.filter.classify_file(&self.root.join(&key)) != FileVerdict::Other =>
                {
                    return false;
                }
                _ => {}
            }
        }
        has_arrays
    }

    fn count_files(&self) -> Result<FileCounts> {
        let mut counts = FileCounts::default();
        for entry in self.walk(Path::new("")) {
            match entry {
                WalkEntry::Image(key, _) => {
                    _ = counts.add(&key, self.filter.classify_file(&self.root.join(&key)))
                }
                WalkEntry::Other(key) => _ = counts.add(&key, FileVerdict::Other),
                WalkEntry::TooManyLinks(error) => return Err(error),
                WalkEntry::Aside(_) | WalkEntry::Unreadable(..) => {}
            }
        }
        Ok(counts)
    }

    pub fn device(&self) -> u64 {
        self.identity.0
    }

    /// Whether another folder has taken this one's place since the last call. Fails during an outage.
    pub fn is_replaced(&mut self) -> io::Result<bool> {
        let is_empty = self.root.read_dir()?.next().transpose()?.is_none();
        let identity = probe::identity(&self.root.metadata()?);
        if is_empty && identity.0 != self.identity.0 {
            return Err(io::Error::other("it has been unmounted"));
        }
        Ok(std::mem::replace(&mut self.identity, identity) != identity)
    }

    /// The canonical folders to which the pipeline itself writes, and which are not watched.
    fn output_folders(&self) -> Vec<PathBuf> {
        let dead_letter = self.dead_letter.as_ref().and_then(|folder| folder.canonicalize().ok());
        let dead_letter =
            dead_letter.filter(|folder| self.root.canonicalize().is_ok_and(|root| !root.starts_with(folder)));
        let moved = if let AfterAck::Move(to) = &self.after { Some(to.clone()) } else { None };
        dead_letter.into_iter().chain(moved).collect()
    }

    /// The files at or under `key`, with their keys, in no order.
    pub fn walk(&self, key: &Path) -> impl Iterator<Item = WalkEntry> {
        let top = self.root.join(key);
        let output_folders = self.output_folders();
        // Links may lead into those folders too.
        let is_output = move |folder: &Path| {
            output_folders
                .iter()
                .any(|output| folder.canonicalize().is_ok_and(|folder| folder.starts_with(output)))
        };
        let lies_in_output = key.parent().is_some_and(|parent| is_output(&self.root.join(parent)));
        let is_included = move |entry: &DirEntry| {
            let is_left_out =
                || (entry.depth() > 0 && is_hidden(entry.file_name())) || is_output(entry.path());
            !(lies_in_output || entry.file_type().is_dir() && is_left_out())
        };
        let entries = WalkDir::new(top).follow_links(true).into_iter().filter_entry(is_included);
        let (mut links, mut has_ended) = (LinkCounts::default(), false);
        let walked = entries.map_while(move |entry| match entry {
            _ if has_ended => None,
            Ok(entry) if entry.file_type().is_file() => Some(self.file(entry.path())),
            Ok(entry) => {
                let refusal = links.visit(&entry).err();
                has_ended = refusal.is_some();
                Some(refusal.map(WalkEntry::TooManyLinks))
            }
            Err(cause) => Some(self.unreadable(&cause)),
        });
        walked.flatten()
    }

    /// What a walk reports for an entry that it cannot read, if anything.
    fn unreadable(&self, cause: &walkdir::Error) -> Option<WalkEntry> {
        let path = cause.path().unwrap_or(&self.root);
        let is_ignored = path.file_name().is_some_and(|name| is_hidden(name) || name == "lost+found");
        let is_image = self.filter.by_name(path).is_some_and(|verdict| verdict != FileVerdict::Other);
        match cause.io_error()? {
            _ if path.is_symlink() && is_image => self.file(path),
            cause if cause.kind() == io::ErrorKind::NotFound && !path.is_symlink() => None,
            cause => (!is_ignored).then(|| WalkEntry::Unreadable(path.into(), cause.to_string())),
        }
    }

    /// What a walk reports for the file at `path`, if anything.
    fn file(&self, path: &Path) -> Option<WalkEntry> {
        if is_hidden(path.file_name()?) {
            return dispose::name_before_aside(path).map(|_| WalkEntry::Aside(path.into()));
        }
        let key = path.strip_prefix(&*self.root).ok()?.to_owned();
        if self.filter.by_name(&key) == Some(FileVerdict::Other) {
            return Some(WalkEntry::Other(key));
        }
        match metadata(path) {
            Ok(file) => Some(WalkEntry::Image(key, file)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            Err(cause) => Some(WalkEntry::Unreadable(path.into(), cause.to_string())),
        }
    }
}
