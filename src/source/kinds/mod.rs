//! The kinds of source. Each is declared once, and the checks of `[source]` follow from that declaration.

mod archive;
mod coco;
mod custom;
mod folder;
mod frames;
mod kafka;
mod label_files;
mod list;
mod mix;
mod nats;
mod parquet;
mod push;
mod stream;
mod video;
mod watch;
mod zip;

pub use push::PUSH;
pub use stream::STREAM;
pub use watch::WATCH;

use super::declare::SourceKind;

/// Every kind, in the order in which errors name them and their keys.
pub const ALL: &[SourceKind] = &[
    folder::FOLDER,
    list::LIST,
    coco::COCO,
    label_files::YOLO,
    label_files::VOC,
    zip::ZIP,
    mix::MIX,
    video::VIDEO,
    frames::FRAMES,
    archive::TAR,
    archive::TFRECORD,
    parquet::PARQUET,
    push::PUSH,
    watch::WATCH,
    nats::NATS,
    kafka::KAFKA,
    STREAM,
    custom::CUSTOM,
];
