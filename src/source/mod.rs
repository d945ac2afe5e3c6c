//! Where samples come from, and in which order.

pub mod archive;
mod balance;
mod buckets;
mod classes;
pub mod clips;
pub mod coco;
mod columns;
mod config;
mod dataset;
mod datum;
mod declare;
mod feed;
mod file;
mod folder;
mod groups;
mod kinds;
mod label_files;
mod labelled;
pub mod links;
mod list;
pub mod live;
mod masks;
pub mod media;
mod mix;
mod opened;
mod order;
mod pairing;
#[cfg(feature = "parquet")]
mod parquet;
pub mod parse;
mod program;
mod record;
pub mod remote;
mod report;
mod row_filter;
mod sample;
mod side_fields;
mod sidecars;
mod split;
mod subset;
#[cfg(feature = "video")]
mod video;
mod zip;

pub use config::SourceConfig;
pub use dataset::{Dataset, DatasetFacts, SampleStore};
pub use feed::{Feed, Pick, SourceOutline, Ticket, Tickets};
pub use labelled::{LabelledImage, LabelsOn};
use masks::Masks;
pub use opened::OpenedBytes;
pub use order::{LastBatch, OrderConfig};
pub use pairing::Pair;
pub use program::{IndexedSample, IndexedSource, IterableSource, SampleIterator, SampleObject};
pub use record::{HeldPixels, Record, RecordContent};
pub use sample::{Annotator, Media, ReadFor, SourceImage, SourceSample};
