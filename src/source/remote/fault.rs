//! Why a request failed, in words that hold no credentials.

use std::error::Error as StdError;
use std::fmt;
use std::time::Duration;

use reqwest::{Response, StatusCode};

use super::bucket::is_name;
use super::{headers, redact};

/// An error's body is read no further than this.
const MAX_BODY_BYTES: usize = 16 << 10;

/// The kinds of failure that callers tell apart.
#[derive(Clone, Copy, PartialEq)]
pub enum FaultKind {
    /// The only kind that is worth another try.
    Outage,
    Missing,
    Changed,
    /// A key that no URL can name.
    BadName,
    /// In cold storage, such as S3's Glacier.
    Archived,
    NoBucket,
    /// The credentials were refused, or could not sign the request.
    Refused,
    /// The server points to a place that is not allowed.
    Redirected,
    /// The server's certificate is not trusted.
    Untrusted,
    /// A response that is of no use, or any other failure that another try would not mend.
    BadResponse,
}

/// Why a request failed.
#[derive(Clone)]
pub struct Fault {
    pub kind: FaultKind,
    pub status: Option<StatusCode>,
    pub text: String,
    /// How long the server asks to be left alone.
    pub wait: Option<Duration>,
    /// The bucket's region, where S3 says that the request was for another.
    pub region: Option<String>,
}

impl Fault {
    pub fn new(kind: FaultKind, text: impl fmt::Display) -> Self {
        Self { kind, status: None, text: text.to_string(), wait: None, region: None }
    }

    /// The fault of a response with an error status. Of the body only S3's code and region are kept, since the rest
    /// may repeat the credentials.
    pub async fn from_response(mut response: Response) -> Self {
        let mut body = Vec::new();
        while body.len() < MAX_BODY_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
        let body = String::from_utf8_lossy(&body);
        let status = response.status();
        let code = element(&body, "Code").filter(|code| code.chars().all(char::is_alphanumeric));
        let region = headers::text(&response, "x-amz-bucket-region")
            .or_else(|| element(&body, "Region"))
            .filter(|region| matches!(status.as_u16(), 301 | 307 | 400) && is_name(region));
        let kind = match (status.as_u16(), code.unwrap_or("")) {
            (_, "NoSuchBucket") => FaultKind::NoBucket,
            (_, "InvalidObjectState") => FaultKind::Archived,
            (401 | 403, _) | (_, "ExpiredToken" | "InvalidToken") => FaultKind::Refused,
            (404 | 410, _) => FaultKind::Missing,
            (501 | 505, _) => FaultKind::BadResponse,
            (408 | 429 | 500.., _) | (_, "RequestTimeout") => FaultKind::Outage,
            _ => FaultKind::BadResponse,
        };
        let what = match kind {
            FaultKind::NoBucket => "there is no such bucket",
            FaultKind::Refused => "the server refused the credentials",
            FaultKind::Missing => "there is no such object",
            FaultKind::Archived => "it is in cold storage",
            _ => "the server answered with an error",
        };
        let code = code.map_or(String::new(), |code| format!(", {code}"));
        let region_hint =
            region.map_or(String::new(), |region| format!("; the bucket is in the region {region}"));
        Self {
            kind,
            status: Some(status),
            text: format!("{what} ({status}{code}){region_hint}"),
            wait: headers::requested_wait(&response),
            region: region.map(String::from),
        }
    }

    /// What the user can do about the fault.
    pub fn help(&self, is_s3: bool) -> &'static str {
        match self.kind {
            FaultKind::Outage if is_s3 => {
                "check that the server is up, and `source.remote.endpoint` or AWS_ENDPOINT_URL; \
                 `source.remote.retry_for` sets how long to wait for it"
            }
            FaultKind::Outage => {
                "check the URL, and that the server is up; `source.remote.retry_for` sets how long to wait for it"
            }
            FaultKind::Missing | FaultKind::BadName => "correct the path",
            FaultKind::Archived => "restore it, or set `on_error = \"skip\"` to go on without it",
            FaultKind::Changed => "leave the data as it is during a run, and start this one again",
            FaultKind::Refused if is_s3 => {
                "check AWS_PROFILE, or AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, and that they may \
                 list and read the bucket; a public one needs `source.remote.anonymous = true`"
            }
            FaultKind::Refused => {
                "give a user and password or a signed query in the URL, or a token by `source.remote.token_env`"
            }
            FaultKind::Untrusted => "name a file with its authority's certificate in SSL_CERT_FILE",
            _ if is_s3 => "check the bucket's name, `source.remote.region` and `source.remote.endpoint`",
            _ => "check that the URL leads to a plain file, whose length the server gives",
        }
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let is_bad_request = error.is_builder();
        match root_cause(&error.without_url()) {
            text if text.contains("certificate") => Self::new(FaultKind::Untrusted, text),
            text if is_bad_request => Self::new(FaultKind::BadResponse, text),
            text => Self::new(FaultKind::Outage, format_args!("the connection failed: {text}")),
        }
    }
}

/// The text of the first XML element of this name.
fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = xml.split_once(&format!("<{name}>"))?;
    rest.split_once('<').map(|(text, _)| text)
}

/// The first line of the innermost error, redacted. The errors around it quote the whole URL.
pub fn root_cause(error: &(dyn StdError + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    redact(innermost.to_string().lines().next().unwrap_or_default())
}
