//! The four stages, and what they share.

mod admission;
mod annotations;
mod augment;
mod clip;
mod dead_letter;
mod loader;
mod output;
mod reader;
mod rearrange;
mod scratch;
mod sequencer;
mod session;
mod setup;
mod sizes;
mod supervisor;
mod work;

use std::sync::Arc;

pub use admission::Consumer;
pub use output::Delivery;
pub use session::DeviceSession;
pub use setup::Setup;
pub use supervisor::DeviceSupervisor;

use crate::control::Intake;
use crate::runtime::queue::{self, Receiver};
use crate::runtime::stage::{self, Parcel, Running, Stage};

pub const NAMES: [&str; 4] =
    [loader::Loader::NAME, augment::Augment::NAME, rearrange::Rearrange::NAME, output::Output::NAME];

/// Starts the stages on this thread's actix system, and gives the queue after the last one.
pub fn spawn(
    supervisor: &Arc<DeviceSupervisor>,
    intake: Intake,
    consumer: Arc<Consumer>,
) -> ([Running; 4], Receiver<Parcel<Delivery>>) {
    // Admission bounds the batches in flight. Every stage and queue has room for them all, so an
    // admitted batch can always run to its end and give its memory back.
    let room = supervisor.shared.prefetch;
    let (to_augment, loaded) = queue::bounded(room);
    let (to_rearrange, augmented) = queue::bounded(room);
    let (to_output, rearranged) = queue::bounded(room);
    let (to_consumer, finished) = queue::bounded(room);
    let [first, second, third, fourth] = supervisor.shared.counters.stages.clone();
    let admitted = admission::Admission::new(supervisor.clone(), intake, consumer);
    let stages = [
        stage::spawn(loader::Loader, admitted, to_augment, room, first),
        stage::spawn(augment::Augment, loaded, to_rearrange, room, second),
        stage::spawn(rearrange::Rearrange::default(), augmented, to_output, room, third),
        stage::spawn(output::Output(supervisor.clone()), rearranged, to_consumer, room, fourth),
    ];
    (stages, finished)
}
