//! A data set's repository on Hugging Face's hub, whose files are plain HTTP objects.

use std::path::PathBuf;

use percent_encoding::utf8_percent_encode;
use reqwest::Request;
use reqwest::header::{AUTHORIZATION, HeaderValue, LINK};
use serde::Deserialize;
use url::Url;

use super::RemoteConfig;
use super::bucket::{is_name, is_server};
use super::client::{IN_PATH, IN_QUERY, RequestSpec};
use super::fault::{Fault, FaultKind};
use super::profile::variable;
use super::server::Server;
use super::version::ObjectVersion;
use crate::base::error::{Result, error};

/// The branch on which the hub keeps its own conversion of a set to Parquet.
const CONVERTED: &str = "refs/convert/parquet";

/// One revision of a repository. A path here starts from its top, and is percent-encoded.
pub struct Hub {
    /// What messages call the repository.
    pub origin: String,
    /// The URL under which its files are.
    files: Url,
    /// The URL under which its folders are listed.
    tree: Url,
    authorization: Option<HeaderValue>,
}

impl Hub {
    /// `location` is what follows `hf://`. Also gives its path within the repository.
    pub fn new(location: &str, config: &RemoteConfig) -> Result<(Self, String)> {
        let malformed = || {
            error!(Spec, "it does not name a data set")
                .with_help("write hf://datasets/OWNER/NAME/PATH, with any @REVISION after NAME")
        };
        let location = location.replacen(&format!("@{CONVERTED}"), "@~parquet", 1);
        let mut parts = location.splitn(4, '/');
        let (Some("datasets"), Some(owner), Some(versioned)) = (parts.next(), parts.next(), parts.next())
        else {
            return Err(malformed());
        };
        let (name, revision) = versioned.split_once('@').unwrap_or((versioned, "main"));
        if [owner, name].iter().any(|part| !is_name(part) || part.starts_with('.')) {
            return Err(malformed());
        }
        let revision =
            percent_encoding::percent_decode_str(if revision == "~parquet" { CONVERTED } else { revision })
                .decode_utf8_lossy();
        let revision = utf8_percent_encode(&revision, IN_QUERY);
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let url = |path: String| {
            let url = Url::parse(&format!("{}/{path}", endpoint.trim_end_matches('/')))
                .ok()
                .filter(|_| is_server(&endpoint));
            url.ok_or_else(|| {
                error!(Spec, "the endpoint is not a server's URL").with_help("correct HF_ENDPOINT")
            })
        };
        let hub = Self {
            origin: format!("hf://datasets/{owner}/{versioned}"),
            files: url(format!("datasets/{owner}/{name}/resolve/{revision}"))?,
            tree: url(format!("api/datasets/{owner}/{name}/tree/{revision}"))?,
            authorization: authorization(config)?,
        };
        // Braces and stars stay as they are, since they make a pattern.
        const IN_PATTERN: &percent_encoding::AsciiSet =
            &IN_PATH.remove(b'{').remove(b'}').remove(b',').remove(b'*').remove(b'?');
        Ok((
            hub,
            utf8_percent_encode(parts.next().unwrap_or_default().trim_matches('/'), IN_PATTERN).to_string(),
        ))
    }

    /// A request with a query is one for a listing.
    pub fn url(&self, spec: &RequestSpec<'_>) -> Url {
        let mut url = if spec.query.is_some() { &self.tree } else { &self.files }.clone();
        url.set_path(format!("{}/{}", url.path(), spec.path).trim_end_matches('/'));
        url.set_query(spec.query.as_deref());
        url
    }

    pub fn authorize(&self, request: &mut Request) {
        if let Some(authorization) = &self.authorization {
            request.headers_mut().insert(AUTHORIZATION, authorization.clone());
        }
    }
}

/// The `Authorization` header, with the token of `remote.token_env`, of HF_TOKEN, or of `hf auth login`.
fn authorization(config: &RemoteConfig) -> Result<Option<HeaderValue>> {
    if config.anonymous {
        return Ok(None);
    }
    let cache = || {
        variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")))
    };
    let home = || variable("HF_HOME").map(PathBuf::from).or_else(|| Some(cache()?.join("huggingface")));
    let saved = || {
        std::fs::read_to_string(
            variable("HF_TOKEN_PATH").map(PathBuf::from).or_else(|| Some(home()?.join("token")))?,
        )
        .ok()
    };
    let token = match &config.token_env {
        Some(name) => Some(variable(name).ok_or_else(super::site::no_token)?),
        None => variable("HF_TOKEN").or_else(saved),
    };
    token.map(|token| super::site::sensitive_header(format!("Bearer {}", token.trim()))).transpose()
}

/// A file or a folder in a listing.
#[derive(Deserialize)]
struct TreeEntry {
    r#type: String,
    path: String,
    #[serde(default)]
    size: u64,
}

/// The files, and the folders, in `folder`. With `is_deep`, also those in its folders. Names start from `folder`.
pub async fn list(
    server: &Server,
    folder: &str,
    is_deep: bool,
) -> Result<(Vec<(String, ObjectVersion)>, Vec<String>), Fault> {
    let bad_listing = || Fault::new(FaultKind::BadResponse, "the server's answer is not a listing");
    let prefix = server.client.decoded(folder).into_owned() + if folder.is_empty() { "" } else { "/" };
    let mut spec =
        RequestSpec { path: folder, query: Some(format!("recursive={is_deep}")), ..RequestSpec::default() };
    let (mut files, mut folders) = (Vec::new(), Vec::new());
    while spec.query.is_some() {
        let page = || async {
            let response = server.send(&spec).await?;
            let next = super::headers::text(&response, LINK).and_then(next_query);
            Ok((server.retries.wait(response.bytes()).await?, next))
        };
        let (body, next) = server.retries.retry(page).await?;
        for entry in serde_json::from_slice::<Vec<TreeEntry>>(&body).map_err(|_| bad_listing())? {
            let name = entry.path.strip_prefix(&prefix).ok_or_else(bad_listing)?.to_owned();
            match &*entry.r#type {
                "file" => files.push((name, ObjectVersion { size: entry.size, validator: None })),
                _ => folders.push(name),
            }
        }
        if next == spec.query {
            return Err(bad_listing());
        }
        spec.query = next;
    }
    Ok((files, folders))
}

/// The query of the next page, from a header such as `<https://...?cursor=a>; rel="next"`.
fn next_query(links: &str) -> Option<String> {
    let link = links.split('<').find(|link| link.contains("rel=\"next\""))?;
    Some(link.split_once('>')?.0.split_once('?')?.1.into())
}
