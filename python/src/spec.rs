//! A pipeline's description.

use std::path::PathBuf;

use feedmill::{Param, Source};
use pyo3::prelude::*;

use crate::dataset::Dataset;
use crate::errors::{from_json, raise, to_json};
use crate::pipeline::Pipeline;
use crate::task::Task;

/// Values travel as JSON, and each change gives a new one.
#[pyclass(frozen, module = "feedmill._native")]
pub struct Spec(feedmill::Spec);

#[pymethods]
impl Spec {
    #[staticmethod]
    fn from_file(path: PathBuf) -> PyResult<Self> {
        feedmill::Spec::from_file(path).map(Self).map_err(raise)
    }

    #[staticmethod]
    fn from_json(text: &str) -> PyResult<Self> {
        feedmill::Spec::from_json(text).map(Self).map_err(raise)
    }

    fn get(&self, key: &str) -> PyResult<String> {
        to_json(&self.0.get(key))
    }

    fn set(&self, key: &str, value: &str) -> PyResult<Self> {
        Ok(Self(self.0.clone().set(key, from_json::<Param>(&format!("`{key}`"), value)?)))
    }

    fn input(&self, path: PathBuf) -> Self {
        Self(self.0.clone().input(path))
    }

    fn dataset(&self, dataset: &Bound<PyAny>) -> PyResult<Self> {
        Ok(Self(self.0.clone().source(Source::indexed(Dataset::new(dataset)?))))
    }

    fn resume(&self, state: &str) -> PyResult<Self> {
        Ok(Self(self.0.clone().resume(from_json("the state, which must be one from `state_dict`", state)?)))
    }

    fn start(&self) -> PyResult<Task> {
        crate::process::begin()?;
        let spec = self.0.clone().for_cuda();
        Ok(Task::new(async { feedmill::Pipeline::start(spec).await.map(Pipeline::new) }))
    }
}
