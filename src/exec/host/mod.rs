//! The host's executor. A device's uses its parts too, for whatever the CPU does on the way.

mod call;
pub mod masks;
mod pictures;
mod render;

pub(super) use call::call;
pub(super) use pictures::{HostPictures, render_sample};
pub(super) use render::Targets;
pub use render::{Encoded, needs};
