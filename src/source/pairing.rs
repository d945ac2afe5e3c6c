//! Pairs the samples of two parts of a zip by their names.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::Dataset;
use crate::base::error::{Error, Result, error};
use crate::base::format::keywords;

keywords! {
    /// How the parts of a zip are paired.
    Pair {
        /// By their keys, less what all the keys of a part begin and end with.
        Name = "name",
        /// Sample i of one with sample i of the other.
        Position = "position",
    }
}

/// A part, with its name.
pub type NamedPart<'a> = (&'a str, &'a dyn Dataset);

/// The keys of all a part's samples.
type PartKeys<'a> = [Cow<'a, str>];
/// Gives each key the name by which it is paired.
type Naming = fn(&PartKeys) -> Vec<Box<str>>;

/// For each sample of `first`, the index of its partner in `second`.
pub fn by_name(first: NamedPart, second: NamedPart) -> Result<Vec<usize>> {
    let parts = [first, second];
    let keys = parts.map(|(_, part)| Vec::from_iter((0..part.len()).map(|index| part.key(index))));
    // A missing file may change what a part's keys have in common. Under the naming that leaves the fewest
    // files over, the error names the right file.
    let namings: [Naming; 3] = [whole_keys, stems, trimmed_stems];
    let mut closest: Option<Mismatch> = None;
    for naming in namings {
        match match_names(&keys, &[naming(&keys[0]), naming(&keys[1])]) {
            Ok(partners) => return Ok(partners),
            Err(mismatch) if closest.as_ref().is_none_or(|other| mismatch.count <= other.count) => {
                closest = Some(mismatch);
            }
            Err(_) => {}
        }
    }
    Err(closest.expect("each naming has failed").error(parts))
}

/// The samples that have no partner, or no name of their own.
struct Mismatch {
    count: usize,
    /// The part, 0 or 1, and the index of the first of them.
    side: usize,
    index: usize,
    /// Another file of that part with the same name.
    duplicate: Option<usize>,
}

impl Mismatch {
    fn error(&self, parts: [NamedPart; 2]) -> Error {
        let ((name, part), (other, _)) = (parts[self.side], parts[1 - self.side]);
        let key = part.key(self.index);
        let error = match self.duplicate {
            Some(duplicate) => error!(
                Source,
                "`{}` and `{key}` of the part `{name}` would have the same partner in `{other}`",
                part.key(duplicate)
            ),
            None => error!(
                Source,
                "`{key}` of the part `{name}` has no partner in `{other}`; {} sample(s) have none",
                self.count
            ),
        };
        error.with_help(
            "files are paired by name, less the prefix and suffix that a whole part shares, and videos need equally \
             many clips: add or remove files, or set `pair = \"position\"` to pair them in their order",
        )
    }
}

/// Walks both parts in the order of their names, and gives each sample of the first its partner. A key that repeats, as
/// a video's does for each clip, is paired in the order of its indices.
fn match_names(keys: &[Vec<Cow<str>>; 2], names: &[Vec<Box<str>>; 2]) -> Result<Vec<usize>, Mismatch> {
    let mut mismatch: Option<Mismatch> = None;
    let mut add_mismatch = |side: usize, index: usize, duplicate: Option<usize>| {
        mismatch.get_or_insert(Mismatch { count: 0, side, index, duplicate }).count += 1;
    };
    let sorted = [0, 1].map(|side: usize| {
        let mut order = Vec::from_iter(0..names[side].len());
        order.sort_by_key(|&index| &names[side][index]);
        order
    });
    for (side, order) in sorted.iter().enumerate() {
        for pair in order.windows(2) {
            if names[side][pair[0]] == names[side][pair[1]] && keys[side][pair[0]] != keys[side][pair[1]] {
                add_mismatch(side, pair[1], Some(pair[0]));
            }
        }
    }
    let mut partners = vec![0; names[0].len()];
    let mut left = 0;
    let mut right = 0;
    while left < sorted[0].len() || right < sorted[1].len() {
        let order = match (sorted[0].get(left), sorted[1].get(right)) {
            (Some(&first), Some(&second)) => names[0][first].cmp(&names[1][second]),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        match order {
            Ordering::Equal => partners[sorted[0][left]] = sorted[1][right],
            Ordering::Less => add_mismatch(0, sorted[0][left], None),
            Ordering::Greater => add_mismatch(1, sorted[1][right], None),
        }
        left += usize::from(order.is_le());
        right += usize::from(order.is_ge());
    }
    mismatch.map_or(Ok(partners), Err)
}

fn whole_keys(keys: &PartKeys) -> Vec<Box<str>> {
    keys.iter().map(|key| Box::from(&**key)).collect()
}

fn stems(keys: &PartKeys) -> Vec<Box<str>> {
    keys.iter().map(|key| stem(key).into()).collect()
}

/// The keys less what their folders, and what their stems, all begin and end with.
fn trimmed_stems(keys: &PartKeys) -> Vec<Box<str>> {
    let halves = keys.iter().map(|key| stem(key).rsplit_once('/').unwrap_or(("", stem(key))));
    let (mut folders, mut stems): (Vec<&str>, Vec<&str>) = halves.unzip();
    trim_common(&mut folders);
    trim_common(&mut stems);
    folders
        .iter()
        .zip(stems)
        .map(|(folder, stem)| format!("{folder}/{stem}").trim_matches('/').into())
        .collect()
}

/// A key without its extension. The digits in `scan.0012` are no extension.
fn stem(key: &str) -> &str {
    let is_extension =
        |end: &str| end.chars().all(char::is_alphanumeric) && !end.chars().all(char::is_numeric);
    key.rsplit_once('.').filter(|(_, end)| is_extension(end)).map_or(key, |(stem, _)| stem)
}

/// Whether a name may be cut at a byte offset: at an end, beside a separator, or between a letter and a digit.
fn may_cut(name: &str, offset: usize) -> bool {
    let Some((before, after)) = name.split_at_checked(offset) else { return false };
    match (before.chars().next_back(), after.chars().next()) {
        (Some(a), Some(b)) => {
            !(a.is_alphanumeric() && b.is_alphanumeric()) || a.is_numeric() != b.is_numeric()
        }
        _ => true,
    }
}

/// Removes the longest common prefix and suffix that may be cut off, and the separators that this leaves at the ends.
fn trim_common(names: &mut [&str]) {
    let Some(&first) = names.first() else { return };
    let shared = |name: &&str| name.bytes().zip(first.bytes()).take_while(|(a, b)| a == b).count();
    let longest = names.iter().map(shared).min().unwrap_or(0);
    let prefix = (0..=longest).rfind(|&len| names.iter().all(|name| may_cut(name, len))).unwrap_or(0);
    for name in names.iter_mut() {
        *name = &name[prefix..];
    }
    let first = names[0];
    let shared =
        |name: &&str| name.bytes().rev().zip(first.bytes().rev()).take_while(|(a, b)| a == b).count();
    let longest = names.iter().map(shared).min().unwrap_or(0);
    let suffix =
        (0..=longest).rfind(|&len| names.iter().all(|name| may_cut(name, name.len() - len))).unwrap_or(0);
    for name in names.iter_mut() {
        *name = name[..name.len() - suffix].trim_matches(['_', '-', '.', ' ', '/']);
    }
}
