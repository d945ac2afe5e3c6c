//! Writes, reads back and removes whole objects on S3. Each call makes one attempt, and its error has the kind `Sink`.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, IF_NONE_MATCH};
use reqwest::{Body, Method, StatusCode};
use sha2::{Digest, Sha256};

use super::client::RequestSpec;
use super::fault::{Fault, FaultKind};
use super::{IfTaken, Store};
use crate::base::contents::Contents;
use crate::base::error::{Error, Result, error};

/// The body of a request, which can be sent again after a redirect.
pub struct Upload<'a> {
    contents: &'a Contents,
    /// The server checks the bytes against this, so that a damaged upload is never stored.
    pub sha256: String,
    /// The chunks that connections have taken.
    progress: Arc<AtomicU64>,
}

impl Upload<'_> {
    pub fn body(&self) -> Body {
        let progress = self.progress.clone();
        let count = move |chunk| {
            progress.fetch_add(1, Relaxed);
            chunk
        };
        Body::wrap_stream(futures::stream::iter(self.contents.chunks().map(count)))
    }
}

fn content_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("jpg") => "image/jpeg",
        Some("png") => "image/png",
        Some("json") => "application/json",
        _ => "application/octet-stream",
    }
}

impl Store {
    /// Stores an object, which appears whole or not at all. Gives false if another was kept in its place.
    pub fn put(&self, path: &str, contents: &Contents, if_taken: IfTaken) -> Result<bool> {
        let mut hash = Sha256::new();
        let mut len = 0;
        for chunk in contents.chunks() {
            let chunk = chunk.map_err(|cause| error!(Sink, "cannot read a temporary file: {cause}"))?;
            len += chunk.len() as u64;
            hash.update(chunk);
        }
        let upload = Upload { contents, sha256: hex::encode(hash.finalize()), progress: Arc::default() };
        let mut spec =
            RequestSpec { method: Method::PUT, path, upload: Some(&upload), ..RequestSpec::default() };
        spec.headers.insert(CONTENT_LENGTH, len.into());
        spec.headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type(path)));
        if if_taken == IfTaken::Keep {
            spec.headers.insert(IF_NONE_MATCH, HeaderValue::from_static("*"));
        }
        // The time-out counts from the last progress, since a large object takes long.
        let outcome = self.runtime.block_on(async {
            let mut sending = pin!(self.server.client.send(&spec));
            loop {
                let before = upload.progress.load(Relaxed);
                match self.server.retries.wait(async { Ok::<_, Fault>(sending.as_mut().await) }).await {
                    Err(_) if upload.progress.load(Relaxed) > before => {}
                    outcome => return outcome?,
                }
            }
        });
        match outcome {
            Ok(_) => Ok(true),
            Err(Fault { status: Some(StatusCode::PRECONDITION_FAILED), .. }) => Ok(false),
            Err(fault) => Err(self.sink_error("write", path, &fault)),
        }
    }

    /// An object's bytes, or `None` if there is no such object.
    pub fn get(&self, path: &str) -> Result<Option<Bytes>> {
        self.runtime.block_on(self.get_once(path)).map_err(|fault| self.sink_error("read", path, &fault))
    }

    /// Asks for an object until the server answers, for up to `retry_for`. It fails at once where the server refuses.
    pub fn wait_until_reachable(&self, path: &str) -> Result<()> {
        let answer = self.runtime.block_on(self.server.retries.retry(|| self.get_once(path)));
        answer.map(drop).map_err(|fault| self.sink_error("read", path, &fault))
    }

    async fn get_once(&self, path: &str) -> Result<Option<Bytes>, Fault> {
        match self.server.send(&RequestSpec { path, ..RequestSpec::default() }).await {
            Ok(response) => self.server.retries.wait(response.bytes()).await.map(Some),
            Err(fault) if fault.kind == FaultKind::Missing => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    pub fn remove(&self, path: &str) -> Result<()> {
        let spec = RequestSpec { method: Method::DELETE, path, ..RequestSpec::default() };
        let answer = self.runtime.block_on(self.server.send(&spec));
        answer.map(drop).map_err(|fault| self.sink_error("remove", path, &fault))
    }

    fn sink_error(&self, action: &str, path: &str, fault: &Fault) -> Error {
        let help = match fault.kind {
            FaultKind::Outage => {
                "check that the server is up, and `sink.remote.endpoint` or AWS_ENDPOINT_URL"
            }
            FaultKind::Refused => {
                "check AWS_PROFILE, or AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, and that they \
                 may list, read and write the bucket"
            }
            FaultKind::Untrusted => fault.help(true),
            _ => "check the bucket's name, `sink.remote.region` and `sink.remote.endpoint`",
        };
        error!(Sink, "cannot {action} {}: {}", self.shown(path), fault.text).with_help(help)
    }
}
