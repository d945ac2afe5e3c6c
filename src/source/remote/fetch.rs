//! Downloads the object that a message names. Nothing is remembered of it, since addresses have no end.

use std::io::{Seek, Write};

use bytesize::ByteSize;
use tempfile::SpooledTempFile;
use url::Url;

use super::Store;
use super::allowed::{Address, AllowedUrls, not_allowed};
use super::client::RequestSpec;
use super::fault::{Fault, FaultKind};
use crate::base::error::{Error, ErrorKind, FailureCause, Result, error};
use crate::source::OpenedBytes;

/// A larger object waits on disk until its batch has room for it.
const MAX_IN_MEMORY: usize = super::MIN_DOWNLOAD_BYTES as usize;

impl Store {
    /// Blocks until the whole object is here. An error that is the object's own has the kind `Sample`.
    pub(super) fn fetch(&self, address: &Address, allowed: &AllowedUrls) -> Result<OpenedBytes<'static>> {
        let may_follow = |url: &Url| allowed.find(url.as_str()).is_some();
        let spec = RequestSpec {
            path: &address.path,
            query: address.query.clone(),
            may_follow: Some(&may_follow),
            ..RequestSpec::default()
        };
        let attempt = || async {
            let outcome = self.download_whole(&spec, allowed.max_bytes).await;
            let outage = outcome.as_ref().err().filter(|fault| fault.kind == FaultKind::Outage);
            allowed.set_outage(outage.map(|fault| format!("{}: {}", self.server.client.origin, fault.text)));
            outcome
        };
        let outcome = self.runtime.block_on(self.server.retries.retry(attempt));
        outcome.unwrap_or_else(|fault| Err(self.fetch_error(&address.path, &fault, allowed)))
    }

    /// Makes one attempt. The inner error is one that the server has no part in.
    async fn download_whole(
        &self,
        spec: &RequestSpec<'_>,
        max_bytes: u64,
    ) -> Result<Result<OpenedBytes<'static>>, Fault> {
        let cannot_keep = |cause| {
            error!(Source, "cannot keep {} in a temporary file: {cause}", self.shown(spec.path))
                .with_help("set TMPDIR to a folder that has room")
        };
        let mut response = self.server.send(spec).await?;
        let announced = response.content_length().unwrap_or(0);
        let mut copy = SpooledTempFile::new(MAX_IN_MEMORY);
        let mut len = 0;
        while announced.max(len) <= max_bytes {
            let Some(chunk) = self.server.retries.wait(response.chunk()).await? else {
                let rewound = copy.rewind().map_err(cannot_keep);
                return Ok(rewound.map(|()| OpenedBytes::Stream { reader: Box::new(copy), len }));
            };
            len += chunk.len() as u64;
            if let Err(cause) = copy.write_all(&chunk) {
                return Ok(Err(cannot_keep(cause)));
            }
        }
        let limit = ByteSize(max_bytes);
        Ok(Err(error!(Sample, "{} has more than `limits.max_bytes` ({limit})", self.shown(spec.path))
            .with_help("raise that limit")
            .caused_by(FailureCause::TooLarge)))
    }

    /// Tells a bad address from a server that serves none.
    fn fetch_error(&self, path: &str, fault: &Fault, allowed: &AllowedUrls) -> Error {
        let is_bad_address = match fault.kind {
            FaultKind::Redirected => return not_allowed(&format!("{}, after a redirect,", self.shown(path))),
            FaultKind::Outage | FaultKind::NoBucket | FaultKind::Untrusted => false,
            // S3 says this of one object too, and has other codes for wrong keys.
            FaultKind::Refused if self.server.client.bucket().is_some() => {
                fault.text.contains("AccessDenied")
            }
            _ => !allowed.remote.stop.is_cancelled(),
        };
        self.read_error(if is_bad_address { ErrorKind::Sample } else { ErrorKind::Source }, path, fault)
    }
}
