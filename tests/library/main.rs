//! The library through its public API. One binary, because linking takes longer than the tests.

mod bad_files;
mod consumer;
mod copying;
mod damaged_jpegs;
mod descriptions;
mod devices;
mod draws;
mod folders;
mod formats;
mod lists;
mod live;
mod memory;
mod observing;
mod oclgrind;
mod order;
mod outputs;
mod own_kernels;
mod own_operators;
mod policies;
mod routes;
mod sampling;
mod sources;
mod stopping;
mod support;
