//! Applies `split` and `repeats` to a data set: each sample is left out, kept or repeated.

use std::borrow::Cow;
use std::sync::Arc;

use super::groups::{GroupMembers, GroupedDataset};
use super::split::Split;
use super::{Dataset, DatasetFacts, ReadFor, SampleStore, SourceSample};
use crate::base::error::{Result, error};
use crate::tree::TreeNode;

const MAX_REPEATS: u64 = 1 << 16;
/// The most samples that repeats may make, each of which takes 8 bytes.
const MAX_SAMPLES: usize = 1 << 30;

/// The key `repeats`: how often each sample comes in an epoch.
pub enum Repeats {
    All(usize),
    /// By the innermost of these folders that a sample lies in. Other samples come once.
    ByFolder(Vec<(String, usize)>),
    /// By the number before the `_` in the name of a top-level folder, as in `10_cats`.
    Prefix,
}

impl Repeats {
    pub fn read(node: &TreeNode) -> Result<Self> {
        let of_folder = |node: &TreeNode| {
            Ok((node.key().trim_matches('/').to_owned(), node.integer(0..=MAX_REPEATS)? as usize))
        };
        match node.value {
            serde_json::Value::String(_) => node.choice("value", &["prefix"]).map(|_| Self::Prefix),
            serde_json::Value::Object(_) => {
                node.entries()?.iter().map(of_folder).collect::<Result<_>>().map(Self::ByFolder)
            }
            _ => node.count(MAX_REPEATS).map(Self::All),
        }
    }

    /// How often each sample comes.
    fn counts(&self, dataset: &dyn Dataset) -> Result<Vec<usize>> {
        let keys =
            || (0..dataset.len()).map(|index| dataset.key(index).replace(std::path::MAIN_SEPARATOR, "/"));
        let lies_in =
            |key: &str, folder: &str| key.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'));
        let refuse = |cause: String| {
            error!(Spec, "{cause}")
                .with_help(format_args!("correct `source.repeats`; the first key is `{}`", dataset.key(0)))
        };
        match self {
            Self::All(count) => Ok(vec![*count; dataset.len()]),
            Self::ByFolder(folders) => {
                if let Some((folder, _)) =
                    folders.iter().find(|(folder, _)| !keys().any(|key| lies_in(&key, folder)))
                {
                    return Err(refuse(format!("no sample lies in the folder `{folder}`")));
                }
                let count = |key: String| {
                    let around = folders.iter().filter(|(folder, _)| lies_in(&key, folder));
                    around.max_by_key(|(folder, _)| folder.len()).map_or(1, |&(_, count)| count)
                };
                Ok(keys().map(count).collect())
            }
            Self::Prefix => {
                let prefix = |key: &str| {
                    key.split_once('/')?.0.split_once('_')?.0.parse::<u16>().ok().map(usize::from)
                };
                let count = |key: String| {
                    prefix(&key).ok_or_else(|| {
                        refuse(format!("`{key}` lies in no folder with a name such as `10_cats`"))
                    })
                };
                keys().map(count).collect()
            }
        }
    }
}

/// Some samples of a data set, in its order.
struct Subset {
    whole: Arc<dyn Dataset>,
    /// Each sample's index in `whole`.
    indices: Vec<usize>,
    notes: Vec<String>,
}

/// The samples of `listed` that are in `split`, each as often as `repeats` says.
pub fn select(
    listed: GroupedDataset,
    split: Option<&Split>,
    repeats: Option<&Repeats>,
) -> Result<GroupedDataset> {
    if split.is_none() && repeats.is_none() {
        return Ok(listed);
    }
    let GroupedDataset { dataset: whole, mut groups } = listed;
    let mut counts = repeats.unwrap_or(&Repeats::All(1)).counts(&*whole)?;
    let mut notes = Vec::new();
    if let Some(split) = split {
        let has_labels = !whole.facts().has_unknown_labels;
        let sample = |index| {
            (split.rank(&whole.checkpoint_key(index)), if has_labels { whole.label(index) } else { -1 })
        };
        let is_kept = split.choose(&Vec::from_iter((0..whole.len()).map(sample)))?;
        counts.iter_mut().zip(&is_kept).for_each(|(count, &is_kept)| *count *= usize::from(is_kept));
        notes.push(split.note(is_kept.iter().filter(|&&is_kept| is_kept).count(), whole.len()));
        notes.extend(
            (!has_labels)
                .then(|| "the labels are not known at the start, so the split is not stratified".into()),
        );
    }
    // Where each sample's copies start, and then where the last one's end.
    let mut starts = vec![0];
    starts.extend(counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count) + count)));
    let len = starts[counts.len()];
    for group in &mut groups {
        group.members = match &group.members {
            GroupMembers::Range(range) => GroupMembers::Range(starts[range.start]..starts[range.end]),
            GroupMembers::Listed(_) if len > MAX_SAMPLES => continue,
            GroupMembers::Listed(indices) => GroupMembers::Listed(
                indices.iter().flat_map(|&index| starts[index]..starts[index + 1]).collect(),
            ),
        };
    }
    if len > MAX_SAMPLES || !groups.iter().any(|group| group.is_drawn()) {
        return Err(error!(
            Spec,
            "`split` and `repeats` leave {len} samples, of which 1 to {MAX_SAMPLES} must be drawn"
        )
        .with_help("change `source.repeats`"));
    }
    notes.extend(repeats.map(|_| format!("with their repeats, the samples are {len}")));
    let indices =
        counts.iter().enumerate().flat_map(|(index, &count)| std::iter::repeat_n(index, count)).collect();
    Ok(GroupedDataset { dataset: Arc::new(Subset { whole, indices, notes }), groups })
}

impl SampleStore for Subset {
    fn key(&self, index: usize) -> Cow<'_, str> {
        self.whole.key(self.indices[index])
    }

    fn read(&self, index: usize, purpose: ReadFor) -> SourceSample<'_> {
        self.whole.read(self.indices[index], purpose)
    }

    fn follows(&self, earlier: usize, index: usize) -> bool {
        self.whole.follows(self.indices[earlier], self.indices[index])
    }

    fn decoded_bytes(&self, index: usize) -> Option<u64> {
        self.whole.decoded_bytes(self.indices[index])
    }
}

impl Dataset for Subset {
    fn len(&self) -> usize {
        self.indices.len()
    }

    fn checkpoint_key(&self, index: usize) -> Cow<'_, str> {
        self.whole.checkpoint_key(self.indices[index])
    }

    fn label(&self, index: usize) -> i64 {
        self.whole.label(self.indices[index])
    }

    fn facts(&self) -> DatasetFacts {
        let mut facts = self.whole.facts();
        let labels = (0..self.whole.len()).map(|index| self.whole.label(index));
        facts.highest_label = facts.highest_label.max(labels.max());
        facts.report.notes.extend_from_slice(&self.notes);
        facts
    }

    fn contents(&self) -> Vec<(String, String)> {
        self.whole.contents()
    }
}
