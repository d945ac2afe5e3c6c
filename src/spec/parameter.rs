//! Checks an operator's parameters against their declarations.

use serde_json::Value;

use crate::base::error::Result;
use crate::base::random::DrawScope;
use crate::ops::{Domain, NumberSetting, Parameter, ParameterKind, Presence, Setting};
use crate::tree::TreeNode;

const NOT_NEGATIVE: Domain = Domain { min: 0.0, ..Domain::REAL };

/// The setting that `op` gives for a parameter, or else its default.
pub fn read(op: &TreeNode, parameter: &Parameter) -> Result<Setting> {
    match (op.get(parameter.name), parameter.presence) {
        (Some(node), _) => setting(&node, parameter.kind),
        (None, Presence::Default(text)) => {
            let value: Value = serde_json::from_str(text).expect("defaults are JSON");
            setting(&TreeNode::root(&value, None), parameter.kind)
        }
        (None, Presence::Optional) => Ok(Setting::Numbers(Domain::REAL, Vec::new())),
        (None, Presence::Required) => {
            let name = op.value["op"].as_str().unwrap_or_default();
            Err(op
                .error(format_args!("`{name}` needs `{}`", parameter.name))
                .with_help(format_args!("give it as {}. {}", parameter.kind, parameter.summary)))
        }
    }
}

fn setting(node: &TreeNode, kind: ParameterKind) -> Result<Setting> {
    let (domain, counts): (_, &[usize]) = match kind {
        ParameterKind::Flag => return node.flag().map(Setting::Flag),
        ParameterKind::Choice(names) => return node.choice("value", names).map(Setting::Choice),
        ParameterKind::ColourOr(word) if node.value.is_string() => {
            return node.choice("value", &[word]).map(Setting::Choice);
        }
        ParameterKind::ColourOr(_) => return setting(node, ParameterKind::COLOUR),
        ParameterKind::Special(_) => return Ok(Setting::Flag(true)),
        ParameterKind::Numbers { domain, counts } => (domain, counts),
        ParameterKind::Range(domain) => (domain, &[2]),
        ParameterKind::Odd(most) => (Domain { integer: true, min: 1.0, max: 255.0 }, &[1, 2][..most]),
    };
    let items: Vec<_> = node.items().iter().flat_map(TreeNode::items).collect();
    if items.is_empty() || !(counts.is_empty() || counts.contains(&items.len())) {
        return Err(node.expected(kind));
    }
    let numbers = items.iter().map(|item| number(item, domain)).collect::<Result<Vec<_>>>()?;
    match (kind, &numbers[..]) {
        (ParameterKind::Range(_), [NumberSetting::Constant(low), NumberSetting::Constant(high)])
            if low > high =>
        {
            Err(node.expected(kind))
        }
        (ParameterKind::Odd(_), _) if numbers.iter().any(names_even) => Err(node.expected(kind)),
        _ => Ok(Setting::Numbers(domain, numbers)),
    }
}

/// Whether a constant or a choice names an even number. Ranges and normal draws do not count, since an even number that
/// they give is raised by one.
fn names_even(number: &NumberSetting) -> bool {
    match number {
        NumberSetting::Constant(value) => value % 2.0 == 0.0,
        NumberSetting::Choice(options) => options.iter().any(|(value, _)| value % 2.0 == 0.0),
        NumberSetting::Per(_, number) => names_even(number),
        NumberSetting::Uniform(..) | NumberSetting::Normal(..) => false,
    }
}

/// Reads the value of a `per` key.
pub fn per(per: &TreeNode) -> Result<DrawScope> {
    Ok([DrawScope::Sample, DrawScope::Batch, DrawScope::Frame]
        [per.choice("value", &["sample", "batch", "frame"])?])
}

/// Reads a constant, or a table that describes a draw.
pub fn number(node: &TreeNode, domain: Domain) -> Result<NumberSetting> {
    if !node.value.is_object() {
        return node.number(domain).map(NumberSetting::Constant);
    }
    node.allow(&["uniform", "normal", "choice", "weights", "per"])?;
    let number = draw(node, domain)?;
    Ok(match node.read("per", per)? {
        Some(scope) => NumberSetting::Per(scope, Box::new(number)),
        None => number,
    })
}

/// Reads the distribution in a table: `uniform`, `normal` or `choice`.
fn draw(node: &TreeNode, domain: Domain) -> Result<NumberSetting> {
    let pair = |pair: &TreeNode, what: &str, first: Domain, second: Domain| match &pair.items()[..] {
        [a, b] => Ok((a.number(first)?, b.number(second)?)),
        _ => Err(pair.expected(what)),
    };
    match (node.get("uniform"), node.get("normal"), node.get("choice"), node.get("weights")) {
        (Some(ends), None, None, None) => match pair(&ends, "`[low, high]`", domain, domain)? {
            (low, high) if low <= high => Ok(NumberSetting::Uniform(low, high)),
            _ => Err(ends.expected("`[low, high]`, the lower first")),
        },
        (None, Some(normal), None, None) => {
            let centre = Domain { integer: false, ..domain };
            let (mean, deviation) = pair(&normal, "`[mean, standard deviation]`", centre, NOT_NEGATIVE)?;
            Ok(NumberSetting::Normal(mean, deviation))
        }
        (None, None, Some(values), weights) => choice(&values, weights, domain),
        _ => Err(node.expected("a number, or a table with one of `uniform`, `normal` and `choice`")),
    }
}

fn choice(node: &TreeNode, weights: Option<TreeNode>, domain: Domain) -> Result<NumberSetting> {
    let list = |list: &TreeNode, domain| {
        list.items().iter().map(|item| item.number(domain)).collect::<Result<Vec<_>>>()
    };
    let values = list(node, domain)?;
    if values.is_empty() {
        return Err(node.expected("a list of at least one value"));
    }
    let Some(weights) = weights else {
        return Ok(NumberSetting::Choice(values.iter().map(|&v| (v, 1.0)).collect()));
    };
    let shares = list(&weights, NOT_NEGATIVE)?;
    if shares.len() != values.len() || !shares.iter().sum::<f64>().is_normal() {
        return Err(
            weights.expected(format_args!("{} numbers, one for each choice and not all 0", values.len()))
        );
    }
    Ok(NumberSetting::Choice(values.into_iter().zip(shares).collect()))
}
