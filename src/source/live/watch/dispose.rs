//! Moves or deletes a file, and never one that has taken its place.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::ledger::VersionStamp;
use super::printable_path;
use super::tree::metadata;
use crate::base::error::{Result, error};
use crate::base::files;

/// The prefix of a file's name while it is set aside. No system call removes a file only if it is a certain one, so
/// the file first gets a name that no writer uses.
const ASIDE_PREFIX: &str = ".feedmill-aside.";

/// What [`dispose`] did with a file.
#[derive(PartialEq)]
pub enum Disposal {
    /// The file is no longer in the folder.
    Gone,
    /// The file is reached through a link that leads out of the folder, and so has been left alone.
    Outside,
}

/// Moves the file at `key` into the folder `to`, or without one deletes it.
pub fn dispose(root: &Path, key: &Path, stamp: VersionStamp, to: Option<&Path>) -> Result<Disposal> {
    let path = root.join(key);
    let target = to.map(|to| to.join(key));
    let attempt = || {
        let folder = path.parent().unwrap_or(root).canonicalize()?;
        if !folder.starts_with(root.canonicalize()?) {
            return Ok(Disposal::Outside);
        }
        // The path has no links in it, so a link that changes now cannot lead it elsewhere.
        remove_version(&folder.join(key.file_name().unwrap_or_default()), key, stamp, target.as_deref())?;
        Ok(Disposal::Gone)
    };
    attempt().or_else(|cause: io::Error| match &target {
        _ if cause.kind() == ErrorKind::NotFound && root.exists() && !path.exists() => Ok(Disposal::Gone),
        Some(to) => {
            Err(error!(Source, "cannot move {} to {}: {cause}", printable_path(&path), printable_path(to))
                .with_help("both folders must be writable, and `source.move_to` must have room"))
        }
        None => Err(error!(Source, "cannot delete {}: {cause}", printable_path(&path))
            .with_help("make its folder writable, or set `source.after = \"keep\"`")),
    })
}

/// Moves the file to `target`, or without one deletes it, if it still has this `stamp`.
fn remove_version(path: &Path, key: &Path, stamp: VersionStamp, target: Option<&Path>) -> io::Result<()> {
    let is_same = |path: &Path| metadata(path).map(|file| VersionStamp::new(key, &file) == stamp);
    let remove = |path: &Path| target.map_or_else(|| fs::remove_file(path), |to| move_file(path, to, stamp));
    let mut name = OsString::from(ASIDE_PREFIX);
    name.extend(path.file_name());
    let aside = path.with_file_name(name);
    match is_same(path) {
        Ok(true) => {}
        // An outage has cut an earlier try short.
        Err(_) if is_same(&aside).unwrap_or(false) => return remove(&aside),
        other => return other.map(drop),
    }
    match fs::rename(path, &aside) {
        // The longer name does not fit.
        Err(cause) if cause.kind() == ErrorKind::InvalidFilename => return remove(path),
        renamed => renamed?,
    }
    let outcome = match is_same(&aside) {
        Ok(true) => match remove(&aside) {
            Ok(()) => return Ok(()),
            Err(cause) => Err(cause),
        },
        Ok(false) => Ok(()),
        Err(cause) => Err(cause),
    };
    // Another file was set aside, or the removal failed, so the file gets its name back.
    let restored = rename_no_clobber(&aside, path, stamp);
    outcome.and(restored).map(drop)
}

/// The path that a file had before it was set aside. `None` for any other file.
pub fn name_before_aside(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.as_encoded_bytes().strip_prefix(ASIDE_PREFIX.as_bytes())?;
    // SAFETY: these are the bytes of an `OsStr`, split just after valid UTF-8.
    Some(path.with_file_name(unsafe { std::ffi::OsStr::from_encoded_bytes_unchecked(name) }))
}

/// Brings back a file that a killed process had set aside, and gives its key.
pub fn recover(root: &Path, aside: &Path) -> Option<(PathBuf, Metadata)> {
    let path = match rename_no_clobber(aside, &name_before_aside(aside)?, VersionStamp(0)) {
        Ok(path) => path,
        Err(cause) => {
            tracing::warn!("cannot give {} its name back: {cause}", printable_path(aside));
            return None;
        }
    };
    Some((path.strip_prefix(root).ok()?.into(), metadata(&path).ok()?))
}

/// Renames without overwriting: where `a.jpg` is taken, to `a.1f2e3d4c.jpg`.
fn rename_no_clobber(from: &Path, to: &Path, stamp: VersionStamp) -> io::Result<PathBuf> {
    let mut file = TempPath::try_from_path(from)?;
    file.disable_cleanup(true);
    let mut target = to.to_owned();
    let mut number = stamp.0 as u32;
    loop {
        match file.persist_noclobber(&target) {
            Ok(()) => return Ok(target),
            Err(refused) if refused.error.kind() == ErrorKind::AlreadyExists => file = refused.path,
            Err(refused) => return Err(refused.error),
        }
        number = number.wrapping_add(1);
        target = to
            .with_extension(format!("{number:08x}"))
            .with_added_extension(to.extension().unwrap_or_default());
    }
}

/// Moves a file without overwriting another. A link, or a file on another file system, is copied and then deleted.
fn move_file(from: &Path, to: &Path, stamp: VersionStamp) -> io::Result<()> {
    let folder = to.parent().unwrap_or(to);
    files::create_folder(folder)?;
    // A relative link would lead nowhere from the new folder.
    if !from.is_symlink() {
        match rename_no_clobber(from, to, stamp) {
            Err(cause) if cause.kind() == ErrorKind::CrossesDevices => {}
            renamed => return renamed.map(drop),
        }
    }
    // The partial copy is named by the stamp, so that the next try replaces what a killed process left.
    let partial = TempPath::try_from_path(folder.join(format!(".feedmill-{stamp}.part")))?;
    _ = fs::remove_file(&partial);
    fs::copy(from, &partial)?;
    let copy = File::options().read(true).write(cfg!(windows)).open(&partial)?;
    // Not every file system takes times.
    _ = from.metadata().and_then(|file| copy.set_modified(file.modified()?));
    copy.sync_all()?;
    rename_no_clobber(&partial, to, stamp)?;
    files::sync_names(folder)?;
    fs::remove_file(from)
}
