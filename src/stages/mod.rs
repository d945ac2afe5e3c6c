//! The four stages, and what they share.

mod admission;
mod augment;
mod balance;
mod counters;
mod demand;
mod engine;
mod loader;
mod output;
mod reader;
mod rearrange;
mod shares;
mod timeline;
mod version;
mod work;

use std::sync::Arc;

pub use admission::Consumer;
pub use balance::Balance;
pub use counters::Counters;
pub use engine::{Engine, Setup};
pub use output::Delivery;
pub use timeline::{Position, Timeline, When};

use crate::runtime::queue::{self, Receiver};
use crate::runtime::stage::{self, Parcel, Running, Stage};

pub const NAMES: [&str; 4] =
    [loader::Loader::NAME, augment::Augment::NAME, rearrange::Rearrange::NAME, output::Output::NAME];

/// Starts the stages on this thread's actix system, and gives the queue after the last one.
pub fn spawn(engine: &Arc<Engine>, consumer: Arc<Consumer>) -> ([Running; 4], Receiver<Parcel<Delivery>>) {
    // Admission bounds the batches in flight. Every stage and queue has room for them all, so an
    // admitted batch can always run to its end and give its memory back.
    let room = engine.prefetch;
    let (to_augment, loaded) = queue::bounded(room);
    let (to_rearrange, augmented) = queue::bounded(room);
    let (to_output, rearranged) = queue::bounded(room);
    let (to_consumer, finished) = queue::bounded(room);
    let [first, second, third, fourth] = engine.counters.stages.clone();
    let admitted = admission::Admission::new(engine.clone(), consumer);
    let stages = [
        stage::spawn(loader::Loader(engine.clone()), admitted, to_augment, room, first),
        stage::spawn(augment::Augment(engine.clone()), loaded, to_rearrange, room, second),
        stage::spawn(rearrange::Rearrange::new(engine.clone()), augmented, to_output, room, third),
        stage::spawn(output::Output(engine.clone()), rearranged, to_consumer, room, fourth),
    ];
    (stages, finished)
}
