//! Signs S3 requests, and renews the credentials before they expire.

use std::time::{Duration, Instant, SystemTime};

use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
    UriPathNormalizationMode, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_runtime_api::box_error::BoxError;
use parking_lot::Mutex;
use reqwest::Request;
use reqwest::header::HeaderValue;

use super::fault::{Fault, FaultKind, root_cause};
use super::profile::Profile;

/// Credentials are renewed this long before they expire, or halfway there if that is later.
const RENEW_BEFORE: Duration = Duration::from_secs(300);
/// The pause after a renewal that failed while the old credentials still hold.
const BETWEEN_RENEWALS: Duration = Duration::from_secs(10);

/// Signs requests with AWS's Signature Version 4.
pub struct Signer {
    profile: Profile,
    cached: Mutex<Option<CachedCredentials>>,
    /// Held while credentials are fetched, so that many requests make one fetch.
    fetching: tokio::sync::Mutex<()>,
}

/// Credentials, with the times that decide when to renew them.
#[derive(Clone)]
struct CachedCredentials {
    credentials: Credentials,
    /// When they last differed from those before.
    changed: Instant,
    fetched: Instant,
    /// `None` where they do not expire.
    renew_at: Option<SystemTime>,
}

impl Signer {
    pub fn new(profile: Profile) -> Self {
        Self { profile, cached: Mutex::default(), fetching: Default::default() }
    }

    /// Fails unless there are credentials.
    pub async fn check(&self) -> Result<(), Fault> {
        self.credentials().await.map(drop)
    }

    /// Signs a request. `body_sha256` is the hash of its body in hexadecimal, if it has one.
    pub async fn sign(
        &self,
        request: &mut Request,
        region: &str,
        body_sha256: Option<&str>,
    ) -> Result<(), Fault> {
        let credentials = self.credentials().await.map_err(|fault| Fault {
            text: format!("cannot renew the credentials: {}", fault.text),
            ..fault
        })?;
        add_signature(request, credentials, region, body_sha256)
            .map_err(|cause| Fault::new(FaultKind::Refused, format_args!("cannot sign the request: {cause}")))
    }

    /// Whether there are now other credentials than those of a request that was `sent` then, and refused.
    pub async fn renew(&self, sent: Instant) -> bool {
        self.fetched_after(sent).await.is_ok_and(|cached| cached.changed > sent)
    }

    /// The cached credentials, which are renewed first if that is due.
    async fn credentials(&self) -> Result<Credentials, Fault> {
        let asked = Instant::now();
        let now = SystemTime::now();
        let mut still_valid = None;
        if let Some(cached) = self.cached.lock().as_mut() {
            if cached.renew_at.is_none_or(|renew_at| now < renew_at) {
                return Ok(cached.credentials.clone());
            }
            if let Some(expiry) = cached.credentials.expiry().filter(|&expiry| now < expiry) {
                // The other requests go on with these while this one renews them.
                cached.renew_at = Some(expiry.min(now + BETWEEN_RENEWALS));
                still_valid = Some(cached.credentials.clone());
            }
        }
        match (self.fetched_after(asked).await, still_valid) {
            (Ok(cached), _) => Ok(cached.credentials),
            (Err(fault), Some(credentials)) => {
                tracing::warn!("cannot renew AWS's credentials, which expire soon: {}", fault.text);
                Ok(credentials)
            }
            (Err(fault), None) => Err(fault),
        }
    }

    /// Fetches credentials, unless another request has done so since `time`.
    async fn fetched_after(&self, time: Instant) -> Result<CachedCredentials, Fault> {
        let _fetching = self.fetching.lock().await;
        let old = self.cached.lock().clone();
        if let Some(old) = old.as_ref().filter(|old| old.fetched > time) {
            return Ok(old.clone());
        }
        let provider = self.profile.sdk_config().await.credentials_provider();
        let provider = provider.expect("the default configuration has a provider of credentials");
        let credentials = provider
            .provide_credentials()
            .await
            .map_err(|cause| Fault::new(FaultKind::Outage, root_cause(&cause)))?;
        let renew_at = credentials.expiry().map(|expiry| {
            let life = expiry.duration_since(SystemTime::now()).unwrap_or_default();
            expiry - RENEW_BEFORE.min(life / 2)
        });
        // No request may take the old credentials after this time.
        let mut slot = self.cached.lock();
        let fetched = Instant::now();
        let unchanged = old.filter(|old| old.credentials == credentials);
        let cached = CachedCredentials {
            credentials,
            changed: unchanged.map_or(fetched, |old| old.changed),
            fetched,
            renew_at,
        };
        *slot = Some(cached.clone());
        Ok(cached)
    }
}

fn add_signature(
    request: &mut Request,
    credentials: Credentials,
    region: &str,
    body_sha256: Option<&str>,
) -> Result<(), BoxError> {
    // Unlike AWS's other services, S3 signs a path exactly as it is sent.
    let mut settings = SigningSettings::default();
    settings.percent_encoding_mode = PercentEncodingMode::Single;
    settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
    settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
    let identity = credentials.into();
    let params =
        SigningParams::builder().identity(&identity).region(region).name("s3").time(SystemTime::now());
    let headers =
        request.headers().iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let signable = SignableRequest::new(
        request.method().as_str(),
        request.url().as_str(),
        headers,
        body_sha256.map_or(SignableBody::empty(), |hash| SignableBody::Precomputed(hash.into())),
    )?;
    let (instructions, _) = sign(signable, &params.settings(settings).build()?.into())?.into_parts();
    let (signed_headers, _) = instructions.into_parts();
    for header in signed_headers {
        let mut value = HeaderValue::from_str(header.value())?;
        value.set_sensitive(true);
        request.headers_mut().insert(header.name(), value);
    }
    Ok(())
}
