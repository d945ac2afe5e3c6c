//! What a source that is built in code has beside its keys.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::source::live::{LiveSource, Push};
use crate::source::{IndexedSource, IterableSource, SampleIterator};

/// The objects of a source that the description's tree cannot hold, and that are kept beside it.
#[derive(Clone, Default)]
pub struct AttachedObjects {
    /// Paths by their keys. They need not be UTF-8.
    pub paths: HashMap<&'static str, PathBuf>,
    /// The source that the program implements, if this is one.
    pub own: Option<Arc<dyn IndexedSource>>,
    /// The iterable source that the program implements, if this is one.
    pub own_iterable: Option<Arc<dyn IterableSource>>,
    /// The live source that the program implements, if this is one.
    pub own_live: Option<Arc<dyn LiveSource>>,
    /// The objects of the parts of a `zip` or `mix` source, by their names.
    pub parts: Vec<(String, AttachedObjects)>,
}

/// Stands for a program's own source in a description that is checked, but never opened.
struct PlaceholderSource;

impl IndexedSource for PlaceholderSource {
    fn len(&self) -> usize {
        0
    }

    fn read(&self, _: usize) -> crate::base::error::Result<std::borrow::Cow<'_, [u8]>> {
        Ok(Vec::new().into())
    }
}

impl IterableSource for PlaceholderSource {
    fn samples(&self, _: u64) -> crate::base::error::Result<Box<dyn SampleIterator>> {
        Ok(Box::new(std::iter::empty()))
    }
}

impl AttachedObjects {
    /// A copy that keeps none of the program's own sources alive.
    pub fn without_sources(&self) -> Self {
        Self {
            paths: self.paths.clone(),
            own: self.own.as_ref().map(|_| Arc::new(PlaceholderSource) as _),
            own_iterable: self.own_iterable.as_ref().map(|_| Arc::new(PlaceholderSource) as _),
            own_live: self.own_live.as_ref().map(|_| Arc::new(Push) as _),
            parts: self.parts.iter().map(|(name, part)| (name.clone(), part.without_sources())).collect(),
        }
    }

    /// The path that `text` stands for in the tree, unless the key has been set anew.
    pub fn path(&self, key: &str, text: &str) -> Option<&Path> {
        self.paths.get(key).map(PathBuf::as_path).filter(|path| path.to_string_lossy() == text)
    }
}
