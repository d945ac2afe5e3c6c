//! The address of an S3 bucket.

use std::time::Instant;

use parking_lot::RwLock;
use percent_encoding::utf8_percent_encode;
use reqwest::Request;
use reqwest::header::HeaderValue;
use url::Url;

use super::RemoteConfig;
use super::client::{IN_PATH, RequestSpec};
use super::fault::{Fault, FaultKind};
use super::profile::{Profile, variable};
use super::signer::Signer;
use super::upload::Upload;
use crate::base::error::{Result, error};

/// An S3 bucket, with the settings by which its requests are addressed and signed.
pub struct Bucket {
    pub name: String,
    /// `None` for AWS's own servers.
    endpoint: Option<String>,
    /// The configured region, until the server names another.
    region: RwLock<String>,
    /// Whether the bucket's name is part of the host's, and not of the path.
    is_virtual_host: bool,
    requester_pays: bool,
    /// `None` where requests are anonymous.
    pub signer: Option<Signer>,
}

impl Bucket {
    /// `location` is what follows `s3://`. Also gives its key, which is taken as written, as AWS's tools take it.
    pub async fn new(
        location: &str,
        config: &RemoteConfig,
        http: &reqwest::Client,
    ) -> Result<(Self, String)> {
        let (name, key) = location.split_once('/').unwrap_or((location, ""));
        if !is_name(name) {
            return Err(error!(Spec, "it does not begin with a bucket's name").with_help(
                "write s3://BUCKET/PATH; credentials go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and a \
                 server in `source.remote.endpoint`",
            ));
        }
        let profile = Profile::load(config, http).await?;
        if profile.endpoint.as_ref().is_some_and(|endpoint| !is_server(endpoint)) {
            return Err(error!(Spec, "the endpoint is not a server's URL").with_help(
                "set `source.remote.endpoint` or AWS_ENDPOINT_URL to one like http://localhost:9000, with no credentials",
            ));
        }
        if !is_name(&profile.region) {
            return Err(error!(Spec, "the region is not a region's name")
                .with_help("set `source.remote.region` or AWS_REGION to one like eu-west-1"));
        }
        let is_on = |name| {
            variable(name).is_some_and(|value| ["true", "1", "requester"].contains(&&*value.to_lowercase()))
        };
        let bucket = Self {
            name: name.into(),
            endpoint: profile.endpoint.as_ref().map(|endpoint| endpoint.trim_end_matches('/').into()),
            region: RwLock::new(profile.region.clone()),
            is_virtual_host: is_on("AWS_VIRTUAL_HOSTED_STYLE_REQUEST"),
            requester_pays: is_on("AWS_REQUEST_PAYER"),
            signer: (!config.anonymous).then(|| Signer::new(profile)),
        };
        Ok((bucket, key.trim_matches('/').into()))
    }

    pub fn region(&self) -> String {
        self.region.read().clone()
    }

    pub fn set_region(&self, region: &str) {
        tracing::debug!("s3://{} is in the region {region}", self.name);
        *self.region.write() = region.into();
    }

    pub fn url(&self, spec: &RequestSpec<'_>, region: &str) -> Result<Url, Fault> {
        // A URL drops these, and would then name another object.
        if spec.path.split('/').any(|name| name == "." || name == "..") {
            return Err(Fault::new(
                FaultKind::BadName,
                "a key with `.` or `..` between its slashes cannot be read",
            ));
        }
        let name = &self.name;
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let mut url = match (&self.endpoint, self.is_virtual_host) {
            (Some(endpoint), true) => endpoint.clone(),
            (Some(endpoint), false) => format!("{endpoint}/{name}"),
            (None, true) => format!("https://{name}.s3.{region}.{domain}"),
            (None, false) => format!("https://s3.{region}.{domain}/{name}"),
        };
        if !spec.path.is_empty() {
            url = format!("{url}/{}", utf8_percent_encode(spec.path, IN_PATH));
        }
        let mut url = Url::parse(&url).map_err(|cause| Fault::new(FaultKind::BadResponse, cause))?;
        url.set_query(spec.query.as_deref());
        Ok(url)
    }

    pub async fn sign(
        &self,
        request: &mut Request,
        region: &str,
        upload: Option<&Upload<'_>>,
    ) -> Result<(), Fault> {
        let Some(signer) = &self.signer else { return Ok(()) };
        if self.requester_pays {
            request.headers_mut().insert("x-amz-request-payer", HeaderValue::from_static("requester"));
        }
        signer.sign(request, region, upload.map(|upload| &*upload.sha256)).await
    }

    /// Whether there are now other credentials than those of a request that was `sent` then, and refused.
    pub async fn renew_credentials(&self, sent: Instant) -> bool {
        match &self.signer {
            Some(signer) => signer.renew(sent).await,
            None => false,
        }
    }
}

/// Whether `text` may name a bucket or a region, both of which become part of a URL.
pub fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}

/// Whether `endpoint` is a plain HTTP or HTTPS URL, without credentials, a query or a fragment.
pub fn is_server(endpoint: &str) -> bool {
    let is_plain = endpoint.chars().all(|c| c.is_ascii_graphic() && !"@?#\\".contains(c));
    is_plain && Url::parse(endpoint).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}
