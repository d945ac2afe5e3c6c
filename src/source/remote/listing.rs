//! What lies under a prefix.

use futures::{StreamExt, TryStreamExt, stream};
use object_store::ListResult;
use object_store::aws::AmazonS3;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;

use super::fault::Fault;
use super::store::Server;

/// WebDAV folders that are listed at once.
const FOLDERS_AT_ONCE: usize = 16;

#[derive(Default)]
pub struct Listing {
    pub objects: Vec<(String, u64)>,
    pub folders: Vec<String>,
}

impl Listing {
    /// Gives back the folders.
    fn add(&mut self, page: ListResult) -> Vec<Path> {
        self.objects.extend(page.objects.into_iter().map(|object| (object.location.into(), object.size)));
        self.folders.extend(page.common_prefixes.iter().map(Path::to_string));
        page.common_prefixes
    }
}

pub async fn list(server: &Server, prefix: &str, deep: bool) -> Result<Listing, Fault> {
    let prefix = Path::parse(prefix)?;
    let mut listing = match &server.client.s3 {
        Some(s3) => pages(server, s3, &prefix, deep).await?,
        None => walk(server, prefix.clone(), deep).await?,
    };
    // S3's consoles mark a folder with an empty object of its name.
    listing.objects.retain(|(path, _)| path.len() > prefix.as_ref().len());
    listing.objects.sort_unstable();
    Ok(listing)
}

/// Page by page, so that an outage costs only the page that it meets.
async fn pages(server: &Server, s3: &AmazonS3, prefix: &Path, deep: bool) -> Result<Listing, Fault> {
    let prefix = (!prefix.as_ref().is_empty()).then(|| format!("{prefix}/"));
    let mut options = PaginatedListOptions { delimiter: (!deep).then(|| "/".into()), ..Default::default() };
    let mut listing = Listing::default();
    loop {
        let page = server.patience.retry(|| s3.list_paginated(prefix.as_deref(), options.clone())).await?;
        listing.add(page.result);
        options.page_token = page.page_token.filter(|token| !token.is_empty());
        if options.page_token.is_none() {
            return Ok(listing);
        }
    }
}

/// Level by level, since most WebDAV servers refuse to list a whole tree.
async fn walk(Server { client, patience }: &Server, top: Path, deep: bool) -> Result<Listing, Fault> {
    let (mut listing, mut level) = (Listing::default(), vec![top]);
    while !level.is_empty() {
        let list = |folder: Path| async move {
            patience.retry(|| client.objects.list_with_delimiter(Some(&folder))).await
        };
        let mut pages = stream::iter(std::mem::take(&mut level)).map(list).buffer_unordered(FOLDERS_AT_ONCE);
        while let Some(page) = pages.try_next().await? {
            level.extend(listing.add(page).into_iter().filter(|_| deep));
        }
    }
    Ok(listing)
}
