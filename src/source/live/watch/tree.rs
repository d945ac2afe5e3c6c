//! The watched folder: which of its files count, and whether it is still there.

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::{DirEntry, WalkDir};

use super::{After, WatchConfig, dispose, probe};
use crate::error::{Result, error};
use crate::source::file::is_image;

pub struct Tree {
    pub root: Arc<PathBuf>,
    /// A folder to move to is canonical here.
    pub after: After,
    identity: (u64, u64),
}

pub enum Found {
    Image(PathBuf, Metadata),
    /// A file that was set aside to be moved or deleted, with its whole path.
    Aside(PathBuf),
    Unreadable(PathBuf, String),
}

pub fn is_hidden(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

/// A broken link counts too, as a sample that will fail.
pub fn metadata(path: &Path) -> io::Result<Metadata> {
    path.metadata().or_else(|_| path.symlink_metadata())
}

impl Tree {
    pub fn check(config: &WatchConfig) -> Result<()> {
        if config.path.as_os_str().is_empty() {
            return Err(
                error!(Spec, "`source` needs `path`").with_help("add it to the file, or give --input")
            );
        }
        let shown = config.path.display();
        let root = config.path.read_dir().and_then(|_| config.path.canonicalize()).map_err(|cause| {
            error!(Source, "cannot read the folder {shown}: {cause}")
                .with_help("create it, or set `source.path`, or --input, to the folder to watch")
        })?;
        match &config.after {
            After::Move(to) if to.canonicalize().is_ok_and(|to| root.starts_with(to)) => {
                Err(error!(Spec, "`source.move_to` is the watched folder {shown}, or holds it")
                    .with_help("name a folder beside it or within it"))
            }
            _ => Ok(()),
        }
    }

    pub fn open(config: &WatchConfig) -> Result<Self> {
        let unreadable = |cause| error!(Source, "cannot read the folder {}: {cause}", config.path.display());
        // The run must not depend on where the working directory goes later.
        let root = std::path::absolute(&config.path).map_err(unreadable)?;
        let identity = probe::identity(&root.metadata().map_err(unreadable)?);
        let mut after = config.after.clone();
        if let After::Move(to) = &mut after {
            *to = std::fs::create_dir_all(&to).and_then(|()| to.canonicalize()).map_err(|cause| {
                error!(Source, "cannot create the folder {}: {cause}", to.display())
                    .with_help("set `source.move_to` to a folder that can be written")
            })?;
        }
        Ok(Self { root: Arc::new(root), after, identity })
    }

    pub fn device(&self) -> u64 {
        self.identity.0
    }

    /// Fails during an outage. Otherwise it tells whether another folder has taken the place of the last.
    pub fn is_replaced(&mut self) -> io::Result<bool> {
        let is_empty = self.root.read_dir()?.next().transpose()?.is_none();
        let identity = probe::identity(&self.root.metadata()?);
        if is_empty && identity.0 != self.identity.0 {
            return Err(io::Error::other("it has been unmounted"));
        }
        Ok(std::mem::replace(&mut self.identity, identity) != identity)
    }

    /// Links may lead there too.
    fn holds_moved_files(&self, folder: &Path) -> bool {
        matches!(&self.after, After::Move(to) if folder.canonicalize().is_ok_and(|at| at.starts_with(to)))
    }

    /// The images at or under `key`, with their keys, in no order.
    pub fn walk(&self, key: &Path) -> impl Iterator<Item = Found> {
        let top = self.root.join(key);
        let is_moved = key.parent().is_some_and(|parent| self.holds_moved_files(&self.root.join(parent)));
        let counts = move |entry: &DirEntry| {
            let is_left_out = || {
                let name = entry.file_name();
                (entry.depth() > 0 && is_hidden(name)) || self.holds_moved_files(entry.path())
            };
            !(is_moved || entry.file_type().is_dir() && is_left_out())
        };
        WalkDir::new(top).follow_links(true).into_iter().filter_entry(counts).filter_map(
            |entry| match entry {
                Ok(entry) if entry.file_type().is_file() => self.file(entry.path()),
                Ok(_) => None,
                Err(cause) => {
                    let path = cause.path().unwrap_or(&self.root);
                    let is_ignored =
                        path.file_name().is_some_and(|name| is_hidden(name) || name == "lost+found");
                    match cause.io_error()? {
                        _ if path.is_symlink() && is_image(path) => self.file(path),
                        cause if cause.kind() == io::ErrorKind::NotFound && !path.is_symlink() => None,
                        cause => (!is_ignored).then(|| Found::Unreadable(path.into(), cause.to_string())),
                    }
                }
            },
        )
    }

    fn file(&self, path: &Path) -> Option<Found> {
        if is_hidden(path.file_name()?) || !is_image(path) {
            return dispose::name_before_aside(path).map(|_| Found::Aside(path.into()));
        }
        match metadata(path) {
            Ok(file) => Some(Found::Image(path.strip_prefix(&*self.root).ok()?.into(), file)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            Err(cause) => Some(Found::Unreadable(path.into(), cause.to_string())),
        }
    }
}
