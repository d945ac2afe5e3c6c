//! What all requests to one server share.

use reqwest::Response;

use super::client::{Call, Client};
use super::fault::Fault;
use super::retry::Patience;
use super::version::Versions;

pub struct Server {
    pub client: Client,
    pub patience: Patience,
    pub versions: Versions,
}

impl Server {
    /// One try, which starts once the server takes requests.
    pub async fn send(&self, call: &Call<'_>) -> Result<Response, Fault> {
        self.patience.wait_as_told().await?;
        self.patience.wait(self.client.send(call)).await
    }
}
