//! Substitutes `${NAME}`, `${NAME:-default}` and `${file:PATH}` in the text values of a pipeline file.

use std::env::VarError;
use std::path::Path;

use serde_json::Value;

use crate::base::error::{Result, error};
use crate::tree::TreeNode;

/// The tree below `node` with its variables substituted. Files are found from the folder `base`.
pub fn substituted(node: &TreeNode, base: &Path) -> Result<Value> {
    match node.value {
        Value::String(text) => {
            substitute(text, base).map(Value::String).map_err(|cause| node.locate_error(cause))
        }
        Value::Array(_) => node.items().iter().map(|item| substituted(item, base)).collect(),
        Value::Object(_) => {
            node.entries()?.iter().map(|child| Ok((child.key(), substituted(child, base)?))).collect()
        }
        other => Ok(other.clone()),
    }
}

/// Substitutes the variables in one text. A variable's value is taken as it is, and not searched for further variables.
fn substitute(mut text: &str, base: &Path) -> Result<String> {
    let mut result = String::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            result.extend([before, "${"]);
            text = after;
            continue;
        }
        let (variable, rest) = after.split_once('}').ok_or_else(|| {
            error!(Spec, "a `${{` has no `}}`").with_help("close it, or write `$${` for a plain `${`")
        })?;
        result.extend([before, &value_of(variable, base)?]);
        text = rest;
    }
    Ok(result + text)
}

/// The value of `variable`, which is the text between `${` and `}`.
fn value_of(variable: &str, base: &Path) -> Result<String> {
    if let Some(path) = variable.strip_prefix("file:").filter(|path| !path.starts_with('-')) {
        let text = std::fs::read_to_string(base.join(path)).map_err(|cause| {
            error!(Spec, "cannot read {path}: {cause}")
                .with_help("name a text file, saved as UTF-8")
                .with_source(cause)
        })?;
        return Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into());
    }
    let (name, default) =
        variable.split_once(":-").map_or((variable, None), |(name, default)| (name, Some(default)));
    let is_name =
        !name.is_empty() && name.bytes().all(|letter| letter.is_ascii_alphanumeric() || letter == b'_');
    if !is_name || variable.contains("${") {
        return Err(error!(Spec, "what follows `${{` is no variable")
            .with_help("write `${NAME}`, `${NAME:-default}` or `${file:PATH}`, or `$${` for a plain `${`"));
    }
    // As in a shell, the default also stands in for an empty value.
    match (std::env::var(name), default) {
        (Ok(value), Some(default)) if value.is_empty() => Ok(default.into()),
        (Ok(value), _) => Ok(value),
        (Err(VarError::NotPresent), Some(default)) => Ok(default.into()),
        (Err(VarError::NotPresent), None) => Err(error!(Spec, "the variable {name} is not set")
            .with_help(format_args!("set it, or give a default, as in `${{{name}:-VALUE}}`"))),
        (Err(VarError::NotUnicode(_)), _) => Err(error!(Spec, "the variable {name} is not UTF-8")),
    }
}
