//! Batches whose samples have about the same aspect ratio.
//!
//! A step is one batch on each shard. All its batches come from one bucket, so the shards have equally many, of one shape.

mod sizes;

use std::sync::Arc;

use futures::{StreamExt, stream};
use serde_json::Value;

use super::order::IndexedFeed;
use super::report::digest;
use super::{Feed, LastBatch, OrderConfig, Pick, SourceOutline, Ticket, Tickets};
use crate::base::error::{Result, error};
use crate::base::format::Keyword;
use crate::base::geometry::Size;
use crate::base::random::DrawKey;
use crate::data::position::{Cursor, Position};
use crate::tree::TreeNode;

const MAX_BUCKETS: usize = 1024;
const MAX_SIDE: u64 = 1 << 16;

/// The key `buckets`.
pub struct BucketConfig {
    sizes: Vec<Size>,
    /// The key `source.exif`.
    exif: bool,
}

impl BucketConfig {
    pub fn read(node: &TreeNode, source: &TreeNode) -> Result<Self> {
        let size = |size: &TreeNode| match &size.items()[..] {
            [height, width] => Ok(Size::new(height.count(MAX_SIDE)?, width.count(MAX_SIDE)?)),
            _ => Err(size
                .expected("[height, width]")
                .with_help("write `buckets = [[512, 512], [448, 576], [576, 448]]`")),
        };
        let sizes = node.items().iter().map(size).collect::<Result<Vec<_>>>()?;
        if !(1..=MAX_BUCKETS).contains(&sizes.len()) {
            return Err(node.expected(format_args!("a list of 1 to {MAX_BUCKETS} sizes")));
        }
        Ok(Self { sizes, exif: source.read("exif", TreeNode::flag)?.unwrap_or(true) })
    }
}

/// A size, and the samples that get it.
struct Bucket {
    size: Size,
    members: Vec<usize>,
    /// The steps of an epoch that this bucket and those before it take.
    end: u64,
}

/// The feed of an indexed source with `buckets`.
#[derive(Clone)]
pub struct BucketFeed {
    /// The same samples without buckets. It holds the dataset.
    plain: IndexedFeed,
    order: OrderConfig,
    buckets: Arc<[Bucket]>,
    steps: u64,
    outline: Arc<SourceOutline>,
}

/// The bucket with the nearest aspect ratio, and of several the one with the nearest area.
fn nearest(buckets: &[Size], image: Size) -> usize {
    let distance = |a: usize, b: usize| a.max(b) as f64 / a.min(b) as f64;
    let distances = |size: Size| {
        (distance(size.height * image.width, size.width * image.height), distance(size.area(), image.area()))
    };
    let compare = |a: &usize, b: &usize| {
        distances(buckets[*a]).partial_cmp(&distances(buckets[*b])).expect("no side is 0")
    };
    (0..buckets.len()).min_by(compare).expect("there is a bucket")
}

/// Sorts the images into buckets, each with at least `fewest` if all have that many. An image whose size is not known
/// will fail anyway, and goes into the first.
fn fill(
    mut sizes: Vec<Size>,
    images: &[Option<Size>],
    fewest: usize,
    notes: &mut Vec<String>,
) -> Vec<(Size, Vec<usize>)> {
    let mut members = vec![Vec::new(); sizes.len()];
    let mut homeless = Vec::from_iter(0..images.len());
    loop {
        for index in homeless {
            members[images[index].map_or(0, |image| nearest(&sizes, image))].push(index);
        }
        let smallest =
            (0..sizes.len()).min_by_key(|&bucket| members[bucket].len()).expect("there is a bucket");
        if members[smallest].len() >= fewest || sizes.len() == 1 {
            members.iter_mut().for_each(|members| members.sort_unstable());
            return sizes.into_iter().zip(members).collect();
        }
        let size = sizes.remove(smallest);
        homeless = members.remove(smallest);
        if !homeless.is_empty() {
            notes.push(format!(
                "the {} sample(s) of the bucket {size} are too few for a step, and go to the nearest other",
                homeless.len()
            ));
        }
    }
}

impl BucketFeed {
    /// Reads the size of every image. `max_bytes` is the most that a file may have.
    pub fn new(
        plain: IndexedFeed,
        config: &BucketConfig,
        order: OrderConfig,
        max_bytes: u64,
    ) -> Result<Self> {
        let dataset = plain.dataset().expect("a new feed has its dataset");
        let images = sizes::of_all(&*dataset, config.exif, max_bytes, order.shards)?;
        let step = order.batch_size as u64 * order.shards;
        let fewest = match order.last_batch {
            LastBatch::Keep => order.shards,
            LastBatch::Drop => step,
            LastBatch::Pad => 1,
        };
        let mut outline = plain.outline().clone();
        let mut steps = 0;
        let mut buckets = Vec::new();
        for (size, members) in fill(config.sizes.clone(), &images, fewest as usize, &mut outline.notes) {
            let len = members.len() as u64;
            let own = if order.last_batch == LastBatch::Drop { len / step } else { len.div_ceil(step) };
            if order.last_batch == LastBatch::Keep && len < own * order.shards {
                return Err(error!(
                    Spec,
                    "the {len} samples of the bucket {size} do not make equally many batches on {} shards",
                    order.shards
                )
                .with_help("set `last_batch` to \"pad\" or \"drop\""));
            }
            steps += own;
            buckets.push(Bucket { size, members, end: steps });
        }
        if steps == 0 {
            return Err(error!(Spec, "{} samples do not fill one step of {step}", images.len())
                .with_help("lower `batch_size`"));
        }
        let counts = Vec::from_iter(
            buckets.iter().map(|bucket| format!("{} in {}", bucket.members.len(), bucket.size)),
        );
        outline.notes.push(format!("samples by bucket: {}", counts.join(", ")));
        let mut feed = Self { plain, order, buckets: buckets.into(), steps, outline: Arc::default() };
        outline.batches = (!order.endless).then_some(steps);
        outline.dealt = feed.remaining(&Cursor::start_of(0));
        outline.rows = order.batch_size;
        feed.outline = Arc::new(outline);
        Ok(feed)
    }

    /// The bucket of a step of the epoch whose draws have this key, and this shard's places among its members.
    fn step(&self, epoch: DrawKey, step: u64) -> (usize, impl Iterator<Item = u64> + use<>) {
        let OrderConfig { batch_size, shard, shards, shuffle, last_batch, .. } = self.order;
        let step = if shuffle { epoch.with_name("steps").permute(step, self.steps) } else { step };
        let bucket = self.buckets.partition_point(|bucket| bucket.end <= step);
        let step = step - bucket.checked_sub(1).map_or(0, |before| self.buckets[before].end);
        let len = self.buckets[bucket].members.len() as u64;
        // A last step that has no sample for some shard takes one for each from the step before it.
        let start = |step: u64| match step * batch_size as u64 * shards {
            start if last_batch == LastBatch::Keep && start < len && len - start < shards => start - shards,
            start => start.min(len),
        };
        (bucket, (start(step) + shard..start(step + 1)).step_by(shards as usize))
    }

    /// The ticket at `position`. `None` after the last epoch, or once the dataset is released.
    fn ticket(&self, position: Position) -> Option<Ticket> {
        let OrderConfig { seed, shuffle, epochs, endless, .. } = self.order;
        let wrap = |position: Position| match position.index >= self.steps && !endless {
            true => Position { epoch: position.epoch.saturating_add(1), index: 0 },
            false => position,
        };
        let position @ Position { epoch, index } = wrap(position);
        if !endless && epoch >= epochs.unwrap_or(u64::MAX) {
            return None;
        }
        let key = DrawKey::new(seed).with(epoch.wrapping_add(index / self.steps));
        let (number, places) = self.step(key, index % self.steps);
        let Bucket { size, members, .. } = &self.buckets[number];
        let pick = |place: u64| {
            let order = key.with_name("bucket").with(number as u64);
            let index =
                members[if shuffle { order.permute(place, members.len() as u64) } else { place } as usize];
            Pick { index, draws: key.with(index as u64), region: 0 }
        };
        let after = Cursor {
            position: wrap(Position { epoch, index: index.saturating_add(1) }),
            source: Value::Null,
        };
        let ticket =
            Ticket::new(&self.order, position, self.plain.dataset()?, places.map(pick).collect(), after);
        Some(ticket.in_bucket(*size))
    }
}

impl Feed for BucketFeed {
    fn outline(&self) -> &SourceOutline {
        &self.outline
    }

    fn identity(&self) -> Value {
        let describe = |Bucket { size, members, .. }: &Bucket| {
            Vec::from_iter(
                [size.height, size.width]
                    .iter()
                    .chain(members)
                    .flat_map(|&number| (number as u64).to_le_bytes()),
            )
        };
        let mut identity = self.plain.identity();
        identity["buckets"] = digest(self.buckets.iter().map(describe)).into();
        identity["ranks"] = self.order.shards.into();
        identity["batch_size"] = self.order.batch_size.into();
        identity["last_batch"] = self.order.last_batch.word().into();
        identity
    }

    fn advice(&self, saved: &Value) -> Option<String> {
        self.plain.advice(saved)
    }

    fn tickets(&self, cursor: &Cursor, _in_flight: usize) -> Result<Tickets> {
        let feed = self.clone();
        let tickets =
            std::iter::successors(self.ticket(cursor.position), move |last| feed.ticket(last.after.position));
        Ok(stream::iter(tickets.map(Ok)).boxed_local())
    }

    fn remaining(&self, cursor: &Cursor) -> Option<u64> {
        let key = DrawKey::new(self.order.seed).with(cursor.position.epoch);
        let rows = |step: u64| self.step(key, step).1.size_hint().0 as u64;
        (!self.order.endless).then(|| (cursor.position.index..self.steps).map(rows).sum())
    }

    fn release(&self) {
        self.plain.release();
    }
}
