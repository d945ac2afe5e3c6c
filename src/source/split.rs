//! The key `split`, which holds a share of a source's files out from training.

use std::collections::BTreeMap;

use crate::base::error::{Result, error};
use crate::base::random::DrawKey;
use crate::tree::TreeNode;

/// One of the two parts of a source. Which files it has depends on their names, their labels and `seed` alone.
#[derive(Clone, Copy)]
pub struct Split {
    is_held_out: bool,
    /// The share of the files that is held out.
    fraction: f64,
    seed: u64,
}

impl Split {
    pub fn read(node: &TreeNode) -> Result<Self> {
        let example =
            "write `split = { part = \"val\", fraction = 0.2 }`, and the same with \"train\" for the rest";
        if !node.value.is_object() {
            return Err(node.expected("a table").with_help(format_args!(
                "{example}; a set's own parts are chosen by `path`, `subset` or `where`"
            )));
        }
        node.allow(&["part", "fraction", "seed"])?;
        let fraction = node.require("fraction", example)?;
        let share = fraction.value.as_f64().filter(|share| *share > 0.0 && *share < 1.0);
        Ok(Self {
            is_held_out: node
                .require("part", example)?
                .choice("part", &["train", "val", "valid", "validation"])?
                > 0,
            fraction: share.ok_or_else(|| fraction.expected("the share for \"val\", above 0 and below 1"))?,
            seed: node.read("seed", |seed| seed.integer(0..=u64::MAX))?.unwrap_or(0),
        })
    }

    /// What stands for a file in [`Self::choose`].
    pub fn rank(&self, key: &str) -> u64 {
        DrawKey::new(self.seed).with_name("split").with_name(key).generator().next()
    }

    /// Whether each sample is in this part, given its file's rank and its label. A file's samples stay together, and
    /// count for the class of the first.
    pub fn choose(&self, samples: &[(u64, i64)]) -> Result<Vec<bool>> {
        let mut files = samples.to_vec();
        files.sort_by_key(|&(rank, _)| rank);
        files.dedup_by_key(|&mut (rank, _)| rank);
        let mut by_label = BTreeMap::<i64, Vec<u64>>::new();
        for &(rank, label) in &files {
            by_label.entry(label).or_default().push(rank);
        }
        // Rounding the running sum gives each class its share to within one file, and the whole its own.
        let share_of = |count: usize| (count as f64 * self.fraction).round() as usize;
        let mut held_out = Vec::new();
        let mut count = 0;
        for ranks in by_label.values() {
            count += ranks.len();
            held_out.extend_from_slice(&ranks[..share_of(count) - held_out.len()]);
        }
        if held_out.is_empty() || held_out.len() == count {
            return Err(error!(
                Spec,
                "a `fraction` of {} leaves one part of {count} file(s) empty", self.fraction
            )
            .with_help("change `source.split.fraction`"));
        }
        held_out.sort_unstable();
        Ok(samples.iter().map(|(rank, _)| held_out.binary_search(rank).is_ok() == self.is_held_out).collect())
    }

    /// The note on a part that has `kept` of `all` samples.
    pub fn note(&self, kept: usize, all: usize) -> String {
        format!("the part \"{}\" has {kept} of {all} samples", if self.is_held_out { "val" } else { "train" })
    }
}
