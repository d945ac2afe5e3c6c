//! One version of one object, in order, over as many connections as that takes.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use crc32c::crc32c_append;
use reqwest::header::{HeaderValue, RANGE};
use reqwest::{Response, StatusCode};

use super::client::RequestSpec;
use super::fault::{Fault, FaultKind};
use super::headers;
use super::retry::RetryState;
use super::server::Server;
use super::version::{ObjectVersion, Validator};

/// Receives one object, and connects again where a connection breaks.
pub struct ObjectTransfer {
    server: Arc<Server>,
    path: String,
    /// The object as the first answer described it.
    version: ObjectVersion,
    /// The offset at which the transfer began.
    start: u64,
    /// The offset at which the transfer ends, if not at the object's end. More bytes may come all the same.
    end: Option<u64>,
    /// The offset of the next byte to give.
    position: u64,
    /// The CRC of the bytes that were given, where the object has no validator. It stands in for one.
    checksum: u32,
    /// `None` once its connection has broken.
    body: Option<ResponseBody>,
}

/// The body of one response.
struct ResponseBody {
    response: Response,
    /// The offset of its next byte in the object.
    offset: u64,
    /// The CRC of its bytes that an earlier connection has already given.
    repeated: u32,
}

impl ObjectTransfer {
    /// Requests the object from the byte `start`, and waits for the headers. Little of the body is received until it
    /// is asked for.
    pub async fn open(server: Arc<Server>, path: &str, start: u64, end: Option<u64>) -> Result<Self, Fault> {
        let from = Some(start).filter(|&start| start > 0 || end.is_some());
        let (version, body) = server.retries.retry(|| request(&server, path, from, end)).await?;
        server.versions.check(path, version)?;
        if start > version.size {
            return Err(shorter());
        }
        Ok(Self {
            server,
            path: path.into(),
            version,
            start,
            end,
            position: start,
            checksum: 0,
            body: Some(body),
        })
    }

    /// The size of the whole object.
    pub fn size(&self) -> u64 {
        self.version.size
    }

    /// The next bytes, which are empty only at the end.
    pub async fn next(&mut self) -> Result<Bytes, Fault> {
        let mut failures = RetryState::default();
        while self.position < self.version.size {
            match self.receive().await {
                Ok(bytes) if bytes.is_empty() => {}
                Ok(bytes) => return Ok(bytes),
                Err(fault) => self.server.retries.back_off(&mut failures, fault).await?,
            }
        }
        Ok(Bytes::new())
    }

    /// The next `len` bytes, or all that are left.
    pub async fn take(mut self, len: usize) -> Result<Vec<u8>, Fault> {
        let len = (self.version.size - self.position).min(len as u64) as usize;
        let mut all = Vec::with_capacity(len.min(1 << 28));
        while all.len() < len {
            let bytes = self.next().await?;
            all.extend_from_slice(&bytes[..bytes.len().min(len - all.len())]);
        }
        Ok(all)
    }

    /// Reads the whole object into a buffer that was made for it.
    pub async fn fill(mut self, mut into: &mut [u8]) -> Result<(), Fault> {
        if into.len() as u64 != self.version.size {
            return Err(Fault::new(FaultKind::Changed, "its size has changed since the start"));
        }
        while !into.is_empty() {
            let bytes = self.next().await?;
            let (filled, rest) = into.split_at_mut(bytes.len());
            filled.copy_from_slice(&bytes);
            into = rest;
        }
        Ok(())
    }

    /// What is new in the next chunk of the body. After an error, the next call connects again.
    async fn receive(&mut self) -> Result<Bytes, Fault> {
        let mut body = match self.body.take() {
            Some(body) => body,
            None => self.reconnect().await?,
        };
        let chunk = self.server.retries.wait(body.response.chunk()).await?;
        let mut bytes = chunk.ok_or_else(|| Fault::new(FaultKind::Outage, "the answer was cut short"))?;
        let len_before = |end: u64| end.saturating_sub(body.offset).min(bytes.len() as u64) as usize;
        let (unwanted, given) = (len_before(self.start), len_before(self.position));
        body.offset += bytes.len() as u64;
        if body.offset > self.version.size {
            return Err(Fault::new(FaultKind::BadResponse, "it is longer than the server said"));
        }
        if self.version.validator.is_none() {
            body.repeated = crc32c_append(body.repeated, &bytes[unwanted..given]);
            if given > unwanted && body.offset >= self.position && body.repeated != self.checksum {
                return Err(changed());
            }
            self.checksum = crc32c_append(self.checksum, &bytes[given..]);
            if self.start == 0 && body.offset == self.version.size {
                let validator = Some(Validator::Content(self.checksum));
                self.server.versions.check(&self.path, ObjectVersion { validator, ..self.version })?;
            }
        }
        bytes.advance(given);
        self.position += bytes.len() as u64;
        self.body = Some(body);
        Ok(bytes)
    }

    /// Requests the rest of the object. Without a validator, only the bytes themselves show that the object is the
    /// same, so they are read again.
    async fn reconnect(&self) -> Result<ResponseBody, Fault> {
        let has_validator = self.version.validator.is_some();
        let from = if has_validator { self.position } else { self.start };
        let (now, body) = request(&self.server, &self.path, Some(from), self.end).await?;
        if now.size != self.version.size || has_validator && now.validator != self.version.validator {
            return Err(changed());
        }
        Ok(body)
    }
}

/// Sends one GET. The body starts at the offset `from`, or before it.
async fn request(
    server: &Server,
    path: &str,
    from: Option<u64>,
    end: Option<u64>,
) -> Result<(ObjectVersion, ResponseBody), Fault> {
    let mut spec = RequestSpec { path, ..RequestSpec::default() };
    if let Some(from) = from {
        // A range cannot be empty, so one that may start at the end starts a byte early.
        let last = end.map_or(String::new(), |end| end.saturating_sub(1).to_string());
        let range = format!("bytes={}-{last}", from.saturating_sub(1));
        spec.headers.insert(RANGE, HeaderValue::try_from(range).expect("digits are fit for a header"));
    }
    let response = server.send(&spec).await.map_err(|fault| match fault.status {
        Some(StatusCode::RANGE_NOT_SATISFIABLE) if from == Some(0) => {
            Fault::new(FaultKind::Changed, "it is empty")
        }
        Some(StatusCode::RANGE_NOT_SATISFIABLE) => shorter(),
        _ => fault,
    })?;
    let (version, offset) = headers::version_and_offset(&response)?;
    if offset > from.unwrap_or(0) {
        return Err(Fault::new(
            FaultKind::BadResponse,
            "the server sent another range than it was asked for",
        ));
    }
    Ok((version, ResponseBody { response, offset, repeated: 0 }))
}

fn changed() -> Fault {
    Fault::new(FaultKind::Changed, "it has changed since its first bytes were read")
}

fn shorter() -> Fault {
    Fault::new(FaultKind::Changed, "it has changed, and is now shorter than what was read")
}
