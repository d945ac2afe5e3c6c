//! URLs where a path is expected, and what of them may be shown.

use std::path::{Path, PathBuf};

pub fn is_url(path: &Path) -> bool {
    let scheme = path.to_str().and_then(|text| text.split_once("://")).map_or("", |parts| parts.0);
    ["s3", "http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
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

fn split_query(url: &Path) -> Option<(&str, &str)> {
    let text = url.to_str().filter(|_| is_url(url))?;
    Some(text.split_at(text.find('?').unwrap_or(text.len())))
}

/// A path or URL, for a message.
pub fn shown(path: &Path) -> String {
    redact(&path.to_string_lossy())
}

/// Takes the user, password and query out of every URL in a line. In doubt it takes more.
pub fn redact(mut line: &str) -> String {
    let mut kept = String::new();
    while let Some(at) = line.find("://") {
        kept += &line[..at + 3];
        line = &line[at + 3..];
        line = &line[user_info_len(&line[..quoted_len(line)])..];
        let url = &line[..quoted_len(line)];
        if let Some(query) = url.find('?').filter(|&query| !url[..query].contains("://")) {
            kept += &url[..query];
            line = &line[url.len()..];
        }
    }
    kept + line
}

/// Up to the quote that closes a string of JSON or TOML.
fn quoted_len(text: &str) -> usize {
    let mut quotes = text.match_indices('"').map(|found| found.0);
    quotes.find(|&at| !text[..at].ends_with('\\')).unwrap_or(text.len())
}

/// With its `@`, in what follows a scheme.
fn user_info_len(url: &str) -> usize {
    let authority = url.split(['/', '?']).next().unwrap_or(url);
    let host = authority.rfind('@').map_or(0, |at| at + 1);
    // What is no port is the start of a password with a slash in it, as AWS's often have.
    let port = authority[host..].rsplit_once(':').map_or("0", |parts| parts.1);
    let is_cut = port.parse::<u16>().is_err() && !authority.ends_with(']');
    url.rfind('@').filter(|_| is_cut).map_or(host, |at| at + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_taken_out_of_urls() {
        for (line, expected) in [
            ("https://me:p@ss@host:8/a@2x.png?sig=1&u=http://x", "https://host:8/a@2x.png"),
            ("s3://KEY:se/cr+et@bucket/a", "s3://bucket/a"),
            ("http://[::1]/a@b", "http://[::1]/a@b"),
            ("http://host/my photos?sig=a@b", "http://host/my photos"),
            (r#"["http://a/?s=\"1", "nats://token@b"] # why?"#, r#"["http://a/", "nats://b"] # why?"#),
            ("['http://a/', 'http://u:p@b/?s=1']", "['http://a/', 'http://b/"),
            ("photos/what?.jpg", "photos/what?.jpg"),
        ] {
            assert_eq!(redact(line), expected);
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
