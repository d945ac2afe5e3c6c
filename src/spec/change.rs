//! Changes to the description of a running pipeline.

use serde_json::{Map, Value, json};

use super::{Config, Param, Spec};
use crate::base::error::{Result, error};
use crate::source::parse::declared::clip_identity;
use crate::tree::suggest;

impl Spec {
    /// What a running pipeline keeps of its description. It holds no device open, and no source.
    pub(crate) fn for_changes(&self) -> Self {
        Self { own_device: None, checkpoint: None, attached: self.attached.without_sources(), ..self.clone() }
    }

    /// What decides the batches, and so must be the same for a checkpoint to fit.
    pub(crate) fn identity(&self, dataset: Value) -> Value {
        let (tree, mut outputs) = (&self.tree, self.tree["outputs"].clone());
        outputs
            .as_object_mut()
            .into_iter()
            .flat_map(|all| all.values_mut())
            .filter_map(Value::as_object_mut)
            .for_each(|output| _ = output.remove("memory"));
        let flag = |key: &str, default: bool| tree["source"][key].as_bool().unwrap_or(default);
        let mut source = json!({ "shuffle": flag("shuffle", false), "exif": flag("exif", true), "allow_truncated": flag("allow_truncated", false) });
        ["balanced", "class_weights"].into_iter().for_each(|key| source[key] = tree["source"][key].clone());
        let setting = |key: &str, usual: Value| match tree["source"].get(key) {
            Some(Value::String(word)) => word.trim().to_lowercase().into(),
            other => other.cloned().unwrap_or(usual),
        };
        source["contents"] = json!({ "`source.alpha`": setting("alpha", "white".into()) });
        if tree["source"].get("labels_on").is_some() {
            source["contents"]["`source.labels_on`"] = setting("labels_on", Value::Null);
        }
        if let Some(clips) = clip_identity(&tree["source"]) {
            source["clips"] = clips;
        }
        source["weights"] = tree["source"]["parts"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(_, part)| part["weight"].clone())
            .collect();
        if let Some(parts) = drawing_in_parts(&tree["source"], false) {
            source["parts"] = parts;
        }
        let ops = Value::from_iter(
            self.root().get("ops").iter().flat_map(|ops| ops.items()).map(|op| op.value.clone()),
        );
        json!({ "seed": tree.get("seed").unwrap_or(&0.into()), "endless": self.endless, "source": source, "dataset": dataset, "ops": ops, "outputs": outputs })
    }

    /// Sets `ops.OPERATOR.PARAMETER`, where an operator is named by its id or its place.
    pub(crate) fn changed(self, key: &str, value: &Value) -> Result<Self> {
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
        Ok(self.set(&format!("ops.{place}.{parameter}"), Param(value.clone())))
    }
}

/// How the parts of a source are drawn within themselves, where any says so. The outermost weights stand apart.
fn drawing_in_parts(source: &Value, with_weights: bool) -> Option<Value> {
    let describe = |(name, part): (&String, &Value)| {
        let keys = ["balanced", "class_weights", "weight"].into_iter().take(2 + usize::from(with_weights));
        let own = keys.filter_map(|key| Some((key.into(), part.get(key)?.clone())));
        let all =
            Map::from_iter(own.chain(drawing_in_parts(part, true).map(|parts| ("parts".into(), parts))));
        (!all.is_empty()).then(|| (name.clone(), all.into()))
    };
    let parts = Map::from_iter(source["parts"].as_object()?.iter().filter_map(describe));
    (!parts.is_empty()).then(|| parts.into())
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
            let wires: Vec<_> = graph.wires.iter().map(|wire| (wire.form.element, wire.frames)).collect();
            (nodes, wires, graph.views.clone())
        };
        outline(self) == outline(other) && self.kernels == other.kernels
    }
}
