//! Runs plans, on the CPU or as kernels on a device. Both give the same bytes.

pub mod cpu;
pub mod device;
