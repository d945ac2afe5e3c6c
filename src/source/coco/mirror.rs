//! Tells from their names which keypoints change places in a mirror image.

use std::collections::HashMap;

/// For each name, the index of the one with left and right exchanged, or else its own.
pub fn pairs(names: &[String]) -> Vec<usize> {
    let names: Vec<_> = names.iter().map(|name| words(name)).collect();
    let indices: HashMap<&[String], usize> = names.iter().map(Vec::as_slice).zip(0..).collect();
    let mut pairs: Vec<_> = (0..names.len()).collect();
    for (index, name) in names.iter().enumerate() {
        let opposite: Vec<_> = name.iter().map(|word| opposite(word)).collect();
        // A name that is there twice gets one partner, so that two flips undo each other.
        if let Some(&other) =
            indices.get(&*opposite).filter(|&&other| opposite != *name && pairs[other] == other)
            && pairs[index] == index
        {
            pairs.swap(index, other);
        }
    }
    pairs
}

/// A word with left and right exchanged.
fn opposite(word: &str) -> String {
    match word {
        "l" => "r".into(),
        "r" => "l".into(),
        _ => Vec::from_iter(word.split("left").map(|part| part.replace("right", "left"))).join("right"),
    }
}

/// The words of `left_eye`, `eye.L`, `LEye` or `eyeL2`, in lower case.
fn words(name: &str) -> Vec<String> {
    let mut words = Vec::new();
    for part in name.split(|letter: char| !letter.is_alphanumeric()) {
        let letters: Vec<_> = part.chars().collect();
        let begins_word = |index: usize| {
            let before = letters[index - 1];
            let letter = letters[index];
            let lower_follows = letters.get(index + 1).is_some_and(|next| next.is_lowercase());
            before.is_numeric() != letter.is_numeric()
                || letter.is_uppercase() && (before.is_lowercase() || lower_follows)
        };
        for (index, letter) in letters.iter().enumerate() {
            if index == 0 || begins_word(index) {
                words.push(String::new());
            }
            if let Some(word) = words.last_mut() {
                word.extend(letter.to_lowercase());
            }
        }
    }
    words
}
