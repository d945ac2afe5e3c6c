//! Typed setters for the keys that only some sources and outputs have.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;

use super::op::{Integers, Numbers, Texts};
use super::parts::choices;
use super::{Masks, Output, Param, Source, slot};
use crate::base::format::DType;
use crate::data::boxes::BoxFormat;
use crate::data::field::Mixing;
use crate::source::{LabelsOn, Pair};

choices! {
    /// What shows in the transparent parts of a file.
    Alpha {
        /// They are blended on white.
        White = "white",
        /// They are blended on black.
        Black = "black",
        /// The colours under them show.
        Drop = "drop",
    }
}

choices! {
    /// Which colours a file's pixels have.
    Colour {
        /// The file's own values.
        Stored = "stored",
        /// Those of sRGB, by the file's ICC profile.
        Srgb = "srgb",
    }
}

choices! {
    /// What becomes of a COCO image that has no object.
    EmptyImage {
        /// It is a sample.
        Keep = "keep",
        /// It is left out.
        Drop = "drop",
    }
}

choices! {
    /// Where the clips of a video start.
    ClipPlacement {
        /// At places that are drawn anew in each epoch.
        Random = "random",
        /// At even distances, from the first possible start to the last.
        Even = "even",
    }
}

choices! {
    /// What becomes of a video that is shorter than a clip.
    ShortVideo {
        /// Its last frame is repeated.
        Pad = "pad",
        /// It is left out.
        Drop = "drop",
    }
}

choices! {
    /// What becomes of video in PQ or HLG.
    Hdr {
        /// It is mapped to BT.709 at a standard dynamic range.
        Sdr = "sdr",
        /// It keeps its own values, which look washed out.
        Keep = "keep",
    }
}

choices! {
    /// What becomes of video whose pixels are not square.
    PixelAspect {
        /// Its width is scaled to the one at which it is shown.
        Square = "square",
        /// It keeps its stored size.
        Keep = "keep",
    }
}

choices! {
    /// What becomes of a watched file once its batch is acknowledged.
    AfterAcknowledge {
        /// It stays in the folder.
        Keep = "keep",
        /// It goes to the folder that [`Source::move_to`] names.
        Move = "move",
        /// It is deleted.
        Delete = "delete",
    }
}

choices! {
    /// What a camera does while the source's queue is full.
    WhenFull {
        /// It waits for room.
        Wait = "wait",
        /// It drops frames.
        Drop = "drop",
    }
}

/// Defines a setter for each key. It has the key's name, unless `= "key"` follows.
macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $type:ty $(= $key:literal)?,)+) => {$(
        $(#[$doc])*
        pub fn $name(self, value: $type) -> Self {
            self.with(setters!(@key $name $($key)?), value)
        }
    )+};
    (@key $name:ident) => { stringify!($name) };
    (@key $name:ident $key:literal) => { $key };
}
pub(super) use setters;

/// A key that the kind of source does not have is an error when the pipeline starts.
impl Source {
    setters! {
        /// Sets what shows in the transparent parts of a file.
        alpha: Alpha,
        /// Blends the transparent parts of a file on `[red, green, blue]`.
        alpha_color: [u32; 3] = "alpha",
        /// Sets whether colours are converted to sRGB.
        colour: Colour,
        /// Says on which pixels boxes and masks were drawn, where EXIF turns the image.
        labels_on: LabelsOn,
        /// Sets the draws in an epoch over all shards, for a source that is drawn by weight.
        epoch_size: u64,
        /// Sets each class's share of an epoch, in the order of the labels.
        class_weights: impl Numbers,
        /// Sets what follows an image's stem in the name of its mask.
        mask_suffix: &str,
        /// Names what holds the label: a list's column, by header or by number from 1, or a shard's member or
        /// feature.
        label: &str,
        /// Sets a number that is added to each label of a list, of COCO or of shards.
        label_offset: i64,
        /// Keeps the COCO objects that have `iscrowd` set.
        crowd: bool,
        /// Sets what becomes of a COCO image that has no object.
        empty: EmptyImage,
        /// Names the part of a zip that gives keys, labels, classes and tensors.
        lead: &str,
        /// Sets how the parts of a zip are paired.
        pair: Pair,
        /// Pairs the parts of a zip by position, and ends with the shortest.
        shortest: bool,
        /// Sets the frames in a clip.
        sequence_length: usize,
        /// Sets the distance between a clip's frames.
        stride: usize,
        /// Sets the distance between the starts of clips.
        step: usize,
        /// Sets a target frame rate, at which `stride` and `step` count.
        fps: f64,
        /// Sets the rate at which folders of frames were recorded.
        frame_rate: f64,
        /// Takes this many clips of each video, in place of one at each `step`.
        clips: usize,
        /// Sets where the clips of [`Self::clips`] start.
        placement: ClipPlacement,
        /// Sets what becomes of a video that is shorter than a clip.
        short: ShortVideo,
        /// Spreads a clip's frames evenly over the whole video.
        spread: bool,
        /// Whether all videos are counted at the start, also where [`Self::clips`] fixes the number of samples. By default
        /// they are under a memory limit.
        scan: bool,
        /// Names the column of a list that holds the second at which each video starts.
        start: &str,
        /// Names the column of a list that holds the second at which each video ends.
        end: &str,
        /// Sets what becomes of video in PQ or HLG.
        hdr: Hdr,
        /// Sets what becomes of video whose pixels are not square.
        pixel_aspect: PixelAspect,
        /// Sets the most cameras that a stream may come to have, among which `limits.memory` is divided.
        max_cameras: usize,
        /// Chooses the part of a YOLO or VOC set. It is `"train"` by default.
        subset: &str,
        /// Whether VOC's objects that are marked as difficult count. They do by default.
        difficult: bool,
        /// Makes every sample come this many times in an epoch.
        repeats: usize,
        /// Draws each sample this many times in a row, in an epoch that keeps its length.
        repeat_augment: usize,
        /// Says that an iterable source gives this shard's samples alone.
        sharded: bool,
        /// Names the members or features of a shard that may hold the image.
        image: impl Texts,
        /// Names the column of images in a list or in Parquet files. A list also takes a template, as `"train/{id}.jpg"`.
        image_column: &str = "image",
        /// Names what travels with each row as it is: columns, members, features, sidecar files or headers.
        fields: impl Texts,
        /// States the number of samples in each shard, in their order.
        counts: impl Integers,
        /// States one number of samples for every shard.
        count_per_shard: u64 = "counts",
        /// Sets how many shards are read in turn.
        interleave: usize,
        /// Sets the samples in the buffer that shuffles shards.
        shuffle_buffer: usize,
        /// Limits the bytes in the buffer that shuffles shards.
        buffer_bytes: u64,
        /// Sets how many samples of a live source may wait for a batch.
        queue: usize,
        /// Limits the encoded bytes that a live source holds from arrival to delivery.
        queue_bytes: u64,
        /// Sets how long an outage of a live source may last before it ends the run.
        retry_for: Duration,
        /// Sets what becomes of a watched file once its batch is acknowledged.
        after: AfterAcknowledge,
        /// Sets how long a watched file must stand still, where nothing else shows that it is complete.
        settle: Duration,
        /// Sets the pause between listings of a watched folder.
        rescan: Duration,
        /// Whether a watched folder uses the system's notifications. It does by default.
        notify: bool,
        /// Sets the filter of a new NATS consumer.
        subject: &str,
        /// Sets how long the messages of a dead process wait before they come again, for a new NATS consumer.
        ack_wait: Duration,
        /// Lists the prefixes under which a message's `s3://` or `https://` address may lie.
        allow_urls: impl Texts,
        /// Sets what a camera does while the queue is full.
        when_full: WhenFull,
        /// Sets the longest wait for a camera.
        timeout: Duration,
        /// Whether a camera's certificate is checked. It is by default.
        tls_verify: bool,
        /// Sets the S3 server.
        remote_endpoint: &str = "remote.endpoint",
        /// Sets the region of the S3 bucket.
        remote_region: &str = "remote.region",
        /// Sends S3 requests unsigned, for a public bucket.
        remote_anonymous: bool = "remote.anonymous",
        /// Names the environment variable that holds a bearer token for HTTP.
        remote_token_env: &str = "remote.token_env",
        /// Sets the longest wait for an HTTP or S3 answer, or for its next bytes.
        remote_timeout: Duration = "remote.timeout",
        /// Sets how long an HTTP or S3 request is tried again while it makes no progress.
        remote_retry_for: Duration = "remote.retry_for",
        /// Sets the most images that are requested at once over HTTP or S3.
        remote_concurrency: usize = "remote.concurrency",
    }

    /// Sets each class's share of an epoch, by its name.
    pub fn class_weights_by_name(self, weights: impl IntoIterator<Item = (impl Into<String>, f64)>) -> Self {
        let table = weights.into_iter().map(|(name, weight)| (Into::<String>::into(name), weight)).collect();
        self.with("class_weights", Param(table))
    }

    /// Keeps one `part` of the files: `"val"`, which has this `fraction` of each class, or `"train"` for the rest.
    pub fn split(self, part: &str, fraction: f64) -> Self {
        self.with("split.part", part).with("split.fraction", fraction)
    }

    /// Makes the samples under `folder` come this many times in an epoch.
    pub fn folder_repeats(mut self, folder: &str, repeats: usize) -> Self {
        *slot(&mut self.tree["repeats"], folder) = repeats.into();
        self
    }

    /// Adds a condition of `where`: keeps the rows of a table whose `column` has one of `values`.
    pub fn keep_rows(mut self, column: &str, values: impl Into<Param>) -> Self {
        *slot(&mut self.tree["where"], column) = values.into().0;
        self
    }

    /// Gives the class folders `0`, `1` and so on those labels, and not their sorted places.
    pub fn numbered_classes(self) -> Self {
        self.with("classes", "numbers")
    }

    /// Makes the tensor `name` from as many numbers as each sample has in `from`, in steps of these `axes`.
    pub fn ragged_tensor(mut self, name: &str, from: &str, axes: &[usize]) -> Self {
        let length =
            Vec::from_iter([json!("ragged")].into_iter().chain(axes.iter().map(|&axis| json!(axis))));
        *slot(&mut self.tree["tensors"], name) = json!({ "from": from, "length": length });
        self
    }

    /// Makes the tensor `name`, with a 1 for each class that `from` names. `separator` stands between the names.
    pub fn multi_hot_tensor(mut self, name: &str, from: &str, separator: &str) -> Self {
        *slot(&mut self.tree["tensors"], name) = json!({ "from": from, "multi_hot": separator });
        self
    }

    /// Reads no labels from a list or from shards. Every label is -1.
    pub fn unlabelled(self) -> Self {
        self.with("label", false)
    }

    /// Counts the samples of shards by reading through them.
    pub fn scan_counts(self) -> Self {
        self.with("counts", "scan")
    }

    /// Makes the tensor `name` from the `length` numbers in a shard's member or feature.
    pub fn shard_tensor(mut self, name: &str, from: &str, length: usize) -> Self {
        *slot(&mut self.tree["tensors"], name) = json!({ "from": from, "length": length });
        self
    }

    /// Sets the element type of a tensor that [`Self::tensor`] or [`Self::shard_tensor`] has added.
    pub fn tensor_dtype(self, name: &str, dtype: DType) -> Self {
        self.with_tensor_key(name, "dtype", dtype.into())
    }

    /// Sets how a tensor that [`Self::tensor`] or [`Self::shard_tensor`] has added follows mixed rows.
    pub fn tensor_mix(self, name: &str, mix: Mixing) -> Self {
        self.with_tensor_key(name, "mix", mix.into())
    }

    /// Sets a key of the tensor `name`. A tensor that is given in the short form becomes a table.
    fn with_tensor_key(mut self, name: &str, key: &str, value: Param) -> Self {
        let tensor = slot(&mut self.tree["tensors"], name);
        if tensor.is_array() || tensor.is_string() {
            *tensor = json!({ "from": tensor.take() });
        }
        *slot(tensor, key) = value.0;
        self
    }

    /// Moves each watched file to `folder` once its batch is acknowledged.
    pub fn move_to(self, folder: impl Into<PathBuf>) -> Self {
        self.after(AfterAcknowledge::Move).with_path("move_to", folder.into())
    }

    /// Names a `.creds` file for NATS, or a file with a user's NKey seed.
    pub fn credentials(self, file: impl Into<PathBuf>) -> Self {
        self.with_path("credentials", file.into())
    }

    /// Logs in to Kafka by SASL. `mechanism` is `"plain"`, `"scram-sha-256"` or `"scram-sha-512"`.
    pub fn sasl(self, mechanism: &str, user: &str, password: &str) -> Self {
        self.with("sasl", mechanism).with("user", user).with("password", password)
    }

    /// Sets a property of librdkafka, such as `"session.timeout.ms"`.
    pub fn property(mut self, name: &str, value: impl Into<Param>) -> Self {
        *slot(&mut self.tree["properties"], name) = value.into().0;
        self
    }

    /// Names a PEM file with the authorities to trust, for NATS, Kafka or cameras.
    pub fn tls_ca(self, file: impl Into<PathBuf>) -> Self {
        self.with_path("tls_ca", file.into())
    }

    /// Sets `tls_cert` and `tls_key`: the PEM files with which a client of NATS or Kafka proves who it is.
    pub fn tls_client(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.with_path("tls_cert", certificate.into()).with_path("tls_key", key.into())
    }
}

impl Output {
    setters! {
        /// Whether the output has boxes, if the source has any. It does by default.
        boxes: bool,
        /// Fixes the number of boxes in a row. Objects past it are dropped.
        max_boxes: usize,
        /// Drops an object if a smaller share of its box is left.
        min_visibility: f64,
        /// Drops an object if its box has a shorter side, in the output's pixels.
        min_size: f64,
        /// Adds the tensor `NAME.keypoints`.
        keypoints: bool,
        /// Adds the tensor `NAME.mask`.
        mask: Masks,
        /// Sets the element type of a mask of classes: `U8`, `I32` or `I64`.
        mask_dtype: DType,
        /// Sets the value of a mask of classes where no image shows.
        mask_fill: i32,
        /// Sets what the four numbers of a box are.
        box_format: BoxFormat,
        /// Rounds the height and the width of a padded batch up to a multiple of this.
        multiple_of: usize,
    }

    /// Lets rows differ in size: each lies at the top left of the batch's largest, and `NAME.size` has its own.
    pub fn pad_to_batch(self) -> Self {
        self.with("pad_to", "batch")
    }
}
