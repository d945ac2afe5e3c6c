//! Plain data that several layers exchange: annotations, places in the stream, checkpoints and limits.

pub mod annotations;
pub mod checkpoint;
pub mod limits;
pub mod position;
pub mod stamp;
