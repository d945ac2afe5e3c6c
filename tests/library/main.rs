//! The library through its public API. One binary, because linking takes longer than the tests.

mod bad_files;
mod consumer;
mod copying;
mod descriptions;
mod devices;
mod draws;
mod folders;
mod formats;
mod lists;
mod memory;
mod observing;
mod order;
mod outputs;
mod policies;
mod stopping;
mod support;
