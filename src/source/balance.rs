//! Gives each class its share of an epoch.

use std::collections::{BTreeMap, HashMap};

use super::Dataset;
use super::groups::{Group, GroupMembers};
use crate::base::error::{Result, error};

/// The classes' weights, from the key `balanced` or `class_weights`.
pub enum ClassBalance {
    Equal,
    /// One weight for each label, from 0 on.
    ByLabel(Vec<f64>),
    ByName(Vec<(String, f64)>),
}

impl ClassBalance {
    /// Splits the groups by class. Within a class, samples stay as likely against each other as they were.
    pub fn apply(&self, groups: &[Group], dataset: &dyn Dataset) -> Result<Vec<Group>> {
        let mut classes = BTreeMap::<i64, Vec<Group>>::new();
        for Group { share, members } in groups.iter().filter(|group| group.is_drawn()) {
            let mut by_label = BTreeMap::<i64, Vec<usize>>::new();
            for index in (0..members.len()).map(|member| members.get(member)) {
                by_label.entry(dataset.label(index)).or_default().push(index);
            }
            for (label, indices) in by_label {
                let share = share * (indices.len() as f64 / members.len() as f64);
                classes
                    .entry(label)
                    .or_default()
                    .push(Group { share, members: GroupMembers::Listed(indices) });
            }
        }
        if let Some(unlabelled) = classes.get(&-1) {
            let key = dataset.key(unlabelled[0].members.get(0));
            return Err(error!(Spec, "cannot draw by class, because `{key}` has no label")
                .with_help("label every sample, or remove `balanced` and `class_weights`"));
        }

        let names = dataset.facts().classes;
        let name = |label: i64| {
            usize::try_from(label)
                .ok()
                .and_then(|index| names.get(index))
                .map_or(label.to_string(), String::clone)
        };
        let weights = match self {
            Self::Equal => classes.keys().map(|&label| (label, 1.0)).collect(),
            Self::ByLabel(weights) => (0..).zip(weights.iter().copied()).collect(),
            Self::ByName(weights) => weights_by_label(weights, &names)?,
        };
        let lacks_samples = |(label, weight): &(&i64, &f64)| **weight > 0.0 && !classes.contains_key(label);
        if let Some((&label, _)) = weights.iter().find(lacks_samples) {
            return Err(error!(
                Spec,
                "the class `{}` has a weight in `class_weights`, but no samples",
                name(label)
            )
            .with_help("set its weight to 0; a list has one weight for each label, from 0 on"));
        }
        for (&label, groups) in &mut classes {
            let weight = weights.get(&label).ok_or_else(|| {
                error!(Spec, "`class_weights` has no weight for the class `{}`", name(label))
                    .with_help("give every class one; 0 leaves a class out")
            })?;
            let total: f64 = groups.iter().map(|group| group.share).sum();
            for group in groups {
                group.share = group.share / total * weight;
            }
        }
        Ok(classes.into_values().flatten().collect())
    }
}

/// Turns weights by class name into weights by label. Where classes have no names, a name is read as a label.
fn weights_by_label(weights: &[(String, f64)], names: &[String]) -> Result<BTreeMap<i64, f64>> {
    let labels: HashMap<&String, i64> = names.iter().zip(0..).collect();
    let label = |(name, weight): &(String, f64)| {
        let label = if names.is_empty() { name.parse().ok() } else { labels.get(name).copied() };
        label.map(|label| (label, *weight)).ok_or_else(|| {
            let nearest = names.iter().min_by_key(|known| strsim::damerau_levenshtein(name, known));
            error!(Spec, "`class_weights` names `{name}`, which is no class of the source").with_help(
                match nearest {
                    Some(nearest) => format!("the nearest is `{nearest}`"),
                    None => "its classes have no names, so list the weights by label".into(),
                },
            )
        })
    };
    weights.iter().map(label).collect()
}
