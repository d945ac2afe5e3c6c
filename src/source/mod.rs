//! Where samples come from, and in which order.

mod file;
mod folder;
mod indexed;
mod list;
mod order;
mod table;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

pub use file::Opened;
pub use indexed::IndexedSource;
pub use list::ListConfig;
pub use order::{LastBatch, Order, Pick, Schedule, Ticket};

use crate::error::{Result, error};

/// Samples that can be read in any order.
pub trait Dataset: Send + Sync {
    fn len(&self) -> usize;

    fn key(&self, index: usize) -> Cow<'_, str>;

    fn label(&self, index: usize) -> i64;

    fn classes(&self) -> Vec<String>;

    /// Finds a sample's size, so that memory can be found before it is read. May block.
    fn open(&self, index: usize) -> Result<Opened<'_>>;

    fn columns(&self) -> &[Columns] {
        &[]
    }
}

/// Numbers that come with each sample and become a tensor.
pub struct Columns {
    pub name: String,
    /// Values for each sample.
    pub width: usize,
    pub values: Vec<f32>,
}

impl Columns {
    /// One column gives `[N]`, and several `[N, K]`.
    pub fn shape(&self, rows: usize) -> Vec<usize> {
        if self.width == 1 { vec![rows] } else { vec![rows, self.width] }
    }
}

pub enum SourceConfig {
    Folder { path: Option<PathBuf>, classes: Option<Vec<String>> },
    List(ListConfig),
    Own(Arc<dyn IndexedSource>),
}

impl SourceConfig {
    pub fn tensor_names(&self) -> impl Iterator<Item = &str> {
        let tensors = if let Self::List(list) = self { &list.tensors[..] } else { &[] };
        tensors.iter().map(|(name, _)| name.as_str())
    }

    /// Lists the samples, of which there is at least one. May take seconds.
    pub fn open(&self) -> Result<Arc<dyn Dataset>> {
        let no_path =
            || error!(Spec, "`source` needs `path`").with_help("add it to the file, or give --input");
        Ok(match self {
            Self::Folder { path, classes } => {
                Arc::new(folder::scan(path.as_ref().ok_or_else(no_path)?, classes.as_deref())?)
            }
            Self::List(list) => Arc::new(list::read(list.path.as_ref().ok_or_else(no_path)?, list)?),
            Self::Own(source) if source.is_empty() => {
                return Err(error!(Source, "the source has no samples"));
            }
            Self::Own(source) => Arc::new(indexed::Own(source.clone())),
        })
    }
}

impl std::fmt::Display for SourceConfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (kind, path) = match self {
            Self::Folder { path, .. } => ("folder", path),
            Self::List(list) => ("list", &list.path),
            Self::Own(_) => ("indexed", &None),
        };
        f.write_str(kind)?;
        path.iter().try_for_each(|path| write!(f, " {}", path.display()))
    }
}
