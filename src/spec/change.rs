//! Changes to the description of a running pipeline.

use serde_json::{Map, Value, json};

use super::{Param, Spec};
use crate::base::error::{Result, error};
use crate::source::live::Sample;
use crate::source::parse::declared::clip_identity;
use crate::tree::suggest;

impl Sample {
    /// Gives an operator's parameter another value for this sample alone. `key` is as for
    /// [`Handle::set`](crate::Handle::set). A value that is refused, or that changes an output's fixed size, fails the sample.
    pub fn set(self, key: &str, value: impl Into<Param>) -> Self {
        self.with_parameter(key.into(), value.into().0)
    }
}

impl Spec {
    /// The copy of the description that a running pipeline keeps for live changes. It holds no device open, and no
    /// source.
    pub(crate) fn for_changes(&self) -> Self {
        Self {
            user_device: None,
            checkpoint: None,
            attached: self.attached.without_sources(),
            ..self.clone()
        }
    }

    /// What decides the batches, and so must be the same for a checkpoint to fit.
    pub(crate) fn identity(&self, dataset: Value) -> Value {
        let tree = &self.tree;
        let mut outputs = tree["outputs"].clone();
        if let Some(outputs) = outputs.as_object_mut() {
            for output in outputs.values_mut().filter_map(Value::as_object_mut) {
                output.remove("memory");
            }
        }
        let flag = |key: &str, default: bool| tree["source"][key].as_bool().unwrap_or(default);
        let mut source = json!({
            "shuffle": flag("shuffle", false),
            "exif": flag("exif", true),
            "allow_truncated": flag("allow_truncated", false),
        });
        for key in ["balanced", "class_weights"] {
            source[key] = tree["source"][key].clone();
        }
        let setting = |key: &str, default: Value| match tree["source"].get(key) {
            Some(Value::String(word)) => word.trim().to_lowercase().into(),
            other => other.cloned().unwrap_or(default),
        };
        source["contents"] = json!({ "`source.alpha`": setting("alpha", "white".into()) });
        source["contents"]["`source.colour`"] = setting("colour", "stored".into());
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
        if let Some(parts) = sampling_of_parts(&tree["source"], false) {
            source["parts"] = parts;
        }
        let ops = Value::from_iter(
            self.root().get("ops").iter().flat_map(|ops| ops.items()).map(|op| op.value.clone()),
        );
        json!({
            "seed": tree.get("seed").unwrap_or(&0.into()),
            "endless": self.endless,
            "source": source,
            "dataset": dataset,
            "ops": ops,
            "outputs": outputs,
        })
    }

    /// Sets `ops.OPERATOR.PARAMETER`, where an operator is named by its id or its index.
    pub(crate) fn changed(self, key: &str, value: &Value) -> Result<Self> {
        let ops = self.tree["ops"].as_array().map_or(&[][..], Vec::as_slice);
        let ["ops", name, parameter] = key.splitn(3, '.').collect::<Vec<_>>()[..] else {
            return Err(error!(
                Spec,
                "`{key}` is not an operator's parameter, and only those change while a pipeline runs"
            )
            .with_help("write `ops.0.size`, or `ops.crop.size` for the operator with the id `crop`"));
        };
        let index = ops
            .iter()
            .position(|op| op["id"] == name)
            .or(name.parse().ok().filter(|&index| index < ops.len()));
        let index = index.ok_or_else(|| {
            let indices: Vec<_> = (0..ops.len()).map(|index| index.to_string()).collect();
            let known: Vec<_> = ops
                .iter()
                .filter_map(|op| op["id"].as_str())
                .chain(indices.iter().map(String::as_str))
                .collect();
            error!(Spec, "`{key}` names no operator").with_help(suggest(name, &known))
        })?;
        Ok(self.set(&format!("ops.{index}.{parameter}"), Param(value.clone())))
    }
}

/// The sampling keys of each part of a source, at any depth, or `None` if no part has any. `with_weights` is false for
/// the outermost parts, whose weights the identity holds elsewhere.
fn sampling_of_parts(source: &Value, with_weights: bool) -> Option<Value> {
    let describe = |(name, part): (&String, &Value)| {
        let keys = ["balanced", "class_weights", "weight"].into_iter().take(2 + usize::from(with_weights));
        let given = keys.filter_map(|key| Some((key.into(), part.get(key)?.clone())));
        let all =
            Map::from_iter(given.chain(sampling_of_parts(part, true).map(|parts| ("parts".into(), parts))));
        (!all.is_empty()).then(|| (name.clone(), all.into()))
    };
    let parts = Map::from_iter(source["parts"].as_object()?.iter().filter_map(describe));
    (!parts.is_empty()).then(|| parts.into())
}
