//! Places in a pipeline's stream of batches, as checkpoints store them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A batch's place in the stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Position {
    /// The epoch, counted from 0.
    pub epoch: u64,
    /// The batch's index within the epoch, counted from 0.
    pub index: u64,
}

/// A point between two batches, from which a feed can go on. Checkpoints store it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cursor {
    /// The position of the next batch.
    #[serde(flatten)]
    pub position: Position,
    /// The feed's own state, which is kept small. Null at the start of an epoch.
    pub source: Value,
}

impl Cursor {
    pub fn start_of(epoch: u64) -> Self {
        Self { position: Position { epoch, index: 0 }, source: Value::Null }
    }
}

/// Keys with their new values, and the batch from which those hold. Checkpoints store it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ParamChange {
    pub from: Position,
    pub values: Vec<(String, Value)>,
}
