//! Braces and wildcards, as a shell reads them.

use crate::base::error::{Result, error};

const MAX_NAMES: usize = 1 << 20;

/// Expands each `{000..127}` and `{a,b}`. Other braces stand for themselves.
pub fn expand(pattern: &str) -> Result<Vec<String>> {
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('}') {
        let group = before.rsplit_once('{').and_then(|(head, group)| Some((head, choices(group)?)));
        let (head, choices) = group.unwrap_or((before, vec!["}".into()]));
        if names.len().saturating_mul(choices.len()) > MAX_NAMES {
            return Err(error!(Spec, "the braces in `source.path` stand for more than {MAX_NAMES} files")
                .with_help("check their ranges"));
        }
        let extend = |name| choices.iter().map(move |choice| format!("{name}{head}{choice}"));
        names = names.iter().flat_map(extend).collect();
        rest = after;
    }
    Ok(names.into_iter().map(|name| name + rest).collect())
}

/// What the text between two braces stands for, if it is a list or a range.
fn choices(group: &str) -> Option<Vec<String>> {
    if group.contains(',') {
        return Some(group.split(',').map(str::to_owned).collect());
    }
    let (first, last) = group.split_once("..")?;
    let (from, to): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
    let is_padded = [first, last].iter().any(|end| end.len() > 1 && end.starts_with('0'));
    let width = if is_padded { first.len().max(last.len()) } else { 0 };
    let numbers = (0..=from.abs_diff(to)).map(|step| if from <= to { from + step } else { from - step });
    Some(numbers.take(MAX_NAMES + 1).map(|number| format!("{number:0width$}")).collect())
}

pub fn has_wildcard(pattern: &str) -> bool {
    pattern.contains(['*', '?'])
}

/// Whether `path` matches `pattern`. `*` and `?` stay within a name, and `**` stands for any folders.
pub fn matches(pattern: &str, path: &str) -> bool {
    let chars = |text: &str| Vec::from_iter(text.chars());
    let name_matches = |pattern: &&str, name: &&str| {
        glob_match(&chars(pattern), &chars(name), &'*', |wanted, found| *wanted == '?' || wanted == found)
    };
    glob_match(&Vec::from_iter(pattern.split('/')), &Vec::from_iter(path.split('/')), &"**", name_matches)
}

/// Matches `text` against a `pattern` in which `star` stands for any run of elements. Only the latest star ever needs
/// to take more, so no pattern is slow.
fn glob_match<T: PartialEq>(pattern: &[T], text: &[T], star: &T, same: impl Fn(&T, &T) -> bool) -> bool {
    let (mut in_pattern, mut in_text) = (0, 0);
    // The positions in the pattern and the text just after the latest star.
    let mut retry = None;
    while in_text < text.len() {
        match (pattern.get(in_pattern), retry) {
            (Some(part), _) if part == star => {
                in_pattern += 1;
                retry = Some((in_pattern, in_text));
            }
            (Some(part), _) if same(part, &text[in_text]) => {
                in_pattern += 1;
                in_text += 1;
            }
            (_, Some((after, from))) => {
                (in_pattern, in_text) = (after, from + 1);
                retry = Some((in_pattern, in_text));
            }
            (_, None) => return false,
        }
    }
    pattern[in_pattern..].iter().all(|part| part == star)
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
