//! Moves or deletes a file, and never one that has taken its place.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::ledger::Stamp;
use super::shown;
use super::tree::metadata;
use crate::base::error::{Result, error};
use crate::base::files;

/// No call removes a file only if it is a certain one. So it first gets a name that no writer uses.
const ASIDE: &str = ".feedmill-aside.";

#[derive(PartialEq)]
pub enum Disposal {
    /// The file is no longer in the folder.
    Gone,
    /// It is reached through a link that leads out of the folder, and so has been left alone.
    Outside,
}

/// Moves the file under `to`, or else deletes it.
pub fn dispose(root: &Path, key: &Path, stamp: Stamp, to: Option<&Path>) -> Result<Disposal> {
    let (path, target) = (root.join(key), to.map(|to| to.join(key)));
    let attempt = || {
        let folder = path.parent().unwrap_or(root).canonicalize()?;
        if !folder.starts_with(root.canonicalize()?) {
            return Ok(Disposal::Outside);
        }
        // By the path without links, which a link that changes now cannot lead elsewhere.
        take_away(&folder.join(key.file_name().unwrap_or_default()), key, stamp, target.as_deref())?;
        Ok(Disposal::Gone)
    };
    attempt().or_else(|cause: io::Error| match &target {
        _ if cause.kind() == ErrorKind::NotFound && root.exists() && !path.exists() => Ok(Disposal::Gone),
        Some(to) => Err(error!(Source, "cannot move {} to {}: {cause}", shown(&path), shown(to))
            .with_help("both folders must be writable, and `source.move_to` must have room")),
        None => Err(error!(Source, "cannot delete {}: {cause}", shown(&path))
            .with_help("make its folder writable, or set `source.after = \"keep\"`")),
    })
}

fn take_away(path: &Path, key: &Path, stamp: Stamp, target: Option<&Path>) -> io::Result<()> {
    let is_same = |path: &Path| metadata(path).map(|file| Stamp::new(key, &file) == stamp);
    let remove = |path: &Path| target.map_or_else(|| fs::remove_file(path), |to| relocate(path, to, stamp));
    if !is_same(path)? {
        return Ok(());
    }
    let mut name = OsString::from(ASIDE);
    name.extend(path.file_name());
    let aside = path.with_file_name(name);
    match fs::rename(path, &aside) {
        // The longer name does not fit.
        Err(cause) if cause.kind() == ErrorKind::InvalidFilename => return remove(path),
        renamed => renamed?,
    }
    match is_same(&aside).and_then(|is_same| is_same.then(|| remove(&aside)).transpose()) {
        Ok(Some(())) => Ok(()),
        outcome => outcome.and(rename_beside(&aside, path, stamp)).map(drop),
    }
}

pub fn name_before_aside(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.as_encoded_bytes().strip_prefix(ASIDE.as_bytes())?;
    // SAFETY: these are the bytes of an `OsStr`, split just after valid UTF-8.
    Some(path.with_file_name(unsafe { std::ffi::OsStr::from_encoded_bytes_unchecked(name) }))
}

/// Brings back a file that a killed process had set aside, and gives its key.
pub fn recover(root: &Path, aside: &Path) -> Option<(PathBuf, Metadata)> {
    let warn = |cause: &io::Error| tracing::warn!("cannot give {} its name back: {cause}", shown(aside));
    let path = rename_beside(aside, &name_before_aside(aside)?, Stamp(0)).inspect_err(warn).ok()?;
    Some((path.strip_prefix(root).ok()?.into(), metadata(&path).ok()?))
}

/// Renames without overwriting: where `a.jpg` is taken, to `a.1f2e3d4c.jpg`.
fn rename_beside(from: &Path, to: &Path, stamp: Stamp) -> io::Result<PathBuf> {
    let mut file = TempPath::try_from_path(from)?;
    file.disable_cleanup(true);
    let (mut target, mut number) = (to.to_owned(), stamp.0 as u32);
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

fn relocate(from: &Path, to: &Path, stamp: Stamp) -> io::Result<()> {
    let folder = to.parent().unwrap_or(to);
    files::create_folder(folder)?;
    // A relative link would lead nowhere from there.
    if !from.is_symlink() {
        match rename_beside(from, to, stamp) {
            Err(cause) if cause.kind() == ErrorKind::CrossesDevices => {}
            renamed => return renamed.map(drop),
        }
    }
    // Named by the stamp, so that the next try replaces what a killed one left.
    let part = TempPath::try_from_path(folder.join(format!(".feedmill-{stamp}.part")))?;
    _ = fs::remove_file(&part);
    fs::copy(from, &part)?;
    let copy = File::options().read(true).write(cfg!(windows)).open(&part)?;
    // Not every file system takes times.
    _ = from.metadata().and_then(|file| copy.set_modified(file.modified()?));
    copy.sync_all()?;
    rename_beside(&part, to, stamp)?;
    files::sync_names(folder)?;
    fs::remove_file(from)
}
