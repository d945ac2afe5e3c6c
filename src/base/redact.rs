//! Hides the secrets in URLs. Where a URL can be parsed in two ways, the secrets of both are hidden.

use std::path::Path;

/// Schemes that mark a URL even where its `://` is mistyped.
pub const KNOWN_SCHEMES: [&str; 14] = [
    "http", "https", "s3", "gs", "hf", "ftp", "ftps", "sftp", "rtsp", "rtsps", "rtmp", "rtmps", "srt", "nats",
];
/// Stands for the part of a URL that is left out.
pub const HIDDEN: &str = "...";
/// Schemes whose paths name files. In the others, such as a camera's, the path is often the secret.
const FILE_SCHEMES: [&str; 7] = ["http", "https", "s3", "s3a", "gs", "hf", "file"];
/// Parts of the names of parameters that hold a secret.
const SECRET_NAMES: [&str; 9] =
    ["pass", "pwd", "token", "secret", "key", "sig", "auth", "session", "credential"];

/// A path or URL without its secrets, for a message.
pub fn shown(path: &Path) -> String {
    hide_urls(&path.to_string_lossy(), str::len)
}

/// Takes the secrets out of every URL in a line of text, TOML or JSON.
pub fn redact(line: &str) -> String {
    hide_urls(line, quoted_len)
}

/// Takes the secrets out of each URL in `text`. `url_len` tells how much of the text after a scheme is the URL.
fn hide_urls(mut text: &str, url_len: fn(&str) -> usize) -> String {
    let mut redacted = String::new();
    while let Some((scheme, start)) = find_scheme(text) {
        let (before, rest) = text.split_at(start);
        let (url, after) = rest.split_at(url_len(rest));
        redacted += &hide_bare_passwords(before);
        redacted += &visible_part(scheme, url);
        text = after;
    }
    redacted + &hide_bare_passwords(text)
}

/// The first scheme in `text`, and the offset after its `://`, which may be mistyped.
fn find_scheme(text: &str) -> Option<(&str, usize)> {
    let is_separator = |c| ":/\\".contains(c);
    text.match_indices(is_separator).find_map(|(offset, _)| {
        let before = text[..offset].trim_end_matches(|c: char| c.is_ascii_alphanumeric());
        let scheme = &text[before.len()..offset];
        if text[offset..].starts_with("://") {
            return Some((scheme, offset + 3));
        }
        if !KNOWN_SCHEMES.iter().any(|known| scheme.eq_ignore_ascii_case(known)) {
            return None;
        }
        let end = text.len() - text[offset..].trim_start_matches(is_separator).len();
        let is_mistyped = match &text[offset..end] {
            ":" => text[end..].starts_with(char::is_alphanumeric),
            "//" => !before.ends_with('/'),
            separator => separator.starts_with(':'),
        };
        is_mistyped.then_some((scheme, end))
    })
}

/// The length of `text` up to the quote that closes a JSON or TOML string. Other quotes may be part of a password.
fn quoted_len(text: &str) -> usize {
    let closes = |&offset: &usize| {
        let is_last =
            text[offset + 1..].chars().next().is_none_or(|c| c.is_whitespace() || ",:]})".contains(c));
        is_last && !text[..offset].ends_with('\\')
    };
    text.match_indices('"').map(|(offset, _)| offset).find(closes).unwrap_or(text.len())
}

/// The host and port of what follows a scheme, and the path if it names a file.
fn visible_part(scheme: &str, url: &str) -> String {
    let names_files = FILE_SCHEMES.iter().any(|known| scheme.eq_ignore_ascii_case(known));
    let (authority, rest) = url.split_at(url.find(['/', '?', '#']).unwrap_or(url.len()));
    let host = authority.rsplit('@').next().unwrap_or(authority);
    if !is_host(host) {
        // `host` is really the start of a password with a slash in it, as AWS's often have, or the host is missing.
        return match rest.split_once('@') {
            Some((password, after)) if !after.contains('@') && !password.contains(['?', '=']) => {
                visible_part(scheme, after)
            }
            _ => HIDDEN.into(),
        };
    }
    // `me:12/ab@host` and `me:p@ss/word@host` also begin like a host and a path.
    let is_plain_host =
        !authority.contains(':') || host.contains(['.', '[']) || host.starts_with("localhost");
    if rest.contains('@') && !(names_files && is_plain_host) {
        return HIDDEN.into();
    }
    let path = rest.split(['?', '#']).next().unwrap_or(rest);
    match path.split_once("://") {
        _ if !names_files && path.len() > 1 => format!("{host}/{HIDDEN}"),
        Some((before, _)) => format!("{host}{}://{HIDDEN}", hide_parameters(before)),
        None if scheme.eq_ignore_ascii_case("s3") => format!("{host}{path}"),
        None => format!("{host}{}", hide_parameters(path)),
    }
}

/// Whether `text` is a host and perhaps a port, with any words of a sentence after them.
fn is_host(text: &str) -> bool {
    let after_address = text.rsplit(']').next().unwrap_or(text);
    let is_port = |port: &str| {
        let digits = port.split(|c: char| c.is_whitespace() || "'`".contains(c)).next().unwrap_or(port);
        digits.parse::<u16>().is_ok() || port.starts_with(' ')
    };
    !text.contains('=') && after_address.split_once(':').is_none_or(|(_, port)| is_port(port))
}

/// Hides values such as that of `/user=me&password=x/` in a path, and keeps those such as `/split=train/`.
pub fn hide_parameters(path: &str) -> String {
    let hide = |segment: &str| {
        let names = segment.rsplit_once('=').map_or(String::new(), |(names, _)| names.to_lowercase());
        match segment.split_once('=') {
            Some((first, _)) if SECRET_NAMES.iter().any(|name| names.contains(name)) => {
                format!("{first}={HIDDEN}")
            }
            _ => segment.into(),
        }
    };
    Vec::from_iter(path.split('/').map(hide)).join("/")
}

/// Hides each `user:password@host` that has lost its scheme.
fn hide_bare_passwords(text: &str) -> String {
    let is_boundary = |c: char| c.is_whitespace() || "\"'`".contains(c);
    let hide = |word_and_boundary: &str| {
        let word = word_and_boundary.trim_end_matches(is_boundary);
        let Some((user_info, _)) = word.rsplit_once('@') else { return word_and_boundary.into() };
        // A slash before the colon makes it a file's name, and a backslash after it a drive's.
        match user_info.split_once(':') {
            Some((user, password)) if !user.contains('/') && !password.starts_with('\\') => {
                visible_part("", word) + &word_and_boundary[word.len()..]
            }
            _ => word_and_boundary.to_owned(),
        }
    };
    text.split_inclusive(is_boundary).map(hide).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_no_secret_stays() {
        for (line, expected) in [
            ("https://me:p@ss@a.org:8/a@2x.png?sig=1&u=http://x", "https://a.org:8/a@2x.png"),
            ("s3://KEY:se/cr+et@bucket/a", "s3://bucket/a"),
            ("s3://bucket/session=1/a@2x.png", "s3://bucket/session=1/a@2x.png"),
            ("http://[::1]/a@b", "http://[::1]/a@b"),
            ("http://host/my photos?sig=a@b", "http://host/my photos"),
            ("http://host/token=1/a.tar#key", "http://host/token=.../a.tar"),
            ("rtsp://me:pw@camera:554/live/key", "rtsp://camera:554/..."),
            ("me:pw@camera/live", "camera/..."),
            ("cannot reach nats://token@host:4222 in time", "cannot reach nats://host:4222 in time"),
            (r#"["http://a/?s=\"1", "nats://token@b"] # why?"#, r#"["http://a/", "nats://b"] # why?"#),
            (
                r#"{"path":"file:///data/a","key":"a@2x.png"}"#,
                r#"{"path":"file:///data/a","key":"a@2x.png"}"#,
            ),
            ("photos/what?.jpg", "photos/what?.jpg"),
            ("/data/s3//10:30@home.jpg", "/data/s3//10:30@home.jpg"),
            (r"C:\photos\a@2x.png", r"C:\photos\a@2x.png"),
        ] {
            assert_eq!(redact(line), expected);
        }
    }

    #[test]
    fn no_part_of_a_secret_shows_in_any_spelling_of_a_url() {
        let starts =
            ["http://", "HTTPS://", "ftp://", "rtsp://", "nats://", "x+y://", "rtsp:/", "https//", "gs:"];
        let passwords =
            ["XX", "XX/XX", "77/XX", "XX?XX", "XX#XX", "XX@XX", "XX@XX/XX", "XX XX", "XX\"XX", "XX:XX"];
        let ends = ["", ":554", "/a?sig=XX", "/a?sig=XX@XX", "/a#XX", "/u=me_pwd=XX", ",nats://me:XX@other"];
        let mut urls = Vec::from(
            ["rtmp://host/live/XX", "rtsp://host/XX@XX", "srt://host:9?passphrase=XX", "nats://XX/XX@host"]
                .map(String::from),
        );
        urls.extend(["http://me:XX", "me:XX@host:4222", "http://a/ http://me:XX@b/"].map(String::from));
        for start in starts {
            for password in passwords {
                urls.extend(ends.map(|end| format!("{start}me:{password}@host{end}")));
            }
        }
        for url in urls {
            let lines = [format!("url = '{url}'"), serde_json::json!({ "url": [url, url] }).to_string()];
            for text in [shown(url.as_ref()), redact(&lines[0]), redact(&lines[1])] {
                assert!(!text.contains("XX") && !text.contains("77"), "{url} is shown as {text}");
            }
        }
    }
}
