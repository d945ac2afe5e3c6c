//! The tree of values that a description is, and how to read it with errors that show the line and no secret.

mod node;
mod origin;
pub mod secrets;

pub use node::{TreeNode, suggest};
pub use origin::{Origin, Syntax, child};
