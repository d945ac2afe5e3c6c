//! The source of a [`super::Spec`] that is built in code.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Param, slot};
use crate::source::live::LiveSource;
use crate::source::parse::{AttachedObjects, declared};
use crate::source::{IndexedSource, IterableSource};
use crate::tree::secrets;

/// Where samples come from.
#[derive(Clone)]
#[must_use]
pub struct Source {
    pub(super) tree: Value,
    pub(super) attached: AttachedObjects,
}

impl std::fmt::Debug for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Source({})", secrets::shown(&["source".into()], &self.tree, declared::secret_keys))
    }
}

impl Source {
    /// The images under `path`, labelled by their top-level subfolder.
    pub fn folder(path: impl Into<PathBuf>) -> Self {
        Self::of_kind("folder").with_path("path", path.into())
    }

    /// The images that the text or CSV file at `path` names.
    pub fn list(path: impl Into<PathBuf>) -> Self {
        Self::of_kind("list").with_path("path", path.into())
    }

    /// The images under `images`, with the boxes, keypoints and masks of a JSON file in COCO's format.
    pub fn coco(images: impl Into<PathBuf>, annotations: impl Into<PathBuf>) -> Self {
        Self::of_kind("coco").with_path("path", images.into()).with_path("annotations", annotations.into())
    }

    /// A YOLO set, by its `data.yaml` or its folder.
    pub fn yolo(path: impl Into<PathBuf>) -> Self {
        Self::of_kind("yolo").with_path("path", path.into())
    }

    /// A set in Pascal VOC's format, by its folder.
    pub fn voc(path: impl Into<PathBuf>) -> Self {
        Self::of_kind("voc").with_path("path", path.into())
    }

    /// Parquet files, named as for [`Self::tar`] or under `hf://datasets/`. Needs the feature `parquet`.
    pub fn parquet(path: impl Into<PathBuf>) -> Self {
        Self::of_kind("parquet").with_path("path", path.into())
    }

    /// WebDataset shards: a file, a folder, a pattern such as `train-{000..127}.tar`, or a URL.
    pub fn tar(path: impl Into<PathBuf>) -> Self {
        Self::of_kind("tar").with_path("path", path.into())
    }

    /// TFRecord files of `tf.train.Example`, named as for [`Self::tar`].
    pub fn tfrecord(path: impl Into<PathBuf>) -> Self {
        Self::of_kind("tfrecord").with_path("path", path.into())
    }

    /// Clips of `frames` frames from a video file, a folder of them or a list. Needs the feature `video`.
    pub fn video(path: impl Into<PathBuf>, frames: usize) -> Self {
        Self::of_kind("video").with_path("path", path.into()).with("sequence_length", frames)
    }

    /// Clips of `frames` frames from the folders of numbered images under `path`.
    pub fn frames(path: impl Into<PathBuf>, frames: usize) -> Self {
        Self::of_kind("frames").with_path("path", path.into()).with("sequence_length", frames)
    }

    /// The frames of live cameras, by their URLs. Needs the feature `video`.
    pub fn stream(urls: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::of_kind("stream").with("url", urls.into_iter().map(Into::into).collect::<Vec<String>>())
    }

    /// Several sources in lockstep, each giving the image of its name. The first gives keys and labels. Folders are
    /// paired by the names of their files.
    pub fn zip(parts: impl IntoIterator<Item = (impl Into<String>, Self)>) -> Self {
        parts.into_iter().fold(Self::of_kind("zip"), |zip, (name, part)| zip.with_part(name.into(), part))
    }

    /// Several named sources, each with a share of the epoch that follows its weight.
    pub fn mix(parts: impl IntoIterator<Item = (impl Into<String>, Self, impl Into<f64>)>) -> Self {
        parts.into_iter().fold(Self::of_kind("mix"), |mix, (name, part, weight)| {
            mix.with_part(name.into(), part.with("weight", weight.into()))
        })
    }

    /// The samples that the program sends, through [`Pipeline::sender`](crate::Pipeline::sender).
    pub fn push() -> Self {
        Self::of_kind("push")
    }

    /// The images under `path`, and then each new one once it is complete.
    pub fn watch(path: impl Into<PathBuf>) -> Self {
        Self::of_kind("watch").with_path("path", path.into())
    }

    /// The messages of a JetStream pull consumer, which is created if it is missing. Needs the feature `nats`.
    pub fn nats(url: &str, stream: &str, consumer: &str) -> Self {
        Self::of_kind("nats").with("url", url).with("stream", stream).with("consumer", consumer)
    }

    /// The messages of a Kafka topic, as a member of the consumer group. `url` is `kafka://HOST:PORT`, or
    /// `tls://HOST:PORT`. Needs the feature `kafka`.
    pub fn kafka(url: &str, topic: &str, group: &str) -> Self {
        Self::of_kind("kafka").with("url", url).with("topic", topic).with("group", group)
    }

    /// A live source of your own.
    pub fn live(source: impl LiveSource) -> Self {
        let attached = AttachedObjects { own_live: Some(Arc::new(source)), ..AttachedObjects::default() };
        Self { attached, ..Self::of_kind("custom") }
    }

    /// A source of your own, whose samples can be read in any order.
    pub fn indexed(source: impl IndexedSource) -> Self {
        Self {
            tree: json!({}),
            attached: AttachedObjects { own: Some(Arc::new(source)), ..AttachedObjects::default() },
        }
    }

    /// A source of your own, whose samples come one after another.
    pub fn iterable(source: impl IterableSource) -> Self {
        Self {
            tree: json!({}),
            attached: AttachedObjects { own_iterable: Some(Arc::new(source)), ..AttachedObjects::default() },
        }
    }

    fn of_kind(kind: &str) -> Self {
        Self { tree: json!({ "kind": kind }), attached: AttachedObjects::default() }
    }

    /// Sets a key to a path. The exact path is kept beside the tree, because it need not be UTF-8.
    pub(super) fn with_path(mut self, key: &'static str, path: PathBuf) -> Self {
        self.tree[key] = path.to_string_lossy().into();
        self.attached.paths.insert(key, path);
        self
    }

    fn with_part(mut self, name: String, part: Self) -> Self {
        self.tree["parts"][&name] = part.tree;
        self.attached.parts.push((name, part.attached));
        self
    }

    /// Sets any key of `[source]`, such as `"epoch_size"` or `"crowd"`.
    pub fn with(mut self, key: &str, value: impl Into<Param>) -> Self {
        *key.split('.').fold(&mut self.tree, slot) = value.into().0;
        self
    }

    /// Gives each epoch its own order.
    pub fn shuffle(self, shuffle: bool) -> Self {
        self.with("shuffle", shuffle)
    }

    /// Fixes the class names and their order, for a folder or a list.
    pub fn classes(self, classes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with("classes", classes.into_iter().map(Into::into).collect::<Vec<String>>())
    }

    /// The folder that a list's paths are relative to. By default it is the list's own.
    pub fn root(self, root: impl Into<PathBuf>) -> Self {
        self.with_path("root", root.into())
    }

    /// The file extensions that count as samples, in a folder, a list or a watched folder. `""` stands for none.
    pub fn extensions(self, extensions: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with("extensions", extensions.into_iter().map(Into::into).collect::<Vec<String>>())
    }

    /// Makes the `f32` tensor `name` from columns of a list, given by header or by number from 1.
    pub fn tensor(mut self, name: &str, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        *slot(&mut self.tree["tensors"], name) = columns.into_iter().map(Into::<String>::into).collect();
        self
    }

    /// Takes the mask of `a/b.jpg` from `a/b.png` under `folder`, for a folder, a list or COCO.
    pub fn masks(self, folder: impl Into<PathBuf>) -> Self {
        self.with_path("masks", folder.into())
    }

    /// Draws every class equally often, in a shuffled order.
    pub fn balanced(self, balanced: bool) -> Self {
        self.with("balanced", balanced)
    }

    /// Whether images are turned upright by their EXIF orientation. They are by default.
    pub fn exif(self, exif: bool) -> Self {
        self.with("exif", exif)
    }

    /// Decodes a JPEG that was cut short as far as it goes, where it would otherwise fail.
    pub fn allow_truncated(self, allow: bool) -> Self {
        self.with("allow_truncated", allow)
    }
}
