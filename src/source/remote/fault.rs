//! Why a request failed, in words that hold no credentials.

use std::error::Error as StdError;
use std::fmt;
use std::time::Duration;

use reqwest::{Response, StatusCode};

use super::bucket::is_name;
use super::{headers, redact};

/// An error's body is read no further than this.
const MAX_BODY_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// The only one that is worth another try.
    Outage,
    Missing,
    Changed,
    BadName,
    /// In cold storage, such as S3's Glacier.
    Archived,
    NoBucket,
    Refused,
    Untrusted,
    /// An answer that is of no use.
    Answer,
}

#[derive(Clone)]
pub struct Fault {
    pub cause: Cause,
    pub status: Option<StatusCode>,
    pub text: String,
    /// How long the server asks to be left alone.
    pub wait: Option<Duration>,
    /// The bucket's region, where S3 says that the request was for another.
    pub region: Option<String>,
}

impl Fault {
    pub fn new(cause: Cause, text: impl fmt::Display) -> Self {
        Self { cause, status: None, text: text.to_string(), wait: None, region: None }
    }

    /// Of the body only S3's code and region are kept, since the rest may repeat the credentials.
    pub async fn of_answer(mut response: Response) -> Self {
        let mut body = Vec::new();
        while body.len() < MAX_BODY_BYTES
            && let Ok(Some(piece)) = response.chunk().await
        {
            body.extend_from_slice(&piece);
        }
        let body = String::from_utf8_lossy(&body);
        let status = response.status();
        let code = element(&body, "Code").filter(|code| code.chars().all(char::is_alphanumeric));
        let region = headers::text(&response, "x-amz-bucket-region")
            .or_else(|| element(&body, "Region"))
            .filter(|region| matches!(status.as_u16(), 301 | 307 | 400) && is_name(region));
        let cause = match (status.as_u16(), code.unwrap_or("")) {
            (_, "NoSuchBucket") => Cause::NoBucket,
            (_, "InvalidObjectState") => Cause::Archived,
            (401 | 403, _) | (_, "ExpiredToken" | "InvalidToken") => Cause::Refused,
            (404 | 410, _) => Cause::Missing,
            (501 | 505, _) => Cause::Answer,
            (408 | 429 | 500.., _) | (_, "RequestTimeout") => Cause::Outage,
            _ => Cause::Answer,
        };
        let what = match cause {
            Cause::NoBucket => "there is no such bucket",
            Cause::Refused => "the server refused the credentials",
            Cause::Missing => "there is no such object",
            Cause::Archived => "it is in cold storage",
            _ => "the server answered with an error",
        };
        let code = code.map_or(String::new(), |code| format!(", {code}"));
        let place = region.map_or(String::new(), |region| format!("; the bucket is in the region {region}"));
        Self {
            cause,
            status: Some(status),
            text: format!("{what} ({status}{code}){place}"),
            wait: headers::requested_wait(&response),
            region: region.map(String::from),
        }
    }

    pub fn help(&self, is_s3: bool) -> &'static str {
        match self.cause {
            Cause::Outage if is_s3 => {
                "check that the server is up, and `source.remote.endpoint` or AWS_ENDPOINT_URL; \
                 `source.remote.retry_for` sets how long to wait for it"
            }
            Cause::Outage => {
                "check the URL, and that the server is up; `source.remote.retry_for` sets how long to wait for it"
            }
            Cause::Missing | Cause::BadName => "correct the path",
            Cause::Archived => "restore it, or set `on_error = \"skip\"` to go on without it",
            Cause::Changed => "leave the data as it is during a run, and start this one again",
            Cause::Refused if is_s3 => {
                "check AWS_PROFILE, or AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, and that they may \
                 list and read the bucket; a public one needs `source.remote.anonymous = true`"
            }
            Cause::Refused => {
                "give a user and password or a signed query in the URL, or a token by `source.remote.token_env`"
            }
            Cause::Untrusted => "name a file with its authority's certificate in SSL_CERT_FILE",
            _ if is_s3 => "check the bucket's name, `source.remote.region` and `source.remote.endpoint`",
            _ => "check that the URL leads to a plain file, whose length the server gives",
        }
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let is_ours = error.is_builder();
        match root_cause(&error.without_url()) {
            text if text.contains("certificate") => Self::new(Cause::Untrusted, text),
            text if is_ours => Self::new(Cause::Answer, text),
            text => Self::new(Cause::Outage, format_args!("the connection failed: {text}")),
        }
    }
}

/// The text of the first XML element of this name.
fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = xml.split_once(&format!("<{name}>"))?;
    rest.split_once('<').map(|(text, _)| text)
}

/// The errors around it quote the whole URL.
pub fn root_cause(error: &(dyn StdError + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    redact(innermost.to_string().lines().next().unwrap_or_default())
}
