//! Turns keys, which senders choose, into names that stay within a sink's folder and that any file system takes.

use std::path::Path;

use sha2::{Digest, Sha256};

use crate::source::media::FileFilter;

/// The most bytes between two slashes. With a suffix and an extension, that is still within the 255 of a file system.
const MAX_NAME: usize = 180;
/// The most bytes of a path. With a prefix, that is still within the 1024 of S3.
const MAX_PATH: usize = 600;

/// 48 bits of a hash, in hexadecimal.
pub fn short_hash(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..6])
}

/// Writes control characters, and those for which `is_special` holds at their offset, as `%XX`.
fn escape(text: &str, is_special: impl Fn(usize, char) -> bool) -> String {
    let escaped = |(offset, letter): (usize, char)| {
        if letter.is_ascii_control() || is_special(offset, letter) {
            format!("%{:02X}", u32::from(letter))
        } else {
            letter.into()
        }
    };
    text.char_indices().map(escaped).collect()
}

/// `name`, or if that has more than `most` bytes its start and a hash of the whole.
fn shortened(name: String, most: usize) -> String {
    if name.len() <= most {
        return name;
    }
    let hash = short_hash(name.as_bytes());
    format!("{}~{hash}", &name[..name.floor_char_boundary(most - hash.len() - 1)])
}

/// Whether readers of shards pass over a file or a folder of this name.
fn is_hidden(name: &str) -> bool {
    name.starts_with("__") || name.starts_with('.')
}

/// A folder's name that leads nowhere else, and is not that of any file in a sink.
fn folder_name(name: &str) -> String {
    let lower = name.to_ascii_lowercase();
    let is_reserved = name == ".." || lower.ends_with(".jpg") || lower.ends_with(".png");
    let is_special = |offset, letter| is_reserved && letter == '.' || offset == 0 && is_hidden(name);
    shortened(escape(name, is_special), MAX_NAME)
}

/// A key as a relative path without its image extension. `file_name` makes the last part safe.
fn stem(key: &str, file_name: impl Fn(&str) -> String) -> String {
    let filter = FileFilter::images(None);
    let has_extension = filter.has_usual_extension(Path::new(key)) || filter.is_array(Path::new(key));
    let key = key.rsplit_once('.').filter(|_| has_extension).map_or(key, |(stem, _)| stem);
    let mut parts = Vec::from_iter(key.split('/').filter(|part| !["", "."].contains(part)));
    let last = parts.pop().map_or("_".into(), file_name);
    let mut names = Vec::from_iter(parts.into_iter().map(folder_name).chain([last]));
    if key.starts_with('/') {
        names[0].insert_str(0, "%2F");
    }
    let path = names.join("/");
    if path.len() > MAX_PATH { shortened(path.replace(['/', '.'], "_"), MAX_NAME) } else { path }
}

/// The path of a key's picture, without an extension.
pub fn picture_stem(key: &str) -> String {
    stem(key, |name| shortened(escape(name, |_, _| name == ".."), MAX_NAME))
}

/// A key as the name of a WebDataset sample. Its last part has no dot, since readers end the name there.
pub fn sample_name(key: &str) -> String {
    stem(key, |name| {
        shortened(escape(name, |offset, letter| letter == '.' || offset == 0 && is_hidden(name)), MAX_NAME)
    })
}

/// The name of a field or an output, as the end of a file's name.
pub fn extension(name: &str) -> String {
    shortened(escape(name, |_, letter| letter == '/'), 50)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ordinary_key_keeps_its_path() {
        assert_eq!(picture_stem("cats/v1.2/été 1.b.JPEG"), "cats/v1.2/été 1.b");
        assert_eq!(sample_name("cats/v1.2/été 1.b.webp"), "cats/v1.2/été 1%2Eb");
        assert_eq!(picture_stem("images.in:12"), "images.in:12");
    }

    #[test]
    fn no_key_leaves_the_folder_or_is_too_long() {
        let long = "é".repeat(400);
        let deep = "folder/".repeat(200);
        for key in
            ["", "/", "..", "../../a", "/etc/passwd", "/../a", "a/./../..", "a\0b", ".png", &long, &deep]
        {
            for name in [picture_stem(key), sample_name(key)] {
                let is_plain = |part: &str| !["", ".", ".."].contains(&part) && part.len() < 200;
                assert!(
                    name.split('/').all(is_plain) && name.len() <= MAX_PATH && !name.contains('\0'),
                    "{name}"
                );
            }
        }
        assert_eq!(picture_stem("/a/../b.png"), "%2Fa/%2E%2E/b");
        assert_eq!(picture_stem("a.jpg/b.jpg"), "a%2Ejpg/b");
    }
}
