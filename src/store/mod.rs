//! The folders that a pipeline writes to, on this machine or on S3. A file appears whole or not at all, and is durable
//! once it appears.

mod local;
mod lock;
mod retries;

use std::fmt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use local::LocalFolder;
pub use lock::LockFile;
pub use retries::{Retries, SinkHealth};

use crate::base::contents::{Contents, Spool};
use crate::base::error::{Error, ErrorKind, Result, error};
use crate::base::files::sync_names;
pub use crate::source::remote::IfTaken;
use crate::source::remote::{RemoteConfig, Store, is_url, join, shown};

/// The error for a local path that cannot be written.
pub fn cannot_write(path: &Path, cause: impl fmt::Display) -> Error {
    error!(Sink, "cannot write {}: {cause}", path.display())
        .with_help("check that the place is writable and that its disk has room")
}

/// A folder that is not open yet: a local path or an `s3://` URL, with the settings for the latter.
#[derive(Clone)]
pub struct Place {
    pub path: PathBuf,
    pub remote: RemoteConfig,
}

impl Place {
    pub fn local(path: PathBuf) -> Self {
        Self { path, remote: RemoteConfig::default() }
    }

    pub fn is_local(&self) -> bool {
        !is_url(&self.path)
    }

    pub fn subfolder(&self, name: &str) -> Self {
        Self { path: join(&self.path, name.as_ref()), remote: self.remote.clone() }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shown(&self.path))
    }
}

/// An open folder. Names start from it, and have `/` between their parts.
#[derive(Clone)]
pub enum OutputStore {
    Local(LocalFolder),
    /// A bucket, and the prefix in it.
    S3(Store, String),
}

/// Rewords an error of the code that sources use too, whose advice names their keys.
fn for_sink(error: Error) -> Error {
    let help = error.help().unwrap_or_default().replace("`source.remote", "`sink.remote");
    let kind = if error.kind() == ErrorKind::Source { ErrorKind::Sink } else { error.kind() };
    error.with_help(help).into_kind(kind)
}

impl OutputStore {
    /// Creates a local folder, and removes what killed runs had begun to write there. For S3 it finds the credentials.
    pub fn open(place: &Place) -> Result<Self> {
        if place.is_local() {
            return LocalFolder::open(&place.path).map(Self::Local);
        }
        let (store, prefix) = Store::open(&place.path.to_string_lossy(), &place.remote).map_err(for_sink)?;
        Ok(Self::S3(store, prefix))
    }

    /// Waits through an outage of the server, for up to `remote.retry_for`, by asking for the file `name`.
    pub fn wait_until_reachable(&self, name: &str) -> Result<()> {
        match self {
            Self::Local(_) => Ok(()),
            Self::S3(store, prefix) => store.wait_until_reachable(&store.child(prefix, name)),
        }
    }

    /// An empty spool: on the folder's own disk, or for S3 among the system's temporary files.
    pub fn spool(&self) -> Result<Spool> {
        let file = match self {
            Self::Local(folder) => folder.temporary_file(),
            Self::S3(..) => tempfile::tempfile(),
        };
        file.map(Spool::new).map_err(|cause| self.spool_error(cause))
    }

    /// The error for a spool that cannot be made or written.
    pub fn spool_error(&self, cause: std::io::Error) -> Error {
        match self {
            Self::Local(folder) => cannot_write(folder.path(), cause),
            Self::S3(..) => {
                cannot_write(&std::env::temp_dir(), cause).with_help("set TMPDIR to a folder that has room")
            }
        }
    }

    /// Stores a file, and waits until it is durable. Gives false if another was kept in its place.
    pub fn put(&self, name: &str, contents: &Contents, if_taken: IfTaken) -> Result<bool> {
        match self {
            Self::Local(folder) => folder.put(name, contents, if_taken),
            Self::S3(store, prefix) => store.put(&store.child(prefix, name), contents, if_taken),
        }
    }

    /// Makes a file durable that a killed run may have stored only just.
    pub fn sync_name(&self, name: &str) -> Result<()> {
        let Self::Local(folder) = self else { return Ok(()) };
        let path = folder.path().join(name);
        sync_names(path.parent().unwrap_or(&path)).map_err(|cause| cannot_write(&path, cause))
    }

    /// A file's bytes, or `None` if there is no such file.
    pub fn get(&self, name: &str) -> Result<Option<Bytes>> {
        match self {
            Self::Local(folder) => folder.get(name),
            Self::S3(store, prefix) => store.get(&store.child(prefix, name)),
        }
    }

    /// The names of the files that lie at most `depth` folders down.
    pub fn files(&self, depth: usize) -> Result<Vec<String>> {
        match self {
            Self::Local(folder) => folder.files(depth),
            Self::S3(store, prefix) => {
                let names = store.files(prefix).map_err(for_sink)?.into_iter().map(|(name, _)| name);
                Ok(names.filter(|name| name.matches('/').count() <= depth).collect())
            }
        }
    }

    /// Removes files, and waits until that is durable.
    pub fn remove(&self, names: &[String]) -> Result<()> {
        match self {
            Self::Local(folder) => folder.remove(names),
            Self::S3(store, prefix) => {
                names.iter().try_for_each(|name| store.remove(&store.child(prefix, name)))
            }
        }
    }
}
