//! Why a request failed, in words that hold no credentials.

use std::error::Error as StdError;
use std::fmt;

use object_store::client::HttpError;
use reqwest::StatusCode;

use super::redact;

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// The only one that is worth another try.
    Outage,
    Missing,
    Changed,
    BadName,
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
}

impl Fault {
    pub fn new(cause: Cause, text: impl fmt::Display) -> Self {
        Self { cause, status: None, text: text.to_string() }
    }

    /// Of the body only S3's code is kept, since the rest may repeat the credentials.
    fn answered(status: StatusCode, body: &str) -> Self {
        let code = body.split_once("<Code>").and_then(|parts| parts.1.split_once("</Code>"));
        let code = code.map(|parts| parts.0).filter(|code| code.chars().all(char::is_alphanumeric));
        let cause = match (status.as_u16(), code.unwrap_or("")) {
            (_, "NoSuchBucket") => Cause::NoBucket,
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
            _ => "the server answered with an error",
        };
        let code = code.map_or(String::new(), |code| format!(", {code}"));
        Self { cause, status: Some(status), text: format!("{what} ({status}{code})") }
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
            Cause::Changed => "leave the data as it is during a run, and start this one again",
            Cause::Refused if is_s3 => {
                "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, and that they may list and \
                 read the bucket; a public one needs `source.remote.anonymous = true`"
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

impl From<object_store::path::Error> for Fault {
    fn from(cause: object_store::path::Error) -> Self {
        Self::new(Cause::BadName, cause)
    }
}

impl From<object_store::Error> for Fault {
    fn from(error: object_store::Error) -> Self {
        let innermost = chain(&error).last().map(ToString::to_string).unwrap_or_default();
        // The type that holds the status is private, so its text must do.
        let answer = innermost.strip_prefix("Server returned non-2xx status code: ");
        match answer.and_then(|answer| answer.get(..3)?.parse().ok()) {
            Some(status) => Self::answered(status, &innermost),
            None if innermost.contains("certificate") => Self::new(Cause::Untrusted, root_cause(&error)),
            None if chain(&error).any(|cause| cause.is::<HttpError>()) => {
                Self::new(Cause::Outage, format_args!("the connection failed: {}", root_cause(&error)))
            }
            None => Self::new(Cause::Answer, root_cause(&error)),
        }
    }
}

fn chain(error: &object_store::Error) -> impl Iterator<Item = &(dyn StdError + 'static)> {
    std::iter::successors(Some(error as &dyn StdError), |&error| error.source())
}

/// The errors around it quote the whole URL.
pub fn root_cause(error: &object_store::Error) -> String {
    let text = chain(error).last().map(ToString::to_string).unwrap_or_default();
    redact(text.lines().next().unwrap_or_default())
}
