//! Bounds the walk through a folder whose links lead to the same places in many ways.

use std::collections::HashMap;
use std::path::PathBuf;

use walkdir::DirEntry;

use crate::base::error::{Result, error};

/// The most paths that may lead to one link. Two links in each of N nested folders make 2^N paths, with no loop among
/// them.
const MAX_VISITS: u32 = 100;

/// Counts how often one walk has followed each link to a folder.
#[derive(Default)]
pub struct LinkCounts(HashMap<PathBuf, u32>);

impl LinkCounts {
    /// Takes each entry of the walk, and fails once a link has been reached by too many paths.
    pub fn visit(&mut self, entry: &DirEntry) -> Result<()> {
        if !(entry.file_type().is_dir() && entry.path_is_symlink()) {
            return Ok(());
        }
        let Some(Ok(parent)) = entry.path().parent().map(|parent| parent.canonicalize()) else {
            return Ok(());
        };
        let link = parent.join(entry.file_name());
        let visits = self.0.entry(link.clone()).or_default();
        *visits += 1;
        if *visits > MAX_VISITS {
            return Err(error!(
                Source,
                "more than {MAX_VISITS} paths lead to the link {}, and each would repeat the files behind it",
                link.display()
            )
            .with_help(
                "remove the links that lead to the same folder, or name the files in a `list` source",
            ));
        }
        Ok(())
    }
}
