//! The queue between stages, which is private, and so is compiled here from its source: once over
//! the real primitives, and once over loom's models of them.

#[path = "queue/models.rs"]
mod models;
#[path = "queue/wakers.rs"]
mod wakers;
