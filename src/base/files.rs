//! Writes that survive a crash, and reads at a position.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use tempfile::TempPath;

/// Waits until the names in a folder are on disk.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// Replaces the file at `path` whole or not at all, by way of `PATH.new`, and waits until it is on disk.
pub fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let new = TempPath::try_from_path(path.with_added_extension("new"))?;
    let mut file = File::create(&new)?;
    file.write_all(contents)?;
    file.sync_data()?;
    new.persist(path)?;
    sync_folder(path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new(".")))
}

/// Calls [`sync_folder`], and ignores the errors of a file system that cannot sync a folder.
pub fn sync_names(folder: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match sync_folder(folder) {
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

/// Fills `into` from the byte `start` of a file, which other threads may read meanwhile.
#[cfg(unix)]
pub fn read_at(file: &File, start: u64, into: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, into, start)
}

#[cfg(windows)]
pub fn read_at(file: &File, start: u64, into: &mut [u8]) -> io::Result<()> {
    let len = std::os::windows::fs::FileExt::seek_read(file, into, start)?;
    if len < into.len() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
}
