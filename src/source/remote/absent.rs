//! Stands in for the store in a build without the feature.

use std::io;

use super::{RemoteConfig, redact};
use crate::error::{Result, error};
use crate::source::Opened;

#[derive(Clone)]
pub struct Store(std::convert::Infallible);

impl Store {
    pub fn open(url: &str, _: &RemoteConfig) -> Result<(Self, String)> {
        Err(error!(Spec, "cannot read {}: this build has no support for HTTP and S3", redact(url)).with_help(
            "use `cargo install feedmill --features remote`, or turn that feature on in Cargo.toml",
        ))
    }

    pub fn list(&self, _: &str) -> Result<Vec<(String, u64)>> {
        match self.0 {}
    }

    pub fn folders(&self, _: &str) -> Result<Vec<String>> {
        match self.0 {}
    }

    pub fn size(&self, _: &str) -> Result<u64> {
        match self.0 {}
    }

    pub fn reader(&self, _: &str, _: u64, _: u64) -> io::Result<io::Empty> {
        match self.0 {}
    }

    pub fn get(&self, _: &str, _: u64) -> Result<Vec<u8>> {
        match self.0 {}
    }

    pub fn image(&self, _: String, _: Option<u64>) -> Result<Opened<'_>> {
        match self.0 {}
    }

    pub fn shown(&self, _: &str) -> String {
        match self.0 {}
    }
}
