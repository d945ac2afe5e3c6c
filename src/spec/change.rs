//! Changes to the description of a running pipeline.

use super::entry::suggest;
use super::{Config, Param, Spec};
use crate::error::{Result, error};

impl Spec {
    /// What a running pipeline keeps of its description. It holds no device open.
    pub(crate) fn for_changes(&self) -> Self {
        Self { own_device: None, ..self.clone() }
    }

    /// Sets `ops.OPERATOR.PARAMETER`, where an operator is named by its id or its place.
    pub(crate) fn changed(self, key: &str, value: &Param) -> Result<Self> {
        let ops = self.tree["ops"].as_array().map_or(&[][..], Vec::as_slice);
        let ["ops", name, parameter] = key.splitn(3, '.').collect::<Vec<_>>()[..] else {
            return Err(error!(
                Spec,
                "`{key}` is not an operator's parameter, and only those change while a pipeline runs"
            )
            .with_help("write `ops.0.size`, or `ops.crop.size` for the operator with the id `crop`"));
        };
        let place = ops
            .iter()
            .position(|op| op["id"] == name)
            .or(name.parse().ok().filter(|&place| place < ops.len()));
        let place = place.ok_or_else(|| {
            let places: Vec<_> = (0..ops.len()).map(|place| place.to_string()).collect();
            let known: Vec<_> = ops
                .iter()
                .filter_map(|op| op["id"].as_str())
                .chain(places.iter().map(String::as_str))
                .collect();
            error!(Spec, "`{key}` names no operator").with_help(suggest(name, &known))
        })?;
        Ok(self.set(&format!("ops.{place}.{parameter}"), value.clone()))
    }
}

impl Config {
    /// Whether it differs from `other` in parameters alone, so that one pipeline can run both.
    pub fn is_wired_as(&self, other: &Self) -> bool {
        let outline = |config: &Self| {
            let graph = &config.graph;
            let nodes: Vec<_> = graph
                .nodes
                .iter()
                .map(|node| (node.call.name().to_owned(), node.inputs.clone(), node.phase))
                .collect();
            let wires: Vec<_> = graph.wires.iter().map(|wire| wire.form.dtype).collect();
            (nodes, wires, graph.views.clone())
        };
        outline(self) == outline(other) && self.kernels == other.kernels
    }
}
