//! Checks of the names of classes, for any source that finds them in its data.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use crate::base::error::{Result, error};

/// A class's name without the differences of case, spacing, Unicode form and full stops that would otherwise make two
/// classes of one.
pub fn normalise(name: &str) -> String {
    let is_invisible = |c: char| matches!(c, '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}');
    let visible = name.nfkc().filter(|&c| !c.is_whitespace() && !c.is_control() && !is_invisible(c));
    visible.collect::<String>().trim_end_matches('.').to_lowercase()
}

/// Refuses two names that are likely one class. `place` is where they were found.
pub fn check_spelling(names: &[String], place: impl std::fmt::Display) -> Result<()> {
    let mut normalised = HashMap::new();
    match names.iter().find_map(|name| Some((normalised.insert(normalise(name), name)?, name))) {
        Some((other, name)) => Err(error!(
            Source,
            "the labels `{other}` and `{name}` in {place} differ only in how they are typed"
        )
        .with_help("spell them alike, or list the classes in `source.classes`")),
        None => Ok(()),
    }
}

/// Refuses `source.classes` where it would give the numbered labels of a set each other's names.
pub fn check_same_order(given: &[String], own: &[String]) -> Result<()> {
    let places: HashMap<&String, usize> = given.iter().zip(0..).collect();
    match own.iter().enumerate().find(|(label, name)| places.get(name).is_some_and(|place| place != label)) {
        Some((label, name)) => Err(error!(
            Spec,
            "the set's class `{name}` has the label {label}, but `source.classes` gives it {}", places[name]
        )
        .with_help("the set's labels are numbers, so list the classes in its order, or remove `classes`")),
        None => Ok(()),
    }
}
