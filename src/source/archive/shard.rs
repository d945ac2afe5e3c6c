//! Finds the files that `path` stands for.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::WalkDir;

use super::{Format, channel, pattern};
use crate::error::{Error, Result, error};
use crate::source::remote::{RemoteConfig, Store, is_url};

/// Requests that are under way at once, when sizes are asked for.
const REQUESTS: usize = 32;

pub enum Location {
    Local(PathBuf, Option<SystemTime>),
    Remote(Store, String),
}

/// One file of the source. "Shard" is the formats' word; a process's share is a rank's here.
pub struct Shard {
    pub location: Location,
    /// Its path below what `path` names, which stays the same when the data moves.
    pub name: String,
    pub size: u64,
}

impl Shard {
    /// Its whole path, without credentials.
    pub fn shown(&self) -> String {
        match &self.location {
            Location::Local(path, _) => path.display().to_string(),
            Location::Remote(store, path) => store.shown(path),
        }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.location, Location::Remote(..))
    }

    pub fn file_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }
}

/// At least one, in the order of braces, and otherwise of names.
pub fn find(path: &Path, format: Format, remote: &RemoteConfig) -> Result<Vec<Shard>> {
    if is_url(path) { objects(&path.to_string_lossy(), format, remote) } else { files(path, format) }
}

fn files(path: &Path, format: Format) -> Result<Vec<Shard>> {
    // What exists is no pattern, whatever its name.
    let root = path.ancestors().find(|root| root.exists()).unwrap_or(Path::new(""));
    let rest =
        path.strip_prefix(root).unwrap_or(path).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    let mut shards = Vec::new();
    for name in pattern::expand(&rest)? {
        let (folder, wildcard) = split(&name);
        let start = if folder.is_empty() { root.to_owned() } else { root.join(folder) };
        let start = if start.as_os_str().is_empty() { ".".into() } else { start };
        if wildcard.is_none() && !start.is_dir() {
            let name = start.file_name().unwrap_or_default().to_string_lossy().into_owned();
            shards.push(file(start, name)?);
            continue;
        }
        let depth = wildcard.filter(|text| !text.contains("**")).map(|text| text.split('/').count());
        let walk =
            WalkDir::new(&start).follow_links(true).min_depth(1).max_depth(depth.unwrap_or(usize::MAX));
        let mut found = Vec::new();
        for entry in walk.into_iter().filter_entry(|at| !at.file_name().as_encoded_bytes().starts_with(b"."))
        {
            let path = match entry {
                Ok(entry) if entry.file_type().is_dir() => continue,
                Ok(entry) => entry.into_path(),
                Err(cause) if cause.loop_ancestor().is_some() => continue,
                // A broken link matters only if it has a shard's name.
                Err(cause) => match cause.path().filter(|path| path.is_symlink() && !path.exists()) {
                    Some(link) => link.to_owned(),
                    None => return Err(unreadable(&start, cause)),
                },
            };
            let name = path.strip_prefix(&start).unwrap_or(&path).to_string_lossy();
            let name = name.replace(std::path::MAIN_SEPARATOR, "/");
            if is_wanted(&name, wildcard, format) {
                found.push(file(path, name)?);
            }
        }
        shards.extend(sorted(found, &start.display().to_string(), wildcard, format)?);
    }
    Ok(shards)
}

fn file(path: PathBuf, name: String) -> Result<Shard> {
    let metadata = path.metadata().map_err(|cause| unreadable(&path, cause))?;
    if !metadata.is_file() {
        return Err(unreadable(&path, "it is not a regular file"));
    }
    Ok(Shard { location: Location::Local(path, metadata.modified().ok()), name, size: metadata.len() })
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    error!(Source, "cannot read {}: {cause}", path.display())
        .with_help("`source.path` or --input must name shards: a file, a folder, a pattern or a URL")
}

fn objects(url: &str, format: Format, remote: &RemoteConfig) -> Result<Vec<Shard>> {
    let (store, path) = Store::open(url, remote)?;
    let shard = |path: &str, name: &str, size| Shard {
        location: Location::Remote(store.clone(), path.into()),
        name: name.into(),
        size,
    };
    let object =
        |path: &str| Ok(vec![shard(path, path.rsplit('/').next().unwrap_or(path), store.size(path)?)]);
    let listed = |folder: &str, wildcard: Option<&str>| {
        let found = store.list(folder)?.into_iter().filter_map(|(path, size)| {
            let name = path.strip_prefix(folder)?.trim_start_matches('/');
            let is_hidden = name.split('/').any(|part| part.starts_with('.'));
            (!is_hidden && is_wanted(name, wildcard, format)).then(|| shard(&path, name, size))
        });
        sorted(found.collect(), &store.shown(folder), wildcard, format)
    };
    let is_folder = url.split('?').next().is_some_and(|url| url.ends_with('/'));
    let found = channel::map(&pattern::expand(&path)?, REQUESTS, |path| match split(path) {
        (folder, wildcard) if is_folder || wildcard.is_some() => listed(folder, wildcard),
        _ if format.has_name(path) => object(path),
        _ => listed(path, None).or_else(|cause| object(path).map_err(|_: Error| cause)),
    })?;
    Ok(found.into_iter().flatten().collect())
}

/// The folders before the first wildcard, and the pattern from there on.
fn split(path: &str) -> (&str, Option<&str>) {
    let plain = path.split_inclusive('/').take_while(|part| !pattern::has_wildcard(part)).map(str::len).sum();
    let (folder, wildcard) = path.split_at(plain);
    (folder.trim_end_matches('/'), Some(wildcard).filter(|text| !text.is_empty()))
}

fn is_wanted(name: &str, wildcard: Option<&str>, format: Format) -> bool {
    wildcard.map_or_else(|| format.has_name(name), |wildcard| pattern::matches(wildcard, name))
}

fn sorted(mut found: Vec<Shard>, folder: &str, wildcard: Option<&str>, format: Format) -> Result<Vec<Shard>> {
    found.sort_by(|a, b| a.name.cmp(&b.name));
    match wildcard {
        _ if !found.is_empty() => Ok(found),
        Some(wildcard) => Err(error!(Source, "no file in {folder} matches `{wildcard}`")
            .with_help("`*` and `?` stay within a name, and `**/` stands for any folders")),
        None => Err(error!(Source, "there are no {} shards in {folder}", format.name())
            .with_help("if they have unusual names, give a pattern such as `train-*`")),
    }
}
