//! A bucket or an HTTP server.

use std::io;
use std::sync::Arc;

use bytesize::ByteSize;
use reqwest::Method;

use super::client::{Client, RequestSpec};
use super::download::Download;
use super::fault::{Fault, FaultKind};
use super::retry::RetryPolicy;
use super::server::Server;
use super::threads::RemoteRuntime;
use super::transfer::ObjectTransfer;
use super::version::{Validator, VersionTable};
use super::{RemoteConfig, headers, listing};
use crate::base::error::{Error, ErrorKind, Result, error};
use crate::source::OpenedBytes;

/// Blocking access to the objects of one bucket or HTTP server.
///
/// Paths start from the top of the bucket or server, and are percent-encoded for HTTP. Names never are.
///
/// A store and its clones remember each object as they first saw it, and refuse to read it once it has changed.
/// Errors are of the kind `Source`, but for an image's own and for an object in cold storage.
#[derive(Clone)]
pub struct Store {
    pub(super) server: Arc<Server>,
    pub(super) runtime: Arc<RemoteRuntime>,
}

impl Store {
    /// The store that `url` lies in, and the path that it names, without its first and last slash.
    pub fn open(url: &str, config: &RemoteConfig) -> Result<(Self, String)> {
        let runtime = RemoteRuntime::shared()?;
        let (client, path) = runtime.block_on(Client::new(url, config))?;
        let retries = RetryPolicy::new(client.origin.clone(), config);
        let server = Arc::new(Server { client, retries, versions: VersionTable::default() });
        let store = Self { server, runtime };
        store.find_credentials()?;
        Ok((store, path))
    }

    /// The name and size of every file under `folder`, at any depth, in byte order. Names start from `folder`.
    pub fn files(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        let files = self.runtime.block_on(listing::files(&self.server, folder));
        files.map_err(|fault| self.listing_error(folder, &fault))
    }

    /// The names of the folders directly under `folder`, empty ones too.
    pub fn subfolders(&self, folder: &str) -> Result<Vec<String>> {
        let names = self.runtime.block_on(listing::subfolders(&self.server, folder));
        names.map_err(|fault| self.listing_error(folder, &fault))
    }

    /// The path of the file `name` in `folder`.
    pub fn child(&self, folder: &str, name: &str) -> String {
        self.server.client.child(folder, name)
    }

    /// The name that a path, or a part of one, stands for.
    pub fn decoded(&self, path: &str) -> String {
        self.server.client.decoded(path).into()
    }

    /// An object's size. Costs a request only where the object has not been seen yet.
    pub fn size(&self, path: &str) -> Result<u64> {
        if let Some(version) = self.server.versions.first(path) {
            return Ok(version.size);
        }
        let spec = RequestSpec { method: Method::HEAD, path, ..RequestSpec::default() };
        let head = self.runtime.block_on(self.server.retries.retry(|| self.server.send(&spec)));
        let size = match head.and_then(|response| headers::version_and_offset(&response)) {
            Ok((version, _)) => self.server.versions.check(path, version).map(|()| version.size),
            Err(fault) if fault.kind == FaultKind::Outage => Err(fault),
            // A signed URL holds only for GET, whose answer also says more about a fault.
            Err(_) => self.transfer(path, 0).map(|transfer| transfer.size()),
        };
        size.map_err(|fault| self.shard_error(path, &fault))
    }

    /// A hash of the ETag or date with which the object was first seen, if it had one. Costs no request.
    pub fn version(&self, path: &str) -> Option<u64> {
        let (Validator::ETag(hash)
        | Validator::Date(hash)
        | Validator::Listed(hash)
        | Validator::Content(hash)) = self.server.versions.first(path)?.validator?;
        Some(hash.into())
    }

    /// Starts to download from the byte `start`. The download holds at most `memory`, if that is not under
    /// [`MIN_DOWNLOAD_BYTES`](super::MIN_DOWNLOAD_BYTES).
    pub fn download(&self, path: &str, start: u64, memory: Option<u64>) -> Result<Download> {
        let transfer = self.transfer(path, start).map_err(|fault| self.shard_error(path, &fault))?;
        Ok(Download::new(self, path, transfer, memory))
    }

    /// Copies a whole file that is no sample, such as a list.
    pub fn copy_to(&self, path: &str, max_bytes: u64, into: &mut dyn io::Write) -> Result<()> {
        let failed = |fault| self.read_error(ErrorKind::Source, path, &fault);
        let mut transfer = self.transfer(path, 0).map_err(failed)?;
        if transfer.size() > max_bytes {
            let (size, limit) = (ByteSize(transfer.size()), ByteSize(max_bytes));
            return Err(error!(Source, "{} has {size}, more than the {limit} allowed", self.shown(path))
                .with_help("check that it is the file that you mean"));
        }
        loop {
            let bytes = self.runtime.block_on(transfer.next()).map_err(failed)?;
            if bytes.is_empty() {
                return Ok(());
            }
            into.write_all(&bytes)
                .map_err(|cause| error!(Source, "cannot keep a copy of {}: {cause}", self.shown(path)))?;
        }
    }

    /// The bytes of a shard in `range`, which must not be empty, and must lie within it.
    #[cfg(feature = "parquet")]
    pub fn read_range(&self, path: &str, range: std::ops::Range<u64>) -> Result<Vec<u8>> {
        self.part(path, range).map(|(bytes, _)| bytes).map_err(|fault| self.shard_error(path, &fault))
    }

    /// The bytes of a sample's file in `range`, which must start within it, and the file's size.
    #[cfg(feature = "video")]
    pub fn part_of_sample(&self, path: &str, range: std::ops::Range<u64>) -> Result<(Vec<u8>, u64)> {
        self.part(path, range).map_err(|fault| self.image_error(path, &fault))
    }

    #[cfg(any(feature = "parquet", feature = "video"))]
    fn part(&self, path: &str, range: std::ops::Range<u64>) -> Result<(Vec<u8>, u64), Fault> {
        self.runtime.block_on(async {
            let transfer =
                ObjectTransfer::open(self.server.clone(), path, range.start, Some(range.end)).await?;
            let size = transfer.size();
            Ok((transfer.take((range.end - range.start) as usize).await?, size))
        })
    }

    /// All of a small file that goes with an image. `None` if there is no such file.
    pub fn read_if_there(&self, path: &str, max_bytes: u64) -> Result<Option<Vec<u8>>> {
        let transfer = match self.transfer(path, 0) {
            Err(fault) if fault.kind == FaultKind::Missing => return Ok(None),
            opened => opened.map_err(|fault| self.image_error(path, &fault))?,
        };
        if transfer.size() > max_bytes {
            return Err(error!(Sample, "{} has more than {}", self.shown(path), ByteSize(max_bytes)));
        }
        self.runtime
            .block_on(transfer.take(usize::MAX))
            .map(Some)
            .map_err(|fault| self.image_error(path, &fault))
    }

    /// The first `len` bytes of an image, or all of a shorter one.
    pub fn head(&self, path: &str, len: usize) -> Result<Vec<u8>> {
        let failed = |fault| self.image_error(path, &fault);
        self.runtime.block_on(self.transfer(path, 0).map_err(failed)?.take(len)).map_err(failed)
    }

    /// Opens an image. Asks for nothing yet where the size is `listed`, and otherwise waits for the headers.
    pub fn image(&self, path: String, listed: Option<u64>) -> Result<OpenedBytes<'_>> {
        let (len, started) = match listed {
            Some(len) => (len, None),
            None => {
                let transfer = self.transfer(&path, 0).map_err(|fault| self.image_error(&path, &fault))?;
                (transfer.size(), Some(transfer))
            }
        };
        let fill = move |into: &mut [u8]| {
            let transfer = started.map_or_else(|| self.transfer(&path, 0), Ok);
            let filled = transfer.and_then(|transfer| self.runtime.block_on(transfer.fill(into)));
            filled.map_err(|mut fault| {
                if listed.is_some() && fault.kind == FaultKind::Changed {
                    fault.text = "it has changed since the folder was listed".into();
                }
                self.image_error(&path, &fault)
            })
        };
        Ok(OpenedBytes::Deferred { len, fill: Box::new(fill) })
    }

    /// The URL, without credentials or query.
    pub fn shown(&self, path: &str) -> String {
        self.server.client.shown(path)
    }

    fn transfer(&self, path: &str, start: u64) -> Result<ObjectTransfer, Fault> {
        self.runtime.block_on(ObjectTransfer::open(self.server.clone(), path, start, None))
    }

    /// The error of a shard: an outage, unless the shard is in cold storage.
    pub(super) fn shard_error(&self, path: &str, fault: &Fault) -> Error {
        let kind = if fault.kind == FaultKind::Archived { ErrorKind::Sample } else { ErrorKind::Source };
        self.read_error(kind, path, fault)
    }

    /// The error of an image, whose kind tells a bad image from an outage.
    fn image_error(&self, path: &str, fault: &Fault) -> Error {
        let is_bad_image = matches!(
            fault.kind,
            FaultKind::Missing | FaultKind::Changed | FaultKind::BadName | FaultKind::Archived
        );
        self.read_error(if is_bad_image { ErrorKind::Sample } else { ErrorKind::Source }, path, fault)
    }

    pub(super) fn read_error(&self, kind: ErrorKind, path: &str, fault: &Fault) -> Error {
        Error::new(kind, format_args!("cannot read {}: {}", self.shown(path), fault.text))
            .with_help(self.server.client.help(fault))
    }

    fn listing_error(&self, folder: &str, fault: &Fault) -> Error {
        // Many servers refuse a method that they do not know as they would a stranger.
        let help = match fault.status.map(|status| status.as_u16()) {
            _ if self.server.client.bucket().is_some() => fault.help(true),
            _ if self.server.client.hub().is_some() => self.server.client.help(fault),
            status if fault.kind == FaultKind::BadResponse || status == Some(403) => {
                "only S3 and WebDAV servers can be listed, by those who may; name shards with a pattern such as \
                 `train-{000..099}.tar`, or images with a `list` source whose `root` is this URL"
            }
            _ => fault.help(false),
        };
        error!(Source, "cannot list {}: {}", self.shown(folder), fault.text).with_help(help)
    }

    /// Fails early if S3 requests cannot be signed. Without keys, the client asks the cloud's own services, and off
    /// the cloud their silence would pass for an outage.
    fn find_credentials(&self) -> Result<()> {
        let Server { client, retries, .. } = &*self.server;
        let Some(signer) = client.bucket().and_then(|bucket| bucket.signer.as_ref()) else { return Ok(()) };
        let ask = || self.runtime.block_on(retries.wait(signer.check()));
        ask().or_else(|_| ask()).map_err(|fault| {
            error!(Source, "found no credentials for {}: {}", client.origin, fault.text).with_help(
                "set AWS_PROFILE, and log in if it needs that; or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or \
                 `source.remote.anonymous = true` for a public bucket",
            )
        })
    }
}
