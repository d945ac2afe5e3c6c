//! Declares the `zip` source.

use std::sync::Arc;

use crate::base::error::{Result, error};
use crate::data::schema::Schema;
use crate::source::config::PartConfig;
use crate::source::declare::{DatasetConfig, KindConfig, KindParser, ListingInputs, PathRule, SourceKind};
use crate::source::groups::{Group, GroupedDataset};
use crate::source::parse::{SourceRole, SourceTable, parts};
use crate::source::remote::RemoteConfig;
use crate::source::zip::Zip;
use crate::source::{Dataset, Pair};
use crate::tree::{TreeNode, suggest};

pub const ZIP: SourceKind =
    SourceKind { path: PathRule::LocalOrUrl, ..SourceKind::plain("zip", KEYS, KindParser::Indexed(parse)) };

const KEYS: &[&str] = &["path", "parts", "lead", "pair", "shortest"];

/// The keys of a `zip` source.
struct ZipConfig {
    /// At least one, with one image each. The lead is the first.
    parts: Vec<PartConfig>,
    /// `None` leaves it to the kinds of the parts.
    pair: Option<Pair>,
    /// Whether the zip ends with its shortest part. Otherwise the parts must be equally long.
    shortest: bool,
}

fn parse(table: &SourceTable) -> Result<Box<dyn DatasetConfig>> {
    let node = table.entry;
    let mut parts = parts::read(table, SourceRole::InZip)?;
    if let Some(part) = parts.iter().find(|part| part.images() != ["input"]) {
        return Err(node
            .error(format_args!("the part `{}` is or holds a zip, but must give one image", part.name))
            .with_help("list all the images as parts of one zip"));
    }
    if let Some(lead) = node.get("lead") {
        let name = lead.text()?;
        let names = Vec::from_iter(parts.iter().map(|part| part.name.as_str()));
        let index = names.iter().position(|known| *known == name).ok_or_else(|| {
            lead.error(format_args!("`lead` is `{name}`, but no part is called so"))
                .with_help(suggest(name, &names))
        })?;
        parts[..=index].rotate_right(1);
    }
    let shortest = node.read("shortest", TreeNode::flag)?.unwrap_or(false);
    let pair = match node.read("pair", TreeNode::keyword)? {
        Some(Pair::Name) if shortest => {
            return Err(node
                .error("`shortest` pairs by position, but `pair` is \"name\"")
                .with_help("remove one of them"));
        }
        None if shortest => Some(Pair::Position),
        pair => pair,
    };
    Ok(Box::new(ZipConfig { parts, pair, shortest }))
}

impl KindConfig for ZipConfig {
    fn images(&self) -> Vec<&str> {
        self.parts.iter().map(|part| part.name.as_str()).collect()
    }

    fn clips(&self) -> Option<Option<usize>> {
        self.parts[0].clips()
    }

    fn has_video(&self) -> bool {
        self.parts.iter().any(KindConfig::has_video)
    }

    fn schema(&self) -> Schema {
        self.parts[0].schema()
    }

    fn remotes(&self) -> Vec<&RemoteConfig> {
        self.parts.iter().flat_map(PartConfig::remotes).collect()
    }
}

impl DatasetConfig for ZipConfig {
    fn list(&self, inputs: ListingInputs) -> Result<GroupedDataset> {
        let mut datasets = Vec::new();
        let mut lead_groups = None;
        for part in &self.parts {
            let GroupedDataset { dataset, groups } = part.list(inputs.memory, self.parts.len())?;
            datasets.push((part.name.clone(), dataset, part.source.ordered()));
            lead_groups.get_or_insert(groups);
        }
        let zip = Zip::new(datasets, self.pair, self.shortest)?;
        let mut groups = lead_groups.unwrap_or_default();
        for group in &mut groups {
            group.members.keep_below(zip.len());
        }
        if !groups.iter().any(Group::is_drawn) {
            return Err(error!(
                Source,
                "the zip ends after {} samples, which all have a weight of 0",
                zip.len()
            )
            .with_help("make its parts equally long"));
        }
        Ok(GroupedDataset { dataset: Arc::new(zip), groups })
    }

    fn is_weighted(&self) -> bool {
        self.parts[0].source.is_weighted()
    }

    fn parts(&self) -> &[PartConfig] {
        &self.parts
    }
}
