//! What a batch needs of memory, and how the limit is divided.

pub mod budgets;
pub mod footprint;

use std::sync::Arc;

use bytesize::ByteSize;
use footprint::BatchFootprint;

use crate::base::error::{Error, FailureCause, error};
use crate::plan::BatchLayout;
use crate::runtime::budget::Reservation;

/// The memory that was reserved for one batch at its admission. Its buffers are taken from it as they are needed.
pub struct BatchMemory {
    pub footprint: Arc<BatchFootprint>,
    pub layout: Arc<BatchLayout>,
    pub host: Reservation,
    pub device: Reservation,
}

/// The failure of a sample for which `what` needs too many `bytes`.
pub fn too_large(what: &str, bytes: u64) -> Error {
    error!(Sample, "{what} needs {}, more than `limits.memory` leaves for it", ByteSize(bytes))
        .with_help("raise `limits.memory`")
        .caused_by(FailureCause::TooLarge)
}
