//! A pipeline's description.

use std::path::PathBuf;

use feedmill::Param;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use crate::errors::{from_json, raise, to_json};
use crate::operator::Operator;
use crate::pipeline::Pipeline;
use crate::task::Task;

/// A pipeline's description. Its values cross to and from Python as JSON, and each change gives a new `Spec`.
#[pyclass(frozen, module = "feedmill._native")]
pub struct Spec {
    inner: feedmill::Spec,
    /// The Python dataset that is the source, to which `inner` has only a weak reference.
    dataset: Option<Py<PyAny>>,
    /// The operators that are written in Python, to which the same applies.
    operators: Vec<Py<PyAny>>,
}

impl Spec {
    fn new(inner: feedmill::Result<feedmill::Spec>) -> PyResult<Self> {
        Ok(Self { inner: inner.map_err(raise)?, dataset: None, operators: Vec::new() })
    }

    fn changed(&self, py: Python, change: impl FnOnce(feedmill::Spec) -> feedmill::Spec) -> Self {
        Self {
            inner: change(self.inner.clone()),
            dataset: self.dataset.as_ref().map(|dataset| dataset.clone_ref(py)),
            operators: self.operators.iter().map(|operator| operator.clone_ref(py)).collect(),
        }
    }
}

#[pymethods]
impl Spec {
    #[staticmethod]
    fn from_file(path: PathBuf) -> PyResult<Self> {
        Self::new(feedmill::Spec::from_file(path))
    }

    #[staticmethod]
    fn from_json(text: &str) -> PyResult<Self> {
        Self::new(feedmill::Spec::from_json(text))
    }

    fn get(&self, key: &str) -> PyResult<String> {
        to_json(&self.inner.get(key))
    }

    fn is_live(&self) -> bool {
        self.inner.names_live_source()
    }

    fn set(&self, py: Python, key: &str, value: &str) -> PyResult<Self> {
        let value: Param = from_json(&format!("`{key}`"), value)?;
        Ok(self.changed(py, |spec| spec.set(key, value)))
    }

    fn input(&self, py: Python, path: PathBuf) -> Self {
        self.changed(py, |spec| spec.input(path))
    }

    /// Makes the reader of a `feedmill.Dataset` the source. Keep the returned `Spec` for as long as its pipelines run.
    fn dataset(&self, dataset: Bound<PyAny>) -> PyResult<Self> {
        let source = crate::dataset::source(&dataset)?;
        let changed = self.changed(dataset.py(), |spec| spec.source(source));
        Ok(Self { dataset: Some(dataset.unbind()), ..changed })
    }

    fn reader(&self, py: Python) -> Option<Py<PyAny>> {
        self.dataset.as_ref().map(|reader| reader.clone_ref(py))
    }

    /// Gives a `PythonOperator` the name by which `custom` calls it. Keep the returned `Spec` for as long as its
    /// pipelines run.
    fn operator(&self, name: &str, operator: Bound<PyAny>) -> PyResult<Self> {
        let weak = Operator::new(&operator)?;
        let mut changed = self.changed(operator.py(), |spec| spec.operator(name, weak));
        changed.operators.push(operator.unbind());
        Ok(changed)
    }

    fn resume(&self, py: Python, state: &str) -> PyResult<Self> {
        let checkpoint = from_json("the state, which must be one from `state_dict`", state)?;
        Ok(self.changed(py, |spec| spec.resume(checkpoint)))
    }

    fn start(&self) -> PyResult<Task> {
        crate::process::ensure_usable()?;
        let spec = self.inner.clone().for_cuda();
        Ok(Task::new(async { feedmill::Pipeline::start(spec).await.map(Pipeline::new) }))
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        for operator in &self.operators {
            visit.call(operator)?;
        }
        visit.call(&self.dataset)
    }
}
