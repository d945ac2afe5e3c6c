//! Checks `[source]`.

mod listing;

use std::path::{Path, PathBuf};

use super::Spec;
use super::remote;
use super::source_builder::Attached;
use super::{archive, clips, coco, live, source_parts};
use crate::base::error::{Result, error};
use crate::source::media::FileFilter;
use crate::source::remote::{is_url, join, shown};
use crate::source::{Kind, Masks, SourceConfig};
use crate::tree::Entry;

/// Each kind with its own keys.
const KINDS: [(&str, &[&str]); 13] = [
    ("folder", listing::FOLDER),
    ("list", listing::LIST),
    ("coco", coco::KEYS),
    ("zip", &["path", "parts", "lead", "pair", "shortest"]),
    ("mix", &["path", "parts"]),
    ("video", clips::VIDEO),
    ("frames", clips::FRAMES),
    ("tar", archive::KEYS),
    ("tfrecord", archive::KEYS),
    ("push", live::PUSH),
    ("watch", live::WATCH),
    ("nats", live::NATS),
    ("stream", live::STREAM),
];
/// The kinds from this one on are streams.
const FIRST_STREAM: usize = 7;
const OUTER: [&str; 6] = ["shuffle", "exif", "allow_truncated", "alpha", "labels_on", "epoch_size"];
const BALANCE: [&str; 2] = ["balanced", "class_weights"];

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Outer,
    InZip,
    InMix,
}

/// Where a source stands in the description.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub spec: &'a Spec,
    pub role: Role,
    pub attached: Option<&'a Attached>,
    /// The `path` of the zip or mix around it.
    pub within: Option<&'a Path>,
}

impl Place<'_> {
    pub fn path(&self, entry: &Entry) -> Result<PathBuf> {
        let text = entry.text()?;
        // Paths from code start from the working directory, and not from the pipeline file.
        Ok(match self.attached.and_then(|attached| attached.path(entry.key(), text)) {
            Some(path) => join(self.within.unwrap_or(Path::new("")), path),
            None => join(self.within.unwrap_or(&self.spec.base), text.as_ref()),
        })
    }

    pub fn local_path(&self, entry: &Entry) -> Result<PathBuf> {
        let path = self.path(entry)?;
        check_local(entry.key(), &path).map(|()| path)
    }
}

pub fn check_local(key: &str, path: &Path) -> Result<()> {
    if !is_url(path) {
        return Ok(());
    }
    Err(error!(Spec, "this source's `{key}` cannot be a URL, but is {}", shown(path)).with_help(
        "copy it to this machine; only folders of images, lists and shards can be read from a server",
    ))
}

pub fn read(entry: &Entry, spec: &Spec) -> Result<SourceConfig> {
    read_at(entry, Place { spec, role: Role::Outer, attached: Some(&spec.attached), within: None })
}

pub fn read_at(entry: &Entry, place: Place) -> Result<SourceConfig> {
    let located = |entry: &Entry| place.path(entry);
    let input = place.spec.input.clone().filter(|_| place.role == Role::Outer);
    // Shards may have a list of paths, which they read themselves.
    let is_several =
        entry.get("path").is_some_and(|path| path.value.is_array()) && archive::format(entry).is_some();
    let path = if is_several { input } else { input.or(entry.read("path", located)?) };
    let kind = match place.attached.and_then(|attached| attached.own.clone()) {
        Some(own) => allow(entry, place.role, &[]).map(|()| Kind::Own(own))?,
        None => kind(entry, place, path.as_deref())?,
    };
    let suffix = entry.read("mask_suffix", Entry::text)?;
    if suffix.is_some() {
        entry.require("masks", "name the folder of masks, or remove `mask_suffix`")?;
    }
    let masks = entry
        .read("masks", |masks| place.local_path(masks))?
        .map(|folder| Masks { folder, suffix: suffix.unwrap_or("").into() });
    let source = SourceConfig {
        kind,
        path,
        masks,
        balance: source_parts::balance(entry)?,
        epoch_size: entry.read("epoch_size", |size| size.integer(1..=1 << 40))?,
    };
    match entry.get("epoch_size").filter(|_| !source.is_weighted()) {
        Some(size) => Err(size
            .error("`epoch_size` is for a source that is drawn by weight")
            .with_help("remove it, or use it with a mix, `balanced` or `class_weights`")),
        None => Ok(source),
    }
}

fn allow(entry: &Entry, role: Role, own: &[&str]) -> Result<()> {
    let placed: &[&str] = match role {
        Role::Outer => &[&OUTER[..], &BALANCE].concat(),
        Role::InMix => &[&["weight"], &BALANCE[..]].concat(),
        Role::InZip => &[],
    };
    let mut misplaced = OUTER.iter().chain(&BALANCE).filter(|key| !placed.contains(key));
    match misplaced.find_map(|key| entry.get(key)) {
        Some(found) => Err(found
            .error(format_args!(
                "`{}` belongs to the outer source, not to the part `{}`",
                found.key(),
                entry.key()
            ))
            .with_help("move it to `[source]`, where it holds for all parts")),
        None => {
            let known = [&["kind"], placed, own].concat();
            remote::refuse_credentials(entry, &known).and_then(|()| entry.allow(&known))
        }
    }
}

fn kind(entry: &Entry, place: Place, path: Option<&Path>) -> Result<Kind> {
    let kind = entry.read("kind", |kind| kind.choice("kind of source", &KINDS.map(|kind| kind.0)))?;
    // Without a kind, a misspelt `kind` is the likelier fault.
    allow(
        entry,
        place.role,
        &kind.map_or_else(|| KINDS.map(|kind| kind.1).concat(), |at| KINDS[at].1.into()),
    )?;
    entry.require("kind", "add `kind = \"folder\"`, or another kind of source")?;
    let (is_stream, (kind, keys)) = (kind >= Some(FIRST_STREAM), KINDS[kind.unwrap_or_default()]);
    let by_index = BALANCE
        .iter()
        .find_map(|key| entry.get(key))
        .or(entry.get("kind").filter(|_| place.role != Role::Outer));
    if let Some(key) = by_index.filter(|_| is_stream) {
        return Err(key
            .error(format_args!(
                "a `{kind}` source is a stream, and cannot be zipped, mixed or drawn by weight"
            ))
            .with_help("those need a `folder`, a `list`, `coco`, `video` or `frames`"));
    }
    if place.role != Role::Outer && !keys.contains(&"parts") {
        entry.require("path", "each part has its own, which starts from that of `[source]`")?;
    }
    if let ("coco" | "watch" | "video" | "frames", Some(path)) = (kind, path) {
        check_local("path", path)?;
    }
    let around = Place { within: path.or(place.within), ..place };
    let classes = entry.read("classes", classes)?;
    Ok(match kind {
        "folder" => Kind::Folder(listing::files(kind, entry, place, classes)?),
        "list" | "video" | "frames" => {
            let list = listing::list(entry, place, listing::files(kind, entry, place, classes)?)?;
            if kind == "list" {
                Kind::List(list)
            } else {
                Kind::Clips(clips::read(kind, entry, place, list)?)
            }
        }
        "coco" => Kind::Coco(coco::read(entry, place)?),
        "tar" | "tfrecord" => Kind::Archive(Box::new(archive::read(entry, place, path, classes)?)),
        "push" | "watch" | "nats" | "stream" => Kind::Live(live::read(kind, entry, place, path, classes)?),
        "zip" => source_parts::zip(entry, around)?,
        _ => source_parts::mix(entry, around)?,
    })
}

fn classes(entry: &Entry) -> Result<Vec<String>> {
    let classes = entry.texts()?;
    let mut seen = std::collections::HashSet::new();
    match classes.iter().find(|class| !seen.insert(*class)) {
        Some(class) => Err(entry.error(format_args!("the class `{class}` is listed twice"))),
        None => Ok(classes),
    }
}

/// The images that count, by the key `extensions`.
pub fn file_filter(entry: &Entry) -> Result<FileFilter> {
    Ok(FileFilter::images(entry.read("extensions", listing::extensions)?))
}
