//! The four stages, and what they share.

mod admission;
mod annotations;
mod augment;
mod clip;
mod dead_letter;
mod engine;
mod loader;
mod output;
mod plant;
mod reader;
mod rearrange;
mod relay;
mod scratch;
mod setup;
mod sizes;
mod work;

use std::sync::Arc;

pub use admission::Consumer;
pub use engine::Engine;
pub use output::Delivery;
pub use plant::Plant;
pub use setup::Setup;

use crate::control::Intake;
use crate::runtime::queue::{self, Receiver};
use crate::runtime::stage::{self, Parcel, Running, Stage};

pub const NAMES: [&str; 4] =
    [loader::Loader::NAME, augment::Augment::NAME, rearrange::Rearrange::NAME, output::Output::NAME];

/// Starts the stages on this thread's actix system, and gives the queue after the last one.
pub fn spawn(
    plant: &Arc<Plant>,
    intake: Intake,
    consumer: Arc<Consumer>,
) -> ([Running; 4], Receiver<Parcel<Delivery>>) {
    // Admission bounds the batches in flight. Every stage and queue has room for them all, so an
    // admitted batch can always run to its end and give its memory back.
    let room = plant.common.prefetch;
    let (to_augment, loaded) = queue::bounded(room);
    let (to_rearrange, augmented) = queue::bounded(room);
    let (to_output, rearranged) = queue::bounded(room);
    let (to_consumer, finished) = queue::bounded(room);
    let [first, second, third, fourth] = plant.common.counters.stages.clone();
    let admitted = admission::Admission::new(plant.clone(), intake, consumer);
    let stages = [
        stage::spawn(loader::Loader, admitted, to_augment, room, first),
        stage::spawn(augment::Augment, loaded, to_rearrange, room, second),
        stage::spawn(rearrange::Rearrange::default(), augmented, to_output, room, third),
        stage::spawn(output::Output(plant.clone()), rearranged, to_consumer, room, fourth),
    ];
    (stages, finished)
}
