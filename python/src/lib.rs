//! The extension module on which the Python package stands, and which that knows as `feedmill._native`. It uses the library's
//! public API, and its command.

mod batch;
mod dataset;
mod dlpack;
mod errors;
mod geometry;
mod item;
mod logs;
mod operator;
mod pipeline;
mod process;
mod sample;
mod sender;
mod service;
mod sink;
mod spec;
mod task;
mod tensor;

#[pyo3::pymodule]
mod _extension {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        batch::{Batch, draw_sheet},
        geometry::Geometry,
        pipeline::Pipeline,
        process::{after_fork, shut_down},
        sender::Sender,
        service::{CallBatch, Calls, Service},
        sink::SinkWriter,
        spec::Spec,
        task::{Task, next_woken},
        tensor::Tensor,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the `feedmill` command, and returns its exit status.
    #[pyfunction]
    fn run_command(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| feedmill::cli::execute(arguments.into_iter()))
    }

    /// The cores that this process may use, by its affinity and its control group.
    #[pyfunction]
    fn cores() -> usize {
        std::thread::available_parallelism().map_or(1, usize::from)
    }

    /// The OpenCL devices, as JSON.
    #[pyfunction]
    fn devices(py: Python) -> PyResult<String> {
        super::process::ensure_usable()?;
        super::errors::to_json(&py.detach(feedmill::devices))
    }

    #[pyfunction]
    fn driver_advice(py: Python) -> PyResult<Vec<String>> {
        super::process::ensure_usable()?;
        Ok(py.detach(feedmill::driver_advice))
    }
}
