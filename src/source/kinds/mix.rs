//! Declares the `mix` source.

use std::sync::Arc;

use crate::base::error::Result;
use crate::data::schema::Schema;
use crate::source::config::PartConfig;
use crate::source::declare::{DatasetConfig, KindConfig, KindParser, ListingInputs, PathRule, SourceKind};
use crate::source::groups::{Group, GroupedDataset};
use crate::source::mix::Mix;
use crate::source::parse::{SourceRole, SourceTable, parts, weights};
use crate::source::remote::RemoteConfig;

pub const MIX: SourceKind =
    SourceKind { path: PathRule::LocalOrUrl, ..SourceKind::plain("mix", KEYS, KindParser::Indexed(parse)) };

const KEYS: &[&str] = &["path", "parts"];

/// The keys of a `mix` source.
struct MixConfig {
    /// All have the same images and tensors, and at least one has a weight above 0.
    parts: Vec<PartConfig>,
}

fn parse(table: &SourceTable) -> Result<Box<dyn DatasetConfig>> {
    let node = table.entry;
    let parts = parts::read(table, SourceRole::InMix)?;
    let check_same = |what: &str, names: fn(&PartConfig) -> Vec<String>, help: &str| {
        let describe = |part: &PartConfig| format!("`{}` has [{}]", part.name, names(part).join(", "));
        let Some(other) = parts.iter().find(|part| names(part) != names(&parts[0])) else { return Ok(()) };
        let first = describe(&parts[0]);
        let other = describe(other);
        Err(node
            .error(format_args!("the parts of the mix differ in their {what}: {first}, but {other}"))
            .with_help(help))
    };
    check_same(
        "images",
        |part| part.images().into_iter().map(String::from).collect(),
        "mix zips only with zips that have the same parts, in the same order",
    )?;
    check_same("tensors", sorted_tensor_names, "give every part the same `tensors`")?;
    weights::check_any_positive(node, parts.iter().map(|part| part.weight))?;
    Ok(Box::new(MixConfig { parts }))
}

fn sorted_tensor_names(part: &PartConfig) -> Vec<String> {
    let mut names = Vec::from_iter(part.schema().tensors().iter().map(|tensor| tensor.name.clone()));
    names.sort_unstable();
    names
}

impl KindConfig for MixConfig {
    fn images(&self) -> Vec<&str> {
        self.parts[0].images()
    }

    fn clips(&self) -> Option<Option<usize>> {
        self.parts[0].clips()
    }

    fn has_video(&self) -> bool {
        self.parts.iter().any(KindConfig::has_video)
    }

    fn schema(&self) -> Schema {
        let mut schema = self.parts[0].schema();
        for name in self.parts.iter().flat_map(|part| part.schema().bytes) {
            if !schema.bytes.contains(&name) {
                schema.bytes.push(name);
            }
        }
        schema
    }

    fn remotes(&self) -> Vec<&RemoteConfig> {
        self.parts.iter().flat_map(PartConfig::remotes).collect()
    }
}

impl DatasetConfig for MixConfig {
    fn list(&self, inputs: ListingInputs) -> Result<GroupedDataset> {
        let mut datasets = Vec::new();
        let mut all_groups = Vec::new();
        let mut start = 0;
        for part in &self.parts {
            let GroupedDataset { dataset, mut groups } = part.list(inputs.memory, self.parts.len())?;
            groups.retain(Group::is_drawn);
            let total: f64 = groups.iter().map(|group| group.share).sum();
            for group in &mut groups {
                group.share = group.share / total * part.weight;
                group.members.shift(start);
            }
            all_groups.extend(groups);
            start += dataset.len();
            datasets.push((part.name.clone(), dataset, part.schema()));
        }
        Ok(GroupedDataset { dataset: Arc::new(Mix::new(datasets)?), groups: all_groups })
    }

    fn is_weighted(&self) -> bool {
        true
    }

    fn parts(&self) -> &[PartConfig] {
        &self.parts
    }
}
