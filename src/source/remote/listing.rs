//! What lies in a folder of a server.

use futures::{StreamExt, TryStreamExt, stream};
use percent_encoding::{percent_decode_str, utf8_percent_encode};
use reqwest::Method;
use reqwest::header::HeaderValue;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::client::{IN_QUERY, RequestSpec};
use super::fault::{Fault, FaultKind};
use super::hub;
use super::server::Server;
use super::version::{ObjectVersion, Validator};

/// How many WebDAV folders are listed at once.
const FOLDERS_AT_ONCE: usize = 16;

/// The files and folders in a folder. Their names are decoded, and start from that folder.
#[derive(Default)]
struct FolderListing {
    files: Vec<(String, ObjectVersion)>,
    folders: Vec<String>,
}

/// The name and size of every file under `folder`, at any depth, in byte order.
pub async fn files(server: &Server, folder: &str) -> Result<Vec<(String, u64)>, Fault> {
    let mut files = match server.client.bucket() {
        Some(_) => s3_pages(server, &s3_prefix(folder), true).await?.files,
        None if server.client.hub().is_some() => hub::list(server, folder, true).await?.0,
        None => webdav_tree(server, folder).await?,
    };
    files.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    let record = |(name, version): (String, ObjectVersion)| {
        server.versions.check(&server.client.child(folder, &name), version)?;
        Ok((name, version.size))
    };
    files.into_iter().map(record).collect()
}

/// The names of the folders directly under `folder`, in byte order.
pub async fn subfolders(server: &Server, folder: &str) -> Result<Vec<String>, Fault> {
    let mut names = Vec::new();
    if server.client.hub().is_some() {
        names = hub::list(server, folder, false).await?.1;
    } else if server.client.bucket().is_none() {
        names = webdav_folder(server, folder).await?.folders;
    } else {
        let mut prefix = s3_prefix(folder);
        // The key `pets//cat/1.png` lies in the folder `cat`, as it does in a local copy.
        loop {
            names.extend(s3_pages(server, &prefix, false).await?.folders);
            let Some(nameless) = names.iter().position(String::is_empty) else { break };
            names.swap_remove(nameless);
            prefix.push('/');
        }
    }
    names.sort_unstable();
    names.dedup();
    Ok(names)
}

/// Fetches and parses an XML document. Also gives the URL that answered, after any redirects.
async fn fetch_xml<T: DeserializeOwned>(server: &Server, spec: &RequestSpec<'_>) -> Result<(T, Url), Fault> {
    let download = || async {
        let mut response = server.send(spec).await?;
        let mut body = Vec::new();
        while let Some(chunk) = server.retries.wait(response.chunk()).await? {
            body.extend_from_slice(&chunk);
        }
        Ok((body, response.url().clone()))
    };
    let (body, url) = server.retries.retry(download).await?;
    // The parser's error may quote the page, and the page the credentials.
    let parsed = quick_xml::de::from_str(&String::from_utf8_lossy(&body));
    Ok((parsed.map_err(|_| Fault::new(FaultKind::BadResponse, "the server's answer is not a listing"))?, url))
}

/// One response to S3's `ListObjectsV2`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct S3Page {
    #[serde(default)]
    contents: Vec<S3Object>,
    #[serde(default)]
    common_prefixes: Vec<S3Folder>,
    #[serde(default)]
    is_truncated: bool,
    next_continuation_token: Option<String>,
}

/// A `Contents` element.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct S3Object {
    key: String,
    size: u64,
    #[serde(default)]
    e_tag: String,
}

/// A `CommonPrefixes` element.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct S3Folder {
    prefix: String,
}

fn s3_prefix(folder: &str) -> String {
    if folder.is_empty() { String::new() } else { format!("{folder}/") }
}

/// Lists `prefix`, at any depth if `is_deep`. It goes page by page, so that an outage costs only the page that it
/// meets.
async fn s3_pages(server: &Server, prefix: &str, is_deep: bool) -> Result<FolderListing, Fault> {
    let delimiter = if is_deep { "" } else { "&delimiter=%2F" };
    let first = format!("list-type=2{delimiter}&prefix={}", utf8_percent_encode(prefix, IN_QUERY));
    let mut spec = RequestSpec { query: Some(first.clone()), ..RequestSpec::default() };
    let mut listing = FolderListing::default();
    loop {
        let (page, _) = fetch_xml::<S3Page>(server, &spec).await?;
        // S3's consoles mark a folder with an empty object of its name.
        for object in page.contents.iter().filter(|object| !object.key.ends_with('/')) {
            let version = ObjectVersion { size: object.size, validator: Validator::etag(&object.e_tag) };
            listing.files.extend(object.key.strip_prefix(prefix).map(|name| (name.into(), version)));
        }
        for folder in &page.common_prefixes {
            let name = folder.prefix.strip_prefix(prefix).and_then(|name| name.strip_suffix('/'));
            listing.folders.extend(name.map(String::from));
        }
        match page.next_continuation_token.filter(|token| !token.is_empty()) {
            Some(token) => {
                let next =
                    Some(format!("{first}&continuation-token={}", utf8_percent_encode(&token, IN_QUERY)));
                if next == spec.query {
                    return Err(Fault::new(
                        FaultKind::BadResponse,
                        "the server gave one page of the listing twice",
                    ));
                }
                spec.query = next;
            }
            None if page.is_truncated => {
                return Err(Fault::new(
                    FaultKind::BadResponse,
                    "the server cut the listing short, with no way to go on",
                ));
            }
            None => return Ok(listing),
        }
    }
}

/// The `multistatus` response to a `PROPFIND`.
#[derive(Deserialize)]
struct DavPage {
    response: Vec<DavEntry>,
}

/// A `response` element: one file or folder.
#[derive(Deserialize)]
struct DavEntry {
    href: String,
    /// One for the properties that it has, and perhaps one for those that it lacks.
    #[serde(default)]
    propstat: Vec<DavStatus>,
}

/// A `propstat` element: properties that share a status.
#[derive(Deserialize)]
struct DavStatus {
    prop: DavProperties,
    status: String,
}

/// A `prop` element.
#[derive(Default, Deserialize)]
#[serde(default)]
struct DavProperties {
    getcontentlength: String,
    getetag: String,
    getlastmodified: String,
    resourcetype: DavType,
}

/// A `resourcetype` element, which has a `collection` for a folder.
#[derive(Default, Deserialize)]
struct DavType {
    collection: Option<()>,
}

/// Lists every file under `top`. It goes level by level, since most WebDAV servers refuse to list a whole tree.
async fn webdav_tree(server: &Server, top: &str) -> Result<Vec<(String, ObjectVersion)>, Fault> {
    let mut files = Vec::new();
    // The folders to list next. Each but `top` itself ends in a slash.
    let mut level = vec![String::new()];
    while !level.is_empty() {
        let list = |folder: String| async move {
            let listing = webdav_folder(server, &server.client.child(top, &folder)).await?;
            Ok::<_, Fault>((folder, listing))
        };
        let mut listed = stream::iter(std::mem::take(&mut level)).map(list).buffer_unordered(FOLDERS_AT_ONCE);
        while let Some((folder, listing)) = listed.try_next().await? {
            level.extend(listing.folders.iter().map(|name| format!("{folder}{name}/")));
            files.extend(listing.files.iter().map(|(name, version)| (format!("{folder}{name}"), *version)));
        }
    }
    Ok(files)
}

/// Lists what lies directly in `folder`. A folder that is missing counts as empty.
async fn webdav_folder(server: &Server, folder: &str) -> Result<FolderListing, Fault> {
    let method = Method::from_bytes(b"PROPFIND").expect("it is a method's name");
    let mut spec = RequestSpec { method, path: folder.trim_end_matches('/'), ..RequestSpec::default() };
    spec.headers.insert("depth", HeaderValue::from_static("1"));
    let mut listing = FolderListing::default();
    let (page, url) = match fetch_xml::<DavPage>(server, &spec).await {
        Err(fault) if fault.kind == FaultKind::Missing => return Ok(listing),
        answer => answer?,
    };
    let folder = names_in(&url);
    for entry in page.response {
        let mut names = url.join(entry.href.trim()).map(|url| names_in(&url)).unwrap_or_default();
        // The folder itself is among the entries.
        let Some(name) = names.pop().filter(|_| names == folder) else { continue };
        let known = entry.propstat.into_iter().find(|group| group.status.contains(" 200"));
        let properties = known.map(|group| group.prop).unwrap_or_default();
        if properties.resourcetype.collection.is_some() {
            listing.folders.push(name);
            continue;
        }
        let no_size =
            |_| Fault::new(FaultKind::BadResponse, format_args!("the server gives no size for `{name}`"));
        let size = properties.getcontentlength.trim().parse().map_err(no_size)?;
        let stamp = properties.getetag + &properties.getlastmodified;
        let validator = (!stamp.is_empty()).then(|| Validator::listed(&stamp));
        listing.files.push((name, ObjectVersion { size, validator }));
    }
    Ok(listing)
}

/// The decoded names between the slashes of a URL's path.
fn names_in(url: &Url) -> Vec<String> {
    let path = percent_decode_str(url.path()).decode_utf8_lossy();
    path.split('/').filter(|name| !name.is_empty()).map(String::from).collect()
}
