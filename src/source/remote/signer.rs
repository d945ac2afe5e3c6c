//! Signs S3 requests.

use std::time::Instant;

use object_store::aws::{AmazonS3Builder, AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{HttpRequest, HttpRequestBody};
use object_store::{ClientOptions, RetryConfig};
use reqwest::Request;

use super::fault::{Cause, Fault, root_cause};
use super::profile::{Profile, variable};
use crate::error::{Result, error};

pub struct Signer(AwsCredentialProvider);

impl Signer {
    pub fn new(profile: Profile) -> Result<Self> {
        for name in ["AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN"] {
            if variable(name).is_some_and(|value| value.contains(|c: char| !c.is_ascii_graphic())) {
                return Err(error!(Spec, "{name} holds a space or a line break")
                    .with_help("set it to the value alone"));
            }
        }
        let builder = AmazonS3Builder::from_env()
            .with_bucket_name("any")
            .with_region(profile.region)
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
        let bare = ClientOptions::new().with_no_system_certificates(true);
        let s3 = builder.clone().build().or_else(|_| builder.with_client_options(bare).build());
        let s3 = s3.map_err(|cause| error!(Source, "{}", root_cause(&cause)))?;
        Ok(Self(s3.credentials().clone()))
    }

    pub async fn check(&self) -> Result<(), Fault> {
        self.0.get_credential().await.map(drop).map_err(|cause| Fault::new(Cause::Outage, root_cause(&cause)))
    }

    pub async fn sign(&self, request: &mut Request, region: &str) -> Result<(), Fault> {
        let failed = |cause| Fault::new(Cause::Outage, root_cause(&cause));
        let credentials = self.0.get_credential().await.map_err(failed)?;
        let mut copy = HttpRequest::new(HttpRequestBody::empty());
        *copy.method_mut() = request.method().clone();
        *copy.uri_mut() =
            request.url().as_str().parse().map_err(|_| Fault::new(Cause::BadName, "bad name"))?;
        *copy.headers_mut() = request.headers().clone();
        AwsAuthorizer::new(&credentials, "s3", region).try_authorize(&mut copy, None).map_err(failed)?;
        *request.headers_mut() = copy.into_parts().0.headers;
        Ok(())
    }

    pub async fn renew(&self, _sent: Instant) -> bool {
        false
    }
}
