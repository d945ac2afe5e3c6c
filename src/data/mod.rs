//! Plain data that several layers exchange: annotations, places in the stream, checkpoints and limits.

pub mod annotations;
pub mod boxes;
pub mod checkpoint;
pub mod field;
pub mod limits;
pub mod position;
pub mod schema;
pub mod stamp;
