//! AWS's settings, from the pipeline file and the environment.

use super::RemoteConfig;
use crate::error::Result;

pub struct Profile {
    pub endpoint: Option<String>,
    pub region: String,
}

impl Profile {
    pub async fn load(config: &RemoteConfig, _http: &reqwest::Client) -> Result<Self> {
        let endpoint = config.endpoint.clone().or_else(|| variable("AWS_ENDPOINT_URL_S3"));
        let region = config.region.clone().or_else(|| variable("AWS_REGION"));
        Ok(Self {
            endpoint: endpoint.or_else(|| variable("AWS_ENDPOINT_URL")),
            region: region.or_else(|| variable("AWS_DEFAULT_REGION")).unwrap_or("us-east-1".into()),
        })
    }
}

/// An environment variable that is set, and not empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
