//! What a live source reports of itself.

use parking_lot::Mutex;

/// A live source's outage, its backlog and its limit on unacknowledged samples.
#[derive(Default)]
pub struct SourceHealth {
    /// Why the source cannot be reached, while it cannot.
    pub outage: Mutex<Option<String>>,
    /// Why a server that holds the messages' images cannot be reached, while it cannot.
    pub fetch_outage: Mutex<Option<String>>,
    /// The samples that wait in the source itself, where it can tell.
    pub backlog: Mutex<Option<u64>>,
    /// How many delivered samples may be unacknowledged before the source stops giving more.
    pub max_unacknowledged: Mutex<Option<usize>>,
}
