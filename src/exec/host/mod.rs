//! The host's executor. A device's executor uses parts of it too, for whatever the CPU does on the way.

mod call;
pub mod encode;
pub mod masks;
mod pictures;
mod render;

pub(super) use call::call;
pub(super) use pictures::{HostPictures, render_sample};
pub(super) use render::RenderTargets;
pub use render::{EncodedImage, needs};
