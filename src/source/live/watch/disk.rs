//! Puts the names of files on disk, for a copy whose original is about to be given up.

use std::io::{self, ErrorKind};
use std::path::Path;

/// Waits until the names in a folder are on disk, where its file system can tell.
pub fn sync_names(folder: &Path) -> io::Result<()> {
    use ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match crate::base::files::sync_folder(folder) {
        Err(cause) if matches!(cause.kind(), InvalidInput | PermissionDenied | Unsupported) => Ok(()),
        outcome => outcome,
    }
}

/// Creates a folder and those above it, so that they outlast a loss of power.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let missing = folder.ancestors().take_while(|folder| !folder.is_dir()).count();
    std::fs::create_dir_all(&folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(sync_names)
}
