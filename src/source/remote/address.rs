//! URLs where a path is expected.

use std::path::{Path, PathBuf};

use crate::base::redact::KNOWN_SCHEMES;

/// True of any `scheme://`, and of `s3:/bucket`, which is what path libraries make of a URL.
pub fn is_url(path: &Path) -> bool {
    let text = path.to_string_lossy();
    let Some((scheme, rest)) = text.trim_start().split_once(":/") else { return false };
    // One letter is a drive of Windows.
    let is_scheme =
        scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-._:".contains(c));
    is_scheme && rest.starts_with('/') || KNOWN_SCHEMES.iter().any(|known| scheme.eq_ignore_ascii_case(known))
}

/// As [`Path::join`], but a URL stands for itself, and a query stays at the end.
pub fn join(base: &Path, path: &Path) -> PathBuf {
    if is_url(path) {
        return path.into();
    }
    match split_query(base).filter(|_| path.is_relative()) {
        Some((base, query)) => format!("{}/{}{query}", base.trim_end_matches('/'), path.display()).into(),
        None => base.join(path),
    }
}

/// The folder that a file lies in. A URL keeps its query.
pub fn parent(path: &Path) -> PathBuf {
    match split_query(path) {
        Some((url, query)) => format!("{}{query}", url.trim_end_matches(|c| c != '/')).into(),
        None => path.with_file_name("."),
    }
}

/// A URL without its query, and the query with its `?`. `None` for a local path.
fn split_query(url: &Path) -> Option<(&str, &str)> {
    let text = url.to_str().filter(|_| is_url(url))?;
    Some(text.split_at(text.find('?').unwrap_or(text.len())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_scheme_makes_a_url() {
        for url in
            ["ftp://a", "GS://a", " https://a", "git+ssh://a", "simplecache::s3://a", "s3:/a", "file:///a"]
        {
            assert!(is_url(url.as_ref()), "{url}");
        }
        for path in ["a", "C://a", "./s3://a", "/data/http://a", "10:30/a", "take:/a", "my photos://a"] {
            assert!(!is_url(path.as_ref()), "{path}");
        }
    }

    #[test]
    fn a_query_stays_at_the_end() {
        let join = |base: &str, path: &str| join(base.as_ref(), path.as_ref()).into_os_string();
        assert_eq!(join("http://host/a/?k=1/2", "b"), "http://host/a/b?k=1/2");
        assert_eq!(join("pipelines", "S3://bucket/a"), "S3://bucket/a");
        assert_eq!(join("s3://bucket", "/local"), "/local");
        assert_eq!(parent("http://host/a/b.csv?k=1/2".as_ref()).into_os_string(), "http://host/a/?k=1/2");
    }
}
