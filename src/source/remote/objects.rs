//! The images of a folder or a list that lie on a server.

use std::path::{Component, Path};

use super::{RemoteConfig, Store};
use crate::base::error::{Result, error};
use crate::source::OpenedBytes;

/// The images under one prefix of a store.
#[derive(Clone)]
pub struct RemoteObjects {
    pub store: Store,
    pub prefix: String,
    /// Each sample's size, where a listing gave them.
    pub sizes: Vec<u64>,
    /// How many images are requested at once.
    pub concurrency: usize,
}

impl RemoteObjects {
    pub fn under(url: &Path, config: &RemoteConfig) -> Result<Self> {
        let (store, prefix) = Store::open(&url.to_string_lossy(), config)?;
        Ok(Self { store, prefix, sizes: Vec::new(), concurrency: config.concurrency })
    }

    /// The first `len` bytes of a listed file that has `size` bytes, or all of a shorter one.
    pub fn head(&self, path: &Path, size: u64, len: usize) -> Result<Vec<u8>> {
        if size == 0 {
            return Ok(Vec::new());
        }
        self.store.head(&self.store.child(&self.prefix, &path.to_string_lossy()), len)
    }

    /// Opens the image of the sample `index`, whose `path` starts from the prefix.
    pub fn open(&self, index: usize, path: &Path) -> Result<OpenedBytes<'_>> {
        self.store.image(self.locate(path)?, self.sizes.get(index).copied())
    }

    /// All of the file at `path`, which starts from the prefix. `None` if there is no such file.
    pub fn read_if_there(&self, path: &Path, max_bytes: u64) -> Result<Option<Vec<u8>>> {
        self.store.read_if_there(&self.locate(path)?, max_bytes)
    }

    /// The store's path for one that starts from the prefix.
    pub fn locate(&self, path: &Path) -> Result<String> {
        // A listing's names are exact: on S3, `a//b` and `a/b` are two objects.
        if !self.sizes.is_empty() {
            return Ok(self.store.child(&self.prefix, &path.to_string_lossy()));
        }
        let mut names = Vec::from_iter(self.prefix.split_terminator('/').map(String::from));
        for part in path.components() {
            match part {
                Component::Normal(name) => names.push(self.store.child("", &name.to_string_lossy())),
                Component::CurDir => {}
                Component::ParentDir if names.pop().is_some() => {}
                _ => {
                    return Err(error!(
                        Sample,
                        "its path leads away from {}",
                        self.store.shown(&self.prefix)
                    )
                    .with_help("give paths that start from the list's `root`"));
                }
            }
        }
        Ok(names.join("/"))
    }
}
