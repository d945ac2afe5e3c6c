//! Reads the headers of a response.

use std::time::{Duration, SystemTime};

use httpdate::parse_http_date;
use reqwest::header::{AsHeaderName, CONTENT_LENGTH, CONTENT_RANGE, DATE, ETAG, LAST_MODIFIED, RETRY_AFTER};
use reqwest::{Response, StatusCode};

use super::fault::{Fault, FaultKind};
use super::version::{ObjectVersion, Validator};

/// The trimmed value of a header, if it is text.
pub fn text(response: &Response, name: impl AsHeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok().map(str::trim)
}

fn date(response: &Response, name: impl AsHeaderName) -> Option<SystemTime> {
    parse_http_date(text(response, name)?).ok()
}

/// The whole object's version, and the offset in it at which the body starts.
pub fn version_and_offset(response: &Response) -> Result<(ObjectVersion, u64), Fault> {
    let extent = if response.status() == StatusCode::PARTIAL_CONTENT {
        text(response, CONTENT_RANGE).and_then(size_and_offset)
    } else {
        text(response, CONTENT_LENGTH).and_then(|size| Some((size.parse().ok()?, 0)))
    };
    let missing =
        || Fault::new(FaultKind::BadResponse, "the server gives no Content-Length or Content-Range for it");
    let (size, offset) = extent.ok_or_else(missing)?;
    Ok((ObjectVersion { size, validator: validator(response) }, offset))
}

/// Reads `bytes 100-199/200`.
fn size_and_offset(range: &str) -> Option<(u64, u64)> {
    let (bytes, size) = range.strip_prefix("bytes ")?.split_once('/')?;
    Some((size.parse().ok()?, bytes.split_once('-')?.0.parse().ok()?))
}

/// The response's ETag, or else its date of modification if that can be trusted.
fn validator(response: &Response) -> Option<Validator> {
    if let Some(validator) = text(response, ETAG).and_then(Validator::etag) {
        return Some(validator);
    }
    // A file can change again within the second of its date, and some servers always give the present.
    let is_recent = date(response, LAST_MODIFIED)
        .zip(date(response, DATE))
        .is_some_and(|(modified, now)| modified + Duration::from_secs(1) >= now);
    text(response, LAST_MODIFIED).filter(|_| !is_recent).map(Validator::date)
}

/// How long the server asks to be left alone.
pub fn requested_wait(response: &Response) -> Option<Duration> {
    let is_limited = response.status() == StatusCode::TOO_MANY_REQUESTS;
    retry_after(response).or_else(|| rate_limit_reset(response).filter(|_| is_limited))
}

fn retry_after(response: &Response) -> Option<Duration> {
    let wait = match date(response, RETRY_AFTER) {
        // By the server's own clock, since ours may differ.
        Some(until) => until.duration_since(date(response, DATE).unwrap_or_else(SystemTime::now)).ok()?,
        None => Duration::try_from_secs_f64(text(response, RETRY_AFTER)?.parse().ok()?).ok()?,
    };
    Some(wait).filter(|wait| !wait.is_zero())
}

/// Reads Hugging Face's `RateLimit: "resolvers";r=0;t=55`, which gives the requests and seconds that are left.
/// Of several limits, the one with the fewest requests left counts.
fn rate_limit_reset(response: &Response) -> Option<Duration> {
    let parameter = |limit: &str, name| {
        limit.split(';').find_map(|part| part.trim().strip_prefix(name)?.parse::<u32>().ok())
    };
    let lines = response.headers().get_all("ratelimit").iter().filter_map(|line| line.to_str().ok());
    let limits = lines.flat_map(|line| line.split(','));
    let (_, seconds) = limits
        .filter_map(|limit| Some((parameter(limit, "r=")?, parameter(limit, "t=")?)))
        .min_by_key(|&(requests, seconds)| (requests, std::cmp::Reverse(seconds)))?;
    // The seconds are rounded down.
    Some(Duration::from_secs(u64::from(seconds) + 1))
}
