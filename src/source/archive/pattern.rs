//! Braces and wildcards, as a shell reads them.

use crate::base::error::{Result, error};

const MOST_NAMES: usize = 1 << 20;

/// Writes out each `{000..127}` and `{a,b}`. Other braces stand for themselves.
pub fn expand(pattern: &str) -> Result<Vec<String>> {
    let (mut names, mut rest) = (vec![String::new()], pattern);
    while let Some((before, after)) = rest.split_once('}') {
        let group = before.rsplit_once('{').and_then(|(head, group)| Some((head, choices(group)?)));
        let (head, choices) = group.unwrap_or((before, vec!["}".into()]));
        if names.len().saturating_mul(choices.len()) > MOST_NAMES {
            return Err(error!(Spec, "the braces in `source.path` stand for more than {MOST_NAMES} files")
                .with_help("check their ranges"));
        }
        let longer = |name| choices.iter().map(move |choice| format!("{name}{head}{choice}"));
        (names, rest) = (names.iter().flat_map(longer).collect(), after);
    }
    Ok(names.into_iter().map(|name| name + rest).collect())
}

fn choices(group: &str) -> Option<Vec<String>> {
    if group.contains(',') {
        return Some(group.split(',').map(str::to_owned).collect());
    }
    let (first, last) = group.split_once("..")?;
    let (from, to): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
    let is_padded = [first, last].iter().any(|end| end.len() > 1 && end.starts_with('0'));
    let width = if is_padded { first.len().max(last.len()) } else { 0 };
    let numbers = (0..=from.abs_diff(to)).map(|step| if from <= to { from + step } else { from - step });
    Some(numbers.take(MOST_NAMES + 1).map(|number| format!("{number:0width$}")).collect())
}

pub fn has_wildcard(pattern: &str) -> bool {
    pattern.contains(['*', '?'])
}

/// `*` and `?` stay within a name, and `**` stands for any folders.
pub fn matches(pattern: &str, path: &str) -> bool {
    let letters = |text: &str| Vec::from_iter(text.chars());
    let name = |pattern: &&str, name: &&str| {
        fits(&letters(pattern), &letters(name), &'*', |wanted, found| *wanted == '?' || wanted == found)
    };
    fits(&Vec::from_iter(pattern.split('/')), &Vec::from_iter(path.split('/')), &"**", name)
}

/// Only the latest star ever needs to take more, so no pattern is slow.
fn fits<T: PartialEq>(pattern: &[T], text: &[T], star: &T, same: impl Fn(&T, &T) -> bool) -> bool {
    let (mut wanted, mut at, mut retry) = (0, 0, None);
    while at < text.len() {
        match (pattern.get(wanted), retry) {
            (Some(part), _) if part == star => (wanted, retry) = (wanted + 1, Some((wanted + 1, at))),
            (Some(part), _) if same(part, &text[at]) => (wanted, at) = (wanted + 1, at + 1),
            (_, Some((after, from))) => (wanted, at, retry) = (after, from + 1, Some((after, from + 1))),
            (_, None) => return false,
        }
    }
    pattern[wanted..].iter().all(|part| part == star)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_keep_their_order_and_padding() {
        assert_eq!(expand("{b,a}-{09..10}.tar").unwrap(), ["b-09.tar", "b-10.tar", "a-09.tar", "a-10.tar"]);
        assert_eq!(expand("{10..9}{x}").unwrap(), ["10{x}", "9{x}"]);
        assert!(expand("{0..18446744073709551615}").is_err() && expand("{0..9999}{0..9999}").is_err());
    }

    #[test]
    fn only_a_double_star_crosses_folders() {
        assert!(
            matches("*-?.tar", "a-b-1.tar") && !matches("*.tar", "a/b.tar") && !matches("*.tar", "a.tar.gz")
        );
        assert!(matches("**/*.tar", "b.tar") && matches("**/*.tar", "a/b/c.tar"));
    }
}
