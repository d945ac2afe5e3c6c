//! Stands in for the store in a build without the `remote` feature.

use std::io;

use bytes::Bytes;

use super::allowed::{Address, AllowedUrls};
use super::{IfTaken, RemoteConfig, shown};
use crate::base::contents::Contents;
use crate::base::error::{Result, error};
use crate::source::OpenedBytes;

/// A store that cannot exist, since `open` always fails.
#[derive(Clone)]
pub struct Store(std::convert::Infallible);

/// A download that cannot exist, since no store does.
pub struct Download(std::convert::Infallible);

impl Download {
    pub fn size(&self) -> u64 {
        match self.0 {}
    }
}

impl io::Read for Download {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        match self.0 {}
    }
}

impl Store {
    pub fn open(url: &str, _: &RemoteConfig) -> Result<(Self, String)> {
        Err(error!(Spec, "cannot use {}: this build has no support for HTTP and S3", shown(url.as_ref()))
            .with_help(
                "use `cargo install feedmill --features remote`, or turn that feature on in Cargo.toml",
            ))
    }

    pub fn files(&self, _: &str) -> Result<Vec<(String, u64)>> {
        match self.0 {}
    }

    pub fn subfolders(&self, _: &str) -> Result<Vec<String>> {
        match self.0 {}
    }

    pub fn child(&self, _: &str, _: &str) -> String {
        match self.0 {}
    }

    pub fn decoded(&self, _: &str) -> String {
        match self.0 {}
    }

    pub fn version(&self, _: &str) -> Option<u64> {
        match self.0 {}
    }

    pub fn download(&self, _: &str, _: u64, _: Option<u64>) -> Result<Download> {
        match self.0 {}
    }

    pub fn size(&self, _: &str) -> Result<u64> {
        match self.0 {}
    }

    pub fn copy_to(&self, _: &str, _: u64, _: &mut dyn io::Write) -> Result<()> {
        match self.0 {}
    }

    #[cfg(feature = "parquet")]
    pub fn read_range(&self, _: &str, _: std::ops::Range<u64>) -> Result<Vec<u8>> {
        match self.0 {}
    }

    #[cfg(feature = "video")]
    pub fn part_of_sample(&self, _: &str, _: std::ops::Range<u64>) -> Result<(Vec<u8>, u64)> {
        match self.0 {}
    }

    pub fn read_if_there(&self, _: &str, _: u64) -> Result<Option<Vec<u8>>> {
        match self.0 {}
    }

    pub fn head(&self, _: &str, _: usize) -> Result<Vec<u8>> {
        match self.0 {}
    }

    pub fn image(&self, _: String, _: Option<u64>) -> Result<OpenedBytes<'_>> {
        match self.0 {}
    }

    pub(super) fn fetch(&self, _: &Address, _: &AllowedUrls) -> Result<OpenedBytes<'static>> {
        match self.0 {}
    }

    pub fn put(&self, _: &str, _: &Contents, _: IfTaken) -> Result<bool> {
        match self.0 {}
    }

    pub fn get(&self, _: &str) -> Result<Option<Bytes>> {
        match self.0 {}
    }

    pub fn wait_until_reachable(&self, _: &str) -> Result<()> {
        match self.0 {}
    }

    pub fn remove(&self, _: &str) -> Result<()> {
        match self.0 {}
    }

    pub fn shown(&self, _: &str) -> String {
        match self.0 {}
    }
}
