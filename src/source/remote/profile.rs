//! AWS's settings, from the pipeline file, the environment and the profile in `~/.aws`.

use std::time::Duration;

use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_types::os_shim_internal::{Env, Fs};
use aws_types::service_config::ServiceConfigKey;

use super::RemoteConfig;
use super::fault::root_cause;
use crate::base::error::{Result, error};

/// The endpoint and region to use, and the means to fetch credentials.
pub struct Profile {
    pub endpoint: Option<String>,
    pub region: String,
    http: reqwest::Client,
}

impl Profile {
    /// Reads the settings, without sending a request.
    pub async fn load(config: &RemoteConfig, http: &reqwest::Client) -> Result<Self> {
        let needs_profile = !config.anonymous && !has_keys()?;
        let profile_region = match profile_region().await {
            Err(cause) if needs_profile => return Err(cause),
            region => region.unwrap_or_default(),
        };
        let regions =
            [config.region.clone(), variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"), profile_region];
        let region = regions.into_iter().flatten().next().unwrap_or("us-east-1".into());
        let mut profile = Self { endpoint: config.endpoint.clone(), region, http: http.clone() };
        if profile.endpoint.is_none() {
            profile.endpoint = s3_endpoint(&profile.sdk_config().await);
        }
        Ok(profile)
    }

    /// The configuration of AWS's client. Reads the files anew, since other programs put fresh keys there.
    pub async fn sdk_config(&self) -> SdkConfig {
        let http = self.http.clone();
        let client = http_client_fn(move |settings, _| {
            // The metadata services have short time-outs, since off the cloud they never answer.
            let timeout = settings.connect_timeout().zip(settings.read_timeout()).map(|(a, b)| a + b);
            SharedHttpConnector::new(Connector { http: http.clone(), timeout })
        });
        let loader = aws_config::defaults(BehaviorVersion::latest());
        Box::pin(loader.http_client(client).region(Region::new(self.region.clone())).load()).await
    }
}

/// An environment variable that is set, and not empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether the environment holds keys. AWS's client passes over half a pair, and would take another identity.
fn has_keys() -> Result<bool> {
    let [id, secret, token] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
    for name in [id, token] {
        if variable(name).is_some_and(|value| value.contains(|c: char| !c.is_ascii_graphic())) {
            return Err(
                error!(Spec, "{name} holds a space or a line break").with_help("set it to the value alone")
            );
        }
    }
    let has_keys = variable(id).is_some();
    if has_keys != variable(secret).is_some() {
        return Err(error!(Source, "only one of {id} and {secret} is set").with_help("set both, or neither"));
    }
    if has_keys && variable("AWS_PROFILE").is_some() {
        tracing::warn!("{id} is set, and takes the place of the credentials of AWS_PROFILE");
    }
    Ok(has_keys)
}

/// The profile's region. Fails for a profile that is named but missing, which AWS's client would pass over.
async fn profile_region() -> Result<Option<String>> {
    let profiles = aws_config::profile::load(&Fs::real(), &Env::real(), &Default::default(), None).await;
    let profiles = profiles.map_err(|cause| {
        error!(Source, "cannot read AWS's profiles: {}", root_cause(&cause).trim_end_matches(':'))
            .with_help("correct that file")
    })?;
    for name in [variable("AWS_PROFILE").as_deref(), profiles.get("source_profile")].into_iter().flatten() {
        if profiles.get_profile(name).is_none() {
            return Err(error!(Source, "there is no AWS profile `{name}`").with_help(
                "correct AWS_PROFILE or its `source_profile`; `aws configure list-profiles` shows those in ~/.aws",
            ));
        }
    }
    Ok(profiles.get("region").map(String::from))
}

/// `AWS_ENDPOINT_URL_S3`, `AWS_ENDPOINT_URL`, or `endpoint_url` in the profile or its `services`.
fn s3_endpoint(config: &SdkConfig) -> Option<String> {
    let key = ServiceConfigKey::builder().service_id("S3").env("AWS_ENDPOINT_URL").profile("endpoint_url");
    let for_s3 = config.service_config()?.load_config(key.build().ok()?);
    for_s3.or_else(|| config.endpoint_url().map(String::from))
}

/// Lets AWS's client ask for credentials through our HTTP client, so that it needs no TLS stack of its own.
#[derive(Clone, Debug)]
struct Connector {
    http: reqwest::Client,
    timeout: Option<Duration>,
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let connector = self.clone();
        HttpConnectorFuture::new(async move { connector.send(request).await.map_err(ConnectorError::io) })
    }
}

impl Connector {
    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, BoxError> {
        let mut builder = self.http.request(request.method().parse()?, request.uri());
        for (name, value) in request.headers() {
            builder = builder.header(name, value);
        }
        if let Some(timeout) = self.timeout {
            builder = builder.timeout(timeout);
        }
        let answer = builder.body(request.body().bytes().unwrap_or_default().to_vec()).send().await?;
        let status = answer.status();
        let headers = answer.headers().clone();
        let mut response = HttpResponse::new(status.into(), answer.bytes().await?.into());
        *response.headers_mut() = headers.try_into()?;
        Ok(response)
    }
}
