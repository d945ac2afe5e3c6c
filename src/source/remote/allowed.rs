//! `source.allow_urls`: the places from which a message may have its image fetched.
#![cfg_attr(not(any(feature = "nats", feature = "kafka")), allow(dead_code))]

use std::sync::{Arc, OnceLock, Weak};

use percent_encoding::percent_decode_str;
use url::Url;

use super::{RemoteConfig, Store, shown};
use crate::base::error::{Error, FailureCause, Result, error};
use crate::source::OpenedBytes;
use crate::source::live::SampleInbox;
use crate::tree::TreeNode;

const SCHEMES: [&str; 3] = ["s3://", "https://", "http://"];
/// The most bytes of an address. Signed URLs have up to a few thousand.
const MAX_ADDRESS: usize = 8192;

/// An object's address, in the parts by which it is compared and requested.
pub struct Address {
    /// The scheme, and the bucket or the host and port.
    origin: String,
    /// An S3 key as it is written, or an HTTP path as it is sent, without the first slash.
    pub path: String,
    #[cfg_attr(not(feature = "remote"), allow(dead_code))]
    pub query: Option<String>,
}

impl Address {
    /// `None` for an address with credentials, or with a path that a server might resolve to another folder.
    fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://")?;
        let address = if scheme.eq_ignore_ascii_case("s3") {
            let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
            Self { origin: format!("s3://{bucket}"), path: key.into(), query: None }
        } else {
            let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
            if !url.username().is_empty() || url.password().is_some() {
                return None;
            }
            let origin = url.origin().ascii_serialization();
            Self { origin, path: url.path()[1..].into(), query: url.query().map(String::from) }
        };
        // Proxies decode a path once more, and some servers end a name at `;`.
        let once = percent_decode_str(&address.path).decode_utf8_lossy();
        let twice = percent_decode_str(&once).decode_utf8_lossy();
        let goes_up = twice.split(['/', '\\', ';']).any(|name| name.trim() == "..");
        (!goes_up).then_some(address)
    }

    /// Whether this is `prefix` itself, or lies in the folder that it names.
    fn is_under(&self, prefix: &Self) -> bool {
        let folder = prefix.path.trim_end_matches('/');
        let is_inside = |rest: &str| folder.is_empty() || rest.is_empty() || rest.starts_with('/');
        self.origin == prefix.origin && self.path.strip_prefix(folder).is_some_and(is_inside)
    }
}

/// The prefixes under which addresses may lie, and a store for each once the source is open.
pub struct AllowedUrls {
    prefixes: Vec<Address>,
    pub remote: RemoteConfig,
    #[cfg_attr(not(feature = "remote"), allow(dead_code))]
    pub(super) max_bytes: u64,
    stores: OnceLock<Vec<Store>>,
    /// Whose source is down while a server is.
    inbox: OnceLock<Weak<SampleInbox>>,
}

impl AllowedUrls {
    /// Reads `allow_urls`. Without it, no address is allowed. `max_bytes` is the most that an object may have.
    pub fn read(node: Option<TreeNode>, remote: RemoteConfig, max_bytes: u64) -> Result<Self> {
        let prefix = |item: &TreeNode| {
            let prefix = Address::parse(item.text()?.trim());
            prefix.filter(|prefix| prefix.query.is_none() && !item.value.to_string().contains('*')).ok_or_else(|| {
                error!(Spec, "an entry of `source.allow_urls` is not the URL of a folder").with_help(
                    "write `s3://BUCKET/FOLDER/` or `https://HOST/FOLDER/`, without `*`, a query or a password",
                )
            })
        };
        let prefixes =
            node.iter().flat_map(TreeNode::items).map(|item| prefix(&item)).collect::<Result<_>>()?;
        Ok(Self { prefixes, remote, max_bytes, stores: OnceLock::new(), inbox: OnceLock::new() })
    }

    /// Whether a message holds an address. No image file begins as one does.
    pub fn is_address(payload: &[u8]) -> bool {
        let text = payload.trim_ascii_start();
        let has_scheme = |scheme: &&str| {
            text.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme.as_bytes()))
        };
        SCHEMES.iter().any(has_scheme)
    }

    /// The threads that should read samples, where they may wait for servers.
    pub fn threads(&self) -> Option<usize> {
        (!self.prefixes.is_empty()).then_some(self.remote.concurrency)
    }

    /// Opens a store for each prefix, and finds its credentials. May block.
    pub fn open(&self, inbox: &Arc<SampleInbox>) -> Result<()> {
        let open = |prefix: &Address| Ok(Store::open(&prefix.origin, &self.remote)?.0);
        let stores = self.prefixes.iter().map(open).collect::<Result<_>>()?;
        self.stores.get_or_init(|| stores);
        self.inbox.get_or_init(|| Arc::downgrade(inbox));
        Ok(())
    }

    /// The address in `text` with the number of its prefix, if it is allowed.
    pub(super) fn find(&self, text: &str) -> Option<(Address, usize)> {
        let address = Address::parse(text)?;
        let number = self.prefixes.iter().position(|prefix| address.is_under(prefix))?;
        Some((address, number))
    }

    /// Says why a server cannot be reached, or with `None` that it has answered.
    #[cfg(feature = "remote")]
    pub(super) fn set_outage(&self, cause: Option<String>) {
        if let Some(inbox) = self.inbox.get().and_then(Weak::upgrade) {
            *inbox.health.fetch_outage.lock() = cause;
        }
    }

    /// Downloads the object whose address is in a message. Blocks.
    pub fn fetch(&self, payload: &[u8]) -> Result<OpenedBytes<'static>> {
        let text = str::from_utf8(payload.trim_ascii()).ok().filter(|text| text.len() <= MAX_ADDRESS);
        let Some(text) = text.filter(|text| !text.contains(char::is_control)) else {
            return Err(error!(Sample, "the message begins as an address, and is not one")
                .with_help(format_args!("send one URL of up to {MAX_ADDRESS} bytes, or the image itself"))
                .caused_by(FailureCause::Address));
        };
        let (address, number) = self.find(text).ok_or_else(|| not_allowed(&shown(text.as_ref())))?;
        self.stores.get().expect("the source is open")[number].fetch(&address, self)
    }
}

/// The failure of a sample whose address, which is described as `what`, is not allowed.
pub(super) fn not_allowed(what: &str) -> Error {
    error!(Sample, "its address {what} is not under any prefix of `source.allow_urls`")
        .with_help("list the folders from which images may be fetched there")
        .caused_by(FailureCause::Address)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_allowed(prefix: &str, address: &str) -> bool {
        Address::parse(address).is_some_and(|address| address.is_under(&Address::parse(prefix).unwrap()))
    }

    #[test]
    fn an_address_is_allowed_only_within_its_prefix() {
        for inside in
            ["https://a.test/in/x.jpg", "HTTPS://A.test:443/in/b/../x.jpg?sig=1", "https://a.test/in/a..b"]
        {
            assert!(is_allowed("https://a.test/in", inside), "{inside}");
        }
        for outside in [
            "https://a.test/inner/x.jpg",
            "https://a.test/in/../x.jpg",
            "https://a.test/in/%2e%2e/x.jpg",
            "https://a.test/in/..%2fx.jpg",
            "https://a.test/in/%252e%252e/x.jpg",
            "https://a.test/in/..;/x.jpg",
            "https://a.test/in\\..\\x.jpg",
            "https://a.test.b.test/in/x.jpg",
            "https://a.test@b.test/in/x.jpg",
            "https://me:secret@a.test/in/x.jpg",
            "https://a.test:444/in/x.jpg",
            "http://a.test/in/x.jpg",
        ] {
            assert!(!is_allowed("https://a.test/in", outside), "{outside}");
        }
        assert!(is_allowed("s3://b", "s3://b/a b?.jpg") && is_allowed("s3://b/in/", "S3://b/in/x"));
        assert!(!is_allowed("s3://b", "s3://b2/x") && !is_allowed("s3://b/in/", "s3://b/in/../x"));
    }
}
