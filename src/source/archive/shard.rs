//! Finds the files that `path` stands for.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use walkdir::{DirEntry, WalkDir};

use super::part::ShardStamp;
use super::{channel, pattern, splits};
use crate::base::error::{Error, Result, error};
use crate::base::text;
use crate::source::links::LinkCounts;
use crate::source::remote::{RemoteConfig, Store, is_url};

/// How many requests are under way at once, when sizes are asked for.
pub const CONCURRENT_REQUESTS: usize = 32;

/// How the files of one format are named.
pub trait ShardNames: Sync {
    /// What messages call the format.
    fn format(&self) -> &'static str;

    /// Whether a file in a folder is taken for a shard, by its name.
    fn is_shard_name(&self, path: &str) -> bool;
}

/// Where a shard's bytes are.
pub enum ShardLocation {
    Local(PathBuf, ShardStamp),
    Remote(Store, String),
    #[cfg(any(fuzzing, test))]
    Memory(bytes::Bytes),
}

/// One file of the source. "Shard" is the formats' word; a process's share is a rank's here.
pub struct Shard {
    pub location: ShardLocation,
    /// Its path below what `path` names, which stays the same when the data moves.
    pub name: String,
    /// For a URL that no listing gave, it is known only once the file has been asked for.
    pub size: OnceLock<u64>,
    /// The checksum of its size and its first bytes, as they were first read.
    pub head_checksum: OnceLock<u32>,
    /// The checksum of all its samples' headers, as they were first read.
    pub digest: OnceLock<u32>,
}

impl Shard {
    pub fn new(location: ShardLocation, name: String, size: Option<u64>) -> Self {
        let size = size.map(OnceLock::from).unwrap_or_default();
        Self { location, name, size, head_checksum: OnceLock::new(), digest: OnceLock::new() }
    }

    /// The file's size. Asks the server, unless it is known.
    pub fn find_size(&self) -> Result<u64> {
        match (self.size.get(), &self.location) {
            (None, ShardLocation::Remote(store, path)) => {
                let size = store.size(path)?;
                Ok(*self.size.get_or_init(|| size))
            }
            (size, _) => Ok(*size.expect("a local file is found with its size")),
        }
    }

    /// Its time of modification or its ETag, where that is known. A copy of the file may have another.
    pub fn version(&self) -> Option<String> {
        match &self.location {
            ShardLocation::Local(_, stamp) => stamp.modified.map(|time| format!("{time:?}")),
            ShardLocation::Remote(store, path) => store.version(path).map(|version| version.to_string()),
            #[cfg(any(fuzzing, test))]
            ShardLocation::Memory(_) => None,
        }
    }

    /// Its whole path, without credentials.
    pub fn display_path(&self) -> String {
        match &self.location {
            ShardLocation::Local(path, _) => path.display().to_string(),
            ShardLocation::Remote(store, path) => store.shown(path),
            #[cfg(any(fuzzing, test))]
            ShardLocation::Memory(_) => self.name.clone(),
        }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.location, ShardLocation::Remote(..))
    }

    pub fn file_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }
}

/// The shards that `path` stands for: at least one, in the order of braces, and otherwise of names.
pub fn find(path: &Path, format: &dyn ShardNames, remote: &RemoteConfig) -> Result<Vec<Shard>> {
    if is_url(path) {
        remote_shards(&path.to_string_lossy(), format, remote)
    } else {
        local_shards(path, format)
    }
}

fn local_shards(path: &Path, format: &dyn ShardNames) -> Result<Vec<Shard>> {
    // What exists is no pattern, whatever its name.
    let root = path.ancestors().find(|root| root.exists()).unwrap_or(Path::new(""));
    let rest =
        path.strip_prefix(root).unwrap_or(path).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    let mut shards = Vec::new();
    for name in pattern::expand(&rest)? {
        let (folder, wildcard) = split_at_wildcard(&name);
        let start = if folder.is_empty() { root.to_owned() } else { root.join(folder) };
        let start = if start.as_os_str().is_empty() { ".".into() } else { start };
        if wildcard.is_none() && !start.is_dir() {
            let name = text::key(start.file_name().unwrap_or_default().as_encoded_bytes()).into_owned();
            shards.push(local_shard(start, name)?);
            continue;
        }
        let depth = wildcard.filter(|text| !text.contains("**")).map(|text| text.split('/').count());
        let walk =
            WalkDir::new(&start).follow_links(true).min_depth(1).max_depth(depth.unwrap_or(usize::MAX));
        let mut found = Vec::new();
        let mut links = LinkCounts::default();
        let is_visible = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
        for entry in walk.into_iter().filter_entry(is_visible) {
            let path = match entry {
                Ok(entry) if entry.file_type().is_dir() => {
                    links.visit(&entry)?;
                    continue;
                }
                Ok(entry) => entry.into_path(),
                Err(cause) if cause.loop_ancestor().is_some() => continue,
                // A broken link matters only if it has a shard's name.
                Err(cause) => match cause.path().filter(|path| path.is_symlink() && !path.exists()) {
                    Some(link) => link.to_owned(),
                    None => return Err(unreadable(&start, cause)),
                },
            };
            let name = text::key(path.strip_prefix(&start).unwrap_or(&path).as_os_str().as_encoded_bytes());
            let name = name.replace(std::path::MAIN_SEPARATOR, "/");
            if is_wanted(&name, wildcard, format) {
                found.push(local_shard(path, name)?);
            }
        }
        shards.extend(sorted(found, &start.display().to_string(), wildcard, format)?);
    }
    Ok(shards)
}

fn local_shard(path: PathBuf, name: String) -> Result<Shard> {
    let metadata = path.metadata().map_err(|cause| unreadable(&path, &cause).with_source(cause))?;
    if !metadata.is_file() {
        return Err(unreadable(&path, "it is not a regular file"));
    }
    Ok(Shard::new(ShardLocation::Local(path, ShardStamp::of(&metadata)), name, Some(metadata.len())))
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    error!(Source, "cannot read {}: {cause}", path.display())
        .with_help("`source.path` or --input must name shards: a file, a folder, a pattern or a URL")
}

fn remote_shards(url: &str, format: &dyn ShardNames, remote: &RemoteConfig) -> Result<Vec<Shard>> {
    let (store, path) = Store::open(url, remote)?;
    let object = |path: &str| {
        let name = store.decoded(path.rsplit('/').next().unwrap_or(path));
        Shard::new(ShardLocation::Remote(store.clone(), path.into()), name, None)
    };
    let listed = |folder: &str, wildcard: Option<&str>| {
        let wildcard = wildcard.map(|wildcard| store.decoded(wildcard));
        let mut found = Vec::new();
        for (name, size) in store.files(folder)? {
            let location = ShardLocation::Remote(store.clone(), store.child(folder, &name));
            let name = name.trim_start_matches('/');
            let is_hidden = name.split('/').any(|part| part.starts_with('.'));
            if !is_hidden && is_wanted(name, wildcard.as_deref(), format) {
                found.push(Shard::new(location, name.into(), Some(size)));
            }
        }
        Ok(found)
    };
    let sorted_in =
        |folder: &str, wildcard: Option<&str>, found| sorted(found, &store.shown(folder), wildcard, format);
    let is_folder = url.split('?').next().is_some_and(|url| url.ends_with('/'));
    let paths = pattern::expand(&path)?;
    let found = channel::map(&paths, CONCURRENT_REQUESTS, |path| match split_at_wildcard(path) {
        (folder, wildcard) if is_folder || wildcard.is_some() => {
            sorted_in(folder, wildcard, listed(folder, wildcard)?)
        }
        _ if format.is_shard_name(&store.decoded(path)) => Ok(vec![object(path)]),
        // It is a folder, or a file with an unusual name.
        _ => listed(path, None).and_then(|found| sorted_in(path, None, found)).or_else(|cause: Error| {
            let shard = object(path);
            shard.find_size().map_err(|_| cause)?;
            Ok(vec![shard])
        }),
    })?;
    Ok(found.into_iter().flatten().collect())
}

/// The folders before the first wildcard, and the pattern from there on.
fn split_at_wildcard(path: &str) -> (&str, Option<&str>) {
    let plain = path.split_inclusive('/').take_while(|part| !pattern::has_wildcard(part)).map(str::len).sum();
    let (folder, wildcard) = path.split_at(plain);
    (folder.trim_end_matches('/'), Some(wildcard).filter(|text| !text.is_empty()))
}

fn is_wanted(name: &str, wildcard: Option<&str>, format: &dyn ShardNames) -> bool {
    wildcard.map_or_else(|| format.is_shard_name(name), |wildcard| pattern::matches(wildcard, name))
}

/// Sorts the shards of one folder by name. Fails if there are none, or if a whole folder mixes splits.
fn sorted(
    mut found: Vec<Shard>,
    folder: &str,
    wildcard: Option<&str>,
    format: &dyn ShardNames,
) -> Result<Vec<Shard>> {
    found.sort_by(|a, b| a.name.cmp(&b.name));
    match wildcard {
        None if !found.is_empty() => {
            splits::check(folder, &Vec::from_iter(found.iter().map(|shard| shard.name.as_str())))?;
            Ok(found)
        }
        Some(_) if !found.is_empty() => Ok(found),
        Some(wildcard) => Err(error!(Source, "no file in {folder} matches `{wildcard}`")
            .with_help("`*` and `?` stay within a name, and `**/` stands for any folders")),
        None => Err(error!(Source, "there are no {} shards in {folder}", format.format())
            .with_help("if they have unusual names, give a pattern such as `train-*`")),
    }
}
