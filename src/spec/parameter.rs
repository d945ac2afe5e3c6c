//! Checks an operator's parameters against their declarations.

use serde_json::Value;

use crate::base::error::Result;
use crate::base::random::DrawScope;
use crate::ops::{Domain, NumberSetting, Parameter, ParameterKind, Presence, Setting};
use crate::tree::TreeNode;

const NOT_NEGATIVE: Domain = Domain { min: 0.0, ..Domain::REAL };

pub fn read(op: &TreeNode, parameter: &Parameter) -> Result<Setting> {
    match (op.get(parameter.name), parameter.presence) {
        (Some(entry), _) => setting(&entry, parameter.kind),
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

fn setting(entry: &TreeNode, kind: ParameterKind) -> Result<Setting> {
    let (domain, counts): (_, &[usize]) = match kind {
        ParameterKind::Flag => return entry.flag().map(Setting::Flag),
        ParameterKind::Choice(names) => return entry.choice("value", names).map(Setting::Choice),
        ParameterKind::ColourOr(word) if entry.value.is_string() => {
            return entry.choice("value", &[word]).map(Setting::Choice);
        }
        ParameterKind::ColourOr(_) => return setting(entry, ParameterKind::COLOUR),
        ParameterKind::Special(_) => return Ok(Setting::Flag(true)),
        ParameterKind::Numbers { domain, counts } => (domain, counts),
        ParameterKind::Range(domain) => (domain, &[2]),
        ParameterKind::Odd(most) => (Domain { integer: true, min: 1.0, max: 255.0 }, &[1, 2][..most]),
    };
    let items: Vec<_> = entry.items().iter().flat_map(TreeNode::items).collect();
    if items.is_empty() || !(counts.is_empty() || counts.contains(&items.len())) {
        return Err(entry.expected(kind));
    }
    let numbers = items.iter().map(|item| number(item, domain)).collect::<Result<Vec<_>>>()?;
    match (kind, &numbers[..]) {
        (ParameterKind::Range(_), [NumberSetting::Constant(low), NumberSetting::Constant(high)])
            if low > high =>
        {
            Err(entry.expected(kind))
        }
        (ParameterKind::Odd(_), _) if numbers.iter().any(names_even) => Err(entry.expected(kind)),
        _ => Ok(Setting::Numbers(domain, numbers)),
    }
}

/// An even number that a range or a normal draw gives is raised by one.
fn names_even(number: &NumberSetting) -> bool {
    match number {
        NumberSetting::Constant(value) => value % 2.0 == 0.0,
        NumberSetting::Choice(options) => options.iter().any(|(value, _)| value % 2.0 == 0.0),
        NumberSetting::Per(_, number) => names_even(number),
        NumberSetting::Uniform(..) | NumberSetting::Normal(..) => false,
    }
}

pub fn per(per: &TreeNode) -> Result<DrawScope> {
    Ok([DrawScope::Sample, DrawScope::Batch, DrawScope::Frame]
        [per.choice("value", &["sample", "batch", "frame"])?])
}

pub fn number(entry: &TreeNode, domain: Domain) -> Result<NumberSetting> {
    if !entry.value.is_object() {
        return entry.number(domain).map(NumberSetting::Constant);
    }
    entry.allow(&["uniform", "normal", "choice", "weights", "per"])?;
    let number = draw(entry, domain)?;
    Ok(entry
        .read("per", per)?
        .into_iter()
        .fold(number, |number, per| NumberSetting::Per(per, Box::new(number))))
}

fn draw(entry: &TreeNode, domain: Domain) -> Result<NumberSetting> {
    let pair = |pair: &TreeNode, what: &str, first: Domain, second: Domain| match &pair.items()[..] {
        [a, b] => Ok((a.number(first)?, b.number(second)?)),
        _ => Err(pair.expected(what)),
    };
    match (entry.get("uniform"), entry.get("normal"), entry.get("choice"), entry.get("weights")) {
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
        _ => Err(entry.expected("a number, or a table with one of `uniform`, `normal` and `choice`")),
    }
}

fn choice(entry: &TreeNode, weights: Option<TreeNode>, domain: Domain) -> Result<NumberSetting> {
    let list = |list: &TreeNode, domain| {
        list.items().iter().map(|item| item.number(domain)).collect::<Result<Vec<_>>>()
    };
    let values = list(entry, domain)?;
    if values.is_empty() {
        return Err(entry.expected("a list of at least one value"));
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
