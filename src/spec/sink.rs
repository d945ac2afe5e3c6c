//! Checks `[sink]`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{OutputConfig, Spec};
use crate::base::error::{Result, error};
use crate::base::format::keywords;
use crate::source::SourceConfig;
use crate::source::parse::live::time;
use crate::source::parse::remote;
use crate::source::remote::{is_url, join, shown};
use crate::store::Place;
use crate::tree::TreeNode;

const DEFAULT_ROLL_BYTES: u64 = 256 << 20;
/// S3 takes 5 GiB in one request, and a shard may outgrow `roll_bytes` by a batch.
const MAX_S3_ROLL_BYTES: u64 = 4 << 30;
/// The default of `max_bytes`, which is that of a NATS server's `max_payload`.
const DEFAULT_MAX_MESSAGE_BYTES: u64 = 1 << 20;
/// The default of `roll_after` for a live source.
const LIVE_ROLL_AFTER: Duration = Duration::from_secs(60);
/// The default of `retry_for` for a source that has an end.
const FINITE_RETRY_FOR: Duration = Duration::from_secs(120);

keywords! {
    /// The files in an output folder.
    FileKind {
        /// One safetensors file for each batch, from `--out` alone.
        Batches = "batches",
        /// Shards of tensors.
        Safetensors = "safetensors",
        /// WebDataset shards.
        Tar = "tar",
        /// One picture for each row.
        Images = "images",
    }
}

/// `[sink]` after its checks, or `--out` alone.
#[derive(Clone)]
pub struct SinkConfig {
    pub target: SinkTarget,
    /// How long an outage may last. `None` for no limit.
    pub retry_for: Option<Duration>,
    /// For a sink of messages, the most bytes of one with its headers.
    pub max_message_bytes: Option<u64>,
}

/// Where a sink writes.
#[derive(Clone)]
pub enum SinkTarget {
    Folder(FolderConfig),
    #[cfg(feature = "nats")]
    Nats(crate::source::live::nats::connect::Connection, String),
}

/// The keys of a sink that writes files.
#[derive(Clone)]
pub struct FolderConfig {
    pub kind: FileKind,
    pub place: Place,
    pub roll_bytes: u64,
    pub roll_after: Option<Duration>,
    /// Whether another finite run's files are cleared.
    pub overwrite: bool,
}

impl SinkConfig {
    pub fn folder(&self) -> Option<&FolderConfig> {
        match &self.target {
            SinkTarget::Folder(folder) => Some(folder),
            #[cfg(feature = "nats")]
            SinkTarget::Nats(..) => None,
        }
    }

    /// Whether the sink stores JPEG or PNG files, and not tensors.
    pub fn takes_pictures(&self) -> bool {
        self.folder().is_none_or(|folder| matches!(folder.kind, FileKind::Tar | FileKind::Images))
    }

    /// Refuses outputs of which the sink would store nothing.
    pub(super) fn check_outputs(&self, outputs: &[OutputConfig]) -> Result<()> {
        let encoded = outputs.iter().find(|output| output.encoding.is_some());
        match (self.folder().map(|folder| folder.kind), encoded) {
            (Some(FileKind::Batches | FileKind::Safetensors), Some(output)) => {
                Err(error!(Spec, "output `{}` has `encode`, and safetensors files hold tensors", output.name)
                    .with_help("remove `encode`, or add a `[sink]` of the kind `tar` or `images`"))
            }
            (None, _) if outputs.iter().filter(|output| output.encoding.is_some()).count() > 1 => {
                Err(error!(Spec, "a message holds one picture, and several outputs have `encode`")
                    .with_help("keep one, or use a `tar` sink"))
            }
            _ => Ok(()),
        }
    }
}

impl std::fmt::Display for SinkConfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.target {
            SinkTarget::Folder(folder) => write!(f, "{} {}", folder.kind, folder.place),
            #[cfg(feature = "nats")]
            SinkTarget::Nats(connection, subject) => write!(f, "nats `{subject}` at {}", connection.servers),
        }
    }
}

/// Reads the description's sink, if it has one.
pub fn read(spec: &Spec, source: &SourceConfig) -> Result<Option<SinkConfig>> {
    let Some(node) = spec.root().get("sink") else { return spec.out.clone().map(batch_files).transpose() };
    const KINDS: [&str; 4] = ["safetensors", "tar", "images", "nats"];
    node.entries()?;
    let kind = node.require("kind", format_args!("add one of `{}`", KINDS.join("`, `")))?;
    let target = match kind.choice("kind of sink", &KINDS)? {
        0 => folder(&node, FileKind::Safetensors, spec, source)?,
        1 => folder(&node, FileKind::Tar, spec, source)?,
        2 => folder(&node, FileKind::Images, spec, source)?,
        _ => nats(&node, spec)?,
    };
    let retry_for = optional_time(&node, "retry_for", Duration::ZERO)?;
    let retry_for = retry_for.or((!source.is_live()).then_some(FINITE_RETRY_FOR));
    let max_bytes = node.read("max_bytes", TreeNode::bytes)?.unwrap_or(DEFAULT_MAX_MESSAGE_BYTES);
    let max_message_bytes = (!matches!(target, SinkTarget::Folder(_))).then_some(max_bytes);
    Ok(Some(SinkConfig { target, retry_for, max_message_bytes }))
}

fn optional_time(node: &TreeNode, key: &str, min: Duration) -> Result<Option<Duration>> {
    node.read(key, |_| time(node, key, min, min))
}

/// The sink of `--out` alone, which is not retried.
fn batch_files(path: PathBuf) -> Result<SinkConfig> {
    if is_url(&path) {
        return Err(error!(Spec, "--out cannot be a URL without a `[sink]`, but is {}", shown(&path))
            .with_help("give a path on this machine, or add a `[sink]` to write to S3"));
    }
    let place = Place::local(path);
    let folder =
        FolderConfig { kind: FileKind::Batches, place, roll_bytes: 0, roll_after: None, overwrite: false };
    Ok(SinkConfig {
        target: SinkTarget::Folder(folder),
        retry_for: Some(Duration::ZERO),
        max_message_bytes: None,
    })
}

fn folder(node: &TreeNode, kind: FileKind, spec: &Spec, source: &SourceConfig) -> Result<SinkTarget> {
    let mut keys = vec!["kind", "path", "remote", "retry_for", "overwrite"];
    if kind != FileKind::Images {
        keys.extend(["roll_bytes", "roll_after"]);
    }
    remote::refuse_credentials(node, &keys)?;
    node.allow(&keys)?;
    let written = node.read("path", |path| Ok(join(&spec.base, path.text()?.as_ref())))?;
    // A description may leave `path` to `--out`, so only a start requires it.
    let path = spec.out.clone().or(written).unwrap_or_default();
    let is_s3 = path.to_string_lossy().trim_start().to_lowercase().starts_with("s3://");
    if is_url(&path) && !is_s3 {
        return Err(error!(Spec, "a sink cannot write to {}", shown(&path))
            .with_help("give a folder on this machine, or `s3://BUCKET/FOLDER`"));
    }
    if let Some(watched) =
        source.watched_folder().filter(|watched| kind == FileKind::Images && is_inside(&path, watched))
    {
        return Err(error!(
            Spec,
            "the sink's pictures would be read again, since it lies in {}",
            watched.display()
        )
        .with_help("give it a `path` outside the watched folder"));
    }
    let roll_bytes = |size: &TreeNode| match size.bytes()? {
        bytes if is_s3 && bytes > MAX_S3_ROLL_BYTES => Err(size.expected("at most \"4GiB\" on S3")),
        bytes => Ok(bytes),
    };
    let roll_after = optional_time(node, "roll_after", Duration::from_millis(1))?;
    Ok(SinkTarget::Folder(FolderConfig {
        kind,
        place: Place { path, remote: remote::read(node)? },
        roll_bytes: node.read("roll_bytes", roll_bytes)?.unwrap_or(DEFAULT_ROLL_BYTES),
        roll_after: roll_after.or(source.is_live().then_some(LIVE_ROLL_AFTER)),
        overwrite: node.read("overwrite", TreeNode::flag)?.unwrap_or(false),
    }))
}

/// Whether `path`, which need not exist yet, is `folder` or lies in it.
fn is_inside(path: &Path, folder: &Path) -> bool {
    let (Ok(path), Ok(folder)) = (std::path::absolute(path), folder.canonicalize()) else { return false };
    let existing = path.ancestors().find_map(|ancestor| ancestor.canonicalize().ok());
    existing.is_some_and(|existing| existing.starts_with(folder))
}

#[cfg(feature = "nats")]
fn nats(node: &TreeNode, spec: &Spec) -> Result<SinkTarget> {
    use crate::source::live::nats::connect::Connection;

    if spec.out.is_some() {
        return Err(error!(Spec, "--out does not apply to a `nats` sink").with_help("set `sink.subject`"));
    }
    let connection = Connection::read(node, |file| Ok(spec.base.join(file.text()?)))?;
    node.allow(&[
        "kind",
        "url",
        "subject",
        "max_bytes",
        "retry_for",
        "credentials",
        "tls_ca",
        "tls_cert",
        "tls_key",
    ])?;
    let subject = node.require("subject", "name a subject that a JetStream stream stores")?;
    let is_token = |token: &str| {
        !matches!(token, "" | "*" | ">") && !token.contains(|c: char| c.is_whitespace() || c.is_control())
    };
    if !subject.text()?.split('.').all(is_token) {
        return Err(subject.expected("a subject without wildcards, such as \"thumbnails.small\""));
    }
    Ok(SinkTarget::Nats(connection, subject.text()?.into()))
}

#[cfg(not(feature = "nats"))]
fn nats(node: &TreeNode, _: &Spec) -> Result<SinkTarget> {
    let help = "build it with `--features nats`, or add the feature `nats` to the dependency on feedmill";
    Err(node.error("this build has no `nats` sink").with_help(help))
}
