//! From a URL to its client, with credentials.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::http::HttpBuilder;
use object_store::{ClientOptions, HeaderMap, HeaderValue, ObjectStore, RetryConfig};
use percent_encoding::percent_decode_str;
use url::Url;

use super::fault::root_cause;
use super::{RemoteConfig, redact};
use crate::error::{Result, error};

pub struct Client {
    pub objects: Arc<dyn ObjectStore>,
    /// The same, where it is S3.
    pub s3: Option<AmazonS3>,
    /// Whether requests are signed with AWS's credentials.
    pub signs: bool,
    /// The scheme, and the host or bucket.
    pub origin: String,
}

impl Client {
    /// Also gives the URL's path, with no slash at either end. Sends nothing.
    pub fn new(url: &str, config: &RemoteConfig) -> Result<(Self, String)> {
        // This fails only where the program has chosen its own.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far lighter to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let options = ClientOptions::new()
            .with_allow_http(true)
            .with_user_agent(HeaderValue::from_static(concat!("feedmill/", env!("CARGO_PKG_VERSION"))))
            // Its clock would run on while the consumer pauses.
            .with_timeout_disabled()
            .with_connect_timeout_disabled();
        let made = match url.split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("s3") => s3(rest, config, options),
            _ => http(url, config, options),
        };
        let (client, path) =
            made.map_err(|cause| cause.context(format_args!("cannot use {}", redact(url))))?;
        Ok((client, path.trim_matches('/').into()))
    }
}

/// `object_store` cannot go on where a server gives no ETag or ignores ranges, and its time for retries runs
/// from the start of a download. So the retries are ours.
fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

/// A system without root certificates, such as a bare container, can still use plain HTTP.
fn build<T>(options: ClientOptions, build: impl Fn(ClientOptions) -> object_store::Result<T>) -> Result<T> {
    build(options.clone())
        .or_else(|_| build(options.with_no_system_certificates(true)))
        .map_err(|cause| error!(Source, "{}", root_cause(&cause)))
}

/// A key is taken as it is written, as AWS's tools take it.
fn s3(location: &str, config: &RemoteConfig, options: ClientOptions) -> Result<(Client, String)> {
    let (bucket, path) = location.split_once('/').unwrap_or((location, ""));
    if bucket.is_empty() || !bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)) {
        return Err(error!(Spec, "it does not begin with a bucket's name").with_help(
            "write s3://BUCKET/PATH; credentials go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and a \
             server in `source.remote.endpoint`",
        ));
    }
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(no_retries());
    if let Some(endpoint) = &config.endpoint {
        builder = builder.with_config(AmazonS3ConfigKey::S3Endpoint, endpoint);
    }
    if let Some(region) = &config.region {
        builder = builder.with_region(region);
    }
    if config.anonymous {
        builder = builder.with_skip_signature(true);
    }
    let setting = |key| builder.get_config_value(&key);
    // `object_store` panics on what it cannot put in a request.
    let endpoint = setting(AmazonS3ConfigKey::S3Endpoint).or_else(|| setting(AmazonS3ConfigKey::Endpoint));
    let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_graphic() && !"@?#\"<>\\^`{|}".contains(c));
    let is_server =
        |text: &str| is_plain(text) && Url::parse(text).is_ok_and(|url| url.scheme().starts_with("http"));
    if endpoint.is_some_and(|endpoint| !is_server(&endpoint)) {
        return Err(error!(Spec, "the endpoint is not a server's URL").with_help(
            "set `source.remote.endpoint` or AWS_ENDPOINT_URL to one like http://localhost:9000, with no credentials",
        ));
    }
    for key in [AmazonS3ConfigKey::Region, AmazonS3ConfigKey::AccessKeyId, AmazonS3ConfigKey::Token] {
        if setting(key).is_some_and(|value| value.contains(|c: char| !c.is_ascii_graphic())) {
            return Err(error!(Spec, "{} holds a space or a line break", key.as_ref().to_uppercase())
                .with_help("set it to the value alone"));
        }
    }
    let signs = setting(AmazonS3ConfigKey::SkipSignature).is_none_or(|skips| skips == "false");
    let s3 = build(options, |options| builder.clone().with_client_options(options).build())
        .map_err(|cause| cause.with_help("check the AWS_* environment variables"))?;
    let origin = format!("s3://{bucket}");
    Ok((Client { objects: Arc::new(s3.clone()), s3: Some(s3), signs, origin }, path.into()))
}

/// The query goes with every request.
fn http(url: &str, config: &RemoteConfig, options: ClientOptions) -> Result<(Client, String)> {
    let mut url = Url::parse(url).map_err(|cause| {
        error!(Spec, "{cause}").with_help("correct the URL; in a password, write / ? # as %2F %3F %23")
    })?;
    let mut headers = HeaderMap::new();
    if let Some(authorization) = authorization(&url, config)? {
        headers.insert(reqwest::header::AUTHORIZATION, authorization);
    }
    let path = percent_decode_str(url.path()).decode_utf8_lossy().into_owned();
    let _ = (url.set_username(""), url.set_password(None));
    url.set_path("");
    url.set_fragment(None);
    let builder = HttpBuilder::new().with_url(url.as_str()).with_retry(no_retries());
    let options = options.with_default_headers(headers);
    let objects = Arc::new(build(options, |options| builder.clone().with_client_options(options).build())?);
    Ok((Client { objects, s3: None, signs: false, origin: url.origin().ascii_serialization() }, path))
}

/// No error names the variable, in case the token was written in its place.
fn authorization(url: &Url, config: &RemoteConfig) -> Result<Option<HeaderValue>> {
    let unusable = || {
        error!(Spec, "the environment variable that `source.remote.token_env` names holds no token")
            .with_help("give the variable's name there, and set it to the token")
    };
    let text = if let Some(name) = &config.token_env {
        let token = std::env::var(name).ok().filter(|token| !token.trim().is_empty()).ok_or_else(unusable)?;
        format!("Bearer {}", token.trim())
    } else if url.username().is_empty() && url.password().is_none() {
        return Ok(None);
    } else {
        let both = format!("{}:{}", url.username(), url.password().unwrap_or(""));
        format!("Basic {}", BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&both))))
    };
    let mut value = HeaderValue::try_from(text).map_err(|_| unusable())?;
    value.set_sensitive(true);
    Ok(Some(value))
}
