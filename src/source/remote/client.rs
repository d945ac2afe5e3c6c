//! Sends one request, with its credentials, and follows redirects.

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{HeaderMap, LOCATION};
use reqwest::{Method, Request, Response, redirect};
use url::Url;

use super::bucket::Bucket;
use super::fault::{Fault, FaultKind, root_cause};
use super::hub::Hub;
use super::site::HttpSite;
use super::upload::Upload;
use super::{RemoteConfig, shown};
use crate::base::error::{Result, error};
use crate::base::redact::{HIDDEN, hide_parameters};

const MAX_REDIRECTS: usize = 10;
/// What is percent-encoded in a query's value, as AWS's signature demands.
pub const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// What is percent-encoded in a file's path.
pub const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');

/// The kind of server, with its address and credentials.
enum Service {
    Http(HttpSite),
    S3(Bucket),
    Hub(Hub),
}

/// Sends requests to one bucket or HTTP server. A path here is an S3 key as it is written, or an HTTP path as it is
/// sent.
pub struct Client {
    http: reqwest::Client,
    service: Service,
    /// The scheme, and the host or bucket, for messages.
    pub origin: String,
}

/// A request, before it has an address and credentials.
#[derive(Default)]
pub struct RequestSpec<'a> {
    pub method: Method,
    pub path: &'a str,
    /// Without one, an HTTP server gets the query of the source's URL.
    pub query: Option<String>,
    pub headers: HeaderMap,
    pub upload: Option<&'a Upload<'a>>,
    /// Which redirects are followed. By default all are.
    pub may_follow: Option<&'a (dyn Fn(&Url) -> bool + Sync)>,
}

impl Client {
    /// Makes a client without sending a request. Also gives the URL's path, without its first and last slash.
    pub async fn new(url: &str, config: &RemoteConfig) -> Result<(Self, String)> {
        let redacted = shown(url.as_ref());
        let (scheme, location) = url.trim_start().split_once("://").unwrap_or_default();
        let scheme = scheme.to_lowercase();
        let http = http_client()?;
        let opened = match scheme.as_str() {
            "s3" => {
                Bucket::new(location, config, &http).await.map(|(bucket, path)| (Service::S3(bucket), path))
            }
            "http" | "https" => HttpSite::new(url, config).map(|(site, path)| (Service::Http(site), path)),
            "hf" => Hub::new(location, config).map(|(hub, path)| (Service::Hub(hub), path)),
            _ => Err(error!(Spec, "only s3://, hf://, http:// and https:// URLs can be read")
                .with_help("give one of those, or the path of a local copy")),
        };
        let (service, path) = opened.map_err(|cause| cause.context(format_args!("cannot use {redacted}")))?;
        let origin = match &service {
            Service::S3(bucket) => format!("s3://{}", bucket.name),
            Service::Hub(hub) => hub.origin.clone(),
            // What passes for the host may be the start of a password.
            Service::Http(_) if redacted.ends_with(&format!("://{HIDDEN}")) => format!("{scheme}://{HIDDEN}"),
            Service::Http(site) => site.origin(),
        };
        Ok((Self { http, service, origin }, path))
    }

    pub fn bucket(&self) -> Option<&Bucket> {
        match &self.service {
            Service::S3(bucket) => Some(bucket),
            _ => None,
        }
    }

    pub fn hub(&self) -> Option<&Hub> {
        match &self.service {
            Service::Hub(hub) => Some(hub),
            _ => None,
        }
    }

    /// What may mend a fault of this kind of server.
    pub fn help(&self, fault: &Fault) -> &'static str {
        match (&self.service, fault.kind) {
            // The hub does not tell a stranger whether a set exists.
            (Service::Hub(_), FaultKind::Refused) => {
                "check the set's name; for a private or gated one, set HF_TOKEN to a token that may read it"
            }
            _ => fault.help(self.bucket().is_some()),
        }
    }

    /// The name that a path, or a part of one, stands for.
    pub fn decoded<'a>(&self, path: &'a str) -> Cow<'a, str> {
        match self.service {
            Service::S3(_) => path.into(),
            Service::Http(_) | Service::Hub(_) => percent_decode_str(path).decode_utf8_lossy(),
        }
    }

    /// The path of the file `name` in `folder`.
    pub fn child(&self, folder: &str, name: &str) -> String {
        let name: Cow<str> = match self.service {
            Service::S3(_) => name.into(),
            Service::Http(_) | Service::Hub(_) => utf8_percent_encode(name, IN_PATH).into(),
        };
        if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }
    }

    /// The URL of `path`, without secrets.
    pub fn shown(&self, path: &str) -> String {
        if self.bucket().is_some() {
            return format!("{}/{path}", self.origin);
        }
        let last_name = path.rsplit(['/', '@']).next().unwrap_or(path);
        let path = if self.origin.ends_with(HIDDEN) { last_name } else { path };
        format!("{}/{}", self.origin, self.decoded(&hide_parameters(path)))
    }

    /// Gives a response whose status is one of success. On S3 it tries once more if the bucket is in another region,
    /// or if refused credentials could be renewed.
    pub async fn send(&self, spec: &RequestSpec<'_>) -> Result<Response, Fault> {
        let bucket = match &self.service {
            Service::Http(site) => return self.send_with_redirects(spec, site.url(spec), "").await,
            Service::Hub(hub) => return self.send_with_redirects(spec, hub.url(spec), "").await,
            Service::S3(bucket) => bucket,
        };
        let attempt =
            async |region: &str| self.send_with_redirects(spec, bucket.url(spec, region)?, region).await;
        let region = bucket.region();
        let sent = Instant::now();
        match attempt(&region).await {
            Err(Fault { region: Some(actual), .. }) if actual != region => {
                bucket.set_region(&actual);
                attempt(&actual).await
            }
            Err(fault) if fault.kind == FaultKind::Refused && bucket.renew_credentials(sent).await => {
                attempt(&region).await
            }
            answer => answer,
        }
    }

    /// Sends a request and follows its redirects. Credentials go only to the server that `url` names, and no
    /// `Referer` goes anywhere. `region` is S3's.
    async fn send_with_redirects(
        &self,
        spec: &RequestSpec<'_>,
        mut url: Url,
        region: &str,
    ) -> Result<Response, Fault> {
        let first_origin = url.origin();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = Request::new(spec.method.clone(), url.clone());
            *request.headers_mut() = spec.headers.clone();
            *request.body_mut() = spec.upload.map(Upload::body);
            match &self.service {
                _ if url.origin() != first_origin => {}
                Service::Http(site) => site.authorize(&mut request),
                Service::Hub(hub) => hub.authorize(&mut request),
                Service::S3(bucket) => bucket.sign(&mut request, region, spec.upload).await?,
            }
            let response = self.http.execute(request).await?;
            if response.status().is_success() {
                return Ok(response);
            }
            let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            let next = location.and_then(|to| url.join(&String::from_utf8_lossy(to.as_bytes())).ok());
            let fault = Fault::from_response(response).await;
            let has_moved =
                self.bucket().is_some() && fault.region.as_ref().is_some_and(|actual| actual != region);
            match next {
                Some(next) if !has_moved => url = next,
                _ => return Err(fault),
            }
            if spec.may_follow.is_some_and(|may_follow| !may_follow(&url)) {
                return Err(Fault::new(FaultKind::Redirected, "it redirects to a place that is not allowed"));
            }
        }
        Err(Fault::new(FaultKind::BadResponse, format_args!("it redirects more than {MAX_REDIRECTS} times")))
    }
}

/// Makes the HTTP client. It has no time-outs, since their clock would run on while the consumer pauses.
fn http_client() -> Result<reqwest::Client> {
    // This fails only where the program has chosen its own provider.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far lighter to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = || {
        reqwest::Client::builder()
            .user_agent(concat!("feedmill/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .dns_resolver(RoundRobin::default())
            .http1_only()
            // Another crate of the program may turn these on, and they hide `Content-Length`.
            .no_gzip()
            .no_brotli()
            .no_zstd()
            .no_deflate()
    };
    // A system without root certificates, such as a bare container, can still use plain HTTP.
    let client = builder().build().or_else(|_| builder().tls_certs_only([]).build());
    client.map_err(|cause| error!(Source, "cannot start the HTTP client: {}", root_cause(&cause)))
}

/// Spreads the connections over all of a host's addresses, which S3 needs for its full speed.
#[derive(Default)]
struct RoundRobin(AtomicUsize);

impl Resolve for RoundRobin {
    fn resolve(&self, name: Name) -> Resolving {
        let lookups = self.0.fetch_add(1, Ordering::Relaxed);
        Box::pin(async move {
            let mut addresses = Vec::from_iter(tokio::net::lookup_host((name.as_str(), 0)).await?);
            let first = lookups.checked_rem(addresses.len()).unwrap_or(0);
            addresses.rotate_left(first);
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}
