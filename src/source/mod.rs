//! Where samples come from, and in which order.

pub mod archive;
mod balance;
pub mod clips;
pub mod coco;
mod config;
mod dataset;
mod declare;
mod feed;
mod file;
mod folder;
mod groups;
mod indexed;
mod kinds;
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
pub mod parse;
mod record;
pub mod remote;
mod report;
mod sample;
#[cfg(feature = "video")]
mod video;
mod zip;

pub use config::SourceConfig;
pub use dataset::{Dataset, DatasetFacts, SampleStore};
pub use feed::{Feed, Pick, SourceOutline, Ticket, Tickets};
pub use indexed::{IndexedSample, IndexedSource};
pub use labelled::{LabelledImage, LabelsOn};
use masks::Masks;
pub use opened::OpenedBytes;
pub use order::{LastBatch, OrderConfig};
pub use pairing::Pair;
pub use record::{HeldPixels, Record, RecordContent};
pub use sample::{Annotator, Media, ReadFor, SourceImage, SourceSample};
