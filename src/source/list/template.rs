//! The key `image` of a list, which makes each row's path from its cells.

use std::fmt::Write;

/// A column's name, or text such as `train/{id}.jpg` in which each pair of braces stands for a cell.
pub struct PathTemplate {
    /// The columns, each by its name or its number from 1. There is at least one.
    pub columns: Vec<String>,
    /// For each column, the text before it, and the length to which zeros fill its cell.
    pieces: Vec<(String, usize)>,
    /// The text after the last column.
    end: String,
}

impl PathTemplate {
    /// `None` if a brace is left open, or what follows a colon is not a length such as `06d`.
    pub fn parse(text: &str) -> Option<Self> {
        let braced = if text.contains(['{', '}']) { text.to_owned() } else { format!("{{{text}}}") };
        let mut parts = braced.split('{');
        let mut template = Self { columns: Vec::new(), pieces: Vec::new(), end: parts.next()?.into() };
        for part in parts {
            let (inside, after) = part.split_once('}')?;
            let (column, width) = match inside.split_once(':').filter(|_| braced == text) {
                Some((column, format)) => {
                    (column, format.strip_prefix('0')?.trim_end_matches('d').parse::<u8>().ok()?)
                }
                None => (inside, 0),
            };
            template.columns.push(Some(column.trim()).filter(|column| !column.is_empty())?.into());
            template.pieces.push((std::mem::replace(&mut template.end, after.into()), width.into()));
        }
        let is_balanced = braced.matches('}').count() == template.columns.len();
        is_balanced.then_some(template)
    }

    /// The columns from 0, if all are given by number.
    pub fn numbers(&self) -> Option<Vec<usize>> {
        self.columns.iter().map(|column| column.parse::<usize>().ok()?.checked_sub(1)).collect()
    }

    /// The path of a row that has these cells in [`Self::columns`].
    pub fn fill<'a>(&self, cells: impl IntoIterator<Item = &'a str>) -> String {
        let mut path = String::new();
        for ((before, width), cell) in self.pieces.iter().zip(cells) {
            // pandas writes 42 as 42.0 in a column that has had a gap.
            let cell = cell.strip_suffix(".0").filter(|_| *width > 0).unwrap_or(cell);
            _ = write!(path, "{before}{cell:0>width$}");
        }
        path + &self.end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_is_filled_as_python_fills_it() {
        let fill =
            |text: &str, cells: &[&str]| PathTemplate::parse(text).unwrap().fill(cells.iter().copied());
        assert_eq!(fill("train/{kind}/{id:06d}.jpg", &["cat", "42"]), "train/cat/000042.jpg");
        assert_eq!(fill("file name", &["a.jpg"]), "a.jpg");
        for text in ["", "{", "a}", "{}", "{id:x}", "{id}}", "{{id}}"] {
            assert!(PathTemplate::parse(text).is_none(), "{text}");
        }
    }
}
