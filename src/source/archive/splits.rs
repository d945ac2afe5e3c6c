//! Notices a folder that holds both training shards and those that are held out from training.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::base::error::{Result, error};

const TRAINING: [&str; 3] = ["train", "training", "trainval"];
const HELD_OUT: [&str; 8] = ["val", "valid", "validation", "test", "testing", "eval", "evaluation", "dev"];
/// The most patterns that the error suggests.
const MAX_PATTERNS: usize = 6;

/// Fails if the shards' names show both kinds of split. `names` are their paths below `folder`.
pub fn check(folder: &str, names: &[&str]) -> Result<()> {
    // A word that every name has, as in `test-set-train-0.tar` and `test-set-val-0.tar`, tells nothing.
    let distinctive = |words: &[&'static str]| {
        let is_common = |word: &str| {
            let place = find_word(names[0], &[word]);
            place.is_some() && names.iter().all(|name| find_word(name, &[word]).is_some())
        };
        Vec::from_iter(words.iter().copied().filter(|word| !is_common(word)))
    };
    let training_words = distinctive(&TRAINING);
    let held_out_words = distinctive(&HELD_OUT);
    let mut training = BTreeSet::new();
    let mut held_out = BTreeSet::new();
    for name in names {
        if let Some(word) = find_word(name, &training_words) {
            training.insert(pattern(name, word));
        } else if let Some(word) = find_word(name, &held_out_words) {
            held_out.insert(pattern(name, word));
        }
    }
    if training.is_empty() || held_out.is_empty() {
        return Ok(());
    }
    let folder = folder.trim_end_matches('/');
    let suggested = training.iter().take(MAX_PATTERNS / 2).chain(held_out.iter().take(MAX_PATTERNS / 2));
    let patterns = Vec::from_iter(suggested.map(|pattern| format!("\"{folder}/{pattern}\"")));
    Err(error!(Source, "{folder} has shards for training, and others for validation or test").with_help(
        format_args!(
            "set `source.path` to one of {}; a list of them reads those as one set",
            patterns.join(", ")
        ),
    ))
}

/// Where one of `words` first stands in `name` as a whole run of letters, in any case.
fn find_word(name: &str, words: &[&str]) -> Option<Range<usize>> {
    let mut start = 0;
    for run in name.as_bytes().split(|byte| !byte.is_ascii_alphabetic()) {
        if words.iter().any(|word| run.eq_ignore_ascii_case(word.as_bytes())) {
            return Some(start..start + run.len());
        }
        start += run.len() + 1;
    }
    None
}

/// A path or pattern for the shards that are named as `name` is, up to its `word`.
fn pattern(name: &str, word: Range<usize>) -> String {
    let (before, after) = (&name[..word.start], &name[word.end..]);
    if let Some(slash) = after.find('/') {
        return name[..word.end + slash].into();
    }
    let extension = after.find(".t").or(after.find(".record")).map_or("", |dot| &after[dot..]);
    let is_numbered = |text: &str| text.contains(|letter: char| letter.is_ascii_digit());
    // Digits before the word may be the shard's number, as in `0007-train.tar`.
    let before =
        if is_numbered(before) && !is_numbered(after) && !before.contains('/') { "*" } else { before };
    let word = &name[word];
    match after.find(|letter: char| letter.is_ascii_digit()) {
        None => format!("{before}{word}{after}"),
        // An extension that has the number in it, as `.tfrecord-00001-of-00016` does, is no fixed end.
        Some(digit) if is_numbered(extension) => format!("{before}{word}{}*", &after[..digit]),
        Some(digit) => format!("{before}{word}{}*{extension}", &after[..digit]),
    }
}
