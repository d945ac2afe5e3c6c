//! The keys of a batch in one string, so that no sample allocates for its own.

/// The key of each row of a batch.
#[derive(Clone, Debug, Default)]
pub struct KeyList {
    text: String,
    /// Where each key ends in `text`.
    ends: Vec<usize>,
}

impl KeyList {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn get(&self, row: usize) -> &str {
        &self.text[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]]
    }
}

impl<S: AsRef<str>> FromIterator<S> for KeyList {
    fn from_iter<I: IntoIterator<Item = S>>(keys: I) -> Self {
        let mut text = String::new();
        let append = |key: S| {
            text.push_str(key.as_ref());
            text.len()
        };
        let ends = keys.into_iter().map(append).collect();
        Self { text, ends }
    }
}
