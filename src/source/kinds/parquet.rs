//! Declares the `parquet` source.

use crate::base::error::Result;
use crate::source::declare::{FeedConfig, KindParser, PathRule, SourceKind};
use crate::source::parse::SourceTable;

pub const PARQUET: SourceKind = SourceKind {
    path: PathRule::Several,
    reserves_memory: true,
    ..SourceKind::plain("parquet", KEYS, KindParser::Sequential(parse))
};

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "path", "image", "root", "label", "label_offset", "classes", "tensors", "fields", "where", "split",
    "shuffle_buffer", "buffer_bytes", "remote",
];

#[cfg(feature = "parquet")]
fn parse(table: &SourceTable) -> Result<Box<dyn FeedConfig>> {
    use crate::source::parquet::ParquetConfig;
    use crate::source::parse::{files, remote, tensor};
    use crate::source::row_filter::RowFilter;
    use crate::source::split::Split;
    use crate::tree::TreeNode;

    let node = table.entry;
    let name = |node: &TreeNode| Ok(tensor::plain_name(node)?.name);
    Ok(Box::new(ParquetConfig {
        paths: table.paths()?,
        remote: remote::read(node)?,
        image: node.read("image", name)?,
        root: node.read("root", |root| table.place.path(root))?,
        label: node
            .read("label", |label| if label.value == false { Ok(None) } else { name(label).map(Some) })?,
        label_offset: node.read("label_offset", files::label_offset)?.unwrap_or(0),
        classes: table.classes.clone(),
        side: tensor::side_fields_without_classes(node, tensor::plain_name)?,
        filter: RowFilter::read(node)?,
        split: node.read("split", Split::read)?,
        shuffle_buffer: node
            .read("shuffle_buffer", |samples| samples.integer(1..=1 << 24))?
            .unwrap_or(10_000),
        buffer_bytes: node.read("buffer_bytes", TreeNode::bytes)?.unwrap_or(256 << 20),
    }))
}

#[cfg(not(feature = "parquet"))]
fn parse(table: &SourceTable) -> Result<Box<dyn FeedConfig>> {
    Err(table.not_in_build(
        "use `cargo install feedmill --features parquet`, or turn that feature on in Cargo.toml",
    ))
}
