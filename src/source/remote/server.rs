//! What all requests to one server share.

use reqwest::Response;

use super::client::{Client, RequestSpec};
use super::fault::Fault;
use super::retry::RetryPolicy;
use super::version::VersionTable;

/// One server's client, its retry policy, and the versions of its objects.
pub struct Server {
    pub client: Client,
    pub retries: RetryPolicy,
    pub versions: VersionTable,
}

impl Server {
    /// Makes one attempt, once any pause that the server asked for is over.
    pub async fn send(&self, spec: &RequestSpec<'_>) -> Result<Response, Fault> {
        self.retries.wait_for_pause().await?;
        self.retries.wait(self.client.send(spec)).await
    }
}
