//! Keeps secrets out of messages that quote the command's arguments. Even a misplaced argument can hold a password.

use std::ffi::OsString;
use std::sync::OnceLock;

use crate::printable;
use clap::error::{ContextKind, ContextValue};

/// The command's arguments, longest first, since one may contain another.
static ARGUMENTS: OnceLock<Vec<String>> = OnceLock::new();

/// The scheme of a URL. `s3:/bucket` counts, since that is what a program's path type makes of `s3://bucket`.
pub fn scheme(text: &str) -> Option<&str> {
    let (scheme, _) = text.split_once(":/")?;
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "+-.".contains(letter);
    // One letter is a Windows drive.
    let is_scheme =
        scheme.len() > 1 && scheme.starts_with(char::is_alphabetic) && scheme.chars().all(is_allowed);
    is_scheme.then_some(scheme)
}

/// An argument that was not understood, up to where a secret could begin.
fn safe_prefix(argument: &str) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || " ._-+/,".contains(letter);
    let Some((offset, letter)) = argument.char_indices().find(|&(_, letter)| !is_plain(letter)) else {
        return argument.into();
    };
    match scheme(argument) {
        Some(scheme) => format!("{scheme}://..."),
        // What stands before an `@` or a `:` may be a token or a user's name.
        None if letter != '=' && argument.contains('@') => "...".into(),
        None => format!("{}...", printable(&argument[..offset + letter.len_utf8()])),
    }
}

/// Prints the help, or a usage error with the arguments that it quotes cut short, and ends the process.
pub fn exit_with(mut error: clap::Error) -> ! {
    use clap::error::ErrorKind::{InvalidSubcommand, UnknownArgument};
    let quoted = match error.kind() {
        UnknownArgument => ContextKind::InvalidArg,
        InvalidSubcommand => ContextKind::InvalidSubcommand,
        _ => ContextKind::InvalidValue,
    };
    if let Some(ContextValue::String(argument)) = error.get(quoted) {
        let redacted = safe_prefix(argument);
        if redacted != *argument {
            error.insert(quoted, ContextValue::String(redacted));
            // A tip would quote it again.
            error.remove(ContextKind::Suggested);
        }
    }
    // The cause of a wrong value may quote it too.
    let text = error.to_string();
    let redacted = escape_arguments(hide_urls(text.clone()));
    if error.use_stderr() && redacted != text {
        error = clap::Error::raw(error.kind(), redacted.trim_start_matches("error: "));
    }
    error.exit()
}

/// The URLs in an argument such as `--set=source.url=["rtsp://a", "rtsp://b"]`, each with its scheme.
fn urls(argument: &str) -> impl Iterator<Item = (&str, &str)> {
    argument.match_indices("://").map(|(offset, _)| {
        let before = argument[..offset].trim_end_matches(|letter: char| letter.is_ascii_alphanumeric());
        let url = &argument[before.len()..];
        let url = match before.chars().next_back() {
            Some(quote @ ('"' | '\'')) => url.split(quote).next().unwrap_or(url),
            _ => url,
        };
        (url, &argument[before.len()..offset])
    })
}

/// Stores the arguments for [`hide_urls`] and [`escape_arguments`].
pub fn set_arguments(arguments: &[OsString]) {
    let mut arguments =
        Vec::from_iter(arguments.iter().map(|argument| argument.to_string_lossy().into_owned()));
    arguments.sort_by_key(|argument| std::cmp::Reverse(argument.len()));
    ARGUMENTS.get_or_init(|| arguments);
}

/// `text` without those of the arguments' URLs that could hold a secret.
pub fn hide_urls(mut text: String) -> String {
    for (url, scheme) in ARGUMENTS.get().into_iter().flatten().flat_map(|argument| urls(argument)) {
        // Cameras also take passwords in the path.
        let is_storage = ["http", "https", "s3"].iter().any(|known| scheme.eq_ignore_ascii_case(known));
        let has_path = url[scheme.len() + 3..].contains('/');
        if url.contains(['@', '?']) || has_path && !is_storage {
            text = text.replace(url, &format!("{scheme}://..."));
        }
    }
    text
}

/// Escapes the control characters of any argument that `text` repeats, and leaves the text's own line breaks.
pub fn escape_arguments(mut text: String) -> String {
    for argument in ARGUMENTS.get().into_iter().flatten().filter(|argument| !argument.trim().is_empty()) {
        text = text.replace(argument, &printable(argument));
    }
    text
}
