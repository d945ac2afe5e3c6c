//! What a checkpoint compares of a source of shards, before any of them is read.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use serde_json::{Value, json};

use super::layout::SampleLayout;
use super::part::ShardStamp;
use super::shard::{CONCURRENT_REQUESTS, Shard, ShardLocation};
use super::{Archive, Counts, channel};
use crate::base::error::Result;
use crate::base::format::Keyword;
use crate::base::text;
use crate::runtime::cache::digest;

/// Of this many local shards, a checkpoint holds a checksum of these bytes at either end.
const MAX_SAMPLED_SHARDS: usize = 1024;
const SAMPLED_BYTES: u64 = 16 << 10;

impl Archive {
    /// The source's identity. `has_sizes` says whether it covers the files' sizes, for which a server may have to be
    /// asked.
    pub(super) fn describe(&self, has_sizes: bool) -> Result<Value> {
        let Self { config, order, .. } = self;
        let layout = &self.context.layout;
        let if_shuffled = |setting: u64| order.shuffle.then_some(setting);
        let mut identity = json!({
            "kind": config.format.name(),
            "files": self.shards.len(),
            "counts": self.counts.as_ref().map(|counts| digest(counts.iter().map(u64::to_string))),
            "shard": format!("{}/{}", order.shard, order.shards),
            "batch_size": order.batch_size,
            "last_batch": order.last_batch.word(),
            "interleave": if_shuffled(config.interleave as u64),
            "shuffle_buffer": if_shuffled(config.shuffle_buffer as u64),
            "buffer_bytes": if_shuffled(config.buffer_bytes),
            "image_label_and_tensors": self.layout_digest(layout),
            "label_offset": Some(layout.label_offset).filter(|&offset| offset != 0),
            "contents": self.contents()?,
        });
        let name =
            |shard: &Shard| String::from_utf8_lossy(&text::name_of_key(shard.file_name())).into_owned();
        if has_sizes {
            let sizes = channel::map(&self.shards, CONCURRENT_REQUESTS, Shard::find_size)?;
            let lines = self.shards.iter().zip(sizes).map(|(shard, size)| format!("{} {size}", name(shard)));
            identity["names_and_sizes"] = digest(lines).into();
        } else {
            identity["names"] = digest(self.shards.iter().map(name)).into();
        }
        Ok(identity)
    }

    fn layout_digest(&self, layout: &SampleLayout) -> String {
        digest(layout.identity_lines().chain(self.config.classes.iter().cloned()))
    }

    /// The identity to compare with a `saved` one, which may be from an earlier release.
    pub(super) fn describe_like(&self, saved: &Value) -> Result<Value> {
        let mut identity = self.describe(saved.get("names_and_sizes").is_some())?;
        // An earlier release took the first of a sample's images, where `image` must now name one.
        let without_image =
            self.layout_digest(&SampleLayout { image: Vec::new(), ..self.context.layout.clone() });
        if saved.get("contents").is_none() && saved["image_label_and_tensors"] == without_image {
            identity["image_label_and_tensors"] = without_image.into();
        }
        Ok(identity)
    }

    /// A checksum for each name of a local shard. The lanes compare more of the files that a resume goes on with.
    fn contents(&self) -> Result<BTreeMap<String, String>> {
        let sampled = &self.shards[..self.shards.len().min(MAX_SAMPLED_SHARDS)];
        let checksums = channel::map(sampled, CONCURRENT_REQUESTS, |shard| Ok(checksum_of_ends(shard)))?;
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for (shard, sum) in sampled.iter().zip(checksums) {
            by_name.entry(shard.file_name()).or_default().push(sum.map(|sum| sum.to_string()));
        }
        let entry = |(name, checksums): (&str, Vec<Option<String>>)| {
            let checksums = checksums.into_iter().collect::<Option<Vec<_>>>()?;
            Some((format!("the shard {name}"), digest(checksums)[..8].to_owned()))
        };
        Ok(by_name.into_iter().filter_map(entry).collect())
    }

    /// Explains why a checkpoint of an earlier release has other counts than a scan now gives, if it has.
    pub(super) fn advice_on_counts(&self, saved: &Value) -> Option<String> {
        let current_counts = self.counts.as_ref().map(|counts| digest(counts.iter().map(u64::to_string)))?;
        let is_scanned = self.config.counts.as_ref().is_none_or(|counts| *counts == Counts::Scan);
        let is_from_earlier_release = saved.get("contents").is_none();
        let counts_differ = saved["counts"].as_str().is_some_and(|counts| counts != current_counts);
        (is_scanned && is_from_earlier_release && counts_differ).then(|| {
            "the shards now count as other samples, since a key may have dots and an image may lack an extension; \
             no key undoes that, so start afresh without the checkpoint"
                .into()
        })
    }
}

/// A checksum of a shard's size and both its ends. `None` for a shard that is remote, cannot be read, or is no longer
/// as it was found.
fn checksum_of_ends(shard: &Shard) -> Option<u32> {
    let ShardLocation::Local(path, stamp) = &shard.location else { return None };
    let mut file = File::open(path).ok()?;
    let mut sum = crc32c::crc32c(&stamp.size.to_le_bytes());
    let len = stamp.size.min(SAMPLED_BYTES);
    let mut bytes = vec![0; len as usize];
    for start in [0, stamp.size - len] {
        file.seek(SeekFrom::Start(start)).ok()?;
        file.read_exact(&mut bytes).ok()?;
        sum = crc32c::crc32c_append(sum, &bytes);
    }
    (ShardStamp::of(&file.metadata().ok()?) == *stamp).then_some(sum)
}
