//! A bucket or an HTTP server.

use std::io;
use std::sync::{Arc, Weak};

use bytesize::ByteSize;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};

use super::RemoteConfig;
use super::client::Client;
use super::download::Download;
use super::fault::{Cause, Fault};
use super::listing::{self, Listing};
use super::retry::Patience;
use crate::error::{Error, ErrorKind, Result, error};
use crate::source::Opened;

/// Paths start from the top of the bucket or server. Errors are of the kind `Source`, but for an image's own.
#[derive(Clone)]
pub struct Store {
    pub(super) server: Arc<Server>,
    threads: Arc<Threads>,
}

pub struct Server {
    pub client: Client,
    pub patience: Patience,
}

impl Store {
    /// Also gives the path that `url` names, with no slash at either end.
    pub fn open(url: &str, config: &RemoteConfig) -> Result<(Self, String)> {
        let (client, path) = Client::new(url, config)?;
        let patience = Patience::new(client.origin.clone(), config);
        let store = Self { server: Arc::new(Server { client, patience }), threads: Threads::shared()? };
        store.find_credentials()?;
        Ok((store, path))
    }

    /// The path and size of every object under `prefix`, at any depth, in byte order.
    pub fn list(&self, prefix: &str) -> Result<Vec<(String, u64)>> {
        Ok(self.listing(prefix, true)?.objects)
    }

    /// The paths of the folders directly under `prefix`, empty ones too.
    pub fn folders(&self, prefix: &str) -> Result<Vec<String>> {
        Ok(self.listing(prefix, false)?.folders)
    }

    pub fn size(&self, path: &str) -> Result<u64> {
        let Server { client, patience } = &*self.server;
        let head = async {
            let path = Path::parse(path)?;
            patience.retry(|| client.objects.head(&path)).await
        };
        let size = match self.block_on(head) {
            // A signed URL holds only for GET, whose answer also says more about a fault.
            Err(fault) if fault.cause != Cause::Outage => Download::start(self, path.into(), 0, true).size(),
            head => head.map(|object| object.size),
        };
        size.map_err(|fault| self.error(path, &fault))
    }

    /// Starts to download from the byte `start`, if the size is still as `listed`. All errors wrap an [`Error`].
    pub fn reader(&self, path: &str, start: u64, listed: u64) -> io::Result<Download> {
        let mut download = Download::start(self, path.into(), start, false);
        let fault = match download.size() {
            Ok(size) if size == listed => return Ok(download),
            Ok(_) => Fault::new(Cause::Changed, "its size has changed since the start"),
            Err(fault) => fault,
        };
        Err(io::Error::other(self.error(path, &fault)))
    }

    pub fn get(&self, path: &str, max_bytes: u64) -> Result<Vec<u8>> {
        let mut download = Download::start(self, path.into(), 0, true);
        let size = download.size().map_err(|fault| self.error(path, &fault))?;
        if size > max_bytes {
            let (size, limit) = (ByteSize(size), ByteSize(max_bytes));
            return Err(error!(Source, "{} has {size}, more than the {limit} allowed", self.shown(path))
                .with_help("check that it is the file that you mean"));
        }
        let mut bytes = vec![0; size as usize];
        download.fill(&mut bytes).map_err(|fault| self.error(path, &fault))?;
        Ok(bytes)
    }

    /// Asks for nothing yet where the size is `listed`, and otherwise for no more than the headers.
    pub fn image(&self, path: String, listed: Option<u64>) -> Result<Opened<'_>> {
        let start = move |path: &str| {
            let mut download = Download::start(self, path.into(), 0, listed.is_none());
            match download.size()? {
                size if listed.is_none_or(|listed| listed == size) => Ok((size, download)),
                _ => Err(Fault::new(Cause::Changed, "it has changed since the folder was listed")),
            }
        };
        let (len, started) = match listed {
            Some(len) => (len, None),
            None => {
                start(&path).map(|(len, it)| (len, Some(it))).map_err(|fault| self.blame(&path, &fault))?
            }
        };
        let fill = move |into: &mut [u8]| {
            let download = started.map_or_else(|| start(&path).map(|started| started.1), Ok);
            download.and_then(|download| download.fill(into)).map_err(|fault| self.blame(&path, &fault))
        };
        Ok(Opened::Deferred { len, fill: Box::new(fill) })
    }

    /// The URL, without credentials or query.
    pub fn shown(&self, path: &str) -> String {
        format!("{}/{path}", self.server.client.origin)
    }

    pub(super) fn error(&self, path: &str, fault: &Fault) -> Error {
        self.error_of(ErrorKind::Source, path, fault)
    }

    /// Tells a bad image from an outage.
    fn blame(&self, path: &str, fault: &Fault) -> Error {
        let is_own = matches!(fault.cause, Cause::Missing | Cause::Changed | Cause::BadName);
        self.error_of(if is_own { ErrorKind::Sample } else { ErrorKind::Source }, path, fault)
    }

    fn error_of(&self, kind: ErrorKind, path: &str, fault: &Fault) -> Error {
        Error::new(kind, format_args!("cannot read {}: {}", self.shown(path), fault.text))
            .with_help(fault.help(self.server.client.s3.is_some()))
    }

    fn listing(&self, prefix: &str, deep: bool) -> Result<Listing> {
        self.block_on(listing::list(&self.server, prefix, deep)).map_err(|fault| {
            let (url, is_s3) = (self.shown(prefix), self.server.client.s3.is_some());
            // Many servers refuse a method that they do not know as they would a stranger.
            let help = match fault.status.map(|status| status.as_u16()) {
                _ if is_s3 => fault.help(true),
                status if fault.cause == Cause::Answer || status == Some(403) => {
                    "only S3 and WebDAV servers can be listed, by those who may; name shards with a pattern such \
                     as `train-{000..099}.tar`, or images with a `list` source whose `root` is this URL"
                }
                _ => fault.help(false),
            };
            error!(Source, "cannot list {url}: {}", fault.text).with_help(help)
        })
    }

    /// Without keys, the client asks the cloud's own services. Elsewhere that would pass for an outage.
    fn find_credentials(&self) -> Result<()> {
        let Server { client, patience } = &*self.server;
        let Some(s3) = client.s3.as_ref().filter(|_| client.signs) else { return Ok(()) };
        let ask = || self.block_on(patience.wait(s3.credentials().get_credential()));
        ask().or_else(|_| ask()).map(drop).map_err(|fault| {
            error!(
                Source,
                "found no credentials for {}, and got none for a role: {}", client.origin, fault.text
            )
            .with_help(
                "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or `source.remote.anonymous = true` for a \
                     public bucket",
            )
        })
    }

    pub(super) fn runtime(&self) -> &Handle {
        &self.threads.handle
    }

    /// Tokio's own panics on a thread of the caller's runtime.
    fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        let _context = self.runtime().enter();
        pollster::block_on(tokio::task::unconstrained(future))
    }
}

/// The runtime that all stores share while there are any.
struct Threads {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl Threads {
    fn shared() -> Result<Arc<Self>> {
        static SHARED: Mutex<Weak<Threads>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock();
        if let Some(threads) = shared.upgrade() {
            return Ok(threads);
        }
        // One thread takes in what about eight can decode, TLS included.
        let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(8).min(8));
        let runtime = Builder::new_multi_thread()
            .worker_threads(workers)
            .thread_name("feedmill-remote")
            .enable_all()
            .build()
            .map_err(|cause| error!(Internal, "cannot start the threads for HTTP and S3: {cause}"))?;
        let threads = Arc::new(Self { handle: runtime.handle().clone(), runtime: Some(runtime) });
        *shared = Arc::downgrade(&threads);
        Ok(threads)
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // A plain drop would wait for any name that is being looked up.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
