//! What a checkpoint compares of a source of shards, before any of them is read.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use serde_json::{Value, json};

use super::layout::Layout;
use super::part::Stamp;
use super::shard::{Location, REQUESTS, Shard};
use super::{Archive, Counts, channel};
use crate::base::error::Result;
use crate::base::format::Keyword;
use crate::base::text;
use crate::runtime::cache::digest;

/// Of this many local shards, a checkpoint holds a checksum of these bytes at either end.
const MOST_SAMPLED: usize = 1024;
const SAMPLED_BYTES: u64 = 16 << 10;

impl Archive {
    /// `has_sizes` says whether it covers the files' sizes, for which a server may have to be asked.
    pub(super) fn describe(&self, has_sizes: bool) -> Result<Value> {
        let (config, order, layout) = (&self.config, &self.order, &self.reading.layout);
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
            "image_label_and_tensors": self.digest_of(layout),
            "label_offset": Some(layout.label_offset).filter(|&offset| offset != 0),
            "contents": self.contents()?,
        });
        let name =
            |shard: &Shard| String::from_utf8_lossy(&text::name_of_key(shard.file_name())).into_owned();
        if has_sizes {
            let sizes = channel::map(&self.shards, REQUESTS, Shard::find_size)?;
            let lines = self.shards.iter().zip(sizes).map(|(shard, size)| format!("{} {size}", name(shard)));
            identity["names_and_sizes"] = digest(lines).into();
        } else {
            identity["names"] = digest(self.shards.iter().map(name)).into();
        }
        Ok(identity)
    }

    fn digest_of(&self, layout: &Layout) -> String {
        digest(layout.described().chain(self.config.classes.iter().cloned()))
    }

    /// The identity to compare with a `saved` one, which may be from an earlier release.
    pub(super) fn describe_like(&self, saved: &Value) -> Result<Value> {
        let mut identity = self.describe(saved.get("names_and_sizes").is_some())?;
        // Such a release took the first of a sample's images, where `image` must now name one.
        let without_image = self.digest_of(&Layout { image: Vec::new(), ..self.reading.layout.clone() });
        if saved.get("contents").is_none() && saved["image_label_and_tensors"] == without_image {
            identity["image_label_and_tensors"] = without_image.into();
        }
        Ok(identity)
    }

    /// A checksum for each name of a local shard. The lanes compare more of the files that a resume goes on with.
    fn contents(&self) -> Result<BTreeMap<String, String>> {
        let sampled = &self.shards[..self.shards.len().min(MOST_SAMPLED)];
        let sums = channel::map(sampled, REQUESTS, |shard| Ok(sum_of_ends(shard)))?;
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for (shard, sum) in sampled.iter().zip(sums) {
            by_name.entry(shard.file_name()).or_default().push(sum.map(|sum| sum.to_string()));
        }
        let entry = |(name, sums): (&str, Vec<Option<String>>)| {
            let sums = sums.into_iter().collect::<Option<Vec<_>>>()?;
            Some((format!("the shard {name}"), digest(sums)[..8].to_owned()))
        };
        Ok(by_name.into_iter().filter_map(entry).collect())
    }

    pub(super) fn advice_on_counts(&self, saved: &Value) -> Option<String> {
        let own_counts = self.counts.as_ref().map(|counts| digest(counts.iter().map(u64::to_string)))?;
        let is_scanned = self.config.counts.as_ref().is_none_or(|counts| *counts == Counts::Scan);
        let is_from_earlier_release = saved.get("contents").is_none();
        let are_counts_other = saved["counts"].as_str().is_some_and(|counts| counts != own_counts);
        (is_scanned && is_from_earlier_release && are_counts_other).then(|| {
            "the shards now count as other samples, since a key may have dots and an image may lack an extension; \
             no key undoes that, so start afresh without the checkpoint"
                .into()
        })
    }
}

/// `None` for a shard that is remote, cannot be read, or is no longer as it was found.
fn sum_of_ends(shard: &Shard) -> Option<u32> {
    let Location::Local(path, stamp) = &shard.location else { return None };
    let mut file = File::open(path).ok()?;
    let mut sum = crc32c::crc32c(&stamp.size.to_le_bytes());
    let len = stamp.size.min(SAMPLED_BYTES);
    let mut bytes = vec![0; len as usize];
    for start in [0, stamp.size - len] {
        file.seek(SeekFrom::Start(start)).ok()?;
        file.read_exact(&mut bytes).ok()?;
        sum = crc32c::crc32c_append(sum, &bytes);
    }
    (Stamp::of(&file.metadata().ok()?) == *stamp).then_some(sum)
}
