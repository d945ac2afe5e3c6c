//! Names that come from users' files, as keys and in messages.

use std::borrow::Cow;
use std::fmt::Write;

/// The byte that `\xNN` at the start of `text` stands for.
fn escaped_byte(text: &str) -> Option<u8> {
    let digits = text.strip_prefix("\\x")?.get(..2)?;
    u8::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
}

/// A file's name as a key. A byte that is not UTF-8 is written `\xNN`, and so is a backslash that would otherwise
/// read as the start of such an escape, so no two names share a key.
pub fn key(name: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(name)
        && !text.contains('\\')
    {
        return text.into();
    }
    let mut key = String::new();
    for chunk in name.utf8_chunks() {
        let text = chunk.valid();
        for (offset, character) in text.char_indices() {
            match escaped_byte(&text[offset..]) {
                Some(_) => key.push_str("\\x5c"),
                None => key.push(character),
            }
        }
        for byte in chunk.invalid() {
            _ = write!(key, "\\x{byte:02x}");
        }
    }
    key.into()
}

/// Bytes as text: UTF-8 as it is, and anything else as in a [`key`].
pub fn of_bytes(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| key(bytes), Cow::from)
}

/// Bytes as the value of a message's header, which is one line of UTF-8.
pub fn header_line(bytes: &[u8]) -> String {
    printable(&of_bytes(bytes)).replace('\n', "\\n")
}

/// The file name that a key stands for. This is the inverse of [`key`].
pub fn name_of_key(mut key: &str) -> Vec<u8> {
    let mut name = Vec::new();
    while let Some(character) = key.chars().next() {
        if let Some(byte) = escaped_byte(key) {
            name.push(byte);
            key = &key[4..];
        } else {
            let (first, rest) = key.split_at(character.len_utf8());
            name.extend(first.as_bytes());
            key = rest;
        }
    }
    name
}

/// `text` with its control characters written as escapes, such as `\n`. Keys are users' file names, and in a log
/// or on a terminal a raw one could begin a new line or move the cursor.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |character: char| character.is_control() || matches!(character, '\u{2028}' | '\u{2029}');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::new();
    for character in text.chars() {
        if is_unsafe(character) {
            escaped.extend(character.escape_default())
        } else {
            escaped.push(character)
        }
    }
    escaped.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_leads_back_to_its_name() {
        const FRAGMENTS: [&[u8]; 8] = [b"\\", b"x", b"e9", b"5c", b"\xe9", b"\xc3", "é".as_bytes(), b"+"];
        for number in 0..8usize.pow(5) {
            let name = Vec::from_iter((0..5).flat_map(|place| FRAGMENTS[number >> (3 * place) & 7]).copied());
            assert_eq!(name_of_key(&key(&name)), name);
        }
        assert_eq!(key(b"caf\xe9\\a.jpg"), r"caf\xe9\a.jpg");
    }

    #[test]
    fn control_characters_are_shown_as_escapes() {
        assert_eq!(printable("é\n\x1b[2J\u{9b}"), r"é\n\u{1b}[2J\u{9b}");
    }
}
